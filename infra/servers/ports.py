"""Ports that are free now and likely to be free again when a stopped node comes back."""

import socket
from collections.abc import Sequence

from . import Failure, cache

# Below the range that Linux gives to outgoing connections.
RANGE = range(20000, 32000)


def is_free(host: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError:
            return False
        return True


def take(hosts: Sequence[str]) -> int:
    """Ports are dealt in turn, so that no deployment takes one that another has chosen but is not listening on."""
    with cache.locked(cache.ROOT / "servers" / "ports") as folder:
        counter = folder / "dealt"
        dealt = int(counter.read_text() or 0) if counter.exists() else 0
        for turn in range(dealt, dealt + len(RANGE)):
            port = RANGE[turn % len(RANGE)]
            if all(is_free(host, port) for host in hosts):
                counter.write_text(str(turn + 1))
                return port
    raise Failure(f"no port from {RANGE[0]} to {RANGE[-1]} is free on {', '.join(hosts)}")
