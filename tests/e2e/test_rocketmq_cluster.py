"""RocketMQ clusters that change: several brokers, restarts, slaves, moves and name servers."""

import re
import shutil

import pytest

from localbroker import RocketMQ, free_port, remoting
from support import NEVER, PATIENCE_S, Relay, bodies, stays, wait_equal, wait_for
from support.rocketmq import copy_store, numbered, reasons, send_raw, wait_in_order, warning

UNREGISTER_BROKER = 104
DELETE_TOPIC = 215
DELETE_ROUTE = 216
ROUTE_EVERY_S = 5


def queues_of(brokers, count):
    return [f"broker-{broker}/{number}" for broker in brokers for number in range(count)]


def leased(sidecar):
    return sorted(queue["name"] for queue in sidecar.queues() if queue["leased"])


def test_java_and_a_sidecar_agree_on_the_queues_of_two_brokers(private_broker, make_rig):
    broker = private_broker("rocketmq")
    broker.cluster.add_broker("broker-b", free_port())
    queues = queues_of("ab", 11)
    # A sidecar's id starts with "mq-". With three members the shares are 8, 7 and 7.
    for addresses, share in [(("a", "z"), queues[8:15]), (("y", "z"), queues[:8])]:
        rig = make_rig(broker)
        rig.create_topic(queues=11)
        sidecar = rig.sidecar()
        app = sidecar.app().serve()
        sidecar.wait_owning(22)
        with (
            broker.java_consumer(rig.group, rig.topic, settings={"clientIP": addresses[0]}) as one,
            broker.java_consumer(rig.group, rig.topic, settings={"clientIP": addresses[1]}) as two,
        ):
            wait_equal(lambda sidecar=sidecar: leased(sidecar), sorted(share))
            rig.send_all(numbered(queues, 0, 3))
            rig.wait_committed([3] * 22)
        assert {m.queue for m in app.acked} == set(share)
        assert {m.queue for m in one.received() + two.received()} == set(queues) - set(share)
        sidecar.stop()


@pytest.mark.parametrize("rounds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_a_broker_is_added_and_restarted_while_the_other_goes_on(private_broker, make_rig, rounds):
    rig = make_rig(private_broker("rocketmq-4.9.4", {"flushDiskType": "SYNC_FLUSH"}))
    cluster = rig.broker.cluster
    rig.create_topic(queues=4)
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    sidecar.wait_owning(4)

    port = free_port()
    second = cluster.add_broker("broker-b", port)
    rig.create_topic(queues=4)
    wait_for(lambda: "from 4 to 8 queues" in warning(sidecar), "the warning")
    sidecar.run("init")
    on_a, on_b = queues_of("a", 4), queues_of("b", 4)
    for number in range(rounds):
        rig.broker.close()
        rig.send_all(numbered(on_a + on_b, number * 10, 5))
        (second.stop if number % 2 else second.kill)()
        wait_equal(lambda: leased(sidecar), on_a)
        assert sidecar.waits().count("no_lease") == 4
        assert f"127.0.0.1:{port}" in reasons(sidecar)
        rig.send_all(numbered(on_a, number * 10 + 5, 5))
        wait_for(lambda n=number: f"broker-a/3 {n * 10 + 9}" in app.acked_bodies(), "broker-a")

        second = cluster.add_broker("broker-b", port)
        rig.broker.close()
        rig.send_all(numbered(on_b, number * 10 + 5, 5))
        wait_in_order(app.acked_bodies, on_a + on_b, number * 10 + 10)
    rig.wait_committed([rounds * 10] * 8)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rocketmq", "rocketmq-4.9.4"])
def test_nothing_is_locked_or_read_on_a_slave(private_broker, make_rig, name):
    rig = make_rig(private_broker(name, {"slaveReadEnable": "true"}))
    cluster = rig.broker.cluster
    rig.create_topic(queues=2)
    slave = {"brokerName": "broker-a", "brokerId": 1, "brokerRole": "SLAVE"}
    slave_port = free_port()
    cluster.add_broker("slave", slave_port, slave)
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    rig.send_all(numbered(range(2), 0, 5))
    rig.wait_committed([5, 5])

    def slave_knows_us():
        try:
            return b"mq-sidecar-" in remoting.call(slave_port, 38, {"consumerGroup": rig.group})
        except remoting.BrokerError:
            return False

    wait_for(slave_knows_us, "a heartbeat to reach the slave")
    cluster.broker.stop()
    wait_equal(sidecar.waits, ["no_lease"] * 2)
    wait_for(lambda: "no master" in reasons(sidecar), "the missing master to be named")
    stays(lambda: leased(sidecar), [], 3)
    cluster.start_broker()
    rig.broker.close()
    rig.send_all(numbered(range(2), 5, 5))
    wait_in_order(app.acked_bodies, range(2), 10)
    rig.wait_committed([10, 10])


@pytest.mark.slow
def test_a_frozen_broker_is_left_for_its_replacement_and_holds_nothing_up(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq-4.9.4", {"flushConsumerOffsetInterval": 200}))
    cluster = rig.broker.cluster
    other_port = free_port()
    cluster.add_broker("broker-b", other_port)
    rig.create_topic(queues=50)
    on_a, on_b = queues_of("a", 50), queues_of("b", 50)
    sidecar = rig.sidecar(ack_deadline="3s")
    app = sidecar.app(concurrency=8).serve(lambda a, d: bodies(d) == ["hangs"] or a.ack(d))
    rig.send_all(numbered(on_a + on_b, 0, 2))
    rig.wait_committed([2] * 100)

    cluster.broker.freeze()
    send_raw(other_port, rig.topic, b"hangs")
    send_raw(other_port, rig.topic, b"broker-b/0 2")
    wait_for(lambda: "broker-b/0 2" in app.acked_bodies(), "broker-b to pass the hung message")
    assert (len(app.cancels), sidecar.count("poisoned")) == (1, 1)
    wait_equal(lambda: leased(sidecar), sorted(on_b))

    copy_store(cluster, "moved")
    cluster.add_broker("moved", free_port(), {"brokerName": "broker-a"})
    wait_for(lambda: "master has changed" in sidecar.log(), "the new route", ROUTE_EVERY_S + 2)
    sidecar.wait_owning(100)
    rig.broker.close()
    rig.send_all(numbered(on_a, 2, 1) + numbered(on_b[1:], 2, 1))
    wait_in_order(app.acked_bodies, on_a + on_b, 3)
    assert not re.search(r"lease lapsed.*queue=broker-b", sidecar.log())


@pytest.mark.slow
def test_name_servers_that_do_not_know_the_broker_stop_nothing(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq-4.9.4"))
    cluster = rig.broker.cluster
    rig.create_topic(queues=2)
    other = RocketMQ(cluster.folder / "other", cluster.version)
    shutil.copytree(cluster.folder / "conf", other.folder / "conf")
    try:
        other.start_name_server()
        addresses = f"{other.address};{cluster.address}"
        sidecar = rig.sidecar(sections={"broker": {"address": addresses}})
        app = sidecar.app().serve()
        sidecar.wait_owning(2)
        rig.send_all(numbered(range(2), 0, 1))

        cluster.name_server.kill()
        sidecar.wait_log("no broker that has it is up")
        cluster.start_name_server()
        stays(lambda: len(leased(sidecar)), 2, 8)
        rig.send_all(numbered(range(2), 1, 1))
        wait_in_order(app.acked_bodies, range(2), 2)
        assert "lease lapsed" not in sidecar.log()
    finally:
        other.kill()


@pytest.mark.slow
def test_a_broker_is_followed_from_one_name_server_to_another(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq-4.9.4"))
    cluster = rig.broker.cluster
    rig.create_topic(queues=2)
    second = RocketMQ(cluster.folder / "second", cluster.version)
    shutil.copytree(cluster.folder / "conf", second.folder / "conf")
    try:
        second.start_name_server()
        addresses = f"{cluster.address};{second.address}"
        cluster.broker.stop()
        cluster.settings |= {"namesrvAddr": addresses, "registerNameServerPeriod": 60_000}
        cluster.start_broker()
        with Relay(cluster.port) as first:
            sidecar = rig.sidecar(
                sections={"broker": {"address": f"{first.address};{second.address}"}}
            )
            app = sidecar.app().serve()
            wait_equal(lambda: sidecar.log().count("queue taken"), 3)  # with the retry topic's

            answers = []
            first.on_reply = lambda chunk: answers.append(chunk) or chunk
            broker = {"brokerName": "broker-a", "brokerId": 0, "clusterName": "DefaultCluster"}
            broker["brokerAddr"] = f"127.0.0.1:{cluster.broker_port}"

            def has_had_an_empty_answer():
                remoting.call(cluster.port, UNREGISTER_BROKER, broker)
                return b"No topic route info" in b"".join(answers)

            wait_for(has_had_an_empty_answer, "the first name server to know nothing")
            stays(lambda: (len(leased(sidecar)), warning(sidecar)), (2, ""), 2 * ROUTE_EVERY_S)
            send_raw(cluster.broker_port, rig.topic, b"paid")
            wait_equal(app.acked_bodies, ["paid"])
            assert "lease lapsed" not in sidecar.log()
    finally:
        second.kill()


@pytest.mark.slow
def test_large_messages_from_two_brokers_take_turns(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq-4.9.4"))
    rig.broker.cluster.add_broker("broker-b", free_port())
    rig.create_topic(queues=3)
    queues = queues_of("ab", 3)
    for message in numbered(queues, 0, 4):
        rig.send(message.body.ljust(4_000_000), queue=message.queue)
    app = rig.sidecar(ack_deadline=NEVER).app().serve()
    rig.wait_committed([4] * 6)
    wait_in_order(app.acked_bodies, queues, 4)
    assert {len(message.body) for message in app.acked} == {4_000_000}


@pytest.mark.slow
def test_the_queues_of_a_broker_that_drops_the_topic_are_given_up(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq-4.9.4"))
    cluster = rig.broker.cluster
    port = free_port()
    cluster.add_broker("broker-b", port)
    rig.create_topic(queues=2)
    sidecar = rig.sidecar()
    sidecar.app().serve()
    sidecar.wait_owning(4)

    remoting.call(port, DELETE_TOPIC, {"topic": rig.topic})
    remoting.call(cluster.port, DELETE_ROUTE, {"topic": rig.topic})
    cluster.create_topic(rig.topic, 2)
    wait_for(lambda: "no such topic" in reasons(sidecar), "the missing topic to be named")
    wait_equal(lambda: [q["name"] for q in sidecar.queues()], queues_of("a", 2), 60 + PATIENCE_S)
    assert leased(sidecar) == queues_of("a", 2)
