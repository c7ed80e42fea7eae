"""Bytes to Arrow batches of text. No Kafka, no SQL."""
