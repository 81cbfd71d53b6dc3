"""The examples run, each on a copy of its library that is installed outside the checkout."""

import contextlib
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys

import pytest

from support import BINARY, PATIENCE_S, ROOT, wait_equal, wait_for

from .libraries import JAVA, run

PROTO = ROOT / "proto"
PYTHON_EXAMPLES = PROTO / "python/examples"
ORDERS = {
    "c": lambda installs: [installs.c_program("c-example", PROTO / "c/examples/orders.c")],
    "threads": lambda installs: [*installs.python(), PYTHON_EXAMPLES / "orders.py"],
    "asyncio": lambda installs: [*installs.python(), PYTHON_EXAMPLES / "orders_asyncio.py"],
    "go": lambda installs: [installs.go_program("go-example", PROTO / "go/examples/orders")],
    "java": lambda installs: [
        *JAVA,
        "-cp",
        installs.java_class_path(),
        PROTO / "java/examples/Orders.java",
    ],
}


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE_S)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("library", ORDERS)
def test_the_first_example(start_daemon, installs, launch, library):
    daemon = start_daemon()
    app = launch(ORDERS[library](installs), daemon.socket)
    daemon.send({"key": "A7", "body": {"status": "PAID"}}, {"key": "B8", "body": ""})
    daemon.wait_outcomes(acked=1, rejected=1)
    app.stop()
    assert re.fullmatch("A7: .*PAID.*\n", app.output)


def test_the_spring_boot_example_logs_with_the_mdc(start_daemon, installs, launch):
    target = installs.maven_project("spring", PROTO / "java/examples/spring-boot", "package")
    command = [*JAVA, "-jar", target / "orders.jar"]
    daemon = start_daemon()
    app = launch(command, daemon.socket)
    traced, plain = daemon.send({"body": "{}", "properties": {"traceparent": "00-ab-cd-01"}}, "{}")
    daemon.wait_outcomes(acked=2)
    app.stop()
    assert f"[{traced} key-0 00-ab-cd-01]" in app.output
    assert f"[{plain} key-1 ]" in app.output

    launch([*command, "--orders.subscription=odrers"], daemon.socket).expect_failure("refused")


def test_the_order_service_survives_repeats_and_disorder(start_daemon, installs, launch, tmp_path):
    events = [
        {"orderId": f"o{order:02}", "version": version, "status": status, "cents": cents}
        for order in range(20)
        for version, status, cents in [(1, "NEW", 0), (2, "PAID", 1250), (3, "REFUNDED", -250)]
    ] * 2
    random.Random(1).shuffle(events)
    daemon = start_daemon(order="none")
    daemon.send(*({"body": event} for event in events), "[]")
    app = launch(
        [*installs.python(), PYTHON_EXAMPLES / "order_service.py", "orders.db"], daemon.socket
    )
    daemon.wait_outcomes(acked=120, rejected=1)
    app.stop()

    rows = query(tmp_path / "orders.db", "SELECT * FROM orders ORDER BY order_id")
    assert rows == [(f"o{order:02}", 3, "REFUNDED", 1000) for order in range(20)]


def test_global_order_waits_at_a_gap_and_survives_a_crash(start_daemon, installs, launch, tmp_path):
    dice = random.Random(2)
    amounts = [dice.randint(-120, 100) for _ in range(3000)]
    balances = [0]
    for cents in amounts:
        balances.append(balances[-1] + (cents if balances[-1] + cents >= 0 else 0))
    lines = [
        {"body": {"sequence": n, "cents": cents}, "queue": dice.randrange(4)}
        for n, cents in enumerate(amounts, 1)
    ]
    command = [*installs.python(), PYTHON_EXAMPLES / "global_order.py", "ledger.db"]
    daemon = start_daemon(batch=256, key="none")

    def account():
        return query(tmp_path / "ledger.db", "SELECT * FROM account")

    daemon.send(*lines[:500], "broken", *lines[500:1000], *lines[1001:])
    app = launch(command, daemon.socket)
    daemon.wait_outcomes(acked=2999, rejected=1)
    wait_equal(account, [(1000, balances[1000])])
    app.kill()

    app = launch(command, daemon.socket)
    daemon.send(*lines[990:1010])
    wait_equal(account, [(3000, balances[3000])])
    app.stop()


def test_the_guide_to_testing_a_handler_works_as_written(installs, tmp_path):
    section = (ROOT / "docs/apps.md").read_text().partition("## Testing a handler")[2]
    config, script = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    (tmp_path / "test.conf").write_text(config)
    (tmp_path / "orders.py").symlink_to(PYTHON_EXAMPLES / "orders.py")
    path = f"PATH={BINARY.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    command = [*installs.python()[:2], path, "sh", "-ec", f"trap 'rm -r \"$WORK\"' EXIT\n{script}"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as shell:
        try:
            wait_for(lambda: shell.poll() is not None, "the script to end")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        assert shell.returncode == 0
        assert "A7: {'orderId': 'A7', 'status': 'PAID'}" in shell.stdout.read()


def test_the_python_library_has_the_current_protocol(tmp_path):
    run("protoc", "-o", tmp_path / "fresh", "sidecar.proto", cwd=PROTO)
    shipped = PROTO / "python/mq_sidecar/sidecar.binpb"
    assert shipped.read_bytes() == (tmp_path / "fresh").read_bytes(), "see mq_sidecar/_wire.py"
