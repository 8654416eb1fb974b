"""A document keeps the file that it came from, and a shelf moves whole."""

import base64
import hashlib
import json
import random
import sqlite3
from contextlib import closing

import pytest
from commands import Commands
from harness import error_of, only_error
from office_files import PICTURE, at, drawn_pdf, pdf

INVALID, UNSUPPORTED, UNAVAILABLE = 2, 4, 5  # Exit statuses.
LETTER = pdf("caf\\351", "two")
POLISH = "\u0141\u00f3d\u017a\n"
EXPORTED = ("id", "hash", "for", "source", "filename", "original", "pages", "created_at", "updated_at")


def download(server, id: str) -> bytes:
    response = server.request("GET", f"/v1/files/{id}/content")
    assert response.status_code == 200, response.text
    return response.content


def change_database(home, statement: str) -> None:
    with closing(sqlite3.connect(home.store / "documents.db")) as database, database:
        database.execute(statement)


def test_the_original_and_its_pages_stay_as_long_as_its_text(server):
    entry = server.request("PUT", "/v1/documents/letter", data=LETTER).json()
    assert (entry["pages"], entry["unread_pages"]) == (2, [])
    assert entry["original"]["hash"] == hashlib.sha256(LETTER).hexdigest()
    assert entry["original"]["media_type"] == "application/pdf"
    stored = server.get("/v1/documents/letter")
    assert not stored["text"].isascii()
    assert stored["page_starts"] == [0, stored["text"].index("two")]

    assert server.put("letter", stored["text"], "completion")["pages"] == 2
    assert download(server, "letter") == LETTER
    replaced = server.put("letter", "ban")
    assert (replaced["original"], replaced["pages"], download(server, "letter")) == (None, None, b"ban")


@pytest.mark.parametrize("method", ["DELETE", "PUT"])
def test_an_original_is_forgotten_with_its_text(home, server, method):
    def is_in_store() -> bool:
        return any(
            b"not-in-the-text" in path.read_bytes() for path in home.store.rglob("*") if path.is_file()
        )

    server.request("PUT", "/v1/documents/page.html", data=b"<html><!-- not-in-the-text --><p>ban</p></html>")
    assert is_in_store()
    server.call(method, "/v1/documents/page.html", {"text": "bish"} if method == "PUT" else None)
    assert not is_in_store()


def test_an_upload_is_listed_by_name_and_a_browser_only_saves_it(home, server):
    page = b"<html><script>alert(1)</script><p>ban</p></html>"
    id = server.sdk().files.create(file=("my page.html", page), purpose="user_data").id
    assert Commands(home)("doc", "ls").endswith(f"  {id}  my page.html\n")
    response = server.request("GET", f"/v1/files/{id}/content")
    assert response.content == page
    assert response.headers["Content-Disposition"] == "attachment; filename*=UTF-8''my%20page.html"
    assert response.headers["Content-Security-Policy"] == "sandbox"


def test_a_damaged_original_is_never_served(home, server):
    server.request("PUT", "/v1/documents/letter", data=LETTER)
    change_database(home, "UPDATE files SET original = zeroblob(length(original))")
    assert "damaged" in error_of(server.request("GET", "/v1/files/letter/content"), 503)["message"]
    server.request("PUT", "/v1/documents/letter", data=LETTER)
    assert download(server, "letter") == LETTER


def test_a_request_may_declare_its_files_encoding(home, server):
    file, declared = POLISH.encode("cp1250"), "text/plain; charset=windows-1250"
    for method, path, options in [
        ("PUT", "/v1/documents/a", {"data": file, "headers": {"Content-Type": declared}}),
        ("PUT", "/v1/documents/b", {"data": file, "params": {"encoding": "windows-1250"}}),
        ("PUT", "/v1/documents/c", {"files": {"file": ("c.txt", file, declared)}}),
        ("POST", "/v1/files", {"files": {"file": ("d.txt", file)}, "data": {"encoding": "windows-1250"}}),
    ]:
        id = server.request(method, path, **options).json()["id"]
        assert server.get(f"/v1/documents/{id}")["text"] == POLISH
    assert [entry["change"] for entry in Commands(home).json("doc", "convert")["data"]] == ["unchanged"] * 4
    refusal = server.request("PUT", "/v1/documents/e", data=file, params={"encoding": "klingon"})
    assert "klingon" in error_of(refusal, 400)["message"]


def test_a_misread_file_is_converted_again_and_its_encoding_is_remembered(reprise, tmp_path):
    file = tmp_path / "city.txt"
    file.write_text(POLISH, encoding="cp1250")
    reprise("doc", "add", file, "--encoding", "windows-1252")
    assert reprise("doc", "show", "city.txt") != POLISH
    file.unlink()
    assert reprise("doc", "convert", "*.txt", "--encoding", "windows-1250") == "updated   city.txt\n"
    assert reprise("doc", "show", "city.txt") == POLISH
    file.write_text(POLISH * 2, encoding="cp1250")
    reprise("doc", "add", file)
    assert reprise("doc", "show", "city.txt") == POLISH * 2


def test_unread_pages_are_reported_and_never_replace_read_ones(home, tmp_path):
    def run(*args):
        return home.run("doc", *args, env={"PATH": str(tmp_path)})  # So there is no tesseract.

    (tmp_path / "scan.pdf").write_bytes(drawn_pdf(at(72, 72, "one"), PICTURE, at(72, 72, "three")))
    for _ in ("when it is stored", "when it is unchanged"):
        result = run("add", tmp_path / "scan.pdf", "--json")
        assert (result.returncode, "warning: scan.pdf: page 2" in result.stderr) == (0, True)
        assert json.loads(result.stdout)["data"][0]["unread_pages"] == [2]
    assert run("ls").stdout.endswith("scan.pdf  (1 of 3 pages not read)\n")
    change_database(home, "UPDATE files SET unread_pages = x''")  # As a machine with tesseract leaves it.
    assert "tesseract" in only_error(run("convert"), INVALID)
    assert run("ls").stdout.endswith("scan.pdf\n")


def test_sync_converts_an_unchanged_file_only_for_a_newer_extractor(home, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/letter.pdf").write_bytes(LETTER)
    reprise = Commands(home)
    reprise("doc", "sync", tmp_path / "notes")
    change_database(home, f"UPDATE documents SET text = 'old', hash = '{hashlib.sha256(b'old').hexdigest()}'")
    assert reprise("doc", "sync", tmp_path / "notes") == ""
    change_database(home, "UPDATE files SET extractor = extractor - 1")
    assert reprise("doc", "sync", tmp_path / "notes") == "updated   notes/letter.pdf\n"


@pytest.fixture
def shelf(home, server, tmp_path) -> Commands:
    """A running server's store, with a file, an upload, a bare text and two chats."""
    reprise = Commands(home, "--url", server.url)
    (tmp_path / "letter.pdf").write_bytes(LETTER)
    reprise("doc", "add", tmp_path / "letter.pdf")
    server.sdk().files.create(file=("windows.txt", b"ban\r\n"), purpose="assistants")
    server.put("raw", "\ufeffban\r\n\0", "completion")
    for name in ("older", "newer"):
        reprise("chat", "-n", 1, "--session", name, "-d", "letter.pdf", input="ban\n")
    change_database(home, "UPDATE documents SET created_at = 1000, updated_at = 2000")
    return reprise


@pytest.mark.parametrize("through", ["store", "server"])
def test_a_shelf_moves_whole_while_its_servers_run(home, server, serve, shelf, tmp_path, through):
    other = serve("--store", tmp_path / "other")
    source = shelf if through == "server" else Commands(home)
    target = Commands(home, "--store", tmp_path / "other", *(["--url", other.url] * (through == "server")))
    Commands(home, "--tenant", "red")("doc", "add", "--no-read", "--id", "theirs", "-", input="private")
    source("doc", "export", tmp_path / "shelf.jsonl")
    target("doc", "import", tmp_path / "shelf.jsonl")

    assert other.get("/v1/files") == server.get("/v1/files")
    for id in shelf.ids():
        moved, kept = (one.get(f"/v1/documents/{id}") for one in (other, server))
        assert all(moved.get(field) == kept.get(field) for field in (*EXPORTED, "text", "page_starts"))
        assert download(other, id) == download(server, id)
    chats = Commands(home, "--store", tmp_path / "other").json("chats", "ls")
    assert (chats, len(chats["data"])) == (Commands(home).json("chats", "ls"), 2)
    assert target("doc", "export") == (tmp_path / "shelf.jsonl").read_text()
    assert target("doc", "import", input=source("doc", "export")) == ""


def test_vector_stores_move_with_their_files(home, server, serve, tmp_path):
    server.put("notes", "ban bish")
    stores = server.sdk().vector_stores
    id = stores.create(name="mine", metadata={"team": "red"}).id
    stores.files.create(id, file_id="notes", attributes={"year": 2026})
    backup = Commands(home, "--url", server.url)("doc", "export")
    assert backup == Commands(home)("doc", "export")

    other = serve("--store", tmp_path / "other")
    target = Commands(home, "--url", other.url)
    for _ in ("once", "again"):
        target("doc", "import", input=backup)
    moved = other.sdk().vector_stores
    assert moved.retrieve(id) == stores.retrieve(id)
    assert [(hit.file_id, hit.attributes) for hit in moved.search(id, query="bish")] == [
        ("notes", {"year": 2026})
    ]
    moved.files.delete("notes", vector_store_id=id)
    assert "--force" in target.attempt("doc", "import", input=backup).stderr
    assert list(moved.files.list(id)) == []


def test_an_import_replaces_other_content_only_by_force(shelf, server):
    backup = shelf("doc", "export")
    server.put("raw", "newer text")
    shelf("chat", "-n", 1, "--session", "newer", input="bish\n")
    changed = shelf("doc", "export")
    refusal = shelf.attempt("doc", "import", input=backup)
    assert (refusal.returncode, refusal.stderr.count("--force")) == (INVALID, 2)
    assert shelf("doc", "export") == changed
    shelf("doc", "import", "--force", input=backup)
    assert shelf("doc", "export") == backup


def test_damage_to_an_export_is_reported_and_costs_only_its_line(home, shelf):
    backup = shelf("doc", "export")
    lines = backup.splitlines(keepends=True)
    for tenant, damaged, cause, kept in [
        ("cut", "".join(lines[:3]), "cut short", 2),
        ("lost", "".join(lines[:1] + lines[2:]), "lost", 2),
        ("text", backup.replace("two", "too"), "line 3", 2),
        ("original", backup.replace('"data":"J', '"data":"K'), "line 3", 2),
        ("no text", backup.replace('"text":"ban', '"txet":"ban'), "line 2: `text` is missing", 2),
        ("other", "A plain text.", "doc add", 0),
    ]:
        reprise = Commands(home, "--tenant", tenant)
        result = reprise.attempt("doc", "import", "--no-read", input=damaged)
        assert (result.returncode, cause in result.stderr, len(reprise.ids())) == (INVALID, True, kept), (
            tenant
        )
    newer = backup.replace('"format":1', '"format":2')
    assert "newer" in only_error(shelf.attempt("doc", "import", input=newer), UNSUPPORTED)


def test_an_export_replaces_only_an_earlier_one_and_only_when_it_is_whole(home, shelf, tmp_path):
    assert "no earlier export" in only_error(shelf.attempt("doc", "export", tmp_path / "letter.pdf"), INVALID)
    assert (tmp_path / "letter.pdf").read_bytes() == LETTER
    file = tmp_path / "shelf.jsonl"
    for _ in range(2):
        assert shelf.json("doc", "export", file)["documents"] == 3
    backup = file.read_text()
    change_database(home, "UPDATE documents SET text = 'x' WHERE id = 'raw'")
    result = shelf.attempt("doc", "export", file)
    assert (result.returncode, '"raw" is damaged' in result.stderr) == (UNAVAILABLE, True)
    assert (file.read_text(), file.stat().st_mode & 0o077) == (backup, 0)
    rest = Commands(home, "--tenant", "rest")
    rest("doc", "import", "--no-read", f"{file}.partial")
    assert rest.ids() == shelf.ids()[:2]


def test_an_export_that_is_larger_than_other_bodies_reaches_a_server(server):
    original = random.Random(0).randbytes(49 << 20)
    server.request("PUT", "/v1/documents/small", data=LETTER)
    export = server.get("/v1/documents/small?action=export")
    export["original"] |= {
        "hash": hashlib.sha256(original).hexdigest(),
        "data": base64.b64encode(original).decode(),
    }
    server.call("POST", "/v1/documents/large?action=import", export)
    assert download(server, "large") == original
    error_of(server.request("PUT", "/v1/documents/large?action=import", data=b"a" * (65 << 20)), 413)
