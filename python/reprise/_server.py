"""A server that belongs to this process."""

import atexit
import collections
import logging
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path

from reprise._client import Client
from reprise._program import BUNDLED
from reprise._results import Error

LAUNCHER = Path(__file__).with_name("_launcher.py")
LOG = logging.getLogger("reprise")
LISTENING = re.compile(r"^[\d :.-]*info: listening on (\S+)$")

# These come last, and so prevail over the caller's flags and variables. The log tells the port.
OWN_FLAGS = ("--host", "127.0.0.1", "--port", "0", "--log-verbosity", "3", "--log-colors", "off")

File = str | os.PathLike[str]


class Process:
    """`reprise serve`, and the thread that starts it and reads its log.

    The kernel stops the server when that thread ends. So it cannot be the caller's, which may end sooner.
    """

    def __init__(self, command: list[str], api_key: str) -> None:
        self._popen: Future[subprocess.Popen[str]] = Future()
        self._url: Future[str] = Future()
        self._thread = threading.Thread(target=self._run, args=(command, api_key), daemon=True)
        self._thread.start()
        atexit.register(self.stop)

    @property
    def pid(self) -> int:
        return self._popen.result().pid

    def wait_for_url(self) -> str:
        return self._url.result()

    def stop(self) -> None:
        atexit.unregister(self.stop)
        # A fork of the owner has no such thread, and leaves the server alone.
        if self._thread.is_alive() and self._popen.exception() is None:
            self._popen.result().terminate()
            self._thread.join()

    def _run(self, command: list[str], api_key: str) -> None:
        try:
            popen = spawn(command, api_key)
        except Exception as failure:
            self._popen.set_exception(failure)
            self._url.set_exception(failure)
            return
        self._popen.set_result(popen)
        last_lines: collections.deque[str] = collections.deque(maxlen=20)
        with popen:
            for line in map(str.rstrip, popen.stdout or ()):
                LOG.info("%s", line)
                last_lines.append(line)
                if not self._url.done() and (found := LISTENING.match(line)):
                    self._url.set_result(found[1])
        if not self._url.done():
            reason = "\n".join(last_lines)
            self._url.set_exception(Error(f"`reprise serve` ended with status {popen.returncode}:\n{reason}"))


def spawn(command: list[str], api_key: str) -> subprocess.Popen[str]:
    launcher = [sys.executable, "-I", "-S", str(LAUNCHER), str(os.getpid())]
    # Other users can read a command line, so the key comes in a file that has no name. Its tenant is that of
    # the command line, so both have the same documents.
    with tempfile.TemporaryFile("w") as keys:
        print(api_key, "tenant=default", file=keys, flush=True)
        return subprocess.Popen(
            [*launcher, *command, "--api-key-file", "/dev/stdin"],
            stdin=keys,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # A Ctrl-C that interrupts one call is not meant for the server.
        )


class Server(Client):
    """What `start` returns. It runs until `stop`, the end of a `with` block, or the end of this process."""

    def __init__(self, command: list[str]) -> None:
        api_key = f"sk-{secrets.token_hex(24)}"
        self._process = Process(command, api_key)
        try:
            super().__init__(self._process.wait_for_url(), api_key)
        except BaseException:
            self.stop()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    def stop(self) -> None:
        """Returns when the server has written its cached state, and ended."""
        self._process.stop()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def start(
    model: File | None = None,
    *,
    hf: str | None = None,
    store: File | None = None,
    flags: Iterable[File | float] = (),
    program: File | None = None,
) -> Server:
    """Starts a server on a free port of loopback, with a random key, and waits until it is ready.

    `model` is a file or folder, and `hf` a Hugging Face repository, which is downloaded if need be. `flags`
    are further arguments of `reprise serve`. `program` is by default the wheel's, or else `reprise` on PATH.
    """
    if isinstance(flags, str):
        raise TypeError(f"`flags` is a list of arguments, such as {flags.split()}")
    found = shutil.which(program or (BUNDLED if BUNDLED.exists() else "reprise"))
    if found is None:
        raise Error(f"there is no program {os.fspath(program or 'reprise')!r}: install Reprise's wheel")
    command = [os.fspath(found), "serve"]
    for flag, value in {"--model": model, "--hf-repo": hf, "--store": store}.items():
        command += [] if value is None else [flag, os.fspath(value)]
    return Server([*command, *map(str, flags), *OWN_FLAGS])
