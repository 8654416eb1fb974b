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


def test_only_its_owner_can_read_the_store_and_the_log_has_no_text(serve, home):
    server = serve(model="qwen35")
    server.put("doc", PROMPT)
    server.complete(PROMPT)
    server.stop()
    paths = [home.store, *home.store.rglob("*")]
    assert len(paths) > 8
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert PROMPT[:30].strip() not in server.log
