"""Stand-ins for the four services that the London traffic example uses, and ways to run it against them."""

import itertools
import json
import math
import os
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

from connecting import Reply, Site
from harness import REPOSITORY, Server, binary, wait_until

EXAMPLE = REPOSITORY / "examples/london-traffic"
DISRUPTIONS, STATUSES = "/Road/all/Disruption", "/Road/all/Status"
SOURCES = ("tfl_disruptions", "tfl_statuses")
PLACES = {
    "Ealing Broadway, London": (-0.30, 51.51),
    "Highgate, London": (-0.15, 51.57),
    "Victoria Station, London": (-0.144, 51.495),
    "Victoria Park & <b>Lake</b>, London": (-0.04, 51.537),
    "Ealing Road, Leeds": (-1.55, 53.8),
}
TILE = b"""<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256">
<rect width="256" height="256" fill="#e8e4da"/>
<path d="M0 90L256 90M150 0L150 256" stroke="#fff" stroke-width="5"/></svg>"""


def options_of(request):
    return dict(parse_qsl(urlsplit(request.target).query, keep_blank_values=True))


def for_browser(body, status=200, kind="application/json"):
    return Reply(body, status, {"Access-Control-Allow-Origin": "*", "Content-Type": kind})


def route(request):
    """OSRM's route service, on roads that go north or south first and then east or west."""
    point = r"(-?[\d.]+),(-?[\d.]+)"
    stops = re.fullmatch(rf"/route/v1/\w+/{point};{point}", unquote(urlsplit(request.target).path))
    if not stops:
        return for_browser({"code": "InvalidUrl"}, 400)
    x1, y1, x2, y2 = map(float, stops.groups())
    if not all(-1 < x < 1 and 51 < y < 52 for x, y in ((x1, y1), (x2, y2))):
        return for_browser({"code": "NoSegment"}, 400)
    line = [[x1, y1], [x1, y2], [x2, y2]]
    metres = sum(math.hypot((a[0] - b[0]) * 69_000, (a[1] - b[1]) * 111_000) for a, b in itertools.pairwise(line))
    found = {"distance": metres, "duration": metres / 10, "legs": []}
    # Its default is an encoded polyline, which is left out here since the page cannot read one.
    if options_of(request).get("geometries") == "geojson" and options_of(request).get("overview") != "false":
        found["geometry"] = {"type": "LineString", "coordinates": line}
    waypoints = [{"name": "", "location": stop} for stop in (line[0], line[-1])]
    return for_browser({"code": "Ok", "routes": [found], "waypoints": waypoints})


def search(request):
    """Nominatim's free-form search."""
    options = options_of(request)
    if options.get("format") not in ("json", "jsonv2"):
        return for_browser(b"<html></html>", kind="text/html")
    x1, y1, x2, y2 = (
        map(float, options["viewbox"].split(",")) if options.get("bounded") == "1" else (-180, -90, 180, 90)
    )
    return for_browser(
        [
            {"display_name": name, "lon": str(x), "lat": str(y)}
            for name, (x, y) in PLACES.items()
            if options["q"].lower() in name.lower() and (x - x1) * (x - x2) <= 0 and (y - y1) * (y - y2) <= 0
        ]
    )


class ByPrefix(dict):
    def get(self, path, _):
        return next((reply for prefix, reply in self.items() if path.startswith(prefix)), Reply(status=404))


class Services(Site):
    """TfL, the router, the place search and the tiles. A key of `replies` is the beginning of a path."""

    def __init__(self):
        super().__init__()
        tile = for_browser(TILE, kind="image/svg+xml")
        self.replies = ByPrefix(
            {DISRUPTIONS: Reply([]), STATUSES: Reply([]), "/route/": route, "/search": search, "/tiles/": tile}
        )
        self.env = {
            **dict.fromkeys(["TFL_URL", "ROUTER_URL", "PLACE_SEARCH_URL"], self.url),
            "TILES_URL": f"{self.url}/tiles",
            "TFL_APP_KEY": "",
        }


def install(project, services, every=None):
    """Makes the project the example, with its sources polling at `every` if that is given."""
    project.env |= services.env
    for path in [*EXAMPLE.glob("*.sql"), EXAMPLE / "brackish.toml"]:
        text = path.read_text()
        project.write(path.name, re.sub(r"(\bevery += )'\w+'", rf"\1'{every}'", text) if every else text)
    project.run("apply")


@contextmanager
def demo(folder, services, *flags):
    command = [binary(), "demo", "london-traffic", "--listen", "127.0.0.1:0", *flags]
    server = Server(command, folder / "demo.log", env={**os.environ, **services.env, "TMPDIR": str(folder)})
    try:
        settings = server.get("/app/settings.json").json()
        assert all(settings[name].startswith(services.url) for name in ("tiles", "router", "place_search"))
        yield server
    finally:
        server.kill()


def wait_for_batch(server, stream, events):
    """A server takes up a generation a moment after it is published."""
    count = f"SELECT count(*) AS n FROM {stream}"
    wait_until(lambda: server.sql(count, read="batch") == [{"n": events}], f"a generation with all of {stream}")


def disruption(number, modified, severity="Minimal", point=(-0.1, 51.5), **fields):
    """As TfL sends one."""
    return {
        "id": f"TIMS-{number}",
        "lastModifiedTime": modified,
        "severity": severity,
        "status": "Active",
        "location": f"[A{number}] HIGH ROAD",
        "point": json.dumps(point),
        "corridorIds": [],
        **fields,
    }


def status(corridor, bounds, is_disrupted=False):
    return {
        "id": corridor.lower(),
        "displayName": corridor,
        "statusSeverity": "Serious" if is_disrupted else "Good",
        "bounds": json.dumps(bounds),
    }
