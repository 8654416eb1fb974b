"""Prefill and decode beside the peers, on one model in each type of weights."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import ggml_types
import gguf
import numpy as np
import random_models
import servers
import speed
from gguf import GGMLQuantizationType as Type

LAYERS = 4
POOL_ROWS = 512
PROMPT = 256
ANSWER = 32
NOT_IN_IK = ("NVFP4", "TQ1_0", "TQ2_0")


def tensors() -> Iterator[random_models.Tensor]:
    """A quarter of Llama 3.2 1B. F16 stands for the type that is measured."""
    yield "token_embd", 32000, 2048, Type.F16
    yield "output", 32000, 2048, Type.F16  # llama.cpp takes no tied embeddings in NVFP4.
    yield from random_models.norms("", 2048, "output_norm")
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        yield from random_models.attention(block, 2048, 2048, 512, Type.F16, Type.F16)
        yield from random_models.feed_forward(block, 2048, 8192, Type.F16, Type.F16)


SHAPE = random_models.Shape("llama", 32000, random_models.sizes(LAYERS, 2048, 8192, 32, 8, 64), tensors)


def write(kind: ggml_types.WeightType, path: Path) -> None:
    """Quantising to a codebook is slow, so each row is drawn from a pool of quantised pieces."""
    pool = kind.quantize(np.random.default_rng(0).normal(0, 0.02, (POOL_ROWS, 256)).astype(np.float32))

    def add(
        writer: gguf.GGUFWriter,
        random: np.random.Generator,
        shape: random_models.Shape,
        tensor: random_models.Tensor,
    ) -> None:
        name, rows, columns, stored = tensor
        if stored == Type.F16:
            pieces = pool[random.integers(0, POOL_ROWS, (rows, columns // 256))]
            kind.add_to(writer, f"{name}.weight", pieces.reshape(rows, -1))
        else:
            random_models.add_tensor(writer, random, shape, tensor)

    random_models.write(SHAPE, path, add)


def compare(file: Path, peers: Sequence[speed.Peer], threads: int, rounds: int) -> list[str]:
    """For prefill and then for decode: our tokens a second, and the ratio to each peer's best way."""
    cells = []
    with speed.running(str(file), peers, threads, depth=0) as programs:
        for program in programs:
            speed.request(16, 2, program)
        timings = servers.in_turns(programs, rounds, partial(speed.request, PROMPT, 2))
        prefill = [[timing.prefill_per_s for timing in own] for own in timings]
        timings = servers.in_turns(programs, rounds, partial(speed.request, 1, ANSWER))
        decode = [[timing.decode_per_s for timing in own] for own in timings]
    for ours, *others in (prefill, decode):
        cells.append(f"{statistics.median(ours):,.0f}")
        for peer in peers:
            ways, others = others[: len(peer.ways)], others[len(peer.ways) :]
            cells.append(servers.spread(servers.beside_best(ours, ways)[1]) if ways else "")
    return cells


def run(names: Sequence[str], peers: Sequence[speed.Peer], threads: int, rounds: int) -> None:
    ratios = [f"Over {peer.name}" for peer in peers]
    servers.print_heading("Tokens/s, and times faster", "Type", "Prefill", *ratios, "Decode", *ratios)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "model.gguf"
            write(ggml_types.named(name), file)
            able = [
                replace(peer, ways=()) if peer.name == "ik" and name in NOT_IN_IK else peer for peer in peers
            ]
            servers.print_row(name, *compare(file, able, threads, rounds))
