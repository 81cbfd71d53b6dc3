"""The demo: an order service, its sidecar and a real RocketMQ live through a bad day."""
