"""What OpenAI's chat completions, its Responses and Anthropic's Messages must all do."""

import itertools
import json
import time
from dataclasses import replace

import jsonschema
import pytest
from chat_apis import (
    LIST,
    WRITE,
    ChatApi,
    MessagesApi,
    ResponsesApi,
    call_text,
    every_api,
    named_events,
    saying,
    with_tools,
)
from harness import assistant, error_of, system, user
from tiny_models import KINDS, words

CHAT = [system(words(80)), user("ban ten?")]
ARGUMENTS = '{"path": "é", "body": "日本 \\"x\\"\\n", "append": 1.0}'


@every_api
def test_each_api_gives_the_same_answer_and_counts_what_was_cached(serve, serve_cold, speak):
    api = speak(serve())
    expected = ChatApi(serve_cold()).ask(CHAT, limit=6)
    for stream in (False, True):
        history = [system(words(80, seed=stream + 1)), user("ban?")]
        cold, warm = (api.ask(history, stream, limit=6) for _ in range(2))
        assert cold.prompt == warm.prompt == api.count(history) > 80
        assert (cold.cached < 20, warm.cached, warm.generated) == (True, warm.prompt - 1, 6)
        assert api.ask(CHAT, stream, limit=6).said == expected.said


@every_api
def test_reasoning_text_and_calls_are_told_apart_streamed_or_not(serve, speak):
    server = serve(model=with_tools())
    api = speak(server)
    text = f"<think>\nhm é\n</think>\n\nSure.\n{call_text('write', ARGUMENTS)}\n{call_text('list', '{}')}"
    for stream in (False, True):
        turn = api.ask(CHAT, stream, tools=api.tools(WRITE, LIST), limit=400, **saying(server, text))
        assert turn.said == ("Sure.", "hm é", [("write", json.loads(ARGUMENTS)), ("list", {})], "calls")
        assert len({call[0] for call in turn.calls} - {""}) == 2


@every_api
@pytest.mark.parametrize("kind", ["qwen2", "qwen35"])
def test_a_replayed_call_is_read_from_the_cache(serve, speak, kind):
    server = serve(model=with_tools(kind))
    api = speak(server)
    tools = api.tools(WRITE)
    text = f"<think>\nhm\n</think>\n\n{call_text('write', ARGUMENTS)}"
    first = api.ask(CHAT, tools=tools, **saying(server, text))
    assert list(first.calls[0][2]) == ["path", "body", "append"]
    second = api.ask([*CHAT, *first.replay, *api.results(first, "done")], tools=tools, limit=1)
    assert second.cached >= first.prompt + first.generated - 1


@every_api
def test_a_forced_call_fits_its_tools_schema(serve, speak):
    api = speak(serve(model=with_tools()))
    schemas = {tool["name"]: tool["parameters"] for tool in (WRITE, LIST)}
    for seed, name in enumerate([None, None, "write", "list"]):
        turn = api.ask(CHAT, tools=api.tools(WRITE, LIST), temperature=1, seed=seed, **api.forcing(name))
        [(_, called, arguments)] = turn.calls
        assert (turn.ending, turn.text, called) == ("calls", "", name or called)
        jsonschema.validate(arguments, schemas[called])


@every_api
def test_a_call_that_is_cut_short_ends_by_length_and_can_be_sent_back(serve, speak):
    server = serve(model=with_tools())
    api = speak(server)
    fields = {"tools": api.tools(WRITE)} | saying(server, call_text("write", ARGUMENTS))
    for stream in (False, True):
        turn = api.ask(CHAT, stream, limit=40, **fields)
        assert (turn.ending, turn.calls[0][1]) == ("length", "write")
    assert api.ask([*CHAT, *turn.replay, *api.results(turn, "failed")], **fields).ending == "calls"


@every_api
def test_an_answer_fits_the_schema_that_was_asked_for(serve, speak):
    api = speak(serve(model=with_tools()))
    turn = api.ask(CHAT, **api.with_schema(WRITE["parameters"]))
    jsonschema.validate(json.loads(turn.text), WRITE["parameters"])
    impossible = api.body(CHAT, **api.with_schema({"type": "array", "minItems": 5, "maxItems": 2}))
    assert api.server.request("POST", api.path, json=impossible).status_code == 400


@every_api
def test_a_last_message_of_the_assistant_is_continued(serve, speak):
    server = serve()
    prompt = server.post("/apply-template", messages=CHAT)["prompt"] + "ban ten"
    expected = server.complete(prompt, ignore_eos=False)["content"]
    assert speak(server).ask([*CHAT, assistant("ban ten")], limit=4).text == expected


def test_a_streamed_call_sends_its_index_id_and_name_once(serve):
    server = serve(model=with_tools())
    body = {"messages": CHAT, "tools": ChatApi(server).tools(WRITE, LIST)}
    body |= saying(server, f"{call_text('write', ARGUMENTS)}\n{call_text('list', '{}')}")
    whole = server.post("/v1/chat/completions", **body)["choices"][0]["message"]
    *chunks, last, _ = server.stream("/v1/chat/completions", **body)
    deltas = [call for chunk in chunks for call in chunk["choices"][0]["delta"].get("tool_calls", [])]
    assert (whole["content"], last["choices"][0]["finish_reason"]) == (None, "tool_calls")
    for index, call in enumerate(whole["tool_calls"]):
        first, *rest = (delta for delta in deltas if delta["index"] == index)
        assert (first["type"], first["function"]["name"]) == ("function", call["function"]["name"])
        assert first["id"]
        assert all(list(delta) == ["index", "function"] and "name" not in delta["function"] for delta in rest)
        assert "".join(delta["function"]["arguments"] for delta in rest) == call["function"]["arguments"]
    assert whole["tool_calls"][0]["function"]["arguments"] == ARGUMENTS


def test_a_template_without_tools_gets_them_as_text(server):
    api = ChatApi(server)
    turn = api.ask(CHAT, tools=api.tools(WRITE), **api.forcing("write"))
    jsonschema.validate(turn.calls[0][2], WRITE["parameters"])
    history = [*CHAT, *turn.replay, *api.results(turn, "it is written")]
    prompt = server.post("/apply-template", messages=history, tools=api.tools(WRITE))["prompt"]
    assert prompt.index("Writes a file.") < prompt.rindex('"write"') < prompt.index("it is written")


def test_the_tools_of_real_clients_are_listed_and_keep_their_namespace(serve):
    server = serve(model=with_tools())
    api = ResponsesApi(server)
    awkward = {"type": "string", "pattern": r"^(?=1)\d+$", "maxLength": 10**9}
    find = {"name": "find", "parameters": {"type": "object", "properties": {"digits": awkward}}}
    tools = [
        *api.tools(find),
        {"type": "web_search"},
        {"type": "namespace", "name": "files", "description": "", "tools": api.tools(WRITE, LIST)},
    ]
    flat = ChatApi(server).tools(find, WRITE | {"name": "files__write"}, LIST | {"name": "files__list"})
    assert api.count(CHAT, tools=tools) == ChatApi(server).count(CHAT, tools=flat)

    first = api.ask(CHAT, tools=tools, **api.forcing("write"))
    assert (first.replay[-1]["namespace"], first.replay[-1]["name"]) == ("files", "write")
    said = api.ask(CHAT, tools=tools, **saying(server, call_text("files__list", "{}")))
    after = api.ask([*CHAT, *said.replay, *api.results(said, "done")], tools=tools, limit=1)
    assert after.cached >= said.prompt + said.generated - 1


def test_a_custom_tool_takes_one_text(serve):
    server = serve(model=with_tools())
    body = {"input": CHAT, "tools": [{"type": "custom", "name": "patch"}]}
    reply = server.post("/v1/responses", **body, **saying(server, call_text("patch", '{"input": "a\\nb"}')))
    [call] = reply["output"]
    assert (call["type"], call["name"], call["input"]) == ("custom_tool_call", "patch", "a\nb")
    body["input"] = [
        *CHAT,
        call,
        {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": ""},
    ]
    usage = server.post("/v1/responses", **body, max_output_tokens=1)["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] == reply["usage"]["total_tokens"] - 1


def test_the_events_of_a_response_are_numbered_and_nested(server):
    events = named_events(
        server.request("POST", "/v1/responses", json={"input": "ban", "max_output_tokens": 2, "stream": True})
    )
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [name.removeprefix("response.") for name, _ in itertools.groupby(e["type"] for e in events)] == [
        "created", "in_progress", "output_item.added", "content_part.added", "output_text.delta",
        "output_text.done", "content_part.done", "output_item.done", "incomplete",
    ]  # fmt: skip
    assert events[-1]["response"]["output"] == [events[-2]["item"]]


def test_a_message_starts_with_all_of_its_input_counted(server):
    body = {"messages": CHAT, "max_tokens": 2, "stream": True}
    length = MessagesApi(server).count(CHAT)
    for reused in (0, length - 1):
        start, *_, delta, stop = named_events(server.request("POST", "/v1/messages?beta=true", json=body))
        usage = start["message"]["usage"]
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (length - reused, reused)
        assert (delta["usage"]["output_tokens"], stop["type"]) == (2, "message_stop")


def test_a_stop_sequence_is_named(server):
    text = MessagesApi(server).ask(CHAT, limit=6).text
    reply = server.post("/v1/messages", messages=CHAT, temperature=0, stop_sequences=[text[9:]])
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", text[9:])


def test_each_api_words_an_overflow_as_its_clients_expect(serve):
    server = serve("-c", 256)
    ChatApi(server).ask(CHAT, limit=128000)
    long = [user(words(300))]
    length = ChatApi(server).count(long)
    for stream in (False, True):
        error = error_of(server.request("POST", ChatApi.path, json={"messages": long, "stream": stream}), 400)
        assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == (
            "exceed_context_size_error",
            length,
            256,
        )

        response = server.request("POST", MessagesApi.path, json={"messages": long, "stream": stream})
        assert (response.json()["type"], error_of(response, 400)["type"]) == (
            "error",
            "invalid_request_error",
        )
        assert error_of(response, 400)["message"] == f"prompt is too long: {length} tokens > 256 maximum"

    response = server.request("POST", ResponsesApi.path, json={"input": long})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "context_length_exceeded")
    failed = named_events(server.request("POST", ResponsesApi.path, json={"input": long, "stream": True}))[-1]
    assert (failed["type"], failed["response"]["error"]["code"]) == (
        "response.failed",
        "context_length_exceeded",
    )
    assert "raise -c" in failed["response"]["error"]["message"]

    for speak in (ChatApi, ResponsesApi, MessagesApi):
        turn = speak(server).ask(CHAT, limit=128000)
        assert turn.cached == turn.prompt - 1


@pytest.mark.parametrize(
    ("path", "beat"),
    [
        (ChatApi.path, '"delta":{}'),
        (ResponsesApi.path, '"type":"response.in_progress"'),
        (MessagesApi.path, '"type":"ping"'),
        ("/completion", '"stop":false'),
    ],
)
def test_a_stream_that_waits_gets_its_headers_and_heartbeats(serve, path, beat):
    server = serve(
        "-np", 1, "-t", 1, "--sse-ping-interval", 1, model=replace(KINDS["llama"], context=1 << 17)
    )
    endless = {"prompt": "ban", "ignore_eos": True, "stream": True}
    body = {"messages": CHAT, "input": CHAT, "max_tokens": 1, "stream": True}
    body |= {"prompt": "ban"} if path == "/completion" else {}
    with server.request("POST", "/completion", json=endless, stream=True) as blocking:
        assert blocking.status_code == 200
        waiting = server.request("POST", path, json=body, stream=True)
        assert waiting.headers["X-Reprise-Cache-Reason"] == "pending"
        lines = (line.decode() for line in waiting.iter_lines(chunk_size=None) if line.startswith(b"data: "))
        start = time.monotonic()
        assert len(list(itertools.islice((line for line in lines if beat in line), 3))) == 3
        assert time.monotonic() - start > 1.5  # They are no flood.
    assert "error" not in json.loads([line for line in lines if "[DONE]" not in line][-1][6:])


@every_api
def test_a_header_gives_the_reason_for_a_miss(server, speak):
    api = speak(server)
    for history, expected in [
        (CHAT, "never_seen"),
        (CHAT, "hit"),
        ([system(words(40) + words(200, seed=1))], "diverged"),
    ]:
        response = server.request("POST", api.path, json=api.body(history, max_tokens=1))
        assert (
            response.headers["X-Reprise-Cache-Reason"]
            == response.json()["usage"]["prefix_cache"]["reason"]
            == expected
        )
    # A machine that is busy enough may not have searched the cache when the headers are due.
    streamed = (
        server.request("POST", api.path, json=api.body(CHAT, max_tokens=1, stream=True)) for _ in range(20)
    )
    assert any(response.headers["X-Reprise-Cache-Reason"] == "hit" for response in streamed)


def test_content_that_cannot_be_used_is_refused_by_name(server):
    def block(**fields):
        return [user([fields])]

    for path, name, body in [
        (MessagesApi.path, "messages[0].content[0].type", {"messages": block(type="container_upload")}),
        (
            MessagesApi.path,
            "messages[0].content[0].source.type",
            {"messages": block(type="document", source={"type": "url"})},
        ),
        (
            MessagesApi.path,
            "messages[0].content[0].source.data",
            {"messages": block(type="document", source={"type": "base64", "data": "JVBERi0xLjQKAAEC"})},
        ),
        (MessagesApi.path, "messages", {"messages": [], "system": "a"}),
        (MessagesApi.path, "tool_choice", {"messages": CHAT, "tool_choice": {"type": "any"}}),
        (MessagesApi.path, "tools[1].name", {"messages": CHAT, "tools": [{"name": "a"}, {"name": "a"}]}),
        (ResponsesApi.path, "input", {}),
        (
            ResponsesApi.path,
            "input[0].content[0].file_url",
            {"input": block(type="input_file", file_url="a")},
        ),
        (ResponsesApi.path, "previous_response_id", {"input": "a", "previous_response_id": "resp_1"}),
        (ChatApi.path, "tool_choice", {"messages": CHAT, "tool_choice": {"function": {"name": "absent"}}}),
        (ChatApi.path, "messages", {"messages": [user("a"), assistant("b"), assistant("c")]}),
    ]:
        response = server.request("POST", path, json=body)
        assert response.status_code == 400, name
        assert response.json()["error"]["message"].startswith(f"`{name}` ")
