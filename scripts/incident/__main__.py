"""The story. Each step waits until the sidecar's own status shows that it has happened."""

import logging
import signal
import sys
import time

from localbroker import BrokerError

from .screen import GREEN, RED, heading, say
from .stage import DemoError, Stage, set_stage

OUTAGE_S = 7


def orders_flow(stage: Stage) -> None:
    heading("1. Orders flow, one event at a time on each queue")
    stage.send(["order-42"], ["CREATED", "PAID"])
    stage.watch(lambda status: status["outcomes"]["acked"] >= 200)


def a_handler_hangs(stage: Stage) -> None:
    heading(
        "2. A bad event hangs its handler. An ordinary ordered consumer would stop here for good"
    )
    stage.send(["order-42"], ["REFUND_CLOSED"])
    stage.watch(lambda status: status["outcomes"]["poisoned"])
    say("sidecar", "no ack within 3 s: it is in the poison topic, and its queue moves on", GREEN)
    stage.watch(lambda status: status["lag"] < 20)


def followers_wait(stage: Stage) -> None:
    heading("3. That order's later events must not overtake it, so they are held")
    stage.send(["order-42"], ["SHIPPED", "DELIVERED"])
    stage.watch(lambda status: status["outcomes"]["held"] >= 2)
    stage.show("poison", "list")
    say("you", "deploy a handler for REFUND_CLOSED")
    stage.service.knows_refunds = True
    stage.show("poison", "replay", "--all")
    stage.watch(lambda status: not status["open_cases"])


def an_ack_comes_late(stage: Stage) -> None:
    heading("4. A payment misses its deadline, then succeeds. It must not run twice")
    stage.send(["order-77"], ["PAID_BY_BANK", "SHIPPED"])
    stage.watch(lambda status: status["outcomes"]["late_ack"] and not status["open_cases"])
    say("sidecar", "the late ack closed the case, so there is no replay", GREEN)


def the_database_fails(stage: Stage) -> None:
    heading("5. The database goes down. The stream must not pour into the poison topic")
    stage.service.database_is_up = False
    back_at = time.monotonic() + OUTAGE_S
    say("service", "every handler fails", RED)
    stage.watch(lambda status: status["breaker"] == "open")
    say("sidecar", "the breaker is open: delivery pauses, but for a probe now and then", GREEN)
    status = stage.watch(lambda status: time.monotonic() > back_at)
    stage.service.database_is_up = True
    say("service", f"the database is back; {status['lag']} events have waited on the broker")
    stage.watch(lambda status: status["breaker"] == "closed" and not status["open_cases"])
    say("sidecar", "the breaker has closed by itself, and replayed its few victims", GREEN)


def take_stock(stage: Stage) -> None:
    stage.shop_closed.set()
    stage.watch(lambda status: stage.service.history == stage.sent)
    count = sum(map(len, stage.sent.values()))
    heading(
        f"All {count} events of {len(stage.sent)} orders were applied once, each order's in turn."
    )
    print("To try your own app: scripts/broker, then see the README.")


def main() -> int:
    logging.getLogger("mq_sidecar").setLevel(logging.ERROR)  # the story tells the failures
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    heading("Starting a real RocketMQ, a sidecar, and an order service in Python")
    try:
        with set_stage() as stage:
            orders_flow(stage)
            a_handler_hangs(stage)
            followers_wait(stage)
            an_ack_comes_late(stage)
            the_database_fails(stage)
            take_stock(stage)
    except (BrokerError, DemoError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


sys.exit(main())
