"""The Python client of mq-sidecar.

    def handle(message: Message) -> None:
        if not message.body:
            raise Reject("empty body")

    Consumer("orders", handle, concurrency=8).run()

Returning acks the message, and any exception retries it. AsyncConsumer does the same for asyncio.
"""

from ._asyncio import AsyncConsumer
from ._delivery import Delivery, Message
from ._errors import Cancelled, Refused, Reject, Retry, Unavailable
from ._threads import Consumer

__all__ = [
    "AsyncConsumer",
    "Cancelled",
    "Consumer",
    "Delivery",
    "Message",
    "Refused",
    "Reject",
    "Retry",
    "Unavailable",
]
