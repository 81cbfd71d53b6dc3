"""The benchmark: the sidecar beside the brokers' Java clients, on one real broker in one run."""
