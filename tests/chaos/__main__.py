"""Runs sidecars and apps on real brokers under load and faults, and checks the history."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .faults import CHAOS, CHURN, Storm
from .growth import Growth
from .trial import Trial

CHAOS_GAP_S = 3.0
CHURN_GAP_S = 6.0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    parser.add_argument("--broker", choices=["rocketmq", "kafka"], help="default: both at once")
    parser.add_argument("--faults", type=int, default=110, help="on each broker (110)")
    names = sorted({fault.strike.__name__ for fault in CHAOS})
    parser.add_argument("--only", nargs="+", choices=names, metavar="FAULT", help=", ".join(names))
    parser.add_argument("--soak", action="store_true", help="watch memory and descriptors")
    parser.add_argument("--minutes", type=float, default=30, help="of a soak (30)")
    parser.add_argument("--rate", type=int, default=100, help="messages a second on each (100)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks faults")
    parser.add_argument("--keep", action="store_true", help="keep the logs even if it passes")
    return parser.parse_args()


def run_trial(trial: Trial, options: argparse.Namespace) -> bool:
    dice = random.Random(f"{options.seed} {trial.kind}")
    with trial:
        if options.soak:
            # The first sidecar lives through all of it, or a leak would have no time to show.
            storm = Storm(trial, dice, CHURN_GAP_S, survivor=trial.nodes[0])
            growth = Growth(trial, trial.nodes[0])
            storm.blow(CHURN, count=int(options.minutes * 60 / CHURN_GAP_S))
            is_flat = growth.judge()
        else:
            storm = Storm(trial, dice, CHAOS_GAP_S)
            faults = [f for f in CHAOS if not options.only or f.strike.__name__ in options.only]
            # Until the first unclean fault, the checker allows no repeat at all.
            clean = [fault for fault in faults if fault.is_clean]
            clean_count = options.faults // 6 if clean else 0
            storm.blow(clean, clean_count)
            storm.blow(faults, options.faults - clean_count)
            is_flat = True
        trial.say(f"{storm.tally.total()} faults: {dict(sorted(storm.tally.items()))}")
        return trial.judge() and is_flat


def main() -> int:
    options = parse_arguments()
    folder = Path(tempfile.mkdtemp(prefix="mqs-chaos-"))
    print(f"seed {options.seed}; logs and histories are in {folder}", flush=True)
    kinds = [options.broker] if options.broker else ["rocketmq", "kafka"]
    trials = [Trial(kind, folder / kind, options.rate) for kind in kinds]

    def abandon(*_: object) -> None:
        for trial in trials:
            trial.fail("interrupted")

    signal.signal(signal.SIGINT, abandon)
    signal.signal(signal.SIGTERM, abandon)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda trial: run_trial(trial, options), trials))
    if all(results) and not options.keep:
        shutil.rmtree(folder)
    print("passed" if all(results) else f"FAILED; see {folder}")
    return 0 if all(results) else 1


sys.exit(main())
