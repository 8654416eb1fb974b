"""One question for each article of a shelf, after a restart: Ask each, beside the same loop on the peer."""

import shlex
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import answers
import servers

SLOTS = 4
ANSWER_TOKENS = 24
QUESTION = {"role": "user", "content": "Based on the text above: What is this article about?"}
# Every answer is as long as every other, so both servers do the same work.
SETTINGS = {"max_tokens": ANSWER_TOKENS, "ignore_eos": True, "temperature": 0}


@dataclass(frozen=True)
class Loop:
    seconds: float
    replies: list[Any]

    def __post_init__(self) -> None:
        if any(reply["usage"]["completion_tokens"] != ANSWER_TOKENS for reply in self.replies):
            raise RuntimeError(f"not every answer has {ANSWER_TOKENS} tokens")

    def tokens(self, kind: str) -> int:
        return sum(int(reply["timings"][kind]) for reply in self.replies)


def ask_each(model: str, flags: Sequence[object], store: str) -> Loop:
    with servers.reprise(model, *flags, store=store) as server:
        start = time.perf_counter()
        # A finished run leaves no answer to resume from, so each round asks anew.
        rows = server.call("/v1/each", {"messages": [QUESTION]} | SETTINGS)["data"]
        seconds = time.perf_counter() - start
    if any(row["choices"][0].get("resumed") for row in rows):
        raise RuntimeError("an answer came from an earlier run")
    return Loop(seconds, rows)


def ask_peer(command: Sequence[object], texts: Sequence[str]) -> Loop:
    """Keeps all of the peer's slots busy."""
    bodies = [{"messages": [{"role": "system", "content": text}, QUESTION]} | SETTINGS for text in texts]
    with servers.start(*command) as peer, ThreadPoolExecutor(peer.call("/props")["total_slots"]) as clients:
        start = time.perf_counter()
        replies = list(clients.map(lambda body: peer.call("/v1/chat/completions", body), bodies))
        return Loop(time.perf_counter() - start, replies)


def run(
    model: str,
    folder: Path,
    articles: int | None,
    peer: Path,
    peer_flags: Sequence[str],
    threads: int,
    rounds: int,
) -> None:
    shelf = answers.read_shelf(folder, articles, sample=0).texts
    common = ("-t", threads, "-np", SLOTS, "-c", 2048 * SLOTS)
    ours, theirs, ways = [], [], list(peer_flags)
    with tempfile.TemporaryDirectory() as store:
        with servers.reprise(model, *common, store=store) as server:
            answers.store(server, shelf)
            file = server.model_file()
        for _ in range(rounds):
            ours.append(ask_each(model, common, store))
            loops = {
                way: ask_peer((peer, "-m", file, *common, *shlex.split(way)), [*shelf.values()])
                for way in ways
            }
            # The peer's loop is long, so after the first round it runs only in its quickest way.
            ways = [min(loops, key=lambda way: loops[way].seconds)]
            theirs.append(loops[ways[0]])

    title = f"{model}: {len(shelf)} articles after a restart, with answers of {ANSWER_TOKENS} tokens"
    servers.print_heading(title, "Server", "Seconds", "Tokens reused", "Tokens prefilled")
    for name, runs in (("Reprise", ours), (f"Peer, `{ways[0]}`", theirs)):
        counts = [
            f"{statistics.median(loop.tokens(kind) for loop in runs):,.0f}"
            for kind in ("cache_n", "prompt_n")
        ]
        servers.print_row(name, servers.spread([loop.seconds for loop in runs], 1), *counts)
    ratios = [b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True)]
    print(f"\nTimes quicker: {servers.spread(ratios, 1)}")
