"""A deleted or replaced document leaves nothing behind, and takes nothing else with it."""

import base64
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace

import pytest
from commands import Commands
from harness import assistant, bits, cached, error_of, prompt_length, system, user, wait_until
from tiny_models import KINDS, words

TEXT = words(300, seed=1)
QUESTION = [user(words(20, seed=2))]
HEAD = 12  # The template has 9 tokens before a document, and all texts start with a space.
TIERS = {"ram": ("--cache-disk", 0), "disk": ("--cache-ram", 0), "both": ()}


def written_out(text: str = TEXT) -> list[dict]:
    return [system(text), *QUESTION]


def traces_of(text: str, server) -> list[str]:
    """The store's files that hold the text's middle, as text or as tokens."""
    middle = server.tokenize(text)[100:108]
    needles = [text[400:440].encode(), struct.pack("<8i", *middle)]
    files = [path for path in server.home.store.rglob("*") if path.is_file()]
    return [path.name for path in files if any(needle in path.read_bytes() for needle in needles)]


@pytest.mark.parametrize("tier", TIERS)
def test_deleting_removes_the_text_and_its_state_and_nothing_else(serve, memory, tier):
    server = serve(*TIERS[tier], model=memory)
    chat = [system(words(200, seed=3)), *QUESTION]
    server.chat(chat)
    server.put("doc", TEXT)
    asked = server.chat(QUESTION, document="doc")
    assert cached(asked) >= 298
    assert traces_of(TEXT, server)

    server.call("DELETE", "/v1/documents/doc")
    assert traces_of(TEXT, server) == []
    assert all(slot["n_past"] == 0 for slot in server.get("/slots"))
    again = server.chat(written_out())
    assert again["timings"]["cache"]["matched"] < HEAD
    assert bits(again) == bits(asked)
    unrelated = server.chat(chat)
    assert cached(unrelated) == prompt_length(unrelated) - 1


def test_a_twin_keeps_the_state_until_it_goes_too(serve, memory):
    server = serve(model=memory)
    for name in ("doc", "twin"):
        server.put(name, TEXT)
    server.call("DELETE", "/v1/documents/doc")
    assert server.get("/v1/documents/twin")["cached_in"] == ["ram", "disk"]
    assert cached(server.chat(QUESTION, document="twin")) >= 298
    server.call("DELETE", "/v1/documents/twin")
    assert cached(server.chat(written_out())) < HEAD


@pytest.mark.parametrize("tier", TIERS)
def test_replacing_removes_what_differs(serve, serve_cold, tier):
    server = serve(*TIERS[tier])
    start, old, new = words(90, seed=4), TEXT, words(300, seed=5)
    server.put("doc", start + old)
    server.call("PUT", "/v1/documents/doc", {"text": start + new, "cache_prompt": False})
    assert traces_of(old, server) == []
    reply = server.chat(QUESTION, document="doc")
    assert 90 <= cached(reply) < 90 + HEAD
    assert bits(reply) == bits(serve_cold().chat(written_out(start + new)))
    assert cached(server.chat(written_out(start + old))) < 90 + HEAD


@pytest.mark.threads
def test_deleting_reaches_other_models_and_running_servers(serve):
    stopped, running = serve(model="gemma4"), serve(model="qwen35")
    stopped.put("doc", TEXT)
    stopped.stop()
    running.chat(QUESTION, document="doc")
    assert cached(running.chat(QUESTION, document="doc")) >= 298

    serve("--cache-disk", 0).call("DELETE", "/v1/documents/doc")
    error_of(running.request("GET", "/v1/documents/doc"), 404)
    wait_until(lambda: running.get("/slots")[0]["n_past"] == 0, "the other server has heard of it")
    assert traces_of(TEXT, running) == []
    assert cached(running.chat(written_out())) < HEAD
    assert cached(serve(model="gemma4").chat(written_out())) < HEAD


@pytest.mark.threads
def test_an_answer_that_is_under_way_goes_on_and_stores_nothing(serve):
    server = serve(model=replace(KINDS["llama"], context=65536))
    server.put("doc", TEXT)
    body = {"messages": QUESTION, "document": "doc", "ignore_eos": True, "stream": True}
    with server.request("POST", "/v1/chat/completions", json=body, stream=True) as response:
        lines = response.iter_lines()
        next(lines)
        server.call("DELETE", "/v1/documents/doc")
        generated = server.get("/slots")[0]
        assert generated["is_processing"]
        assert all(b'"error"' not in next(lines) for _ in range(200))
    wait_until(lambda: not server.get("/slots")[0]["is_processing"], "the request has ended")
    assert server.get("/slots")[0]["n_past"] == 0
    assert traces_of(TEXT, server) == []
    assert cached(server.chat(written_out())) < HEAD


@pytest.mark.parametrize("steps", ["ask add", "ask store", "store ask"])
def test_state_from_asking_about_a_file_goes_with_its_document(serve, home, model_file, tmp_path, steps):
    (tmp_path / "doc").write_text(TEXT)
    reprise, witness = Commands(home), serve("--cache-disk", 0, "--no-idle-reads")
    commands = {
        "ask": ("ask", "-m", model_file(), "-n", 1, tmp_path / "doc", "ban?"),
        "add": ("doc", "add", "-m", model_file("qwen35"), tmp_path / "doc"),
        "store": ("doc", "add", "--no-read", tmp_path / "doc"),
    }
    for step in steps.split():
        reprise(*commands[step])
    assert cached(reprise.json(*commands["ask"])) > 300
    reprise("doc", "rm", "doc")
    assert traces_of(TEXT, witness) == []
    # The file itself may be asked about, and cached, as before.
    assert cached(reprise.json(*commands["ask"])) < HEAD
    for _ in range(2):
        assert cached(reprise.json(*commands["ask"])) > 300


@pytest.mark.parametrize("tier", TIERS)
def test_state_of_the_text_written_out_goes_too(serve, tier):
    server = serve(*TIERS[tier], "--no-idle-reads", model="qwen35")
    server.chat(written_out(), cache_salt="before")
    server.call("PUT", "/v1/documents/doc", {"text": TEXT, "cache_prompt": False})
    server.complete(TEXT + " ban")
    server.call("DELETE", "/v1/documents/doc")
    assert traces_of(TEXT, server) == []
    assert server.get("/slots")[0]["n_past"] == 0
    assert server.chat(written_out(), cache_salt="before")["timings"]["cache"]["matched"] < HEAD
    assert server.complete(TEXT + " ban")["timings"]["cache"]["matched"] < HEAD


@pytest.mark.parametrize("is_running", [True, False])
def test_a_command_without_a_model_removes_the_text_written_out_under_a_salt(serve, home, is_running):
    server = serve("--no-idle-reads")
    server.put("doc", TEXT)
    server.chat(written_out(), cache_salt="one")
    assert cached(server.chat(written_out(), cache_salt="one")) > 300
    if not is_running:
        server.stop()
    Commands(home)("doc", "rm", "doc")
    server = server if is_running else serve()
    wait_until(lambda: server.get("/slots")[0]["n_past"] == 0, "the server has heard of it")
    assert traces_of(TEXT, server) == []
    assert cached(server.chat(written_out(), cache_salt="one")) < HEAD


def test_a_file_that_a_later_message_held_goes_with_its_document(server):
    data = base64.b64encode(TEXT.encode()).decode()
    file = {"type": "file", "file": {"filename": "doc.txt", "file_data": data}}
    server.chat([user("ban"), assistant("bish"), user([file])])
    server.call("PUT", "/v1/documents/doc", {"text": TEXT + "\n", "cache_prompt": False})
    assert server.get("/v1/documents/doc")["cached"] is False
    assert len(traces_of(TEXT, server)) > 1
    server.call("DELETE", "/v1/documents/doc")
    assert traces_of(TEXT, server) == []


def test_a_twin_that_was_never_read_inherits_the_state(serve, home, memory):
    server, reprise = serve("--no-idle-reads", model=memory), Commands(home)
    server.put("doc", TEXT + "\n")
    asked = server.chat(QUESTION, document="doc")
    reprise("doc", "add", "--no-read", "--id", "renamed", "-", input=TEXT)
    reprise("doc", "rm", "doc")
    wait_until(lambda: server.get("/slots")[0]["n_past"] == 0, "the server has heard of it")
    assert server.get("/v1/documents/renamed")["cached_in"] == ["ram", "disk"]
    assert bits(server.chat([system(TEXT + "\n"), *QUESTION])) == bits(asked)
    reprise("doc", "rm", "renamed")
    wait_until(lambda: server.get("/cache")["tree"][0]["end"] < HEAD, "the server has heard of that too")
    assert traces_of(TEXT, server) == []


def test_a_restored_slot_goes_with_its_document(serve, home, tmp_path):
    server = serve("--slot-save-path", tmp_path / "slots", "--no-idle-reads", model="qwen35")
    server.put("first", words(40, seed=6))
    server.put("doc", TEXT + "\n")
    server.chat(QUESTION, document=["first", "doc"])
    server.post("/slots/0?action=save", filename="chat")
    server.call("DELETE", "/cache")
    assert server.post("/slots/1?action=restore", filename="chat")["n_restored"] > 340
    assert len(traces_of(TEXT, server)) > 1

    Commands(home)("doc", "rm", "doc")
    wait_until(lambda: server.get("/slots")[1]["prompt"] is None, "the server has heard of it")
    assert traces_of(TEXT, server) == []


def test_a_deletion_is_refused_whole_while_the_index_is_locked(serve, home):
    server = serve()
    server.put("doc", TEXT)
    with closing(sqlite3.connect(home.store / "cache/index.db", timeout=30, isolation_level=None)) as index:
        index.execute("BEGIN IMMEDIATE")
        assert "unchanged" in error_of(server.request("DELETE", "/v1/documents/doc"), 503)["message"]
    server.call("DELETE", "/v1/documents/doc")
    assert traces_of(TEXT, server) == []


def test_a_document_from_a_backup_is_cached_and_deleted_as_any_other(serve, home, tmp_path):
    server = serve("--no-idle-reads")
    server.put("doc", TEXT)
    shutil.copy(home.store / "documents.db", tmp_path / "backup")
    for _ in range(2):
        server.call("DELETE", "/v1/documents/doc")
        assert traces_of(TEXT, server) == []
        with (
            closing(sqlite3.connect(tmp_path / "backup")) as backup,
            closing(sqlite3.connect(home.store / "documents.db", timeout=30)) as live,
        ):
            backup.backup(live)
        server.chat(QUESTION, document="doc")
        assert server.get("/v1/documents/doc")["cached_in"] == ["ram", "disk"]
