"""Fills in the files under `resources`."""

from pathlib import Path
from string import Template

RESOURCES = Path(__file__).parent / "resources"


def write(name: str, folder: Path, **values: object) -> Path:
    target = folder / name
    target.write_text(Template((RESOURCES / name).read_text()).substitute(values))
    return target
