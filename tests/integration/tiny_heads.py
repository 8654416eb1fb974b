"""A tiny Qwen3.5 with a multi-token prediction (MTP) head that is often right, if it is fed correctly.

A random head is almost never right, so this one is built to repeat what the model will do. The hidden state
has three parts: a code for its token, the code for the token before, and the rest. The model's first layer
copies the earlier token's code, and its second is random attention over both codes. The head takes one code
from its token and the other from the hidden state, and then has the same attention layer. So it needs the
right hidden state and the right KV for every token. It is sometimes wrong, as it lacks the model's recurrent
state.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import gguf
import numpy as np
import tiny_models
from tiny_models import Weights
from tiny_projectors import VISIONS

Tensors = dict[str, np.ndarray]
Part = Literal["all", "model", "head"]

PLAIN = replace(VISIONS["qwen35"].model, weights=Weights.F32)
HEAD = f"blk.{PLAIN.layers}"

# The converter counts the head among the blocks, in a file of its own too.
WITH_HEAD = replace(PLAIN, layers=PLAIN.layers + 1, metadata=PLAIN.metadata | {"nextn_predict_layers": 1})

CODE = 32
TOKEN, PREVIOUS, REST = slice(0, CODE), slice(CODE, 2 * CODE), slice(2 * CODE, PLAIN.width)

# A code is of ones and minus ones, and so is this much longer once the embedding is normalized.
EMBEDDING_GAIN = (PLAIN.width / CODE) ** 0.5


def copy_previous_token(model: Tensors) -> None:
    """Makes the first head of the delta net write the previous token's code. The second stays random."""
    size = PLAIN.metadata["ssm.state_size"]
    values = slice(2 * size, 3 * size)
    mix, taps = model["blk.0.attn_qkv.weight"], model["blk.0.ssm_conv1d.weight"]
    # A code starts with a one, which serves as a bias. With a constant key and a rate of 1, each value
    # replaces the last.
    for rows in (mix[: 2 * size], model["blk.0.attn_gate.weight"][:size], model["blk.0.ssm_beta.weight"][:1]):
        rows[:] = 0
        rows[:, 0] = 10 / EMBEDDING_GAIN
    taps[: 2 * size] = [0, 0, 0, 1]
    # SiLU passes only positive values, so each sign has channels of its own.
    signs = np.vstack([np.eye(CODE), -np.eye(CODE)])
    mix[values] = 0
    mix[values, TOKEN] = 10 * signs
    taps[values] = [0, 0, 1, 0]
    out = model["blk.0.ssm_out.weight"]
    out[:, :size] = 0
    out[PREVIOUS, :size] = signs.T / (10 * 2**0.5)


def build_model(model: Tensors, seed: int) -> None:
    for name, tensor in model.items():
        if name.endswith("norm.weight"):
            tensor[:] = 2 if "attn_q" in name else 1  # Sharp attention depends on every cell.
    embeddings = model["token_embd.weight"]
    embeddings[:] = 0
    embeddings[:, TOKEN] = np.random.default_rng(seed).choice([-1, 1], (len(embeddings), CODE))
    embeddings[:, 0] = 1
    for name, gain in {"0.ssm_out": 0.1, "0.ffn_down": 0.05, "1.attn_output": 3, "1.ffn_down": 0.5}.items():
        model[f"blk.{name}.weight"][: REST.start] = 0
        model[f"blk.{name}.weight"][REST] *= gain
    copy_previous_token(model)


def build_head(model: Tensors) -> Tensors:
    head = {
        name.replace("blk.1", HEAD): tensor for name, tensor in model.items() if name.startswith("blk.1.")
    }
    of_token, of_state = np.zeros((2, PLAIN.width, PLAIN.width), np.float32)
    of_token[TOKEN, TOKEN] = np.eye(CODE) / EMBEDDING_GAIN
    of_state[PREVIOUS, TOKEN] = np.eye(CODE)
    head[f"{HEAD}.nextn.eh_proj.weight"] = np.hstack([of_token, of_state])
    for norm in ("enorm", "hnorm", "shared_head_norm"):
        head[f"{HEAD}.nextn.{norm}.weight"] = np.ones(PLAIN.width, np.float32)
    return head


def write(path: Path, part: Part = "all", seed: int = 0) -> Path:
    """Writes the model with its head, or either alone, as the converter does with --no-mtp and --mtp."""
    random = gguf.GGUFReader(tiny_models.write(path, PLAIN, seed))
    model = {tensor.name: np.array(tensor.data) for tensor in random.tensors}
    build_model(model, seed)
    tensors = {
        name: tensor for name, tensor in model.items() if part != "head" or not name.startswith("blk.")
    }
    if part != "model":
        tensors |= build_head(model)

    kind = PLAIN if part == "model" else WITH_HEAD
    writer = gguf.GGUFWriter(path, kind.architecture)
    tiny_models.add_metadata(writer, kind)
    tiny_models.add_vocabulary(writer, kind)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
