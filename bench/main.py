"""Reprise's benchmarks. Run them through scripts/bench, on an otherwise idle machine."""

import argparse
import os
from pathlib import Path

import crowd
import pins
import random_models
import restart
import speed

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = {
    "speed": [SMOL, "llama-1b-q4_k_m"],
    "crowd": [SMOL],
    "restart": [SMOL, "llama-1b-q4_k_m"],
    "pins": ["gemma3-270m-q8_0", "lfm2-350m-q8_0"],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("benchmark", choices=MODELS)
    parser.add_argument(
        "--model", action="append", help=f"a GGUF file, a repository, or one of {list(random_models.SHAPES)}"
    )
    parser.add_argument("--peer", type=Path, help="the llama-server that `speed` and `crowd` compare with")
    parser.add_argument(
        "--peer-flags", action="append", help="a way to run the peer (default: -fa on, and -fa off)"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    has_peer = options.benchmark in ("speed", "crowd")
    if has_peer and not options.peer:
        parser.error(f"`{options.benchmark}` needs --peer")

    for model in options.model or MODELS[options.benchmark]:
        if has_peer:
            (speed if options.benchmark == "speed" else crowd).run(
                model,
                options.peer,
                options.peer_flags or ["-fa on", "-fa off"],
                options.threads,
                options.rounds,
            )
        else:
            (restart if options.benchmark == "restart" else pins).run(model, options.threads, options.rounds)


if __name__ == "__main__":
    main()
