"""Everything that speaks to Kafka: clients, topics, transactions, the state changelog, past records."""
