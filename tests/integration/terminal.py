"""Runs a program on a pseudo-terminal, and plays the person in front of it."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from harness import BINARY, TIMEOUT_S, Home

CTRL_A, CTRL_C, CTRL_D, CTRL_W = "\x01", "\x03", "\x04", "\x17"
UP, LEFT, BACKSPACE, ENTER = "\x1b[A", "\x1b[D", "\x7f", "\r"


class Terminal:
    """Its stdin and stderr are the terminal, and so is its stdout if that is `shown`."""

    def __init__(self, home: Home, *args, program=BINARY, env=None, shown=False, cwd=None):
        self.screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        self.process = subprocess.Popen(
            [program, *map(str, args)],
            env=home.env | {"TERM": "xterm"} | (env or {}),
            cwd=cwd,
            stdin=device,
            stdout=device if shown else subprocess.PIPE,
            stderr=device,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # So that Ctrl-C is a signal.
        )
        os.close(device)
        self.received = b""
        self.seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.close(self.screen)

    @property
    def text(self) -> str:
        return self.received.decode(errors="replace")

    def _read(self, deadline: float) -> bool:
        """False once the program has closed the terminal."""
        assert select.select([self.screen], [], [], max(deadline - time.monotonic(), 0))[0], self.text
        assert time.monotonic() < deadline, self.text[-1000:]
        try:
            self.received += os.read(self.screen, 65536)
        except OSError:
            return False
        return True

    def expect(self, pattern: str) -> re.Match:
        """Waits until `pattern` shows after whatever was expected before."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := re.compile(pattern).search(self.text, self.seen)):
            assert self._read(deadline), self.text
        self.seen = found.end()
        return found

    def type(self, keys: str) -> None:
        os.write(self.screen, keys.encode())

    def is_editing(self) -> bool:
        """Whether the program has taken over the echo and the editing of lines."""
        return not termios.tcgetattr(self.screen)[3] & termios.ICANON

    def finish(self) -> tuple[int, str]:
        """Waits for the end, and gives the exit status and what went to a stdout that is not shown."""
        deadline = time.monotonic() + TIMEOUT_S
        while self._read(deadline):
            pass
        output, _ = self.process.communicate(timeout=TIMEOUT_S)
        return self.process.returncode, (output or b"").decode()
