"""Runs the chosen scenarios, prints their figures and writes them as JSON."""

import argparse
import dataclasses
import importlib
import json
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from support import ROOT

from .lab import Lab
from .publish import publish
from .report import HEADER, SCENARIOS, Figure


def load_groups():
    """The names of each module's scenarios, in order."""
    groups = {}
    for group in ("speed", "steady", "recovery", "libraries", "wide", "large"):
        module = importlib.import_module(f"bench.{group}").__name__
        groups[group] = [name for name, run in SCENARIOS.items() if run.__module__ == module]
    return groups


def parse(groups):
    listing = "".join(
        f"\n{group}:\n" + "".join(f"  {name:<12} {SCENARIOS[name].__doc__}\n" for name in names)
        for group, names in groups.items()
    )
    parser = argparse.ArgumentParser(
        "tests/bench/run",
        description="Measures the sidecar beside the Java clients. Run it on a quiet machine.",
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="scenarios, groups or 'all' (default: speed steady recovery)")
    add("--scale", type=float, default=1, help="multiplies every backlog (default: 1)")
    add("--repeats", type=int, default=3, help="runs behind each median (default: 3)")
    add("--json", type=Path, default=ROOT / "build" / "bench.json", help="where figures go")
    add("--publish", action="store_true", help="run nothing; put the last figures in docs/")
    options = parser.parse_args()
    sets = {"all": list(SCENARIOS), **groups, **{name: [name] for name in SCENARIOS}}
    if unknown := [name for name in options.names if name not in sets]:
        parser.error(f"there is no scenario {unknown[0]}; --help lists them")
    chosen = options.names or ["speed", "steady", "recovery"]
    options.names = [name for choice in chosen for name in sets[choice]]
    return options


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"processor": model[1] if model else None, "cores": len(os.sched_getaffinity(0))}


def run_scenario(lab, name, results):
    began = time.monotonic()
    try:
        with lab.scope():
            for figure in SCENARIOS[name](lab):
                print(figure.row(), flush=True)
                derived = {"scenario": name, "ratio": figure.ratio, "met": figure.met}
                results["figures"].append(dataclasses.asdict(figure) | derived)
    except Exception:
        print(f"{name} FAILED:\n{traceback.format_exc()}", flush=True)
        results["failed"].append(name)
    results["seconds"][name] = round(time.monotonic() - began, 1)


def publish_last(groups, path):
    results = json.loads(path.read_text())
    figures = {}
    for row in results["figures"]:
        values = (row[field.name] for field in dataclasses.fields(Figure))
        figures.setdefault(row["scenario"], []).append(Figure(*values))
    publish(groups, figures, results["machine"])


def main():
    groups = load_groups()
    options = parse(groups)
    if options.publish:
        return publish_last(groups, options.json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = {"machine": machine(), "scale": options.scale, "repeats": options.repeats}
    results |= {"figures": [], "failed": [], "seconds": {}}
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="mqs-bench-") as folder:
        lab = Lab(Path(folder), options.scale, options.repeats)
        with lab.lasting:
            for name in options.names:
                run_scenario(lab, name, results)
                options.json.write_text(json.dumps(results, indent=1) + "\n")
    verdicts = [figure["met"] for figure in results["figures"]]
    print(
        f"\n{verdicts.count(True)} targets met, {verdicts.count(False)} missed, "
        f"{len(results['failed'])} scenarios failed. The figures are in {options.json}."
    )
    return 1 if results["failed"] else 0


sys.exit(main())
