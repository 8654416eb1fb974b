"""Slots show what they hold, and their files restore it anywhere or are refused."""

import random
import re
import resource
from dataclasses import replace

import pytest
import tiny_models
from harness import answer, assistant, bits, cache_of, cached, computed, error_of, prompt_length, system, user
from tiny_models import KINDS, words


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "slots"


@pytest.fixture
def serve_slots(serve, folder, tmp_path):
    """Starts servers that share a slot folder, each with an empty store unless one is named."""
    stores = (f"store-{number}" for number in range(100))
    return lambda *args, store=None, **options: serve(
        "--slot-save-path", folder, "--store", tmp_path / (store or next(stores)), *args, **options
    )


def act(server, action, filename="chat.bin", slot=0):
    return server.request("POST", f"/slots/{slot}?action={action}", json={"filename": filename})


def do(server, action, filename="chat.bin", slot=0) -> dict:
    return server.post(f"/slots/{slot}?action={action}", filename=filename)


def test_a_restored_chat_is_reused_as_if_the_server_had_never_stopped(
    serve_slots, serve_cold, folder, memory
):
    chat = [
        system(words(1500)),
        user(words(200, seed=1)),
        assistant(words(100, seed=2)),
        user(words(200, seed=3)),
    ]
    control = serve_slots(model=memory)
    reply = control.chat(chat, n_predict=16)
    saved = do(control, "save")
    assert saved["n_saved"] == prompt_length(reply) + 15
    assert saved["n_written"] == (folder / "chat.bin").stat().st_size

    server, cold = serve_slots(model=memory), serve_cold(model=memory)
    restored = do(server, "restore")
    assert (restored["n_restored"], restored["n_read"]) == (saved["n_saved"], saved["n_written"])
    for follow_up in (
        chat,
        [*chat, assistant(answer(reply)), user("ban?")],
        [*chat[:-1], user(words(50, seed=4))],
    ):
        warm = server.chat(follow_up)
        assert cached(warm) == cached(control.chat(follow_up)) > 1800
        assert bits(warm) == bits(cold.chat(follow_up))


def test_two_documents_are_saved_and_asked_about_with_no_slot_named(serve, serve_cold, folder, memory):
    flags = ("-c", 32768, "--host", "127.0.0.1", "-np", 2, "--slot-save-path", folder)
    flags += ("--log-colors", "--log-timestamps", "-v", "-dkvc")
    server = serve(*flags, model=memory)
    assert [slot["prompt"] for slot in server.get("/slots")] == [None, None]
    texts = {"first": words(600, seed=1), "second": words(600, seed=2)}
    for name, text in texts.items():
        assert server.complete(text, n_predict=1)["id_slot"] == 0
        do(server, "save", name)
    server.complete(words(50, seed=3))
    do(server, "restore", "first")
    first, second = server.get("/slots")
    assert first["prompt"].endswith(texts["first"])
    assert second["prompt"] is None

    question = texts["first"] + words(10, seed=4)
    reply = server.complete(question)
    assert computed(reply) == 10
    assert bits(reply) == bits(serve_cold(model=memory).complete(question))
    assert re.search(
        r"^\d{4}-\d\d-\d\d .*\x1b\[.*\[cache\] pages=\d+ .*\n +tokens 0 to \d+", server.log, re.MULTILINE
    )


@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_a_file_from_the_other_engine_restores_by_recomputing(serve_slots, serve_cold, model):
    library = serve_slots("--kernels", "library", model=model)
    library.complete(words(300), n_predict=1)
    do(library, "save")
    server = serve_slots(model=model)
    do(server, "restore")
    reply = server.complete(words(300) + words(5, seed=1))
    assert computed(reply) == 5
    assert bits(reply) == bits(serve_cold(model=model).complete(words(300) + words(5, seed=1)))


def test_a_damaged_or_missing_file_is_refused_and_spoils_nothing(serve_slots, folder):
    server = serve_slots(model="lfm2-window")
    expected = bits(server.complete(words(200)))
    do(server, "save")
    sound = (folder / "chat.bin").read_bytes()
    harmed = [sound[:-1], b"", sound + b"\0"]
    for bit in random.Random(0).sample(range(8 * len(sound)), 150):
        flipped = bytearray(sound)
        flipped[bit // 8] ^= 1 << bit % 8
        harmed.append(bytes(flipped))
    for content in harmed:
        (folder / "bad.bin").write_bytes(content)
        assert "damaged" in error_of(act(server, "restore", "bad.bin"), 400)["message"]
    assert "no slot file" in error_of(act(server, "restore", "none.bin"), 400)["message"]

    assert do(server, "save", "empty.bin", slot=3)["n_saved"] == 0
    assert do(server, "restore", "empty.bin", slot=3)["n_restored"] == 0
    reply = server.complete(words(200))
    assert (computed(reply), bits(reply)) == (1, expected)


def test_a_file_of_other_weights_or_settings_is_refused(serve_slots, tmp_path):
    saver = serve_slots()
    saver.complete(words(100))
    do(saver, "save")
    other_weights = tiny_models.write(tmp_path / "other.gguf", KINDS["llama"], seed=1)
    other_base = replace(KINDS["llama"], metadata={"rope.freq_base": 5e4})
    for server, cause in (
        (serve_slots(model=other_weights), "other weights"),
        (serve_slots(model=other_base), "other weights"),
        (serve_slots("-ctk", "q8_0"), "-ctk q8_0"),
        (serve_slots("-c", 64), "context size"),
    ):
        assert cause in error_of(act(server, "restore"), 400)["message"]
        assert server.get("/slots")[0]["prompt"] is None
    assert act(serve_slots(), "restore").status_code == 200


def test_a_save_that_fails_is_reported_and_leaves_the_old_file(serve_slots, folder):
    server = serve_slots("--cache-disk", 0, limits={resource.RLIMIT_FSIZE: 300_000})
    server.complete(words(100))
    do(server, "save")
    before = (folder / "chat.bin").read_bytes()
    server.complete(words(2000))
    assert "File too large" in error_of(act(server, "save"), 500)["message"]
    assert [path.read_bytes() for path in folder.iterdir()] == [before]
    assert act(server, "restore").status_code == 200


def test_a_save_that_is_killed_leaves_a_whole_file(serve_slots, folder):
    server = serve_slots(model=tiny_models.WIDE)
    server.complete(words(10), n_predict=1)
    old = do(server, "save")["n_saved"]
    new = prompt_length(server.complete(words(2000), n_predict=1))
    with server.open_request("/slots/0?action=save", filename="chat.bin"):
        for _ in range(200_000):
            if len(list(folder.iterdir())) > 1:
                break
        server.kill()
    assert do(serve_slots(model=tiny_models.WIDE), "restore")["n_restored"] in (old, new)


@pytest.mark.threads
def test_erasing_removes_from_every_tier_all_but_what_is_shared(serve_slots, memory):
    server = serve_slots(store="kept", model=memory)
    server.put("manual", words(300), "completion")
    question = {"prompt": words(300, seed=1), "document": "manual"}
    first = server.complete(**question)
    assert do(server, "erase")["n_erased"] == prompt_length(first) + 3
    assert server.get("/slots")[0]["prompt"] is None
    for _ in range(2):
        reply = server.complete(**question)
        assert 298 <= cached(reply) <= cache_of(reply)["matched"] <= prompt_length(first) - 300
        assert bits(reply) == bits(first)
        do(server, "erase")
        server.stop()
        server = serve_slots(store="kept", model=memory)


def test_requests_name_slots_and_files_that_exist(serve_slots, serve, folder):
    server = serve_slots("-np", 2)
    assert server.complete("ban", id_slot=1)["id_slot"] == 1
    assert [slot["prompt"] is None for slot in server.get("/slots")] == [True, False]
    assert (
        "id_slot"
        in error_of(server.request("POST", "/completion", json={"prompt": "ban", "id_slot": 2}), 400)[
            "message"
        ]
    )
    for slot in (2, -1, "x", 10**20):
        assert "id_slot" in error_of(act(server, "save", slot=slot), 400)["message"]
    for name in ("../out", "/tmp/out", "a/b", "..", ".", "", "a\\b", "a\0b", "x" * 256, None, 5):
        assert "filename" in error_of(act(server, "save", name), 400)["message"]
    assert "action" in error_of(act(server, "load"), 400)["message"]
    assert list(folder.iterdir()) == []
    assert do(server, "save", "résumé 1.bin")["filename"] == "résumé 1.bin"
    assert "--slot-save-path" in error_of(act(serve(), "save"), 501)["message"]
