"""Models with the shapes of real ones and random weights. Speed does not depend on what the weights say."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

# A name, rows and columns, and a type. A norm has one row.
Tensor = tuple[str, int, int, Type]


@dataclass(frozen=True)
class Shape:
    architecture: str
    vocabulary: int
    metadata: dict[str, int | float | list[int]]
    tensors: Callable[[], Iterator[Tensor]]


def norms(prefix: str, size: int, *names: str) -> Iterator[Tensor]:
    return ((f"{prefix}{name}", 1, size, Type.F32) for name in names)


def attention(block: str, width: int, q: int, kv: int, usual: Type, values: Type) -> Iterator[Tensor]:
    yield f"{block}attn_q", q, width, usual
    yield f"{block}attn_k", kv, width, usual
    yield f"{block}attn_v", kv, width, values
    yield f"{block}attn_output", width, q, usual


def feed_forward(block: str, width: int, hidden: int, usual: Type, down: Type) -> Iterator[Tensor]:
    yield from norms(block, width, "attn_norm", "ffn_norm")
    yield f"{block}ffn_gate", hidden, width, usual
    yield f"{block}ffn_up", hidden, width, usual
    yield f"{block}ffn_down", width, hidden, down


def llama_1b() -> Iterator[Tensor]:
    yield "token_embd", 128256, 2048, Type.Q6_K
    yield from norms("", 2048, "output_norm")
    for layer in range(16):
        # Q4_K_M gives more bits to the first and last eighth of the layers, and to every third between.
        finer = Type.Q6_K if layer < 2 or layer >= 14 or layer % 3 == 1 else Type.Q4_K
        yield from attention(f"blk.{layer}.", 2048, 2048, 512, Type.Q4_K, finer)
        yield from feed_forward(f"blk.{layer}.", 2048, 8192, Type.Q4_K, finer)


def gemma_270m() -> Iterator[Tensor]:
    yield "token_embd", 262144, 640, Type.Q8_0
    yield from norms("", 640, "output_norm")
    for block in (f"blk.{layer}." for layer in range(18)):
        yield from attention(block, 640, 1024, 256, Type.Q8_0, Type.Q8_0)
        yield from feed_forward(block, 640, 2048, Type.Q8_0, Type.Q8_0)
        yield from norms(block, 256, "attn_q_norm", "attn_k_norm")
        yield from norms(block, 640, "post_attention_norm", "post_ffw_norm")


LFM2_KV_HEADS = [8 if layer in (2, 5, 8, 10, 12, 14) else 0 for layer in range(16)]


def lfm2_350m() -> Iterator[Tensor]:
    yield "token_embd", 65536, 1024, Type.Q8_0
    yield from norms("", 1024, "token_embd_norm")
    for layer, kv_heads in enumerate(LFM2_KV_HEADS):
        block = f"blk.{layer}."
        yield from feed_forward(block, 1024, 4608, Type.Q8_0, Type.Q8_0)
        if kv_heads:
            yield from attention(block, 1024, 1024, 512, Type.Q8_0, Type.Q8_0)
            yield from norms(block, 64, "attn_q_norm", "attn_k_norm")
        else:
            yield f"{block}shortconv.conv", 1024, 3, Type.F32
            yield f"{block}shortconv.in_proj", 3072, 1024, Type.Q8_0
            yield f"{block}shortconv.out_proj", 1024, 1024, Type.Q8_0


def sizes(
    layers: int, width: int, hidden: int, heads: int, kv_heads: int | list[int], head: int
) -> dict[str, int | float | list[int]]:
    return {
        "context_length": 131072,
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 5e5,
    }


SHAPES = {
    "llama-1b-q4_k_m": Shape("llama", 128256, sizes(16, 2048, 8192, 32, 8, 64), llama_1b),
    "gemma3-270m-q8_0": Shape(
        "gemma3", 262144, sizes(18, 640, 2048, 4, 1, 256) | {"attention.sliding_window": 512}, gemma_270m
    ),
    "lfm2-350m-q8_0": Shape(
        "lfm2", 65536, sizes(16, 1024, 4608, 16, LFM2_KV_HEADS, 64) | {"shortconv.l_cache": 3}, lfm2_350m
    ),
}

# By type: where a block keeps its 16-bit scales, and values for them that give weights a spread near 1.
SCALES = {
    Type.Q8_0: {0: 1 / 74},
    Type.Q4_K: {0: 1 / 260, 2: 7.5 / 260},
    Type.Q6_K: {208: 1 / 1370},
}


def random_blocks(random: np.random.Generator, rows: int, columns: int, kind: Type) -> NDArray[np.uint8]:
    block_columns, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // block_columns, block_bytes), dtype=np.uint8)
    for offset, scale in SCALES[kind].items():
        blocks[:, offset : offset + 2] = np.array([scale * columns**-0.5], np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def write(shape: Shape, path: Path) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    for key, value in shape.metadata.items():
        name = f"{shape.architecture}.{key}"
        if isinstance(value, list):
            writer.add_array(name, value)
        elif isinstance(value, float):
            writer.add_float32(name, value)
        else:
            writer.add_uint32(name, value)

    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    words = range(len(tokens), shape.vocabulary)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"▁w{number}" for number in words])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(words))

    random = np.random.default_rng(0)
    for name, rows, columns, kind in shape.tensors():
        if kind != Type.F32:
            writer.add_tensor(f"{name}.weight", random_blocks(random, rows, columns, kind), raw_dtype=kind)
        elif rows == 1:
            writer.add_tensor(f"{name}.weight", np.ones(columns, np.float32))
        else:
            writer.add_tensor(f"{name}.weight", random.normal(0, 0.5, (rows, columns)).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def file_of(name: str, folder: Path) -> Path:
    """The model of that shape, which is written on first use."""
    path = folder / f"{name}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(SHAPES[name], path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path
