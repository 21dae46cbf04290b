"""A limit on a project's memory that the kernel enforces, through a control group."""

import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import Project

ROOT = Path("/sys/fs/cgroup")


def own_group():
    """This process's control group for memory, and the name of the file that limits one."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in groups:
        return ROOT / "memory" / groups["memory"].lstrip("/"), "memory.limit_in_bytes"
    return ROOT / groups[""].lstrip("/"), "memory.max"


class Capped(Project):
    def __init__(self, folder, group):
        super().__init__(folder)
        self.members = group / "cgroup.procs"

    def command(self, *arguments):
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.members), *super().command(*arguments)]


@contextmanager
def capped(folder, limit):
    """Skips the test where no group can be made below this process's own."""
    try:
        parent, setting = own_group()
        group = parent / f"brackish-{secrets.token_hex(4)}"
        group.mkdir()
    except OSError as error:
        pytest.skip(f"making a control group is not permitted here: {error}")
    project = Capped(folder, group)
    try:
        if not (group / setting).exists():
            pytest.skip("a new control group has no limit on memory here")
        (group / setting).write_text(str(limit))
        yield project
    finally:
        project.close()
        group.rmdir()
