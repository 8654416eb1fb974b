"""What users stored with any release must open in this one. The fixtures are never changed, only added to."""

import json
import shutil
from pathlib import Path

import pytest
from commands import Commands
from harness import assistant, bits, cached, prompt_length, system, user

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = FIXTURES / "model.gguf"
TEXTS = {"notes": " ban bish kove lan" * 8, "reports/\u00e9t\u00e9.md": "\ufeff# \u00c9t\u00e9\r\n\0end"}
SLOT_PROMPT = " pan rish tove" * 8


@pytest.mark.parametrize("store", sorted(path.name for path in FIXTURES.glob("store-*")))
def test_a_stored_library_opens_whole(serve, serve_cold, home, store):
    shutil.copytree(FIXTURES / store, home.store)
    for _ in ("as it was stored", "as it was migrated"):
        server = serve(model=MODEL)
        entries = server.get("/v1/documents")["data"]
        assert {entry["id"]: entry["for"] for entry in entries} == dict(
            zip(TEXTS, ("chat", "completion"), strict=True)
        )
        for name, text in TEXTS.items():
            assert server.get(f"/v1/documents/{name}")["text"] == text
        reply = server.chat([user("ban")], document="notes")
        assert bits(reply) == bits(serve_cold(model=MODEL).chat([system(TEXTS["notes"]), user("ban")]))
        server.stop()
    server = serve(model=MODEL)
    assert server.put("notes", "ban")["created_at"] == entries[0]["created_at"]
    assert server.get("/v1/documents/notes")["text"] == "ban"


@pytest.mark.parametrize("file", sorted(path.name for path in FIXTURES.glob("slot-*")))
def test_a_saved_slot_restores(serve, serve_cold, file):
    """The poisoned one has the state of another model, which was replaced by this one while it was served."""
    server = serve("--slot-save-path", FIXTURES, model=MODEL)
    restored = server.post("/slots/0?action=restore", filename=file)
    assert server.get("/slots")[0]["prompt"].endswith(SLOT_PROMPT)
    reply = server.complete(SLOT_PROMPT)
    assert restored["n_restored"] >= prompt_length(reply) == cached(reply) + 1
    assert bits(reply) == bits(serve_cold(model=MODEL).complete(SLOT_PROMPT))


def test_a_released_store_stays_whole_when_it_gets_its_first_original(serve, home, tmp_path):
    shutil.copytree(FIXTURES / "store-2", home.store)
    server, reprise = serve(model=MODEL), Commands(home)
    before = reprise("doc", "export")
    assert server.request("GET", "/v1/files/notes/content").text == TEXTS["notes"]
    (tmp_path / "windows.txt").write_bytes(b"ban\r\n")
    reprise("doc", "add", "--no-read", tmp_path / "windows.txt")
    assert server.request("GET", "/v1/files/windows.txt/content").content == b"ban\r\n"
    assert reprise("doc", "export").split("\n")[:3] == before.split("\n")[:3]
    assert [json.loads(line)["text"] for line in before.split("\n")[1:3]] == list(TEXTS.values())


def test_an_export_is_imported_whole(home):
    reprise = Commands(home)
    reprise("doc", "import", FIXTURES / "shelf-1.jsonl")
    assert reprise("doc", "export") == (FIXTURES / "shelf-1.jsonl").read_text()


def test_a_saved_chat_is_listed_and_goes_on(serve_cold, home):
    shutil.copytree(FIXTURES / "chats-1", home.store / "chats")
    reprise = Commands(home)
    assert [chat["name"] for chat in reprise.json("chats", "ls")["data"]] == ["first chat"]
    reply = reprise.json("chat", "--resume", "-m", MODEL, "-n", 1, input="kove\n")
    turns = [system("ban bish\n"), user("ban"), assistant(" pan pan"), user("kove")]
    assert prompt_length(reply) == prompt_length(serve_cold(model=MODEL).chat(turns))
