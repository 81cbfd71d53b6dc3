"""Numbered events, and checks on the order in which apps finished them."""

from collections import defaultdict
from itertools import pairwise

from .broker import Message


def events(keys, each, queues=1, first=0):
    """`each` events for each of `keys` keys, interleaved. A body is "k3:7": key and number."""
    return [
        Message(f"k{key}:{number}", key=f"k{key}", queue=key % queues)
        for number in range(first, first + each)
        for key in range(keys)
    ]


def named(*names, **fields):
    """A message for each name, whose key is the name's first letter: "a1" and "a2" share one."""
    return [Message(name, key=name[0], **fields) for name in names]


def by_key(texts):
    """{key: [number, ...]} for the bodies of events(), in the order given."""
    numbers = defaultdict(list)
    for text in texts:
        key, number = text.split(":")
        numbers[key].append(int(number))
    return dict(numbers)


def acked_by(*apps):
    """The bodies that any of the apps has acked, in the order of the acks."""
    acks = [
        (app.answered_at[delivery.token], [m.body.decode() for m in delivery.messages])
        for app in apps
        for delivery in list(app.acked_deliveries)
    ]
    return [text for _, texts in sorted(acks) for text in texts]


def assert_once_in_key_order(texts, messages):
    """Each of the events() was finished exactly once, and each key's in order."""
    __tracebackhide__ = True
    assert by_key(texts) == by_key(message.body for message in messages)


def assert_one_at_a_time(apps, lane=lambda message: message.queue):
    """No delivery of a lane reached an app before the one before it was answered."""
    __tracebackhide__ = True
    spans = defaultdict(list)
    for app in apps:
        for delivery in app.deliveries:
            began, ended = app.received_at[delivery.token], app.answered_at[delivery.token]
            spans[lane(delivery.messages[0])].append((began, ended))
    for name, times in spans.items():
        times.sort()
        for (_, ended), (began, _) in pairwise(times):
            assert began >= ended, f"two deliveries of {name!r} overlapped by {ended - began:.3f} s"


def rejecting(*bad):
    """For App.serve(): rejects these bodies, except on a replay, and acks the rest."""

    def handle(app, delivery):
        if delivery.messages[0].body.decode() in bad and not delivery.replay:
            app.reject(delivery, reason="no handler for it")
        else:
            app.ack(delivery)

    return handle
