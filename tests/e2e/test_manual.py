"""The manual's references to the source."""

import re

from harness import REPOSITORY


def test_each_source_file_that_the_manual_names_exists():
    named = {
        path for page in (REPOSITORY / "docs").glob("*.md") for path in re.findall(r"`([\w/-]+\.rs)`", page.read_text())
    }
    assert "speed-layer/src/tail.rs" in named
    assert [path for path in sorted(named) if "/" in path and not (REPOSITORY / path).is_file()] == []
