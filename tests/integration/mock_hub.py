"""A Hugging Face hub on loopback that has one repository, and fails on request."""

import hashlib
import json
import math
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "owner/tiny"
PAGE_SIZE = 3


@dataclass
class Request:
    path: str
    file: str | None
    offset: int
    authorization: str | None
    end: int | None = None  # Of a request for only the head of a file.


class MockHub(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.requests: list[Request] = []
        self.token: str | None = None
        self.storage_url: str | None = None  # Downloads are redirected here.
        self.pages_url = self.url  # Later pages of the listing are here.
        self.lists_commits = True  # Some mirrors list only branches.
        self.pushed: dict[str, bytes] = {}  # These files come just before the next listing.
        # Each answers one download, in order, in place of the right reply.
        self.faults: list[Callable[[Handler, bytes], None]] = []
        self.head_faults: list[Callable[[Handler, bytes], None]] = []  # The same for a file's head.
        self.limited_until = 0.0  # Until this time.monotonic(), the rate limit is used up.
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def commit(self) -> str:
        return hashlib.sha1(json.dumps(self.tree()).encode()).hexdigest()

    @property
    def downloads(self) -> list[str]:
        return [request.file for request in self.requests if request.file and not request.end]

    @property
    def heads(self) -> list[str]:
        return [request.file for request in self.requests if request.end]

    @property
    def offsets(self) -> list[int]:
        return [request.offset for request in self.requests if request.file and not request.end]

    def tree(self) -> list[dict]:
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        for name, data in self.files.items():
            git_id = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
            entries.append({"type": "file", "path": name, "size": len(data), "oid": git_id})
            if name.endswith((".gguf", ".safetensors")):
                # Git holds only a pointer to a large file, so its id says nothing of the content.
                lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
                entries[-1] |= {"oid": git_id[::-1], "lfs": lfs}
        return entries


class Handler(BaseHTTPRequestHandler):
    server: MockHub

    def do_GET(self):
        hub = self.server
        url = urlsplit(self.path)  # A whole URL, if the client takes us for a proxy.
        api = f"/api/models/{REPOSITORY}"
        folder = f"/{REPOSITORY}/resolve/{hub.commit}/"
        file = unquote(url.path.removeprefix(folder)) if url.path.startswith(folder) else None
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        self.offset, self.end = int(first), int(last) + 1 if last else None
        hub.requests.append(Request(self.path, file, self.offset, self.headers["Authorization"], self.end))

        if (wait := hub.limited_until - time.monotonic()) > 0:
            policy = '"fixed window";"api";q=500;w=300'
            self.reply(
                429, headers={"RateLimit": f'"api";r=0;t={math.ceil(wait)}', "RateLimit-Policy": policy}
            )
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401)
        elif url.path == f"{api}/revision/main":
            self.reply(200, json.dumps({"sha": hub.commit}).encode())
        elif url.path == f"{api}/tree/{hub.commit if hub.lists_commits else 'main'}":
            hub.files |= hub.pushed
            end = int(parse_qs(url.query).get("cursor", [0])[0]) + PAGE_SIZE
            link = {"Link": f'<{hub.pages_url}{url.path}?recursive=true&cursor={end}>; rel="next"'}
            page = json.dumps(hub.tree()[end - PAGE_SIZE : end]).encode()
            self.reply(200, page, link if end < len(hub.tree()) else {})
        elif file not in hub.files:
            self.reply(404)
        elif hub.storage_url:
            self.reply(302, headers={"Location": hub.storage_url + url.path})
        else:
            faults = hub.head_faults if self.end else hub.faults
            (faults.pop(0) if faults else Handler.send_file)(self, hub.files[file])

    def send_file(self, data: bytes, limit: int | None = None) -> None:
        part = data[self.offset : self.end]
        headers = {"Content-Range": f"bytes {self.offset}-{self.offset + len(part) - 1}/{len(data)}"}
        is_partial = self.offset or self.end
        self.reply(206 if is_partial else 200, part, headers if is_partial else {}, limit)

    def reply(self, status: int, body=b"Some text.", headers: dict | None = None, limit: int | None = None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:limit])

    def log_message(self, *args):
        pass


def cut_after(count: int):
    return lambda handler, data: handler.send_file(data, limit=count)


def stall_after(count: int):
    def stall(handler, data):
        handler.send_file(data, limit=count)
        handler.server.closing.wait(60)

    return stall


def status(code: int):
    return lambda handler, _: handler.reply(code)


def flip_a_bit(handler, data):
    handler.send_file(data[:5] + bytes([data[5] ^ 1]) + data[6:])


def send_too_much(handler, data):
    handler.send_file(data + b"more")


def ignore_the_range(handler, data):
    handler.reply(200, data)
