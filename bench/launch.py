"""The time from launching `reprise ask` to its first token, with the file already read."""

import subprocess
import tempfile
import time
from pathlib import Path

import prompts
import servers

CHARACTERS = 1000


def ask(model: str, threads: int, folder: Path, question: str, *more: str) -> tuple[float, bool]:
    """The milliseconds to the first output, and whether it packed the weights."""
    flags = [
        *servers.naming(model),
        "--store",
        folder / "store",
        "-t",
        threads,
        "-n",
        4,
        "--temp",
        0,
        "-v",
        *more,
    ]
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
        return waited, "packing the weights" in log.read()


def run(model: str, threads: int, rounds: int) -> None:
    mapped, in_memory = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "text").write_text(prompts.python_manual()[:CHARACTERS])
        cold, _ = ask(model, threads, folder, "Why?", "--cache-weights", "-1")
        for n in range(rounds):
            wait, has_packed = ask(model, threads, folder, f"{2 * n}?", "--cache-weights", "-1")
            if has_packed:
                raise SystemExit(f"the weights were packed again: {folder} needs room for the model")
            mapped.append(wait)
            in_memory.append(ask(model, threads, folder, f"{2 * n + 1}?", "--cache-weights", "0")[0])
    servers.print_heading(
        f"{model}, from launch to the first token (ms)", "First time", "Again", "Again, packing in memory"
    )
    servers.print_row(f"{cold:.0f}", servers.spread(mapped, 0), servers.spread(in_memory, 0))
