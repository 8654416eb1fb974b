"""Models with the shapes of real ones and random weights. Speed does not depend on what the weights say."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

# A name, rows and columns, and a type. A norm has one row, and experts' rows follow each other.
Tensor = tuple[str, int, int, Type]


@dataclass(frozen=True)
class Shape:
    architecture: str
    vocabulary: int
    metadata: dict[str, int | float | list[int]]
    tensors: Callable[[], Iterator[Tensor]]

    def setting(self, key: str) -> int:
        """A whole number of the metadata, or 0."""
        value = self.metadata.get(key)
        return value if isinstance(value, int) else 0


def norms(prefix: str, size: int, *names: str) -> Iterator[Tensor]:
    return ((f"{prefix}{name}", 1, size, Type.F32) for name in names)


def attention(
    block: str, width: int, q: int, kv: int, usual: Type, values: Type, gated: bool = False
) -> Iterator[Tensor]:
    yield f"{block}attn_q", 2 * q if gated else q, width, usual
    yield f"{block}attn_k", kv, width, usual
    yield f"{block}attn_v", kv, width, values
    yield f"{block}attn_output", width, q, usual


def feed_forward(
    block: str, width: int, hidden: int, usual: Type, down: Type, norm: str = "ffn_norm"
) -> Iterator[Tensor]:
    yield from norms(block, width, "attn_norm", norm)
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


def smol_layers() -> Iterator[Tensor]:
    yield "token_embd", 32000, 2048, Type.Q6_K
    yield from norms("", 2048, "output_norm")
    for layer, finer in enumerate((Type.Q6_K, Type.Q4_K)):
        yield from attention(f"blk.{layer}.", 2048, 2048, 2048, Type.Q4_K, finer)
        yield from feed_forward(f"blk.{layer}.", 2048, 8192, Type.Q4_K, finer)


def gemma_layers(
    layers: int, width: int, queries: int, keys: int, hidden: int, types: tuple[Type, Type]
) -> Iterator[Tensor]:
    usual, finer = types
    yield from norms("", width, "output_norm")
    for block in (f"blk.{layer}." for layer in range(layers)):
        yield from attention(block, width, queries, keys, usual, finer)
        yield from feed_forward(block, width, hidden, usual, usual)
        yield from norms(block, 256, "attn_q_norm", "attn_k_norm")
        yield from norms(block, width, "post_attention_norm", "post_ffw_norm")


def gemma_270m() -> Iterator[Tensor]:
    yield "token_embd", 262144, 640, Type.Q8_0
    yield from gemma_layers(18, 640, 1024, 256, 2048, (Type.Q8_0, Type.Q8_0))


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


def qwen3_experts(block: str, router: Type) -> Iterator[Tensor]:
    yield f"{block}ffn_gate_inp", 128, 2048, router
    yield f"{block}ffn_gate_exps", 128 * 768, 2048, Type.Q4_K
    yield f"{block}ffn_up_exps", 128 * 768, 2048, Type.Q4_K
    yield f"{block}ffn_down_exps", 128 * 2048, 768, Type.Q4_K


def qwen3_moe() -> Iterator[Tensor]:
    yield "token_embd", 32000, 2048, Type.Q4_K
    yield from norms("", 2048, "output_norm")
    for block in (f"blk.{layer}." for layer in range(4)):
        yield from norms(block, 2048, "attn_norm", "ffn_norm")
        yield from attention(block, 2048, 4096, 512, Type.Q4_K, Type.Q6_K)
        yield from norms(block, 128, "attn_q_norm", "attn_k_norm")
        yield from qwen3_experts(block, router=Type.F32)


def experts_alone() -> Iterator[Tensor]:
    yield "token_embd", 512, 2048, Type.Q4_K
    yield from norms("", 2048, "output_norm")
    for block in (f"blk.{layer}." for layer in range(4)):
        yield from norms(block, 2048, "attn_norm", "ffn_norm")
        yield from attention(block, 2048, 32, 32, Type.Q5_0, Type.Q5_0)
        yield from norms(block, 32, "attn_q_norm", "attn_k_norm")
        yield from qwen3_experts(block, router=Type.Q4_K)


def qwen35() -> Iterator[Tensor]:
    yield "token_embd", 32000, 2048, Type.Q6_K
    yield from norms("", 2048, "output_norm")
    for layer in range(8):
        block = f"blk.{layer}."
        yield from feed_forward(block, 2048, 6144, Type.Q4_K, Type.Q4_K, "post_attention_norm")
        if layer % 4 == 3:
            yield from attention(block, 2048, 2048, 512, Type.Q4_K, Type.Q6_K, gated=True)
            yield from norms(block, 256, "attn_q_norm", "attn_k_norm")
        else:
            yield f"{block}attn_qkv", 6144, 2048, Type.Q4_K
            yield f"{block}attn_gate", 2048, 2048, Type.Q4_K
            yield f"{block}ssm_conv1d", 6144, 4, Type.F32
            yield f"{block}ssm_alpha", 16, 2048, Type.Q4_K
            yield f"{block}ssm_beta", 16, 2048, Type.Q4_K
            yield f"{block}ssm_out", 2048, 2048, Type.Q4_K
            yield from norms(block, 16, "ssm_dt.bias", "ssm_a")
            yield from norms(block, 128, "ssm_norm")


def deepseek_v2_lite() -> Iterator[Tensor]:
    """Q4_K_M stores rows that are no multiple of 256 columns as Q5_0 or Q8_0."""
    yield "token_embd", 32000, 2048, Type.Q4_K
    yield "output", 32000, 2048, Type.Q6_K
    yield from norms("", 2048, "output_norm")
    yield from feed_forward("blk.0.", 2048, 10944, Type.Q4_K, Type.Q8_0)
    for block in ("blk.0.", "blk.1.", "blk.2."):
        # Queries pass through a lower rank, as in the larger models. Otherwise ik does not load it.
        yield f"{block}attn_q_a", 768, 2048, Type.Q4_K
        yield from norms(block, 768, "attn_q_a_norm")
        yield f"{block}attn_q_b", 16 * 192, 768, Type.Q4_K
        yield f"{block}attn_kv_a_mqa", 576, 2048, Type.Q4_K
        yield from norms(block, 512, "attn_kv_a_norm")
        yield f"{block}attn_k_b", 16 * 512, 128, Type.Q5_0
        yield f"{block}attn_v_b", 16 * 128, 512, Type.Q4_K
        yield f"{block}attn_output", 2048, 16 * 128, Type.Q4_K
    for block in ("blk.1.", "blk.2."):
        yield from norms(block, 2048, "attn_norm", "ffn_norm")
        yield f"{block}ffn_gate_inp", 64, 2048, Type.F32
        for name in ("gate", "up"):
            yield f"{block}ffn_{name}_exps", 64 * 1408, 2048, Type.Q4_K
            yield f"{block}ffn_{name}_shexp", 2816, 2048, Type.Q4_K
        yield f"{block}ffn_down_exps", 64 * 2048, 1408, Type.Q5_0
        yield f"{block}ffn_down_shexp", 2048, 2816, Type.Q4_K


def gemma_4b() -> Iterator[Tensor]:
    yield "token_embd", 32000, 2560, Type.Q6_K
    yield from gemma_layers(6, 2560, 2048, 1024, 10240, (Type.Q4_K, Type.Q6_K))


def attention_sliver() -> Iterator[Tensor]:
    yield "token_embd", 32000, 32, Type.Q8_0
    yield from norms("", 32, "output_norm")
    yield from attention("blk.0.", 32, 32, 32, Type.Q8_0, Type.Q8_0)
    yield from feed_forward("blk.0.", 32, 32, Type.Q8_0, Type.Q8_0)


def mamba_sliver() -> Iterator[Tensor]:
    yield "token_embd", 32000, 32, Type.Q8_0
    yield from norms("", 32, "output_norm", "blk.0.attn_norm")
    yield "blk.0.ssm_in", 161, 32, Type.Q8_0
    yield "blk.0.ssm_conv1d", 96, 4, Type.F32
    yield "blk.0.ssm_out", 32, 64, Type.Q8_0
    for name, size in {"conv1d.bias": 96, "dt.bias": 1, "a": 1, "d": 1, "norm": 64}.items():
        yield from norms("blk.0.ssm_", size, name)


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


EXPERTS = {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768}
MAMBA = {
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 64,
    "ssm.state_size": 16,
    "ssm.time_step_rank": 1,
    "ssm.group_count": 1,
}
DELTA_NET: dict[str, int | float | list[int]] = {
    "full_attention_interval": 4,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 2048,
    "ssm.state_size": 128,
    "ssm.time_step_rank": 16,
    "ssm.group_count": 16,
}
LATENT: dict[str, int | float | list[int]] = {
    "attention.q_lora_rank": 768,
    "attention.kv_lora_rank": 512,
    "attention.value_length": 512,
    "attention.key_length_mla": 192,
    "attention.value_length_mla": 128,
    "rope.dimension_count": 64,
    "leading_dense_block_count": 1,
    "expert_count": 64,
    "expert_used_count": 6,
    "expert_shared_count": 2,
    "expert_weights_scale": 1.0,
    "expert_feed_forward_length": 1408,
}

SHAPES = {
    "llama-1b-q4_k_m": Shape("llama", 128256, sizes(16, 2048, 8192, 32, 8, 64), llama_1b),
    "gemma3-270m-q8_0": Shape(
        "gemma3", 262144, sizes(18, 640, 2048, 4, 1, 256) | {"attention.sliding_window": 512}, gemma_270m
    ),
    "lfm2-350m-q8_0": Shape(
        "lfm2", 65536, sizes(16, 1024, 4608, 16, LFM2_KV_HEADS, 64) | {"shortconv.l_cache": 3}, lfm2_350m
    ),
    # A few layers of Qwen3 30B-A3B, Qwen3.5 2B, Gemma 3 4B and DeepSeek-V2-Lite, with a smaller vocabulary.
    "experts-q4_k": Shape("qwen3moe", 32000, sizes(4, 2048, 6144, 32, 4, 128) | EXPERTS, qwen3_moe),
    "gated-delta-q4_k": Shape("qwen35", 32000, sizes(8, 2048, 6144, 8, 2, 256) | DELTA_NET, qwen35),
    "window-q4_k": Shape(
        "gemma3", 32000, sizes(6, 2560, 10240, 8, 4, 256) | {"attention.sliding_window": 1024}, gemma_4b
    ),
    "latent": Shape("deepseek2", 32000, sizes(3, 2048, 10944, 16, 1, 576) | LATENT, deepseek_v2_lite),
    # Two layers of SmolLM2-1.7B, whose own context ends at 8,192 tokens.
    "long": Shape("llama", 32000, sizes(2, 2048, 8192, 32, 32, 64), smol_layers),
    # The experts of "experts-q4_k", with a sliver of everything else.
    "experts-alone": Shape("qwen3moe", 512, sizes(4, 2048, 6144, 1, 1, 32) | EXPERTS, experts_alone),
    # A token costs these next to nothing, which leaves the server's own work to be seen.
    "attention-sliver": Shape("llama", 32000, sizes(1, 32, 32, 1, 1, 32), attention_sliver),
    "mamba-sliver": Shape("mamba2", 32000, sizes(1, 32, 32, 1, 0, 32) | MAMBA, mamba_sliver),
}

# By type: where a block keeps its 16-bit scales, and values for them that give weights a spread near 1.
SCALES = {
    Type.Q8_0: {0: 1 / 74},
    Type.Q5_0: {0: 1 / 9.2},
    Type.Q4_K: {0: 1 / 260, 2: 7.5 / 260},
    Type.Q6_K: {208: 1 / 1370},
}


def random_blocks(random: np.random.Generator, rows: int, columns: int, kind: Type) -> NDArray[np.uint8]:
    block_columns, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // block_columns, block_bytes), dtype=np.uint8)
    for offset, scale in SCALES[kind].items():
        blocks[:, offset : offset + 2] = np.array([scale * columns**-0.5], np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def add_tensor(writer: gguf.GGUFWriter, random: np.random.Generator, shape: Shape, tensor: Tensor) -> None:
    name, rows, columns, kind = tensor
    if name.endswith(("ssm_a", "ssm_d", ".bias")):  # Among them a state's decay, which must be negative.
        writer.add_tensor(name, np.full(columns, -1, np.float32))
    elif kind != Type.F32:
        blocks = random_blocks(random, rows, columns, kind)
        if name.endswith("_exps"):
            blocks = blocks.reshape(shape.setting("expert_count"), -1, blocks.shape[1])
        elif name.endswith(("attn_k_b", "attn_v_b")):
            blocks = blocks.reshape(shape.setting("attention.head_count"), -1, blocks.shape[1])
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)
    elif rows == 1:
        writer.add_tensor(f"{name}.weight", np.ones(columns, np.float32))
    else:
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.5, (rows, columns)).astype(np.float32))


def write(
    shape: Shape,
    path: Path,
    add: Callable[[gguf.GGUFWriter, np.random.Generator, Shape, Tensor], None] = add_tensor,
) -> None:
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
    for tensor in shape.tensors():
        add(writer, random, shape, tensor)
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


def shape_of(file: Path) -> Shape:
    """Of any model. The metadata of a real one has only its whole numbers."""
    if file.stem in SHAPES:
        return SHAPES[file.stem]
    reader = gguf.GGUFReader(file)
    architecture = reader.fields["general.architecture"].contents()
    metadata = {
        key.removeprefix(f"{architecture}."): field.contents()
        for key, field in reader.fields.items()
        if field.types == [gguf.GGUFValueType.UINT32]
    }
    tensors = [
        (
            tensor.name.removesuffix(".weight"),
            int(tensor.shape[1:].prod()),
            int(tensor.shape[0]),
            tensor.tensor_type,
        )
        for tensor in reader.tensors
    ]
    return Shape(
        architecture, len(reader.fields["tokenizer.ggml.tokens"].data), metadata, lambda: iter(tensors)
    )
