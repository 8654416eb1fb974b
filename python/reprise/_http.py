"""Requests to a server. They go to it directly: a proxy or a redirect would see the key and the documents."""

import contextlib
import http.client
import json
import socket
from collections.abc import Mapping
from urllib.parse import urlencode, urlsplit

from reprise._results import Error, Json

UNIX_SCHEME = "unix://"


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float | None) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


def root_of(url: str) -> str:
    """Takes an address as `--url` does: without its scheme, or with the `/v1` that SDKs are given."""
    if url.startswith(UNIX_SCHEME):
        return url
    root = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
    address = urlsplit(root)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise Error(f"{url!r} is not a server's address, such as http://127.0.0.1:8080")
    return root


class Transport:
    """Each request has a connection of its own, so any thread may call."""

    def __init__(self, root: str, api_key: str | None, timeout: float | None) -> None:
        self._root = root
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._timeout = timeout

    def call(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        query: Mapping[str, str | int | None] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """The reply, if it is a success. Parameters that are None are left out."""
        if parameters := {name: value for name, value in (query or {}).items() if value is not None}:
            path += f"?{urlencode(parameters)}"
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **(headers or {})}
        try:
            status, content = self._exchange(method, path, body, {**self._headers, **(headers or {})})
        except (OSError, http.client.HTTPException) as failure:
            raise Error(
                f"no answer from {self._root} ({failure}): check that `reprise serve` is running there"
            ) from failure
        return self._parse(status, content)

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        connection: http.client.HTTPConnection
        if self._root.startswith(UNIX_SCHEME):
            connection = UnixConnection(self._root.removeprefix(UNIX_SCHEME), self._timeout)
        else:
            address = urlsplit(self._root)
            kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
            connection = kind(address.netloc, timeout=self._timeout)
            path = address.path + path
        with contextlib.closing(connection):
            # The server may refuse a large body without reading it, and its reply then says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _parse(self, status: int, content: bytes) -> Json:
        reply = None
        with contextlib.suppress(ValueError):
            reply = json.loads(content)
        match reply:
            case {"error": {"message": str(message)} as details}:
                raise Error(message, status, dict(details))
            case dict() if status == http.client.OK:
                return reply
        raise Error(f"the reply of {self._root}, with status {status}, is not one of Reprise's", status)
