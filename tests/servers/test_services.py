"""The script that starts the servers."""

import subprocess
import sys

import pytest
from harness import PATIENCE, REPOSITORY

# It adopts the servers that its commands leave behind (PR_SET_CHILD_SUBREAPER), and never reaps them.
SLOW_REAPER = """
import ctypes, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
script, kind, folder = sys.argv[1:]
for command in (["up", kind], ["down", kind, "--kill"], ["up", kind]):
    subprocess.run([script, *command, "--dir", folder], check=True)
"""


@pytest.mark.parametrize("kind", ["mysql", "mariadb", "postgres"])
def test_a_killed_database_starts_again_before_its_process_is_reaped(services, kind):
    services.control("down", kind)
    command = [sys.executable, "-c", SLOW_REAPER, REPOSITORY / "infra/services", kind, services.folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
