"""What a client keeps in its history is answered, and reaches the model as the model would expect it."""

import base64
import json

import pytest
from chat_apis import ChatApi, MessagesApi, ResponsesApi, every_api, saying, shared_template, with_tools
from harness import assistant, error_of, system, user, wait_until
from histories import FUNCTIONS, PICTURE, as_messages, as_responses, call, calling, result
from office_files import pdf

TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
IMAGE = {"type": "image_url", "image_url": {"url": PICTURE}}
FORMS = {ChatApi: list, ResponsesApi: as_responses, MessagesApi: as_messages}
NOTE = "[{} is left out here, as it could not be given to you.]"


@pytest.fixture
def serve_template(serve):
    return lambda name, *flags: serve(
        "--chat-template-file", shared_template(name), *flags, model=with_tools()
    )


def prompt_of(server, messages: list[dict], **fields) -> str:
    return server.post("/apply-template", messages=messages, **({"tools": TOOLS} | fields))["prompt"]


def assert_same_prompt(api, history: list, expected: list[dict]) -> None:
    """`history` in `api` is the prompt of the chat messages `expected`, which is then found in the cache."""
    known = ChatApi(api.server).ask(expected, tools=TOOLS, limit=1)
    turn = api.ask(history, tools=api.tools(*FUNCTIONS), limit=1)
    assert (turn.prompt, turn.cached) == (known.prompt, known.prompt - 1)


@every_api
def test_results_in_another_order_give_the_same_prompt(serve, speak):
    api = speak(serve(model=with_tools()))
    asked = [user("Go."), calling(call(1), call(2, "find_it"))]
    assert_same_prompt(api, FORMS[speak]([*asked, result(2), result(1)]), [*asked, result(1), result(2)])


def test_results_without_ids_are_paired_by_name_and_then_by_order(serve):
    server = serve(model=with_tools())
    asked = [user("Go."), calling(call(1), call(2, "find_it"), call(3))]
    named = [
        {"role": "tool", "name": "find_it", "content": "R2x"},
        *({"role": "tool", "content": f"R{n}x"} for n in (1, 3)),
    ]
    assert prompt_of(server, [*asked, *named]) == prompt_of(server, [*asked, *map(result, (1, 2, 3))])


def test_a_result_is_never_given_to_another_call(serve):
    server = serve(model=with_tools())
    prompt = prompt_of(server, [user("Go."), calling(call(1)), result(2), assistant("Hm."), result(1)])
    assert prompt.endswith(
        "tool\n[This call has no result.]<|im_end|>\n"
        '<|im_start|>user\n<tool_response name="">\nR2x\n</tool_response><|im_end|>\n'
        "<|im_start|>assistant\nHm.<|im_end|>\n"
        '<|im_start|>user\n<tool_response name="read_it">\nR1x\n</tool_response><|im_end|>\n'
        "<|im_start|>assistant\n"
    )


def test_a_template_that_prints_ids_for_names_gets_the_names(serve_template):
    prompt = prompt_of(
        serve_template("Kimi-K2-Thinking"), [user("Go."), calling(call(1, "find_it")), result(1)]
    )
    assert prompt.count("functions.find_it:0") == 2


def test_what_cannot_be_read_in_a_result_becomes_a_note(serve):
    server = serve(model=with_tools())
    scan = base64.b64encode(pdf("")).decode()
    asked = [user("Go."), calling(call(1))]
    for speak, part, what in [
        (ChatApi, IMAGE, "An image"),
        (ChatApi, {"type": "input_audio", "input_audio": {"data": "AAAA"}}, "A recording"),
        (ChatApi, {"type": "file", "file": {"file_data": "?"}}, "A file"),
        (ResponsesApi, {"type": "input_image", "file_id": "gone"}, "An image"),
        (ResponsesApi, {"type": "input_file", "file_id": "gone"}, "A file"),
        (ResponsesApi, {"type": "input_file", "file_url": "gone"}, "A file"),
        (MessagesApi, {"type": "image", "source": {"type": "base64", "data": "AAAA"}}, "An image"),
        (MessagesApi, {"type": "document", "source": {"type": "base64", "data": scan}}, "A file"),
    ]:
        history = FORMS[speak]([*asked, result(1, "PART")])
        history = json.loads(json.dumps(history).replace('"PART"', json.dumps([part])))
        assert_same_prompt(speak(server), history, [*asked, result(1, NOTE.format(what))])
    wait_until(lambda: "--mmproj" in server.log, "the log gives the reason")


def test_an_unreadable_part_is_refused_only_where_the_user_can_go_on(server):
    showing = user([IMAGE, {"type": "text", "text": "What is it?"}])
    earlier = [user("Hi."), assistant("Hello.")]
    for messages, tools in [([showing], []), ([showing], TOOLS), ([*earlier, showing], [])]:
        response = server.request("POST", ChatApi.path, json={"messages": messages, "tools": tools})
        assert "--mmproj" in error_of(response, 400)["message"]
    assert NOTE.format("An image") in prompt_of(server, [showing, user("Hello?")], tools=[])
    assert NOTE.format("An image") in prompt_of(server, [*earlier, showing])


def test_a_damaged_image_or_a_deleted_file_does_not_end_a_conversation(serve_vision):
    server = serve_vision()
    server.put("doc", "A secret.")
    chat = [
        user([IMAGE]),
        assistant("Hm."),
        ChatApi(server).about_file("doc", "And?"),
        assistant("So."),
        user("Why?"),
    ]
    assert "A secret." in prompt_of(server, chat)
    server.call("DELETE", "/v1/documents/doc")
    prompt = prompt_of(server, chat)
    assert [text in prompt for text in (NOTE.format("An image"), NOTE.format("A file"), "secret")] == [
        True,
        True,
        False,
    ]


def test_a_result_may_be_any_json(server):
    for content, text in [
        ({"a": 1}, '{"a":1}'),
        (5, "5"),
        (["b", {"type": "row"}], 'b\n{"type":"row"}'),
        (None, ""),
    ]:
        asked = [user("Go."), calling(call(1))]
        given, expected = (result(1) | {"content": each} for each in (content, text))
        assert prompt_of(server, [*asked, given]) == prompt_of(server, [*asked, expected])


def test_the_turns_of_a_providers_own_tools_are_read(serve):
    server = serve(model=with_tools())
    expected = [user("Go."), calling(call(1)), result(1), assistant("Done."), user("More.")]
    arguments = call(1)["function"]["arguments"]
    blocks = [
        {"type": "mcp_tool_use", "id": "a", "name": "read_it", "input": json.loads(arguments)},
        {"type": "mcp_tool_result", "tool_use_id": "a", "content": "R1x"},
        {"type": "text", "text": "Done."},
    ]
    assert_same_prompt(MessagesApi(server), [expected[0], assistant(blocks), expected[-1]], expected)
    items = [
        {"type": "mcp_list_tools", "tools": []},
        {"type": "web_search_call", "id": "b", "action": {"type": "search"}},
        {"type": "mcp_call", "id": "a", "name": "read_it", "arguments": arguments, "output": "R1x"},
    ]
    assert_same_prompt(ResponsesApi(server), [expected[0], *items, *expected[-2:]], expected)


def test_a_failed_call_says_so(serve):
    history = as_messages([user("Go."), calling(call(1)), result(1)])
    history[-1]["content"][0]["is_error"] = True
    expected = [user("Go."), calling(call(1)), result(1, "[The call failed.]\nR1x")]
    assert_same_prompt(MessagesApi(serve(model=with_tools())), history, expected)


def test_half_of_a_character_becomes_a_replacement_character(server):
    for sent, read in [
        ("cut \ud83d", "cut \ufffd"),
        ("\ude00\ud83d\U0001f600", "\ufffd\ufffd\U0001f600"),
        (r"C:\ud83d", r"C:\ud83d"),
    ]:
        assert f"\n{read}<" in prompt_of(server, [user(sent)], tools=[])
    cut = call(1) | {"function": {"name": "read_it", "arguments": json.dumps({"path": "\ud83d"})}}
    assert r'{"path": "\ufffd"}' in prompt_of(server, [user("Go."), calling(cut)])


def test_bytes_that_are_not_utf8_are_refused_only_before_the_first_answer(server):
    def post(*messages):
        body = json.dumps({"messages": messages}).encode().replace(b"?", b"\xe6\x97")
        return server.request("POST", "/apply-template", data=body)

    assert "UTF-8" in error_of(post(user("cut ?")), 400)["message"]
    assert "cut \ufffd<" in post(user("Go."), calling(call(1)), result(1, "cut ?")).json()["prompt"]


def test_users_are_named_once_there_are_several(server):
    ann, bo = (user("Hi.") | {"name": name} for name in ("Ann", "Bo"))
    unnamed = [user("Hi."), user("Bo:\nHi."), user("Ann:\nHi.")]
    assert prompt_of(server, [ann, bo, ann]) == prompt_of(server, unnamed)


def test_loosely_written_messages_are_read(server):
    cut = calling({"id": 7, "type": "function"}) | {"content": {"type": "text", "text": "A1x"}}
    prompt = prompt_of(server, [user("Go."), cut, result(1) | {"tool_call_id": 7}])
    assert 'A1x\n<tool_call>\n{"name": "unknown", "arguments": {}}' in prompt
    assert '<tool_response name="unknown">\nR1x' in prompt


@pytest.mark.parametrize("role", [system, user])
def test_a_reminder_joins_the_result_and_leaves_the_loops_reasoning(serve_template, role):
    server = serve_template("Qwen3.5-4B")
    reminder = "<system-reminder>Be brief.</system-reminder>"
    loop = [user("Go."), calling(call(1)) | {"reasoning_content": "T1x"}, result(1)]
    prompt = prompt_of(server, [*loop, role(reminder)])
    assert "T1x" in prompt
    assert f"R1x\n\n{reminder}\n</tool_response>" in prompt
    assert "T1x" not in prompt_of(server, [*loop, user(f"{reminder} Stop.")])


@pytest.mark.parametrize("template", ["Qwen3.5-4B", "Qwen-Qwen3-0.6B", "GLM-4.7-Flash"])
def test_a_client_that_keeps_all_reasoning_keeps_its_prefix_after_a_question(serve_template, template):
    server = serve_template(template)
    edits = [{"type": "clear_thinking_20251015", "keep": "all"}]
    for speak, keeps in [
        (MessagesApi, {"context_management": {"edits": edits}}),
        (ResponsesApi, {"reasoning": {"context": "all_turns"}}),
    ]:
        loop = [user(speak.path), calling(call(1)) | {"reasoning_content": "T1x"}, result(1)]
        api, longer = speak(server), FORMS[speak]([*loop, user("Sum up.")])
        first = api.ask(FORMS[speak](loop), limit=1, **keeps)
        assert api.ask(longer, limit=1).cached < first.prompt - 50
        assert api.ask(longer, limit=1, **keeps).cached > first.prompt - 50


def test_preserved_reasoning_is_all_that_its_flag_adds(serve_template):
    history = [user("Go."), assistant("A1x") | {"reasoning_content": "T1x"}, user(" More.\n")]
    plain, kept = (
        prompt_of(serve_template("Qwen3.5-4B", *flags), history) for flags in ([], ["--reasoning-preserve"])
    )
    assert kept == plain.replace("A1x", "<think>\nT1x\n</think>\n\nA1x")


HARMONY = "<|channel|>analysis<|message|>T1x<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("openai-gpt-oss-120b", HARMONY + "<|channel|>final<|message|>A1x"),
        (
            "openai-gpt-oss-120b",
            HARMONY + ' to=functions.read_it<|channel|>commentary json<|message|>{"path": "a"}',
        ),
        ("Qwen3.5-4B", "T1x\n</think>\n\nA1x"),
        ("GLM-4.7-Flash", "T1x</think>A1x"),
        (
            "google-gemma-4-31B-it",
            '<|channel>thought\nT1x\n<channel|><|tool_call>call:read_it{path:<|"|>a<|"|>}<tool_call|>',
        ),
    ],
    ids=["gpt-oss", "gpt-oss-call", "qwen", "glm", "gemma"],
)
def test_our_answer_comes_back_as_one_prompt_in_each_reasoning_format(serve_template, template, said):
    server = serve_template(template)
    counts = set()
    for api in (speak(server) for speak in FORMS):
        for form in ("auto", "none"):
            fields = {"tools": api.tools(FUNCTIONS[0]), "reasoning_format": form}
            fields["chat_template_kwargs"] = {"enable_thinking": True}
            turn = api.ask([user("Go.")], **fields, **saying(server, said))
            assert "T1x" in (turn.reasoning if form == "auto" else turn.text)
            following = api.results(turn, "Done.") if turn.calls else [user("More.")]
            counts.add(api.count([user("Go."), *turn.replay, *following], **fields))
    assert len(counts) == 1


@pytest.mark.parametrize(
    ("template", "marker"),
    [
        ("openai-gpt-oss-120b", "<|channel|>final<|message|>"),
        ("Qwen3.5-4B", "</think>"),
        ("google-gemma-4-31B-it", "<|channel>"),
    ],
)
def test_an_answer_that_quotes_a_marker_is_kept_whole(serve_template, template, marker):
    server = serve_template(template)
    for answer in (f"It writes {marker} there.", f"{marker} is one.", f"It ends with\n{marker}\nand so on."):
        assert answer in prompt_of(server, [user("How?"), assistant(answer), user("Why?")])


def test_text_beside_a_call_is_printed_where_the_model_wrote_it(serve_template):
    history = [user("Go."), calling(call(1), content="A1x"), result(1)]
    assert "[/INST]A1x[TOOL_CALLS]" in prompt_of(
        serve_template("mistralai-Mistral-Nemo-Instruct-2407"), history
    )
    harmony = prompt_of(serve_template("openai-gpt-oss-120b"), history)
    assert "assistant<|channel|>commentary<|message|>A1x<|end|><|start|>assistant to=functions." in harmony
    solar = prompt_of(serve_template("upstage-Solar-Open-100B"), history)
    assert "<|content|>A1x<|end|><|begin|>assistant<|tool_calls|>" in solar
    assert "model\nA1x<|tool_call>" in prompt_of(serve_template("google-gemma-4-31B-it"), history)


def test_a_history_that_breaks_an_unknown_rule_is_given_as_plain_turns(serve):
    template = (
        "{% for m in messages %}{% if m.role == 'system' and loop.index > 6 %}{{ raise_exception('late') }}"
        "{% endif %}<{{ m.role }}>{{ m.content }}{% endfor %}"
    )
    history = [user("a"), assistant("b")] * 3 + [system("c")]
    server = serve("--chat-template", template)
    prompt = prompt_of(server, history, tools=[])
    assert prompt == "<user>a<assistant>b" * 3 + "<user>c"
    assert prompt_of(server, history[4:], tools=[]).endswith("<system>c")


def test_rows_of_a_result_that_look_like_parts_are_printed(serve):
    server = serve(model=with_tools())
    rows = [
        {"type": "file", "name": "a.txt"},
        {"type": "image", "name": "b.png"},
        {"type": "text", "value": "V7"},
    ]
    prompt = prompt_of(server, [user("Go."), calling(call(1)), result(1) | {"content": [*rows, IMAGE]}])
    assert all(word in prompt for word in ("a.txt", "b.png", "V7", NOTE.format("An image")))


def test_code_that_ran_at_a_provider_is_printed_with_its_output(serve):
    ran = {
        "type": "code_interpreter_call",
        "id": "c",
        "code": "x",
        "outputs": [{"type": "logs", "logs": "y"}],
    }
    api = ResponsesApi(serve(model=with_tools()))

    def length(item: dict) -> int:
        return api.ask([user("Go."), item, user("And?")], limit=1).prompt

    assert length(ran | {"code": "x" * 50}) > length(ran)
    assert length(ran | {"outputs": [{"type": "logs", "logs": "y" * 50}]}) > length(ran)
