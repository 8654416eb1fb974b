"""`doc sync` on folders as people have them, and commands that find documents by name."""

import json
import os
import signal
import subprocess
import unicodedata
from pathlib import Path

import pytest
from commands import Commands
from harness import TIMEOUT_S, bits, only_error, prompt_length, user, wait_until
from tiny_models import words

INVALID, NOT_FOUND, UNSUPPORTED = 2, 3, 4  # Exit statuses.
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(64)
KEY = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----\n"


def tree(folder: Path, files: dict[str, str | bytes]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def sync(reprise: Commands, folder: Path, *flags, **options) -> dict:
    return reprise.json("doc", "sync", "--no-read", "--prefix", "", folder, *flags, **options)


def skipped(report: dict, folder: Path) -> dict[str, str]:
    return {os.path.relpath(skip["file"], folder): skip["reason"] for skip in report["skipped"]}


@pytest.fixture
def local(home) -> Commands:
    return Commands(home)


def test_a_checkout_gives_its_documents_and_nothing_else(local, tmp_path):
    documents = {"README.md": "Read me", "docs/keys.md": "They start with -----BEGIN PRIVATE KEY-----."}
    others = {
        ".gitignore": "out/\n*.log\n",
        "out/page.html": "built",
        "run.log": "noise",
        "web/node_modules/left-pad/README.md": "theirs",
        "env/pyvenv.cfg": "home = /usr/bin",
        "server.pem": "a certificate",
        "config/Prod.env": "TOKEN=1",
        "deploy/account.json": json.dumps({"private_key": KEY}),
        "logo.png": PNG,
        "logo.svg": "<svg/>",
        "tool": b"\x7fELF" + bytes(range(256)),
        "__init__.py": "",
    }
    folder = tree(tmp_path / "project", documents | others)
    tree(tmp_path, {"outside.txt": "private"})
    links = {"out.txt": "../outside.txt", "up": "..", "broken": "nowhere", "env.txt": "config/Prod.env"}
    for name, target in (links | {"index.md": "README.md"}).items():
        (folder / name).symlink_to(target)

    assert skipped(sync(local, folder), folder) == {
        **dict.fromkeys(("out", "run.log", "web/node_modules", "env"), "ignored"),
        **dict.fromkeys(("server.pem", "config/Prod.env", "deploy/account.json"), "secret"),
        **dict.fromkeys(links, "link"),
        "logo.png": "picture",
        "logo.svg": "picture",
        "tool": "binary",
        "__init__.py": "empty",
    }
    assert local.ids() == [*documents, "index.md"]
    again = local.attempt("doc", "sync", "--no-read", "--prefix", "", folder)
    assert again.stderr.endswith(
        "3 unchanged, 15 skipped (4 ignored, 3 secrets, 4 links, 2 pictures, 1 binary, 1 empty).\n"
    )
    added = [
        entry["id"] for entry in sync(local, folder, "--no-ignore")["data"] if entry["change"] == "added"
    ]
    assert added == ["env/pyvenv.cfg", "out/page.html", "run.log", "web/node_modules/left-pad/README.md"]


def test_what_is_ignored_is_what_git_ignores(home, tmp_path):
    rules = {
        ".gitignore": "*.log\n/top.txt\ndocs/**/draft*\nnotes/\n",
        "docs/.gitignore": "!keep.log\r\n\\!bang\r\n",
    }
    names = [
        "top.txt",
        "notes/n.txt",
        "docs/top.txt",
        "docs/a.log",
        "docs/keep.log",
        "docs/x/draft 1",
        "docs/!bang",
    ]
    names += ["docs/:colon", "docs/st*r", "docs/mine.txt", "docs/x/notes"]
    top = tree(tmp_path / "project", rules | dict.fromkeys(names, "text"))

    def git(*args) -> str:
        return subprocess.check_output(["git", *args], cwd=top, env=home.env, text=True)

    git("init", "-q")
    tree(top, {".git/info/exclude": "mine.txt\n"})
    expected = [name for name in git("ls-files", "-oz", "--exclude-standard").split("\0") if name in names]
    assert 0 < len(expected) < len(names)
    git("config", "core.fsmonitor", f"touch {tmp_path}/ran")
    in_a_hook = {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": "."}
    for tenant, folder, prefix in (("top", top, ""), ("inner", top / "docs", "docs")):
        reprise = Commands(home, "--tenant", tenant)
        reprise("doc", "sync", folder, "--prefix", prefix, env=in_a_hook, cwd=top)
        assert reprise.ids() == expected
    assert not (tmp_path / "ran").exists()
    assert Commands(home)("doc", "sync", top / "notes") == "added     notes/n.txt\n"


def test_without_git_a_folder_with_rules_is_refused_and_any_other_is_synced(local, tmp_path):
    folder = tree(tmp_path / "notes", {"a.txt": "one"})
    assert sync(local, folder, env={"PATH": str(tmp_path)})["data"]
    tree(folder, {".gitignore": "b.txt", "b.txt": "two"})
    refusal = local.attempt("doc", "sync", folder, env={"PATH": str(tmp_path)})
    assert "--no-ignore" in only_error(refusal, UNSUPPORTED)


def test_include_and_exclude_choose_by_name_or_by_path(local, tmp_path):
    names = ["a.md", "a.txt", "docs/b.md", "docs/old/c.md", "etc/tls.pem", "old/d.md"]
    folder = tree(tmp_path / "project", dict.fromkeys(names, "text"))
    for flags, expected in [
        (("--include", "*.md", "--exclude", "old"), ["a.md", "docs/b.md"]),
        (("--include", "*.txt", "--include", "./docs/"), ["a.txt", "docs/b.md", "docs/old/c.md"]),
        (("--exclude", "/old", "--exclude", "a.*"), ["docs/b.md", "docs/old/c.md"]),
        (("--include", "etc/*"), []),
        (("--include", "*.pem"), ["etc/tls.pem"]),
    ]:
        assert [entry["id"] for entry in sync(local, folder, "--dry-run", *flags)["data"]] == expected, flags


def test_an_emptied_file_loses_its_document_and_an_ignored_one_only_to_delete(reprise, tmp_path):
    folder = tree(
        tmp_path / "notes", dict.fromkeys(("emptied", "excluded", "ignored", "keyed", "same"), "text")
    )
    sync(reprise, folder)
    tree(folder, {"emptied": "\n", ".gitignore": "ignored", "keyed": KEY})
    assert sync(reprise, folder)["deleted"] == ["emptied"]
    assert sync(reprise, folder, "--delete", "--include", "same")["deleted"] == []
    assert sync(reprise, folder, "--delete", "--exclude", "excluded")["deleted"] == ["keyed", "ignored"]
    assert reprise.ids() == ["excluded", "same"]


def test_watch_follows_a_folder_and_outlasts_its_server(home, serve, tmp_path_factory, tmp_path):
    address = ("--host", tmp_path_factory.mktemp("s") / "s.sock")
    server = serve(*address)
    folder = tree(tmp_path / "notes", {"a": "one", "b": "two", ".gitignore": "*.log"})

    def wait_for(texts: dict[str, str]) -> None:
        def stored() -> dict[str, str]:
            lines = map(json.loads, Commands(home)("doc", "export").splitlines())
            return {line["id"]: line["text"].strip() for line in lines if "text" in line}

        wait_until(lambda: stored() == texts, f"the documents are {texts}")

    with home.start(
        "doc", "sync", folder, "--prefix", "", "--watch", "--delete", "--url", server.url
    ) as watch:
        try:
            assert any("Watching" in line for line in watch.stderr)
            (tree(folder, {"a": "uno", "new/c": "three", "new/x.log": "noise"}) / "b").unlink()
            wait_for({"a": "uno", "new/c": "three"})
            server.stop()
            tree(folder, {"new/c": "tres"})
            assert any("trying again" in line for line in watch.stderr)
            serve(*address)
            wait_for({"a": "uno", "new/c": "tres"})
            watch.send_signal(signal.SIGINT)
            assert watch.wait(TIMEOUT_S) == 0
        finally:
            watch.kill()
        assert watch.stdout.read().count("updated   a\n") == 1


def test_ask_reads_a_changed_file_again(reprise, tmp_path):
    def ask(*args) -> int:
        return prompt_length(reprise.json("ask", "-n", 1, *args, "ban?"))

    file = tree(tmp_path / "notes", {"a.txt": words(50)}) / "a.txt"
    reprise("doc", "sync", file.parent)
    file.write_text(words(150))
    current = ask(file)
    assert ask("-d", "notes/*") == current
    assert reprise("doc", "show", "notes/a.txt") == words(150) + "\n"

    file.write_text(KEY)
    assert "private key" in only_error(reprise.attempt("ask", "-d", "notes/a.txt", "ban?"), INVALID)
    file.write_text("")
    assert "out of date" in only_error(reprise.attempt("ask", "-d", "notes/a.txt", "ban?"), INVALID)
    file.unlink()
    assert ask("-d", "notes/a.txt") == current
    file.symlink_to(tree(tmp_path, {"private": words(10)}) / "private")
    assert ask("-d", "notes/a.txt") == current


@pytest.mark.parametrize("scope", [(), ("notes/*",)])
def test_a_search_answers_from_no_old_text(reprise, tmp_path, scope):
    folder = tree(tmp_path / "notes", {"a.txt": "ban rave", "b.txt": "kove lun", "c.txt": "dish"})
    reprise("doc", "sync", folder)

    def sources(question: str) -> list[str]:
        reply = reprise.attempt("ask", "--json", "-n", 1, "--search", *scope, question).stdout
        return [source["document"] for source in json.loads(reply)["search"]["sources"]]

    assert sources("rave?") == ["notes/a.txt"]
    (folder / "a.txt").write_text("")
    (folder / "b.txt").write_text("rave lun")
    assert sources("rave?") == ["notes/b.txt"]


def test_ask_uploads_no_file_that_only_a_documents_source_names(home, server, tmp_path):
    private = tree(tmp_path, {"private": "my secret"}) / "private"
    server.request("PUT", "/v1/documents/private", params={"source": private.as_uri()}, data=b"ban\n")
    result = home.run("ask", "-n", 1, "-d", "private", "ban?", "--url", server.url)
    assert (result.returncode, "doc add" in result.stderr) == (0, True)
    assert server.get("/v1/documents/private")["text"] == "ban\n"


def test_ids_take_globs_and_a_near_miss_is_suggested(reprise, tmp_path):
    names = ["a.md", "deep/b.md", "report.txt", "scan1.txt", "scan[1].txt"]
    folder = tree(tmp_path / "notes", {name: words(20, seed) for seed, name in enumerate(names)})
    sync(reprise, folder)
    assert [entry["id"] for entry in reprise.json("doc", "ls", "rep*", "*.md")["data"]] == names[:3]
    assert reprise.json("doc", "ls", "*.pdf")["data"] == []
    by_glob, by_ids = (
        reprise.json("ask", "-n", 1, *flags, "ban?")
        for flags in (("-d", "*.md"), ("-d", "a.md", "-d", "deep/b.md"))
    )
    assert by_ids["timings"]["cache_n"] + 1 == prompt_length(by_ids) == prompt_length(by_glob)

    for command in (("doc", "show"), ("doc", "rm"), ("doc", "ls"), ("ask", "ban?", "-d")):
        assert 'mean "report.txt"?' in only_error(reprise.attempt(*command, "reprot.txt"), NOT_FOUND)
    assert "*.pdf" in only_error(reprise.attempt("doc", "rm", "*.pdf"), NOT_FOUND)
    reprise("doc", "rm", "*.md", "a.md", "scan[1].txt")
    assert "scan[1].txt" in only_error(reprise.attempt("doc", "rm", "scan[1].txt"), NOT_FOUND)
    assert reprise.ids() == ["report.txt", "scan1.txt"]


def test_a_name_in_nfc_finds_one_that_was_saved_in_nfd(home, server, tmp_path):
    typed = "r\u00e9sum\u00e9.txt"
    saved = unicodedata.normalize("NFD", typed)
    for reprise in (Commands(home), Commands(home, "--url", server.url)):
        sync(reprise, tree(tmp_path / "notes", {saved: words(100)}))
        assert reprise.json("doc", "show", typed)["id"] == saved
        assert bits(server.chat([user("ban")], document=typed)) == bits(
            server.chat([user("ban")], document=saved)
        )
        assert server.request("GET", f"/v1/files/{typed}/content").text == words(100)
        reprise("doc", "rm", typed)
        assert reprise.ids() == []
