"""The real servers, and settings that give one test its own part of each."""

import json
import os
import subprocess
import uuid

from harness import PATIENCE, REPOSITORY

# Runs the scaled-down cases at their full size.
FULL = os.environ.get("BRACKISH_TEST_FULL") == "1"


def unique():
    """A name for a topic, a keyspace or a prefix."""
    return f"t{uuid.uuid4().hex[:12]}"


class Services:
    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, service):
        return json.loads((self.folder / "services.json").read_text())[service]

    def control(self, *arguments):
        """Runs `infra/services`, as in control("down", "kafka", "--kill"). Returns what it prints."""
        command = [REPOSITORY / "infra/services", *arguments, "--dir", self.folder]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kafka_settings(self):
        return f'[log.kafka]\nbootstrap_servers = "{self["kafka"]["bootstrap_servers"]}"\n'

    def cassandra_settings(self, keyspace):
        points, datacenter = json.dumps(self["cassandra"]["contact_points"]), self["cassandra"]["local_datacenter"]
        return (
            f'[links.cassandra]\ncontact_points = {points}\nlocal_datacenter = "{datacenter}"\n'
            f'keyspace = "{keyspace}"\n'
        )

    def s3_settings(self, prefix):
        s3 = self["s3"]
        options = "".join(
            f'{key} = "{s3[key]}"\n' for key in ("endpoint", "region", "access_key_id", "secret_access_key")
        )
        return f'[storage]\nurl = "s3://{s3["bucket"]}/{prefix}"\n[storage.options]\nallow_http = true\n{options}'

    def settings(self, name):
        """All three, with `name` as the keyspace and the prefix."""
        return self.kafka_settings() + self.cassandra_settings(name) + self.s3_settings(name)
