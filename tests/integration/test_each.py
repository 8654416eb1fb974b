"""`ask --each`, and its route."""

import csv
import io
import json
import signal

import pytest
from commands import Commands
from harness import answer, bits, cached, error_of, only_error, user
from terminal import Terminal
from tiny_models import words

BRIEF = ("--temp", 0, "-n", 4, "--ignore-eos")
FIELDS = {"temperature": 0, "max_tokens": 4, "ignore_eos": True}
LEAD_IN = "Based on the text above: "


def saying(text: str) -> tuple[str, str]:
    return "--grammar", f"root ::= {json.dumps(text, ensure_ascii=False)}"


def shelve(reprise: Commands, tmp_path, texts: dict[str, str]) -> None:
    for number, (name, text) in enumerate(texts.items()):
        (tmp_path / f"text-{number}").write_text(text)
        reprise("doc", "add", "--no-read", "--id", name, tmp_path / f"text-{number}")


def records(text: str) -> list[list[str]]:
    assert text.startswith("\ufeff")
    return list(csv.reader(io.StringIO(text[1:], newline="")))


def saved_answers(home) -> list:
    return [path for path in (home.store / "answers").rglob("*") if path.is_file()]


def resumed(rows: list[dict]) -> list[str]:
    return [row["document"] for row in rows if row["choices"][0].get("resumed")]


@pytest.mark.threads
def test_each_document_gets_the_answer_that_it_gets_alone(serve, serve_cold):
    server = serve()
    texts = {f"c/{number}": words(100 + 40 * (6 - number), seed=number) for number in range(6)}
    for name, text in [*reversed(texts.items()), ("other", "Left out")]:
        server.put(name, text)
    server.stop()

    fields = FIELDS | {"logprobs": True, "top_logprobs": 4}
    first, *events, done = serve().stream(
        "/v1/each", document=["c/5", "c/*"], questions=["ban?", "ten?"], **fields
    )
    assert (first, done) == ({"columns": ["ban?", "ten?"], "documents": list(texts)}, "[DONE]")
    rows = [event for event in events if "document" in event]
    assert [row["document"] for row in rows] == list(texts)
    progress = [event["progress"] for event in events if "progress" in event][-1]
    assert (progress["total"], progress["done"], progress["resumed"]) == (12, 12, 0)

    cold = serve_cold()
    for row, text in zip(rows, texts.values(), strict=True):
        assert cached(row) > 100
        assert row["usage"]["completion_tokens"] == 8
        for choice, cell in zip(row["choices"], row["cells"], strict=True):
            alone = cold.post(
                "/v1/chat/completions",
                document=[{"text": text}],
                messages=[user(LEAD_IN + choice["question"])],
                **fields,
            )
            assert bits({"choices": [choice]}) == bits(alone)
            assert cell == answer(alone)


def test_the_command_prints_a_table_csv_or_json_lines(reprise, tmp_path):
    shelve(reprise, tmp_path, {"c/b": words(80), "c/a": words(80, seed=1), "d": "Left out"})
    each = ("ask", "--each", "-d", "c/*", "ban?")
    rows = [json.loads(line) for line in reprise(*each, "--json", *BRIEF).splitlines()]
    assert [row["document"] for row in rows] == ["c/a", "c/b"]
    assert answer(rows[1]) == answer(reprise.json("ask", "-d", "c/b", "ban?", *BRIEF))

    two_lines = saying('Oui, "café"\nnon')
    assert reprise(*each, *two_lines) == 'document\tban?\nc/a\tOui, "café" non\nc/b\tOui, "café" non\n'
    assert records(reprise("ask", "--each", "=ban?", "--csv", *two_lines)) == [
        ["document", "'=ban?"],
        *([name, 'Oui, "café"\nnon'] for name in ("c/a", "c/b", "d")),
    ]


def test_a_file_holds_questions_or_a_schema(reprise, tmp_path):
    shelve(reprise, tmp_path, {"007": words(20)})
    file = tmp_path / "questions"
    file.write_bytes("Who?\r\n\r\n  Où?  \r\n".encode("utf-16"))
    expected = [["document", "Who?", "Où?"], ["'007", "No", "No"]]
    assert records(reprise("ask", "--each", "--csv", "--questions", file, *saying("No"))) == expected
    assert records(reprise("ask", "--each", "--csv", "-", *saying("No"), input='["Who?", "Où?"]')) == expected

    members = {"fee": -5, "zip": "01234", "tags": ["a"], "end": None}
    schema = {
        "properties": {name: {"const": value} for name, value in members.items()},
        "required": [*members],
    }
    file.write_text(json.dumps({"type": "object"} | schema))
    expected = [["document", *members], ["'007", "-5", "'01234", '["a"]', ""]]
    assert records(reprise("ask", "--each", "--csv", file)) == expected
    assert records(reprise("ask", "--each", "--csv", "-jf", file, "Which terms?")) == expected

    cut = reprise.attempt("ask", "--each", "-n", 2, file)
    assert cut.returncode == 1
    assert "007\t[no answer: the answer was cut short" in cut.stdout


@pytest.mark.parametrize(
    ("texts", "mark"),
    [
        (["=1+1", " =A1", "+1", "-x", "@SUM(A1)", "\tx", "＝1"], "'"),
        (
            ["007", "1.10", "3-4", "1/2", "2E5", "1,200", "March 3", "SEPT2", "3 PM", "12345678901234567890"],
            "'",
        ),
        (["42", "0", "0.5", "a=b", "No. 7", "", "Łódź; 東京", 'a,"b"\r\nc'], ""),
    ],
)
def test_text_stays_text_in_a_spreadsheet(server, texts, mark):
    reply = server.request("POST", "/csv", json={"rows": [texts]})
    assert records(reply.content.decode()) == [[mark + text for text in texts]]


def test_ctrl_c_keeps_the_answers_and_the_next_run_asks_the_rest(reprise, home, tmp_path):
    (tmp_path / "z").mkdir()
    for number in range(200):
        (tmp_path / f"z/{number}").write_text(words(5, seed=number))
    reprise("doc", "sync", "--no-read", tmp_path / "z")
    each = ("ask", "--each", "--json", "--ignore-eos", "-n", 100, "ban?")
    with home.start(*each, *reprise.flags) as process:
        first = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130

    result = reprise.attempt(*each, "-d", "z/0", "-d", "z/99")
    early, late = map(json.loads, result.stdout.splitlines())
    assert (resumed([early, late]), answer(early), late["document"]) == (["z/0"], answer(first), "z/99")
    assert "1 answer came from an earlier run" in result.stderr


class Unfinished:
    """A shelf whose run never finishes, as one of its documents is damaged. So the answers stay saved."""

    def __init__(self, serve, home):
        self.server = serve()
        for name in "abc":
            self.server.put(name, f"{words(30)} text-of-{name}")
        self.server.stop()
        database = home.store / "documents.db"
        database.write_bytes(database.read_bytes().replace(b"text-of-b", b"text-of-?"))
        self.server = serve()

    def ask(self, server=None, **changes) -> list[dict]:
        return (server or self.server).post("/v1/each", **(FIELDS | {"questions": "ban?"} | changes))["data"]


def test_a_failing_document_loses_no_other_and_only_it_is_asked_again(serve, home):
    shelf = Unfinished(serve, home)
    a, b, c = shelf.ask()
    assert "damaged" in b["choices"][0]["error"]["message"]
    assert b["cells"][0].startswith("[no answer: ")
    assert a["usage"]["completion_tokens"] == c["usage"]["completion_tokens"] == 4

    shelf.server.put("b", "Mended")
    assert resumed(shelf.ask()) == ["a", "c"]
    assert saved_answers(home) == []
    assert resumed(shelf.ask()) == []


def test_a_saved_answer_is_never_stale_and_goes_with_its_document(serve, home, model_file):
    shelf = Unfinished(serve, home)
    shelf.ask()
    for changes in ({"questions": "ten?"}, {"seed": 1}, {"cache_salt": "x"}, {"cache_prompt": False}):
        assert resumed(shelf.ask(**changes)) == [], changes
    twin = model_file("gemma4")  # It has the first model's name.
    for flags in (("--top-k", 3), ("-ctk", "q8_0"), ("-c", 512), ("-m", twin)):
        other = serve(*flags)
        assert resumed(shelf.ask(other)) == [], flags
        other.stop()
    assert resumed(shelf.ask(serve())) == ["a", "c"]

    shelf.server.put("a", "Replaced")
    assert resumed(shelf.ask()) == ["c"]
    assert home.run("doc", "rm", "c").returncode == 0
    assert len(saved_answers(home)) == 1
    shelf.server.call("DELETE", "/cache")
    assert saved_answers(home) == []


def test_a_document_longer_than_the_context_gets_its_row(serve):
    server = serve("-c", 512)
    server.put("long[1]", "\n\n".join(words(100, seed=number) + "." for number in range(12)))
    server.put("short", words(50))
    long, short = server.post("/v1/each", questions=words(3), **FIELDS)["data"]
    assert {source["document"] for source in long["search"]["sources"]} == {"long[1]"}
    assert long["choices"][0]["finish_reason"] == short["choices"][0]["finish_reason"] == "length"
    assert "search" not in short

    server.put("tight", words(440))
    (tight,) = server.post("/v1/each", document="tight", questions="ban?", **FIELDS | {"max_tokens": 80})[
        "data"
    ]
    assert tight["usage"]["completion_tokens"] == 80


def test_a_tenant_asks_only_its_own_documents(serve):
    server = serve("--api-key", "first,second")
    server.http.headers["Authorization"] = "Bearer first"
    server.put("mine", "Text")
    assert len(server.post("/v1/each", questions="ban?", **FIELDS)["data"]) == 1
    server.http.headers["Authorization"] = "Bearer second"
    assert server.post("/v1/each", questions="ban?")["data"] == []
    error_of(server.request("POST", "/v1/each", json={"document": "mine", "questions": "ban?"}), 404)


def test_what_would_fail_for_every_document_is_refused_at_once(server, home, tmp_path):
    server.put("a", "Text")
    for name, value in [
        ("questions", None),
        ("questions", ["a"] * 1001),
        ("top_p", 2),
        ("n", 2),
        ("search", True),
    ]:
        body = {"questions": "ban?", "stream": True, name: value}
        assert name in error_of(server.request("POST", "/v1/each", json=body), 400)["message"]

    (tmp_path / "schema").write_text('{"type": "object",}')
    for args, status, advice in [
        (("--each",), 2, "needs a QUESTION"),
        (("--csv", "-d", "a", "ban?"), 2, "add --each"),
        (("--each", "-d", "a", "b", "ban?"), 2, "in quotes"),
        (("--each", tmp_path / "schema"), 2, "no JSON schema"),
        (("--each", "--questions", tmp_path / "absent"), 3, "absent"),
        (("--each", "-d", "z/*", "ban?"), 3, "z/*"),
    ]:
        assert advice in only_error(home.run("ask", *args, "--url", server.url), status)


def test_a_terminal_gets_wrapped_columns_and_the_progress(server, home):
    server.put("東京", "Text")
    server.put("b", "Text")
    long = " ".join(["word"] * 40)
    with Terminal(home, "ask", "--each", "Why?", "--url", server.url, *saying(long), shown=True) as terminal:
        terminal.expect(r"Asking 2 documents \[ +\] 0/2 answers")
        terminal.expect(r"東京 {6}word( word){29}\r\n {10}word( word){9}\r\n")
        assert terminal.finish()[0] == 0
