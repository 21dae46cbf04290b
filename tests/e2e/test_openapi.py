"""Schemathesis makes requests from the server's own description, good and bad, and none may be a server error."""

import subprocess
import sys
from pathlib import Path

from clients import COUNT, Client, add_token, add_user
from harness import PATIENCE
from sales import SQL, sales

MODEL = "CREATE MODEL large WITH (label = 'is_large') AS SELECT amount > 50 AS is_large, shop FROM sales;"
# Names that exist, so that requests get past the 404.
NAMES = {"streams": "sales", "views": "daily", "models": "large"}


def test_no_generated_request_is_a_server_error(project):
    project.apply(SQL + MODEL)
    project.ingest("sales", sales(0, 10))
    add_user(project, "keeper-of-the-test", "admin")
    token = add_token(project, "keeper-of-the-test")
    client = Client(project.up("speed,serving"), token)
    settings = "".join(
        f'[[operations]]\ninclude-path-regex = "^/v1/{kind}/"\nparameters = {{ "path.name" = "{name}" }}\n'
        for kind, name in NAMES.items()
    )
    project.write("schemathesis.toml", settings)
    options = {
        "--header": f"Authorization: Bearer {token}",
        "--checks": "not_a_server_error",
        "--phases": "examples,coverage,fuzzing",
        "--max-examples": "15",
        "--seed": "8",
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": str(PATIENCE),
        # The first never ends. The others would take away the streams, or the token, that the rest need.
        "--exclude-name-regex": "^(GET /v1/subscribe|POST /v1/(apply|streams/.*/pause)|DELETE /v1/tokens/.*)$",
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", client.server.url + "/openapi.json"]
    command += [word for option in options.items() for word in option]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert client.metric("brackish_http_requests_total") > 500
    assert client.sql(COUNT)[0]["n"] >= 10 and "panicked" not in client.server.log.read_text()
