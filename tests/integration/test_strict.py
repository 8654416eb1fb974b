"""A strict schema is enforced or refused by its keyword. Of any other, the reply names what was relaxed."""

import datetime
import decimal
import enum
import json
import random
import re
import uuid
from typing import Annotated, Literal

import openai
import pydantic
import pytest
from chat_apis import named_events, shared_template, with_tools
from gbnf import Grammar
from harness import user
from schemas import BOOLEAN, CASES, DIGIT, NULL, array, integer, record, ref, text
from test_schemas import validate

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
EIGHT = {"enum": list("abcdefgh")}
SET_OF_EIGHT = record("a", a=array(EIGHT, uniqueItems=True))
NAMED = [{"keyword": "uniqueItems", "at": "#/properties/a"}]

# A keyword, and a schema in which an answer could break it.
UNENFORCEABLE = [
    ("uniqueItems", array(EIGHT, uniqueItems=True)),
    ("uniqueItems", {"prefixItems": [DIGIT, DIGIT], "uniqueItems": True}),
    ("not", integer(**{"not": {"const": 1}})),
    ("not", {"enum": [1, 2], "not": {"const": 1}}),
    ("if", integer(**{"if": {"minimum": 5}, "then": {"multipleOf": 2}})),
    ("contains", array(DIGIT, contains={"const": 1})),
    ("unevaluatedItems", {"type": "array", "unevaluatedItems": False}),
    ("unevaluatedProperties", {"type": "object", "unevaluatedProperties": False}),
    ("dependentSchemas", record(a=NULL, b=DIGIT) | {"dependentSchemas": {"a": record("b")}}),
    ("dependencies", record(a=NULL, b=DIGIT) | {"dependencies": {"a": record("b")}}),
    ("oneOf", {"oneOf": [integer(maximum=5), integer(minimum=5)]}),
    ("oneOf", {"oneOf": [record(a=NULL), record(b=NULL)]}),
    ("oneOf", array({"oneOf": [{"const": 1}, {"enum": [1, 2]}]}, uniqueItems=True)),
    ("allOf", {"allOf": [{"anyOf": [{"required": [f"{side}{n}"]} for n in range(17)]} for side in "ab"]}),
    ("pattern", text(pattern=r"(?<!a)b")),
    ("pattern", text(pattern=r"^(a|b)\1$")),
    ("pattern", text(pattern=r"\bfoo\b")),
    ("pattern", text(pattern=r"^\p{Lu}$")),
    ("pattern", text(pattern=r"^a++a$")),
    ("pattern", text(pattern="(unclosed")),
    ("pattern", text(pattern="^a{1,100000}$")),
    ("pattern", {"enum": ["ab", "b"], "pattern": r"(?<!a)b"}),
    ("pattern", {"propertyNames": {"pattern": r"(?<!a)b"}}),
    ("patternProperties", {"patternProperties": {r"(?<!a)b": NULL}}),
    ("format", text(format="regex")),
    ("format", {"enum": ["soon"], "format": "date"}),
    ("multipleOf", integer(multipleOf=9973)),
    ("minLength", text(minLength=200_000)),
    ("minItems", array(NULL, minItems=200_000)),
    ("minProperties", {"type": "object", "minProperties": 2}),
    ("maxProperties", record(**{f"p{n}": NULL for n in range(150)}) | {"maxProperties": 2}),
    ("$ref", {"$ref": "elsewhere.json#/thing"}),
    ("$ref", {"$ref": "#x", "$defs": {"a": {"$anchor": "x"} | NULL, "b": {"$anchor": "x"} | DIGIT}}),
    ("$recursiveRef", {"$recursiveRef": "#"}),
    ("minimum", integer(minimum="5")),
    ("maxLength", text(maxLength=-1)),
    ("required", {"type": "object", "required": "a"}),
    ("enum", {"enum": "a"}),
    ("anyOf", {"anyOf": []}),
    ("properties", {"properties": []}),
]

ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)
ENFORCEABLE = [
    text(format="email", pattern=ZOD_EMAIL, maxLength=254),
    text(format="nanoid", pattern="^[a-zA-Z0-9_-]{21}$"),
    text(format="uri", minLength=1, maxLength=2083),
    text(format="password", maxLength=2**53),
    integer(minimum=-(2**53) + 1, maximum=2**53 - 1, format="int64"),
    {"anyOf": [{"not": {}}, text()]},
    {"oneOf": [integer(maximum=4), integer(minimum=5), text(pattern="^a"), text(pattern="^b"), NULL]},
    {"oneOf": [record("a", a=NULL), record("b", b=NULL)]},
    {"oneOf": [{"const": n, "title": f"Number {n}"} for n in range(40)]},
    array(text(), uniqueItems=True, maxItems=1),
    {"type": "boolean", "contains": NULL, "if": NULL, "x-note": 1, "default": True, "required": None},
]


def formats(schema, strict: bool) -> dict[str, dict]:
    """A request of each API for an answer that has the schema."""
    form = {"name": "answer", "schema": schema, "strict": strict}
    chat = {"messages": [user("a")], "max_tokens": 1}
    anthropic_form = {"type": "json_schema", "schema": schema} | ({} if strict else {"strict": False})
    return {
        CHAT: chat | {"response_format": {"type": "json_schema", "json_schema": form}},
        RESPONSES: {"input": "a", "max_output_tokens": 1, "text": {"format": {"type": "json_schema"} | form}},
        MESSAGES: chat | {"output_config": {"format": anthropic_form}},
    }


def tools(schema, strict: bool) -> dict[str, dict]:
    """A request of each API with a tool that has the schema."""
    tool = {"name": "f", "strict": strict}
    function = tool | {"parameters": schema}
    chat = {"messages": [user("a")], "max_tokens": 1}
    return {
        CHAT: chat | {"tools": [{"type": "function", "function": function}]},
        RESPONSES: {"input": "a", "max_output_tokens": 1, "tools": [{"type": "function"} | function]},
        MESSAGES: chat | {"tools": [tool | {"input_schema": schema}]},
    }


def refusal(server, path: str, body: dict) -> str:
    response = server.request("POST", path, json=body)
    assert response.status_code == 400, (body, response.text)
    return response.json()["error"]["message"]


def relaxed(reply: dict) -> list[str]:
    return [entry["keyword"] for entry in reply.get("relaxed_keywords", [])]


@pytest.fixture
def server(serve):
    return serve(model=with_tools())


def test_a_keyword_that_is_not_enforced_is_refused_if_strict_and_else_named(server):
    for keyword, schema in UNENFORCEABLE:
        assert f"`{keyword}`" in refusal(server, CHAT, formats(schema, True)[CHAT]), schema
        assert keyword in relaxed(server.post(CHAT, **formats(schema, False)[CHAT])), schema


def test_what_is_enforced_is_served_if_strict(server):
    for schema in ENFORCEABLE + [schema for schema, _ in CASES.values()]:
        assert "relaxed_keywords" not in server.post(CHAT, **formats(schema, True)[CHAT]), schema


@pytest.mark.parametrize("requests", [formats, tools])
def test_every_api_has_strict_schemas_and_names_what_it_relaxed(server, requests):
    named = NAMED if requests is formats else [NAMED[0] | {"tool": "f"}]
    for path, body in requests(SET_OF_EIGHT, True).items():
        assert "`uniqueItems` at #/properties/a" in refusal(server, path, body)
    for path, body in requests(record("a", a=BOOLEAN), True).items():
        assert "relaxed_keywords" not in server.post(path, **body)
        assert "strict" in refusal(server, path, body | {"grammar": 'root ::= "a"'})

    bodies = requests(SET_OF_EIGHT, False)
    for path, body in bodies.items():
        assert server.post(path, **body)["relaxed_keywords"] == named
        assert relaxed(server.post(path, **body, grammar='root ::= "a"')) == ["*"]

    def streamed(path: str) -> list[dict]:
        return named_events(server.request("POST", path, json=bodies[path] | {"stream": True}))

    assert server.stream(CHAT, **bodies[CHAT])[-2]["relaxed_keywords"] == named
    assert streamed(RESPONSES)[-1]["response"]["relaxed_keywords"] == named
    assert streamed(MESSAGES)[0]["message"]["relaxed_keywords"] == named


def test_a_tools_mistake_is_refused_only_if_it_is_strict(server):
    for keyword, mistake in [("type", {"type": "text"}), ("$ref", ref("absent"))]:
        assert f"`{keyword}`" in refusal(server, CHAT, tools(record(a=mistake), True)[CHAT])
        assert relaxed(server.post(CHAT, **tools(record(a=mistake), False)[CHAT])) == [keyword]


def test_arguments_that_are_no_json_object_relax_what_relates_them(serve):
    server = serve("--chat-template-file", shared_template("Qwen3-Coder"), model=with_tools())
    pair = record(a=NULL, b=NULL)
    for keyword, schema in [
        ("dependentRequired", pair | {"dependentRequired": {"a": ["b"]}}),
        ("anyOf", {"anyOf": [record("a", a=NULL), record("b", b=NULL)]}),
        ("maxProperties", pair | {"maxProperties": 1}),
        ("additionalProperties", {"additionalProperties": DIGIT}),
    ]:
        assert f"`{keyword}`" in refusal(server, CHAT, tools(schema, True)[CHAT])
        assert keyword in relaxed(server.post(CHAT, **tools(schema, False)[CHAT]))
    long_text = record("a", a=text(maxLength=500)) | {"additionalProperties": False}
    assert relaxed(server.post(CHAT, **tools(long_text, False)[CHAT])) == ["maxLength"]
    assert relaxed(server.post(CHAT, **tools(long_text, True)[CHAT])) == []


def test_completions_name_what_they_relaxed_also_of_the_servers_schema(serve):
    server = serve("-j", json.dumps(SET_OF_EIGHT))
    assert "uniqueItems" in server.log
    assert server.complete("a")["relaxed_keywords"] == NAMED
    assert "relaxed_keywords" not in server.complete("a", json_schema=NULL)
    fields = {"prompt": "a", "n_predict": 1, "json_schema": array(DIGIT, contains={"const": 1})}
    assert relaxed(server.post("/v1/completions", **fields)) == ["contains"]
    assert relaxed(server.stream("/completion", **fields)[-1]) == ["contains"]


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(?=.*b)(?!.*aa)[ab.]{2,4}$",
        r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
        r"^(?:a(?!b)|b(?=\.|$)|\.)*$",
        r"a(?=b(?!0))",
        r"(?!^)(?!a)[ab]$",
    ],
)
def test_look_aheads_allow_just_what_python_matches(server, pattern):
    reply = server.complete("a", json_schema=text(pattern=pattern), n_predict=1)
    assert "relaxed_keywords" not in reply
    grammar = Grammar(reply["generation_settings"]["grammar"])
    chance = random.Random(0)
    samples = {"".join(chance.choices("ab.0", k=chance.randrange(6))) for _ in range(400)}
    found = {sample for sample in samples if re.search(pattern, sample)}
    assert set() < found < samples
    assert {sample for sample in samples if grammar.matches(json.dumps(sample))} == found


def test_a_strict_answer_keeps_a_length_that_is_too_long_to_count_exactly(server):
    schema = text(pattern="^(abcdefghij|klmnopqrst)+$", maxLength=3000)
    fields = {"max_tokens": 4000, "ignore_eos": True, "logit_bias": [[server.tokenize('"')[0], -1000]]}
    fields["chat_template_kwargs"] = {"enable_thinking": False}
    reply = server.post(CHAT, **(formats(schema, True)[CHAT] | fields))
    validate(schema, reply["choices"][0]["message"]["content"])
    assert relaxed(server.post(CHAT, **formats(schema, False)[CHAT])) == ["maxLength"]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    colours: set[Colour]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    chip: pydantic.UUID4


class Owner(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    born: datetime.date
    age: Annotated[int, pydantic.Field(ge=0, lt=130)] | None = None
    place: tuple[bool, Colour]


class Shop(pydantic.BaseModel):
    id: uuid.UUID
    site: pydantic.HttpUrl
    price: decimal.Decimal
    fee: Annotated[decimal.Decimal, pydantic.Field(max_digits=5, decimal_places=2)]
    opened: datetime.datetime
    owners: list[Owner]
    branches: list["Shop"]


def test_the_sdks_strict_schemas_are_served(server):
    client = server.sdk()
    request = {"model": "any", "messages": [user("a")], "seed": 1}
    for _ in range(2):
        request["seed"] += 1
        reply = client.chat.completions.parse(response_format=Owner, max_tokens=1500, **request)
        assert isinstance(reply.choices[0].message.parsed, Owner)
    reply = client.chat.completions.create(
        tools=[openai.pydantic_function_tool(Shop)], max_tokens=1, **request
    )
    assert "relaxed_keywords" not in reply.model_extra


def test_ask_says_what_it_relaxed_and_fails_if_the_answer_is_cut_short(reprise):
    def ask(schema, *flags):
        return reprise.attempt("ask", "-j", json.dumps(schema), *flags, "What?", input="ban")

    whole = ask({"const": {"a": "long enough"}})
    assert (whole.returncode, json.loads(whole.stdout)) == (0, {"a": "long enough"})
    assert "not enforced" not in whole.stderr
    assert '"not" at "#" is not enforced' in ask({"const": 1, "not": {"const": 2}}).stderr
    for schema, flags in [({"const": {"a": "long enough"}}, ()), ({"const": 12345678}, ("--json",))]:
        cut = ask(schema, "-n", 2, *flags)
        assert cut.returncode == 2
        assert "cut short" in cut.stderr
