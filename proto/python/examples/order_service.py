"""An order service that stays right when events repeat or overtake each other.

    python order_service.py orders.db

Events look like {"orderId": "A7", "version": 2, "status": "PAID", "cents": 1250}. Two guards, in
the same transaction as the work, make it safe even under `order = none`:

- the idempotency table counts each event's money once, however often it is delivered;
- the version check keeps an older event's status from overwriting a newer one.
"""

import json
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import dataclass

from mq_sidecar import Consumer, Message, Reject, Unavailable

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;  -- an ack must never be ahead of the disk
CREATE TABLE IF NOT EXISTS handled (
    order_id TEXT,
    version INTEGER,
    PRIMARY KEY (order_id, version)
);
CREATE TABLE IF NOT EXISTS orders (
    order_id TEXT PRIMARY KEY,
    version INTEGER NOT NULL DEFAULT -1,
    status TEXT,
    cents INTEGER NOT NULL DEFAULT 0
);
"""


@dataclass
class Event:
    order_id: str
    version: int
    status: str
    cents: int


def parse(message: Message) -> Event:
    try:
        fields = json.loads(message.body)
        order_id, version = str(fields["orderId"]), int(fields["version"])
        return Event(order_id, version, str(fields["status"]), int(fields.get("cents", 0)))
    except (ValueError, KeyError, TypeError) as error:
        raise Reject(f"not an order event: {error!r}") from error


def apply(database: sqlite3.Connection, event: Event) -> None:
    # The business key and not message.id, so that an event the producer sent twice is caught too.
    mark = "INSERT OR IGNORE INTO handled VALUES (:order_id, :version)"
    if database.execute(mark, vars(event)).rowcount == 0:
        return
    for statement in (
        "INSERT OR IGNORE INTO orders (order_id) VALUES (:order_id)",
        "UPDATE orders SET cents = cents + :cents WHERE order_id = :order_id",
        """UPDATE orders SET version = :version, status = :status
           WHERE order_id = :order_id AND version < :version""",
    ):
        database.execute(statement, vars(event))


def main(path: str) -> None:
    lock = threading.Lock()  # SQLite takes one writer at a time

    def handle(message: Message) -> None:
        event = parse(message)
        try:
            with lock, database:
                apply(database, event)
        except sqlite3.OperationalError as error:  # locked, or the disk is full
            raise Unavailable(str(error)) from error

    with closing(sqlite3.connect(path, timeout=1, check_same_thread=False)) as database:
        database.executescript(SCHEMA)
        Consumer("orders", handle, concurrency=8).run()


if __name__ == "__main__":
    main(sys.argv[1])
