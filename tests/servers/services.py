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


def aws_environment(project, **variables):
    """The project's environment with no identity but the one given, and no way to look for another."""
    return {name: value for name, value in project.env.items() if not name.startswith("AWS_")} | {
        "AWS_CONFIG_FILE": str(project.folder / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(project.folder / "aws-credentials"),
        "AWS_EC2_METADATA_DISABLED": "true",
        **variables,
    }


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
