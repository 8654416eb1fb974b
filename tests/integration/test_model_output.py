"""What a model wants to write reaches the client: the server's grammar and stops do not spoil it."""

import json

import pytest
import scripted_model
from chat_apis import TOOL_CHAT, WRITE, ChatApi, MessagesApi, call_text, every_api, shared_template
from harness import Home, Server, user

THOUGHT = ["<think>", "\nAn Observation about <tool_call> tags\n", "</think>", "\n\n"]
REASONING = "An Observation about <tool_call> tags"
NOTE = {
    "name": "note",
    "description": "",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def call(name: str, arguments: str) -> list[str]:
    head, tail = call_text(name, "\0").split("\0")
    return [head, arguments, tail]


REPLIES = {
    "reordered.": call("write", '{"append": true, "path": "a"}'),
    "incomplete.": call("write", '{"append": true}'),
    "reasoned call.": THOUGHT + call("write", '{"path": "a", "append": true}'),
    "reasoned mistake.": THOUGHT + call("write", '{"path": "b", "append": true}'),
    "reasoned json.": [*THOUGHT, '{"n": 1}'],
    "long thought.": ["<think>", *(f" {step}." for step in range(30)), "</think>", "7"],
    "observed.": [*THOUGHT, "Action: Obs", "cure. Obser", "vation: made", " up"],
    "noted.": ["Obser", *call("note", '{"text": "An Observation"}')],
    "stopped early.": "An Observation\n" + call_text("note", '{"text": "a"}'),
}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    model = scripted_model.write(folder / "model.gguf", cued=REPLIES, chat=TOOL_CHAT, context=4096)
    server = Server(Home(folder / "home"), "-m", model, "-t", 1)
    yield server
    server.stop()


def stopping(api: ChatApi, *stops: str) -> dict:
    return {"stop_sequences" if isinstance(api, MessagesApi) else "stop": stops}


@every_api
def test_arguments_come_in_the_models_order(scripted, speak):
    api = speak(scripted)
    for fields in ({}, api.forcing("write")):
        ((_, _, arguments),) = api.ask([user("reordered.")], tools=api.tools(WRITE), **fields).calls
        assert list(arguments.items()) == [("append", True), ("path", "a")]


@pytest.mark.parametrize("cue", ["incomplete.", "reasoned mistake."])
def test_arguments_that_break_the_schema_are_still_barred(scripted, cue):
    api = ChatApi(scripted)
    mistake = json.loads(REPLIES[cue][-2])

    def arguments(**fields) -> list[dict]:
        return [made[2] for made in api.ask([user(cue)], limit=30, tools=api.tools(WRITE), **fields).calls]

    assert arguments(grammar="root ::= .*") == [mistake]
    assert mistake not in arguments()


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_model_reasons_before_a_schema_or_a_required_call(scripted, speak, stream):
    api = speak(scripted)
    schema = api.with_schema({"properties": {"n": {"type": "integer"}}, "required": ["n"]})
    assert api.ask([user("reasoned json.")], stream, **schema).said == ('{"n": 1}', REASONING, [], "stop")
    for fields in ({}, api.forcing(None)):
        turn = api.ask([user("reasoned call.")], stream, tools=api.tools(WRITE), **fields)
        assert turn.said == ("", REASONING, [("write", {"path": "a", "append": True})], "calls")


def test_reasoning_that_was_not_asked_for_leaves_room_for_the_json(scripted):
    api = ChatApi(scripted)
    for limit, last in [(20, " 9."), (100, " 29.")]:
        turn = api.ask([user("long thought.")], limit=limit, **api.with_schema({"const": 7}))
        assert (json.loads(turn.text), turn.ending) == (7, "stop")
        assert turn.reasoning.endswith(last)


def test_json_comes_at_once_if_reasoning_is_off_or_would_stay_in_the_content(scripted):
    api = ChatApi(scripted)
    for fields in ({"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_format": "none"}):
        turn = api.ask([user("reasoned json.")], **api.with_schema({"const": 7}), **fields)
        assert turn.said == ("7", "", [], "stop")


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_stops_match_the_content_alone(scripted, speak, stream):
    api = speak(scripted)
    fields = stopping(api, "Observation", "\n\n") | {"tools": api.tools(NOTE)}
    turn = api.ask([user("observed.")], stream, **fields)
    assert turn.said == ("Action: Obscure. ", REASONING, [], "stop")
    assert turn.generated == len(REPLIES["observed."]) - 1

    turn = api.ask([user("noted.")], stream, **fields)
    assert turn.said == ("Obser", "", [("note", {"text": "An Observation"})], "calls")
    assert api.ask([user("stopped early.")], stream, **fields).said == ("An ", "", [], "stop")


def test_the_stop_is_named_and_each_choice_has_its_own(scripted):
    reply = scripted.post(
        "/v1/messages", messages=[user("observed.")], max_tokens=20, stop_sequences=["tags", "made"]
    )
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", "made")
    reply = scripted.post("/v1/chat/completions", messages=[user("observed.")], n=2, stop="Observation")
    assert [choice["message"]["content"] for choice in reply["choices"]] == ["Action: Obscure. "] * 2
    assert scripted.post("/completion", prompt="observed. ", stop="Observation")["content"] == "\nAn "


def test_qwen3_coder_may_leave_out_its_outer_tag(serve, tmp_path):
    pieces = ["I will.\n\n", "<function=note>", "\n<parameter=text>\n", "a", "\n</parameter>\n</function>"]
    model = scripted_model.write(tmp_path / "model.gguf", [*pieces, "\n</tool_call>"], {"unclosed.": pieces})
    api = ChatApi(serve("-c", 4096, "--chat-template-file", shared_template("Qwen3-Coder"), model=model))
    for question, stream in [("Go.", False), ("Go.", True), ("unclosed.", True)]:
        turn = api.ask([user(question)], stream, tools=api.tools(NOTE))
        assert turn.said == ("I will.", "", [("note", {"text": "a"})], "calls")
    assert api.ask([user("Go.")], tools=api.tools(WRITE)).text == "".join(pieces) + "\n</tool_call>"
