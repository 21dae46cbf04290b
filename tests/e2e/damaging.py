"""Ways to damage a file, and to run a command that may fail for it."""

import re
import subprocess

from harness import PATIENCE


def change_a_digit(path, after=b""):
    """The first that follows `after`. In a file that has none, a bit in the middle."""
    content = bytearray(path.read_bytes())
    start = content.find(after) if after else -1
    index = re.compile(rb"\d").search(content, start + len(after)).start() if start >= 0 else len(content) // 2
    content[index] ^= 1
    path.write_bytes(content)


HARMS = {
    "emptied": lambda path, _: path.write_bytes(b""),
    "cut": lambda path, _: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "changed": change_a_digit,
    "deleted": lambda path, _: path.unlink(),
}


def attempt(project, *arguments):
    """Runs a command that may fail, though not by a crash."""
    command = project.command(*arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode in (0, 1) and "panicked" not in done.stderr, done.stderr
    return done
