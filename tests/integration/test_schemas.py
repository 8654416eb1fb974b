"""Answers satisfy a JSON Schema, as Python's jsonschema judges it, and no schema harms the server."""

import json
import random

import jsonschema
import pytest
from gbnf import Grammar
from harness import answer, bits, error_of, only_error, user
from schemas import CASES, DIGIT, NULL, array, integer, record, ref, text
from tiny_models import words

PROMPT = words(10)


def validate(schema, output: str) -> None:
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    errors = kind(schema, format_checker=kind.FORMAT_CHECKER).iter_errors(json.loads(output))
    assert [error.message for error in errors] == [], (schema, output)


def grammar_of(server, schema) -> Grammar:
    reply = server.complete(PROMPT, json_schema=schema, n_predict=1)
    return Grammar(reply["generation_settings"]["grammar"])


def sample(server, schema, count: int) -> list[str]:
    """The answers that end. A random model needs a push to close what it opens."""
    replies = server.complete(
        PROMPT,
        json_schema=schema,
        n_cmpl=count,
        n_predict=150,
        temperature=2,
        top_k=0,
        top_p=1,
        min_p=0,
        seed=1,
        ignore_eos=False,
        logit_bias=[[server.tokenize(f"\n{closer}")[-1], 4] for closer in '"]}:@.'],
    )
    return [reply["content"] for reply in replies if reply["stop_type"] == "eos"]


@pytest.mark.parametrize("model", ["llama", "llama-bpe"])
def test_what_a_model_writes_is_valid(serve, model):
    server = serve(model=model)
    for name, (schema, _) in CASES.items():
        outputs = sample(server, schema, 4)
        assert outputs, name
        for output in outputs:
            validate(schema, output)


def test_what_the_grammar_allows_is_valid(server):
    chance = random.Random(0)
    for name, (schema, _) in CASES.items():
        grammar = grammar_of(server, schema)
        outputs = {grammar.draw(chance) for _ in range(100)} - {None}
        assert len(outputs) > 1, name
        for output in outputs:
            validate(schema, output)


def test_valid_values_are_allowed_compact_spaced_or_indented(server):
    for name, (schema, values) in CASES.items():
        grammar = grammar_of(server, schema)
        for value in values:
            for style in [{"separators": (",", ":")}, {}, {"indent": 4}, {"indent": "\t"}]:
                written = json.dumps(value, ensure_ascii=False, **style)
                validate(schema, written)
                assert grammar.matches(written), (name, written)
                assert not grammar.matches(written + ","), (name, written)


def test_a_control_token_cannot_stand_for_text(server):
    [marker] = server.tokenize("<|im_start|>", parse_special=True)
    fields = {"logit_bias": [[marker, 1000]], "n_predict": 200}
    assert marker in server.complete(PROMPT, grammar="root ::= .{12}", **fields)["tokens"]
    reply = server.complete(PROMPT, json_schema=text(minLength=12, maxLength=12), **fields)
    assert len(json.loads(reply["content"])) == 12


def test_a_chat_takes_a_schema_but_not_with_a_grammar(server):
    fields = {"json_schema": {"const": "yes"}, "n_predict": 20}
    assert answer(server.chat([user("ban")], **fields)) == '"yes"'
    both = fields | {"grammar": 'root ::= "no"'}
    response = server.request("POST", "/v1/chat/completions", json=both | {"messages": [user("ban")]})
    assert "only one" in error_of(response, 400)["message"]
    assert server.complete(PROMPT, **both)["content"] == "no"


def test_flags_give_the_schema_of_requests_that_have_none(serve, home, model_file, tmp_path):
    (tmp_path / "schema.json").write_text('{"const": "file"}')
    for flags, expected in [
        (["-j", '{"const": "flag"}'], '"flag"'),
        (["-jf", tmp_path / "schema.json"], '"file"'),
    ]:
        server = serve(*flags)
        assert server.complete(PROMPT, n_predict=20)["content"] == expected
        assert server.complete(PROMPT, n_predict=20, json_schema={"const": 1})["content"] == "1"
        server.stop()
    for flags, problem in [
        (["--json-schema", "{"], "is not valid JSON"),
        (["--json-schema", "false"], "is satisfied by nothing"),
        (["--json-schema-file", tmp_path / "absent"], "must be a file that holds a schema"),
    ]:
        result = home.run("serve", "-m", model_file(), *flags)
        assert problem in only_error(result, 2)


def test_large_and_unenforceable_schemas_are_served(server):
    chain = {f"d{n}": record(next=ref(f"d{n + 1}")) for n in range(3000)} | {"d3000": NULL}
    for schema, opening in [
        (text(maxLength=2000), '"'),
        (text(minLength=2000, maxLength=2**53), '"'),
        (text(pattern=r"^(?=.*\d)\w{8,100000}$", maxLength=10**9), '"'),
        (text(pattern="^(a|b)*a(a|b){40}$"), '"'),
        (text(pattern="((a{1000}){1000}){1000}"), '"'),
        (text(pattern="(unclosed", format="unheard-of"), '"'),
        ({"type": "array", "minItems": 5000, "maxItems": 50_000, "uniqueItems": True}, "["),
        (array({"$ref": "elsewhere.json#/thing"}), "["),
        ({"enum": [f"value {n}" for n in range(20_000)]}, '"'),
        (record(**{f"property {n}": DIGIT for n in range(5000)}), "{"),
        (record(**{f"p{n}": text(maxLength=1000 + n) for n in range(900)}), "{"),
        (record(**{f"p{n}": integer(minimum=n, maximum=10**9 + 7919 * n) for n in range(3000)}), "{"),
        ({"$defs": chain} | ref("d0"), "{"),
        ({"required": ["a" * 200_000]}, "{"),
    ]:
        reply = server.complete(PROMPT, json_schema=schema, n_predict=8, temperature=1, seed=1)
        assert reply["content"].startswith(opening)


def test_an_impossible_or_harmful_schema_is_refused_in_little_memory(server):
    expected = bits(server.complete(PROMPT))
    before = server.peak_memory()
    # What a value must satisfy depends on which of its last 30 keys were "a".
    doubling = {f"d{n}": record(a=ref(f"d{n + 1}"), b=ref(f"d{n + 1}")) for n in range(1, 30)}
    doubling |= {"d0": record(a={"allOf": [ref("d0"), ref("d1")]}, b=ref("d0")), "d30": {"type": "object"}}
    chain = {f"d{n}": ref(f"d{n + 1}") for n in range(10_000)} | {"d10000": NULL}
    for schema, problem in [
        (record("a", a=array(NULL, minItems=5, maxItems=2)), "at #/properties/a, minItems is above maxItems"),
        (record("a", a={"$ref": "#"}), "contains itself without end"),
        (ref("absent"), "names #/$defs/absent, which is not there"),
        ({"$defs": doubling} | ref("d0"), "simplify it"),
        ({"$defs": chain} | ref("d0"), "chains more than 256"),
        ({"enum": [0] * 200_000}, "more than 100000 values"),
    ]:
        response = server.request("POST", "/completion", json={"prompt": PROMPT, "json_schema": schema})
        message = error_of(response, 400)["message"]
        assert message.startswith("`json_schema` ")
        assert problem in message
    assert server.peak_memory() - before < 256 << 20
    assert bits(server.complete(PROMPT)) == expected
