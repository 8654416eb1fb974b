"""An S3 service on loopback, for what a real one does only now and then. It checks no signature."""

import base64
import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    path: str
    key_id: str | None
    region: str | None
    token: str | None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # One write for each reply, which Nagle's algorithm does not hold back.
    server: "MockS3"

    def log_message(self, *_):
        pass

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)", self.headers.get("Authorization", ""))
        key_id, region = scope.groups() if scope else (None, None)
        token = self.headers.get("x-amz-security-token")
        request = Request(self.command, self.headers["Host"].split(":")[0], url.path, key_id, region, token)
        with self.server.lock:
            self.server.requests.append(request)
            key = unquote(url.path).removeprefix("/bucket").removeprefix("/")
            if fault := self.server.fault(request):
                status, content = fault[0], f"<Error><Code>{fault[1]}</Code></Error>".encode()
            elif url.query:
                status, content = 200, self.server.listing(dict(parse_qsl(url.query)))
            else:
                status, content = self.server.access(self.command, key, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_DELETE = serve


class MockS3(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = "s3://bucket"
        self.env = {"AWS_ENDPOINT_URL": f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"}
        self.lock = threading.Lock()
        self.objects: dict[str, bytes] = {}
        self.requests: list[Request] = []
        # A status and a code, to answer a request with in place of the right reply.
        self.fault: Callable[[Request], tuple[int, str] | None] = lambda _: None
        self.is_sparse = False  # Each key is listed after an empty page, as after many deletions.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def access(self, method: str, key: str, body: bytes) -> tuple[int, bytes]:
        if method == "PUT":
            self.objects[key] = body
        elif method == "DELETE":
            self.objects.pop(key, None)
        elif key not in self.objects:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>"
        return 200, self.objects[key] if method in ("GET", "HEAD") else b""

    def listing(self, query: dict[str, str]) -> bytes:
        page, _, after = base64.b64decode(query.get("continuation-token", "MCA=")).decode().partition(" ")
        keys = sorted(key for key in self.objects if key.startswith(query["prefix"]) and key > after)
        listed = keys[: int(page) % 2 if self.is_sparse else int(query["max-keys"])]
        text = f"<IsTruncated>{'true' if listed != keys else 'false'}</IsTruncated>"
        if listed != keys:
            token = base64.b64encode(f"{int(page) + 1} {[after, *listed][-1]}".encode()).decode()
            text += f"<NextContinuationToken>{token}</NextContinuationToken>"
        text += "".join(f"<Contents><Key>{escape(key)}</Key></Contents>" for key in listed)
        return f"<ListBucketResult>{text}</ListBucketResult>".encode()
