"""RocketMQ requests that its Java client would not make, and checks that its tests share."""

import subprocess
import time

from localbroker import remoting

from .broker import Message
from .waiting import wait_equal

EVERY_VERSION = ("rocketmq", "rocketmq-5.1.4", "rocketmq-4.9.4")
SEND = 10
PULL = 11
QUERY_OFFSET = 14
COMMIT = 15
MEMBER_LIST = 38


def send_raw(port, topic, body, *, sys_flag=0, properties=None, host="127.0.0.1"):
    """Stores a message in queue 0 exactly as given."""
    fields = {
        "producerGroup": "raw",
        "topic": topic,
        "defaultTopic": "TBW102",
        "defaultTopicQueueNums": 1,
        "queueId": 0,
        "sysFlag": sys_flag,
        "bornTimestamp": int(time.time() * 1000),
        "flag": 0,
        "properties": "".join(
            f"{name}\x01{value}\x02" for name, value in (properties or {}).items()
        ),
    }
    remoting.call(port, SEND, fields, body, host)


def refusing(code, topic=None):
    """For Relay.on_request: turns these requests of a sidecar into ones that no broker knows."""
    return _changing(code, topic, lambda frame: frame[:8] + b"\x7f\x7f" + frame[10:])


def dropping(code, topic=None):
    """For Relay.on_request: loses these requests of a sidecar."""
    return _changing(code, topic, lambda frame: b"")


def _changing(code, topic, replace):
    field = b"topic" + len(topic).to_bytes(4, "big") + topic.encode() if topic else b""

    def change(chunk):
        frames = []
        while chunk:
            size = 4 + int.from_bytes(chunk[:4], "big")
            frame, chunk = chunk[:size], chunk[size:]
            if frame[8:10] == code.to_bytes(2, "big") and field in frame:
                frame = replace(frame)
            frames.append(frame)
        return b"".join(frames)

    return change


def copy_store(cluster, name):
    """Copies the first broker's files as a crash would leave them, for add_broker(name)."""
    stores = [cluster.folder / f"store-{each}" for each in ("broker", name)]
    subprocess.run(["cp", "-r", "--sparse=always", *stores], check=True)


def numbered(queues, first, count):
    """Messages whose bodies are "QUEUE NUMBER"."""
    return [Message(f"{q} {n}", queue=q) for q in queues for n in range(first, first + count)]


def first_sightings(bodies):
    """{queue: numbers in the order in which each was first seen}, of numbered() bodies."""
    seen = {}
    for body in dict.fromkeys(bodies):
        queue, number = body.split()
        seen.setdefault(queue, []).append(int(number))
    return seen


def wait_in_order(bodies, queues, count):
    """Waits until bodies() has had messages 0 to count - 1 of each queue, with no gap."""
    __tracebackhide__ = True
    wait_equal(lambda: first_sightings(bodies()), {str(q): list(range(count)) for q in queues})


def warning(sidecar):
    return sidecar.subscription()["warning"] or ""


def reasons(sidecar):
    """All that status says about why the subscription or its queues wait."""
    status = sidecar.subscription()
    return " ".join(each["detail"] or "" for each in [status, *status["queues"]])
