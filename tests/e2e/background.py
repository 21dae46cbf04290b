"""Clients that keep going while a test does something else."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import requests
from harness import PATIENCE, wait_until
from sales import sales

# Leaves some of two cores to the command under test.
PAUSE = 0.03


def call(server, path, body=None):
    """On a connection of its own, since a session is not for several threads. Any refusal fails the test."""
    with requests.Session() as http:
        http.trust_env = False
        response = http.request("GET" if body is None else "POST", server.url + path, json=body, timeout=PATIENCE)
    assert response.status_code == 200, response.text
    return response.json()


class Writer:
    """Writes the sales from `end` on. Those before `end` are acknowledged."""

    def __init__(self, server, end, **fields):
        self.server, self.end, self.fields = server, end, fields

    def __call__(self):
        call(self.server, "/v1/streams/sales/events", [sale | self.fields for sale in sales(self.end, self.end + 5)])
        self.end += 5


@contextmanager
def repeating(*clients):
    """Gives a function that waits until each client has begun and ended a few more turns."""
    done, turns = threading.Event(), [0] * len(clients)

    def repeat(index):
        while not done.wait(PAUSE):
            clients[index]()
            turns[index] += 1

    def wait_for_turns():
        targets = [count + 3 for count in turns]

        def are_reached():
            for thread in running:
                if thread.done():
                    thread.result()
            return all(count >= target for count, target in zip(turns, targets, strict=True))

        wait_until(are_reached, "the clients")

    with ThreadPoolExecutor(len(clients)) as threads:
        running = [threads.submit(repeat, index) for index in range(len(clients))]
        try:
            yield wait_for_turns
        finally:
            done.set()
    for thread in running:
        thread.result()
