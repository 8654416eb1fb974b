"""Reprise's benchmarks. Run them through scripts/bench, on an otherwise idle machine."""

import argparse
import os
from pathlib import Path

import crowd
import embeddings
import pins
import prompts
import random_models
import restart
import speculation
import speed

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "speed": [SMOL, "llama-1b-q4_k_m"],
    "crowd": [SMOL],
    "embeddings": [MINILM, f"{MINILM}:F16"],
    "prompts": [SMOL],
    "restart": [SMOL, "llama-1b-q4_k_m"],
    "speculation": [SMOL],
    "pins": ["gemma3-270m-q8_0", "lfm2-350m-q8_0"],
}

ALONE = {"pins": pins.run, "prompts": prompts.run, "restart": restart.run, "speculation": speculation.run}

# The benchmarks that have a peer, and the ways to run it.
FLASH_OR_NOT = ["-fa on", "-fa off"]
WITH_PEER = {
    "speed": (speed.run, FLASH_OR_NOT),
    "crowd": (crowd.run, FLASH_OR_NOT),
    "embeddings": (embeddings.run, embeddings.PEER_FLAGS),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("benchmark", choices=MODELS)
    parser.add_argument(
        "--model", action="append", help=f"a GGUF file, a repository, or one of {list(random_models.SHAPES)}"
    )
    parser.add_argument("--peer", type=Path, help=f"the llama-server that {list(WITH_PEER)} compare with")
    parser.add_argument(
        "--peer-flags", action="append", help="a way to run the peer (default: a few, with -fa on and off)"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    has_peer = options.benchmark in WITH_PEER
    if has_peer and not options.peer:
        parser.error(f"`{options.benchmark}` needs --peer")

    for model in options.model or MODELS[options.benchmark]:
        if has_peer:
            run, peer_flags = WITH_PEER[options.benchmark]
            run(model, options.peer, options.peer_flags or peer_flags, options.threads, options.rounds)
        else:
            ALONE[options.benchmark](model, options.threads, options.rounds)


if __name__ == "__main__":
    main()
