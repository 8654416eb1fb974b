"""Tiny encoders with random weights: a BERT as transformers saves it, and its relatives as GGUF files."""

import json
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import tiny_layers as layers
from tiny_checkpoints import safetensors
from tiny_layers import Builder
from tiny_models import WORDS, Chat, Kind, add_metadata, add_vocabulary

MEAN, RANK = 1, 4

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", "sep", "##s", *WORDS]
WIDTH, HIDDEN, HEADS, LAYERS, POSITIONS = 64, 96, 2, 2, 600

CONFIG = {
    "architectures": ["BertModel"],
    "model_type": "bert",
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "max_position_embeddings": POSITIONS,
    "vocab_size": len(TOKENS),
}
TOKENIZER = {
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "vocab": {token: id for id, token in enumerate(TOKENS)},
    },
    "normalizer": {"type": "BertNormalizer", "lowercase": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "added_tokens": [{"id": id, "content": token, "special": True} for id, token in enumerate(TOKENS[:5])],
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [
            {"SpecialToken": {"id": "[CLS]"}},
            {"Sequence": {"id": "A"}},
            {"SpecialToken": {"id": "[SEP]"}},
        ],
        "special_tokens": {"[CLS]": {"ids": [2]}, "[SEP]": {"ids": [3]}},
    },
}
MODULES = [
    {"path": "", "type": "sentence_transformers.models.Transformer"},
    {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
]


def bert_weights() -> dict[str, np.ndarray]:
    """With a classifier, under the names that a bare BertModel has."""
    tables = {"word": len(TOKENS), "position": POSITIONS, "token_type": 2}
    shapes = {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH), "classifier": (1, WIDTH)}
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        shapes |= {
            f"{layer}.attention.{part}": (WIDTH, WIDTH)
            for part in ("self.query", "self.key", "self.value", "output.dense")
        }
        shapes |= {f"{layer}.intermediate.dense": (HIDDEN, WIDTH), f"{layer}.output.dense": (WIDTH, HIDDEN)}
        shapes |= {f"{layer}.attention.output.LayerNorm": (WIDTH,), f"{layer}.output.LayerNorm": (WIDTH,)}
    random = np.random.default_rng(0)
    weights = {
        f"embeddings.{name}_embeddings.weight": random.normal(0, 1, (rows, WIDTH))
        for name, rows in tables.items()
    }
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.15, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return {name: values.astype(np.float16) for name, values in weights.items()}


def write_bert(
    folder: Path, classifies=False, rename=str, replaced: dict | None = None, tokens=TOKENS
) -> Path:
    """A sentence-transformers model, or a cross-encoder. `replaced` gives other JSON files by name."""
    weights = bert_weights()
    table = "embeddings.word_embeddings.weight"
    weights[table] = np.resize(weights[table], (len(tokens), WIDTH))
    model = TOKENIZER["model"] | {"vocab": {token: id for id, token in enumerate(tokens)}}
    texts = {
        "config.json": CONFIG | {"vocab_size": len(tokens)},
        "tokenizer.json": TOKENIZER | {"model": model},
    }
    if classifies:
        weights = {name if "classifier" in name else f"bert.{name}": value for name, value in weights.items()}
        texts["config.json"] |= {
            "architectures": ["BertForSequenceClassification"],
            "id2label": {"0": "fit"},
        }
    else:
        weights = {name: value for name, value in weights.items() if "classifier" not in name}
        texts |= {
            "modules.json": MODULES,
            "1_Pooling/config.json": {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
        }
    (folder / "1_Pooling").mkdir(parents=True)
    for name, value in (texts | (replaced or {})).items():
        (folder / name).write_text(json.dumps(value))
    (folder / "model.safetensors").write_bytes(
        safetensors({rename(name): value for name, value in weights.items()})
    )
    return folder


class PlainBert:
    """What the checkpoint should compute, in doubles."""

    def __init__(self):
        self.weights = {name: values.astype(np.float64) for name, values in bert_weights().items()}

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def attention(self, name: str, x: np.ndarray) -> np.ndarray:
        q, k, v = (
            self.linear(f"{name}.{part}", x).reshape(len(x), HEADS, -1) for part in ("query", "key", "value")
        )
        weights = np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(WIDTH / HEADS))
        return np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v).reshape(x.shape)

    def states(self, first: list[str], second: list[str] | None = None) -> np.ndarray:
        parts = [["[CLS]", *first, "[SEP]"], [] if second is None else [*second, "[SEP]"]]
        rows = {
            "word": [TOKENS.index(token) for part in parts for token in part],
            "position": range(sum(map(len, parts))),
            "token_type": [index for index, part in enumerate(parts) for _ in part],
        }
        x = self.norm(
            "embeddings",
            sum(self.weights[f"embeddings.{name}_embeddings.weight"][ids] for name, ids in rows.items()),
        )
        for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
            mixed = self.linear(
                f"{layer}.attention.output.dense", self.attention(f"{layer}.attention.self", x)
            )
            x = self.norm(f"{layer}.attention.output", x + mixed)
            up = self.linear(f"{layer}.intermediate.dense", x)
            up *= (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3))) / 2
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", up))
        return x

    def score(self, query: list[str], document: list[str]) -> float:
        return self.linear(
            "classifier", np.tanh(self.linear("pooler.dense", self.states(query, document)[0]))
        )[0]


def post_norm_layer(build: Builder, block: str) -> None:
    """Nomic's and Jina's."""
    width, hidden = build.kind.width, build.kind.hidden
    for name in ("q", "k", "v", "output"):
        build.matrix(f"{block}.attn_{name}", width, width, gain=1.5, bias=True)
    build.norm(f"{block}.attn_output_norm", bias=True)
    build.matrix(f"{block}.ffn_gate", hidden, width)
    build.matrix(f"{block}.ffn_up", hidden, width)
    build.matrix(f"{block}.ffn_down", width, hidden, bias=True)
    build.norm(f"{block}.layer_output_norm", bias=True)


def nomic_ends(build: Builder) -> None:
    build.vector("token_types.weight", (2, build.kind.width))
    build.norm("token_embd_norm", bias=True)


def jina_ends(build: Builder) -> None:
    nomic_ends(build)
    build.matrix("cls", 1, build.kind.width, bias=True)


def modern_layer(build: Builder, block: str) -> None:
    build.attention(block, fused=True)
    build.gated_feed_forward(block, fused=True)


def modern_ends(build: Builder) -> None:
    for name in ("token_embd_norm", "output_norm", "cls.norm"):
        build.norm(name)
    build.matrix("cls", build.kind.width, build.kind.width)
    build.matrix("cls.output", 1, build.kind.width, bias=True)


def gemma_ends(build: Builder) -> None:
    build.norm("output_norm")
    build.matrix("dense_2", 64, build.kind.width)
    build.matrix("dense_3", build.kind.width, 64)


def qwen3_ends(build: Builder) -> None:
    build.norm("output_norm")
    build.matrix("cls.output", 2, build.kind.width)


ENCODER = {"attention.layer_norm_epsilon": 1e-5, "pooling_type": MEAN}
WINDOWS = {"attention.sliding_window": 40, "attention.sliding_window_pattern": 2}
NOMIC = Kind("nomic-bert", post_norm_layer, chat=Chat("", ()), kv_heads=4, extra=nomic_ends, metadata=ENCODER)

# Between them they have RoPE, ALiBi, windows on both sides, and layers that follow the pooling.
RELATIVES = {
    "nomic": NOMIC,
    "jina": replace(NOMIC, architecture="jina-bert-v2", extra=jina_ends),
    "modern": replace(
        NOMIC, architecture="modern-bert", layer=modern_layer, extra=modern_ends, metadata=ENCODER | WINDOWS
    ),
    "gemma": Kind(
        "gemma-embedding",
        layers.gemma3_layer,
        extra=gemma_ends,
        metadata=WINDOWS
        | {
            "pooling_type": MEAN,
            "dense_2_feat_in": 128,
            "dense_2_feat_out": 64,
            "dense_3_feat_in": 64,
            "dense_3_feat_out": 128,
        },
    ),
}
QWEN3_RERANKER = Kind(
    "qwen3",
    layers.qwen3_layer,
    "qwen2",
    add_bos=False,
    extra=qwen3_ends,
    metadata={"pooling_type": RANK, "classifier.output_labels": ["yes", "no"]},
)
RERANK_TEMPLATE = "<|im_start|>{query} and{document}<|im_end|>"


def write(path: Path, kind: Kind) -> Path:
    """Writes a model that has no output matrix."""
    writer = gguf.GGUFWriter(path, kind.architecture)
    add_metadata(writer, kind)
    if "bert" in kind.architecture:
        writer.add_causal_attention(False)
    tokens = add_vocabulary(writer, kind)
    writer.add_token_type_count(2)
    if kind is QWEN3_RERANKER:
        writer.add_string("tokenizer.chat_template.rerank", RERANK_TEMPLATE)
    build = Builder(writer, kind, 0, len(tokens))
    build.matrix("token_embd", len(tokens), kind.width, gain=4.0)
    for layer in range(kind.layers):
        kind.layer(build, f"blk.{layer}")
    kind.extra(build)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
