"""Arrow text to typed good rows plus rejects. No Kafka, no SQL."""
