"""What every measure shares: the options, the folder, the servers, and whatever is made only once."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import stores
from servers import deployment, tools

# A peer's figures by name, with one value for each run.
Figures = dict[str, list[float]]


@dataclass(eq=False)
class Work:
    binary: Path
    # A prefix for the Brackish process that is being measured.
    wrap: list[str]
    source: Path
    folder: Path
    copies: float
    scale_copies: float
    runs: int
    seconds: float
    reuse_peers: bool
    running: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)

    def made(self, name: str, fill: Callable[[Path], object], stamp: str = "", *, anew: bool = False) -> Path:
        """A folder that is filled once, and again if that was interrupted or its stamp differs."""
        folder, done = self.folder / name, self.folder / f"{name}.done"
        if anew or not (folder.exists() and done.exists() and done.read_text() == stamp):
            tools.say(f"  making {name}")
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            fill(folder)
            # Otherwise the disk would still be busy with it during a measurement.
            os.sync()
            done.write_text(stamp)
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)

    def rounds(self, what: str) -> Iterator[int]:
        for number in range(self.runs):
            tools.say(f"  {what}: run {number + 1} of {self.runs}")
            yield number

    def peer(self, name: str, measure: Callable[[], Figures]) -> Figures:
        """Several rows may stand beside one peer, which runs once for them all."""
        file = self.folder / "figures" / f"{name}-{self.copies:g}.json"
        if not (name in self.measured or (self.reuse_peers and file.exists())):
            tools.say(f"  {name}")
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(measure()))
            self.measured.add(name)
        figures: Figures = json.loads(file.read_text())
        return figures

    def serve(self, *names: str) -> None:
        """Leaves just these servers running. Kafka keeps its topics, and Cassandra keeps nothing."""
        folder = self.folder / "servers"
        for name in self.running - set(names):
            stores.stop(folder, name, *(["--erase"] if name == "cassandra" else []))
        started, self.running = set(names) - self.running, set(names)
        if started:
            stores.start(folder, *started)

    def settings(self, name: str) -> str:
        """A server's part of `brackish.toml`."""
        return deployment.load(self.folder / "servers" / deployment.FILE)[name].settings()

    def broker(self) -> str:
        return deployment.load(self.folder / "servers" / deployment.FILE)["kafka"].nodes[0].address()
