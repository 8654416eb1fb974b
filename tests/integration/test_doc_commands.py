"""`reprise doc`, and what all commands have in common that use a store or a server."""

import json
import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest
from commands import Commands
from harness import bits, cached, only_error, user
from terminal import CTRL_C, Terminal
from tiny_models import WIDE, words

INVALID, NOT_FOUND, UNAVAILABLE = 2, 3, 5  # Exit statuses.


def text(seed: int, length: int = 200) -> str:
    return words(length, seed) + "\n"


@pytest.fixture
def folder(tmp_path) -> Path:
    (tmp_path / "notes/deep").mkdir(parents=True)
    for seed, name in enumerate(("a.txt", "b.md", "deep/c.txt")):
        (tmp_path / "notes" / name).write_text(text(seed))
    return tmp_path / "notes"


def changes(report: dict) -> dict[str, str]:
    return {entry["id"]: entry["change"] for entry in report["data"]}


def read_ids(report: dict) -> list[str]:
    return [entry["id"] for entry in report["data"] if "timings" in entry]


def test_a_document_is_added_listed_shown_replaced_and_removed(reprise, folder):
    file = folder / "a.txt"
    assert reprise("doc", "add", file) == "added     a.txt\n"
    assert cached(reprise.json("ask", "-n", 1, "-d", "a.txt", "ban?")) > 200
    assert reprise("doc", "add", file) == "unchanged a.txt\n"
    heading, row = reprise("doc", "ls").splitlines()
    assert heading.split() == ["SIZE", "TOKENS", "CACHED", "UPDATED", "ID"]
    assert row.endswith("  a.txt")

    file.write_text(text(7), encoding="utf-16", newline="\r\n")
    assert reprise("doc", "add", file) == "updated   a.txt\n"
    assert reprise("doc", "show", "a.txt") == text(7)
    assert reprise.json("doc", "show", "a.txt")["cached"] is True

    removal = reprise.attempt("doc", "rm", "absent", "a.txt")
    assert (removal.returncode, removal.stdout) == (NOT_FOUND, "deleted   a.txt\n")
    assert "a.txt" in only_error(reprise.attempt("doc", "show", "a.txt"), NOT_FOUND)
    assert reprise.ids() == []


def test_the_list_is_the_one_that_the_route_gives(home, model_file, serve, folder):
    Commands(home, "-m", model_file())("doc", "sync", folder)
    server = serve()
    listed = server.get("/v1/documents")
    assert len(listed["data"]) == 3
    assert Commands(home, "--url", server.url + "/v1/").json("doc", "ls") == listed
    assert Commands(home, "-m", model_file()).json("doc", "ls") == listed
    unknown = dict.fromkeys(("tokens", "sections", "cached", "cached_tokens", "cached_in"))
    assert Commands(home).json("doc", "ls")["data"] == [entry | unknown for entry in listed["data"]]


def test_what_a_command_read_gives_a_server_the_same_bits(
    home, model_file, serve, serve_cold, folder, memory
):
    Commands(home, "-m", model_file(memory))("doc", "add", folder / "a.txt")
    reply = serve(model=memory).chat([user("ban?")], document="a.txt")
    assert cached(reply) > 200
    assert bits(reply) == bits(serve_cold(model=memory).chat([user("ban?")], document=[{"text": text(0)}]))


def test_no_model_is_needed_or_loaded_to_keep_documents(home, model_file, folder, tmp_path):
    reprise = Commands(home)
    assert "no model is named" in reprise.attempt("doc", "add", folder / "a.txt").stderr
    link = tmp_path / "gone.gguf"
    link.symlink_to(model_file())
    reprise("ask", "-m", link, "-n", 1, "-d", "a.txt", "ban?")
    assert read_ids(reprise.json("doc", "add", folder / "b.md")) == ["b.md"]

    link.unlink()
    assert "gone.gguf" in only_error(reprise.attempt("doc", "add", folder / "deep/c.txt"), NOT_FOUND)
    reprise("doc", "add", "--no-read", folder / "deep/c.txt")
    reprise("doc", "rm", "a.txt")
    assert reprise("doc", "show", "c.txt") == text(2)
    assert reprise.ids() == ["b.md", "c.txt"]


def test_sync_does_only_what_has_changed_and_deletes_only_its_own(reprise, folder):
    (folder / ".hidden").write_text("no")
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    reprise("doc", "add", "--id", "notes-by-hand", folder / "a.txt")
    ids = ["notes/a.txt", "notes/b.md", "notes/deep/c.txt"]
    assert changes(reprise.json("doc", "sync", folder)) == dict.fromkeys(ids, "added")
    again = reprise.json("doc", "sync", ".", cwd=folder)
    assert (changes(again), read_ids(again)) == (dict.fromkeys(ids, "unchanged"), [])

    (folder / "a.txt").unlink()
    (folder / "b.md").write_text(text(8))
    assert reprise("doc", "sync", f"{folder}/") == "updated   notes/b.md\n"
    assert "notes/a.txt" in reprise.ids()
    assert reprise("doc", "sync", "--delete", folder) == "deleted   notes/a.txt\n"
    assert reprise.ids() == ["notes-by-hand", *ids[1:]]
    assert all(entry["cached"] for entry in reprise.json("doc", "ls")["data"])
    assert "does not exist" in only_error(
        reprise.attempt("doc", "sync", "--delete", folder / "x/notes"), NOT_FOUND
    )


def test_a_bad_file_stops_no_other_and_its_document_stays(reprise, folder):
    reprise("doc", "sync", folder)
    (folder / "a.txt").write_bytes(bytes(range(256)))
    (folder / "b.md").write_text("%PDF-1.7\nThe rest of it was lost.")
    (folder / "z.txt").write_text(text(9))
    result = reprise.attempt("doc", "sync", "--delete", "--json", folder)
    report = json.loads(result.stdout)
    assert result.returncode == INVALID
    assert [Path(failure["file"]).name for failure in report["failed"]] == ["a.txt", "b.md"]
    assert all(failure["file"] in result.stderr for failure in report["failed"])
    assert (read_ids(report), report["deleted"]) == (["notes/z.txt"], [])
    assert [reprise("doc", "show", f"notes/{name}") for name in ("a.txt", "b.md")] == [text(0), text(1)]


def test_a_file_may_have_any_name(reprise, tmp_path):
    folder = tmp_path / "odd"
    (folder / ("d" * 250)).mkdir(parents=True)
    long = [f"{'d' * 250}/{letter}{'é' * 100}" for letter in "xy"]
    names = ["a b+c%2F?#&.txt", "-x", "line\nbreak", "日本語", os.fsdecode(b"caf\xe9"), *long]
    for number, name in enumerate(names):
        (folder / name).write_text(f"Text {number}\n")
    reprise("doc", "sync", "--no-read", folder)
    assert sorted(reprise("doc", "show", id) for id in reprise.ids()) == [f"Text {n}\n" for n in range(7)]
    assert reprise("doc", "sync", "--no-read", "--delete", folder) == ""

    reprise("doc", "add", "--no-read", "--id", "..", "-", input="Dots")
    assert reprise("doc", "show", "..") == "Dots\n"


def test_sync_shows_the_time_left_and_goes_on_after_ctrl_c(home, model_file, serve, folder):
    model = model_file(replace(WIDE, context=32768))
    (folder / "b.md").write_text(words(30_000))
    for flags in (("-m", model), ("--url", serve("--store", home.path / "server", model=model).url)):
        with Terminal(home, "doc", "sync", folder, *flags) as terminal:
            done = terminal.expect(
                r"Reading 3 documents \[=* *\] ([3-9]\d\d|\d{4,})/30\d+ tokens, \d+ (s|min) left"
            )[1]
            terminal.type(CTRL_C)
            assert terminal.finish()[0] == 130
        with Terminal(home, "doc", "sync", folder, *flags) as terminal:
            left = terminal.expect(r"Reading 2 documents \[=* *\] \d+/(\d+) tokens")[1]
            terminal.type(CTRL_C)
            assert terminal.finish() == (130, "")
        assert int(left) < 30_500 - int(done)
        assert len(Commands(home, *flags).ids()) == 3


def test_a_pipe_gets_neither_progress_nor_colour(reprise, folder):
    result = reprise.attempt("doc", "sync", folder, env={"TERM": "xterm"})
    assert result.stderr.startswith("3 added. Read ")
    assert result.stderr.count("\n") == 1
    assert "\x1b" not in result.stdout + result.stderr


def test_a_terminal_gets_colour_unless_told_and_never_a_documents_escapes(home, serve):
    serve().put("trap", "a\x1b]0;title\x07b\x9b2Jc")

    def shown(*args, **env) -> str:
        with Terminal(home, *args, env=env, shown=True) as terminal:
            terminal.finish()
            return terminal.text

    for command in (("doc", "ls"), ("doc", "show", "absent")):
        assert "\x1b[" in shown(*command)
        assert "\x1b[" not in shown(*command, NO_COLOR="1")
    assert shown("doc", "show", "trap") == "a]0;titleb2Jc"


def test_a_tenant_is_the_same_here_and_on_a_server(home, model_file, serve, folder, tmp_path):
    Commands(home, "--tenant", "red", "-m", model_file())("doc", "add", folder / "a.txt")
    Commands(home, "--api-key", "nameless")("doc", "add", folder / "b.md")
    assert Commands(home).ids() == []
    assert cached(Commands(home, "--tenant", "blue").json("ask", "-n", 1, folder / "a.txt", "ban?")) == 0

    (tmp_path / "keys").write_text("secret red\nnameless\n")
    url = serve("--api-key-file", tmp_path / "keys").url
    assert Commands(home, "--url", url, "--api-key", "nameless").ids() == ["b.md"]
    env = {"REPRISE_URL": url, "REPRISE_API_KEY": "secret"}
    assert cached(Commands(home).json("ask", "-n", 1, "-d", "a.txt", "ban?", env=env)) > 200
    refusal = only_error(home.run("doc", "ls", "--url", url, "--api-key", "mistaken"), INVALID)
    assert "--api-key" in refusal
    assert "mistaken" not in refusal
    assert "--tenant" in only_error(home.run("doc", "ls", "--tenant", "red", env=env), INVALID)


def test_a_server_is_reached_by_its_logged_address_and_past_a_proxy(home, serve, tmp_path_factory):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "reprise serve" in only_error(home.run("doc", "ls", "--url", nowhere), UNAVAILABLE)
        for flags in (("--api-prefix", "/x"), ("--host", tmp_path_factory.mktemp("s") / "s.sock")):
            listed = Commands(home, "--url", serve(*flags).url).json("doc", "ls", env={"http_proxy": nowhere})
            assert listed == {"object": "list", "data": []}


def test_each_mistake_is_one_clear_error(home, folder):
    file = folder / "a.txt"
    for arguments, status, cause in [
        (("doc",), INVALID, "add, sync, ls, show, rm"),
        (("doc", "list"), INVALID, '"list" is no command'),
        (("doc", "add"), INVALID, "doc add FILE"),
        (("doc", "add", "absent.txt", "-m", "never-loaded.gguf"), NOT_FOUND, "absent.txt"),
        (("doc", "add", folder), INVALID, "doc sync"),
        (("doc", "add", "-"), INVALID, "--id"),
        (("doc", "add", "--id", "x", file, file), INVALID, "one file"),
        (("doc", "add", "--delete", file), INVALID, "another command"),
        (("doc", "sync", file), INVALID, "doc add"),
        (("doc", "show", "a", "b"), INVALID, '"b" is one argument too many'),
        (("doc", "rm", ""), INVALID, "id must be"),
        (("doc", "ls", "--url", "http://"), INVALID, "--url"),
    ]:
        assert cause in only_error(home.run(*arguments), status), arguments
