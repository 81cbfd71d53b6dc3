"""The rules and the dashboard in conf/, in promtool and in a real Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.parse

import pytest

from localbroker import free_port
from support import ROOT, wait_equal, wait_for
from support.seeing import get, request, send, watched

RULES = [ROOT / "conf" / "prometheus" / name for name in ("recording.yml", "alerts.yml")]
RULE_TESTS = ROOT / "tests" / "prometheus" / "rules_test.yml"
DASHBOARD = ROOT / "conf" / "grafana" / "dashboard.json"
VARIABLES = {"$job": ".*", "$subscription": "orders", "$__rate_interval": "1m"}


def test_the_rules_pass_their_promtool_tests():
    subprocess.run(["promtool", "test", "rules", RULE_TESTS], check=True)


def test_each_alert_has_a_test_and_a_runbook_entry():
    alerts = re.findall(r"- alert: (\w+)", RULES[1].read_text())
    assert re.findall(r"- alertname: (\w+)", RULE_TESTS.read_text()) == alerts
    assert re.findall(r"### (\w+)", (ROOT / "docs" / "operations.md").read_text()) == alerts


def test_the_rules_and_dashboard_use_only_metrics_that_exist(make_rig):
    served = set(re.findall(r"# TYPE (\w+)", get(watched(make_rig()), "/metrics")))
    text = "".join(path.read_text() for path in [*RULES, DASHBOARD])
    used = set(re.findall(r"(?<!:)(mq_sidecar_\w+?)(?:_bucket)?\b", text))
    assert len(used) > 20
    assert used - served == set()


@contextlib.contextmanager
def prometheus(folder, target):
    """Scrapes the target, and gives a function that calls Prometheus's API."""
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(path) for path in RULES],
        "scrape_configs": [{"job_name": "shop", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def ready():
        with contextlib.suppress(ConnectionError):
            return request(address, "/-/ready").status == 200

    def call(path, **parameters):
        response = request(address, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert response.status == 200, response.text
        return json.loads(response.text)["data"]

    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            wait_for(ready, "Prometheus to start")
            yield call
        finally:
            process.kill()


def fill(query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    return query


@pytest.mark.slow
def test_a_real_prometheus_fires_alerts_and_answers_every_panel(make_rig, tmp_path):
    sidecar = watched(make_rig(), queues=2, replay_every="never")
    app = sidecar.app()
    with prometheus(tmp_path, sidecar.status()["http"]) as call:

        def values(query):
            return [each["value"][1] for each in call("query", query=fill(query))["result"]]

        def alerts(state):
            found = call("alerts")["alerts"]
            return {each["labels"]["alertname"] for each in found if each["state"] == state}

        wait_equal(lambda: values("subscription:mq_sidecar_health:index"), ["100"])
        assert alerts("firing") | alerts("pending") == set()

        send(sidecar, "ok", "bad", "held")
        app.ack(app.delivery("ok"))
        app.reject(app.delivery("bad"))
        sidecar.run("breaker", "open")
        send(sidecar, *[{"body": "later", "key": f"key-{n}"} for n in range(1100)])
        wait_equal(lambda: alerts("firing"), {"MqSidecarPoisoned", "MqSidecarNeedsPerson"})
        soon = ("LagHigh", "DelayHigh", "PoisonShareHigh", "BreakerOpen", "HealthLow")
        wait_for(lambda: alerts("pending") >= {f"MqSidecar{name}" for name in soon}, soon)
        assert {rule["health"] for g in call("rules")["groups"] for rule in g["rules"]} == {"ok"}

        dashboard = json.loads(DASHBOARD.read_text())
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                assert set(values(target["expr"])) - {"NaN"}, target["expr"]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert call(f"label/{label}/values", **{"match[]": fill(series)})
