"""Bringing nodes up and down."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from . import Failure, certificates, ports, tools
from .deployment import FILE, KINDS, STORES, Deployment, Member
from .node import Node
from .service import NotReady, Service, Shape

START_SECONDS = 300
STOP_SECONDS = 20


def up(deployment: Deployment, names: list[str], shape: Shape) -> str:
    """Returns the settings for the named services. A failure stops the nodes that this call started."""
    deployment.check(names)
    names = names or STORES
    kinds = [kind for kind in KINDS if any(name.partition("-")[0] == kind for name in names)]
    for kind in kinds:
        deployment.plan(kind, shape)
    deployment.save()
    for kind in kinds:
        deployment.services[kind].fetch()

    began = time.monotonic()
    members = deployment.select(names)
    stopped = [(service, node) for service, node in members if not node.is_running()]
    try:
        start(deployment, stopped)
        for _, node in members:
            node.send(signal.SIGCONT)
        wait_until_serving(deployment, members, began)
    except BaseException:
        stop(deployment, stopped, kill=True)
        raise
    return "\n".join(deployment.services[kind].settings() for kind in kinds)


def prepare(deployment: Deployment, service: Service, node: Node) -> list[str]:
    for port in node.ports.values():
        if not ports.is_free(node.host, port):
            raise Failure(f"{node.name} needs {node.host}:{port}, which is in use; free it, or choose another --dir")
    folder = deployment.folder / node.name
    folder.mkdir(mode=0o700, exist_ok=True)
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    (folder / "tmp").mkdir()
    return service.prepare(node, folder)


def start(deployment: Deployment, members: list[Member]) -> None:
    with ThreadPoolExecutor(max(len(members), 1)) as pool:
        commands = {pool.submit(prepare, deployment, *member): member for member in members}
        for command in as_completed(commands):
            service, node = commands[command]
            node.start(deployment.folder, command.result(), service.environment())
            deployment.save()


def wait_until_serving(deployment: Deployment, members: list[Member], began: float) -> None:
    waiting = list(members)
    while waiting:
        for service, node in list(waiting):
            output = node.output(deployment.folder)
            if not node.is_running():
                ending = tools.last_lines(output.read_text(errors="replace"))
                raise Failure(f"{node.name} stopped while starting. {output} ends:\n{ending}")
            try:
                service.probe(node)
            except (NotReady, OSError) as cause:
                if time.monotonic() - began > START_SECONDS:
                    raise Failure(
                        f"{node.name} is not serving after {START_SECONDS} s: {cause}; see {output}"
                    ) from cause
            else:
                waiting.remove((service, node))
                tools.say(f"{node.name} serves on {node.address()} after {time.monotonic() - began:.1f} s")
        time.sleep(0.2 if waiting else 0)


def have_ended(nodes: list[Node]) -> bool:
    deadline = time.monotonic() + STOP_SECONDS
    while any(node.is_running() for node in nodes):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def stop(deployment: Deployment, members: list[Member], *, kill: bool) -> None:
    nodes = [node for _, node in members]
    for service, node in members:
        node.send(service.CRASH_SIGNAL if kill else service.STOP_SIGNAL)
        node.send(signal.SIGCONT)  # A frozen process cannot act on the first signal.
    if not have_ended(nodes):
        tools.say(f"Killing {names_of_running(nodes)}, still running after {STOP_SECONDS} s")
    for node in nodes:
        node.send(signal.SIGKILL)
    if not have_ended(nodes):
        raise Failure(f"{names_of_running(nodes)} did not end after SIGKILL")
    for node in nodes:
        node.pid = node.started = None
    deployment.save()


def names_of_running(nodes: list[Node]) -> str:
    return ", ".join(node.name for node in nodes if node.is_running())


def down(deployment: Deployment, names: list[str], *, kill: bool, erase: bool) -> None:
    deployment.check(names)
    members = deployment.select(names or list(KINDS))
    nodes = [node for _, node in members]
    if not nodes:
        return
    if erase and any(peer not in nodes for service, _ in members for peer in service.nodes):
        raise Failure("a node cannot rejoin its cluster without its data; give --erase the whole service")
    stop(deployment, members, kill=kill or erase)
    if not erase:
        return
    for service, node in members:
        remove(deployment, node.name)
        service.erased()
    deployment.save()
    if not names:
        remove(deployment, certificates.FOLDER)
        (deployment.folder / FILE).unlink()


def remove(deployment: Deployment, name: str) -> None:
    if (deployment.folder / name).exists():
        shutil.rmtree(deployment.folder / name)
