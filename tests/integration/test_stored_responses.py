"""Responses that the server keeps, and conversations that outgrow the context."""

import base64
import json
import stat

import openai
import pytest
from chat_apis import WRITE, ResponsesApi, call_text, saying, with_tools
from harness import assistant, system, user, wait_until
from openai.types.responses import ResponseItemList
from tiny_models import words

# It ends a line, as the text of any file does.
SECRET = 'The safe opens with "zebra-quartz".\nTell nobody, not even the cat.\n'


def respond(server, **body) -> dict:
    return server.post("/v1/responses", **({"max_output_tokens": 2, "temperature": 0} | body))


def status_of(server, response: dict, **options) -> int:
    return server.request("GET", f"/v1/responses/{response['id']}", **options).status_code


def prompt_tokens(response: dict) -> int:
    return response["usage"]["input_tokens"]


def reused(response: dict) -> int:
    return response["usage"]["input_tokens_details"]["cached_tokens"]


def references(response: dict) -> list[dict]:
    return [{"type": "item_reference", "id": item["id"]} for item in response["output"]]


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_goes_on_by_id_as_if_it_were_sent_whole_also_after_a_restart(serve, stream):
    server = serve(model=with_tools())
    tools = ResponsesApi(server).tools(WRITE)
    said = saying(server, "<think>\nban\n</think>\n\n" + call_text("write", '{"path": "a", "append": true}'))
    first = server.sdk().responses.create(
        model="any", input=words(20), tools=tools, stream=stream, extra_body=said
    )
    first = (list(first)[-1].response if stream else first).to_dict()
    assert [item["type"] for item in first["output"]] == ["reasoning", "function_call"]
    server.stop()

    server = serve(model=with_tools())
    result = {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": "done"}
    by_id = respond(server, previous_response_id=first["id"], input=[result], tools=tools)
    assert by_id["previous_response_id"] == first["id"]
    assert reused(by_id) >= first["usage"]["total_tokens"] - 1
    for items in (first["output"], references(first), [{"id": item["id"]} for item in first["output"]]):
        whole = respond(server, input=[user(words(20)), *items, result], tools=tools)
        assert (prompt_tokens(whole), reused(whole)) == (prompt_tokens(by_id), prompt_tokens(by_id) - 1)
    counted = server.sdk().responses.input_tokens.count(
        previous_response_id=first["id"], input=[result], tools=tools
    )
    assert counted.input_tokens == prompt_tokens(by_id)


def test_the_sdk_gets_lists_and_deletes_a_response(server, home):
    responses = server.sdk().responses
    request = {"model": "any", "max_output_tokens": 2, "input": "again", "extra_body": saying(server, " ban")}
    first = responses.create(**request, instructions=words(50), metadata={"a": "b"})
    second = responses.create(**request, previous_response_id=first.id)
    assert second.usage.input_tokens < first.usage.input_tokens  # Instructions are not carried over.
    assert responses.retrieve(first.id).to_dict() | {"timings": first.timings} == first.to_dict()
    assert stat.S_IMODE((home.store / "responses.db").stat().st_mode) == 0o600

    responses.delete(first.id)
    for gone in (responses.retrieve, responses.delete, responses.input_items.list):
        with pytest.raises(openai.NotFoundError):
            gone(first.id)
    with pytest.raises(openai.BadRequestError, match="`previous_response_id` is not found"):
        responses.create(**request, previous_response_id=first.id)

    items = list(responses.input_items.list(second.id, limit=1, order="asc"))
    assert [(item.role, item.content[0].text) for item in items] == [
        ("user", "again"), ("assistant", first.output_text), ("user", "again"),
    ]  # fmt: skip
    page = ResponseItemList.model_validate(server.get(f"/v1/responses/{second.id}/input_items"))
    assert [item.id for item in page.data] == [item.id for item in reversed(items)]


def test_a_response_is_kept_only_if_wanted_and_only_for_its_tenant(serve, home):
    server = serve("--api-key", "one,two")
    server.http.headers["x-api-key"] = "one"
    unwanted = respond(server, input="ban", store=False)
    assert (unwanted["store"], status_of(server, unwanted)) == (False, 404)
    assert not (home.store / "responses.db").exists()

    mine = respond(server, input="ban", **saying(server, " ban"))
    uses = [
        ("GET", f"/v1/responses/{mine['id']}", None),
        ("GET", f"/v1/responses/{mine['id']}/input_items", None),
        ("POST", "/v1/responses/input_tokens", {"previous_response_id": mine["id"], "input": "a"}),
        ("POST", "/v1/responses/input_tokens", {"input": [user("a"), *references(mine), user("b")]}),
        ("DELETE", f"/v1/responses/{mine['id']}", None),
    ]
    for key, expected in [("two", [404, 404, 400, 404, 404]), ("one", [200] * 5)]:
        replies = [
            server.request(how, path, json=body, headers={"x-api-key": key}) for how, path, body in uses
        ]
        assert [reply.status_code for reply in replies] == expected


def test_the_items_of_a_stream_that_the_client_left_can_be_referred_to(serve):
    server = serve(model=with_tools())
    body = {"input": "ban", "stream": True, "grammar": 'root ::= " ban" root'}
    with server.request("POST", "/v1/responses", json=body, stream=True) as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith(b"data: "))
        item = next(event["item"] for event in events if event["type"] == "response.output_item.added")
    again = {"input": [user("ban"), {"type": "item_reference", "id": item["id"]}, user("go on")]}
    wait_until(lambda: server.request("POST", "/v1/responses/input_tokens", json=again).ok, "it is stored")


@pytest.mark.parametrize("by", ["server", "command"])
def test_deleting_a_document_deletes_the_responses_that_drew_on_it(serve, home, by):
    server = serve()
    server.put("secret", SECRET)
    server.put("other", words(20))
    quoting = saying(server, " zebra-quartz") | {"max_output_tokens": 20}
    inline = {"type": "input_file", "file_data": base64.b64encode(SECRET.encode()).decode()}
    named = respond(server, input="What opens it?", document="secret", **quoting)
    drawing = [
        named,
        respond(server, input="And then?", previous_response_id=named["id"]),
        respond(server, input=[user("a"), *references(named), user("b")]),
        respond(server, input=[user([{"type": "input_file", "file_id": "secret"}])], **quoting),
        respond(server, input=[user([inline])]),
        respond(server, input="What opens the safe?", search=True, **quoting),
        respond(server, input=f"Read this: {SECRET} What opens it?"),
        respond(server, input="What opens it?", instructions=SECRET),
    ]
    unrelated = respond(server, input="What is this?", document="other")
    assert [status_of(server, response) for response in drawing] == [200] * len(drawing)
    assert b"zebra-quartz" in (home.store / "responses.db").read_bytes()

    if by == "server":
        server.call("DELETE", "/v1/documents/secret")
    else:
        assert home.run("doc", "rm", "secret").returncode == 0
    assert [status_of(server, response) for response in drawing] == [404] * len(drawing)
    assert status_of(server, unrelated) == 200
    assert b"zebra-quartz" not in (home.store / "responses.db").read_bytes()


def test_replacing_a_document_deletes_only_the_responses_about_the_old_text(serve):
    server = serve()
    server.put("notes", words(20))
    old = respond(server, input="ban", document="notes")
    server.put("notes", words(20, seed=1))
    new = respond(server, input="ban", document="notes")
    server.stop()
    server = serve()  # It goes through the latest changes again.
    server.put("last", "ban")
    assert (status_of(server, old), status_of(server, new)) == (404, 200)


def turns(count: int) -> list[dict]:
    return [
        role(words(20, seed=2 * turn + side))
        for turn in range(count)
        for side, role in enumerate((user, assistant))
    ]


def rounds(count: int) -> list[dict]:
    items = [user(words(30, seed=99))]
    for step in range(count):
        items.append({"type": "function_call", "call_id": f"c{step}", "name": "list", "arguments": "{}"})
        items.append({"type": "function_call_output", "call_id": f"c{step}", "output": words(20, seed=step)})
    return items


@pytest.mark.parametrize(
    "history", [lambda count: [*turns(count), user("ban")], rounds], ids=["chat", "loop"]
)
def test_truncation_drops_old_turns_seldom_so_that_the_prefix_is_reused(serve, history):
    context, head = 2048, [system(words(200, seed=77))]
    server = serve("-c", context, model=with_tools())
    overflow = server.request("POST", "/v1/responses", json={"input": head + history(60)})
    assert overflow.json()["error"]["code"] == "context_length_exceeded"

    replies = [respond(server, input=head + history(count), truncation="auto") for count in range(1, 61)]
    lengths = [prompt_tokens(reply) for reply in replies]
    cuts = [turn for turn in range(1, len(replies)) if lengths[turn] <= lengths[turn - 1]]
    assert 1 <= len(cuts) <= len(replies) // 8
    assert lengths[cuts[0] - 1] > 0.9 * context  # Nothing goes while all fits.
    assert min(lengths[cuts[0] :]) > context // 3
    for turn in range(1, len(replies)):
        assert reused(replies[turn]) > (200 if turn in cuts else lengths[turn - 1] - 20)


def test_truncation_keeps_the_instructions_and_the_newest_turn(serve):
    server = serve("-c", 512)
    last = user(words(380, seed=5))
    alone = respond(server, input=[last], instructions=words(40))
    cut = respond(
        server, input=[user(words(200)), assistant("ban"), last], instructions=words(40), truncation="auto"
    )
    assert (prompt_tokens(cut), reused(cut)) == (prompt_tokens(alone), prompt_tokens(alone) - 1)
    too_long = {"input": [*turns(3), user(words(600))], "truncation": "auto"}
    assert (
        server.request("POST", "/v1/responses", json=too_long).json()["error"]["code"]
        == "context_length_exceeded"
    )
