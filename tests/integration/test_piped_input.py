"""Commands drop none of their input, and do not hang on a standard input that nobody meant for them."""

import json
import socket
import subprocess

import pytest
from commands import Commands
from harness import TIMEOUT_S, computed, only_error, prompt_length
from tiny_models import words

PIPED = words(100, seed=1) + "\n"


@pytest.fixture
def client(home, server) -> Commands:
    return Commands(home, "--url", server.url)


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes.txt").write_text(words(50))
    return tmp_path / "notes.txt"


def test_a_pipe_beside_a_file_or_a_document_comes_last(client, notes):
    client("doc", "add", notes)
    for named in ([notes], ["-d", "notes.txt"]):
        with_dash = client.json("ask", "-n", 1, *named, "-", "ban?", input=PIPED)
        without = client.json("ask", "-n", 1, *named, "ban?", input=PIPED)
        assert (prompt_length(without), computed(without)) == (prompt_length(with_dash), 1)
    for named in ([notes], ["-d", "notes.txt"], ["-p", "ban"]):
        _, piped = client("warm", "--json", *named, input=PIPED).splitlines()
        assert prompt_length(json.loads(piped)) > 100


def test_a_slow_program_in_a_pipeline_is_waited_for(client, notes):
    expected = client.json("ask", "-n", 1, notes, "-", "ban?", input=PIPED)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as slow:
        command = ("ask", "--json", "-n", 1, notes, "ban?", *client.flags)
        with client.home.start(*command, stdin=slow.stdout) as process:
            try:
                assert "Waiting" in process.stderr.readline()
                slow.stdin.write(PIPED)
            finally:
                slow.stdin.close()
            output, _ = process.communicate(timeout=TIMEOUT_S)
    assert prompt_length(json.loads(output)) == prompt_length(expected)


def test_an_empty_or_idle_input_is_passed_over(client, notes):
    command = ("ask", "--json", "-n", 1, notes, "ban?")
    alone = prompt_length(json.loads(client(*command)))
    for blank in ("", "\n"):
        assert prompt_length(json.loads(client(*command, input=blank))) == alone
    with client.home.start(*command, *client.flags, stdin=subprocess.PIPE) as process:
        assert process.wait(TIMEOUT_S) == 0
        assert prompt_length(json.loads(process.stdout.read())) == alone
        assert "left out" in process.stderr.read()


def test_an_idle_socket_is_passed_over_though_a_shell_writes_to_it(client, notes):
    ours, remote = socket.socketpair()
    with ours, remote, subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=ours):
        assert "left out" in client.attempt("ask", "-n", 1, notes, "ban?", stdin=ours).stderr


def test_a_redirected_file_is_read_unless_a_loop_is_reading_it(client, notes, tmp_path):
    command = ("ask", "-n", 1, notes, "ban?")
    alone = prompt_length(client.json(*command))
    (tmp_path / "list").write_text("first\n" + PIPED)
    with (tmp_path / "list").open("rb", buffering=0) as lines:
        assert prompt_length(client.json(*command, stdin=lines)) > alone + 100
        lines.seek(len("first\n"))
        assert prompt_length(client.json(*command, stdin=lines)) == alone
        assert lines.read().decode() == PIPED
    with notes.open() as same:
        assert prompt_length(client.json(*command, stdin=same)) == alone


def test_a_file_is_not_taken_for_the_question(client, notes):
    for arguments in [(notes, notes), ("-d", "any", notes), (notes,), (notes, "-"), (notes, notes.parent)]:
        assert "QUESTION must come last" in only_error(client.attempt("ask", *arguments, input=PIPED), 2)
    client("ask", "-n", 1, notes, "notes.txt?", cwd=notes.parent)
    assert "standard input" in only_error(client.attempt("chat", "/dev/stdin", input=PIPED), 2)
