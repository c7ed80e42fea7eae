"""The Kafka log and the Faust agents that turn uploads into loads."""
