"""A model that wants to say given texts, while the server's own grammar stays in force.

Its one layer is a lookup table. Attention finds the cue in the prompt that chooses a reply, and the
feed-forward network has a unit for each step of each reply, which maps the last token to the next.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import gguf
import numpy as np
from gguf import TokenType
from tiny_models import CHATML, Chat, Kind, add_metadata

HEAD = 32
END = "</s>"

# Byte-level BPE spells the bytes that do not print with the characters from U+0100 on.
UNPRINTED = bytes([*range(33), *range(127, 161), 173])
SPELLING = {byte: chr(256 + place) for place, byte in enumerate(UNPRINTED)}

Reply = str | Sequence[str]


def spelled(text: bytes) -> str:
    return text.decode("latin-1").translate(SPELLING)


def padded(size: int) -> int:
    return math.ceil(size / 64) * 64


def write(
    path: Path,
    reply: Reply = "Done.",
    cued: Mapping[str, Reply] | None = None,
    chat: Chat = CHATML,
    context: int = 1 << 18,
) -> Path:
    """Writes a model that says `reply`, and ends.

    If the prompt holds keys of `cued`, it says the reply of the last of those keys, in the order of `cued`.
    A key is found wherever it stands, unless it has brackets like a marker.

    A reply is one token, or a list of tokens that all differ. The prompt's last token should not be among
    them, or the reply goes on from there. `chat.markers` become control tokens, which a reply may list.
    Other text in a prompt takes a token for each byte. Where the grammar bars the next token, the model
    ends as soon as it may.
    """
    cued = cued or {}
    replies = [[each] if isinstance(each, str) else list(each) for each in (reply, *cued.values())]
    assert all(len(set(pieces)) == len(pieces) for pieces in replies), "a reply repeats a token"

    types = dict.fromkeys(["<unk>", "<s>", END, *chat.markers], TokenType.CONTROL)
    types |= dict.fromkeys(cued, TokenType.USER_DEFINED)
    replies = [[piece if piece in types else spelled(piece.encode()) for piece in each] for each in replies]
    merged = spelled(b"\0\0")  # llama.cpp wants one merge.
    for token in itertools.chain(spelled(bytes(range(256))), [merged], *replies):
        types.setdefault(token, TokenType.NORMAL)
    ids = {token: number for number, token in enumerate(types)}

    # The residual stream has a constant, and three one-hot fields: this token, the reply, the next token.
    known = list(dict.fromkeys(itertools.chain(cued, *replies)))
    constant, other = 0, 1
    places = itertools.count(2)
    this = {token: next(places) for token in known}
    chosen = [next(places) for _ in replies]
    following = {token: next(places) for token in known}
    width, heads = padded(next(places)), math.ceil(len(replies) / HEAD)
    hidden = padded(sum(map(len, replies)))

    def zeros(rows: int, columns: int = width) -> np.ndarray:
        return np.zeros((rows, columns), np.float32)

    embeddings, output = zeros(len(ids)), zeros(len(ids))
    for token, number in ids.items():
        embeddings[number, [constant, this.get(token, other)]] = 1
    output[ids[END], constant] = 20
    for token, place in following.items():
        output[ids[token], place] = 40

    # Scores use the last dimension of each head, which RoPE does not turn with so large a base.
    q, k, v, out = zeros(heads * HEAD), zeros(heads * HEAD), zeros(heads * HEAD), zeros(width, heads * HEAD)
    q[HEAD - 1 :: HEAD, constant] = 30 * math.sqrt(HEAD)
    v[0, constant] = 1
    out[chosen, range(len(chosen))] = 1
    for rank, cue in enumerate(cued, 1):
        k[HEAD - 1 :: HEAD, this[cue]] = rank
        v[[0, rank], this[cue]] = -1, 1

    gate, up, down = zeros(hidden), zeros(hidden), zeros(width, hidden)
    units = itertools.count()
    for place, pieces in zip(chosen, replies, strict=True):
        for last, piece in itertools.pairwise([None, *pieces]):
            unit = next(units)
            if last is None:
                gate[unit, constant] = 10
                gate[unit, [this[each] for each in pieces]] = -10
            else:
                gate[unit, this[last]] = 10
            up[unit, place], down[following[piece], unit] = 1, 0.1

    writer = gguf.GGUFWriter(path, "llama")
    shape = {"width": width, "heads": heads, "kv_heads": heads, "head_size": HEAD, "hidden": hidden}
    settings = {"rope.freq_base": 1e20, "attention.layer_norm_rms_epsilon": 1e-9}
    add_metadata(writer, Kind("llama", None, layers=1, context=context, metadata=settings, **shape))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(list(types))
    writer.add_token_types(list(types.values()))
    writer.add_token_merges([" ".join(merged)])
    writer.add_bos_token_id(ids["<s>"])
    writer.add_eos_token_id(ids[END])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat.template)

    # Each norm is scaled to leave a vector with so many ones as it is.
    for name, ones in {"blk.0.attn_norm": 2, "blk.0.ffn_norm": 3, "output_norm": 4}.items():
        writer.add_tensor(f"{name}.weight", np.full(width, math.sqrt(ones / width), np.float32))
    matrices = {"attn_q": q, "attn_k": k, "attn_v": v, "attn_output": out}
    for name, matrix in (matrices | {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}).items():
        writer.add_tensor(f"blk.0.{name}.weight", matrix)
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output.weight", output)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
