"""Limits on what a request's fields multiply to, replies that are too large to hold, and fair queues."""

import contextlib
import json
import random

import pytest
from harness import bits, error_of, user
from test_crowds import ENDLESS, events, long_context, stream
from tiny_encoders import write_bert
from tiny_models import words

MIB = 1 << 20
CHAT = "/v1/chat/completions"
LARGE_GRAMMAR = "root ::= " + " ".join(f'"{n}"{{0,1500}}' for n in range(20))
LAZY = {"grammar": 'root ::= "a"', "grammar_lazy": True}

# Each is served once, and refused 128 times over.
PRODUCTS = {
    "`logit_bias`": {"logit_bias": [[5, 0.001]] * 200_000},
    "`stop`": {"stop": [f"{n:04}" * 1024 for n in range(1024)]},
    "grammar": {"grammar": LARGE_GRAMMAR},
    "`grammar_triggers`": LAZY | {"grammar_triggers": [{"type": 2, "value": "(a{100}){100}"}]},
    "`n_probs`": {"n_probs": 100_000, "n_predict": 300},
}


def test_what_multiplies_with_the_answers_is_refused_by_name(server):
    before = server.peak_memory()
    for name, fields in PRODUCTS.items():
        body = {"prompt": "a", "n_predict": 1, "response_fields": ["tokens_predicted"]} | fields
        assert server.post("/completion", **body)["tokens_predicted"] > 0
        for many in [{"n": 128}, {"prompt": ["a"] * 128}]:
            assert name in error_of(server.request("POST", "/completion", json=body | many), 400)["message"]
    assert server.peak_memory() - before < 128 * MIB


def test_logprobs_without_a_token_limit_are_refused_with_one_that_fits(serve):
    server = serve(model=long_context("llama"))
    body = {
        "messages": [user("a")],
        "logprobs": True,
        "top_logprobs": 100_000,
        "n": 32,
        "stop": list("aeiou"),
    }
    message = error_of(server.request("POST", CHAT, json=body), 400)["message"]
    fitting = int(message.rpartition("`max_tokens` to at most ")[2])
    error_of(server.request("POST", CHAT, json=body | {"max_tokens": fitting + 1}), 400)
    with server.request(
        "POST", CHAT, json=body | {"max_tokens": fitting, "stream": True}, stream=True
    ) as reply:
        assert reply.status_code == 200


def test_a_large_reply_comes_in_chunks_and_says_the_same(server):
    fields = {"prompt": "ban", "temperature": 0, "ignore_eos": True, "n_probs": 100_000}
    for path in ["/completion", "/v1/completions"]:
        small, large = (server.request("POST", path, json=fields | {"n_predict": n}) for n in (2, 80))
        assert "Content-Length" in small.headers
        assert large.headers["Transfer-Encoding"] == "chunked"
        assert large.headers["Content-Type"] == small.headers["Content-Type"]
        assert "X-Reprise-Cache-Reason" in large.headers
        assert len(bits(large.json())) == 80
        assert bits(large.json())[:2] == bits(small.json())


@pytest.mark.parametrize("model", ["llama", "llama-bpe"])
def test_a_long_text_has_the_tokens_of_its_parts_in_little_memory(serve, model):
    server = serve(model=model)
    chance = random.Random(0)
    # A marker ends any word, so each part has the same tokens alone. The run crosses a window's end.
    parts = [
        words(20_000, 1),
        "a" * 450_001,
        "".join(chance.choices("é漢 \n1an", k=200_000)),
        words(60_000, 2),
    ]
    parts = ["<|im_start|>" + part for part in parts]
    before = server.peak_memory()
    whole = server.tokenize("".join(parts), add_special=True)
    opening = server.tokenize("", add_special=True)
    assert whole == opening + [token for part in parts for token in server.tokenize(part)]
    assert server.peak_memory() - before < 128 * MIB


def test_pieces_and_long_strings_are_written_in_parts(server):
    text = 'é"\x01\n漢' * 15_000
    before = server.peak_memory()
    pieces = server.tokenize(text, with_pieces=True)
    assert server.peak_memory() - before < 40 * MIB
    tokens = [piece["id"] for piece in pieces]
    assert tokens == server.tokenize(text)
    assert server.post("/detokenize", tokens=tokens)["content"].lstrip(" ") == text


@pytest.mark.parametrize("is_escaped", [False, True])
def test_a_long_string_is_read_as_it_was_sent(server, is_escaped):
    text = 'é"\\\n漢😀u' * 150_000
    body = {"before": "a", "messages": [user("b"), user(text), user("c")]}
    response = server.request(
        "POST", "/apply-template", data=json.dumps(body, ensure_ascii=is_escaped).encode()
    )
    short = server.post("/apply-template", messages=[user("b"), user("@"), user("c")])["prompt"]
    assert response.json()["prompt"] == short.replace("@", text)


def test_a_response_repeats_only_so_much_of_its_request(server):
    body = {"input": "a", "max_output_tokens": 1}
    assert server.post("/v1/responses", metadata={"a": "b"}, **body)["metadata"] == {"a": "b"}
    response = server.request("POST", "/v1/responses", json=body | {"metadata": {"a": "b" * 9 * MIB}})
    assert "`metadata` is too large" in response.json()["error"]["message"]


def test_vectors_of_every_token_are_limited(serve, tmp_path):
    server = serve(
        "-m", f"{write_bert(tmp_path / 'bert')}:F16", "--embeddings", "--pooling", "none", model=None
    )
    assert len(server.post("/embeddings", input=[[5] * 100])[0]["embedding"]) == 100
    response = server.request("POST", "/embeddings", data=json.dumps({"input": [words(200)] * 16_000}))
    assert "vectors" in error_of(response, 400)["message"]


def test_a_tenant_neither_fills_the_queue_for_another_nor_keeps_it_behind_its_own(serve):
    server = serve("-np", 1, "--max-queue", 3, "--api-key", "one,two", model=long_context("llama"))

    def opened(key: str, body: dict):
        server.http.headers["Authorization"] = f"Bearer {key}"
        return stream(server, body)

    with contextlib.ExitStack() as streams:
        running = streams.enter_context(opened("one", ENDLESS))
        tokens = events(running)
        next(tokens)
        for _ in range(3):
            streams.enter_context(opened("one", ENDLESS))
        assert (
            "queue is full" in error_of(server.request("POST", "/completion", json=ENDLESS), 503)["message"]
        )
        other = streams.enter_context(opened("two", {"prompt": "ban", "n_predict": 2}))
        running.close()
        assert list(events(other))[-1]["stop"]
