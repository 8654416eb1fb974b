"""The time from launching `reprise ask` to its first token, with the file already read."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

import prompts
import servers

CHARACTERS = 1000


def ask(model: str, threads: int, folder: Path, question: str) -> tuple[float, float]:
    """The milliseconds to the first output, and those of them spent on packing the weights."""
    flags = [*servers.naming(model), "--store", folder / "store", "-t", threads, "-n", 4, "--temp", 0, "-v"]
    command = [str(part) for part in (servers.PROGRAMS / "reprise", "ask", *flags, folder / "text", question)]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, bufsize=0) as process:
            assert process.stdout
            process.stdout.read(1)
            waited = 1000 * (time.perf_counter() - start)
            process.communicate()
        log.seek(0)
        if process.returncode != 0:
            raise SystemExit(log.read())
        return waited, float(re.findall(r"packed the weights in (\d+)ms", log.read())[0])


def run(model: str, threads: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "text").write_text(prompts.python_manual()[:CHARACTERS])
        cold, _ = ask(model, threads, folder, "Why?")
        waits, packing = zip(*(ask(model, threads, folder, f"{n}?") for n in range(rounds)), strict=True)
    servers.print_heading(
        f"{model}, from launch to the first token (ms)", "First time", "Again", "Of that, packing"
    )
    servers.print_row(f"{cold:.0f}", servers.spread(waits, 0), servers.spread(packing, 0))
