"""These tests need the PostgreSQL of `infra/services up --dir DIR`, with BRACKISH_SERVICES naming that folder."""

import os

import pytest
import sides


@pytest.fixture(scope="session")
def postgres():
    with sides.postgres(os.environ["BRACKISH_SERVICES"]) as side:
        yield side


@pytest.fixture(scope="session")
def brackish(tmp_path_factory):
    project = sides.project_with(tmp_path_factory.mktemp("dialect"))
    project.run("apply")
    with sides.brackish(project) as side:
        yield side
