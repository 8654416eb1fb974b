"""Prefill and decode beside a peer."""

import shlex
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import servers

CONTEXT = 4352
ANSWER = 64

# A request gives two figures: its prompt's prefill, and decode at that depth.
WORK = {
    1: (None, "decode"),
    512: ("prefill 512", None),
    4096: ("prefill 4,096", "decode at depth 4,096"),
}


def run(model: str, peer: Path, peer_flags: Sequence[str], threads: int, rounds: int) -> None:
    """Runs the peer with each of `peer_flags`, and compares every figure with the best of them."""
    with ExitStack() as running:
        common = ("-c", CONTEXT, "-t", threads, "-np", 1)
        ours = running.enter_context(servers.reprise(model, *common))
        file = ours.call("/props")["model_path"]
        peers = [
            running.enter_context(
                servers.start(peer, "-m", file, *common, "--cache-ram", 0, *shlex.split(flags))
            )
            for flags in peer_flags
        ]
        programs = [ours, *peers]
        for program in programs:
            program.time(servers.new_tokens(64), 8)

        servers.print_heading(f"{model}, tokens/s", "Work", "Reprise", "Peer", "Peer's flags", "Ratio")
        for length, (prefill, decode) in WORK.items():
            timings: list[list[servers.Timing]] = [[] for _ in programs]
            for turn in range(rounds):
                prompt = servers.new_tokens(length)
                for index in sorted(range(len(programs)), reverse=turn % 2 == 1):
                    timings[index].append(programs[index].time(prompt, ANSWER if decode else 2))
            for name, figure in ((prefill, "prefill_per_s"), (decode, "decode_per_s")):
                if name:
                    report(name, [[getattr(timing, figure) for timing in own] for own in timings], peer_flags)


def report(work: str, rates: Sequence[Sequence[float]], peer_flags: Sequence[str]) -> None:
    ours, *peers = rates
    best, flags = max(zip(peers, peer_flags, strict=True), key=lambda pair: statistics.median(pair[0]))
    ratios = [a / b for a, b in zip(ours, best, strict=True)]
    servers.print_row(
        work,
        f"{statistics.median(ours):.1f}",
        f"{statistics.median(best):.1f}",
        f"`{flags}`",
        servers.spread(ratios),
    )
