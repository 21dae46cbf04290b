"""What must hold of writes with an `Idempotency-Key`, on any log."""

from concurrent.futures import ThreadPoolExecutor

import requests
from harness import PATIENCE
from sales import DAILY, daily, sales


def write(server, key, events, **headers):
    with requests.Session() as http:
        http.trust_env = False
        url = f"{server.url}/v1/streams/sales/events"
        return http.post(url, json=events, headers={"Idempotency-Key": key, **headers}, timeout=PATIENCE)


def check_that_retries_count_once(project):
    """The project's stream has no dedup key."""
    one, other = project.up("serving"), project.up("serving")
    first = write(one, "first", sales(0, 10)).json()
    assert (first["accepted"], "repeated" in first) == (10, False)
    one.kill()
    assert write(other, "first", sales(0, 10)).json() == first | {"repeated": True}

    refused = write(other, "first", sales(10, 20))
    assert (refused.status_code, "another body" in refused.text) == (422, True)
    assert write(other, "bad row", [{"id": "x"}]).status_code == 400
    assert write(other, "bad row", sales(10, 11)).json()["accepted"] == 1

    servers = [other, project.up("serving")]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda server: write(server, "at once", sales(11, 20)), servers * 2))
    # Tries that race may all be refused, as each ends the one before it.
    position = write(other, "at once", sales(11, 20)).json()["position"]
    assert other.sql(DAILY, read=f"at_least:{position}") == daily(sales(0, 20))
    project.run("recompute")
    assert write(other, "first", sales(0, 10)).json()["repeated"]
    assert project.sql(DAILY) == daily(sales(0, 20))
