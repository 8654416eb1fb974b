"""On a full disk, Reprise can still free its own space, and cached state gives way to documents."""

import contextlib
import shutil
import subprocess

import pytest
from commands import Commands
from harness import cached, error_of
from test_stored_formats import FIXTURES, MODEL, TEXTS
from tiny_models import WIDE, words

LONG_TEXT = words(40_000)


@pytest.fixture
def disk(home):
    """A small file system under the store. It is detached lazily, as servers may outlast this."""
    home.store.mkdir(parents=True)
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", home.store], check=False)
    if mounting.returncode != 0:
        pytest.skip("only root can mount a small file system")
    yield home.store
    subprocess.run(["umount", "--lazy", home.store], check=True)


def fill(disk) -> None:
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_the_cache_is_cleared_and_a_document_deleted(disk, serve, home):
    server = serve("--cache-disk", 12, model=WIDE)
    server.put("doc", words(200))
    server.put("other", words(200, seed=1))
    fill(disk)
    server.call("DELETE", "/v1/documents/doc")
    assert server.get("/v1/documents/other")["cached_in"] == ["ram", "disk"]
    fill(disk)
    Commands(home)("cache", "clear")
    assert home.records() == []


def test_a_long_document_is_deleted_with_no_cache_to_give_up(disk, home):
    reprise = Commands(home)
    for name in ("first", "second"):
        reprise("doc", "add", "--id", name, "-", input=LONG_TEXT + name)
    for name in ("first", "second"):
        fill(disk)
        reprise("doc", "rm", name)
    assert LONG_TEXT[5000:5100].encode() not in (disk / "documents.db").read_bytes()


def test_state_gives_way_to_a_document_until_there_is_none(disk, serve, home):
    server = serve("--cache-disk", 12, "--cache-ram", 0, model=WIDE)
    server.put("doc", words(100))
    server.complete(words(300, seed=1))
    server.get("/v1/documents")  # It waits for the disk.
    fill(disk)
    Commands(home)("doc", "add", "--no-read", "--id", "long", "-", input=LONG_TEXT)
    assert cached(server.chat([{"role": "user", "content": "ban"}], document="doc")) >= 100

    server.call("DELETE", "/cache")
    fill(disk)
    refusal = error_of(server.request("PUT", "/v1/documents/new", json={"text": words(1000)}), 503)
    assert "disk is full" in refusal["message"]
    assert [entry["id"] for entry in server.get("/v1/documents")["data"]] == ["doc", "long"]


@pytest.mark.parametrize("state", ["full", "read-only"])
def test_a_released_store_opens_on_a_disk_that_takes_no_writes(disk, serve, state):
    shutil.copytree(FIXTURES / "store-2", disk, dirs_exist_ok=True)
    if state == "full":
        fill(disk)
    else:
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    server = serve(model=MODEL)
    assert {name: server.get(f"/v1/documents/{name}")["text"] for name in TEXTS} == TEXTS
    assert [entry["id"] for entry in server.get("/v1/documents")["data"]] == list(TEXTS)
    if state == "read-only":
        assert "readonly" in error_of(server.request("PUT", "/v1/documents/new", data="ban"), 503)["message"]
