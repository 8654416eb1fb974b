"""The time of a mixture's experts on the CPU beside a GPU, against their time on the exact engine.

Only the time in llama.cpp's CPU back end counts, so the GPU may be Mesa's driver for the CPU. The model has
next to nothing but experts: the rest is 3% of the weights that a token reads, and counts on every side.
"""

import array
import os
import random
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import servers

PROMPT = 512
ANSWER = 48
TOKENS = range(300, 512)

# As with --cpu-moe, the graph goes to the GPU and back in each layer. But the GPU gets only norms and sums,
# as Mesa would take minutes over its matmuls. With op offload it would get the experts of a prefill too.
SPLIT = ("-ngl", 1, "-ot", "(attn|ffn)_norm=Vulkan0", "--no-op-offload")


@dataclass(frozen=True)
class Timed:
    server: servers.Server
    timer: Path

    def microseconds(self, prompt: int, answer: int) -> float:
        """What the CPU spends on each token of a request."""
        body = {
            "prompt": random.choices(TOKENS, k=prompt),
            "n_predict": answer,
            "cache_prompt": False,
            "ignore_eos": True,
            "logit_bias": servers.NO_STRAY_BYTES,
            # An answer that repeats itself would find its experts in the CPU's caches.
            "temperature": 100,
            "top_k": 0,
            "top_p": 1,
            "min_p": 0,
        }
        os.truncate(self.timer, 0)
        timings = self.server.call("/completion", body)["timings"]
        if (timings["prompt_n"], timings["predicted_n"]) != (prompt, answer):
            raise RuntimeError(f"asked for {prompt} and {answer} tokens, and got {timings}")
        return sum(array.array("q", self.timer.read_bytes())) / 1000 / (prompt + answer - 1)


@contextmanager
def timed(*command: object) -> Iterator[Timed]:
    with tempfile.NamedTemporaryFile() as timer:
        variables = (
            f"LD_PRELOAD={servers.PROGRAMS / 'libcpu_timer.so'}",
            f"CPU_TIMER_FILE={timer.name}",
            f"GGML_VK_VISIBLE_DEVICES={os.environ.get('GGML_VK_VISIBLE_DEVICES', '0')}",
        )
        with servers.start("env", *variables, *command) as server:
            yield Timed(server, Path(timer.name))


def run(model: str, peer: Path | None, threads: int, rounds: int) -> None:
    common = (*servers.naming(model), "-c", 1024, "-np", 1, "-t", threads, "--cache-ram", 0)
    with tempfile.TemporaryDirectory() as store, ExitStack() as running:
        caches = ("--store", store, "--cache-disk", 0, "--cache-weights", 8192)
        reprise = (servers.PROGRAMS / "reprise", "serve", *common, *caches, "--spec-type", "none")
        commands = {
            "Split, on our kernels": (*reprise, *SPLIT),
            "The exact engine": (*reprise, "--kernels", "exact"),
            "Split, `--kernels library`": (*reprise, *SPLIT, "--kernels", "library"),
        }
        if peer:
            commands["Upstream, on the CPU"] = (peer, *common, "-ngl", 0, "--no-op-offload")
        programs = [running.enter_context(timed(*command)) for command in commands.values()]
        if programs[0].server.call("/props")["exact"]:
            raise SystemExit("no GPU was found: install mesa-vulkan-drivers")
        for program in programs:
            program.microseconds(64, 4)
        works = [
            servers.in_turns(programs, rounds, partial(Timed.microseconds, prompt=prompt, answer=answer))
            for prompt, answer in ((PROMPT, 1), (1, ANSWER))
        ]
    ratio = "The split's time over it"
    servers.print_heading(
        f"{model}, µs a token on the CPU", "Experts", f"Prefill {PROMPT}", ratio, "Decode", ratio
    )
    for index, name in enumerate(commands):
        cells = []
        for times in works:
            ratios = [split / own for split, own in zip(times[0], times[index], strict=True)]
            cells += [f"{statistics.median(times[index]):,.0f}", servers.spread(ratios) if index else ""]
        servers.print_row(name, *cells)
