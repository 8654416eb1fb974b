"""`reprise ask`, and the mistakes that can be made on any command line."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from harness import TIMEOUT_S, answer, bits, cached, computed, only_error, prompt_length, system, user
from terminal import CTRL_C, Terminal
from tiny_models import KINDS, WIDE, Chat, words

TEXT = f"Caf\u00e9 \u20ac5\n{words(300)}\n"


@pytest.fixture
def notes(tmp_path) -> Path:
    path = tmp_path / "notes.txt"
    path.write_text(TEXT, encoding="utf-8")
    return path


@pytest.fixture
def ask(home, model_file):
    """Asks with --json, and returns the reply."""

    def run(file: Path, question: str = "ban?", *flags, model="llama") -> dict:
        result = home.run(
            "ask", "-m", model_file(model), "--temp", 0, "-n", 4, "--json", file, question, *flags
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def test_only_the_answer_goes_to_stdout_and_one_line_to_stderr(home, model_file, notes, ask):
    first = ask(notes)
    result = home.run("ask", "-m", model_file(), "--temp", 0, "-n", 4, notes, "ban?")
    assert (result.returncode, result.stdout) == (0, answer(first) + "\n")
    total = prompt_length(first)
    assert re.fullmatch(
        rf"Reused {total - 1} of {total} tokens from disk and read 1 in [\d.]+ s\.\n", result.stderr
    )


def test_a_second_question_does_not_read_the_file_again(notes, ask, tmp_path, memory):
    assert cached(ask(notes, model=memory)) == 0
    warm = ask(notes, "ten?", model=memory)
    cold = ask(notes, "ten?", "--store", tmp_path / "empty", model=memory)
    assert cached(warm) > 300
    assert cached(cold) == 0
    assert answer(warm) == answer(cold)
    assert warm["usage"]["completion_tokens"] == 4


def test_a_file_and_a_document_share_their_state(notes, ask, serve):
    asked = ask(notes)
    server = serve()
    assert server.get("/v1/documents")["data"] == []
    assert computed(server.put("doc", TEXT)) <= 1
    reply = server.chat([user("Based on the text above: ban?")], document="doc")
    assert (computed(reply), answer(reply)) == (1, answer(asked))


def test_a_file_is_the_same_however_it_was_saved(notes, ask):
    expected = prompt_length(ask(notes))
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
        notes.write_text(TEXT.rstrip("\n"), encoding=encoding, newline="\r\n")
        reply = ask(notes, "ban?", "--encoding", "cp1252")
        assert (prompt_length(reply), computed(reply)) == (expected, 1), encoding


def test_the_last_model_that_ran_is_remembered(home, model_file, notes, tmp_path):
    nothing = home.run("ask", notes, "ban?")
    assert (nothing.returncode, nothing.stdout) == (2, "")
    assert len(re.findall(r"^  -hf \S+/\S+", nothing.stderr, re.MULTILINE)) == 3

    shutil.copy(model_file(), tmp_path / "mine.gguf")
    assert home.run("ask", "-m", "mine.gguf", "-n", 1, notes, "ban?", cwd=tmp_path).returncode == 0
    assert home.run("ask", "-m", notes, "-n", 1, notes, "ban?").returncode == 2
    assert json.loads(home.run("ask", "--json", "-n", 1, notes, "ban?").stdout)["model"] == "mine.gguf"


def test_a_terminal_shows_progress_and_ctrl_c_keeps_it(home, model_file, notes):
    notes.write_text(words(30_000))
    command = ("ask", "-m", model_file(replace(WIDE, context=32768)), notes, "ban?")

    def interrupt_at(progress: str) -> int:
        with Terminal(home, *command) as terminal:
            done = int(terminal.expect(rf"Reading notes\.txt \[=* *\] ({progress})/300\d\d tokens")[1])
            terminal.type(CTRL_C)
            assert terminal.finish() == (130, "")
        return done

    done = interrupt_at(r"[1-9]\d*")
    assert interrupt_at(r"\d+") >= done


def test_a_closed_pipe_ends_the_answer_and_keeps_the_work(home, model_file, notes, ask):
    with home.start("ask", "-m", model_file(), "--temp", 0, notes, "ban?") as process:
        process.stdout.close()
        assert process.wait(TIMEOUT_S) == 5
        assert "cannot write the answer" in process.stderr.read()
    assert computed(ask(notes)) == 1


def test_each_mistake_is_one_clear_error_and_nothing_is_lost(home, model_file, notes, ask, tmp_path):
    ask(notes)
    model = model_file()
    odd_model = model_file(replace(KINDS["llama"], chat=Chat("{% if %}", ())))
    for name, content in {
        "empty": b"",
        "binary": bytes(range(256)),
        "cut.gguf": model.read_bytes()[:-1000],
    }.items():
        (tmp_path / name).write_bytes(content)

    for arguments, status, cause in [
        (("-m", model, "missing.txt", "ban?"), 3, "missing.txt"),
        (("-m", model, tmp_path, "ban?"), 5, "directory"),
        (("-m", model, "empty", "ban?"), 2, "empty is empty"),
        (("-m", model, "binary", "ban?"), 2, "binary is binary"),
        (("-m", model, notes, ""), 2, "question"),
        (("-m", model, "-c", 100, notes, words(100)), 2, r"\(1\d\d tokens\).*\(100 tokens"),
        (("-m", "missing.gguf", notes, "ban?"), 3, "missing.gguf does not exist"),
        (("-m", "cut.gguf", notes, "ban?"), 2, "cut short"),
        (("-m", notes, notes, "ban?"), 2, "not a GGUF"),
        (("-m", odd_model, notes, "ban?"), 4, "--chat-template"),
        (("--frobnicate", notes, "ban?"), 2, "--frobnicate"),
        ((notes,), 2, "QUESTION"),
    ]:
        assert re.search(cause, only_error(home.run("ask", *arguments, cwd=tmp_path), status)), arguments
    assert "LLAMA_ARG_CTX_SIZE" in only_error(
        home.run("ask", notes, "ban?", env={"LLAMA_ARG_CTX_SIZE": "big"}), 2
    )
    assert "name a command" in only_error(home.run(), 2)
    assert computed(ask(notes)) == 1


def test_files_ids_and_a_pipe_are_joined_in_order_here_or_on_a_server(reprise, serve_cold, tmp_path):
    texts = [words(100, seed) + "\n" for seed in range(3)]
    reprise("doc", "add", "--no-read", "--id", "first", "-", input=texts[0])
    (tmp_path / "second").write_text(texts[1])
    flags = ("--temp", 0, "-n", 4, "-d", "first", tmp_path / "second", "-")
    replies = [reprise.json("ask", *flags, question, input=texts[2]) for question in ("ban?", "ten?")]
    named = [
        f"{text}[End of {name}]"
        for text, name in zip(texts, ("first", "second", "the piped text"), strict=True)
    ]
    written_out = [system("\n\n".join(named)), user("Based on the text above: ten?")]
    expected = serve_cold().chat(written_out)
    assert (answer(replies[1]), prompt_length(replies[1])) == (answer(expected), prompt_length(expected))
    assert (cached(replies[0]), cached(replies[1]) > 300) == (0, True)
    assert replies[1]["object"] == "chat.completion"
    assert [entry["id"] for entry in reprise.json("doc", "ls")["data"]] == ["first"]


def test_piped_text_needs_no_dash_and_shares_the_state_of_its_file(reprise, notes):
    assert cached(reprise.json("ask", "-n", 1, notes, "ban?")) == 0
    assert computed(reprise.json("ask", "-n", 1, "ban?", input=TEXT)) == 1
    assert "the piped text is empty" in only_error(reprise.attempt("ask", "ban?", input=""), 2)
    assert 'no document "absent"' in only_error(reprise.attempt("ask", "-d", "absent", "ban?"), 3)


def test_a_text_in_a_request_is_a_document_that_is_not_stored(serve, serve_cold, memory):
    server = serve(model=memory)
    server.chat([user("ban?")], document=[{"text": TEXT}], last_turn=True)
    reply = server.chat([user("ten?")], document=[{"text": TEXT}])
    assert cached(reply) > 300
    assert bits(reply) == bits(serve_cold(model=memory).chat([system(TEXT), user("ten?")]))
    assert server.get("/v1/documents")["data"] == []


@pytest.mark.parametrize(
    "flags",
    [
        ("--temp", 0.8, "--seed", 3),  # The default, which is not the server's.
        ("--temp", 2, "--seed", 3, "--typical", 0.5, "--top-k", 9, "--sampling-seq", "tyk", "-l", "300+3"),
        ("--temp", 1, "--seed", 3, "--mirostat", 2, "--mirostat-ent", 2, "--mirostat-lr", 0.5),
        ("--temp", 0, "--json-schema", '{"enum": ["one"]}'),
        ("--temp", 0, "--grammar", 'root ::= "two"'),
    ],
)
def test_a_server_samples_as_the_flags_say(home, serve, notes, ask, flags):
    url = serve("--temp", 0, "-n", 1).url
    remote = home.run("ask", "--url", url, "--json", "-n", 12, *flags, notes, "ban?")
    here = answer(ask(notes, "ban?", "-n", 12, *flags))
    assert answer(json.loads(remote.stdout)) == here
    assert here != answer(ask(notes, "ban?", "-n", 12))
