"""`doc add` and `doc sync` change only what is theirs, and undo nobody else's change."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from commands import Commands
from harness import TIMEOUT_S, cached, only_error, user, wait_until
from tiny_models import WIDE, words

INVALID, NOT_FOUND = 2, 3  # Exit statuses.
FIXTURES = Path(__file__).parents[1] / "fixtures"


def fill(folder: Path, **texts: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text + "\n")
    return folder


def texts(reprise: Commands) -> dict[str, str]:
    return {id: reprise("doc", "show", id).strip() for id in reprise.ids()}


def sync(reprise: Commands, folder: Path, *flags):
    return reprise.attempt("doc", "sync", "--no-read", folder, *flags)


@pytest.fixture
def released_store(home):
    """Gives the home a store of the released schema, which keeps no sources, with these documents."""

    def make(documents: dict[str, str]) -> Commands:
        home.store.mkdir(parents=True)
        shutil.copy(FIXTURES / "store-2/documents.db", home.store)
        with closing(sqlite3.connect(home.store / "documents.db")) as database, database:
            database.execute("DELETE FROM documents")
            for id, text in documents.items():
                row = (id, hashlib.sha256(f"{text}\n".encode()).hexdigest(), text + "\n")
                database.execute(
                    "INSERT INTO documents VALUES ('default', ?, 1, 1, 1, ?, 'chat', '', '', ?)", row
                )
        return Commands(home)

    return make


@pytest.mark.parametrize("left", [{}, {"NOT_MOUNTED": "The drive is away."}])
def test_a_folder_that_has_lost_all_its_files_is_emptied_only_by_force(reprise, tmp_path, left):
    folder = fill(tmp_path / "notes", a="one", b="two")
    sync(reprise, folder)
    shutil.rmtree(folder)
    fill(folder, **left)
    assert "--force" in only_error(sync(reprise, folder, "--delete"), INVALID)
    assert texts(reprise) == {"notes/a": "one", "notes/b": "two"}
    assert sync(reprise, folder, "--delete", "--force").returncode == 0
    assert reprise.ids() == [f"notes/{name}" for name in left]


def test_renaming_the_only_file_needs_no_force_and_reads_nothing_again(reprise, tmp_path):
    folder = fill(tmp_path / "notes", old=words(200))
    reprise("doc", "sync", folder)
    (folder / "old").rename(folder / "new")
    report = reprise.json("doc", "sync", "--delete", folder)
    assert (report["deleted"], "timings" in report["data"][0]) == (["notes/old"], False)
    assert cached(reprise.json("ask", "-n", 1, "-d", "notes/new", "ban?")) > 200


def test_an_empty_prefix_deletes_only_what_the_folder_gave_under_it(reprise, tmp_path):
    folder = fill(tmp_path / "notes", a="one", b="two")
    reprise("doc", "add", "--no-read", "--id", "upload", "-", input="mine")
    sync(reprise, folder)
    sync(reprise, folder, "--prefix", "")
    (folder / "b").unlink()
    assert sync(reprise, folder, "--prefix", "", "--delete").stdout == "deleted   b\n"
    assert reprise.ids() == ["a", "notes/a", "notes/b", "upload"]


def test_two_folders_of_one_name_leave_each_others_documents_alone(reprise, tmp_path):
    work = fill(tmp_path / "work/notes", plan="work", budget="figures")
    private = fill(tmp_path / "private/notes", plan="holiday", recipes="soup")
    sync(reprise, work)
    clash = sync(reprise, private, "--delete")
    assert (clash.returncode, str(work / "plan") in clash.stderr) == (INVALID, True)
    assert texts(reprise) == {"notes/plan": "work", "notes/budget": "figures", "notes/recipes": "soup"}

    assert sync(reprise, private, "--delete", "--force").returncode == 0
    (work / "plan").unlink()
    assert sync(reprise, work, "--delete").stdout == ""
    assert texts(reprise) == {"notes/plan": "holiday", "notes/budget": "figures", "notes/recipes": "soup"}


def test_a_folder_is_the_same_by_any_path_and_through_a_server(home, serve, tmp_path):
    folder = fill(tmp_path / "real/notes", a="one")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    sync(Commands(home), folder)
    fill(folder, a="two")
    assert sync(Commands(home, "--url", serve().url), tmp_path / "link/notes").stdout == "updated   notes/a\n"
    fill(folder, a="three")
    assert Commands(home)("doc", "add", "--no-read", "--id", "notes/a", folder / "a") == "updated   notes/a\n"
    fill(folder, a="four")
    assert sync(Commands(home), folder / "../notes/.").stdout == "updated   notes/a\n"


def test_a_second_file_of_one_name_replaces_the_first_only_on_request(reprise, tmp_path):
    first, second = fill(tmp_path / "a", plan="one") / "plan", fill(tmp_path / "b", plan="two") / "plan"
    reprise("doc", "add", "--no-read", first)
    assert "--id" in only_error(reprise.attempt("doc", "add", "--no-read", second), INVALID)
    assert texts(reprise) == {"plan": "one"}
    reprise("doc", "add", "--no-read", "--force", second)
    assert texts(reprise) == {"plan": "two"}
    reprise("doc", "add", "--no-read", "--id", "plan", first)
    assert texts(reprise) == {"plan": "one"}


def test_a_dry_run_says_what_the_real_one_does_and_changes_nothing(reprise, tmp_path):
    folder = fill(tmp_path / "notes", a="one", b="two", c="three")
    sync(reprise, folder)
    before = reprise.json("doc", "ls")
    (fill(folder, b="new", d="four") / "c").unlink()
    planned = reprise("doc", "sync", "--delete", "--dry-run", folder)
    assert reprise.json("doc", "ls") == before
    assert planned == sync(reprise, folder, "--delete").stdout
    assert planned == "updated   notes/b\nadded     notes/d\ndeleted   notes/c\n"


def test_the_first_sync_adopts_documents_without_a_source(released_store, tmp_path):
    reprise = released_store({"notes/a": "one", "notes/b": "two", "notes/gone": "three", "upload": "mine"})
    folder = fill(tmp_path / "notes", a="one", b="new")
    assert sync(reprise, folder, "--delete").returncode == 0
    assert texts(reprise) == {"notes/a": "one", "notes/b": "new", "upload": "mine"}
    sources = [entry["source"] for entry in reprise.json("doc", "ls")["data"]]
    assert sources == [(folder / "a").as_uri(), (folder / "b").as_uri(), None]


def test_documents_without_a_source_are_never_all_deleted(released_store, tmp_path):
    old = {"notes/a": "one", "notes/b": "two", "upload": "mine"}
    reprise = released_store(old)
    assert "--force" in only_error(sync(reprise, fill(tmp_path / "notes"), "--delete"), INVALID)
    other = fill(tmp_path / "other/notes", c="three")
    sync(reprise, other)
    assert "Keeping 2 documents" in sync(reprise, other, "--delete").stderr
    sync(reprise, other, "--delete", "--force", "--prefix", "")
    assert texts(reprise) == old | {"notes/c": "three", "c": "three"}


def test_a_namesake_is_no_proof_that_documents_without_a_source_are_a_folders(released_store, tmp_path):
    reprise = released_store({"notes/plan": "work", "notes/budget": "figures"})
    assert "Keeping 1 document" in sync(reprise, fill(tmp_path / "notes", plan="holiday"), "--delete").stderr
    assert "notes/budget" in reprise.ids()


def test_an_empty_file_deletes_a_document_without_a_source_only_by_force(released_store, tmp_path):
    reprise = released_store({"notes/plan": "work"})
    assert "empty" in only_error(sync(reprise, fill(tmp_path / "notes", plan="")), INVALID)
    assert sync(reprise, tmp_path / "notes", "--force").stdout == "deleted   notes/plan\n"


def test_a_released_store_is_not_migrated_until_it_is_changed(released_store, home, serve, tmp_path):
    reprise = released_store({"notes/a": "one"})
    before = (home.store / "documents.db").read_bytes()
    server = serve()
    assert sync(reprise, fill(tmp_path / "notes", a="new"), "--dry-run").stdout == "updated   notes/a\n"
    assert (home.store / "documents.db").read_bytes() == before
    sync(reprise, tmp_path / "notes")
    assert server.get("/v1/documents/notes/a")["source"] == (tmp_path / "notes/a").as_uri()


def test_a_file_that_a_sync_passes_over_keeps_its_document(reprise, tmp_path):
    folder = fill(tmp_path / "notes", a="one")
    fill(folder / "deep", b="two")
    sync(reprise, folder)
    (folder / "deep").rename(tmp_path / "elsewhere")
    (folder / "deep").symlink_to(tmp_path / "elsewhere")
    assert sync(reprise, folder, "--delete").stdout == ""
    (folder / "deep").unlink()
    assert sync(reprise, folder, "--delete").stdout == "deleted   notes/deep/b\n"


def test_changes_made_while_a_sync_reads_are_kept(home, serve, tmp_path):
    server = serve("-t", 1, model=replace(WIDE, context=32768))
    folder = fill(tmp_path / "notes", a=words(3000), replaced="old", removed="old too")
    with home.start("doc", "sync", folder, "--url", server.url) as syncing:
        wait_until(lambda: server.get("/slots")[0]["is_processing"], "the first document is being read")
        server.call("PUT", "/v1/documents/notes/replaced", {"text": "new", "cache_prompt": False})
        server.call("DELETE", "/v1/documents/notes/removed")
        syncing.communicate(timeout=TIMEOUT_S)
    assert syncing.returncode == 0
    reprise = Commands(home, "--url", server.url)
    assert reprise.ids() == ["notes/a", "notes/replaced"]
    assert "an upload" in sync(reprise, folder).stderr
    assert reprise("doc", "show", "notes/replaced") == "new"


@pytest.mark.parametrize("command", ["add", "sync"])
def test_storing_a_file_again_mends_its_damaged_document(reprise, home, tmp_path, command):
    folder = fill(tmp_path / "notes", a=words(50))
    arguments = ("doc", command, folder if command == "sync" else folder / "a")
    reprise(*arguments)
    [id] = reprise.ids()
    with closing(sqlite3.connect(next(home.path.rglob("documents.db")))) as database, database:
        database.execute("UPDATE documents SET text = 'x' || substr(text, 2)")
    assert "damaged" in reprise.attempt("doc", "show", id).stderr
    assert reprise(*arguments) == f"updated   {id}\n"
    assert reprise("doc", "show", id) == words(50) + "\n"


def test_the_owner_lists_tenants_and_moves_the_documents_of_a_lost_key(home, serve):
    old = serve("--api-key", "lost")
    old.http.headers["X-Api-Key"] = "lost"
    stored = old.put("notes", words(50), "completion")
    old.put("plan", "theirs")
    reprise = Commands(home)
    [tenant] = reprise.json("tenant", "ls")["data"]
    assert (tenant["documents"], tenant["name"] in reprise("tenant", "ls")) == (2, True)

    support = Commands(home, "--tenant", "support")
    support("doc", "add", "--no-read", "--id", "plan", "-", input="ours")
    moving = reprise.attempt("tenant", "mv", tenant["name"], "support")
    assert (moving.returncode, moving.stdout) == (INVALID, "moved     notes\n")
    assert [entry["id"] for entry in old.get("/v1/documents")["data"]] == ["plan"]
    moved = support.json("doc", "show", "notes")
    assert all(moved[field] == stored[field] for field in ("hash", "for", "created_at", "source"))
    assert support("doc", "show", "plan") == "ours\n"
    assert "tenant ls" in only_error(reprise.attempt("tenant", "mv", "nobody", "support"), NOT_FOUND)


def test_saved_chats_are_listed_and_removed_with_their_texts(home, model_file, tmp_path):
    file = fill(tmp_path / "files", secret="the secret text") / "secret"
    reprise = Commands(home)
    for name in ("../caf\u00e9 1", "other"):
        reprise(
            "chat",
            "-m",
            model_file(),
            "-n",
            1,
            "--session",
            name,
            *([file] * (name != "other")),
            input="ban\n",
        )
    assert [chat["name"] for chat in reprise.json("chats", "ls")["data"]] == ["../caf\u00e9 1", "other"]
    assert Commands(home, "--tenant", "red").json("chats", "ls")["data"] == []

    removal = reprise.attempt("chats", "rm", "absent", "../caf\u00e9 1")
    assert (removal.returncode, removal.stdout) == (NOT_FOUND, "deleted   ../caf\u00e9 1\n")
    [left] = (home.store / "chats/default").iterdir()
    assert json.loads(left.read_text())["messages"][0] == user("ban")
    assert "secret" not in left.read_text()
