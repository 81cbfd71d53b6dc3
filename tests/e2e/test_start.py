"""`start` skips what came before the group, and never the first messages of a queue added later."""

import pytest

from support import Message, wait_equal


def starting_at(rig, position):
    return rig.sidecar(sections={"subscription orders": {"start": position}})


def add_queue_with_a_message(rig):
    rig.create_topic(queues=3)
    rig.broker.close()
    rig.send("first", queue=2)


@pytest.fixture
def history(rig):
    rig.create_topic(queues=2)
    rig.send_all([Message("history", queue=queue) for queue in (0, 1)])


@pytest.mark.usefixtures("history")
def test_a_queue_added_while_no_sidecar_ran_is_read_from_its_beginning(rig):
    sidecar = starting_at(rig, "now")
    sidecar.app()
    rig.wait_committed([1, 1])
    sidecar.stop()
    add_queue_with_a_message(rig)
    sidecar.run("init")
    app = sidecar.start().app().serve()
    rig.wait_committed([1, 1, 1])
    assert app.acked_bodies() == ["first"]


@pytest.mark.brokers("rocketmq-4.9.4", "kafka")
@pytest.mark.usefixtures("history")
def test_a_queue_added_under_a_running_sidecar_is_read_from_its_beginning(rig):
    sidecar = starting_at(rig, "latest")
    app = sidecar.app().serve()
    rig.wait_committed([1, 1])
    sidecar.freeze()
    add_queue_with_a_message(rig)
    sidecar.run("init")
    sidecar.thaw()
    wait_equal(app.acked_bodies, ["first"])
