"""Prints each order event from an asyncio task, which is cancelled if it misses its deadline."""

import asyncio

from mq_sidecar import AsyncConsumer, Message, Reject


async def handle(message: Message) -> None:
    if not message.body:
        raise Reject("the event has no body")
    await asyncio.sleep(0.01)  # in place of a call to another service
    print(f"{message.key.decode()}: {message.body.decode()}", flush=True)


if __name__ == "__main__":
    asyncio.run(AsyncConsumer("orders", handle, concurrency=100).run())
