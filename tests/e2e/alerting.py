"""Tanks whose levels raise alerts, and receivers for the notices."""

import json
import random
import re
import subprocess
import threading
from contextlib import contextmanager

import requests
from connecting import Reply
from harness import PATIENCE, wait_until

TANKS = "CREATE STREAM tanks (tank TEXT PRIMARY KEY, level INT);\n"
HIGH = "SELECT tank, level FROM tanks WHERE level > 10"


def alert(name="high", query=HIGH, **options):
    """It posts to /NAME. An option that is None is left out, and `wait` stands for `for`."""
    options["for"] = options.pop("wait", None)
    options = {"connection": "hook", "path": f"/{name}", "every": "100ms", "key": "tank"} | options
    listed = ", ".join(f"{option} = '{value}'" for option, value in options.items() if value is not None)
    return f"CREATE ALERT {name} WITH ({listed}) AS {query};\n"


def hook(url):
    return f"[connections.hook]\nurl = '{url}'\n"


def fill(server, **levels):
    server.write("tanks", [{"tank": tank, "level": level} for tank, level in levels.items()])


def notices(site, name="high"):
    """Those that were accepted, without repeats."""
    return list({notice["id"]: notice for notice in site.received(f"/{name}")}.values())


def wait_for_notices(site, count, name="high"):
    return wait_until(lambda: len(found := notices(site, name)) >= count and found, f"{count} notices of {name}")


def told(found):
    """Each notice in a few words."""
    return [f"{one['status']} {'error' if 'error' in one else one['row']['tank']}" for one in found]


def wait_for_alert(server, name="high", **fields):
    """Until its status has these fields. A function in place of a value is a condition on it."""

    def holds(wanted, value):
        return wanted(value) if callable(wanted) else wanted == value

    def described():
        [found] = [one for one in server.get("/v1/status").json()["alerts"] if one["name"] == name]
        return all(holds(wanted, found.get(field)) for field, wanted in fields.items()) and found

    return wait_until(described, f"{name} to have {fields}")


def saying(words):
    return lambda text: words in (text or "")


class UnreliableReceiver:
    """Keeps each notice once, by its id. It fails at times, both before and after it has kept a request's notices."""

    def __init__(self, seed):
        self.random, self.lock = random.Random(seed), threading.Lock()
        self.kept, self.repeats = {}, []
        self.trap = None

    def __call__(self, request):
        with self.lock:
            trap, self.trap = self.trap, None
            luck = 1 if trap else self.random.random()
            if luck < 0.15:
                return Reply(status=503)
            for notice in json.loads(request.body):
                if notice["id"] in self.kept:
                    self.repeats.append(notice)
                self.kept.setdefault(notice["id"], notice)
        if trap:
            has_come, may_answer = trap
            has_come.set()
            may_answer.wait(PATIENCE)
        return Reply(status=500 if luck < 0.3 else 200)

    def hold_next(self):
        """Returns two events: that the next request's notices are kept, and that it may be answered."""
        with self.lock:
            self.trap = threading.Event(), threading.Event()
            return self.trap

    def notices(self):
        with self.lock:
            return list(self.kept.values())


class Alertmanager:
    def __init__(self, url):
        self.url = url

    def active(self):
        with requests.Session() as http:
            http.trust_env = False
            return http.get(f"{self.url}/api/v2/alerts", timeout=PATIENCE).json()

    def wait_for(self, *labels):
        """Until exactly the alerts with these labels are active. Returns them in that order."""

        def found():
            active = self.active()
            ordered = [one for wanted in labels for one in active if one["labels"] == wanted]
            return len(ordered) == len(labels) == len(active) and ordered

        return wait_until(found, f"Alertmanager to have {labels}")


@contextmanager
def alertmanager(folder):
    """Debian's, on loopback and in no cluster. It notifies nobody, and lets no alert lapse by itself during a test."""
    folder.mkdir()
    settings, log = folder / "alertmanager.yml", folder / "log"
    settings.write_text("global: {resolve_timeout: 1h}\nroute: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    command = ["prometheus-alertmanager", f"--config.file={settings}", f"--storage.path={folder}"]
    command += ["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]
    with log.open("wb") as messages, subprocess.Popen(command, stderr=messages) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r'"Listening on" address=(\S+)\s', log.read_text())

        try:
            yield Alertmanager(f"http://{wait_until(address, 'Alertmanager to listen')[1]}")
        finally:
            process.kill()
