"""Several answers to one request, what a stream reports on the way, and /v1/completions."""

import pytest
from harness import PROBE, bits, cached, error_of, user
from tiny_models import words

PROMPT, OTHER = words(30), words(20, seed=1)
SAMPLED = PROBE | {"temperature": 1, "seed": 5, "n_predict": 8}


def joined(parts, text) -> list[str]:
    """The texts of a stream's answers, in the order of their indexes."""
    return [
        "".join(text(part) or "" for part in parts if part["index"] == index)
        for index in sorted({part["index"] for part in parts})
    ]


def test_each_prompt_gets_its_answers_as_if_asked_alone(serve):
    server = serve("-np", 2)
    request = SAMPLED | {"prompt": [PROMPT, server.tokenize(OTHER, add_special=True)], "n_cmpl": 3}
    replies = server.post("/completion", **request)
    alone = [
        server.complete(text, **(SAMPLED | {"seed": seed})) for text in (PROMPT, OTHER) for seed in (5, 6, 7)
    ]
    assert [reply["index"] for reply in replies] == list(range(6))
    assert [bits(reply) for reply in replies] == [bits(reply) for reply in alone]
    assert len({reply["content"] for reply in replies}) == 6

    chunks = server.stream("/completion", **request)
    assert joined(chunks, lambda chunk: chunk["content"]) == [reply["content"] for reply in replies]
    assert sorted(chunk["index"] for chunk in chunks if chunk["stop"]) == list(range(6))


def test_one_bad_prompt_refuses_the_request(serve):
    server = serve("-c", 64)
    for prompts, problem in [([PROMPT, words(64)], "exceeds"), ([PROMPT, [-1]], "`prompt[1][0]`")]:
        response = server.request("POST", "/completion", json={"prompt": prompts, "stream": True})
        assert problem in error_of(response, 400)["message"]


def test_chat_gives_several_choices(server):
    request = {"model": "any", "messages": [user(PROMPT)], "max_tokens": 8, "seed": 5}
    create = server.sdk().chat.completions.create
    reply = create(n=2, **request)
    texts = [choice.message.content for choice in reply.choices]
    alone = [create(**(request | {"seed": seed})) for seed in (5, 6)]
    assert texts == [each.choices[0].message.content for each in alone]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (alone[0].usage.prompt_tokens, 16)
    choices = [chunk.choices[0].model_dump() for chunk in create(n=2, stream=True, **request)]
    assert joined(choices, lambda choice: choice["delta"]["content"]) == texts


def test_text_completions_have_the_shape_of_openai(server):
    request = {"model": "any", "prompt": [PROMPT, OTHER], "max_tokens": 4, "temperature": 0, "logprobs": 8}
    native = [server.complete(text) for text in (PROMPT, OTHER)]
    reply = server.sdk().completions.create(**request)
    assert (reply.object, reply.model) == ("text_completion", "tiny.gguf")
    assert reply.usage.prompt_tokens == sum(each["tokens_evaluated"] for each in native)
    assert reply.usage.prompt_tokens_details.cached_tokens == reply.usage.prompt_tokens - 2
    for choice, expected in zip(reply.choices, native, strict=True):
        steps, logprobs = expected["completion_probabilities"], choice.logprobs
        assert (choice.text, choice.finish_reason, logprobs.content) == (expected["content"], "length", steps)
        assert logprobs.token_logprobs == [step["logprob"] for step in steps]
        assert logprobs.text_offset == [len("".join(logprobs.tokens[:n])) for n in range(4)]
        assert logprobs.top_logprobs[0] == {top["token"]: top["logprob"] for top in steps[0]["top_logprobs"]}

    *chunks, usage, done = server.stream("/v1/completions", stream_options={"include_usage": True}, **request)
    choices = [chunk["choices"][0] for chunk in chunks]
    assert joined(choices, lambda choice: choice["text"]) == [each["content"] for each in native]
    first = [choice for choice in choices if choice["index"] == 0]
    assert [choice["finish_reason"] for choice in first] == [None] * 4 + ["length"]
    assert [choice["logprobs"]["text_offset"][0] for choice in first[:4]] == reply.choices[
        0
    ].logprobs.text_offset
    assert (usage["choices"], usage["usage"]["completion_tokens"], done) == ([], 8, "[DONE]")

    for field, value in {"echo": True, "suffix": "a", "best_of": 2, "logprobs": -1}.items():
        response = server.request("POST", "/v1/completions", json=request | {field: value})
        assert error_of(response, 400)["message"].startswith(f"`{field}`")


@pytest.mark.parametrize("path", ["/completion", "/v1/completions", "/v1/chat/completions"])
def test_a_stream_reports_progress_and_timings_if_asked(serve, path):
    server = serve("-ub", 32)

    def stream(length: int, **fields) -> list[dict]:
        request = PROBE | {"prompt": words(length), "messages": [user(words(length))]} | fields
        return [chunk for chunk in server.stream(path, **request) if chunk != "[DONE]"]

    *plain, _ = stream(100)
    assert not any("prompt_progress" in chunk or "timings" in chunk for chunk in plain)

    chunks = stream(300, return_progress=True)
    progress = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk]
    reused, total = cached(chunks[-1]), cached(chunks[-1]) + chunks[-1]["timings"]["prompt_n"]
    assert reused >= 100
    assert {(step["total"], step["cache"]) for step in progress} == {(total, reused)}
    processed = [step["processed"] for step in progress]
    assert processed == sorted(set(processed))
    assert (processed[0], processed[-1], len(processed) > 6) == (reused, total, True)

    timings = [chunk["timings"] for chunk in stream(300, timings_per_token=True) if "timings" in chunk]
    assert [(each["cache_n"], each["prompt_n"], each["predicted_n"]) for each in timings] == [
        (total - 1, 1, count) for count in (1, 2, 3, 4, 4)
    ]


def test_response_fields_choose_what_the_reply_holds(server):
    fields = ["content", "timings/predicted_n", "absent", "content/deeper", ""]
    text = server.complete(PROMPT)["content"]
    assert server.complete(PROMPT, response_fields=fields) == {"content": text, "timings/predicted_n": 4}
    last = server.stream("/completion", prompt=PROMPT, response_fields=fields, **PROBE)[-1]
    assert last == {"content": "", "timings/predicted_n": 4}


def test_an_answer_ends_at_a_line_that_is_indented_too_little(server):
    request = PROBE | {"prompt": PROMPT, "n_predict": 50, "grammar": r'root ::= "a\n \tb\n   c\n ban\nd"'}
    assert server.post("/completion", **request)["content"] == "a\n \tb\n   c\n ban\nd"
    reply = server.post("/completion", n_indent=2, **request)
    assert (reply["content"], reply["stop_type"]) == ("a\n \tb\n   c\n ", "limit")
    chunks = server.stream("/completion", n_indent=2, **request)
    assert "".join(chunk["content"] for chunk in chunks) == reply["content"]


def test_an_answer_that_is_out_of_time_ends_with_its_line(server):
    fields = {"n_predict": 600, "grammar": r'root ::= "x"{500} "\n" "rest"'}
    assert server.complete(PROMPT, t_max_predict_ms=10**9, **fields)["content"] == "x" * 500 + "\nrest"
    reply = server.complete(PROMPT, t_max_predict_ms=1, **fields)
    assert (reply["content"], reply["stop_type"]) == ("x" * 500 + "\n", "limit")
