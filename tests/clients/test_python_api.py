"""What only the Python library offers."""

import asyncio
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mq_sidecar import AsyncConsumer, Consumer
from support import PATIENCE_S

from .scripted import FAILED, NOT_STARTED, cancel, delivery, frame

ENDLESS_QUERY = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE tick())
SELECT count(*) FROM n
"""

FORKING_APP = """
import os, sys
from mq_sidecar import Consumer, Reject

def handle(message):
    if os.fork() == 0:
        {ending}
    raise Reject(f"status {{os.waitstatus_to_exitcode(os.wait()[1])}}")

Consumer("orders", handle).run()
"""


@pytest.fixture
def serve(scripted):
    """Runs a threaded consumer off the main thread, and stops it with stop()."""
    scripted.listen()
    consumers = []

    def start(handler):
        consumers.append(
            Consumer("orders", handler, socket_path=scripted.path, spare_workers=0, drain_timeout=0)
        )
        pool.submit(consumers[-1].run)
        return scripted.accept()

    with ThreadPoolExecutor() as pool:
        yield start
        for consumer in consumers:
            consumer.stop()


def test_on_cancel_interrupts_a_blocking_call(serve):
    querying = threading.Event()

    def handle(message):
        database = sqlite3.connect(":memory:")
        database.create_function("tick", 0, lambda: querying.set() or 1)
        with message.delivery.on_cancel(database.interrupt):
            database.execute(ENDLESS_QUERY)

    peer = serve(handle)
    peer.send(delivery(1, ""))
    assert querying.wait(PATIENCE_S)
    peer.send(cancel(1))
    peer.expect("retry", token=1, cause=FAILED, reason="OperationalError: interrupted")


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_async_handler_on_threads_is_never_acked_unrun(serve):
    async def handle(message):
        pass

    with pytest.raises(TypeError, match="AsyncConsumer"):
        Consumer("orders", handle)
    peer = serve(lambda message: handle(message))
    peer.send(delivery(1, ""))
    assert "AsyncConsumer" in peer.expect("retry", token=1).reason


def test_a_call_that_returns_because_on_cancel_stopped_it_is_not_acked(serve):
    waiting = threading.Event()

    def handle(message):
        child = subprocess.Popen(["sleep", "100"])
        with child, message.delivery.on_cancel(child.terminate):
            waiting.set()
            child.wait()

    peer = serve(handle)
    peer.send(delivery(1, ""))
    assert waiting.wait(PATIENCE_S)
    peer.send(cancel(1))
    peer.expect("retry", token=1, cause=FAILED)


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(3)", 3), ("return", 0), ("1 / 0", 1)])
def test_a_forked_child_that_leaves_the_handler_does_not_answer(
    scripted, installs, launch, ending, status
):
    scripted.listen()
    program = FORKING_APP.format(ending=ending)
    launch([*installs.python(), "-c", program], scripted.path)
    peer = scripted.accept()
    for token in (1, 2):
        peer.send(delivery(token, ""))
        peer.expect("reject", token=token, reason=f"status {status}")


def run_async_scenario(scripted, handle, scenario):
    """Runs scenario(peer) on a thread, while an AsyncConsumer serves `handle`."""
    scripted.listen()
    consumer = AsyncConsumer(
        "orders", handle, socket_path=scripted.path, spare_workers=0, drain_timeout=0
    )

    def run_scenario():
        try:
            scenario(scripted.accept())
        finally:
            consumer.stop()

    with ThreadPoolExecutor() as pool:
        result = pool.submit(run_scenario)
        asyncio.run(consumer.run())
        result.result()


class Abort(BaseException):
    pass


@pytest.mark.parametrize(
    "error", [Abort(), BaseExceptionGroup("failures", [asyncio.CancelledError(), ValueError()])]
)
def test_an_asyncio_handler_that_raises_a_base_exception_frees_its_slot(scripted, error):
    async def handle(message):
        if message.body:
            raise error

    def scenario(peer):
        peer.send(delivery(1, "raise"))
        assert type(error).__name__ in peer.expect("retry", token=1, cause=FAILED).reason
        peer.send(delivery(2, ""))
        peer.expect("ack", token=2)

    run_async_scenario(scripted, handle, scenario)


@pytest.mark.parametrize("caller", ["to_thread", "gather", "own executor", "timeout"])
def test_an_asyncio_delivery_is_answered_only_when_its_thread_has_ended(scripted, caller):
    entered, abandoned, release = threading.Event(), threading.Event(), threading.Event()

    def block():
        entered.set()
        release.wait(PATIENCE_S)

    async def handle(message):
        try:
            if caller == "to_thread":
                await asyncio.to_thread(block)
            elif caller == "gather":
                await asyncio.gather(asyncio.sleep(0), asyncio.to_thread(block))
            elif caller == "own executor":
                await asyncio.get_running_loop().run_in_executor(executor, block)
            else:
                await asyncio.wait_for(asyncio.to_thread(block), 0.05)
        finally:
            abandoned.set()

    def scenario(peer):
        try:
            peer.send(delivery(1, ""))
            assert entered.wait(PATIENCE_S)
            if caller != "timeout":
                peer.send(cancel(1))
            assert abandoned.wait(PATIENCE_S)
            peer.send(delivery(2, ""), cancel(2))  # answered at once, so it shows the order
            peer.expect("retry", token=2, cause=NOT_STARTED)
        finally:
            release.set()
        peer.expect("retry", token=1, cause=FAILED)

    with ThreadPoolExecutor() as executor:
        run_async_scenario(scripted, handle, scenario)


def test_cancelling_the_asyncio_consumer_drains_it(scripted):
    scripted.listen()

    async def scenario():
        entered, release = asyncio.Event(), asyncio.Event()

        async def handle(message):
            entered.set()
            await release.wait()

        running = asyncio.create_task(
            AsyncConsumer("orders", handle, socket_path=scripted.path).run()
        )
        peer = await asyncio.to_thread(scripted.accept)
        peer.send(delivery(1, ""))
        await entered.wait()
        running.cancel()
        await asyncio.to_thread(peer.expect, "drain")
        release.set()
        await asyncio.to_thread(peer.expect, "ack", token=1)
        peer.send(frame(drained={}))
        await asyncio.wait([running])
        assert running.cancelled()

    asyncio.run(scenario())
