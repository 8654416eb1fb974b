"""Tiny projectors with random weights, the models that they belong to, and pictures to show them."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import gguf
import numpy as np
import tiny_layers as layers
from gguf import GGMLQuantizationType as Weights
from PIL import Image
from tiny_layers import Builder
from tiny_models import CHATML, KINDS, Chat, Kind

WIDTH = 64  # Of the vision tower.
PATCH = 4


def tower(build: Builder, patches: int, fused: bool = False) -> None:
    build.writer.add_tensor(
        "v.patch_embd.weight", build.random.normal(0, 0.2, (WIDTH, 3, PATCH, PATCH)).astype(np.float16)
    )
    build.vector("v.patch_embd.bias", WIDTH)
    build.vector("v.position_embd.weight", (patches, WIDTH), spread=0.5)
    for block in ("v.blk.0", "v.blk.1"):
        for name, rows in ({"qkv": 3 * WIDTH} if fused else dict.fromkeys("qkv", WIDTH)).items():
            build.matrix(f"{block}.attn_{name}", rows, WIDTH, bias=True)
        build.matrix(f"{block}.attn_out", WIDTH, WIDTH, bias=True)
        build.norm(f"{block}.ln1", WIDTH, bias=True)
        build.norm(f"{block}.ln2", WIDTH, bias=True)
        build.matrix(f"{block}.ffn_up", 2 * WIDTH, WIDTH, bias=True)
        build.matrix(f"{block}.ffn_down", WIDTH, 2 * WIDTH, bias=True)
    build.norm("v.post_ln", WIDTH, bias=True)


def gemma3(build: Builder) -> None:
    tower(build, 32 * 32)
    build.norm("mm.soft_emb_norm", WIDTH)
    build.matrix("mm.input_projection", WIDTH, build.kind.width, gain=4.0)


def idefics3(build: Builder) -> None:
    tower(build, 8 * 8)
    build.matrix("mm.model.fc", build.kind.width, 4 * WIDTH, gain=0.5)


def llava(build: Builder) -> None:
    build.vector("v.class_embd", WIDTH)
    tower(build, 8 * 8 + 1)
    build.matrix("mm.0", build.kind.width, WIDTH, bias=True)
    build.matrix("mm.2", build.kind.width, build.kind.width, bias=True)


def qwen3vl(build: Builder) -> None:
    tower(build, 8 * 8, fused=True)
    build.writer.add_tensor(
        "v.patch_embd.weight.1", build.random.normal(0, 0.2, (WIDTH, 3, PATCH, PATCH)).astype(np.float16)
    )
    build.matrix("mm.0", WIDTH, 4 * WIDTH, bias=True)
    build.matrix("mm.2", build.kind.width, WIDTH, bias=True)
    # These rows join the model's after its first layers.
    for layer in range(build.kind.metadata.get("n_deepstack_layers", 0)):
        build.norm(f"v.deepstack.{layer}.norm", 4 * WIDTH, bias=True)
        build.matrix(f"v.deepstack.{layer}.fc1", WIDTH, 4 * WIDTH, bias=True)
        build.matrix(f"v.deepstack.{layer}.fc2", build.kind.width, WIDTH, bias=True)


@dataclass(frozen=True)
class Vision:
    model: Kind
    projector: str
    tensors: Callable[[Builder], None]
    metadata: dict = field(default_factory=dict)  # Keys under "clip.vision".


def seeing(kind: Kind, *markers: str) -> Kind:
    return replace(kind, weights=Weights.F32, chat=Chat(CHATML.template, CHATML.markers + markers))


QWEN_MARKERS = ("<|vision_start|>", "<|vision_end|>")
QWEN3VL = Kind(
    "qwen3vl",
    layers.qwen3_layer,
    "qwen2",
    add_bos=False,
    metadata={"rope.dimension_sections": [6, 5, 5, 0], "n_deepstack_layers": 1},
)

VISIONS = {
    # 256 rows that see each other, on a model with a window.
    "gemma3": Vision(
        seeing(KINDS["gemma3"], "<start_of_image>", "<end_of_image>"),
        "gemma3",
        gemma3,
        {"image_size": 128, "projector.scale_factor": 2},
    ),
    # A row for each 8 by 8 pixels, placed on a grid by M-RoPE.
    "qwen3vl": Vision(seeing(QWEN3VL, *QWEN_MARKERS), "qwen3vl_merger", qwen3vl),
    # The same on a hybrid.
    "qwen35": Vision(seeing(KINDS["qwen35"], *QWEN_MARKERS), "qwen3vl_merger", qwen3vl),
    # Several tiles of 16 rows, with tokens between them.
    "idefics3": Vision(
        seeing(KINDS["llama-bpe"], "<fake_token_around_image>", "<global-img>"),
        "idefics3",
        idefics3,
        {"preproc_image_size": 64, "projector.scale_factor": 2},
    ),
    # 64 rows, with no token around them.
    "llava": Vision(seeing(KINDS["llama"]), "mlp", llava),
}


def write(path: Path, vision: Vision, seed: int = 0) -> Path:
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_string("clip.projector_type", vision.projector)
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    writer.add_array("clip.vision.image_mean", [0.5] * 3)
    writer.add_array("clip.vision.image_std", [0.5] * 3)
    sizes = {
        "image_size": 32,
        "patch_size": PATCH,
        "embedding_length": WIDTH,
        "feed_forward_length": 2 * WIDTH,
        "block_count": 2,
        "attention.head_count": 2,
        "projection_dim": vision.model.width,
    }
    for key, value in (sizes | vision.metadata).items():
        writer.add_uint32(f"clip.vision.{key}", value)
    vision.tensors(Builder(writer, vision.model, seed, 0))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def picture(seed: int = 0, size: tuple[int, int] = (96, 64), form: str = "PNG") -> bytes:
    """An image file of coloured blocks."""
    blocks = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST).save(file, form)
    return file.getvalue()


def encoded(file: bytes) -> str:
    return base64.b64encode(file).decode()


def data_url(file: bytes) -> str:
    return f"data:image/png;base64,{encoded(file)}"


def showing(*parts: str | bytes) -> dict:
    """A prompt for /completion, of texts and image files."""
    return {
        "prompt_string": "".join(part if isinstance(part, str) else "<__media__>" for part in parts),
        "multimodal_data": [encoded(part) for part in parts if isinstance(part, bytes)],
    }


def encodes(server) -> int:
    """How often the server has run its image encoder."""
    return int(server.metric("reprise_image_encodes_total"))
