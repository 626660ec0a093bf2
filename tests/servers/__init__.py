"""Real Kafka, Prometheus and shiftwatch processes on loopback, for tests and benchmarks."""
