"""One connection to Brackish's HTTP port, light enough to poll with."""

import base64
import http.client
import json
from collections.abc import Iterator
from typing import Any

from servers import Failure

PATIENCE_SECONDS = 600

# The next offset in each partition, by its stream, epoch and index.
Position = dict[tuple[str, int, int], int]


class Client:
    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self.connection.close()

    def ask(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
        self.connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != http.HTTPStatus.OK:
            raise Failure(f"{path} answered {response.status}: {answer.decode(errors='replace')}")
        return answer

    def get(self, path: str) -> Any:
        return json.loads(self.ask(path))

    def csv(self, query: str, read: str = "live") -> bytes:
        body = json.dumps({"sql": query, "read": read}).encode()
        return self.ask("/v1/sql", body, {"Content-Type": "application/json", "Accept": "text/csv"})

    def write(self, stream: str, lines: bytes) -> Position:
        answer = self.ask(f"/v1/streams/{stream}/events", lines, {"Content-Type": "application/x-ndjson"})
        return position(json.loads(answer)["position"])


def position(token: str) -> Position:
    """Reads a token, as schemas/src/place.rs writes it.

    Asking the server whether it has reached a position would make it fold the log up to there.
    """
    if not token.startswith("p1-"):
        raise Failure(f"the position {token} has a format that the benchmark does not know")
    data = iter(base64.urlsafe_b64decode(token.removeprefix("p1-") + "=="))
    reached = {}
    for _ in range(varint(data)):
        stream = bytes(next(data) for _ in range(varint(data))).decode()
        for _ in range(varint(data)):
            # None is negative, so halving undoes the zigzag encoding.
            epoch, index, offset = (varint(data) // 2 for _ in range(3))
            reached[stream, epoch, index] = offset
    return reached


def varint(data: Iterator[int]) -> int:
    byte = next(data)
    return byte if byte < 0x80 else byte - 0x80 + (varint(data) << 7)


def covers(reached: Position, wanted: Position) -> bool:
    return all(reached.get(partition, 0) >= offset for partition, offset in wanted.items())
