"""Prefill and decode beside a peer."""

from collections.abc import Sequence
from functools import partial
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
    common = ("-c", CONTEXT, "-t", threads, "-np", 1)
    uncached = [f"--cache-ram 0 {flags}" for flags in peer_flags]
    with servers.beside_peer(model, peer, uncached, common) as programs:
        for program in programs:
            program.time(servers.new_tokens(64), 8)

        servers.print_comparison_heading(f"{model}, tokens/s")
        for length, (prefill, decode) in WORK.items():
            timings = servers.in_turns(programs, rounds, partial(request, length, ANSWER if decode else 2))
            for name, figure in ((prefill, "prefill_per_s"), (decode, "decode_per_s")):
                if name:
                    servers.print_comparison(
                        name, [[getattr(timing, figure) for timing in own] for own in timings], peer_flags
                    )


def request(length: int, tokens: int, server: servers.Server) -> servers.Timing:
    return server.time(servers.new_tokens(length), tokens)
