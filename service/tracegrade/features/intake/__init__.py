"""Kafka, the inbox and files, through the pipeline and into the store."""
