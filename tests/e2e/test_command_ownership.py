"""Commands that run with settings under which a sidecar would not join its group."""

import json

import pytest

from support import NEVER, unique_name, wait_equal, wait_for
from support.orders import named, rejecting
from support.release import Release


def open_case(rig, binary=None):
    """Poisons a1. Returns the sidecar and a1's id."""
    rig.create_topic()
    rig.send_all(named("a1"))
    sidecar = rig.sidecar(ack_deadline=NEVER, start=False)
    sidecar.binary = binary or sidecar.binary
    app = sidecar.start().app().serve(rejecting("a1"))
    rig.wait_committed([1])
    return sidecar, app.deliveries[0].messages[0].id


def run_failing(sidecar, *arguments, **options):
    """Returns the stderr of a command that must exit with 1."""
    result = sidecar.run(*arguments, check=False, **options)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def get_settings_finding(sidecar):
    findings = json.loads(sidecar.run("doctor", "--json", check=False).stdout)
    return next(finding for finding in findings if finding["check"] == "settings")


def create_dead_letter_topic(rig):
    topic = rig.broker.create_topic()
    rig.broker.send_all(topic, named("d1"))
    wait_equal(lambda: rig.broker.end_offsets(topic), [1])
    return topic


@pytest.mark.parametrize("setting", ["group", "topic"])
def test_commands_do_not_change_the_cases_of_another_service(rig, setting):
    first, head_id = open_case(rig)
    first.stop()
    value = unique_name("copied") if setting == "group" else rig.broker.create_topic()
    second = rig.sidecar(start=False, **{setting: value})
    owner = f"belong to group {rig.group} on topic {rig.topic}"
    assert f"opened under {setting} = " in second.run("init").stderr
    topics = [rig.poison_topic, f"{rig.poison_topic}_state"]
    end_offsets = [rig.broker.end_offsets(topic) for topic in topics]

    for arguments in [
        ["drop", "--all", "--yes"],
        ["replay", head_id, "--body-file", "-"],
        ["import", create_dead_letter_topic(rig)],
    ]:
        assert owner in run_failing(second, "poison", *arguments, input="new body")
    for arguments in [["list"], ["show", head_id], ["verify"]]:
        assert owner in second.run("poison", *arguments).stderr
    assert first.run("poison", "list").stderr == ""
    assert [rig.broker.end_offsets(topic) for topic in topics] == end_offsets

    finding = get_settings_finding(second)
    assert (finding["level"], head_id in finding["text"]) == ("problem", True)
    assert get_settings_finding(first)["level"] == "ok"


def test_another_group_cannot_drop_a_case_of_the_previous_release(rig):
    first, head_id = open_case(rig, Release().binary)
    second = rig.sidecar(start=False, group=unique_name("copied"))
    second.run("init")
    assert "in use by another group" in run_failing(second, "poison", "drop", head_id)
    assert rig.sidecar(start=False).json("poison", "drop", head_id)["dropped"] == 1
    wait_equal(first.case_states, [])


def test_a_group_that_is_renamed_with_no_open_case_can_use_the_commands(rig):
    sidecar, head_id = open_case(rig)
    sidecar.run("poison", "drop", head_id)
    wait_equal(sidecar.case_states, [])
    dead_letter_topic = create_dead_letter_topic(rig)
    second = rig.sidecar(start=False, group=unique_name("copied"))
    second.run("init")
    assert f"in use by group {rig.group}" in get_settings_finding(second)["text"]
    assert rig.group in run_failing(second, "poison", "import", dead_letter_topic)
    assert rig.group in run_failing(second, "poison", "replay", head_id, "--dropped")

    sidecar.stop()
    sidecar.sections["subscription orders"]["group"] = unique_name("renamed")
    sidecar.write_config()
    sidecar.run("init")
    assert sidecar.json("poison", "drop", "--all", "--yes")["dropped"] == 0
    app = sidecar.start().app().serve()
    wait_for(
        lambda: sidecar.run("poison", "import", dead_letter_topic, check=False).returncode == 0,
        "the import to succeed",
    )
    sidecar.run("poison", "replay", "--all", "--wait")
    assert "d1" in app.acked_bodies()


def test_commands_name_the_cases_of_the_previous_poison_topic(rig):
    first, head_id = open_case(rig)
    first.stop()
    second = rig.sidecar(start=False, poison_topic=unique_name("other"))
    refusal = f"({head_id} with key a), opened under poison_topic = {rig.poison_topic}"
    assert refusal in run_failing(second, "poison", "list")
    assert refusal in second.run("init").stderr
    assert refusal in get_settings_finding(second)["text"]

    outputs = [second.run("poison", "list").stderr]
    outputs += [run_failing(second, "poison", name, head_id) for name in ["replay", "drop", "show"]]
    for output in outputs:
        assert refusal in output
        assert "with the previous settings" in output
