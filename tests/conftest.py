import os
from pathlib import Path

import pytest
from harness import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


def folder_named_by(variable, what):
    folder = os.environ.get(variable)
    if not folder:
        pytest.skip(f"{variable} does not name a folder of {what}")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not a part of the repository."""
    return folder_named_by("BRACKISH_TEST_DATA", "data sets")


@pytest.fixture(scope="session")
def released():
    """Projects as releases left them, each in COMMIT.tar.gz."""
    return folder_named_by("BRACKISH_TEST_RELEASED", "released projects")
