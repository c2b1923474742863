"""One installation to a database and a Kafka group."""
