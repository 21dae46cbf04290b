"""The console's API types are generated from the server's description and committed, so they can fall behind it."""

import os
import subprocess

from harness import PATIENCE, REPOSITORY
from sales import SQL

CONSOLE = REPOSITORY / "console"
STALE = (
    "console/src/api/generated.ts differs from what this binary's /openapi.json generates. Start the binary with "
    "`brackish up` or `brackish demo`, run `npm run types` in console/, and commit the file. "
    "BRACKISH_URL names a server that is not at http://127.0.0.1:7070."
)


def test_the_committed_types_are_those_that_the_description_generates(project):
    project.apply(SQL)
    env = {**os.environ, "BRACKISH_URL": project.up("serving").url}
    command = ["npm", "run", "types", "--", "--check"]
    done = subprocess.run(command, cwd=CONSOLE, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, f"{STALE}\n{done.stdout}{done.stderr}"
