"""What a server takes from the machine, and what it loses when another program takes a core."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import servers

PROMPT = 1024
ANSWER = 32
IDLE_S = 2


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def speed_kept(server: servers.Server) -> float:
    alone = server.time(servers.new_tokens(1), ANSWER)
    with busy_core():
        return server.time(servers.new_tokens(1), ANSWER).decode_per_s / alone.decode_per_s


def measure(server: servers.Server, rounds: int) -> tuple[str, ...]:
    server.time(servers.new_tokens(PROMPT), ANSWER)
    time.sleep(0.5)  # State is still being written.
    peak, before = server.peak_bytes(), sum(server.cpu_s())
    time.sleep(IDLE_S)
    idle = (sum(server.cpu_s()) - before) / IDLE_S
    return (
        f"{peak / servers.MIB:,.0f}",
        f"{idle:.2%}",
        servers.spread([speed_kept(server) for _ in range(rounds)]),
    )


def run(model: str, peer: Path, peer_flags: Sequence[str], threads: int, rounds: int) -> None:
    """One server runs at a time."""
    common = ("-c", PROMPT + 256, "-t", threads, "-np", 1)
    servers.print_heading(
        f"{model}, {PROMPT:,} tokens and {ANSWER} of answer",
        "Program",
        "Peak memory (MiB)",
        "CPU when idle",
        "Decode kept beside a busy core",
    )
    with servers.reprise(model, *common) as server:
        file = server.model_file()
        servers.print_row("Reprise", *measure(server, rounds))
    for flags in peer_flags:
        with servers.start(peer, "-m", file, *common, "--cache-ram", 0, *shlex.split(flags)) as server:
            servers.print_row(f"Peer `{flags}`", *measure(server, rounds))
