import os
from pathlib import Path

import pytest
from harness import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not a part of the repository."""
    folder = os.environ.get("BRACKISH_TEST_DATA")
    if not folder:
        pytest.skip("BRACKISH_TEST_DATA does not name a folder of data sets")
    return Path(folder).resolve(strict=True)
