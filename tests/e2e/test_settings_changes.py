"""No change of a setting abandons an open case, or lets its key be overtaken."""

import json

import pytest

from support import NEVER, Message, stays, unique_name, wait_equal, wait_for
from support.orders import named, rejecting
from support.rocketmq import dropping

QUERY_TOPICS_BY_CONSUMER = 343


def open_case(rig, **settings):
    """Poisons a1 and holds a2. Returns the sidecar, its serving app and a1's id."""
    rig.create_topic()
    rig.send_all(named("a1", "a2", "b1"))
    sidecar = rig.sidecar(ack_deadline=NEVER, **settings)
    app = sidecar.app().serve(rejecting("a1"))
    wait_equal(app.acked_bodies, ["b1"])
    wait_equal(lambda: len(sidecar.json("poison", "list", "--held")), 2)
    return sidecar, app, app.deliveries[0].messages[0].id


def get_changed_setting(rig, name):
    """A new value for one of the settings that decide where cases are kept."""
    if name == "topic":
        return {name: rig.broker.create_topic()}
    return {name: "on" if name == "broadcast" else unique_name("other")}


def wait_detail(sidecar, field, text):
    __tracebackhide__ = True
    wait_for(lambda: text in (sidecar.subscription()[field] or ""), f"{text!r} in the {field}")


def for_each_moving_setting(test):
    cases = [
        pytest.param(broker_name, name, id=f"{broker_name}-{name}")
        for broker_name, names in {
            "rocketmq": ["poison_topic", "group", "broadcast"],
            "rocketmq-4.9.4": ["poison_topic"],
            "kafka": ["poison_topic", "group", "topic"],
        }.items()
        for name in names
    ]
    return pytest.mark.parametrize(("kind", "name"), cases)(test)


@for_each_moving_setting
def test_a_reload_that_would_abandon_a_case_applies_only_once_it_closes(
    make_rig, brokers, kind, name
):
    rig = make_rig(brokers[kind])
    sidecar, app, head_id = open_case(rig)
    changed = get_changed_setting(rig, name)
    rig.sidecar(start=False, **changed).run("init")
    previous = rig.sidecar(start=False)

    sidecar.reconfigure(**changed)
    wait_detail(sidecar, "warning", f"{head_id} with key a")
    assert head_id in sidecar.log().partition("settings refused")[2]
    rig.send_all(named("a3", "b2"))
    wait_equal(app.acked_bodies, ["b1", "b2"])

    previous.run("poison", "replay", "--all")
    wait_equal(lambda: app.acked_bodies()[:5], ["b1", "b2", "a1", "a2", "a3"])
    wait_equal(lambda: sidecar.log().count("joining the group"), 2)
    sidecar.wait_owning(1)
    assert not sidecar.subscription()["warning"]


@for_each_moving_setting
def test_a_new_pod_that_would_abandon_a_case_does_not_join(make_rig, brokers, kind, name):
    rig = make_rig(brokers[kind])
    first, _, head_id = open_case(rig)
    first.stop()
    rig.send("a3", key="a")

    second = rig.sidecar(start=False, **get_changed_setting(rig, name))
    second.run("init")
    app = second.start().app().serve()
    wait_detail(second, "detail", f"{head_id} with key a")
    assert f"opened under {name} = " in second.subscription()["detail"]
    assert (second.subscription()["wait"], app.deliveries) == ("joining", [])

    second.reconfigure(**{name: first.sections["subscription orders"].get(name)})
    first.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, ["a1", "a2", "a3"])


def test_a_restart_under_another_group_and_its_default_poison_topic_is_refused(rig):
    sidecar, _, head_id = open_case(rig, poison_topic=None)
    sidecar.stop()
    sidecar.sections["subscription orders"]["group"] = unique_name("renamed")
    sidecar.write_config()
    sidecar.run("init")
    app = sidecar.start().app().serve()
    wait_detail(sidecar, "detail", head_id)
    assert f"opened under group = {rig.group}" in sidecar.subscription()["detail"]
    assert app.deliveries == []


def test_a_queue_does_not_start_past_a_case_that_an_old_pod_opened_during_the_rollout(rig):
    rig.create_topic(queues=2)
    old = rig.sidecar(ack_deadline=NEVER)
    old_app = old.app().serve(rejecting("a1", "b1"))
    old.wait_owning(2)
    new = rig.sidecar(start=False, poison_topic=unique_name("poison"))
    new.run("init")
    new_app = new.start().app().serve()
    old.wait_owning(1)
    new.wait_owning(1)
    queue = old.queues()[0]["name"]
    rig.send("a1", key="a", queue=queue)
    wait_equal(old.case_states, ["scheduled"])
    old.stop()

    rig.send("a2", key="a", queue=queue)
    head_id = old_app.deliveries[0].messages[0].id
    wait_for(lambda: any(head_id in q["detail"] for q in new.queues()), "the queue to be refused")
    assert new_app.deliveries == []
    old.run("poison", "drop", head_id)
    wait_equal(new_app.acked_bodies, ["a2"])


def test_a_message_stays_dropped_under_a_new_poison_topic(rig):
    first, app, head_id = open_case(rig)
    first.run("poison", "drop", head_id)
    wait_equal(app.acked_bodies, ["b1", "a2"])
    first.stop()

    second = rig.sidecar(start=False, poison_topic=unique_name("poison"))
    second.run("init")
    app = second.start().app().serve()
    second.wait_owning(1)
    second.run("seek", "--to", "earliest")
    wait_equal(app.delivered_bodies, ["a2", "b1"])


@pytest.mark.brokers("rocketmq")
def test_a_broker_that_ignores_the_request_for_a_groups_topics_still_shows_them(rig):
    first, _, head_id = open_case(rig)
    first.stop()
    relay, sections = rig.relay()
    relay.on_request = dropping(QUERY_TOPICS_BY_CONSUMER)
    second = rig.sidecar(start=False, sections=sections, poison_topic=unique_name("poison"))
    second.run("init")
    second.start().app()
    wait_detail(second, "detail", head_id)


def test_a_second_service_on_the_same_poison_topic_is_refused(rig):
    rig.create_topic()
    first = rig.sidecar()
    app = first.app().serve()
    first.wait_owning(1)

    second = rig.sidecar(start=False, group=unique_name("copied"))
    second.run("init")
    second_app = second.start().app().serve()
    wait_detail(second, "detail", f"is in use by group {rig.group}")
    messages = [Message(f"m{number}", key="k") for number in range(21)]
    rig.send_all(messages)
    wait_equal(app.acked_bodies, [message.body for message in messages])
    assert "queue starts again" not in first.log()

    first.stop()
    stays(lambda: second.subscription()["wait"], "joining", 2.5)
    assert second_app.deliveries == []


def make_order(order_id, customer, status):
    return Message(json.dumps({"id": order_id, "status": status}), key=customer)


@pytest.mark.parametrize("is_restart", [False, True])
def test_a_new_key_applies_to_a_queue_once_its_cases_have_closed(rig, is_restart):
    rig.create_topic()
    paid, shipped, other = (
        make_order("A", "ann", "PAID"),
        make_order("A", "ann", "SHIPPED"),
        make_order("B", "bob", "PAID"),
    )
    rig.send_all([paid])
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app().serve(rejecting(paid.body))
    rig.wait_committed([1])
    head_id = app.deliveries[0].messages[0].id

    if is_restart:
        sidecar.stop()
        sidecar = rig.sidecar(ack_deadline=NEVER, key="json:/id")
        app = sidecar.app().serve()
    else:
        sidecar.reconfigure(key="json:/id")
    wait_detail(sidecar, "warning", f"{head_id} with key ann")
    rig.send_all([shipped, other])
    wait_equal(app.acked_bodies, [other.body])

    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, [other.body, paid.body, shipped.body])
    wait_equal(lambda: sidecar.subscription()["warning"], None)
    rig.send_all([make_order("C", "cat", "PAID")])
    wait_equal(lambda: app.acked[-1].key, b"C")


LIVE_CHANGES = [
    {"after_poison": "continue"},
    {"order": "key"},
    {"order": "none", "batch": 8},
    {"tags": "OTHER || LATER"},
    {"tags": None, "start": "latest", "dedupe_window": "1h"},
    {"sideline_tags": "LATER", "max_held": 100, "replay_every": "never"},
    {"sideline_tags": None, "after_poison": "halt"},
    {"after_poison": "hold-key", "order": "queue", "batch": 1, "rewrite_after": "1s"},
]


def test_a_case_survives_each_other_setting_by_reload_and_by_restart(rig):
    sidecar, app, _ = open_case(rig)
    expected = ["a1", "a2"]
    for change in LIVE_CHANGES:
        for is_restart in (False, True):
            if is_restart:
                sidecar.stop()
                app = sidecar.start().app().serve()
            else:
                sidecar.reconfigure(**change)
            expected.append(f"a{len(expected) + 1}")
            rig.send(expected[-1], key="a", tag="LATER")
            if change.get("after_poison") == "halt":
                wait_equal(sidecar.waits, ["halted"])
            else:
                wait_equal(lambda: sidecar.subscription()["held"], len(expected) - 1)
            assert not [body for body in app.acked_bodies() if body.startswith("a")]
    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, expected)
