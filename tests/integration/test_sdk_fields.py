"""Each field of the official SDKs that changes an answer is honoured, or else refused by name."""

import gzip
import json
import re
import zlib

import openai
import pytest
import scripted_model
from chat_apis import (
    LIST,
    TOOL_CHAT,
    WRITE,
    ChatApi,
    MessagesApi,
    ResponsesApi,
    anthropic_sdk,
    call_text,
    named_events,
    saying,
    with_tools,
)
from harness import Home, Server, assistant, error_of, system, user, wait_until
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseOutputMessage
from tiny_models import words

CHAT = [user(words(10))]
ARGUMENTS = '{"path": "a", "append": true}'


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_file):
    # Random weights would reason before a required call, and never stop.
    flags = ("-m", model_file(with_tools()), "--reasoning", "off", "-n", 300, "-t", 1)
    server = Server(Home(tmp_path_factory.mktemp("sdk") / "home"), *flags)
    yield server
    server.stop()


def prompt_of(server, messages: list, **fields) -> str:
    return server.post("/apply-template", messages=messages, **fields)["prompt"]


def test_functions_are_tools_that_are_called_in_their_own_form(server):
    completions = server.sdk().chat.completions
    request = {"model": "any", "messages": CHAT, "functions": [LIST, WRITE], "temperature": 0}
    reply = completions.create(**request, function_call={"name": "write"})
    [choice] = ChatCompletion.model_validate(reply.to_dict()).choices
    call = choice.message.function_call
    assert (choice.finish_reason, call.name, choice.message.tool_calls) == ("function_call", "write", None)
    assert set(json.loads(call.arguments)) == {"path", "append"}
    with completions.stream(**request, function_call={"name": "write"}) as events:
        [streamed] = events.get_final_completion().choices
    assert (streamed.finish_reason, streamed.message.function_call.to_dict()) == (
        "function_call",
        call.to_dict(),
    )

    said = {"name": "write", "arguments": ARGUMENTS}
    old = [assistant(None) | {"function_call": said}, {"role": "function", "name": "write", "content": "ok"}]
    new = [
        assistant(None) | {"tool_calls": [{"id": "a", "function": said}]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
    ]
    tools = ChatApi(server).tools(WRITE)
    assert prompt_of(server, CHAT + old, functions=[WRITE]) == prompt_of(server, CHAT + new, tools=tools)


def test_a_custom_tool_of_a_chat_is_called_with_its_text(server):
    body = {"messages": CHAT, "tools": [{"type": "custom", "custom": {"name": "patch"}}]}
    said = saying(server, call_text("patch", '{"input": "a\\nb"}'))
    reply = server.post(ChatApi.path, **body, **said)
    [choice] = ChatCompletion.model_validate(reply).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.custom.name, call.custom.input) == ("tool_calls", "patch", "a\nb")
    deltas = [chunk["choices"][0]["delta"] for chunk in server.stream(ChatApi.path, **body, **said)[:-1]]
    pieces = [delta["tool_calls"][0]["custom"] for delta in deltas if "tool_calls" in delta]
    assert (pieces[0]["name"], "".join(piece["input"] for piece in pieces)) == ("patch", "a\nb")

    body["messages"] = [
        *CHAT,
        choice.message.to_dict(),
        {"role": "tool", "tool_call_id": call.id, "content": "ok"},
    ]
    after = server.post(ChatApi.path, **body, max_tokens=1)
    assert after["timings"]["cache_n"] == reply["usage"]["total_tokens"] - 1


def test_a_custom_tool_follows_its_regex_and_reports_a_grammar_that_is_not_enforced(server):
    def custom(syntax: str, definition: str) -> dict:
        grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
        tool = {"type": "custom", "name": "dial"}
        return {
            "input": CHAT,
            "tools": [tool | {"format": grammar}],
            "tool_choice": tool,
            "parallel_tool_calls": False,
        }

    body = custom("regex", r"\d{3}-(yes|no)") | {"stream": True}
    events = {
        event["type"]: event for event in named_events(server.request("POST", ResponsesApi.path, json=body))
    }
    [call] = events["response.completed"]["response"]["output"]
    assert re.fullmatch(r"\d{3}-(yes|no)", call["input"])
    assert events["response.custom_tool_call_input.delta"]["delta"] == call["input"]
    assert "relaxed_keywords" not in events["response.completed"]["response"]

    lark = server.post(ResponsesApi.path, **custom("lark", f'start: "{words(100)}"'), max_output_tokens=1)
    assert [(entry["keyword"], entry["tool"]) for entry in lark["relaxed_keywords"]] == [("format", "dial")]
    assert (
        lark["usage"]["input_tokens"] > events["response.completed"]["response"]["usage"]["input_tokens"] + 80
    )


@pytest.mark.parametrize("speak", [ChatApi, ResponsesApi])
def test_allowed_tools_narrow_the_calls_and_leave_the_prompt_alone(serve, tmp_path, speak):
    wish = ["<tool_call>", '\n{"name": "', "list", '", "arguments": ', "{}", "}\n", "</tool_call>"]
    api = speak(serve(model=scripted_model.write(tmp_path / "m.gguf", wish, chat=TOOL_CHAT)))
    tools = api.tools(LIST, WRITE)

    def ask(mode: str, *names: str):
        allowed = {"mode": mode, "tools": api.tools(*({"name": name} for name in names))}
        choice = {"type": "allowed_tools"} | ({"allowed_tools": allowed} if speak is ChatApi else allowed)
        return api.ask(CHAT, tools=tools, tool_choice=choice, parallel_tool_calls=False)

    free = api.ask(CHAT, tools=tools)
    assert [name for _, name, _ in free.calls] == ["list"]
    for mode, names in [("auto", ["list"]), ("auto", ["write"]), ("required", ["write"]), ("auto", [])]:
        turn = ask(mode, *names)
        assert [name for _, name, _ in turn.calls] == names
        assert (turn.prompt, turn.cached) == (free.prompt, free.prompt - 1)
    with pytest.raises(openai.BadRequestError, match=r"names no function.*absent"):
        ask("auto", "absent")


def test_a_response_gives_the_logprobs_of_its_text_alone_as_a_chat_does(server):
    text = " ban é dish"
    fields = saying(server, f"<think>\nban\n</think>\n\n{text.strip()}") | {"top_logprobs": 3}
    chat = server.post(ChatApi.path, messages=CHAT, logprobs=True, **fields)["choices"][0]["logprobs"][
        "content"
    ]
    message = server.post(ResponsesApi.path, input=CHAT, **fields)["output"][1]
    [part] = ResponseOutputMessage.model_validate(message).content
    assert bytes(byte for step in part.logprobs for byte in step.bytes).decode() == part.text == text.strip()
    steps = message["content"][0]["logprobs"]
    assert any(chat[start : start + len(steps)] == steps for start in range(len(chat)))
    assert {len(step["top_logprobs"]) for step in steps} == {3}

    events = named_events(
        server.request("POST", ResponsesApi.path, json=fields | {"input": CHAT, "stream": True})
    )
    deltas = [event for event in events if event["type"] == "response.output_text.delta"]
    assert [step for delta in deltas for step in delta["logprobs"]] == steps
    assert events[-1]["response"]["output"][1]["content"] == message["content"]

    for include, count in [([], 0), (["message.output_text.logprobs"], 1)]:
        reply = server.post(ResponsesApi.path, input=CHAT, include=include, **saying(server, " ban"))
        assert [step["top_logprobs"] for step in reply["output"][0]["content"][0]["logprobs"]] == [[]] * count


def test_reasoning_comes_back_from_its_encrypted_content(server):
    said = saying(server, f"<think>\n{words(20).strip()}\n</think>\n\n" + call_text("list", "{}"))
    api = ResponsesApi(server)
    turn = api.ask(CHAT, tools=api.tools(LIST), store=False, include=["reasoning.encrypted_content"], **said)
    reasoning, call = turn.replay

    def count(**members) -> int:
        return api.count(
            [*CHAT, {"type": "reasoning", "summary": []} | members, call, *api.results(turn, "ok")]
        )

    assert count(encrypted_content=reasoning["encrypted_content"]) == count(content=reasoning["content"])
    assert count(encrypted_content="of another server") == count() < count(content=reasoning["content"])


@pytest.mark.parametrize(
    ("headers", "last"),
    [
        ({}, "response.incomplete"),
        ({"originator": "codex_exec"}, "response.completed"),
        ({"User-Agent": "codex_cli_rs/0.106.0"}, "response.completed"),
    ],
)
def test_a_stream_that_is_cut_short_says_so_to_all_but_codex(server, headers, last):
    body = {"input": CHAT, "stream": True} | saying(server, " ban ban ban")
    for limit, expected in [(2, (last, "incomplete")), (9, ("response.completed", "completed"))]:
        reply = server.request(
            "POST", ResponsesApi.path, json=body | {"max_output_tokens": limit}, headers=headers
        )
        event = named_events(reply)[-1]
        assert (event["type"], event["response"]["status"]) == expected
        assert event["response"]["output"][0]["status"] == expected[1]


def test_verbosity_and_a_task_budget_are_told_to_the_model(server):
    messages = [system("Be kind."), *CHAT]
    assert prompt_of(server, messages, verbosity="medium") == prompt_of(server, messages)
    assert "Be kind.\nKeep your answers brief.<|im_end|>" in prompt_of(server, messages, verbosity="low")
    thorough = ChatApi(server).count(CHAT, verbosity="high")
    assert (
        ResponsesApi(server).count(CHAT, text={"verbosity": "high"}) == thorough > ChatApi(server).count(CHAT)
    )
    budget = {"task_budget": {"type": "tokens", "total": 500, "remaining": 20}}
    told = [system("Finish the whole task within about 500 tokens."), *CHAT]
    assert MessagesApi(server).count(CHAT, output_config=budget) == ChatApi(server).count(told)


def test_context_management_clears_old_results_and_thinking(serve):
    api = MessagesApi(
        serve(
            "--chat-template", "{% for m in messages %}{{ m.reasoning_content }}{{ m.content }}{% endfor %}"
        )
    )

    def history(*steps: tuple[str, str]) -> list:
        messages = []
        for index, (thought, result) in enumerate(steps):
            call = {"type": "tool_use", "id": f"t{index}", "name": f"tool{index}", "input": {}}
            messages += [user("ban"), assistant([{"type": "thinking", "thinking": thought}, call])]
            messages += [
                user([{"type": "tool_result", "tool_use_id": call["id"], "content": result}]),
                assistant("ok"),
            ]
        return [*messages, user("ban")]

    long, cleared = words(100), "[This result was cleared to save room.]"
    whole = history((long, long), (long, long), (long, long))
    uses = {"type": "clear_tool_uses_20250919", "keep": {"type": "tool_uses", "value": 1}}
    due = uses | {"trigger": {"type": "input_tokens", "value": 300}}
    thinking = {"type": "clear_thinking_20251015"}
    for edit, expected in [
        (uses, whole),
        (due, history((long, cleared), (long, cleared), (long, long))),
        (due | {"exclude_tools": ["tool0"]}, history((long, long), (long, cleared), (long, long))),
        (due | {"clear_at_least": {"type": "input_tokens", "value": 1000}}, whole),
        (thinking | {"keep": "all"}, whole),
        (
            thinking | {"keep": {"type": "thinking_turns", "value": 2}},
            history(("", long), (long, long), (long, long)),
        ),
    ]:
        assert api.count(whole, context_management={"edits": [edit]}) == api.count(expected), edit
        assert expected is whole or api.count(expected) < api.count(whole)


def test_the_tools_that_anthropic_defines_for_clients_can_be_called(server):
    api = MessagesApi(server)
    tools = [
        {"type": "bash_20250124", "name": "bash"},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "memory_20250818", "name": "memory"},
    ]
    for tool in tools:
        assert api.ask(CHAT, tools=tools, limit=100, **api.forcing(tool["name"])).calls[0][1] == tool["name"]
    [write] = api.tools(WRITE)
    examples = {"input_examples": [{"path": words(50)}]}
    assert api.count(CHAT, tools=[write | examples]) > api.count(CHAT, tools=[write]) + 50


def test_what_needs_the_provider_is_refused_by_name(server):
    for api, name, fields in [
        (ChatApi, "audio", {"audio": {"voice": "alloy", "format": "wav"}}),
        (ChatApi, "modalities", {"modalities": ["text", "audio"]}),
        (ChatApi, "web_search_options", {"web_search_options": {}}),
        (ChatApi, "function_call", {"functions": [LIST], "function_call": {"name": "absent"}}),
        (ResponsesApi, "conversation", {"conversation": "conv_1"}),
        (ResponsesApi, "prompt", {"prompt": {"id": "pmpt_1"}}),
        (ResponsesApi, "background", {"background": True}),
        (ResponsesApi, "context_management", {"context_management": [{"type": "compaction"}]}),
        (ResponsesApi, "tool_choice.type", {"tool_choice": {"type": "web_search_preview"}}),
        (ResponsesApi, "truncation", {"truncation": "middle"}),
        (MessagesApi, "mcp_servers", {"mcp_servers": [{"type": "url", "name": "a", "url": "a"}]}),
        (MessagesApi, "container", {"container": {"skills": []}}),
        (
            MessagesApi,
            "context_management.edits[0].type",
            {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        ),
        (MessagesApi, "tools[0].type", {"tools": [{"type": "computer_20250124", "name": "computer"}]}),
    ]:
        response = server.request("POST", api.path, json=api(server).body(CHAT, max_tokens=1, **fields))
        assert response.status_code == 400, name
        assert response.json()["error"]["message"].startswith(f"`{name}` ")
    server.post(
        ChatApi.path, messages=CHAT, max_tokens=1, modalities=["text"], service_tier="auto", unknown=1
    )


def test_a_message_has_timings(server):
    body = {"messages": CHAT, "max_tokens": 2, "ignore_eos": True}
    events = named_events(server.request("POST", MessagesApi.path, json=body | {"stream": True}))
    for reply in (server.post(MessagesApi.path, **body), events[-2]):
        assert reply["timings"]["prompt_n"] == reply["usage"]["input_tokens"]
        assert reply["timings"]["predicted_n"] == 2


def test_the_first_report_of_progress_counts_no_time(server):
    fields = {"prompt": words(20, seed=3), "n_predict": 1, "return_progress": True, "timings_per_token": True}
    first, *_, last = server.stream("/completion", **fields)
    assert first["timings"]["prompt_ms"] == 0 < last["timings"]["prompt_ms"]


def test_a_body_may_be_compressed_and_is_limited_by_its_inflated_size(server):
    def send(data: bytes, encoding: str):
        return server.request("POST", "/tokenize", data=data, headers={"Content-Encoding": encoding})

    body = json.dumps({"content": words(500)}).encode()
    for data, encoding in [
        (gzip.compress(body), "gzip"),
        (zlib.compress(body), "deflate"),
        (body, "identity"),
    ]:
        reply = send(data, encoding)
        assert reply.json()["tokens"] == server.tokenize(words(500))
        assert "Content-Encoding" not in reply.headers
    assert "64 MiB" in error_of(send(gzip.compress(b" " * (65 << 20), 1), "gzip"), 413)["message"]
    assert "`Content-Encoding`" in error_of(send(body, "gzip"), 400)["message"]
    assert "use gzip" in error_of(send(body, "br"), 415)["message"]


def test_a_header_may_be_as_long_as_a_proxy_makes_it(server):
    assert server.request("GET", "/props", headers={"Cookie": "a" * 16_384}).status_code == 200
    assert (
        "32 KiB"
        in error_of(server.request("GET", "/props", headers={"Cookie": "a" * 40_000}), 400)["message"]
    )


def test_a_file_is_deleted_when_it_expires_also_after_an_export_and_a_restart(serve, home):
    server = serve()
    files = server.sdk().files

    def upload(text: str, seconds: int):
        expiry = {"anchor": "created_at", "seconds": seconds}
        return files.create(file=("a.txt", text.encode()), purpose="user_data", expires_after=expiry)

    lasting = upload(words(20), 3600)
    assert lasting.expires_at == lasting.created_at + 3600
    with pytest.raises(openai.BadRequestError, match=r"expires_after\[seconds\]"):
        upload("ban", 0)
    theirs = anthropic_sdk(server).files.upload(file=("b.txt", b"ban"), expires_in_seconds=3600)
    assert (theirs.expires_at - theirs.created_at).total_seconds() == 3600
    assert [file.id for file in anthropic_sdk(server).files.list(ids=[theirs.id, "absent"])] == [theirs.id]

    brief = upload("zebra-quartz", 1)
    wait_until(lambda: server.request("GET", f"/v1/files/{brief.id}").status_code == 404, "it has expired")
    assert b"zebra-quartz" not in (home.store / "documents.db").read_bytes()

    export = server.get(f"/v1/documents/{lasting.id}?action=export")
    server.post("/v1/documents/copy?action=import", **export | {"id": "copy"})
    server.stop()
    assert serve().get("/v1/files/copy")["expires_at"] == lasting.expires_at
