"""Real Kafka, Cassandra, S3, MariaDB and PostgreSQL servers on loopback, run from their published artefacts.

A deployment is one folder: `services.json`, the certificates, and a folder of settings, data and output for each node.
Its addresses and credentials stay the same across restarts, and only processes recorded in it are ever signalled.
"""


class Failure(Exception):
    """Stops the command. The message is for the user."""
