"""A tiny Llama and a tiny SmolVLM with random weights, in the files that transformers saves."""

import json
import struct
from pathlib import Path

import numpy as np
from tiny_models import CHATML

# Byte-level BPE spells a newline as Ċ and a space as Ġ.
TOKENS = [*map(chr, range(33, 127)), "Ċ", "Ġ", "Ġa"]
WIDTH, HIDDEN, LAYERS = 256, 64, 2

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": len(TOKENS) + len(CHATML.markers),
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {token: id for id, token in enumerate(TOKENS)}, "merges": ["Ġ a"]},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "added_tokens": [
        {"id": id, "content": marker, "special": True}
        for id, marker in enumerate(CHATML.markers, len(TOKENS))
    ],
}
LAYER_SHAPES = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (WIDTH // 2, WIDTH),
    "self_attn.v_proj": (WIDTH // 2, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}


def tensors(seed: int = 0) -> dict[str, np.ndarray]:
    shapes = {"model.embed_tokens": (CONFIG["vocab_size"], WIDTH), "model.norm": (WIDTH,)}
    shapes |= {
        f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in LAYER_SHAPES.items()
    }
    random = np.random.default_rng(seed)
    return {
        f"{name}.weight": random.normal(len(shape) == 1, 0.1, shape).astype(np.float16)
        for name, shape in shapes.items()
    }


def safetensors(weights: dict[str, np.ndarray]) -> bytes:
    header, data = {}, b""
    for name, values in weights.items():
        extent = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": "F16", "shape": values.shape, "data_offsets": extent}
        data += values.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def files(weights: dict | None = None, *, shards=1, config=None, tokenizer=None) -> dict[str, bytes]:
    """A checkpoint's files by name. `config` and `tokenizer` replace fields of the usual ones."""
    weights = weights or tensors()
    texts = {
        "config.json": CONFIG | (config or {}),
        "tokenizer.json": TOKENIZER | (tokenizer or {}),
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": CHATML.template},
    }
    homes = dict.fromkeys(weights, "model.safetensors")
    if shards > 1:
        homes = {
            name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)
        }
        texts["model.safetensors.index.json"] = {"weight_map": homes}
    return {name: json.dumps(value).encode() for name, value in texts.items()} | {
        file: safetensors({name: weights[name] for name in weights if homes[name] == file})
        for file in sorted(set(homes.values()))
    }


TILE, PATCH, VISION_WIDTH, ROWS_PER_TILE = 32, 4, 64, 16
VISION_MARKERS = ["<fake_token_around_image>", "<global-img>", "<image>"]
# Like SmolVLM's, it takes only lists of blocks, and writes no space before an image.
VISION_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}{{ ':' if m.content[0].type == 'image' else ': ' }}"
    "{% for block in m.content %}{{ '<image>' if block.type == 'image' else block.text }}{% endfor %}"
    "<|im_end|>{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)


def vision_tensors(vocabulary: int) -> dict[str, np.ndarray]:
    width, layer = VISION_WIDTH, "encoder.layers.0"
    biased = {
        "embeddings.patch_embedding": (width, 3, PATCH, PATCH),
        f"{layer}.mlp.fc1": (2 * width, width),
        f"{layer}.mlp.fc2": (width, 2 * width),
        **{f"{layer}.self_attn.{part}_proj": (width, width) for part in ("q", "k", "v", "out")},
        **dict.fromkeys([f"{layer}.layer_norm1", f"{layer}.layer_norm2", "post_layernorm"], (width,)),
    }
    shapes = {
        **{f"model.vision_model.{name}.weight": shape for name, shape in biased.items()},
        **{f"model.vision_model.{name}.bias": shape[:1] for name, shape in biased.items()},
        "model.vision_model.embeddings.position_embedding.weight": ((TILE // PATCH) ** 2, width),
        "model.connector.modality_projection.proj.weight": (WIDTH, 4 * width),
        "model.text_model.embed_tokens.weight": (vocabulary, WIDTH),
        "lm_head.weight": (vocabulary, WIDTH),
    }
    random = np.random.default_rng(1)
    return {name.replace("model.", "model.text_model."): values for name, values in tensors().items()} | {
        name: random.normal("norm" in name, 0.1, shape).astype(np.float16) for name, shape in shapes.items()
    }


def vision_files(preprocessor: dict | None = None) -> dict[str, bytes]:
    """The files of a SmolVLM that cuts a picture into at most 2 by 2 tiles."""
    markers = [*CHATML.markers, *VISION_MARKERS]
    added = [{"id": id, "content": marker, "special": True} for id, marker in enumerate(markers, len(TOKENS))]
    vocabulary = len(TOKENS) + len(markers)
    sizes = {"hidden_size": VISION_WIDTH, "intermediate_size": 2 * VISION_WIDTH, "num_hidden_layers": 1}
    texts = {
        "config.json": {
            "model_type": "idefics3",
            "text_config": CONFIG | {"vocab_size": vocabulary, "tie_word_embeddings": False},
            "vision_config": sizes | {"num_attention_heads": 2, "image_size": TILE, "patch_size": PATCH},
        },
        "preprocessor_config.json": {
            "size": {"longest_edge": 2 * TILE},
            "max_image_size": {"longest_edge": TILE},
            **(preprocessor or {}),
        },
        "chat_template.json": {"chat_template": VISION_TEMPLATE},
    }
    usual = files(vision_tensors(vocabulary), tokenizer={"added_tokens": added})
    return usual | {name: json.dumps(value).encode() for name, value in texts.items()}


def write(folder: Path, contents: dict[str, bytes]) -> Path:
    folder.mkdir(exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return folder
