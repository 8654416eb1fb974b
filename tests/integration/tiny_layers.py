"""The tensors of tiny random models: a builder, and a function for each architecture's layer."""

import math
from typing import TYPE_CHECKING

import gguf
import numpy as np

if TYPE_CHECKING:
    from tiny_models import Kind


# With time steps near 1, recurrent state loses about this share at each token.
DECAY = 0.001


def index_of(block: str) -> int:
    return int(block.removeprefix("blk."))


class Builder:
    """Adds random tensors, scaled so that attention is sharp and a wrong cache moves the logits."""

    def __init__(self, writer: gguf.GGUFWriter, kind: "Kind", seed: int, vocabulary_size: int):
        self.writer = writer
        self.kind = kind
        self.random = np.random.default_rng(seed)
        self.vocabulary_size = vocabulary_size

    def setting(self, key: str):
        return self.kind.metadata[key]

    def of_layer(self, key: str, block: str):
        """A layer's own value, of a key that lists one for each."""
        return self.setting(key)[index_of(block)]

    def vector(self, name: str, size: int | tuple[int, ...], mean: float = 0.0, spread: float = 0.1) -> None:
        self.writer.add_tensor(name, self.random.normal(mean, spread, size).astype(np.float32))

    def norm(self, name: str, size: int | None = None, bias: bool = False) -> None:
        self.vector(f"{name}.weight", size or self.kind.width, mean=1.0)
        if bias:
            self.vector(f"{name}.bias", size or self.kind.width)

    def matrix(self, name: str, *shape: int, gain=1.0, bias: bool = False) -> None:
        """`shape` ends in rows and columns."""
        values = (self.random.normal(0, shape[-1] ** -0.5, shape) * gain).astype(np.float32)
        # As the converter does, for rows that are no whole number of blocks.
        fits = shape[-1] % gguf.GGML_QUANT_SIZES[self.kind.weights][0] == 0
        weights = self.kind.weights if fits else gguf.GGMLQuantizationType.F16
        self.writer.add_tensor(f"{name}.weight", gguf.quantize(values, weights), raw_dtype=weights)
        if bias:
            self.vector(f"{name}.bias", shape[:-1])

    def attention(self, block: str, fused: bool = False, bias: bool = False, out_bias: bool = False) -> None:
        kind = self.kind
        q, kv = kind.heads * kind.head_size, kind.kv_heads * kind.head_size
        self.norm(f"{block}.attn_norm", bias=out_bias)
        for name, rows in ({"qkv": q + 2 * kv} if fused else {"q": q, "k": kv, "v": kv}).items():
            self.matrix(f"{block}.attn_{name}", rows, kind.width, gain=1.5, bias=bias)
        self.matrix(f"{block}.attn_output", kind.width, q, bias=out_bias)

    def head_norms(self, block: str) -> None:
        self.norm(f"{block}.attn_q_norm", self.kind.head_size)
        self.norm(f"{block}.attn_k_norm", self.kind.head_size)

    def experts(self, block: str, norm: str = "ffn_norm", bias: bool = False, shared: bool = False) -> None:
        width, hidden, count = self.kind.width, self.kind.hidden, self.setting("expert_count")
        self.norm(f"{block}.{norm}")
        self.vector(f"{block}.ffn_gate_inp.weight", (count, width))
        if bias:
            self.vector(f"{block}.ffn_gate_inp.bias", count)
        for name, shape in {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}.items():
            self.matrix(f"{block}.ffn_{name}_exps", count, *shape, bias=bias)
            if shared:
                self.matrix(f"{block}.ffn_{name}_shexp", *shape)

    def plain_feed_forward(self, block: str) -> None:
        self.matrix(f"{block}.ffn_up", self.kind.hidden, self.kind.width, bias=True)
        self.matrix(f"{block}.ffn_down", self.kind.width, self.kind.hidden, bias=True)

    def gated_feed_forward(self, block: str, fused: bool = False, norm: str = "ffn_norm") -> None:
        kind = self.kind
        self.norm(f"{block}.{norm}")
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
    build.head_norms(block)


def phi2_layer(build: Builder, block: str) -> None:
    build.attention(block, fused=True, bias=True, out_bias=True)
    build.plain_feed_forward(block)


def phi2_output_biases(build: Builder) -> None:
    build.vector("output_norm.bias", build.kind.width)
    build.vector("output.bias", build.vocabulary_size)


def phi3_layer(build: Builder, block: str) -> None:
    build.attention(block, fused=True)
    build.gated_feed_forward(block, fused=True)


def long_rope_factors(build: Builder) -> None:
    build.vector("rope_factors_short.weight", build.kind.head_size // 2, mean=1.0)
    build.vector("rope_factors_long.weight", build.kind.head_size // 2, mean=4.0)


def bloom_layer(build: Builder, block: str) -> None:
    phi2_layer(build, block)
    build.norm(f"{block}.ffn_norm", bias=True)


def outer_layer_norms(build: Builder) -> None:
    build.norm("token_embd_norm", bias=True)
    build.vector("output_norm.bias", build.kind.width)


def qwen3_moe_layer(build: Builder, block: str) -> None:
    build.attention(block)
    build.head_norms(block)
    build.experts(block)


def gpt_oss_layer(build: Builder, block: str) -> None:
    build.attention(block, bias=True)
    build.vector(f"{block}.attn_output.bias", build.kind.width)
    build.vector(f"{block}.attn_sinks.weight", build.kind.heads, mean=4.0, spread=1.0)
    build.experts(block, norm="post_attention_norm", bias=True)


def llama4_layer(build: Builder, block: str) -> None:
    build.attention(block)
    build.experts(block, shared=True)


def gemma2_layer(build: Builder, block: str) -> None:
    llama_layer(build, block)
    build.norm(f"{block}.post_attention_norm")
    build.norm(f"{block}.post_ffw_norm")


def gemma3_layer(build: Builder, block: str) -> None:
    gemma2_layer(build, block)
    build.head_norms(block)


def gemma4_layer(build: Builder, block: str) -> None:
    kind = build.kind
    has_window = build.of_layer("attention.sliding_window_pattern", block)
    head = build.setting("attention.key_length_swa") if has_window else kind.head_size
    build.matrix(f"{block}.attn_q", kind.heads * head, kind.width)
    # The architecture leaves the scaling of scores to these weights.
    build.vector(f"{block}.attn_q_norm.weight", head, mean=head**-0.5, spread=0.02)
    if index_of(block) < kind.layers - build.setting("attention.shared_kv_layers"):
        build.matrix(f"{block}.attn_k", kind.kv_heads * head, kind.width)
        build.matrix(f"{block}.attn_v", kind.kv_heads * head, kind.width)
        build.norm(f"{block}.attn_k_norm", head)
    build.matrix(f"{block}.attn_output", kind.width, kind.heads * head)
    build.gated_feed_forward(block)
    own_input = build.setting("embedding_length_per_layer_input")
    build.matrix(f"{block}.inp_gate", own_input, kind.width)
    build.matrix(f"{block}.proj", kind.width, own_input)
    for name in ("attn_norm", "post_attention_norm", "post_ffw_norm", "post_norm"):
        build.norm(f"{block}.{name}")
    build.vector(f"{block}.layer_output_scale.weight", 1, mean=1.0)


def gemma4_inputs(build: Builder) -> None:
    kind, own_input = build.kind, build.setting("embedding_length_per_layer_input")
    build.matrix("per_layer_token_embd", build.vocabulary_size, own_input * kind.layers)
    build.matrix("per_layer_model_proj", own_input * kind.layers, kind.width)
    build.norm("per_layer_proj_norm", own_input)
    build.vector("rope_freqs.weight", kind.head_size // 2, mean=1.0)


def lfm2_layer(build: Builder, block: str) -> None:
    if build.of_layer("attention.head_count_kv", block):
        qwen3_layer(build, block)
        return
    width = build.kind.width
    build.norm(f"{block}.attn_norm")
    build.matrix(f"{block}.shortconv.in_proj", 3 * width, width)
    build.vector(f"{block}.shortconv.conv.weight", (width, build.setting("shortconv.l_cache")), spread=0.3)
    build.matrix(f"{block}.shortconv.out_proj", width, width)
    build.gated_feed_forward(block)


def delta_net(build: Builder, block: str) -> None:
    width, inner = build.kind.width, build.setting("ssm.inner_size")
    heads, head = build.setting("ssm.time_step_rank"), build.setting("ssm.state_size")
    channels = 2 * build.setting("ssm.group_count") * head + inner
    build.matrix(f"{block}.attn_qkv", channels, width)
    build.matrix(f"{block}.attn_gate", inner, width)
    build.vector(f"{block}.ssm_conv1d.weight", (channels, build.setting("ssm.conv_kernel")), spread=0.5)
    build.vector(f"{block}.ssm_dt.bias", heads)
    build.vector(f"{block}.ssm_a", heads, mean=-DECAY, spread=DECAY / 10)
    build.matrix(f"{block}.ssm_alpha", heads, width)
    build.matrix(f"{block}.ssm_beta", heads, width)
    build.norm(f"{block}.ssm_norm", head)
    build.matrix(f"{block}.ssm_out", width, inner)


def qwen35_layer(build: Builder, block: str) -> None:
    kind = build.kind
    build.norm(f"{block}.attn_norm")
    if (index_of(block) + 1) % build.setting("full_attention_interval"):
        delta_net(build, block)
    else:
        # Each query comes with a gate.
        for name, heads in {"q": 2 * kind.heads, "k": kind.kv_heads, "v": kind.kv_heads}.items():
            build.matrix(f"{block}.attn_{name}", heads * kind.head_size, kind.width)
        build.head_norms(block)
        build.matrix(f"{block}.attn_output", kind.width, kind.heads * kind.head_size)
    build.gated_feed_forward(block, norm="post_attention_norm")


def mamba2_layer(build: Builder, block: str) -> None:
    width, inner = build.kind.width, build.setting("ssm.inner_size")
    heads, groups = build.setting("ssm.time_step_rank"), build.setting("ssm.group_count")
    channels = inner + 2 * groups * build.setting("ssm.state_size")
    build.norm(f"{block}.attn_norm")
    build.matrix(f"{block}.ssm_in", inner + channels + heads, width)
    build.vector(f"{block}.ssm_conv1d.weight", (channels, build.setting("ssm.conv_kernel")), spread=0.5)
    build.vector(f"{block}.ssm_conv1d.bias", channels)
    build.vector(f"{block}.ssm_dt.bias", heads)
    build.vector(f"{block}.ssm_a", (heads, 1), mean=-DECAY, spread=DECAY / 10)
    build.vector(f"{block}.ssm_d", (heads, 1), mean=1.0)
    build.vector(f"{block}.ssm_norm.weight", (groups, inner // groups), mean=1.0)
    build.matrix(f"{block}.ssm_out", width, inner)


def granite_hybrid_layer(build: Builder, block: str) -> None:
    if build.of_layer("attention.head_count_kv", block):
        build.attention(block)
    else:
        mamba2_layer(build, block)
    build.gated_feed_forward(block)


def mamba_layer(build: Builder, block: str) -> None:
    width, inner = build.kind.width, build.setting("ssm.inner_size")
    rank, state = build.setting("ssm.time_step_rank"), build.setting("ssm.state_size")
    build.norm(f"{block}.attn_norm")
    build.matrix(f"{block}.ssm_in", 2 * inner, width)
    build.vector(f"{block}.ssm_conv1d.weight", (inner, build.setting("ssm.conv_kernel")), spread=0.5)
    build.vector(f"{block}.ssm_conv1d.bias", inner)
    build.matrix(f"{block}.ssm_x", rank + 2 * state, inner)
    build.matrix(f"{block}.ssm_dt", inner, rank, bias=True)
    build.vector(f"{block}.ssm_a", (inner, state), mean=-DECAY, spread=DECAY / 10)
    build.vector(f"{block}.ssm_d", inner, mean=1.0)
    build.matrix(f"{block}.ssm_out", width, inner, gain=0.05)


def latent_attention(build: Builder, block: str) -> None:
    kind = build.kind
    latent, rotated = build.setting("attention.kv_lora_rank"), build.setting("rope.dimension_count")
    is_split = bool(kind.metadata.get("attention.key_length_mla"))
    key = build.setting("attention.key_length_mla" if is_split else "attention.key_length")
    value = build.setting("attention.value_length_mla" if is_split else "attention.value_length")
    build.norm(f"{block}.attn_norm")
    if rank := kind.metadata.get("attention.q_lora_rank"):
        build.matrix(f"{block}.attn_q_a", rank, kind.width)
        build.norm(f"{block}.attn_q_a_norm", rank)
        build.matrix(f"{block}.attn_q_b", kind.heads * key, rank, gain=1.5)
    else:
        build.matrix(f"{block}.attn_q", kind.heads * key, kind.width, gain=1.5)
    build.matrix(f"{block}.attn_kv_a_mqa", latent + rotated, kind.width)
    build.norm(f"{block}.attn_kv_a_norm", latent)
    if is_split:
        build.matrix(f"{block}.attn_k_b", kind.heads, latent, key - rotated, gain=0.6)
        build.matrix(f"{block}.attn_v_b", kind.heads, value, latent)
    else:
        build.matrix(f"{block}.attn_kv_b", kind.heads * (key - rotated + value), latent)
    build.matrix(f"{block}.attn_output", kind.width, kind.heads * value)


def deepseek_feed_forward(build: Builder, block: str) -> None:
    if index_of(block) < build.setting("leading_dense_block_count"):
        build.gated_feed_forward(block)
    else:
        build.experts(block, shared=True)
        build.vector(f"{block}.exp_probs_b.bias", build.setting("expert_count"))


def deepseek2_layer(build: Builder, block: str) -> None:
    latent_attention(build, block)
    deepseek_feed_forward(build, block)


def kimi_delta_attention(build: Builder, block: str) -> None:
    width, heads, head = build.kind.width, build.kind.heads, build.setting("kda.head_dim")
    taps = build.setting("ssm.conv_kernel")
    build.norm(f"{block}.attn_norm")
    for name in "qkv":
        build.matrix(f"{block}.attn_{name}", heads * head, width)
        build.vector(f"{block}.ssm_conv1d_{name}.weight", (1, heads * head, 1, taps), spread=0.5)
    for name in "fg":
        build.matrix(f"{block}.ssm_{name}_a", head, width)
        build.matrix(f"{block}.ssm_{name}_b", heads * head, head)
    build.matrix(f"{block}.ssm_beta", heads, width)
    build.vector(f"{block}.ssm_a", (1, 1, heads, 1), mean=-DECAY, spread=DECAY / 10)
    build.vector(f"{block}.ssm_dt.bias", heads * head)
    build.norm(f"{block}.ssm_norm", head)
    build.matrix(f"{block}.attn_output", width, heads * head)


def kimi_linear_layer(build: Builder, block: str) -> None:
    if build.of_layer("attention.head_count_kv", block):
        latent_attention(build, block)
    else:
        kimi_delta_attention(build, block)
    deepseek_feed_forward(build, block)


def token_shift(build: Builder, name: str, count: int = 0) -> None:
    """The shares of the previous token in one input, or in `count` of them."""
    shape = (count, 1, 1, build.kind.width) if count else build.kind.width
    build.vector(f"{name}.weight", shape, mean=0.5, spread=0.2)


def rwkv6_time_mix(build: Builder, block: str, kv: int, bias: bool = False) -> None:
    width, mix = build.kind.width, f"{block}.time_mix"
    rank, decay_rank = build.setting("time_mix_extra_dim"), build.setting("time_decay_extra_dim")
    token_shift(build, f"{mix}_lerp_x")
    token_shift(build, f"{mix}_lerp_fused", 5)
    build.vector(f"{mix}_w1.weight", (5 * rank, width))
    build.vector(f"{mix}_w2.weight", (5, width, rank), spread=0.05)
    build.vector(f"{mix}_decay.weight", width, mean=math.log(DECAY), spread=2.0)
    build.vector(f"{mix}_decay_w1.weight", (decay_rank, width))
    build.vector(f"{mix}_decay_w2.weight", (width, decay_rank))
    for name, rows in {"key": kv, "value": kv, "receptance": width}.items():
        build.matrix(f"{mix}_{name}", rows, width, bias=bias)
    build.matrix(f"{mix}_gate", width, width)
    build.matrix(f"{mix}_output", width, width)


def rwkv_channel_mix(build: Builder, block: str) -> None:
    kind = build.kind
    for name in ("attn_norm", "attn_norm_2", "time_mix_ln"):
        build.norm(f"{block}.{name}", bias=True)
    token_shift(build, f"{block}.channel_mix_lerp_k")
    build.matrix(f"{block}.channel_mix_key", kind.hidden, kind.width)
    build.matrix(f"{block}.channel_mix_value", kind.width, kind.hidden)


def rwkv6_layer(build: Builder, block: str) -> None:
    width, head = build.kind.width, build.setting("wkv.head_size")
    rwkv6_time_mix(build, block, width)
    build.vector(f"{block}.time_mix_first.weight", (width // head, head), spread=1.0)
    rwkv_channel_mix(build, block)
    token_shift(build, f"{block}.channel_mix_lerp_r")
    build.matrix(f"{block}.channel_mix_receptance", width, width)


def rwkv6_qwen2_layer(build: Builder, block: str) -> None:
    build.norm(f"{block}.attn_norm")
    kv = build.setting("attention.head_count_kv") * build.setting("wkv.head_size")
    rwkv6_time_mix(build, block, kv, bias=True)
    build.gated_feed_forward(block)


def rwkv7_time_mix(build: Builder, block: str) -> None:
    width, mix = build.kind.width, f"{block}.time_mix"
    # The first layer mixes no values in, and the converter gives it a copy of the tensors for `a`.
    values = "value_residual_mix" if index_of(block) else "iclr"
    ranks = {"a": "iclr", "v": values, "g": "gate"}
    for name, key in ranks.items():
        if rank := build.setting(f"attention.{key}_lora_rank"):
            build.matrix(f"{mix}_{name}1", rank, width)
            build.matrix(f"{mix}_{name}2", width, rank)
    build.vector(f"{mix}_w1.weight", (build.setting("attention.decay_lora_rank"), width))
    build.vector(f"{mix}_w2.weight", (width, build.setting("attention.decay_lora_rank")))
    for name, mean in {
        "w0": math.log(DECAY),
        "a0": -3.0,
        "v0": 0.0,
        "k_k": 1.0,
        "k_a": 0.5,
        "r_k": 0.0,
    }.items():
        build.vector(f"{mix}_{name}.weight", width, mean=mean)
    token_shift(build, f"{mix}_lerp_fused", 6 if build.setting("attention.gate_lora_rank") else 5)
    for name in ("key", "value", "receptance", "output"):
        build.matrix(f"{mix}_{name}", width, width, gain=0.3)


def rwkv7_layer(build: Builder, block: str) -> None:
    rwkv7_time_mix(build, block)
    rwkv_channel_mix(build, block)


def arwkv7_layer(build: Builder, block: str) -> None:
    build.norm(f"{block}.attn_norm")
    rwkv7_time_mix(build, block)
    build.gated_feed_forward(block)
