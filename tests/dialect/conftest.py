"""These tests need `infra/services up postgres --dir DIR`, with BRACKISH_SERVICES naming that folder."""

import os

import pytest
import sides

TOKYO = "CREATE VIEW tokyo AS SELECT TIMESTAMPTZ '2025-03-09 12:00Z' AT TIME ZONE 'Asia/Tokyo' AS noon;"


@pytest.fixture(scope="session")
def postgres():
    with sides.postgres(os.environ["BRACKISH_SERVICES"]) as side:
        yield side


@pytest.fixture(scope="session")
def brackish(tmp_path_factory):
    project = sides.project_with(tmp_path_factory.mktemp("dialect"), TOKYO)
    project.run("apply")
    with sides.brackish(project) as side:
        yield side
