"""The wait for a first token about a document, cold and after a restart, and the memory that it takes."""

import random
import tempfile
from pathlib import Path
from typing import Any

import random_models
import servers

DOCUMENT = 4000
QUESTION = 16


def prose(server: servers.Server, tokens: int) -> Any:
    """Shuffled words of the manual, so that tokenizing is timed too."""
    if server.model_file().stem in random_models.SHAPES:
        return servers.new_tokens(tokens)  # Their vocabularies have no words.
    words = (servers.ROOT / "docs/api.md").read_text().split()
    text = " " + " ".join(random.choices([word for word in words if word.isalpha()], k=tokens))
    cut = server.call("/tokenize", {"content": text})["tokens"][:tokens]
    return str(server.call("/detokenize", {"tokens": cut})["content"])


def run(model: str, threads: int, rounds: int) -> None:
    cold, warm, overhead = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as store:
            with servers.reprise(model, "-t", threads, store=store) as server:
                document = prose(server, DOCUMENT)
                cold.append(server.time(document + prose(server, QUESTION), 2))
                question = prose(server, QUESTION)
                weights = server.model_file().stat().st_size
                peak = server.peak_bytes()
            state = sum(record.stat().st_size for record in Path(store, "cache/records").iterdir())
            with servers.reprise(model, "-t", threads, store=store) as server:
                warm.append(server.time(document + question, 2))
                overhead.append((max(peak, server.peak_bytes()) - weights - state) / servers.MIB)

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
    servers.print_row("Peak memory beyond weights and KV (MiB)", servers.spread(overhead, 0))
