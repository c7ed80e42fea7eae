"""The local stack: real Kafka, real PostgreSQL and the service, run from one data folder."""
