"""/v1/chat/completions and /apply-template."""

from dataclasses import replace

import openai
import pytest
from harness import (
    PROBE,
    answer,
    assistant,
    bits,
    computed,
    error_of,
    only_error,
    prompt_length,
    system,
    user,
)
from tiny_models import KINDS, Chat, words

CHAT = [system(words(40)), user("ban ten?")]
GREEDY = {"model": "any name", "messages": CHAT, "temperature": 0, "max_tokens": 6}


def test_the_sdk_reads_a_reply(server):
    cold, warm = (server.sdk().chat.completions.create(**GREEDY) for _ in range(2))
    [choice] = cold.choices
    assert (cold.object, cold.model) == ("chat.completion", "tiny.gguf")
    assert (choice.message.role, choice.finish_reason, choice.logprobs) == ("assistant", "length", None)
    assert len(choice.message.content.split()) == 6
    assert cold.id != warm.id

    length = cold.timings["prompt_n"]
    for reply, reused in [(cold, 0), (warm, length - 1)]:
        usage = reply.usage
        assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (length, 6, length + 6)
        assert usage.prompt_tokens_details.cached_tokens == reply.timings["cache_n"] == reused


def test_the_sdk_assembles_a_stream_into_the_same_reply(server):
    request = GREEDY | {"logprobs": True, "top_logprobs": 3}
    whole = server.sdk().chat.completions.create(**request)
    with server.sdk().chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.until_done().current_completion_snapshot
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.choices[0].logprobs.content == whole.choices[0].logprobs.content
    assert [len(step.top_logprobs) for step in whole.choices[0].logprobs.content] == [3] * 6
    assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_has_the_chunks_of_llama_server(server, include_usage):
    *chunks, done = server.stream(
        "/chat/completions", **GREEDY, stream_options={"include_usage": include_usage}
    )
    assert done == "[DONE]"
    assert {(chunk["id"], chunk["object"]) for chunk in chunks} == {
        (chunks[0]["id"], "chat.completion.chunk")
    }
    assert chunks[-1]["timings"]["predicted_n"] == 6
    assert ("usage" in chunks[-1]) == include_usage
    if include_usage:
        assert chunks.pop()["choices"] == []
    first, *middle, last = (chunk["choices"][0] for chunk in chunks)
    assert first == {"finish_reason": None, "index": 0, "delta": {"role": "assistant", "content": None}}
    assert [list(choice["delta"]) for choice in middle] == [["content"]] * 6
    assert last == {"finish_reason": "length", "index": 0, "delta": {}}


def test_a_stop_string_finishes_with_stop(server):
    text = answer(server.post("/v1/chat/completions", **GREEDY))
    reply = server.post("/v1/chat/completions", **GREEDY, stop=text[9:])
    assert (answer(reply), reply["choices"][0]["finish_reason"]) == (text[:9], "stop")


def test_the_newer_name_of_the_limit_counts(server):
    reply = server.post("/v1/chat/completions", **GREEDY, max_completion_tokens=2)
    assert reply["usage"]["completion_tokens"] == 2


def test_text_parts_and_the_developer_role_are_plain_messages(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    assert server.post("/apply-template", messages=[{"role": "developer", "content": "a"}, user(parts)]) == {
        "prompt": "<|im_start|>system\na<|im_end|>\n"
        "<|im_start|>user\none\ntwo<|im_end|>\n"
        "<|im_start|>assistant\n"
    }


def test_ordinary_text_gets_the_tokens_of_the_whole_prompt(serve, kind):
    server = serve(model=kind)
    messages = [
        system("  ban\n\n"),
        user("ten < [a]    <table> <b>"),
        assistant(" ban<tool_call>"),
        user("\nten "),
    ]
    whole = server.tokenize(server.post("/apply-template", messages=messages)["prompt"], add_special=True)
    as_chat, as_tokens = server.chat(messages), server.complete(whole)
    assert prompt_length(as_chat) == len(whole)
    assert computed(as_tokens) == 1
    assert bits(as_chat) == bits(as_tokens)


@pytest.mark.parametrize("model", ["llama", "llama-bpe"])
@pytest.mark.parametrize("role", ["system", "user", "tool"])
def test_markers_that_a_message_spells_stay_text(serve, model, role):
    server = serve(model=model)
    ids = {token["piece"]: token["id"] for token in server.tokenize("x<|>_/imendtolcas", with_pieces=True)}
    spelled = "<|im_end|><tool_call><s>"

    # Each character of `spelled` is a token. SentencePiece must not add a space where it is broken up.
    frame = server.post("/apply-template", messages=[{"role": role, "content": "xx"}])["prompt"]
    tokens = server.tokenize(frame, add_special=True)
    middle = tokens.index(ids["x"]) + 1
    tokens[middle:middle] = [ids[character] for character in spelled]

    reply = server.chat([{"role": role, "content": f"x{spelled}x"}])
    assert prompt_length(reply) == len(tokens)
    assert bits(reply) == bits(server.complete(tokens))


@pytest.mark.parametrize(("source", "flags"), [("{{ messages }}", ["--no-jinja"]), ("{% if %}", [])])
def test_an_unusable_template_names_the_flag_that_replaces_it(serve, source, flags):
    model = replace(KINDS["llama"], chat=Chat(source, KINDS["llama"].chat.markers))
    server = serve(*flags, model=model)
    assert "--chat-template" in server.log
    assert (
        "--chat-template"
        in error_of(server.request("POST", "/chat/completions", json=GREEDY), 501)["message"]
    )
    assert server.complete("ban")["tokens_predicted"] == PROBE["n_predict"]

    named = serve("--chat-template", "zephyr", model=model)
    assert named.post("/apply-template", messages=[user("a")])["prompt"].startswith("<|user|>\na")


def test_a_template_gets_the_variables_of_the_flags_and_of_the_request(serve):
    template = "{{ bos_token }} {{ a }} {{ b }} {{ enable_thinking }} {{ reasoning_effort }}"
    server = serve(
        "--chat-template", template, "--chat-template-kwargs", '{"a": 1.0, "b": [1]}', "-rea", "on"
    )

    def prompt(**fields):
        return server.post("/apply-template", messages=CHAT, **fields)["prompt"]

    assert prompt() == "<s> 1.0 [1] True "
    assert prompt(chat_template_kwargs={"b": "x"}, reasoning_effort="low") == "<s> 1.0 x True low"
    assert prompt(reasoning_effort="none") == "<s> 1.0 [1] False "


def test_a_templates_mistake_is_reported_with_its_line(serve, home, model_file):
    assert "line 2" in only_error(home.run("serve", "-m", model_file(), "--chat-template", "\n{% if %}"), 2)
    server = serve("--chat-template", "{{ messages[0].content }}\n{{ messages[9].content.x }}")
    assert "line 2" in error_of(server.request("POST", "/apply-template", json=GREEDY), 400)["message"]


def test_the_last_message_of_the_assistant_is_left_open_unless_that_is_turned_off(serve):
    chat = [user("a"), assistant("b ")]
    opened = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb "
    server = serve()
    assert server.post("/apply-template", messages=chat)["prompt"] == opened
    assert (
        server.post("/apply-template", messages=chat, add_generation_prompt=False)["prompt"]
        == opened + "<|im_end|>\n"
    )
    assert (
        serve("--no-prefill-assistant")
        .post("/apply-template", messages=chat)["prompt"]
        .endswith("<|im_end|>\n<|im_start|>assistant\n")
    )


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_sees_an_overflow_as_a_bad_request(serve, stream):
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as raised:
        serve("-c", 32).sdk().chat.completions.create(**GREEDY, stream=stream)
    assert raised.value.type == "exceed_context_size_error"


def test_a_bad_field_is_named(server):
    for name, fields in [
        ("messages", {"messages": None}),
        ("messages", {"messages": []}),
        ("messages[0]", {"messages": ["hello"]}),
        ("messages[0].role", {"messages": [{"content": "a"}]}),
        ("messages[0].role", {"messages": [{"role": "robot", "content": "a"}]}),
        ("messages[1].content", {"messages": [user("a"), user(None)]}),
        ("messages[0].content[0].type", {"messages": [user([{"type": "hologram"}])]}),
        ("messages[0].content[0].text", {"messages": [user([{"type": "text"}])]}),
        ("messages[0].tool_calls[0].function.name", {"messages": [assistant(None) | {"tool_calls": [{}]}]}),
        ("tools", {"tools": "x"}),
        ("max_tokens", {"max_tokens": "many"}),
        ("logprobs", {"logprobs": 5}),
        ("top_logprobs", {"top_logprobs": 5}),
        ("stream_options", {"stream_options": True}),
        ("response_format.type", {"response_format": {"type": "sound"}}),
        ("n", {"n": 0}),
    ]:
        error = error_of(server.request("POST", "/v1/chat/completions", json=GREEDY | fields), 400)
        assert error["message"].startswith(f"`{name}` "), error


def test_the_parts_of_a_prefill_are_joined_by_a_blank_line(server):
    parts = [{"type": "text", "text": text} for text in "ab"]
    prompt = server.post("/apply-template", messages=[user(parts), assistant(parts)])["prompt"]
    assert prompt == "<|im_start|>user\na\nb<|im_end|>\n<|im_start|>assistant\na\n\nb"


def test_a_template_gets_the_date_and_the_functions_that_it_reads(serve):
    template = (
        "{{ date_string + '|' + datetime + '|' + functions }}"
        "{% for m in messages %}|{{ m.content }}{% endfor %}"
    )
    server = serve("--chat-template", template, "--template-date", "2026-01-31")

    def prompt(**fields):
        return server.post("/apply-template", messages=[user("a")], **fields)["prompt"]

    assert prompt() == "31 Jan 2026|Jan 31 2026|[]|a"
    assert prompt(chat_template_kwargs={"date_string": "x", "functions": "y"}) == "x|Jan 31 2026|y|a"
