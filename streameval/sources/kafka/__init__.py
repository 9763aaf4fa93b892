"""Kafka topics, consumed from offsets that the monitor stores itself."""
