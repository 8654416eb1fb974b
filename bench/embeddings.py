"""Embeddings beside a peer."""

import random
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import servers

# The peer batches only as many texts as it has slots, and pays for attention across the whole batch.
PEER_FLAGS = ["-fa on", "-fa off", "-fa on -np 16 -kvu", "-fa off -np 16 -kvu"]

# Each is one token of an English vocabulary.
WORDS = """the of and to in that was for on with as by at from river town house water light road year market
garden winter letter music school station bridge island built found made held small old long early""".split()  # noqa: SIM905

# The requests, the texts in each, and the least and the most words of a text.
WORK = {
    "Queries, one a request": (32, 1, (5, 15)),
    "Sentences, 64 a request": (1, 64, (10, 30)),
    "Passages, 16 a request": (1, 16, (150, 250)),
}


def texts_per_s(requests: int, texts: int, words: tuple[int, int], server: servers.Server) -> float:
    # Every program gets texts of the same lengths, and none that it has seen.
    lengths = random.Random(0)
    bodies = [
        {"input": [" ".join(random.choices(WORDS, k=lengths.randint(*words))) for _ in range(texts)]}
        for _ in range(requests)
    ]
    start = time.perf_counter()
    answered = sum(len(server.call("/v1/embeddings", body)["data"]) for body in bodies)
    return answered / (time.perf_counter() - start)


def run(model: str, peer: Path, peer_flags: Sequence[str], threads: int, rounds: int) -> None:
    """Runs the peer with each of `peer_flags`, and compares every figure with the best of them."""
    common = ("--embeddings", "-t", threads)
    with servers.beside_peer(model, peer, peer_flags, common) as programs:
        servers.print_comparison_heading(f"{model}, texts/s")
        for name, work in WORK.items():
            measure = partial(texts_per_s, *work)
            servers.in_turns(programs, 1, measure)  # Both grow their buffers on first use.
            servers.print_comparison(name, servers.in_turns(programs, rounds, measure), peer_flags)
