"""Start-up and look-up in a store of many records, beside one that holds a single prompt."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import servers

RECORDS = 100_000
PROMPT = 2000
FILLER = 200


def count_records(store: str) -> int:
    return sum(1 for _ in Path(store, "cache/records").iterdir())


def fill(model: str, store: str, prompt: list[int], records: int) -> None:
    with servers.reprise(model, "-t", 1, store=store) as server:
        server.time(prompt, 2)
        while records and count_records(store) < records:
            server.call(
                "/completion", {"prompt": [servers.new_tokens(FILLER) for _ in range(64)], "n_predict": 0}
            )


def waits(model: str, prompt: list[int], store: str) -> tuple[float, float, float]:
    """The seconds to start, to the first token of a prompt on the disk, and to that of a new one."""
    start = time.perf_counter()
    with servers.reprise(model, "-t", 1, store=store) as server:
        ready = time.perf_counter() - start
        hit = server.time(prompt + servers.new_tokens(1), 2)
        if hit.timings["cache_n"] < PROMPT:
            raise RuntimeError(f"the prompt was not reused: {hit.timings}")
        return ready, hit.first_token_s, server.time(servers.new_tokens(16), 2).first_token_s


def run(model: str, _threads: int, rounds: int) -> None:
    prompt = servers.new_tokens(PROMPT)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        fill(model, small, prompt, 0)
        fill(model, large, prompt, RECORDS)
        os.sync()
        results = servers.in_turns([small, large], rounds, partial(waits, model, prompt))
        servers.print_heading(f"{model}, ms", "Records", "Start-up", f"A hit of {PROMPT:,} tokens", "A miss")
        for store, turns in zip((small, large), results, strict=True):
            columns = ([1000 * wait for wait in column] for column in zip(*turns, strict=True))
            servers.print_row(f"{count_records(store):,}", *(servers.spread(column, 1) for column in columns))
