"""A wall clock that a test can set, for the processes of one project. It takes Debian's libfaketime."""

from pathlib import Path


class Clock:
    def __init__(self, project):
        self.file = project.folder / "clock"
        self.shift("+0")
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        project.env |= {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def shift(self, offset):
        """As in "+365d" or "-2m". Running processes see it at once."""
        draft = self.file.with_suffix(".new")
        draft.write_text(offset)
        draft.replace(self.file)
