"""The wait for a first token about a document, cold and after a restart, and the memory that it takes."""

import os
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import random_models
import servers

DOCUMENT = 2000
QUESTION = 16


def prose(server: servers.Server, tokens: int) -> Any:
    """Shuffled words of the manual, so that tokenizing is timed too."""
    if server.model_file().stem in random_models.SHAPES:
        return servers.new_tokens(tokens)  # Their vocabularies have no words.
    words = (servers.ROOT / "docs/api.md").read_text().split()
    text = " " + " ".join(random.choices([word for word in words if word.isalpha()], k=tokens))
    cut = server.call("/tokenize", {"content": text})["tokens"][:tokens]
    return str(server.call("/detokenize", {"tokens": cut})["content"])


def drop_from_file_cache(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())  # Dirty pages would stay.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_to_read(files: list[Path]) -> float:
    """From the disk, one after the other, as `cat` would."""
    drop_from_file_cache(files)
    buffer, start = bytearray(128 * 1024), time.perf_counter()
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def run(model: str, threads: int, rounds: int) -> None:
    cold, warm, from_disk, reading, overhead = [], [], [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as store:
            with servers.reprise(model, "-t", threads, store=store) as server:
                document = prose(server, DOCUMENT)
                cold.append(server.time(document + prose(server, QUESTION), 2))
                question, another = prose(server, QUESTION), prose(server, QUESTION)
                weights = server.model_file().stat().st_size
                peak = server.peak_bytes()
            records = list(Path(store, "cache/records").iterdir())
            state = sum(record.stat().st_size for record in records)
            with servers.reprise(model, "-t", threads, store=store) as server:
                warm.append(server.time(document + question, 2))
                overhead.append((max(peak, server.peak_bytes()) - weights - state) / servers.MIB)
            reading.append(seconds_to_read(records))
            with servers.reprise(model, "-t", threads, store=store) as server:
                drop_from_file_cache(records)
                from_disk.append(server.time(document + another, 2))

    servers.print_heading(f"{model}, {QUESTION} tokens about {DOCUMENT:,}", "Figure", "Value")
    servers.print_row("First token, cold (ms)", servers.spread([1000 * t.first_token_s for t in cold], 0))
    servers.print_row(
        "First token after a restart (ms)", servers.spread([1000 * t.first_token_s for t in warm], 1)
    )
    servers.print_row(
        "Of that, restoring (ms)", servers.spread([t.timings["cache"]["restore_ms"] for t in warm], 1)
    )
    servers.print_row("Tokens computed", servers.spread([t.timings["prompt_n"] for t in warm], 0))
    servers.print_row("Tokens reused", servers.spread([t.timings["cache_n"] for t in warm], 0))
    servers.print_row(
        "Times sooner",
        servers.spread([a.first_token_s / b.first_token_s for a, b in zip(cold, warm, strict=True)], 1),
    )
    servers.print_row(
        "First token, with the files not in the system's cache (ms)",
        servers.spread([1000 * t.first_token_s for t in from_disk], 1),
    )
    servers.print_row("Reading those files alone (ms)", servers.spread([1000 * s for s in reading], 1))
    computing = [t.first_token_s - t.timings["cache"]["restore_ms"] / 1000 for t in warm]
    rounds_from_disk = zip(from_disk, reading, computing, strict=True)
    servers.print_row(
        "That wait over the longer of reading and computing",
        servers.spread([t.first_token_s / max(read, computed) for t, read, computed in rounds_from_disk], 2),
    )
    servers.print_row("Peak memory beyond weights and KV (MiB)", servers.spread(overhead, 0))
