"""Random LoRA adapters and control vectors for a tiny model."""

from pathlib import Path

import gguf
import numpy as np

# The matrices that adapters are trained for, and the embeddings, which take theirs the other way round.
ADAPTED = (
    "attn_q",
    "attn_v",
    "attn_qkv",
    "attn_output",
    "ffn_up",
    "ffn_up_exps",
    "ssm_out",
    "in_proj",
    "output",
)
EMBEDDINGS = "token_embd.weight"


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def updates(model: Path, seed: int, rank: int = 8) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For some of the model's matrices, the factors B and A of what is added to each."""
    random = np.random.default_rng(seed)
    tensors = {
        tensor.name: tuple(map(int, reversed(tensor.shape))) for tensor in gguf.GGUFReader(model).tensors
    }
    is_tied = "output.weight" not in tensors
    made = {}
    for name, shape in tensors.items():
        if name.endswith(tuple(f"{part}.weight" for part in ADAPTED)) or (name == EMBEDDINGS and not is_tied):
            *experts, rows, columns = shape
            b = random.normal(0, 0.3 * rank**-0.5, (*experts, rows, rank))
            a = random.normal(0, columns**-0.5, (*experts, rank, columns))
            made[name] = b.astype(np.float16), a.astype(np.float16)
    return made


def write_lora(path: Path, model: Path, seed: int = 1, rank: int = 8, alpha: float = 0, **metadata) -> Path:
    architecture = gguf.GGUFReader(model).fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    if alpha:
        writer.add_float32("adapter.lora.alpha", alpha)
    for key, value in metadata.items():
        writer.add_string(f"adapter.lora.{key}", value)
    for name, (b, a) in updates(model, seed, rank).items():
        if name == EMBEDDINGS:
            a, b = b, a.T.copy()
        writer.add_tensor(f"{name}.lora_a", a)
        writer.add_tensor(f"{name}.lora_b", b)
    finish(writer)
    return path


def write_merged(path: Path, model: Path, scales: dict[int, float]) -> Path:
    """A copy of an F32 model, with the adapters of these seeds added to its weights."""
    path.write_bytes(model.read_bytes())
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(path, "r+").tensors}
    for seed, scale in scales.items():
        for name, (b, a) in updates(model, seed).items():
            tensors[name] += scale * (b.astype(np.float32) @ a.astype(np.float32))
    return path


def write_control_vector(
    path: Path, layers=(1, 2), width: int = 128, seed: int = 1, gain: float = 1.0
) -> Path:
    writer = gguf.GGUFWriter(path, "controlvector")
    for layer in layers:
        direction = np.random.default_rng((seed, layer)).normal(0, 0.5, width).astype(np.float32)
        writer.add_tensor(f"direction.{layer}", direction * np.float32(gain))
    finish(writer)
    return path
