"""All that talks to Kafka: fetching, state, transactions."""
