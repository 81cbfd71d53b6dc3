"""The conformance app for Python. app.c, go/ and java/ are its twins.

    app SUBSCRIPTION CONCURRENCY SPARES DRAIN_TIMEOUT_MS each|batch|blind

`batch` uses a batch handler, and `blind` one that does not say which message failed. The app prints
`start ID ATTEMPT REPLAY` for each message, and does what the body says:

    ack            return
    quiet          return, and print nothing
    describe       print every field
    keys           print the order key, the record key, and the last and all values of `colour`
    fail N         fail on the first N attempts
    crash          fail in the language's most abrupt way short of exiting
    delay MS       ask for a retry after MS, on the first attempt
    reject         reject
    garbage        reject with a huge reason that is not UTF-8
    unavailable N  be unavailable until the file N exists
    hang           print `cancelled ID` when interrupted, and fail
    late           the same, but return
    gate N         ignore interruption, and return when the file N exists
    extend MS      work for MS, extending the deadline
    child          wait for a child process, which a cancel terminates; print `signal NUMBER`
    exclusive N    as gate, and print `overlap ID` if another handler with this N is running
    extending N    as exclusive, and keep extending the deadline
"""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import sys
import time
import zlib
from pathlib import Path

from mq_sidecar import (
    AsyncConsumer,
    Cancelled,
    Consumer,
    Refused,
    Reject,
    Retry,
    Unavailable,
)


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def begin(message):
    """Does all that needs no waiting."""
    verb, number, *_ = [*message.body[:32].decode(errors="replace").split(), "0"]
    number = int(number)
    delivery = message.delivery
    say("start", message.id, delivery.attempt, int(delivery.replay))
    if verb == "describe":
        m = message
        place = (m.id, m.topic, m.queue, m.offset, m.key.hex(), m.tag, int(m.tombstone))
        times = (m.born_unix_ms, m.stored_unix_ms, delivery.lease_epoch)
        say("fields", *place, *times, m.properties["colour"].hex(), zlib.crc32(m.body))
    if verb == "keys":
        values = [message.properties["colour"], *message.get_property_values("colour")]
        say("keys", *(value.hex() for value in (message.key, message.record_key, *values)))
    if verb == "fail" and delivery.attempt <= number:
        raise RuntimeError("it broke")
    if verb == "crash":
        raise RecursionError("it broke")
    if verb == "delay" and delivery.attempt == 1:
        raise Retry("later", delay=number / 1000)
    if verb == "reject":
        raise Reject("no such status")
    if verb == "garbage":
        raise Reject("a\udcff" + "订" * 100_000)
    if verb == "unavailable" and not os.path.exists(str(number)):
        raise Unavailable("the database is down")
    return verb, number


@contextlib.contextmanager
def spawn_child(delivery):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])
    child.start()
    try:
        with delivery.on_cancel(child.terminate):
            say("spawned")
            yield child
    finally:
        child.join()
        say("signal", -child.exitcode)


def run_exclusively(message, verb, number):
    marker = Path(f"{number}.running")
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        say("overlap", message.id)
    while not os.path.exists(str(number)):
        if verb == "extending":
            message.delivery.extend()
        time.sleep(0.1)
    marker.unlink(missing_ok=True)


def handle(message):
    if message.body == b"quiet":
        return
    verb, number = begin(message)
    if verb in ("hang", "late"):
        try:
            message.delivery.sleep(1000)
        except Cancelled:
            say("cancelled", message.id)
            if verb == "hang":
                raise
    if verb == "child":
        with spawn_child(message.delivery) as child:
            child.join()
    if verb in ("exclusive", "extending"):
        run_exclusively(message, verb, number)
    while verb == "gate" and not os.path.exists(str(number)):
        time.sleep(0.01)
    for _ in range(number // 100 if verb == "extend" else 0):
        message.delivery.extend()
        time.sleep(0.1)


async def handle_async(message):
    if message.body == b"quiet":
        return
    verb, number = begin(message)
    if verb in ("hang", "late"):
        try:
            await asyncio.sleep(1000)
        except asyncio.CancelledError:
            say("cancelled", message.id)
            if verb == "hang":
                raise
    if verb == "child":
        with spawn_child(message.delivery):
            await asyncio.sleep(1000)
    if verb in ("exclusive", "extending"):
        await asyncio.to_thread(run_exclusively, message, verb, number)
    while verb == "gate" and not os.path.exists(str(number)):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.01)
    for _ in range(number // 100 if verb == "extend" else 0):
        message.delivery.extend()
        await asyncio.sleep(0.1)


@contextlib.contextmanager
def blaming(index):
    try:
        yield
    except Reject as error:
        raise Reject(str(error), index=index if sys.argv[-1] == "batch" else None) from error


def handle_batch(messages):
    say("batch", len(messages))
    for index, message in enumerate(messages):
        with blaming(index):
            handle(message)


async def handle_batch_async(messages):
    say("batch", len(messages))
    for index, message in enumerate(messages):
        with blaming(index):
            await handle_async(message)


def main(flavour, subscription, concurrency, spares, drain_ms, mode):
    logging.basicConfig(level=logging.INFO)
    threads = flavour == "threads"
    options = {
        "concurrency": int(concurrency),
        "spare_workers": int(spares),
        "drain_timeout": int(drain_ms) / 1000,
    }
    if mode == "each":
        options["handler"] = handle if threads else handle_async
    else:
        options["batch_handler"] = handle_batch if threads else handle_batch_async
    try:
        if threads:
            Consumer(subscription, **options).run()
        else:
            # Not asyncio.run, which at the end waits for a task that ignores cancellation.
            asyncio.new_event_loop().run_until_complete(
                AsyncConsumer(subscription, **options).run()
            )
    except Refused as error:
        sys.exit(f"refused: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
