"""These tests need the servers that `infra/services up --dir DIR` starts, with BRACKISH_SERVICES naming that folder."""

import os
from pathlib import Path

import pytest
from services import Services


@pytest.fixture(scope="session")
def services():
    return Services(Path(os.environ["BRACKISH_SERVICES"]))
