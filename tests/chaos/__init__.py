"""Real faults on real brokers, judged by the checker in tests/sim. Start it with ./run."""
