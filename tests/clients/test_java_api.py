"""What only the Java library offers."""

import pytest

from support import stays, wait_equal

from .libraries import JAVA
from .postgres import start_postgres
from .scripted import FAILED, cancel, delivery, frame

QUERY_CANCELED = "57014"  # a SQLSTATE
SLOW_INSERT = b"INSERT INTO payments SELECT 1 FROM pg_sleep(1000)"
SLEEPING_BACKENDS = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


@pytest.fixture
def start_jdbc_app(scripted, installs, launch):
    def start(url, ending="return"):
        scripted.listen()
        command = [*JAVA, "-cp", installs.java_class_path(), "JdbcApp", url, ending]
        return launch(command, scripted.path), scripted.accept()

    return start


def test_on_cancel_stops_a_jdbc_call_that_an_interrupt_does_not(start_jdbc_app):
    with start_postgres() as postgres:

        def count_sleeping():
            return int(postgres.run_query(f"SELECT count(*) {SLEEPING_BACKENDS}")[0])

        postgres.run_query("CREATE TABLE payments (id int)")
        app, peer = start_jdbc_app(postgres.jdbc_url)

        peer.send(delivery(1, messages=[{"id": "1", "body": SLOW_INSERT, "tag": "unguarded"}]))
        wait_equal(count_sleeping, 1)
        peer.send(cancel(1))
        stays(lambda: app.said("result"), [], 1)
        postgres.run_query(f"SELECT pg_cancel_backend(pid) {SLEEPING_BACKENDS}")
        peer.expect("retry", token=1, cause=FAILED)

        peer.send(delivery(2, messages=[{"id": "2", "body": SLOW_INSERT}]))
        wait_equal(count_sleeping, 1)
        peer.send(cancel(2))
        peer.expect("retry", token=2, cause=FAILED)
        assert app.said("result", 2) == [[QUERY_CANCELED]]
        assert count_sleeping() == 0

        peer.send(delivery(3, "INSERT INTO payments VALUES (3)"))
        peer.expect("ack", token=3)
        assert postgres.run_query("SELECT id FROM payments") == ["3"]


@pytest.mark.parametrize("ending", ["return", "exit"])
def test_the_code_after_run_completes_on_sigterm(start_jdbc_app, ending):
    app, peer = start_jdbc_app("unused", ending)
    app.process.terminate()
    peer.expect("drain")
    peer.send(frame(drained={}))
    app.expect_clean_exit()
    assert app.said("finished") == [[]]
