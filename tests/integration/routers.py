"""What the tests of a server with many models share."""

import json
import queue
import threading

from harness import TIMEOUT_S, Server


def listed(server: Server, query: str = "", **options) -> dict[str, dict]:
    response = server.request("GET", "/models" + query, **options)
    assert response.status_code == 200, response.text
    return {model["id"]: model for model in response.json()["data"]}


def state(server: Server, name: str) -> str:
    return listed(server)[name]["status"]["value"]


class Events:
    """Listens to /models/sse until the server stops."""

    def __init__(self, server: Server):
        self.seen: list[dict] = []
        self._coming = queue.Queue()
        self._response = server.request("GET", "/models/sse", stream=True)
        assert self._response.headers["Content-Type"] == "text/event-stream"
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        for line in self._response.iter_lines(chunk_size=None):
            if line.startswith(b"data: "):
                self._coming.put(json.loads(line.removeprefix(b"data: ")))
        self._coming.put({"event": "the end"})

    def until(self, name: str, **data) -> dict:
        """The next event of this name that has these members in its data."""
        while True:
            event = self._coming.get(timeout=TIMEOUT_S)
            self.seen.append(event)
            if event["event"] == name and data.items() <= event.get("data", {}).items():
                return event
