"""Embeddings of encoders and decoders. tests/reference compares real models with transformers."""

import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import requests
import tiny_encoders
from harness import TIMEOUT_S, bits, error_of, only_error, user, wait_until
from tiny_encoders import CONFIG, MODULES, POSITIONS, TOKENIZER, TOKENS, WIDTH, PlainBert, write_bert
from tiny_models import KINDS, Weights, words

# Some share a batch, at places that are no multiple of a vector's width, and the last fits none.
TEXTS = [words(count, seed) for seed, count in enumerate([1, 7, 70, 29, 130, 3, 290])]
ROUNDING = 0.01  # Of states near 1, as keys and values are F16.


@pytest.fixture
def bert(serve, tmp_path):
    """Starts servers of the tiny BERT."""
    folder = write_bert(tmp_path / "bert")
    return lambda *args: serve("-m", f"{folder}:F16", "--embeddings", *args, model=None)


def embed(server, texts, **fields) -> list[list[float]]:
    data = server.post("/v1/embeddings", input=texts, **fields)["data"]
    assert [item["index"] for item in data] == list(range(len(data)))
    return [item["embedding"] for item in data]


def rows(server, text) -> np.ndarray:
    (item,) = server.post("/embeddings", input=text, embd_normalize=-1)
    return np.array(item["embedding"])


def refusal(server, path: str, status: int, **body) -> str:
    return error_of(server.request("POST", path, json=body), status)["message"]


@pytest.mark.parametrize("kernels", ["exact", "library"])
@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ((), lambda states: states.mean(0, keepdims=True)),
        (("--pooling", "cls"), lambda states: states[:1]),
        (("--pooling", "last"), lambda states: states[-1:]),
        (("--pooling", "none"), lambda states: states),
    ],
    ids=["as recorded", "cls", "last", "none"],
)
def test_bert_is_pooled_as_asked(bert, kernels, pooling, pool):
    server = bert("--kernels", kernels, *pooling)
    assert server.get("/props")["engine"] == kernels
    for text, item in zip(TEXTS, server.post("/embeddings", input=TEXTS, embd_normalize=-1), strict=True):
        expected = pool(PlainBert().states(text.split()))
        # llama.cpp also rounds activations, sums and GELU to F16.
        np.testing.assert_allclose(
            item["embedding"], expected, atol=ROUNDING * (1 if kernels == "exact" else 8)
        )


def assert_same_bits_in_any_batch(start) -> list[list[float]]:
    server = start("-t", 2)
    assert server.get("/props")["exact"]
    alone = [embed(server, text)[0] for text in TEXTS]
    assert len(set(map(tuple, alone))) == len(TEXTS)
    assert embed(server, TEXTS) == alone
    assert embed(start("-t", 1, "-ub", 45), TEXTS[::-1]) == alone[::-1]
    return alone


def assert_same_bits_and_as_the_library(start) -> None:
    ours = assert_same_bits_in_any_batch(start)
    theirs = embed(start("--kernels", "library"), TEXTS)
    assert np.linalg.norm(np.subtract(ours, theirs), axis=1).max() < 0.05


def test_bert_gives_the_same_bits_in_any_batch(bert):
    assert_same_bits_in_any_batch(bert)


@pytest.mark.parametrize("name", tiny_encoders.RELATIVES)
def test_its_relatives_do_too_and_agree_with_the_library(serve, tmp_path, name):
    model = tiny_encoders.write(tmp_path / "tiny.gguf", tiny_encoders.RELATIVES[name])
    assert_same_bits_and_as_the_library(lambda *args: serve("--embeddings", *args, model=model))


@pytest.mark.parametrize(
    "model", ["llama", "qwen3", "bloom", "gemma2", "gpt-oss", "lfm2", "qwen35", "mamba2"]
)
def test_decoders_do_too_and_agree_with_the_library(serve, model):
    assert_same_bits_and_as_the_library(
        lambda *args: serve("--embeddings", "--pooling", "mean", *args, model=model)
    )


def test_latent_attention_embeds_too(serve):
    model = replace(KINDS["deepseek2"], weights=Weights.F16)
    ours, theirs = (
        embed(serve("--embeddings", "--pooling", "last", *args, model=model), TEXTS)
        for args in ((), ("--kernels", "library"))
    )
    assert np.linalg.norm(np.subtract(ours, theirs), axis=1).max() < 0.05


def test_a_decoder_sees_later_tokens_only_if_asked(serve):
    causal, open_ = (serve("--embeddings", *args) for args in ((), ("--attention", "non-causal")))
    long = causal.tokenize(words(400))
    short = long[:11]
    assert np.array_equal(rows(causal, long)[:11], rows(causal, short))
    assert np.abs(rows(open_, long)[:11] - rows(open_, short)).max() > 0.5
    theirs = serve("--embeddings", "--attention", "non-causal", "--kernels", "library", "-fa", "off")
    np.testing.assert_allclose(rows(open_, long), rows(theirs, long), atol=0.05)


def test_a_decoder_goes_on_generating_the_same_answers(serve):
    both = serve("--embeddings", "--pooling", "last", "--cache-disk", 0)
    before = embed(both, TEXTS)
    assert bits(both.complete(words(50))) == bits(serve("--cache-disk", 0).complete(words(50)))
    assert embed(both, TEXTS) == before


def test_clients_at_once_get_what_each_would_alone(bert):
    server = bert()
    batches = [TEXTS[i:] + TEXTS[:i] for i in range(len(TEXTS))]

    def ask(texts):
        with requests.Session() as http:
            http.trust_env = False
            reply = http.post(f"{server.url}/v1/embeddings", json={"input": texts}, timeout=TIMEOUT_S).json()
        return [item["embedding"] for item in reply["data"]]

    with ThreadPoolExecutor(len(batches)) as pool:
        assert list(pool.map(ask, batches)) == [embed(server, texts) for texts in batches]


def metric(server, name: str) -> float:
    return server.metric(f"llamacpp:{name}")


def test_work_is_counted_and_ends_when_its_client_leaves(bert):
    server = bert("--metrics", "-t", 1)
    embed(server, words(5))
    assert (metric(server, "prompt_tokens_total"), metric(server, "n_decode_total")) == (7, 1)
    with server.open_request("/v1/embeddings", input=[[5] * POSITIONS] * 500):
        wait_until(lambda: metric(server, "n_decode_total") > 1, "the request runs")
    wait_until(
        lambda: metric(server, "requests_processing") + metric(server, "requests_deferred") == 0, "it ends"
    )
    assert metric(server, "n_decode_total") < 500


def test_norms(bert):
    server = bert("--embd-normalize", 1)
    raw = np.array(embed(server, TEXTS[1], embd_normalize=-1)[0])
    lengths = {
        None: np.abs(raw).sum(),
        0: np.abs(raw).max() / 32760,
        2: np.linalg.norm(raw),
        3: np.linalg.norm(raw, 3),
        5000: np.abs(raw).max(),
    }
    for norm, length in lengths.items():
        np.testing.assert_allclose(embed(server, TEXTS[1], embd_normalize=norm)[0], raw / length, rtol=1e-5)


def test_tokens_stand_for_their_text(bert):
    server = bert()
    ban, bans = [2, TOKENS.index("ban"), 3], [2, TOKENS.index("ban"), TOKENS.index("##s"), 3]
    assert server.tokenize("BÁNS", add_special=True) == bans
    assert embed(server, ban) == embed(server, "ban") == embed(server, [2, "ban", 3]) != embed(server, "bans")
    assert embed(server, [bans, "ban", ""]) == embed(server, ["bans", ban, [2, 3]])


def test_reply_shapes(bert):
    server = bert("--alias", "tiny")
    reply = server.post("/v1/embeddings", input=["ban", "ban den"])
    first, second = (item["embedding"] for item in reply["data"])
    assert np.linalg.norm(first) == pytest.approx(1)
    assert reply == {
        "model": "tiny",
        "object": "list",
        "usage": {"prompt_tokens": 7, "total_tokens": 7},
        "data": [
            {"embedding": first, "index": 0, "object": "embedding"},
            {"embedding": second, "index": 1, "object": "embedding"},
        ],
    }
    for path in ("/embedding", "/embeddings", "/v1/embeddings"):
        assert server.post(path, content="ban") == [{"index": 0, "embedding": [first]}]
    (packed,) = embed(server, "ban", encoding_format="base64")
    assert np.frombuffer(base64.b64decode(packed), "<f4").tolist() == first
    by_sdk = server.sdk().embeddings.create(model="mine", input=["ban", "ban den"])
    assert (by_sdk.model, [item.embedding for item in by_sdk.data]) == ("mine", [first, second])


def test_wrong_requests_are_refused_by_name(bert):
    server = bert()
    for body, message in [
        ({}, "`input` is missing"),
        ({"input": []}, "`input` is empty"),
        ({"input": 7}, "`input` must be a string"),
        ({"input": ["ban", [len(TOKENS)]]}, "`input[1][0]`"),
        ({"input": [[791, 4062]]}, "check_embedding_ctx_length"),
        ({"input": "ban", "dimensions": 0}, "`dimensions`"),
        ({"input": "ban", "dimensions": WIDTH + 1}, "`dimensions`"),
        ({"input": "ban", "truncate": "middle"}, "`truncate`"),
        ({"input": "ban", "truncate_prompt_tokens": 0}, "`truncate_prompt_tokens`"),
        ({"input": "ban", "encoding_format": "hex"}, "`encoding_format`"),
        ({"input": "ban", "embd_normalize": -2}, "`embd_normalize`"),
    ]:
        assert message in refusal(server, "/v1/embeddings", 400, **body)


@pytest.mark.parametrize(
    ("context", "limit", "advice"), [(100, 100, "or raise -c"), (8192, POSITIONS, "shorter texts")]
)
def test_an_input_may_fill_the_context_and_no_more(bert, context, limit, advice):
    server = bert("-c", context, "-ub", 32)
    assert len(embed(server, words(limit - 2))) == 1
    message = refusal(server, "/v1/embeddings", 400, input=["ban", words(limit - 1)])
    assert f"`input[1]` is too large: it has {limit + 1} tokens, and the limit is {limit}" in message
    assert message.endswith(advice)


def test_a_long_input_is_truncated_on_request_and_keeps_its_special_tokens(bert):
    server = bert("-c", 100)
    long = words(3000).split()
    start, end, short = " ".join(long[:98]), " ".join(long[-98:]), " ".join(long[:8])
    for fields, kept in [
        ({"truncate": True}, start),
        ({"truncate": "END"}, start),
        ({"truncate": "START"}, end),
        ({"truncate": True, "truncation_direction": "Left"}, end),
        ({"truncate_prompt_tokens": -1}, start),
        ({"truncate_prompt_tokens": 500, "truncation_side": "left"}, end),
        ({"truncate_prompt_tokens": 10}, short),
    ]:
        reply = server.post("/v1/embeddings", input=[" ".join(long), "ban"], **fields)
        assert reply == server.post("/v1/embeddings", input=[kept, "ban"])
    ids = server.tokenize(" ".join(long), add_special=True)
    assert embed(server, ids, truncate=True) == embed(server, start)
    assert "`truncate`" in refusal(server, "/v1/embeddings", 400, input=ids, truncate=False)


def test_dimensions_cut_a_vector_and_normalise_it_again(bert):
    server = bert()
    first = np.array(embed(server, TEXTS[1])[0][:16])
    (item,) = server.sdk().embeddings.create(model="any", input=TEXTS[1], dimensions=16).data
    np.testing.assert_allclose(item.embedding, first / np.linalg.norm(first), rtol=1e-5)
    assert embed(server, TEXTS[1], dimensions=WIDTH) == embed(server, TEXTS[1])

    server = bert("--pooling", "none")
    (item,) = server.post("/embeddings", input=TEXTS[1], dimensions=16)
    assert item["embedding"] == rows(server, TEXTS[1])[:, :16].tolist()


def test_another_tokenizers_ids_are_refused_though_they_are_in_range(serve, tmp_path):
    tokens = [*TOKENS, *(f"w{number}" for number in range(len(TOKENS), 20000))]
    folder = write_bert(tmp_path / "bert", tokens=tokens)
    server = serve("-m", f"{folder}:F16", "--embeddings", model=None)
    foreign = [3923, 374, 279, 6864, 315, 9822, 30]  # "What is the capital of France?" in cl100k_base.
    assert "check_embedding_ctx_length" in refusal(server, "/v1/embeddings", 400, input=[foreign])
    assert server.post("/embeddings", input=foreign)

    text = " ".join(tokens[200:500])
    assert embed(server, [server.tokenize(text, add_special=True)]) == embed(server, text)
    assert embed(server, [server.tokenize(text), [12, 34, 56]])


def test_a_route_that_cannot_be_served_says_what_to_do(bert, server):
    assert "--embeddings" in refusal(server, "/v1/embeddings", 501, input="ban")
    assert "--pooling" in refusal(bert("--pooling", "none"), "/v1/embeddings", 400, input="ban")
    encoder = bert()
    assert "--reranking" in refusal(encoder, "/v1/rerank", 501, query="ban", documents=["den"])
    for stream in (False, True):
        assert "use /v1/embeddings" in refusal(encoder, "/completion", 501, prompt="ban", stream=stream)
        assert "use /v1/embeddings" in refusal(
            encoder, "/v1/chat/completions", 501, messages=[user("ban")], stream=stream
        )
    assert encoder.get("/slots") == []


def test_an_encoder_does_not_start_without_the_flag(home, tmp_path):
    assert "--embeddings" in only_error(
        home.run("serve", "--port", 0, "-m", write_bert(tmp_path / "bert")), 4
    )


def test_the_import_records_the_pooling_and_follows_a_change(serve, tmp_path):
    folder = write_bert(
        tmp_path / "bert",
        rename=lambda name: name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"),
    )
    states = PlainBert().states(["ban"])
    for pooling, row in [('{"pooling_mode_cls_token": true}', 0), ('{"pooling_mode": "lasttoken"}', -1)]:
        (folder / "1_Pooling/config.json").write_text(pooling)
        server = serve("-m", f"{folder}:F32", "--embeddings", model=None)
        np.testing.assert_allclose(rows(server, "ban"), states[[row]], atol=ROUNDING)
    (folder / "modules.json").unlink()
    assert len(rows(serve("-m", f"{folder}:F32", "--embeddings", model=None), "ban")) == 3


UNSUPPORTED = {
    "pooling_mode_max_tokens is true": {"1_Pooling/config.json": {"pooling_mode_max_tokens": True}},
    "models.Dense": {
        "modules.json": [*MODULES, {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]
    },
    'normalizer.type is "NFKC"': {"tokenizer.json": TOKENIZER | {"normalizer": {"type": "NFKC"}}},
    'hidden_act is "relu"': {"config.json": CONFIG | {"hidden_act": "relu"}},
    "relative_key": {"config.json": CONFIG | {"position_embedding_type": "relative_key"}},
    "BertForTokenClassification": {"config.json": CONFIG | {"architectures": ["BertForTokenClassification"]}},
}


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_the_import_names_what_it_cannot_follow(home, tmp_path, message):
    folder = write_bert(tmp_path / "bert", replaced=UNSUPPORTED[message])
    assert message in only_error(home.run("serve", "--port", 0, "--embeddings", "-m", folder), 4)
