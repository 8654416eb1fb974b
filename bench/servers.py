"""Starts servers on loopback, and times their answers from outside, as a client sees them."""

import json
import random
import re
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import random_models

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "build/release"
TIMEOUT_S = 1800
MIB = 1 << 20

# The peer fails on an answer that is not UTF-8, so the random models' bytes above 127 are banned.
NO_STRAY_BYTES = [[3 + byte, False] for byte in range(128, 256)]

# A heartbeat would pass for the first token. An answer to random tokens repeats itself, so drafts would
# flatter decode.
FOR_TIMING = ("--sse-ping-interval", 0, "--spec-type", "none")


class BrokenAnswerError(RuntimeError):
    """A stream ended with an error, as the peer's does when a real model answers with such a byte."""


@dataclass(frozen=True)
class Timing:
    first_token_s: float
    whole_s: float
    prefill_per_s: float
    decode_per_s: float
    timings: dict[str, Any]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int

    @contextmanager
    def reply(
        self, path: str, body: dict[str, Any] | None = None, method: str = "POST"
    ) -> Iterator[Iterator[bytes]]:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)
        try:
            text = None if body is None else json.dumps(body).encode()
            connection.request(
                "GET" if body is None else method, path, text, {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            if response.status != 200:
                raise ConnectionError(f"{path}: {response.status} {response.read().decode()}")
            yield iter(response)
        finally:
            connection.close()

    def call(self, path: str, body: dict[str, Any] | None = None, method: str = "POST") -> Any:
        with self.reply(path, body, method) as lines:
            return json.loads(b"".join(lines))

    def time(self, prompt: str | list[int], tokens: int, **fields: object) -> Timing:
        """Streams a greedy answer of `tokens` tokens. `fields` are added to the request."""
        body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
        start = time.perf_counter()
        with self.reply("/completion", body | fields | {"logit_bias": NO_STRAY_BYTES}) as lines:
            events = [(time.perf_counter(), line) for line in lines if line.startswith(b"data: ")]
        ending = json.loads(events[-1][1].removeprefix(b"data: "))
        if "timings" not in ending:
            raise BrokenAnswerError(ending)
        timings = ending["timings"]
        if timings["predicted_n"] != tokens:
            raise RuntimeError(f"asked for {tokens} tokens, and got {timings}")
        first, last = events[0][0], events[-1][0]
        if 1000 * (first - start) < timings["prompt_ms"]:
            raise RuntimeError(
                f"the first event came before the prompt was read, so it is no token: {timings}"
            )
        return Timing(
            first - start,
            last - start,
            timings["prompt_n"] / (first - start),
            (tokens - 1) / (last - first),
            timings,
        )

    def model_file(self) -> Path:
        return Path(self.call("/props")["model_path"])

    def peak_bytes(self) -> int:
        return 1024 * int(
            re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]
        )

    def cpu_s(self) -> list[float]:
        """Of each thread."""
        files = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return [int(file.read_text().split()[0]) / 1e9 for file in files]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def start(*command: object) -> Iterator[Server]:
    """Runs a server that takes `llama-server`'s flags, for as long as the context lasts."""
    port = free_port()
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(arguments, stdout=log, stderr=log) as process:
        try:
            server = Server(process, port)
            deadline = time.monotonic() + TIMEOUT_S
            while True:
                try:
                    server.call("/health")
                    break
                except ConnectionError:
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise SystemExit(f"{arguments[0]} did not start:\n{log.read().decode()}") from None
                    time.sleep(0.01)
            yield server
        finally:
            process.terminate()


def naming(model: str) -> tuple[str, str]:
    """The flag and value that name `model`: a shape, file or repository."""
    if model in random_models.SHAPES:
        return "-m", str(random_models.file_of(model, ROOT / "build/bench"))
    return "-m" if Path(model).exists() else "-hf", model


@contextmanager
def reprise(model: str, *flags: object, store: str | None = None) -> Iterator[Server]:
    """Our server, with its cache in `store` or an empty one."""
    flags += FOR_TIMING
    with (
        tempfile.TemporaryDirectory() as empty,
        start(PROGRAMS / "reprise", "serve", *naming(model), "--store", store or empty, *flags) as server,
    ):
        yield server


@contextmanager
def beside_peer(
    model: str, peer: Path, peer_flags: Sequence[str], common: Sequence[object]
) -> Iterator[list[Server]]:
    """Our server, and then the peer on the same file with each of `peer_flags`. All get `common`."""
    with ExitStack() as running:
        ours = running.enter_context(reprise(model, *common))
        file = ours.model_file()
        peers = [start(peer, "-m", file, *common, *shlex.split(flags)) for flags in peer_flags]
        yield [ours, *map(running.enter_context, peers)]


def new_tokens(count: int) -> list[int]:
    """Ordinary tokens that no earlier prompt began with."""
    return random.choices(range(300, 30000), k=count)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the least and the greatest."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def in_turns[P, T](programs: Sequence[P], rounds: int, measure: Callable[[P], T]) -> list[list[T]]:
    """Each program's results. They take turns, and the order is reversed every round."""
    results: list[list[T]] = [[] for _ in programs]
    for turn in range(rounds):
        for index in sorted(range(len(programs)), reverse=turn % 2 == 1):
            try:
                results[index].append(measure(programs[index]))
            except BrokenAnswerError as error:
                print(f"Measuring once more, with other tokens: {error}", file=sys.stderr)
                results[index].append(measure(programs[index]))
    return results


def print_comparison_heading(title: str) -> None:
    print_heading(title, "Work", "Reprise", "Peer", "Peer's flags", "Times better")


def beside_best(
    ours: Sequence[float], peers: Sequence[Sequence[float]], more_is_better: bool = True
) -> tuple[int, list[float]]:
    """Which of `peers` has the best median, and how many times better `ours` was in each round."""
    best = (max if more_is_better else min)(range(len(peers)), key=lambda i: statistics.median(peers[i]))
    return best, [a / b if more_is_better else b / a for a, b in zip(ours, peers[best], strict=True)]


def print_comparison(
    work: str, figures: Sequence[Sequence[float]], peer_flags: Sequence[str], more_is_better: bool = True
) -> None:
    """Compares the first row of `figures`, round by round, with the best of the others."""
    ours, *peers = figures
    best, ratios = beside_best(ours, peers, more_is_better)
    print_row(
        work,
        f"{statistics.median(ours):.1f}",
        f"{statistics.median(peers[best]):.1f}",
        f"`{peer_flags[best]}`",
        spread(ratios),
    )
