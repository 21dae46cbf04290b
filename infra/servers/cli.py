"""The command line."""

import argparse
import signal
import sys
from pathlib import Path

from . import Failure, cache, deployment, lifecycle
from .service import Shape


def parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="kafka, cassandra, s3, mariadb, mysql, postgres, or one node such as kafka-2"
        " (default: the first three for up, and all for down)",
    )
    common.add_argument(
        "--dir",
        type=Path,
        default=cache.ROOT / "services",
        help="where the data and services.json are kept (default: %(default)s)",
    )
    top = argparse.ArgumentParser(prog="infra/services", description="Runs real servers on loopback.")
    commands = top.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", parents=[common], help="start the nodes that are down and print their settings")
    up.add_argument("--nodes", type=int, choices=[1, 3], help="of Kafka and of Cassandra (default: as before, or 1)")
    up.add_argument("--secure", action="store_true", default=None, help="Cassandra requires TLS and a password")
    up.add_argument(
        "--client-certificates", action="store_true", default=None, help="as --secure, and it requires a certificate"
    )
    down = commands.add_parser("down", parents=[common], help="stop nodes")
    down.add_argument("--kill", action="store_true", help="at once, as in a crash")
    down.add_argument("--erase", action="store_true", help="delete their data; with no NAME, the addresses too")
    return top


def main() -> None:
    arguments = parser().parse_args()
    if sys.platform != "linux":
        sys.exit("error: infra/services runs on Linux only")
    # So that a start which is told to end takes its half-started servers with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = arguments.dir.resolve()
    try:
        if arguments.command == "up":
            folder.mkdir(parents=True, exist_ok=True)
            shape = Shape(
                arguments.nodes, arguments.secure or arguments.client_certificates, arguments.client_certificates
            )
            with deployment.opened(folder) as servers:
                print(lifecycle.up(servers, arguments.names, shape), end="")
        elif folder.exists():
            with deployment.opened(folder) as servers:
                lifecycle.down(servers, arguments.names, kill=arguments.kill, erase=arguments.erase)
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
