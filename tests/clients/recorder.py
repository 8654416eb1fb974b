"""A proxy that passes a client's requests to a server unchanged, and keeps each with its reply."""

import contextlib
import http.client
import json
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict[str, str]
    body: dict | None
    status: int = 0
    reply: bytes = b""
    was_abandoned: bool = False  # The client hung up before the reply had ended.

    def has_failed(self) -> bool:
        return self.status != 200 or self.events()[-1]["type"] in ("error", "response.failed")

    def events(self) -> list[dict]:
        """Those of a stream, or the plain reply as the only one."""
        if not self.body.get("stream"):
            return [json.loads(self.reply)]
        return [json.loads(line[6:]) for line in self.reply.splitlines() if line.startswith(b"data: ")]


class Relay(BaseHTTPRequestHandler):
    server: "Recorder"

    def relay(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange = Exchange(self.command, self.path, dict(self.headers), json.loads(content or "null"))
        self.server.exchanges.append(exchange)
        upstream = http.client.HTTPConnection(urlsplit(self.server.route(exchange)).netloc)
        try:
            upstream.request(self.command, self.path, content, exchange.headers)
            threading.Thread(target=self.pass_on_hang_up, args=(upstream.sock,), daemon=True).start()
            response = upstream.getresponse()
            exchange.status = response.status
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("connection", "keep-alive", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            while piece := response.read1():
                exchange.reply += piece
                self.wfile.write(piece)
        except (ConnectionError, http.client.IncompleteRead):
            exchange.was_abandoned = True
        finally:
            upstream.close()

    def pass_on_hang_up(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            self.connection.recv(1)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_POST = relay


class Recorder(ThreadingHTTPServer):
    """`route` gives the URL of the server for each request, and may take its time."""

    daemon_threads = False

    def __init__(self, route: Callable[[Exchange], str]):
        super().__init__(("127.0.0.1", 0), Relay)
        self.route = route
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchanges: list[Exchange] = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for number, exchange in enumerate(self.exchanges):
            record = vars(exchange) | {"reply": exchange.reply.decode()}
            (folder / f"{number:02}.json").write_text(json.dumps(record, indent=1))
