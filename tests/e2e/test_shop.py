"""The example of a shop works as its README says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from generate import changes
from harness import PATIENCE, binary
from shop import FOLDER, assert_shop


def test_the_readmes_commands_give_duckdbs_views(project):
    for name in "streams.sql", "views.sql", "generate.py":
        shutil.copy(FOLDER / name, project.folder)
    _, commands = re.findall(r"```sh\n(.*?)```", (FOLDER / "README.md").read_text(), re.DOTALL)
    env = {**os.environ, "PATH": f"{Path(binary()).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", commands], cwd=project.folder, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert project.value("SELECT sum(orders) FROM revenue WHERE country = 'IS'") > 0

    streams = changes(1000, 1)
    streams["customers"].append({"id": 3, "name": "Customer 3", "country": "IS", "seq": 9})
    assert_shop(project.sql, streams)
