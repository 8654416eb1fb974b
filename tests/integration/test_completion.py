"""/completion, /tokenize and /detokenize."""

import math

import numpy as np
import pytest
from harness import PROBE, bits, cached, computed, error_of
from tiny_models import words

PROMPT = words(30)
BOS, EOS = 1, 2

# So hot that any token may come, bytes that are no UTF-8 among them.
NOISE = {"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1}


def test_the_reply_has_the_fields_of_llama_server(server):
    prompt = server.tokenize(PROMPT, add_special=True)
    reply = server.post("/completion", prompt=PROMPT, n_predict=5, temperature=0, unknown_field=[1])
    timings = reply.pop("timings")
    assert reply.pop("generation_settings").items() >= {"temperature": 0, "n_predict": 5, "top_k": 40}.items()
    assert len(reply.pop("content").split()) == 5
    assert reply == {
        "index": 0,
        "tokens": [],
        "id_slot": 0,
        "stop": True,
        "model": "tiny.gguf",
        "tokens_predicted": 5,
        "tokens_evaluated": len(prompt),
        "prompt": f"<s> {PROMPT}",
        "has_new_line": False,
        "truncated": False,
        "stop_type": "limit",
        "stopping_word": "",
        "tokens_cached": len(prompt) + 4,
    }
    assert (timings["cache_n"], timings["prompt_n"], timings["predicted_n"]) == (0, len(prompt), 5)
    assert timings["cache"].keys() >= {"source", "restore_ms"}
    for phase, steps in {"prompt": len(prompt), "predicted": 4}.items():
        assert timings[f"{phase}_per_token_ms"] == pytest.approx(timings[f"{phase}_ms"] / steps)
        assert timings[f"{phase}_per_second"] == pytest.approx(1000 / timings[f"{phase}_per_token_ms"])


def test_a_stream_joins_to_the_whole_reply(server):
    request = PROBE | NOISE | {"prompt": PROMPT, "n_predict": 200}
    whole = server.post("/completions", **request)
    *chunks, last = server.stream("/completion", **request)
    assert "\ufffd" in whole["content"]
    assert "".join(chunk["content"] for chunk in chunks) == whole["content"]
    assert [token for chunk in chunks for token in chunk["tokens"]] == whole["tokens"]
    assert [step for chunk in chunks for step in bits(chunk)] == bits(whole)
    assert [(chunk["stop"], chunk["tokens_predicted"]) for chunk in chunks] == [
        (False, n + 1) for n in range(200)
    ]
    assert (last["stop"], last["content"], last["tokens_predicted"], computed(last)) == (True, "", 200, 1)


def test_every_form_of_a_prompt_gives_the_same_answer(server):
    tokens = server.tokenize(PROMPT, add_special=True)
    expected = bits(server.complete(PROMPT))
    for prompt in [tokens, [tokens], [PROMPT], [BOS, PROMPT], [words(29), tokens[-1]], f"<s>{PROMPT}"]:
        assert bits(server.complete(prompt)) == expected, prompt
    assert server.complete(tokens[1:])["tokens_evaluated"] == len(tokens) - 1


def test_logprobs_are_a_distribution_of_exact_floats(server):
    size = server.get("/v1/models")["data"][0]["meta"]["n_vocab"]
    [step] = server.complete(PROMPT, n_predict=1, n_probs=size + 1)["completion_probabilities"]
    logprobs = [top["logprob"] for top in step["top_logprobs"]]
    assert len(logprobs) == size
    assert logprobs == sorted(logprobs, reverse=True)
    assert sum(map(math.exp, logprobs)) == pytest.approx(1, abs=1e-4)
    assert logprobs == np.float32(logprobs).tolist()
    assert step.items() >= step["top_logprobs"][0].items()
    assert bytes(step["bytes"]).decode() == step["token"]


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}, {"temperature": 0}])
def test_each_sampler_can_narrow_the_choice_to_one(server, narrow):
    greedy = server.complete(PROMPT, n_predict=10)["tokens"]
    assert server.complete(PROMPT, n_predict=10, **NOISE)["tokens"] != greedy
    assert server.complete(PROMPT, n_predict=10, **(NOISE | narrow))["tokens"] == greedy


def test_a_seed_of_minus_one_is_random(server):
    first, second = (server.complete(PROMPT, n_predict=10, **(NOISE | {"seed": -1})) for _ in range(2))
    assert first["tokens"] != second["tokens"]


def test_a_stop_string_may_span_tokens_and_is_never_sent(server):
    text = server.complete(PROMPT, n_predict=10)["content"]
    stop = text[15:23]
    request = {"prompt": PROMPT, "temperature": 0, "n_predict": 10, "stop": ["never", stop]}
    reply = server.post("/completion", **request)
    assert (reply["content"], reply["stop_type"], reply["stopping_word"]) == (
        text[: text.index(stop)],
        "word",
        stop,
    )
    assert "".join(chunk["content"] for chunk in server.stream("/completion", **request)) == reply["content"]


def test_an_end_token_ends_the_answer_unless_it_is_ignored(server):
    ended = server.complete(PROMPT, n_predict=4000, n_probs=0, ignore_eos=False, **NOISE)
    assert ended["stop_type"] == "eos"
    assert server.post("/detokenize", tokens=ended["tokens"][-1:])["content"] in ("</s>", "<|im_end|>")
    length = len(ended["tokens"]) + 10
    ignored = server.complete(PROMPT, n_predict=length, n_probs=0, **NOISE)
    assert (ignored["stop_type"], len(ignored["tokens"])) == ("limit", length)
    assert EOS not in ignored["tokens"]


def test_no_tokens_to_predict_only_reads_the_prompt(server):
    reply = server.complete(PROMPT, n_predict=0)
    assert (reply["content"], reply["tokens_predicted"]) == ("", 0)
    assert cached(server.complete(PROMPT + " ban")) == reply["tokens_evaluated"]


def test_an_answer_ends_where_the_context_does(serve):
    reply = serve("-c", 64).complete([BOS] * 60, n_predict=128000)
    assert (reply["stop_type"], reply["truncated"], reply["tokens_predicted"]) == ("limit", True, 4)


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_has_the_form_that_clients_recognise(serve, stream):
    server = serve("-c", 64)
    server.complete(PROMPT)
    error = error_of(
        server.request("POST", "/completion", json={"prompt": [BOS] * 65, "stream": stream}), 400
    )
    assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", 65, 64)
    assert "exceeds the available context size" in error["message"]
    assert "context_length_exceeded" in error["message"]
    assert computed(server.complete(PROMPT)) == 1


def test_a_bad_field_is_named(server):
    for field, values in {
        "prompt": [
            None,
            5,
            {},
            [],
            [-1],
            [4294967796],
            [1.5],
            [1, None],
            ["a", None],
            [[1], []],
            ["a"] * 129,
        ],
        "n_predict": ["5", -2, 1.5],
        "temperature": ["hot", 1e300],
        "top_k": [True, 2**31],
        "top_p": [1.1],
        "min_p": [-0.1],
        "seed": ["1", 2**63],
        "stop": [5, [5]],
        "n_probs": [-1],
        "stream": ["yes"],
        "ignore_eos": [1],
        "return_tokens": [1],
        "cache_prompt": ["no"],
        "document": [5, [5]],
        "grammar": [5, "root"],
        "samplers": [5, [5]],
        "logit_bias": [5, [[1]], [[-1, 1]], [[1, True]], {"1": "up"}, {"99999": 1}, [{"token": 1}]],
        "mirostat": [3],
        "repeat_last_n": [-2],
        "repeat_penalty": [-1],
        "dry_sequence_breakers": [5, ["a"] * 65],
        "preserved_tokens": [5],
        "n_indent": [-1],
        "t_max_predict_ms": ["soon"],
        "response_fields": [5],
        "return_progress": [1],
        "json_schema": [5, False, {"type": "text"}],
        "n_cmpl": [0, 129],
    }.items():
        for value in values:
            error = error_of(server.request("POST", "/completion", json={"prompt": "a", field: value}), 400)
            assert error["message"].startswith(f"`{field}"), (value, error)
            assert error["type"] == "invalid_request_error"


@pytest.mark.parametrize(("model", "added"), [("llama", " "), ("llama-bpe", "")])
def test_text_survives_tokenizing_and_detokenizing(serve, model, added):
    server = serve(model=model)
    text = "ban ten\n\n\u00e9\U0001f600\0  end"
    assert server.post("/detokenize", tokens=server.tokenize(text)) == {"content": added + text}


def test_tokenize_takes_the_options_of_llama_server(server):
    assert server.tokenize("</s>") == [EOS]
    assert server.tokenize("</s>", add_special=True) == [BOS, EOS]
    assert EOS not in server.tokenize("</s>", parse_special=False)
    assert [token["piece"] for token in server.tokenize("ban\u00e9", with_pieces=True)] == [
        " ban",
        [0xC3],
        [0xA9],
    ]
    assert server.post("/tokenize") == {"tokens": []}
    assert "`content`" in error_of(server.request("POST", "/tokenize", json={"content": 5}), 400)["message"]
    assert (
        "`tokens[0]`"
        in error_of(server.request("POST", "/detokenize", json={"tokens": [-1]}), 400)["message"]
    )


def test_the_rate_of_generation_leaves_out_the_first_token(server):
    assert server.complete("ban", n_predict=1)["timings"]["predicted_per_second"] == 0
    assert server.complete("ban", n_predict=2)["timings"]["predicted_per_second"] > 0
