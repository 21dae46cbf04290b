"""Fetches each server once into the cache."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import Failure, cache, templates, tools

COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
DEBEZIUM = ("debezium", "3.7.1.Final")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """`fill` makes `out` in the scratch folder that it is given. A rename publishes it, so none is half there."""
    store = cache.ROOT / "servers" / "artefacts"
    target = store / name
    if not target.exists():
        with cache.locked(store):
            if not target.exists():
                tools.say(f"Fetching {name}")
                with tempfile.TemporaryDirectory(dir=store) as scratch:
                    fill(Path(scratch))
                    Path(scratch, "out").rename(target)
    return target


def jars(server: str, version: str) -> Path:
    """The folder of all jars that `SERVER.pom.xml` needs."""

    def fill(scratch: Path) -> None:
        templates.write(f"{server}.pom.xml", scratch, version=version)
        maven = [tools.program("mvn", "maven"), "--batch-mode", "--quiet", "--file", f"{server}.pom.xml"]
        tools.run([*maven, COPY_DEPENDENCIES, "-DincludeScope=runtime", "-DoutputDirectory=out"], scratch)

    return cached(f"{server}-{version}", fill)


def conda_environment(package: str, version: str, scratch: Path, *options: str) -> Path:
    installer = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not installer:
        raise Failure(f"install micromamba, which fetches {package} from conda-forge, then run this again")
    create = [installer, "create", "--yes", "--quiet", "--prefix", str(scratch / "env"), *options]
    tools.run([*create, "--override-channels", "--channel", "conda-forge", f"{package}={version}"], scratch)
    return scratch / "env"


def conda_program(package: str, version: str, name: str) -> Path:
    """One self-contained program from a conda-forge package."""

    def fill(scratch: Path) -> None:
        (scratch / "out").mkdir()
        shutil.copy(conda_environment(package, version, scratch) / "bin" / name, scratch / "out")

    return cached(f"{package}-{version}", fill) / name


def conda_files(package: str, version: str) -> Path:
    """All of a conda-forge package, without those that it depends on."""

    def fill(scratch: Path) -> None:
        conda_environment(package, version, scratch, "--no-deps").rename(scratch / "out")

    return cached(f"{package}-{version}", fill)


def conda_installation(package: str, version: str) -> Path:
    """A conda-forge package with all that it depends on. Its programs must find their libraries by relative paths."""

    def fill(scratch: Path) -> None:
        conda_environment(package, version, scratch).rename(scratch / "out")

    return cached(f"{package}-{version}", fill)


def python_package(package: str, version: str) -> Path:
    """A folder for PYTHONPATH, with a package that is too large for the tests' own environment."""

    def fill(scratch: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet"]
        tools.run([*pip, "--target", "out", f"{package}=={version}"], scratch)

    return cached(f"{package}-{version}", fill)
