"""Real brokers on loopback, started from their Maven jars: for users, tests, demo and benchmark."""

from .java import CACHE, BrokerError, JavaProcess
from .kafka import Kafka
from .ports import free_port
from .rocketmq import RocketMQ

__all__ = ["CACHE", "BrokerError", "JavaProcess", "Kafka", "RocketMQ", "free_port"]
