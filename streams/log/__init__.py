"""The Kafka log: its topics, and writing and reading them."""
