"""Real Valkey, S3 and HAProxy servers on loopback. A test that needs one that is not installed is skipped."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests
from harness import TIMEOUT_S, wait_until

ROOT = Path(__file__).parents[2]
SEARCH_PATH = os.pathsep.join([str(ROOT / "build/env/services/bin"), os.environ.get("PATH", ""), "/usr/sbin"])
SECRET = "s3cr3t-0f-the-remote"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def openssl(*arguments) -> None:
    subprocess.run([Path(sys.executable).with_name("openssl"), *arguments], check=True, capture_output=True)


def self_signed(folder: Path) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1, and its key."""
    folder.mkdir()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ("-subj", f"/CN={folder.name}", "-addext", "subjectAltName=IP:127.0.0.1")
    openssl(*request.split(), *names, "-keyout", key, "-out", certificate)
    return certificate, key


class Service:
    """A program that listens on `port` while this is entered."""

    def __init__(self, program: str, arguments: list, folder: Path, port: int):
        path = shutil.which(program, path=SEARCH_PATH)
        if path is None:
            pytest.skip(f"{program} is not installed: .ci/run installs it")
        folder.mkdir(parents=True, exist_ok=True)
        self.command, self.folder, self.port = [path, *map(str, arguments)], folder, port

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env={"HOME": str(self.folder)}, stdout=output, stderr=output
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} is ready")
        assert self.process.returncode is None, log.read_text()

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def hung(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


class Valkey(Service):
    """It keeps nothing over a restart."""

    def __init__(self, folder: Path, *arguments):
        [port] = free_ports(1)
        flags = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", SECRET, *arguments]
        super().__init__("valkey-server", flags, folder, port)
        self.url = f"redis://:{SECRET}@127.0.0.1:{port}"
        self.env: dict[str, str] = {}

    def ask(self, *words):
        def encode(*command) -> bytes:
            parts = [word if isinstance(word, bytes) else str(word).encode() for word in command]
            return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)

        def read(stream):
            line = stream.readline().rstrip()
            kind, rest = line[:1], line[1:]
            assert kind != b"-", rest
            if kind == b"*":
                return [read(stream) for _ in range(int(rest))]
            return stream.read(int(rest) + 2)[:-2] if kind == b"$" else int(rest) if kind == b":" else rest

        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT_S) as connection:
            connection.sendall(encode("AUTH", SECRET) + encode(*words))
            with connection.makefile("rb") as stream:
                read(stream)
                return read(stream)


class SeaweedFs(Service):
    """An S3 service that checks signatures, with one bucket."""

    def __init__(self, folder: Path):
        names = [
            f"-{part}.port{kind}" for part in ("s3", "filer", "master", "volume") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        flags = ["server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=keys.json"]
        flags += [
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=64",
        ]
        super().__init__(
            "weed", flags + [f"{name}={port}" for name, port in ports.items()], folder, ports["-s3.port"]
        )
        key = {
            "name": "tests",
            "credentials": [{"accessKey": "tests", "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        anyone = {"name": "anonymous", "actions": ["Write:bucket"]}
        (folder / "keys.json").write_text(json.dumps({"identities": [key, anyone]}))
        self.filer = f"http://127.0.0.1:{ports['-filer.port']}"
        self.url = "s3://bucket/a prefix"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def is_ready(self) -> bool:
        """A first object makes the bucket. The S3 side takes some seconds more to write one."""
        if not is_listening(self.port):
            return False
        with requests.Session() as http:
            http.trust_env = False
            urls = (f"{self.filer}/buckets/bucket/made", f"{self.env['AWS_ENDPOINT_URL']}/bucket/first")
            return all(http.put(url, bytes(100_000), timeout=TIMEOUT_S).ok for url in urls)


class HaProxy(Service):
    """The configuration in deploy/, with only its addresses changed."""

    def __init__(self, folder: Path, backends: list[str]):
        [port] = free_ports(1)
        super().__init__("haproxy", ["-db", "-f", "haproxy.cfg"], folder, port)
        self.url = f"http://127.0.0.1:{port}"
        self.socket = f"reprise-test-{port}"
        text = (ROOT / "deploy/haproxy.cfg").read_text()
        changes = {"bind :8080": f"bind 127.0.0.1:{port}", "/run/reprise-haproxy.sock": f"abns@{self.socket}"}
        for number, url in enumerate(backends, 1):
            changes[f"192.0.2.{number}:8080"] = url.removeprefix("http://")
        for old, new in changes.items():
            assert text.count(old) == 1
            text = text.replace(old, new)
        assert "192.0.2." not in text
        (folder / "haproxy.cfg").write_text(text)

    def ask(self, command: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_S)
            connection.connect(f"\0{self.socket}".ljust(108, "\0"))
            connection.sendall(command.encode() + b"\n")
            with connection.makefile() as reply:
                return reply.read()

    def connections(self, server: str) -> int:
        rows = [line.split(",") for line in self.ask("show stat").splitlines()]
        return next(int(row[4]) for row in rows if row[:2] == ["reprise", server])
