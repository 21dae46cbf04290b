"""What each kind of server must say about itself. Its fields are its entry in `services.json`."""

import os
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from .node import Node


class NotReady(Exception):
    """Why a node does not serve yet."""


@dataclass(frozen=True)
class Shape:
    """What the user asked for. `None` leaves a choice as it was."""

    nodes: int | None
    secure: bool | None
    client_certificates: bool | None


@dataclass
class Service(ABC):
    STOP_SIGNAL: ClassVar[signal.Signals] = signal.SIGTERM
    CRASH_SIGNAL: ClassVar[signal.Signals] = signal.SIGKILL

    nodes: list[Node]

    @classmethod
    @abstractmethod
    def plan(cls, deployment: Path, shape: Shape) -> Self:
        """Chooses addresses and credentials."""

    @abstractmethod
    def fits(self, shape: Shape) -> bool: ...

    @abstractmethod
    def fetch(self) -> Path: ...

    @abstractmethod
    def prepare(self, node: Node, folder: Path) -> list[str]:
        """Readies the node's folder, keeping any data, and returns the command to run there."""

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    @abstractmethod
    def probe(self, node: Node) -> None:
        """Raises `NotReady` or `OSError` unless the node serves clients."""

    @abstractmethod
    def settings(self) -> str:
        """Its part of `brackish.toml`."""

    def erased(self) -> None:
        """Forgets whatever identified the data that is now gone."""
        return

    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.is_running()]
