"""The libraries that SpringProducer.java needs."""

from localbroker.java import fetch_jars

SPRING_ARTIFACTS = [
    "org.springframework.kafka:spring-kafka:4.2.1",
    "tools.jackson.core:jackson-databind:3.3.0",
]


def fetch_spring_jars():
    return fetch_jars("spring-kafka", SPRING_ARTIFACTS)
