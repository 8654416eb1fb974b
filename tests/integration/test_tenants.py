"""What keeps users apart beyond their documents and caches: salts, slot files and the store's permissions."""

import stat

from harness import bits, cached, error_of, prompt_length
from tiny_models import words

PROMPT = words(100)


def test_a_salt_narrows_the_cache_in_every_tier(serve, memory):
    server = serve(model=memory)
    first = server.complete(PROMPT, cache_salt="one")
    assert cached(server.complete(PROMPT, cache_salt="two")) == 0
    assert cached(server.complete(PROMPT, cache_salt="one")) == prompt_length(first) - 1
    server.stop()

    restarted = serve(model=memory)
    assert cached(restarted.complete(PROMPT)) == 0
    again = restarted.complete(PROMPT, cache_salt="one")
    assert cached(again) == prompt_length(first) - 1
    assert bits(again) == bits(first)


def test_a_salt_is_a_short_string(server):
    for salt in (7, "s" * 257):
        response = server.request("POST", "/completion", json={"prompt": "a", "cache_salt": salt})
        assert "cache_salt" in error_of(response, 400)["message"]


def test_a_slot_file_belongs_to_the_key_that_saved_it(serve, tmp_path):
    server = serve("--api-key", "first,second", "--slot-save-path", tmp_path / "slots")

    def act(key: str, action: str):
        server.http.headers["X-Api-Key"] = key
        return server.request("POST", f"/slots/0?action={action}", json={"filename": "chat"})

    server.http.headers["X-Api-Key"] = "first"
    server.complete(PROMPT)
    saved = act("first", "save").json()["n_saved"]
    assert "no slot file" in error_of(act("second", "restore"), 400)["message"]
    assert act("second", "save").json()["n_saved"] == 0
    assert act("first", "restore").json()["n_restored"] == saved > 100

    server.http.headers["X-Api-Key"] = "second"
    server.complete("ban")
    assert "left as it is" in error_of(act("first", "save"), 400)["message"]
    assert act("first", "restore").json()["n_restored"] == saved


def test_slots_show_a_prompt_only_if_the_owner_asked_and_its_client_did_not_mind(serve, tmp_path):
    def shown(server, **fields) -> bool:
        server.complete(PROMPT, **fields)
        slot = server.get("/slots")[0]
        assert slot["n_prompt_tokens"] > 100
        return slot["prompt"] is not None

    assert not shown(serve())
    for server in (serve("--slot-save-path", tmp_path), serve(env={"LLAMA_SERVER_SLOTS_DEBUG": "1"})):
        assert shown(server)
        assert not shown(server, cache_salt="one")
        assert not shown(server, cache_prompt=False)


def test_a_slot_file_keeps_its_salt_and_its_secrecy(serve, tmp_path, memory):
    first = serve("--slot-save-path", tmp_path / "slots", model=memory)
    salted = first.complete(PROMPT, cache_salt="one")
    first.post("/slots/0?action=save", filename="salted")
    first.complete(PROMPT, cache_prompt=False)
    first.post("/slots/0?action=save", filename="uncached")
    assert cached(first.complete(PROMPT)) == 0

    server = serve("--slot-save-path", tmp_path / "slots", "--store", tmp_path / "other", model=memory)
    server.post("/slots/0?action=restore", filename="salted")
    assert server.get("/slots")[0]["prompt"] is None
    assert cached(server.complete(PROMPT)) == 0
    again = server.complete(PROMPT, cache_salt="one")
    assert (cached(again), bits(again)) == (prompt_length(salted) - 1, bits(salted))
    server.post("/slots/0?action=restore", filename="uncached")
    assert server.get("/slots")[0]["prompt"] is None


def test_only_its_owner_can_read_the_store_and_the_log_has_no_text(serve, home):
    server = serve(model="qwen35")
    server.put("doc", PROMPT)
    server.complete(PROMPT)
    server.stop()
    paths = [home.store, *home.store.rglob("*")]
    assert len(paths) > 8
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert PROMPT[:30].strip() not in server.log
