"""One order across all queues, in two phases.

    python global_order.py ledger.db

The producer numbers its events 1, 2, 3, ... with no gaps, as in {"sequence": 1, "cents": -300},
and may send each to any queue. Phase one stores batches from all queues in a log table, and acks
them. Phase two, a single worker, applies the log in sequence to an account that refuses to go below
zero, so that any other order would give another balance.

Give the subscription `batch = 256`: one disk flush then serves hundreds of messages.
"""

import json
import logging
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from mq_sidecar import Consumer, Message, Reject, Unavailable

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;  -- an ack must never be ahead of the disk
CREATE TABLE IF NOT EXISTS log (sequence INTEGER PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS account (applied INTEGER NOT NULL, balance INTEGER NOT NULL);
INSERT INTO account SELECT 0, 0 WHERE NOT EXISTS (SELECT * FROM account);
"""
EVENTS_PER_STEP = 2000
GAP_WARNING_S = 5


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lock = threading.Lock()  # SQLite takes one writer at a time
        self._news = threading.Event()
        self._stopping = False
        database.executescript(SCHEMA)

    def store(self, messages: list[Message]) -> None:
        """Phase one."""
        rows = []
        for index, message in enumerate(messages):
            try:
                event = json.loads(message.body)
                rows.append((int(event["sequence"]), int(event["cents"])))
            except (ValueError, KeyError, TypeError) as error:
                self._append(rows)  # naming an index acks the messages before it
                raise Reject(f"not a ledger event: {error!r}", index=index) from error
        self._append(rows)

    def _append(self, rows: list[tuple[int, int]]) -> None:
        try:
            with self._lock, self._database:
                self._database.executemany("INSERT OR IGNORE INTO log VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:  # locked, or the disk is full
            raise Unavailable(str(error)) from error
        self._news.set()

    def apply_until_stopped(self) -> None:
        """Phase two."""
        moved_at = time.monotonic()
        while not self._stopping:
            if self._apply_some():
                moved_at = time.monotonic()
                continue
            if time.monotonic() - moved_at >= GAP_WARNING_S:
                moved_at = time.monotonic()
                self._warn_of_gap()
            self._news.wait(GAP_WARNING_S)
            self._news.clear()

    def stop(self) -> None:
        self._stopping = True
        self._news.set()

    def _apply_some(self) -> bool:
        """The position moves in the same transaction as the balance, so a crash repeats nothing."""
        with self._lock, self._database:
            before, balance = self._database.execute("SELECT * FROM account").fetchone()
            applied = before
            following = "SELECT * FROM log WHERE sequence > ? ORDER BY sequence LIMIT ?"
            for sequence, cents in self._database.execute(following, (before, EVENTS_PER_STEP)):
                if sequence != applied + 1:
                    break
                applied = sequence
                if balance + cents >= 0:
                    balance += cents
            if applied == before:
                return False
            self._database.execute(
                "UPDATE account SET applied = ?, balance = ?", (applied, balance)
            )
            return True

    def _warn_of_gap(self) -> None:
        stuck = "SELECT applied + 1 FROM account WHERE applied < (SELECT max(sequence) FROM log)"
        with self._lock:
            for (missing,) in self._database.execute(stuck):
                logging.getLogger(__name__).warning("waiting for event %d", missing)


def main(path: str) -> None:
    with (
        closing(sqlite3.connect(path, timeout=1, check_same_thread=False)) as database,
        ThreadPoolExecutor(1) as worker,
    ):
        ledger = Ledger(database)
        consumer = Consumer("orders", batch_handler=ledger.store, concurrency=4)
        phase_two = worker.submit(ledger.apply_until_stopped)
        phase_two.add_done_callback(lambda _: consumer.stop())  # its failure ends the program
        try:
            consumer.run()
        finally:
            ledger.stop()
        phase_two.result()


if __name__ == "__main__":
    main(sys.argv[1])
