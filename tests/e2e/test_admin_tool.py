"""Broker.admin(), which other tests rely on to report mqadmin's real result."""

import pytest

from support import Relay, ToolError, unique_name

pytestmark = pytest.mark.brokers("rocketmq")

MQADMIN_TIMEOUT_S = 5


def test_an_exception_is_a_failure_although_mqadmin_exits_with_0(broker):
    with pytest.raises(ToolError, match=r"(?s)exit status 0.*No topic route info"):
        broker.admin("topicRoute", "-t", unique_name("missing"))


def test_a_request_may_outlast_the_timeout_built_into_mqadmin(broker):
    topic = broker.create_topic()
    with Relay(broker.cluster.port) as name_server:
        name_server.delay_s = 0.6 * MQADMIN_TIMEOUT_S  # in each direction
        assert "broker-a" in broker.admin("topicRoute", "-t", topic, "-n", name_server.address)
