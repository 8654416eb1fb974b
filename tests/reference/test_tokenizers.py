"""An import's tokens equal those that `tokenizers` gives for its tokenizer.json. The weights are made up."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from texts import SCRIPTS, TEXTS, code_points, mixtures
from tiny_tokenizers import TOKENIZERS, tiktoken_split
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

WIDTH = 32
UNCASED = "sentence-transformers/all-MiniLM-L6-v2"
CASED = "google-bert/bert-base-multilingual-cased"
UNIGRAM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REPOSITORIES = [UNCASED, CASED, UNIGRAM, "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]

ADDED = [
    AddedToken("<left>", lstrip=True, special=True),
    AddedToken("<right>", rstrip=True, special=True),
    AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
    AddedToken("<Norm>", special=True, normalized=True),
    AddedToken("Cafe\u0301s", normalized=True),
    AddedToken("wrd", single_word=True, normalized=False),
    AddedToken("<left>r", normalized=False),
    AddedToken("   ", normalized=False),
]


def download(repository: str) -> Path:
    try:
        return Path(hf_hub_download(repository, "tokenizer.json"))
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded: {error}")


def llama_shapes(size: int) -> dict[str, tuple]:
    matrices = [f"self_attn.{name}" for name in "qkvo"] + [f"mlp.{name}" for name in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shapes = {f"model.layers.0.{name}_proj.weight": (WIDTH, WIDTH) for name in matrices}
    return (
        shapes
        | {f"model.{name}.weight": (WIDTH,) for name in norms}
        | {"model.embed_tokens.weight": (size, WIDTH)}
    )


def bert_shapes(size: int) -> dict[str, tuple]:
    matrices = [f"attention.self.{name}" for name in ("query", "key", "value")]
    matrices += ["attention.output.dense", "intermediate.dense", "output.dense"]
    shapes = {f"encoder.layer.0.{name}": (WIDTH, WIDTH) for name in matrices}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes[f"{name}.LayerNorm"] = (WIDTH,)
    tables = {"word": size, "position": 512, "token_type": 2}
    return (
        {f"{name}.weight": shape for name, shape in shapes.items()}
        | {f"{name}.bias": (WIDTH,) for name in shapes}
        | {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()}
    )


class Comparison:
    """A server on the import of a tokenizer.json, and `tokenizers` on the same file."""

    def __init__(self, serve, folder: Path, source: str):
        self.reference = Tokenizer.from_str(source)
        self.reference.no_truncation()
        self.reference.no_padding()
        size = self.reference.get_vocab_size()
        is_llama = isinstance(self.reference.model, models.BPE)
        config = {"model_type": "llama" if is_llama else "bert", "vocab_size": size, "eos_token_id": 0}
        config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "tie_word_embeddings": True}
        config |= {"num_hidden_layers": 1, "num_attention_heads": 1}
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer.json").write_text(source)
        shapes = llama_shapes(size) if is_llama else bert_shapes(size)
        save_file(
            {name: np.full(shape, 0.1, np.float16) for name, shape in shapes.items()},
            folder / "model.safetensors",
        )
        self.server = serve("-m", f"{folder}:F16", *([] if is_llama else ["--embeddings"]))

    def check(self, text: str) -> None:
        assert self.server.tokenize(text, add_special=True) == self.reference.encode(text).ids, ascii(text)

    def check_mixtures(self) -> None:
        added = [token.content for token in self.reference.get_added_tokens_decoder().values()]
        for text in [*TEXTS, *SCRIPTS, *mixtures([*added, "cafés", "<norm>"], 300)]:
            self.check(text)
        self.server.stop()

    def check_code_points(self, pattern: str) -> None:
        """Tries each code point in the place of the {0} in `pattern`."""
        texts = [pattern.format(character) for character in code_points()]
        for start in range(0, len(texts), 4096):
            batch = texts[start : start + 4096]
            if (
                self.server.tokenize("".join(batch), add_special=True)
                != self.reference.encode("".join(batch)).ids
            ):
                for text in batch:
                    self.check(text)
                pytest.fail(f"the texts from {batch[0]!a} on differ only when they are joined")
        self.server.stop()


@pytest.fixture
def compare(serve, tmp_path):
    def start(tokenizer: Tokenizer | Path) -> Comparison:
        return Comparison(
            serve, tmp_path, tokenizer.read_text() if isinstance(tokenizer, Path) else tokenizer.to_str()
        )

    return start


@pytest.mark.parametrize("repository", REPOSITORIES)
def test_published_tokenizers_agree(compare, repository):
    compare(download(repository)).check_mixtures()


@pytest.mark.parametrize("name", TOKENIZERS)
def test_added_tokens_agree(compare, name):
    tokenizer = TOKENIZERS[name]()
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(ADDED)
    compare(tokenizer).check_mixtures()


@pytest.mark.parametrize("scheme", ["always", "never"])
def test_the_other_prepend_schemes_agree(compare, scheme):
    tokenizer = TOKENIZERS["llama2 with metaspace"]()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    compare(tokenizer).check_mixtures()


@pytest.mark.parametrize("option", ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"])
def test_each_option_of_bert_agrees(compare, option):
    tokenizer = Tokenizer.from_file(str(download(UNCASED)))
    tokenizer.normalizer = normalizers.BertNormalizer(**{"strip_accents": True, option: False})
    tokenizer.model.max_input_chars_per_word = 12
    tokenizer.add_tokens(ADDED)
    compare(tokenizer).check_mixtures()


@pytest.mark.parametrize(("scheme", "spaces"), [("always", " "), ("first", "▁")])
def test_newer_conversions_of_unigram_agree(compare, scheme, spaces):
    source = json.loads(download(UNIGRAM).read_text())
    source["model"]["vocab"] = source["model"]["vocab"][:20000]
    source["added_tokens"].pop()
    tokenizer = Tokenizer.from_str(json.dumps(source))
    strip, merge = normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), spaces)
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, strip, merge])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    tokenizer.add_tokens(ADDED)
    compare(tokenizer).check_mixtures()


@pytest.mark.parametrize("repository", [UNCASED, UNIGRAM])
def test_every_code_point_agrees_in_an_encoder(compare, repository):
    compare(download(repository)).check_code_points("a{0}b {0}\u0301 ")


@pytest.mark.parametrize("name", ["smollm", "qwen2"])
def test_every_code_point_agrees_in_byte_level_bpe(compare, name):
    # A letter, a digit and a sign merge with any byte after them, so the tokens show where each word ends.
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [(first, second) for first in "a1!" for second in alphabet]
    tokens = alphabet + ["".join(merge) for merge in merges]
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
    first = tiktoken_split(r"\p{N}") if name == "qwen2" else pre_tokenizers.Digits(individual_digits=True)
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name != "qwen2")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, last])
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    compare(tokenizer).check_code_points("a{0}\u0323 1{0} !{0}\n")
