"""Avro messages to JSON, a batch at a time, so that they are read by the same rules as JSON messages."""
