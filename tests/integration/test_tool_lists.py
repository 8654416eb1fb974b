"""How tools are printed: all that their schemas say, and without costing the prefix."""

import json

import pytest
from chat_apis import (
    SHARED_TEMPLATES,
    ChatApi,
    MessagesApi,
    ResponsesApi,
    call_text,
    named_events,
    saying,
    shared_template,
    with_tools,
)
from harness import assistant, cache_of, cached, computed, reason, system, user
from histories import FUNCTIONS
from tiny_models import words

SHARED = sorted(path.stem for path in SHARED_TEMPLATES.glob("*.jinja")) or ["absent"]
READ, FIND, DROP = FUNCTIONS
CHAT = [system(words(300)), user("Go.")]

# It prints only the keywords that it knows, and fails on a list of types.
WALKING_TEMPLATE = """\
{%- macro show(schema) %}{{ '' + (schema.type or 'any') }}{{ schema.description }}
{%- for name, part in (schema.properties or {}).items() %}({{ name }}: {{ show(part) }}){% endfor %}
{%- endmacro %}
{%- for tool in tools or [] %}{{ tool.function.name }} {{ tool.function.description }}
{{ show(tool.function.parameters) }}
{% endfor %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""

PLACE = {"type": "object", "properties": {"qz_city": {"type": "string"}, "qz_kind": {"enum": ["qz_town"]}}}
REFERENCE = {"$ref": "#/$defs/Place"}
# Each word that starts with qz_ must reach the model.
AWKWARD_PROPERTIES = [
    {"qz_a": REFERENCE},
    {"qz_a": {"type": "array", "items": REFERENCE}},
    {"qz_a": {"anyOf": [REFERENCE, {"type": "null"}], "default": None}},
    {"qz_a": {"allOf": [REFERENCE]}},
    {"qz_a": {"anyOf": [{"const": "qz_b"}, {"type": "integer"}]}},
    {"qz_a": {"oneOf": [{"type": "string"}, {"type": "integer"}], "default": 1}},
    {"qz_a": {"type": "integer", "enum": [1, 2], "default": 1}},
    {"qz_a": {"type": ["string", "null"], "enum": ["qz_b", None]}},
    {"qz_a": {"type": "null"}, "qz_b": True, "qz_c": {}, "qz_d": {"type": "array"}},
    {"qz_a": {"type": "object", "additionalProperties": True}, "qz_b": {"$ref": "#"}},
    {"qz_a": {"type": "array", "items": [{"type": "string"}], "description": None}},
    {"description": {"type": "string", "enum": ["qz_a"]}, "type": {"type": "string", "enum": ["qz_b"]}},
]


def prompt_with(server, schema: dict | None) -> str:
    tools = ChatApi(server).tools({"name": "visit", "parameters": schema})
    return server.post("/apply-template", messages=[user("Go.")], tools=tools)["prompt"]


@pytest.mark.parametrize("name", ["own", *SHARED])
def test_every_name_and_value_in_a_schema_reaches_the_model(serve, name):
    flags = (
        ["--chat-template", WALKING_TEMPLATE]
        if name == "own"
        else ["--chat-template-file", shared_template(name)]
    )
    server = serve(*flags, "-t", 1, model=with_tools())
    for properties in AWKWARD_PROPERTIES:
        schema = {"type": "object", "properties": properties}
        schema |= {"$defs": {"Place": PLACE}} if "Place" in json.dumps(schema) else {}
        prompt = prompt_with(server, schema)
        assert [word for word in json.dumps(schema).split('"') if "qz_" in word and word not in prompt] == []
    assert all("visit" in prompt_with(server, schema) for schema in (None, {}, {"type": "object"}))


def test_a_reference_is_written_out_only_for_a_template_that_needs_it(serve):
    referring = {"type": "object", "properties": {"to": REFERENCE}, "$defs": {"Place": PLACE}}
    walking = serve("--chat-template", WALKING_TEMPLATE)
    assert "(to: object(qz_city: string)(qz_kind: string))" in prompt_with(walking, referring)
    assert json.dumps(referring) in prompt_with(serve(model=with_tools()), referring)

    doubling = {
        f"n{n}": {"properties": {side: {"$ref": f"#/$defs/n{n + 1}"} for side in "ab"}} for n in range(60)
    }
    assert len(prompt_with(walking, {"$ref": "#/$defs/n0", "$defs": doubling})) < 1 << 20


def test_a_repeated_question_does_not_repeat_the_tools(serve):
    server = serve("--chat-template-file", shared_template("mistralai-Mistral-Nemo-Instruct-2407"))
    history = [user("Go on."), assistant("Yes."), user("Go on.")]
    prompt = server.post("/apply-template", messages=history, tools=ChatApi(server).tools(READ))["prompt"]
    assert prompt.count(READ["description"]) == 1


def test_tools_in_another_order_are_a_miss_that_names_the_flag_which_makes_them_a_hit(serve, home):
    def ask(server, *functions, **fields):
        return server.chat(CHAT, tools=ChatApi(server).tools(*functions), **fields)

    server = serve(model=with_tools())
    ask(server, READ, FIND)
    assert reason(ask(server, DROP, READ)) == "diverged"
    reordered = ask(server, FIND, READ)
    assert (reason(reordered), "--sort-tools" in cache_of(reordered)["advice"]) == ("tool_order", True)
    assert reason(ask(server, READ, DROP, cache_salt="another")) == "never_seen"
    server.stop()
    assert "--sort-tools" in home.run("cache", "why").stdout

    server = serve("--sort-tools", model=with_tools())
    assert cached(ask(server, READ, FIND, DROP)) < 300
    assert computed(ask(server, FIND, DROP, READ)) == 1


def test_a_deferred_tool_is_printed_where_it_is_loaded(serve):
    api = MessagesApi(serve(model=with_tools()))
    [listed], [deferred] = api.tools(FIND), api.tools(READ | {"description": words(100, seed=1)})
    both = [deferred | {"defer_loading": True}, listed]
    first = api.ask(
        CHAT, tools=[listed], **api.forcing("find_it"), **saying(api.server, call_text("find_it", "{}"))
    )
    assert api.count(CHAT, tools=both) == first.prompt

    loaded = api.results(first, [{"type": "tool_reference", "tool_name": "read_it"}])
    loaded[0]["content"].append({"type": "text", "text": "Tool loaded."})
    history = [*CHAT, *first.replay, *loaded]
    second = api.ask(history, tools=both, **api.forcing("read_it"))
    assert second.cached >= first.prompt + first.generated - 1
    assert second.prompt > api.count(history, tools=[listed]) + 100
    assert second.calls[0][1] == "read_it"

    # Nothing here runs the provider's own search.
    search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert api.count(CHAT, tools=[*both, search]) == api.count(CHAT, tools=[deferred, listed])


def test_a_client_searches_for_tools_in_responses(serve):
    api = ResponsesApi(serve(model=with_tools()))
    search = {"type": "tool_search", "execution": "client", "parameters": FIND["parameters"]}
    body = {"input": CHAT, "tools": [search]} | saying(api.server, call_text("tool_search", '{"path": "a"}'))
    first = api.server.post(api.path, **body)
    [item] = first["output"]
    assert (item["type"], item["execution"], item["arguments"]) == (
        "tool_search_call",
        "client",
        {"path": "a"},
    )
    events = named_events(api.server.request("POST", api.path, json=body | {"stream": True}))
    assert events[-2]["item"]["arguments"] == {"path": "a"}
    assert not any("function_call" in event["type"] for event in events)

    found = {
        "type": "namespace",
        "name": "files",
        "tools": api.tools(READ | {"description": words(100, seed=1)}),
    }
    output = {"type": "tool_search_output", "call_id": item["call_id"], "tools": [found]}
    second = api.ask(
        [*CHAT, item, output], tools=[search], **saying(api.server, call_text("files__read_it", "{}"))
    )
    assert second.cached >= first["usage"]["total_tokens"] - 1
    assert second.prompt > second.cached + 100
    assert (second.replay[0]["namespace"], second.replay[0]["name"]) == ("files", "read_it")


def test_tools_in_an_item_of_responses_are_listed_or_else_printed_in_place(serve):
    api = ResponsesApi(serve(model=with_tools()))

    def item(function: dict) -> dict:
        return {
            "type": "additional_tools",
            "tools": [{"type": "namespace", "name": "functions", "tools": api.tools(function)}],
        }

    first = api.ask(CHAT, tools=api.tools(FIND), limit=1)
    history = [item(FIND), *CHAT, assistant("Hm."), item(READ), user("Again.")]
    later = api.ask(history, **saying(api.server, call_text("read_it", "{}")))
    assert later.cached >= first.prompt
    assert later.calls[0][1] == "read_it"


def test_a_loaded_tool_has_its_newest_schema_even_if_that_has_no_grammar(serve):
    server = serve(model=with_tools())
    impossible = {"type": "object", "properties": {"a": {"enum": []}}, "required": ["a"]}

    def ask(*schemas: dict, **fields):
        items = [user("Go.")]
        for number, schema in enumerate(schemas):
            tool = {"type": "function", "name": "read_it", "parameters": schema}
            items.append({"type": "tool_search_call", "call_id": f"c{number}", "arguments": {}})
            items.append({"type": "tool_search_output", "call_id": f"c{number}", "tools": [tool]})
        return server.request("POST", "/v1/responses", json={"input": items, "max_output_tokens": 1} | fields)

    assert ask(READ["parameters"], impossible).json()["relaxed_keywords"][0]["tool"] == "read_it"
    assert "relaxed_keywords" not in ask(impossible, READ["parameters"]).json()
    assert ask(tools=[{"type": "function", "name": "x", "parameters": impossible}]).status_code == 400
    assert "`function`" in ask(tools=[{"type": "apply_patch"}]).json()["error"]["message"]
