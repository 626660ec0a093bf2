"""Everything that touches the world: config, records, the engine, Kafka, metrics, reports, the CLI."""
