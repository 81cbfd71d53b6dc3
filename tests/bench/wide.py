"""Everything else that users will time: sizes, options and commands."""

import time
import urllib.request

from support import wait_equal, wait_for

from .consumer import RUN_TIMEOUT_S
from .lab import BACKLOG
from .report import Figure, scenario


@scenario
def bodies(lab):
    """Bodies from 50 bytes to 4 MiB, and compressed ones, against Java's ordered consumer."""
    for name, count, options in (
        ("50-byte bodies", 1_000_000, {"size": 50}),
        ("4 KiB bodies", 200_000, {"size": 4096}),
        ("128 KiB bodies", 8000, {"size": 128 << 10}),
        ("4 MiB bodies", 250, {"size": (4 << 20) - 1024}),
        ("8 KiB bodies, compressed", 50_000, {"size": 8192, "compress": 1}),
    ):
        topic = lab.fill(lab.topic(4), lab.scaled(count), **options)
        ours, peer = lab.drain(topic), lab.peer_drain(topic)
        yield Figure(name, "/s", ours.rate, peer.rate)
        yield Figure(
            "  peak memory", "MiB", ours.peak_mib, peer.peak_mib, at_most=48, absolute=True
        )


@scenario
def options(lab):
    """Tag filters, de-duplication, TLS and signing, by key on 4 queues."""
    topic = lab.backlog(4)
    plain = lab.drain(topic, order="key").rate
    # A broker offers TLS with a certificate of its own making. This one checks no signatures.
    tls, signed = {"tls": "on", "tls_verify": "off"}, {"username": "bench", "password": "unchecked"}
    for name, tenths, settings in (
        ("a filter that passes 90%", 9, {"tags": "PAID"}),
        ("a filter that passes 10%", 1, {"tags": "REFUND"}),
        ("dedupe_window", 10, {"dedupe_window": "1h"}),
        ("TLS", 10, {"sections": {"broker": tls}}),
        ("signing each request for ACL", 10, {"sections": {"broker": signed}}),
    ):
        rate = lab.drain(topic, topic.count * tenths // 10 - 10, order="key", **settings).rate
        yield Figure(f"{name}, against none", "/s", rate, plain)


@scenario
def queues(lab):
    """One queue and 1,000, with start-up time and /metrics."""
    for count in (1, 1000):
        topic = lab.fill(lab.topic(count), lab.scaled(BACKLOG // 4))
        ours, peer = lab.drain(topic), lab.peer_drain(topic)
        yield Figure(f"queues: {count:,}, one at a time", "/s", ours.rate, peer.rate)
        yield Figure(
            "  peak memory", "MiB", ours.peak_mib, peer.peak_mib, at_most=48, absolute=True
        )
        with lab.scope():
            sections = {"sidecar": {"http": "127.0.0.1:0"}}
            sidecar = lab.sidecar(lab.rig(topic), sections=sections, start=False)
            began_s = time.time()
            first = lab.app(sidecar.start(), 1, count, delay_us=100_000).wait("first")
            yield Figure("  start to first delivery", "ms", (first.unix_s - began_s) * 1000)
            sidecar.wait_owning(count)
            yield Figure("  /metrics", "ms", timed(scrape, sidecar.status()["http"]) * 1000)


def scrape(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as reply:
        assert b"mq_sidecar_queue_lag" in reply.read()


def timed(function, *arguments, **options):
    began = time.monotonic()
    function(*arguments, **options)
    return time.monotonic() - began


@scenario
def cases(lab):
    """Poisoning, listing, archiving and replaying 100,000 messages."""
    count = lab.scaled(100_000)
    topic = lab.fill(lab.topic(4), count, bad_every=1, fate="r")
    rig = lab.rig(topic)
    # Each message is a case of its own, and the default buffer has room for about 70,000.
    sections = {"sidecar": {"buffer_memory": "64MiB"}}
    sidecar = lab.sidecar(rig, replay_every="never", sections=sections)
    lab.app(sidecar, 4, 0)
    offsets = topic.broker.end_offsets(topic.name)
    yield Figure(
        f"poison {count:,}, with buffer_memory = 64MiB",
        "s",
        timed(wait_equal, rig.committed, offsets, RUN_TIMEOUT_S),
    )

    def run(*arguments):
        return timed(sidecar.run, "poison", *arguments, timeout=RUN_TIMEOUT_S)

    yield Figure("  poison list", "s", run("list"))
    yield Figure("  poison archive", "s", run("archive", "--db", sidecar.folder / "archive.db"))
    asking = run("replay", "--all")
    waiting = timed(wait_for, lambda: sidecar.count("replayed") >= count, "replays", RUN_TIMEOUT_S)
    yield Figure("  poison replay --all, until the last is acked", "s", asking + waiting)
    yield Figure("  peak memory", "MiB", sidecar.memory_mib("VmHWM"), at_most=64 + 16)
