"""Tiny GGUF models with random weights, and texts for them to read.

A new kind of model is one function in tiny_layers.py, and one row of a table here. Give it the
metadata, tensors and types that llama.cpp's converter writes, even where other values would load.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import gguf
import numpy as np
import tiny_layers as layers
from gguf import GGMLQuantizationType as Weights
from gguf import TokenType
from tiny_layers import Builder

# After a space, each of these is one token in every vocabulary.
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
    layer: Callable[[Builder, str], None]
    pre_tokenizer: str | None = None  # Byte-level BPE with this pre-tokenizer, or else SentencePiece.
    has_world_vocabulary: bool = False  # RWKV's, in place of either.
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
    extra: Callable[[Builder], None] | None = None  # Adds the tensors that belong to no layer.
    output_norm: str = "output_norm"
    metadata: dict = field(default_factory=dict)  # Keys under the architecture's name. None leaves one out.

    @property
    def kv_bytes_per_token(self) -> int:
        return self.layers * 2 * self.kv_heads * self.head_size * 2


DENSE = {
    "llama": Kind("llama", layers.llama_layer),
    "llama-bpe": Kind("llama", layers.llama_layer, "llama-bpe", weights=Weights.Q8_0),
    "mistral": Kind(
        "llama",
        layers.llama_layer,
        chat=MISTRAL,
        weights=Weights.Q4_0,
        kv_heads=1,
        metadata={"rope.freq_base": 1e6},
    ),
    "qwen2": Kind("qwen2", layers.qwen2_layer, "qwen2", add_bos=False, weights=Weights.BF16),
    "qwen3": Kind(
        "qwen3", layers.qwen3_layer, "qwen2", add_bos=False, weights=Weights.Q8_0, head_size=64, tied=True
    ),
    "phi2": Kind(
        "phi2",
        layers.phi2_layer,
        "phi-2",
        add_bos=False,
        weights=Weights.F32,
        width=160,
        heads=2,
        head_size=80,
        extra=layers.phi2_output_biases,
        metadata={"rope.dimension_count": 32, "attention.layer_norm_epsilon": 1e-5},
    ),
    "phi3": Kind(
        "phi3", layers.phi3_layer, chat=PHI3, weights=Weights.Q5_0, width=192, heads=2, head_size=96
    ),
    "phi3-longrope": Kind(
        "phi3",
        layers.phi3_layer,
        chat=PHI3,
        extra=layers.long_rope_factors,
        metadata={"rope.scaling.original_context_length": 1024, "rope.scaling.attn_factor": 1.1},
    ),
    "bloom": Kind(  # ALiBi.
        "bloom",
        layers.bloom_layer,
        "bloom",
        extra=layers.outer_layer_norms,
        metadata={"attention.layer_norm_epsilon": 1e-5},
    ),
}

WINDOW = 100  # No multiple of a page.
SLIDING = {"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": 2}
EXPERTS = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 64}
MAMBA = {
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 256,
    "ssm.state_size": 16,
    "ssm.time_step_rank": 4,
    "ssm.group_count": 2,
}
UNLIMITED = 1 << 20  # The context length that the converter gives a recurrent model.
NO_ATTENTION = {"attention.head_count": 0} | dict.fromkeys(
    ["attention.head_count_kv", "attention.key_length", "attention.value_length", "rope.dimension_count"]
)
MAMBA2 = Kind(
    "mamba2", layers.mamba2_layer, "gpt-2", hidden=0, context=UNLIMITED, metadata=NO_ATTENTION | MAMBA
)
RWKV = NO_ATTENTION | {
    "wkv.head_size": 64,
    "attention.layer_norm_epsilon": 1e-5,
    "attention.layer_norm_rms_epsilon": None,
}
DISTILLED_RWKV = NO_ATTENTION | {"wkv.head_size": 64, "token_shift_count": 1}  # In the layers of a Qwen2.
RWKV6_RANKS = {"time_mix_extra_dim": 32, "time_decay_extra_dim": 64}
RWKV7_RANKS = {
    "attention.decay_lora_rank": 64,
    "attention.iclr_lora_rank": 64,
    "attention.value_residual_mix_lora_rank": 32,
    "attention.gate_lora_rank": 96,
}
RWKV7 = Kind(
    "rwkv7",
    layers.rwkv7_layer,
    has_world_vocabulary=True,
    chat=Chat("rwkv-world", ()),
    add_bos=False,
    context=UNLIMITED,
    extra=layers.outer_layer_norms,
    metadata=RWKV | RWKV7_RANKS,
)
LFM2 = Kind(
    "lfm2",
    layers.lfm2_layer,
    "lfm2",
    layers=3,
    output_norm="token_embd_norm",
    metadata={"shortconv.l_cache": 3, "attention.head_count_kv": [0, 2, 0]},
)

# These have windows or recurrent state, and so resume only from checkpoints.
CHECKPOINTED = {
    "gpt-oss": Kind("gpt-oss", layers.gpt_oss_layer, "gpt-4o", hidden=64, metadata=SLIDING | EXPERTS),
    "gemma2": Kind(
        "gemma2",
        layers.gemma2_layer,
        tied=True,
        metadata=SLIDING | {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 30.0},
    ),
    "gemma3": Kind("gemma3", layers.gemma3_layer, metadata=SLIDING),
    "gemma4": Kind(
        "gemma4",
        layers.gemma4_layer,
        layers=4,
        heads=2,
        kv_heads=1,
        head_size=64,
        hidden=64,
        extra=layers.gemma4_inputs,
        metadata={
            "attention.sliding_window": WINDOW,
            "attention.sliding_window_pattern": [True, False, True, False],
            "attention.shared_kv_layers": 2,
            "attention.key_length_swa": 32,
            "attention.value_length_swa": 32,
            "rope.dimension_count_swa": 32,
            "embedding_length_per_layer_input": 32,
            "final_logit_softcapping": 30.0,
        },
    ),
    "lfm2": LFM2,
    "lfm2-window": replace(LFM2, metadata=LFM2.metadata | {"attention.sliding_window": WINDOW}),
    "qwen35": Kind(
        "qwen35",
        layers.qwen35_layer,
        "qwen35",
        add_bos=False,
        metadata={
            "full_attention_interval": 2,
            "rope.dimension_count": 16,
            "rope.dimension_sections": [3, 3, 2, 0],
            "ssm.conv_kernel": 4,
            "ssm.inner_size": 128,
            "ssm.state_size": 64,
            "ssm.time_step_rank": 2,
            "ssm.group_count": 1,
        },
    ),
    "granite-hybrid": Kind(
        "granitehybrid",
        layers.granite_hybrid_layer,
        "dbrx",
        metadata=MAMBA | {"attention.head_count_kv": [0, 2], "residual_scale": 0.8, "logit_scale": 1.2},
    ),
    "mamba2": MAMBA2,
    "rwkv7": RWKV7,
}

# Its attention is cut into chunks of 8,192 tokens, a size that llama.cpp fixes.
LLAMA4 = Kind(
    "llama4",
    layers.llama4_layer,
    "llama4",
    layers=4,
    heads=2,
    kv_heads=1,
    hidden=64,
    context=16384,
    metadata=EXPERTS | {"interleave_moe_layer_step": 1},
)

LATENT = EXPERTS | {
    "attention.kv_lora_rank": 96,
    "attention.key_length": 128,
    "attention.value_length": 96,
    "attention.key_length_mla": 64,
    "attention.value_length_mla": 32,
    "rope.dimension_count": 32,
    "leading_dense_block_count": 1,
    "expert_shared_count": 1,
    "expert_gating_func": 2,
    "expert_weights_scale": 1.8,
}
DEEPSEEK2 = Kind(
    "deepseek2",
    layers.deepseek2_layer,
    "deepseek-llm",
    weights=Weights.Q8_0,
    heads=20,  # As in GLM-4.7-Flash.
    kv_heads=1,
    hidden=64,
    metadata=LATENT
    | {
        "attention.q_lora_rank": 64,
        "expert_weights_norm": True,
        "expert_group_count": 2,
        "expert_group_used_count": 1,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 4.0,
        "rope.scaling.original_context_length": 1024,
        "rope.scaling.yarn_log_multiplier": 0.1,
    },
)

# Every kind that the exact engine runs with a context of a few thousand tokens.
KINDS = (
    DENSE
    | {
        "qwen3-moe": Kind(
            "qwen3moe", layers.qwen3_moe_layer, "qwen2", add_bos=False, hidden=64, metadata=EXPERTS
        ),
        "deepseek2": DEEPSEEK2,
    }
    | CHECKPOINTED
)

# More kinds, which only test_architectures.py runs.
VARIANTS = {
    # Files from before April 2025 cache each head's keys and values, and not the latent.
    "deepseek2-unsplit": replace(
        DEEPSEEK2,
        heads=4,
        kv_heads=4,
        weights=Weights.F16,
        metadata=DEEPSEEK2.metadata
        | dict.fromkeys(["attention.key_length_mla", "attention.value_length_mla"])
        | {"attention.key_length": 64, "attention.value_length": 32, "attention.q_lora_rank": 0},
    ),
    "kimi-linear": Kind(
        "kimi-linear",
        layers.kimi_linear_layer,
        "kimi-k2",
        hidden=64,
        metadata=LATENT
        | {
            "attention.head_count_kv": [0, 1],
            "attention.value_length": 72,  # The converter leaves the config's `head_dim` here.
            "ssm.conv_kernel": 4,
            "kda.head_dim": 32,
        },
    ),
    "falcon-mamba": replace(
        MAMBA2,
        architecture="mamba",
        layer=layers.mamba_layer,
        metadata=MAMBA2.metadata | {"ssm.group_count": None, "ssm.time_step_rank": 8, "ssm.dt_b_c_rms": True},
    ),
    "mamba2-tied": replace(MAMBA2, tied=True, metadata=MAMBA2.metadata | {"ssm.group_count": 1}),
    "rwkv6": replace(
        RWKV7,
        architecture="rwkv6",
        layer=layers.rwkv6_layer,
        metadata=RWKV | RWKV6_RANKS | {"rescale_every_n_layers": 2},
    ),
    "rwkv6qwen2": Kind(  # Gated linear attention.
        "rwkv6qwen2",
        layers.rwkv6_qwen2_layer,
        "qwen2",
        context=UNLIMITED,
        metadata=DISTILLED_RWKV | RWKV6_RANKS | {"attention.head_count_kv": 1},
    ),
    "arwkv7": Kind(
        "arwkv7",
        layers.arwkv7_layer,
        "qwen2",
        context=UNLIMITED,
        metadata=DISTILLED_RWKV | RWKV7_RANKS | {"attention.gate_lora_rank": 0},
    ),
}

# 16 KiB of state a token, as much as a small real model has: for tests that count bytes.
WIDE = Kind("llama", layers.llama_layer, "llama-bpe", layers=8, heads=8, kv_heads=8, head_size=64)


def prefixes(space: str) -> list[str]:
    """Every start of every word, shortest first, so that merging pairs arrives at the words."""
    return sorted(
        {space + word[:n] for word in WORDS for n in range(1, len(word) + 1)}, key=lambda p: (len(p), p)
    )


def add_world_vocabulary(writer: gguf.GGUFWriter, kind: Kind) -> list[str]:
    """Bytes in Python's escapes, of which the longest match is taken. A blank line ends a turn."""
    pieces = [*(bytes([byte]) for byte in range(256)), b"\n\n", *map(str.encode, prefixes(" "))]
    tokens = ["<s>", *(repr(piece)[2:-1] for piece in pieces)]
    padding = [f"[PAD{number}]" for number in range(len(tokens), 512)]
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list(tokens + padding)
    writer.add_token_types(
        [TokenType.CONTROL] + [TokenType.NORMAL] * len(pieces) + [TokenType.UNUSED] * len(padding)
    )
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.add_eot_token_id(tokens.index(r"\n\n"))
    writer.add_chat_template(kind.chat.template)
    return tokens + padding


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
    # llama.cpp strips the space after a marker if the name says Phi-3.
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
        add = {
            bool: writer.add_bool,
            int: writer.add_uint32,
            float: writer.add_float32,
            str: writer.add_string,
            list: writer.add_array,
        }
        if value is not None:
            add[type(value)](f"{kind.architecture}.{key}", value)


def write(path: Path, kind: Kind, seed: int = 0, tensors_per_file: int = 0) -> Path:
    """Writes a model, split if `tensors_per_file` is given, and returns its first file."""
    writer = gguf.GGUFWriter(path, kind.architecture, split_max_tensors=tensors_per_file)
    add_metadata(writer, kind)
    tokens = (add_world_vocabulary if kind.has_world_vocabulary else add_vocabulary)(writer, kind)
    build = Builder(writer, kind, seed, len(tokens))

    # Words get the largest logits, so that a greedy answer can be sent back and gives the same tokens.
    favour_words = np.array([[3.0 if token[0] in "▁Ġ " and token[1:] in WORDS else 0.5] for token in tokens])
    build.matrix("token_embd", len(tokens), kind.width, gain=favour_words if kind.tied else 4.0)
    for layer in range(kind.layers):
        kind.layer(build, f"blk.{layer}")
    build.norm(kind.output_norm)
    if not kind.tied:
        build.matrix("output", len(tokens), kind.width, gain=favour_words)
    if kind.extra:
        kind.extra(build)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
