"""What happens to the cache costs only time, and what happens to the documents is reported."""

import os
import sqlite3
from contextlib import closing

import pytest
from harness import bits, cached, error_of, only_error, prompt_length
from tiny_models import words

PROMPT = words(150)


def flip(path):
    data = bytearray(path.read_bytes())
    for at in range(len(data) // 3, len(data), 97):
        data[at] ^= 0xFF
    path.write_bytes(data)


HARMS = {
    "flipped": flip,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "removed": lambda path: path.unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("files", ["records/*", "*.db*"])
def test_damage_under_a_running_server_changes_no_answer_and_heals(serve, home, files, harm):
    server = serve("--cache-ram", 0, model="lfm2-window")
    first = server.complete(PROMPT)
    server.put("flush", "ban")  # Its reply waits for the disk.
    for path in (home.store / "cache").glob(files):
        HARMS[harm](path)
    replies = [server.complete(PROMPT) for _ in range(4)]
    assert all(bits(reply) == bits(first) for reply in replies)
    assert cached(replies[-1]) == prompt_length(first) - 1


def test_a_cache_that_cannot_be_written_is_reported_once(serve, serve_cold, home):
    home.store.mkdir(parents=True)
    (home.store / "cache").symlink_to("/proc/self")  # Even root cannot write there.
    server, cold = serve(), serve_cold()
    for seed in range(3):
        assert bits(server.complete(words(100, seed))) == bits(cold.complete(words(100, seed)))
    server.put("doc", PROMPT)
    server.call("DELETE", "/v1/documents/doc")
    server.stop()
    assert server.log.count("warning") == 1


def test_a_locked_index_holds_no_answer_back(serve, home):
    server = serve()
    first = server.complete(PROMPT)
    with closing(sqlite3.connect(home.store / "cache/index.db", timeout=30, isolation_level=None)) as index:
        index.execute("BEGIN EXCLUSIVE")
        assert bits(server.complete(PROMPT)) == bits(first)
        assert server.complete(words(200, seed=1), n_predict=100)["tokens_predicted"] == 100


def test_damaged_documents_are_reported_and_left_as_they_are(serve, home, model_file):
    server = serve()
    server.put("doc", PROMPT)
    server.put("other", "ban")
    server.stop()
    file = home.store / "documents.db"
    sound = file.read_bytes()

    file.write_bytes(sound.replace(PROMPT[100:110].encode(), b"x" * 10))
    server = serve()
    assert "damaged" in error_of(server.request("GET", "/v1/documents/doc"), 503)["message"]
    assert server.get("/v1/documents/other")["text"] == "ban"
    server.stop()

    for damaged in (sound[: len(sound) // 2], sound[:4096] + b"\xff" * (len(sound) - 4096)):
        file.write_bytes(damaged)
        result = home.run("serve", "-m", model_file(), "--port", 0)
        assert "documents.db is damaged" in only_error(result, result.returncode or 1)
        assert file.read_bytes() == damaged
