"""An import's tokens are its tokenizer.json's, on every route. tests/reference compares far more."""

import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import tiny_encoders
from harness import bits, cached, only_error, user, wait_until
from tiny_checkpoints import WIDTH, files, tensors, write
from tiny_encoders import write_bert
from tiny_models import CHATML

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECES = ["<unk>", "<s>", "</s>", *CHATML.markers, *BYTES, "▁", "a", "b", "▁a", "<", ">", "s", "s>"]
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_LEVEL = [*map(chr, PRINTABLE), *(chr(256 + i) for i in range(256 - len(PRINTABLE))), *CHATML.markers]


def nfd(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def write_llama(folder: Path, tokens: list[str], model: dict, more: dict | None = None, **fields) -> Path:
    """A checkpoint whose tokenizer.json has these tokens and `fields`. `more` gives other JSON files."""
    vocab = {token: id for id, token in enumerate(tokens)}
    special = [token for token in ["<unk>", "<s>", "</s>", *CHATML.markers] if token in vocab]
    added = [{"id": vocab[token], "content": token, "special": True} for token in special]
    tokenizer = {"model": {"type": "BPE", "vocab": vocab} | model, "added_tokens": added} | fields
    embeddings = np.random.default_rng(0).normal(0, 0.1, (len(tokens), WIDTH)).astype(np.float16)
    weights = tensors() | {"model.embed_tokens.weight": embeddings}
    contents = files(weights, config={"vocab_size": len(tokens)}, tokenizer=tokenizer)
    return write(
        folder, contents | {name: json.dumps(value).encode() for name, value in (more or {}).items()}
    )


def write_metaspace(folder: Path, scheme: str = "first", **options) -> Path:
    model = {"merges": ["▁ a", "s >", "< s>"], "byte_fallback": True, "unk_token": "<unk>"}
    return write_llama(folder, PIECES, model, pre_tokenizer=METASPACE | {"prepend_scheme": scheme}, **options)


def spelled(server, text: str, tokens: list[str] = PIECES, **fields) -> str:
    return " ".join(tokens[id] for id in server.tokenize(text, **fields))


@pytest.mark.parametrize(
    ("scheme", "expected"), [("first", "▁a </s> a"), ("always", "▁a </s> ▁a"), ("never", "a </s> a")]
)
def test_metaspace_adds_a_space_only_where_its_scheme_says(serve, tmp_path, scheme, expected):
    server = serve(model=write_metaspace(tmp_path / "tiny", scheme))
    assert spelled(server, "a</s>a") == expected
    assert spelled(server, " a</s> a") == "▁a </s> ▁a"
    assert bits(server.complete("a</s>a")) == bits(server.complete([*map(PIECES.index, expected.split())]))


def test_overrides_of_the_tokenizer_still_apply_to_an_import(serve, tmp_path):
    folder = write_metaspace(tmp_path / "tiny")
    server = serve("--override-kv", "tokenizer.ggml.add_eos_token=bool:true", model=folder)
    assert spelled(server, "a</s>a", add_special=True) == "▁a </s> a <|im_end|>"
    server = serve("--override-kv", "tokenizer.ggml.add_space_prefix=bool:false", model=folder)
    assert spelled(server, "a") == "a"


def test_added_tokens_strip_white_space(serve, tmp_path):
    added = [{"id": 1, "content": "<s>", "lstrip": True}, {"id": 2, "content": "</s>", "rstrip": True}]
    server = serve(model=write_metaspace(tmp_path / "tiny", added_tokens=added))
    assert spelled(server, "a \n<s> a </s>\u3000 a") == "▁a <s> ▁a ▁ </s> a"


def test_a_special_token_that_a_user_spells_stays_text_though_merges_make_it(serve, tmp_path):
    server = serve(model=write_metaspace(tmp_path / "tiny"))
    assert spelled(server, "a<s>b") == "▁a <s> b"
    assert spelled(server, "a<s>b", parse_special=False) == "▁a < s> b"
    before, _, after = server.post("/apply-template", messages=[user("a<s>b")])["prompt"].partition("<s>")
    assert before.endswith("a")
    tokens = [
        *server.tokenize(before),
        PIECES.index("<"),
        PIECES.index("s>"),
        *server.tokenize("<s>" + after)[1:],
    ]
    server.chat([user("a<s>b")])
    assert cached(server.complete(tokens)) == len(tokens) - 1


def test_nfc_applies_to_prompts_and_documents(serve, tmp_path):
    folder = write_llama(tmp_path / "tiny", BYTE_LEVEL, {"merges": []}, normalizer={"type": "NFC"})
    server = serve(model=folder)
    text = "Tiếng Việt 한국어 " * 8 + "café"
    assert server.post("/detokenize", tokens=server.tokenize(nfd(text)))["content"] == text
    # The document ends at the same token, although its two spellings differ in length.
    stored = server.put("decomposed", nfd(text))
    assert stored["tokens"] == server.put("composed", text)["tokens"] > len(text.encode())
    reply = server.chat([user(nfd("où?"))], document="decomposed")
    assert cached(reply) >= stored["tokens"] - 2
    assert bits(reply) == bits(server.chat([user("où?")], document="composed", cache_prompt=False))


def test_any_number_of_end_tokens_end_an_answer_also_under_a_grammar(serve, tmp_path):
    ends = [PIECES.index(token) for token in ("</s>", "<s>", "<unk>", "<", ">")]
    folder = write_metaspace(tmp_path / "tiny", more={"generation_config.json": {"eos_token_id": ends}})
    server = serve(model=folder)

    def answer(token: int, **fields) -> tuple:
        reply = server.complete("a", n_predict=3, logit_bias=[[token, 100]], ignore_eos=False, **fields)
        return reply["content"], reply["stop_type"]

    assert answer(PIECES.index("b")) == ("bbb", "limit")
    for token in ends:
        assert answer(token) == ("", "eos")
    assert answer(ends[-1], grammar='root ::= "b" "b"*') == ("b", "eos")


def test_an_import_without_a_tokenizer_file_gets_one_and_keeps_its_slot_files(serve, home, tmp_path):
    folder = write_metaspace(tmp_path / "tiny")
    server = serve("--slot-save-path", tmp_path, model=folder)
    server.complete("a b " * 20, id_slot=0)
    saved = server.post("/slots/0?action=save", filename="slot")["n_saved"]
    server.stop()
    (model,) = home.path.glob(".cache/reprise/imports/*/*.gguf")
    written = model.stat().st_mtime_ns
    for file in model.parent.glob("*.tokenizer*"):
        file.unlink()

    server = serve("--slot-save-path", tmp_path, model=folder)
    assert spelled(server, "a</s>a") == "▁a </s> a"
    assert model.stat().st_mtime_ns == written
    assert server.post("/slots/0?action=restore", filename="slot")["n_restored"] == saved > 40


def test_a_damaged_tokenizer_file_is_refused(serve, home, tmp_path):
    serve(model=write_metaspace(tmp_path / "tiny")).stop()
    (file,) = home.path.glob(".cache/reprise/imports/*/*.tokenizer")
    file.write_bytes(file.read_bytes().replace(b"</s>", b"</t>"))
    assert "is damaged" in only_error(home.run("serve", "--port", 0, "-m", tmp_path / "tiny"), 2)


# They take the places of the last words of the tiny BERT.
WORDS = ["cafe", "Café", nfd("하"), "##" + nfd("한")[-1], "οσ", "中"]
WORD_PIECES = [*tiny_encoders.TOKENS[: -len(WORDS)], *WORDS]


def write_word_piece(folder: Path, lowercase: bool, classifies=False, **fields) -> Path:
    model = tiny_encoders.TOKENIZER["model"] | {"vocab": {token: id for id, token in enumerate(WORD_PIECES)}}
    fields |= {"model": model, "normalizer": {"type": "BertNormalizer", "lowercase": lowercase}}
    return write_bert(folder, classifies, replaced={"tokenizer.json": tiny_encoders.TOKENIZER | fields})


@pytest.mark.parametrize(
    ("lowercase", "expected"),
    [(True, f"cafe cafe {WORDS[2]} {WORDS[3]} οσ 中 [UNK]"), (False, "Café [UNK] [UNK] [UNK] 中 [UNK]")],
    ids=["uncased", "cased"],
)
def test_word_piece_normalizes_as_bert_does_also_from_the_gguf_file_alone(
    serve, home, tmp_path, lowercase, expected
):
    text = f"Ca\u00adfé {nfd('Café')} 한 ΟΣ中cafe{'s' * 97}"
    imported = serve("--embeddings", model=write_word_piece(tmp_path / "bert", lowercase))
    (model,) = home.path.glob(".cache/reprise/imports/*/*.gguf")
    for server in imported, serve("--embeddings", model=Path(shutil.copy(model, tmp_path))):
        assert spelled(server, text, WORD_PIECES, add_special=True) == f"[CLS] {expected} [SEP]"
        vectors = server.post("/v1/embeddings", input=["Café", nfd("Café")])["data"]
        assert (vectors[0]["embedding"] == vectors[1]["embedding"]) == lowercase


def test_reranking_normalizes_both_texts(serve, tmp_path):
    server = serve("--reranking", model=write_word_piece(tmp_path / "bert", lowercase=True, classifies=True))

    def score(query: str, document: str) -> float:
        return server.post("/v1/rerank", query=query, documents=[document])["results"][0]["relevance_score"]

    assert score(nfd("café"), nfd("CAFÉ")) == score("cafe", "cafe") != score("cafe", "[UNK]")


def test_a_reranker_with_another_form_of_pair_is_refused(home, tmp_path):
    processor = tiny_encoders.TOKENIZER["post_processor"]
    processor = processor | {"pair": [{"Sequence": {"id": "B"}}, *processor["single"]]}
    folder = write_word_piece(tmp_path / "bert", lowercase=True, classifies=True, post_processor=processor)
    assert "post_processor.pair is $B" in only_error(
        home.run("serve", "--port", 0, "--reranking", "-m", folder), 4
    )


def test_a_sleeping_import_wakes_with_its_own_tokenizer(serve, home, tmp_path):
    server = serve("--sleep-idle-seconds", 1, model=write_metaspace(tmp_path / "model"))
    own = spelled(server, "a</s>a", parse_special=True)
    wait_until(lambda: server.get("/props")["is_sleeping"], "the model sleeps")
    [definition] = home.path.rglob("*.gguf.tokenizer")
    definition.unlink()
    assert spelled(server, "a</s>a", parse_special=True) == own == "▁a </s> a"


def test_a_text_that_is_one_word_of_several_windows_keeps_its_tokens(serve, tmp_path):
    server = serve(model=write_metaspace(tmp_path / "model"))
    unit = " as>\u00e9b"
    tokens = server.tokenize(unit)
    assert server.tokenize(unit * 300_000) == tokens * 300_000
