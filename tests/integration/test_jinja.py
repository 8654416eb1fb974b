"""Our Jinja against Python's, on pieces of the language and on models' templates."""

import json
import os
import re
import subprocess
from datetime import datetime
from inspect import isgenerator
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import pytest
from harness import BINARY, TIMEOUT_S
from jinja_conversations import CONVERSATIONS, SPELLED

PROGRAM = BINARY.with_name("render_templates")
NOW = 1_000_000_000  # As in that program.
MODELS = Path(os.environ.get("REPRISE_TEMPLATES", Path(__file__).parents[3] / "shared/data/templates"))
ERROR = {"error": True}
NEEDS_ADDITIONS = re.compile(r"from_json|\.(append|pop|update)\(|map\([^)]*\) *\| *tojson")

# Each line of these files is a template of VARIABLES, in which ⏎ is a line feed and ␍ a carriage return.
SNIPPETS = Path(__file__).with_name("jinja_snippets")
VARIABLES = {
    "s": "\u2003 Héllo, wörld 😀\n",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [1.0, None, True], "items": "é"},
    "people": [
        {"name": "bo", "age": 30},
        {"name": "Al", "age": 25, "pet": {"kind": "cat"}},
        {"name": "al", "age": 30},
    ],
    "tree": [{"v": 1, "c": [{"v": 2, "c": [{"v": 3, "c": []}]}]}, {"v": 4, "c": []}],
    "big": 2**70,
}


class RaisedError(Exception):
    pass


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def environment(kind=jinja2.sandbox.ImmutableSandboxedEnvironment) -> jinja2.Environment:
    """What transformers gives a chat template."""

    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        return json.dumps(
            value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
        )

    def raise_exception(message):
        raise RaisedError(message)

    made = kind(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols])
    made.filters["tojson"] = tojson
    made.globals |= {"raise_exception": raise_exception, "strftime_now": datetime.fromtimestamp(NOW).strftime}
    return made


def extended_environment() -> jinja2.Environment:
    """With what we have added for templates that were written for llama.cpp."""
    made = environment(jinja2.sandbox.SandboxedEnvironment)
    tojson = made.filters["tojson"]
    made.filters["tojson"] = lambda value, **style: tojson(
        list(value) if isgenerator(value) else value, **style
    )
    made.filters["from_json"] = json.loads
    return made


def python_results(source: str, runs: list[dict], python: jinja2.Environment) -> list[dict]:
    def render(template, variables):
        try:
            return {"text": template.render(json.loads(json.dumps(variables)))}
        except RaisedError as raised:
            return {"raised": str(raised)}
        except Exception:
            return ERROR

    try:
        template = python.from_string(source)
    except (jinja2.TemplateSyntaxError, SyntaxError):
        return [ERROR] * len(runs)
    return [render(template, variables) for variables in runs]


def our_results(sources: list[str], runs: list[dict]) -> list[list[dict]]:
    jobs = [{"source": source, "runs": [json.dumps(run) for run in runs]} for source in sources]
    done = subprocess.run(
        [PROGRAM], input=json.dumps(jobs).encode(), stdout=subprocess.PIPE, check=True, timeout=TIMEOUT_S
    )
    return json.loads(done.stdout)


def outcome(result: dict) -> dict:
    """What Python can be compared on: not marks, nor the words of an error."""
    return ERROR if "error" in result else {key: value for key, value in result.items() if key != "marks"}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("kind", ["expressions", "statements", "mistakes"])
def test_the_language_behaves_as_in_python(kind):
    lines = (SNIPPETS / f"{kind}.txt").read_text().splitlines()
    sources = [line.replace("⏎", "\n").replace("␍", "\r") for line in lines]
    python = environment()
    differences = []
    for source, [ours] in zip(sources, our_results(sources, [VARIABLES]), strict=True):
        [expected] = python_results(source, [VARIABLES], python)
        if outcome(ours) != expected or (expected == ERROR) != (kind == "mistakes"):
            differences.append(f"{source}\n  python: {expected}\n  ours:   {ours}")
    assert not differences, "\n".join(differences)


@pytest.fixture(scope="module")
def rendered() -> dict[Path, list[dict]]:
    paths = list(MODELS.glob("*.jinja"))
    return dict(
        zip(
            paths,
            our_results([path.read_text() for path in paths], list(CONVERSATIONS.values())),
            strict=True,
        )
    )


every_model = pytest.mark.parametrize("path", sorted(MODELS.glob("*.jinja")), ids=lambda path: path.stem)


@every_model
def test_a_models_template_renders_as_in_python(path, rendered):
    source = path.read_text()
    python = extended_environment() if NEEDS_ADDITIONS.search(source) else environment()
    expected = python_results(source, list(CONVERSATIONS.values()), python)
    assert any("text" in result for result in expected)
    for name, ours, theirs in zip(CONVERSATIONS, rendered[path], expected, strict=True):
        assert outcome(ours) == theirs, (name, ours.get("error"))


@every_model
def test_a_control_token_that_the_user_spelled_stays_marked(path, rendered):
    found = 0
    for result in rendered[path]:
        for match in re.finditer(re.escape(SPELLED.encode()), result.get("text", "").encode(), re.IGNORECASE):
            assert any(begin <= match.start() and match.end() <= end for begin, end in result["marks"])
            found += 1
    assert found > 0
