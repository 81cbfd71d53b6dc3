"""What the end-to-end tests are written with. tests/conftest.py has the fixtures.

def test_an_ack_is_committed(rig):            # runs on RocketMQ and on Kafka
    rig.create_topic(queues=1)
    rig.send("paid", key="order-1")
    app = rig.sidecar(ack_deadline="10s").app()
    app.ack(app.delivery())
    rig.wait_committed([1])
"""

from .app import App, Closed, bodies, pb
from .broker import Broker, Message, Stored, ToolError, unique_name
from .relay import Relay
from .rig import Rig
from .sidecar import BINARY, ROOT, Sidecar
from .waiting import NEVER, PATIENCE_S, stays, wait_equal, wait_for

__all__ = [
    "BINARY",
    "NEVER",
    "PATIENCE_S",
    "ROOT",
    "App",
    "Broker",
    "Closed",
    "Message",
    "Relay",
    "Rig",
    "Sidecar",
    "Stored",
    "ToolError",
    "bodies",
    "pb",
    "stays",
    "unique_name",
    "wait_equal",
    "wait_for",
]
