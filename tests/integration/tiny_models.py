"""Tiny GGUF models with random weights, and texts for them to read.

A new kind of model is one function that adds a layer's tensors, and one row of KINDS.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Weights
from gguf import TokenType

# After a space, each of these is one token in both vocabularies.
WORDS = [c + v + e for c in "bdklmprt" for v in "aeiou" for e in ("n", "sh", "ve")]


def words(count: int, seed: int = 0) -> str:
    """A text of `count` tokens. Different seeds part within the first few."""
    return "".join(" " + word for word in random.Random(seed).choices(WORDS, k=count))


@dataclass(frozen=True)
class Chat:
    template: str
    markers: tuple[str, ...]


CHATML = Chat(
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    ("<|im_start|>", "<|im_end|>"),
)
MISTRAL = Chat(
    "{% for m in messages %}{% if m.role == 'system' %}[SYSTEM_PROMPT] {{ m.content }}[/SYSTEM_PROMPT]"
    "{% elif m.role == 'user' %}[INST] {{ m.content }}[/INST]{% else %} {{ m.content }}</s>{% endif %}"
    "{% endfor %}",
    ("[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
)
PHI3 = Chat(
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}",
    ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "<|endoftext|>"),
)


@dataclass(frozen=True)
class Kind:
    architecture: str
    layer: Callable[["Builder", str], None]
    pre_tokenizer: str | None = None  # Byte-level BPE with this pre-tokenizer, or else SentencePiece.
    chat: Chat = CHATML
    add_bos: bool = True
    weights: Weights = Weights.F16
    layers: int = 2
    width: int = 128
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 32
    hidden: int = 256
    context: int = 4096
    tied: bool = False
    extra: Callable[["Builder"], None] | None = None  # Adds the tensors that belong to no layer.
    metadata: dict[str, int | float] = field(default_factory=dict)  # Keys under the architecture's name.

    @property
    def kv_bytes_per_token(self) -> int:
        return self.layers * 2 * self.kv_heads * self.head_size * 2


class Builder:
    """Adds random tensors, scaled so that attention is sharp and a wrong cache moves the logits."""

    def __init__(self, writer: gguf.GGUFWriter, kind: Kind, seed: int, vocabulary_size: int):
        self.writer = writer
        self.kind = kind
        self.random = np.random.default_rng(seed)
        self.vocabulary_size = vocabulary_size

    def vector(self, name: str, size: int, mean: float = 0.0) -> None:
        self.writer.add_tensor(name, self.random.normal(mean, 0.1, size).astype(np.float32))

    def norm(self, name: str, size: int | None = None, bias: bool = False) -> None:
        self.vector(f"{name}.weight", size or self.kind.width, mean=1.0)
        if bias:
            self.vector(f"{name}.bias", size or self.kind.width)

    def matrix(self, name: str, rows: int, columns: int, gain=1.0, bias: bool = False) -> None:
        values = (self.random.normal(0, columns**-0.5, (rows, columns)) * gain).astype(np.float32)
        weights = self.kind.weights
        self.writer.add_tensor(f"{name}.weight", gguf.quantize(values, weights), raw_dtype=weights)
        if bias:
            self.vector(f"{name}.bias", rows)

    def attention(self, block: str, fused: bool = False, bias: bool = False, out_bias: bool = False) -> None:
        kind = self.kind
        q, kv = kind.heads * kind.head_size, kind.kv_heads * kind.head_size
        self.norm(f"{block}.attn_norm", bias=out_bias)
        for name, rows in ({"qkv": q + 2 * kv} if fused else {"q": q, "k": kv, "v": kv}).items():
            self.matrix(f"{block}.attn_{name}", rows, kind.width, gain=1.5, bias=bias)
        self.matrix(f"{block}.attn_output", kind.width, q, bias=out_bias)

    def gated_feed_forward(self, block: str, fused: bool = False) -> None:
        kind = self.kind
        self.norm(f"{block}.ffn_norm")
        if not fused:
            self.matrix(f"{block}.ffn_gate", kind.hidden, kind.width)
        self.matrix(f"{block}.ffn_up", kind.hidden * (2 if fused else 1), kind.width)
        self.matrix(f"{block}.ffn_down", kind.width, kind.hidden)


def llama_layer(build: Builder, block: str) -> None:
    build.attention(block)
    build.gated_feed_forward(block)


def qwen2_layer(build: Builder, block: str) -> None:
    build.attention(block, bias=True)
    build.gated_feed_forward(block)


def qwen3_layer(build: Builder, block: str) -> None:
    llama_layer(build, block)
    build.norm(f"{block}.attn_q_norm", build.kind.head_size)
    build.norm(f"{block}.attn_k_norm", build.kind.head_size)


def phi2_layer(build: Builder, block: str) -> None:
    build.attention(block, fused=True, bias=True, out_bias=True)
    build.matrix(f"{block}.ffn_up", build.kind.hidden, build.kind.width, bias=True)
    build.matrix(f"{block}.ffn_down", build.kind.width, build.kind.hidden, bias=True)


def phi2_output_biases(build: Builder) -> None:
    build.vector("output_norm.bias", build.kind.width)
    build.vector("output.bias", build.vocabulary_size)


def phi3_layer(build: Builder, block: str) -> None:
    build.attention(block, fused=True)
    build.gated_feed_forward(block, fused=True)


def long_rope_factors(build: Builder) -> None:
    build.vector("rope_factors_short.weight", build.kind.head_size // 2, mean=1.0)
    build.vector("rope_factors_long.weight", build.kind.head_size // 2, mean=4.0)


KINDS = {
    "llama": Kind("llama", llama_layer),
    "llama-bpe": Kind("llama", llama_layer, "llama-bpe", weights=Weights.Q8_0),
    "mistral": Kind(
        "llama", llama_layer, chat=MISTRAL, weights=Weights.Q4_0, kv_heads=1, metadata={"rope.freq_base": 1e6}
    ),
    "qwen2": Kind("qwen2", qwen2_layer, "qwen2", add_bos=False, weights=Weights.BF16),
    "qwen3": Kind(
        "qwen3", qwen3_layer, "qwen2", add_bos=False, weights=Weights.Q8_0, head_size=64, tied=True
    ),
    "phi2": Kind(
        "phi2",
        phi2_layer,
        "phi-2",
        add_bos=False,
        weights=Weights.F32,
        width=160,
        heads=2,
        head_size=80,
        extra=phi2_output_biases,
        metadata={"rope.dimension_count": 32, "attention.layer_norm_epsilon": 1e-5},
    ),
    "phi3": Kind("phi3", phi3_layer, chat=PHI3, weights=Weights.Q5_0, width=192, heads=2, head_size=96),
    "phi3-longrope": Kind(
        "phi3",
        phi3_layer,
        chat=PHI3,
        extra=long_rope_factors,
        metadata={"rope.scaling.original_context_length": 1024, "rope.scaling.attn_factor": 1.1},
    ),
}

# 16 KiB of state a token, as much as a small real model has: for tests that count bytes.
WIDE = Kind("llama", llama_layer, "llama-bpe", layers=8, heads=8, kv_heads=8, head_size=64)


def prefixes(space: str) -> list[str]:
    """Every start of every word, shortest first, so that merging pairs arrives at the words."""
    return sorted(
        {space + word[:n] for word in WORDS for n in range(1, len(word) + 1)}, key=lambda p: (len(p), p)
    )


def add_vocabulary(writer: gguf.GGUFWriter, kind: Kind) -> list[str]:
    tokens = dict.fromkeys(["<unk>", "<s>", "</s>", *kind.chat.markers], TokenType.CONTROL)
    tokens["<unk>"] = TokenType.UNKNOWN
    tokens |= dict.fromkeys(["<tool_call>", "<table>"], TokenType.USER_DEFINED)
    if kind.pre_tokenizer:
        # Byte-level BPE spells the 68 bytes that do not print with the characters from U+0100 on.
        alphabet = [chr(c) for c in (*range(33, 127), *range(161, 173), *range(174, 256 + 68))]
        merged = [*prefixes("Ġ"), "ĊĊ"]
        tokens |= dict.fromkeys(alphabet + merged, TokenType.NORMAL)
        tokens["    "] = TokenType.USER_DEFINED  # As in Phi-2: ordinary text, though not a normal token.
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(kind.pre_tokenizer)
        writer.add_token_merges([f"{piece[:-1]} {piece[-1]}" for piece in merged])
    else:
        tokens |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
        # "<s" lets plain merging arrive at the control token "<s>".
        tokens |= dict.fromkeys(["▁", *map(chr, range(33, 127)), *prefixes("▁"), "<s"], TokenType.NORMAL)
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(rank) for rank in range(len(tokens))])
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(kind.add_bos)
    if kind.chat.template:
        writer.add_chat_template(kind.chat.template)
    return list(tokens)


def add_metadata(writer: gguf.GGUFWriter, kind: Kind) -> None:
    # The library strips the space after a marker if the name says Phi-3.
    writer.add_name(f"tiny {kind.architecture}")
    metadata = {
        "context_length": kind.context,
        "embedding_length": kind.width,
        "block_count": kind.layers,
        "feed_forward_length": kind.hidden,
        "attention.head_count": kind.heads,
        "attention.head_count_kv": kind.kv_heads,
        "attention.key_length": kind.head_size,
        "attention.value_length": kind.head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": kind.head_size,
    }
    for key, value in (metadata | kind.metadata).items():
        add = writer.add_float32 if isinstance(value, float) else writer.add_uint32
        add(f"{kind.architecture}.{key}", value)


def write(path: Path, kind: Kind, seed: int = 0, tensors_per_file: int = 0) -> Path:
    """Writes a model, split if `tensors_per_file` is given, and returns its first file."""
    writer = gguf.GGUFWriter(path, kind.architecture, split_max_tensors=tensors_per_file)
    add_metadata(writer, kind)
    tokens = add_vocabulary(writer, kind)
    build = Builder(writer, kind, seed, len(tokens))

    # Words get the largest logits, so that a greedy answer can be sent back and gives the same tokens.
    favour_words = np.array([[3.0 if token[0] in "▁Ġ" and token[1:] in WORDS else 0.5] for token in tokens])
    build.matrix("token_embd", len(tokens), kind.width, gain=favour_words if kind.tied else 4.0)
    for layer in range(kind.layers):
        kind.layer(build, f"blk.{layer}")
    build.norm("output_norm")
    if not kind.tied:
        build.matrix("output", len(tokens), kind.width, gain=favour_words)
    if kind.extra:
        kind.extra(build)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
