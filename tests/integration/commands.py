"""Runs commands on the local store, or against a server, so that one test serves for both."""

import json
import subprocess

from harness import TIMEOUT_S, Home


class Commands:
    def __init__(self, home: Home, *flags):
        """`flags` go at the end of each command line."""
        self.home = home
        self.flags = flags

    def attempt(self, *args, input: str | None = None, **options) -> subprocess.CompletedProcess:
        if input is None:
            return self.home.run(*args, *self.flags, **options)
        with self.home.start(*args, *self.flags, stdin=subprocess.PIPE, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=TIMEOUT_S)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *args, **options) -> str:
        """The output of a command that must succeed."""
        result = self.attempt(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *args, **options) -> dict:
        return json.loads(self(*args, "--json", **options))

    def ids(self) -> list[str]:
        return [entry["id"] for entry in self.json("doc", "ls")["data"]]
