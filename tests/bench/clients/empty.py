"""An empty handler on the Python library, with threads or asyncio. See build.sh."""

import asyncio
import sys

from mq_sidecar import AsyncConsumer, Consumer, Message


def handle(message: Message) -> None:
    pass


async def handle_async(message: Message) -> None:
    pass


if __name__ == "__main__":
    flavour, subscription, concurrency = sys.argv[1:]
    if flavour == "threads":
        Consumer(subscription, handle, concurrency=int(concurrency)).run()
    else:
        asyncio.run(AsyncConsumer(subscription, handle_async, concurrency=int(concurrency)).run())
