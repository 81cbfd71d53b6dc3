"""The order service. A real one would need only handle() and Consumer(...).run()."""

import json
import time
from collections import defaultdict

from mq_sidecar import Message

from .screen import GREEN, RED, say


class OrderService:
    def __init__(self) -> None:
        self.knows_refunds = False
        self.database_is_up = True
        self.history: dict[str, list[str]] = defaultdict(list)  # statuses applied, by order

    def handle(self, message: Message) -> None:
        event = json.loads(message.body)
        order, status = event["orderId"], event["status"]
        if not self.database_is_up:
            raise ConnectionError("the database is down")
        if status == "REFUND_CLOSED" and not self.knows_refunds:
            say("service", f"{order} {status}: the handler hangs", RED)
            message.delivery.sleep(3600)
        if status == "PAID_BY_BANK":
            say("service", f"{order} {status}: the bank takes 4 s, and cannot be interrupted", RED)
            time.sleep(4)
        self.history[order].append(status)
        if order.startswith("order-"):
            say("service", f"{order} {status}: done", GREEN)
