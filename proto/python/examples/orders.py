"""Prints each order event, and rejects the ones that are not JSON."""

import json

from mq_sidecar import Consumer, Message, Reject


def handle(message: Message) -> None:
    try:
        event = json.loads(message.body)
    except ValueError as error:
        raise Reject(f"not JSON: {error}") from error
    print(f"{message.key.decode()}: {event}\n", end="", flush=True)


if __name__ == "__main__":
    Consumer("orders", handle, concurrency=8).run()
