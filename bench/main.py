"""Reprise's benchmarks. Run them through scripts/bench, on an otherwise idle machine."""

import argparse
import os
from pathlib import Path

import answers
import chart
import crowd
import devices
import each
import embeddings
import files
import footprint
import ggml_types
import launch
import lengths
import limits
import perplexity
import pins
import prompts
import random_models
import records
import remote
import restart
import search
import share
import speculation
import speed
import swap
import weight_types

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADLINE = [f"HuggingFaceTB/SmolLM2-1.7B-Instruct:{kind}" for kind in ("Q4_K_M", "Q8_0")]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LLAMA = "llama-1b-q4_k_m"
MODELS = {
    "speed": [*HEADLINE, SMOL, LLAMA, "experts-q4_k", "gated-delta-q4_k", "window-q4_k"],
    "types": list(ggml_types.NAMES),
    "kernels": [],
    "answers": [],
    "crowd": [SMOL],
    "each": [SMOL],
    "embeddings": [MINILM, f"{MINILM}:F16"],
    "files": ["50"],
    "footprint": [SMOL, LLAMA],
    "launch": [SMOL, LLAMA],
    "lengths": ["attention-sliver", "mamba-sliver"],
    "perplexity": [f"{SMOL}:F16"],
    "prompts": [SMOL],
    "records": ["attention-sliver"],
    "remote": [SMOL],
    "restart": HEADLINE[:1],
    "search": ["attention-sliver"],
    "share": ["experts-alone"],
    "speculation": HEADLINE[:1],
    "swap": [SMOL, "HuggingFaceTB/SmolLM2-360M-Instruct"],
    "pins": ["gemma3-270m-q8_0", "lfm2-350m-q8_0"],
}

ALONE = {
    "files": files.run,
    "launch": launch.run,
    "lengths": lengths.run,
    "pins": pins.run,
    "prompts": prompts.run,
    "records": records.run,
    "remote": remote.run,
    "restart": restart.run,
    "speculation": speculation.run,
}

# The benchmarks beside upstream, and the ways to run it.
FLASH_OR_NOT = ["-fa on", "-fa off"]
WITH_PEER = {
    "embeddings": (embeddings.run, embeddings.PEER_FLAGS),
    "footprint": (footprint.run, ["-fa on"]),
    "perplexity": (perplexity.run, ["-fa off"]),
}
ON_DEVICES = ("speed", "crowd")
NEEDING_PEER = ["crowd", "each", "swap", "types", *WITH_PEER]
IK_FLAGS = ["-fa on -rtr", "-fa on"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("benchmark", choices=MODELS)
    parser.add_argument(
        "--model",
        action="append",
        help=f"a GGUF file, a repository, or one of {list(random_models.SHAPES)}; for `types`, a type; "
        "for `files`, a number of pages",
    )
    parser.add_argument(
        "--peer", type=Path, help=f"upstream's llama-server, for {['speed', *NEEDING_PEER, 'share']}"
    )
    parser.add_argument(
        "--peer-flags", action="append", help="a way to run the peer (default: a few, with -fa on and off)"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, help="(default: 5, or 3 for `each`)")
    of_devices = parser.add_argument_group(" and ".join(ON_DEVICES))
    of_devices.add_argument(
        "--device",
        type=lambda names: names.split(","),
        default=[],
        help="the GPUs for every server, as --list-devices names them, with commas between",
    )
    of_devices.add_argument("--flags", default="", help='more flags for every server, as in --flags="-cmoe"')
    of_speed = parser.add_argument_group("speed and types")
    of_speed.add_argument("--ik", type=Path, help="the llama-server of ik_llama.cpp, as a second peer")
    of_speed.add_argument("--ik-flags", action="append", help=f"a way to run it (default: {IK_FLAGS})")
    of_speed.add_argument("--openvino", type=Path, help="a Python that has openvino-genai, as a third peer")
    of_speed.add_argument(
        "--depth", type=int, help="of the long prompt, or 0 (default: 4096 on SmolLM2-135M, else 0)"
    )
    of_speed.add_argument(
        "--kv", choices=["f16", "q8_0"], default="f16", help="the KV cache's type in `speed`"
    )
    of_speed.add_argument("--chart", type=Path, help="an SVG file to draw the figures in")
    of_search = parser.add_argument_group("search, answers and each")
    of_search.add_argument("shelf", nargs="?", type=Path, help="a folder of articles with questions")
    of_search.add_argument("--only", choices=["accuracy", "speed"])
    of_answers = parser.add_argument_group("answers")
    of_answers.add_argument("--sample", type=int, default=60, help="how many questions (default: 60)")
    of_answers.add_argument("--articles", type=int, help="how many articles (default: all)")
    of_answers.add_argument("--store", help="a store that stays warm between runs (default: an empty one)")
    options = parser.parse_args()
    if options.benchmark in ("search", "answers", "each") and not options.shelf:
        parser.error(f"`{options.benchmark}` needs the folder of a shelf")
    if (options.benchmark in NEEDING_PEER or options.device) and not options.peer:
        parser.error(f"`{options.benchmark}` needs --peer")
    options.rounds = options.rounds or (3 if options.benchmark == "each" else 5)
    if (options.device or options.flags) and options.benchmark not in ON_DEVICES:
        parser.error(f"--device and --flags are for {' and '.join(ON_DEVICES)}")
    return options


def peers_of(options: argparse.Namespace) -> list[speed.Peer]:
    peers = (
        [speed.Peer("upstream", [options.peer], options.peer_flags or FLASH_OR_NOT)] if options.peer else []
    )
    if options.ik:
        peers.insert(0, speed.Peer("ik", [options.ik], options.ik_flags or IK_FLAGS))
    if options.openvino:
        command = [options.openvino, Path(__file__).with_name("openvino_server.py")]
        peers.insert(0, speed.Peer("OpenVINO", command, [""]))
    return peers


def compare_speed(models: list[str], options: argparse.Namespace) -> None:
    placement = devices.choose(options.device, options.flags, options.peer)
    rows: dict[str, dict[str, float]] = {}
    for model in models:
        usual_depth = 4096 if model == SMOL else 0
        depth = usual_depth if options.depth is None else options.depth
        figures = speed.run(
            model, peers_of(options), options.threads, options.rounds, depth, options.kv, placement
        )
        rows |= {f"{Path(model).name}: {work.lower()}": medians for work, medians in figures.items()}
        if options.chart:
            options.chart.write_text(chart.draw(rows))


def compare_crowds(models: list[str], options: argparse.Namespace) -> None:
    placement = devices.choose(options.device, options.flags, options.peer)
    peer_flags = options.peer_flags or FLASH_OR_NOT
    for model in models:
        crowd.run(model, options.peer, peer_flags, options.threads, options.rounds, placement)


def measure_answers(models: list[str], options: argparse.Namespace) -> None:
    shelf = answers.read_shelf(options.shelf, options.articles, options.sample)
    if options.only != "speed":
        for model in models or ["HuggingFaceTB/SmolLM2-360M-Instruct"]:
            answers.measure_citations(model, shelf, options.threads, options.store)
    if options.only != "accuracy":
        for model in models or HEADLINE[:1]:
            answers.compare_with_pasting(model, shelf, options.threads, options.store)


def main() -> None:
    options = parse_options()
    models = options.model or MODELS[options.benchmark]
    if options.benchmark == "kernels":
        limits.print_kernels(options.threads)
    elif options.benchmark == "speed":
        compare_speed(models, options)
    elif options.benchmark == "crowd":
        compare_crowds(models, options)
    elif options.benchmark == "types":
        weight_types.run(models, peers_of(options), options.threads, options.rounds)
    elif options.benchmark == "search":
        search.run(options.shelf, options.only, models[0], options.threads, options.rounds)
    elif options.benchmark == "answers":
        measure_answers(models, options)
    elif options.benchmark == "each":
        for model in models:
            ways = options.peer_flags or FLASH_OR_NOT
            each.run(
                model, options.shelf, options.articles, options.peer, ways, options.threads, options.rounds
            )
    elif options.benchmark == "swap":
        swap.run(models, options.peer, options.peer_flags or FLASH_OR_NOT, options.threads, options.rounds)
    elif options.benchmark == "share":
        for model in models:
            share.run(model, options.peer, options.threads, options.rounds)
    elif options.benchmark in WITH_PEER:
        run, peer_flags = WITH_PEER[options.benchmark]
        for model in models:
            run(model, options.peer, options.peer_flags or peer_flags, options.threads, options.rounds)
    else:
        for model in models:
            ALONE[options.benchmark](model, options.threads, options.rounds)


if __name__ == "__main__":
    main()
