"""These tests need the servers that `infra/services up --dir DIR` starts, with BRACKISH_SERVICES naming that folder."""

import os
import tempfile
from pathlib import Path

import boto3
import pytest
from registry import Registry
from services import Services
from topics import Topic


@pytest.fixture(scope="session")
def services(worker_id):
    """Tests stop and start the servers, so each further process of `pytest --numprocesses` starts a set of its own."""
    if worker_id in ("master", "gw0"):
        yield Services(Path(os.environ["BRACKISH_SERVICES"]))
        return
    with tempfile.TemporaryDirectory() as folder:
        own = Services(Path(folder))
        try:
            own.control("up")
            yield own
        finally:
            own.control("down", "--kill", "--erase")


@pytest.fixture
def topic(services):
    with Topic(services) as topic:
        yield topic


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def s3(services):
    server = services["s3"]
    return boto3.client(
        "s3",
        endpoint_url=server["endpoint"],
        region_name=server["region"],
        aws_access_key_id=server["access_key_id"],
        aws_secret_access_key=server["secret_access_key"],
    )
