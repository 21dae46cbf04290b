"""Runs the `sh` blocks of docs/tutorial.md in order. Each must print the `text` block that follows it."""

import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from harness import PATIENCE, REPOSITORY, Server, binary

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DEFAULT_ADDRESS = re.compile(r"127\.0\.0\.1:(7070|7432)\b")


def steps():
    kinds, texts = zip(*BLOCK.findall((REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")), strict=True)
    assert kinds == ("sh", "text") * (len(kinds) // 2), "each `sh` block needs a `text` block of its output"
    return zip(texts[::2], texts[1::2], strict=True)


def fits(shown, printed):
    return re.fullmatch(".+".join(map(re.escape, shown.split("…"))), printed)


def assert_shows(shown, stdout, stderr=""):
    """All of standard output must be shown. Standard error may have more, such as progress on a slow machine."""
    results = [line for line in shown.splitlines() if not any(fits(line, said) for said in stderr.splitlines() if said)]
    printed = stdout.splitlines()
    is_same = len(results) == len(printed) and all(map(fits, results, printed))
    assert is_same, f"the tutorial shows:\n{shown}\nstandard output:\n{stdout}\nstandard error:\n{stderr}"


def test_the_tutorial_prints_what_it_shows(project, tmp_path):
    programs, addresses = tmp_path / "bin", {}
    programs.mkdir()
    (programs / "brackish").symlink_to(Path(binary()).resolve())
    env = {name: value for name, value in os.environ.items() if not name.startswith(("BRACKISH_", "PG"))}
    # Without the developer's own .curlrc, .psqlrc and proxy.
    env |= {"PATH": f"{programs}:{env['PATH']}", "HOME": str(tmp_path), "PSQLRC": os.devnull, "no_proxy": "127.0.0.1"}

    def on_free_ports(text):
        """Fails before the server is up, so that nothing goes to whatever has the default ports."""
        return DEFAULT_ADDRESS.sub(lambda address: addresses[address[1]], text)

    for script, shown in steps():
        if script == "brackish up\n":
            server = Server(project.command("up", "--listen", "127.0.0.1:0"), tmp_path / "up.log", env=env)
            project.servers.append(server)
            addresses |= {"7070": urlsplit(server.url).netloc, "7432": urlsplit(server.pg).netloc}
            assert_shows(on_free_ports(shown), f"{server.url}\n{server.pg}\n")
            continue
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", on_free_ports(script)],
            cwd=project.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == (1 if shown.startswith("error:") else 0), f"{script}\n{done.stdout}\n{done.stderr}"
        assert_shows(shown, done.stdout, done.stderr)

    assert project.servers.pop().stop() == 0
