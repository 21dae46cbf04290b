"""These tests need the servers that `infra/services up --dir DIR` starts, with BRACKISH_SERVICES naming that folder."""

import os
from pathlib import Path

import pytest
from harness import Project
from services import Services


@pytest.fixture(scope="session")
def services():
    return Services(Path(os.environ["BRACKISH_SERVICES"]))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("BRACKISH_TEST_DATA")
    if not folder:
        pytest.skip("BRACKISH_TEST_DATA does not name a folder of data sets")
    return Path(folder).resolve(strict=True)
