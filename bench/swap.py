"""Models that take turns in one server, beside the router of a peer."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers

CONVERSATION = 2000
TURN = 16
ANSWER = 4
CLIENTS = 16
CROWD_MODELS = 4
CROWD_TURNS = 4


@dataclass
class Conversation:
    server: servers.Server
    model: str
    tokens: list[int]

    def next_turn(self) -> servers.Timing:
        self.tokens = self.tokens + servers.new_tokens(TURN)
        return self.server.time(self.tokens, ANSWER, model=self.model)

    def logprobs(self) -> Any:
        body = {"prompt": self.tokens, "n_predict": ANSWER, "temperature": 0, "n_probs": 8}
        return self.server.call("/completion", body | {"model": self.model})["completion_probabilities"]


def file_of(model: str) -> Path:
    with servers.reprise(model) as server:
        return server.model_file()


def link_models(files: Sequence[Path], folder: Path) -> list[str]:
    """Puts the files into a folder for --models-dir, and returns their names there."""
    folder.mkdir()
    names = [f"model-{number}" for number in range(len(files))]
    for name, file in zip(names, files, strict=True):
        (folder / f"{name}.gguf").symlink_to(file)
    return names


def our_command(store: Path) -> tuple[object, ...]:
    return servers.PROGRAMS / "reprise", "serve", "--store", store, *servers.FOR_TIMING


def compare_swaps(
    models: Sequence[str], peer: Path, peer_flags: Sequence[str], threads: int, rounds: int
) -> None:
    files = [file_of(model) for model in models]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        names = link_models(files, Path(scratch, "models"))
        common = ("--models-dir", Path(scratch, "models"), "--models-max", 1, "-c", 4096, "-t", threads)
        commands = [our_command(Path(scratch, "store")), *((peer, *flags.split()) for flags in peer_flags)]
        programs = [running.enter_context(servers.start(*command, *common)) for command in commands]
        opening = servers.new_tokens(CONVERSATION)
        conversations = [[Conversation(server, name, opening) for name in names] for server in programs]

        def one_turn_each(own: list[Conversation]) -> list[servers.Timing]:
            return [conversation.next_turn() for conversation in own]

        servers.in_turns(conversations, 1, one_turn_each)
        waits = servers.in_turns(conversations, rounds, one_turn_each)
        servers.print_comparison_heading(f"First token after a swap, at {CONVERSATION:,} tokens (ms)")
        for index, model in enumerate(models):
            figures = [[1000 * turn[index].first_token_s for turn in own] for own in waits]
            servers.print_comparison(model, figures, peer_flags, more_is_better=False)
            figures[1:] = [[turn[index].timings["prompt_ms"] for turn in own] for own in waits[1:]]
            servers.print_comparison(
                "If the peer loaded in no time", figures, peer_flags, more_is_better=False
            )
        for model, swapped in zip(models, conversations[0], strict=True):
            with servers.reprise(model, "-c", 4096, "-t", threads) as alone:
                is_same = swapped.logprobs() == Conversation(alone, model, swapped.tokens).logprobs()
            print(f"{model}: the same logprobs as on a cold server that never swaps: {is_same}")


def measure_crowd(model: str, threads: int) -> None:
    """Four models of the same weights, in memory for two and a half. Each client has its own prompts."""
    file = file_of(model)
    limit_mib = 5 * file.stat().st_size // servers.MIB // 2 + 320
    with tempfile.TemporaryDirectory() as scratch:
        names = link_models([file] * CROWD_MODELS, Path(scratch, "models"))
        flags = ("--models-dir", Path(scratch, "models"), "--models-max", 0, "--memory-limit", limit_mib)
        with servers.start(
            *our_command(Path(scratch, "store")), *flags, "--metrics", "-t", threads
        ) as server:

            def converse(client: int) -> list[float]:
                conversation = Conversation(server, names[client % len(names)], servers.new_tokens(500))
                return [conversation.next_turn().first_token_s for _ in range(CROWD_TURNS)]

            start = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                waits = [wait for own in pool.map(converse, range(CLIENTS)) for wait in own]
            whole_s = time.perf_counter() - start
            with server.reply("/metrics") as lines:
                loads = sum(
                    int(line.split()[-1]) for line in lines if line.startswith(b"reprise_model_loads")
                )
            servers.print_heading(f"{CLIENTS} clients on {CROWD_MODELS} times {model}", "Figure", "Value")
            servers.print_row("Answers", len(waits))
            servers.print_row("Loads", loads)
            servers.print_row(
                "Peak memory, and its limit (MiB)", f"{server.peak_bytes() // servers.MIB} of {limit_mib}"
            )
            servers.print_row(
                "First token, median and longest (s)", f"{statistics.median(waits):.1f}, {max(waits):.1f}"
            )
            servers.print_row("The whole run (s)", f"{whole_s:.1f}")


def run(models: Sequence[str], peer: Path, peer_flags: Sequence[str], threads: int, rounds: int) -> None:
    if len(models) < 2:
        raise SystemExit("`swap` needs at least two models")
    compare_swaps(models, peer, peer_flags, threads, rounds)
    measure_crowd(models[0], threads)
