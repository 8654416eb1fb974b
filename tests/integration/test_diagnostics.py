"""GET /cache says what the cache holds and has done, to each tenant alone."""

import pytest
from harness import bits, cached, computed, prompt_length, wait_until
from tiny_models import words

MIB = 1 << 20


def as_tenant(server, key: str):
    server.http.headers["Authorization"] = f"Bearer {key}"
    return server


def difference(server) -> dict | None:
    return server.get("/cache")["requests"][0]["difference"]


def test_each_request_is_listed_with_the_figures_of_its_reply(server):
    first, second = server.complete(words(200)), server.complete(words(200))
    third = server.stream("/v1/completions", prompt=words(200), max_tokens=1)[-2]
    report = server.get("/cache")
    assert [(r["route"], r["reason"], r["source"], r["reused_tokens"]) for r in report["requests"]] == [
        ("/v1/completions", "hit", "ram", cached(third)),
        ("/completion", "hit", "ram", cached(second)),
        ("/completion", "never_seen", "none", 0),
    ]
    assert all(r["finished"] and r["prompt_tokens"] == prompt_length(first) for r in report["requests"])
    assert report["totals"]["reused_tokens"] == 2 * cached(second) > 0
    assert sum(minute["read_tokens"] for minute in report["timeline"]) == computed(first) + 2
    assert report["read_ms_per_token"] == pytest.approx(first["timings"]["prompt_per_token_ms"], abs=1e-4)


@pytest.mark.parametrize("restart", [False, True])
def test_a_miss_shows_the_text_around_its_first_difference(serve, restart):
    def at(time: str) -> str:
        return f"{words(150)} It is 12:0{time} now. {words(200, seed=1)}"

    server = serve()
    server.complete(at("4"))
    if restart:
        server.stop()
        server = serve()
    server.complete(at("5"))
    found = difference(server)
    assert found["before"].endswith("It is 12:0")
    assert (found["sent"][:6], found["known"][:6]) == ("5 now.", "4 now.")

    server.complete(at("5") + " And so?")
    server.stop()
    hit, miss, _first = serve().get("/cache")["requests"]
    assert (hit["difference"], miss["difference"]) == (None, found)


def test_a_difference_is_of_whole_characters(server):
    """Each byte of these is a token, and the two characters differ in their last."""
    server.complete("\u00e9" * 30 + "\u20ac" * 100)
    server.complete("\u00e9" * 30 + "\u20ad" * 100)
    assert [set(text) for text in difference(server).values()] == [{"\u00e9"}, {"\u20ad"}, {"\u20ac"}]


def test_the_same_text_in_other_tokens_is_shown_from_where_they_part(serve):
    server = serve(model="llama-bpe")
    start, rest = server.tokenize(words(50)), server.tokenize(words(200, seed=1))
    spelled = [token for letter in " ban" for token in server.tokenize(letter)]
    server.complete(start + server.tokenize(" ban") + rest)
    server.complete(start + spelled + rest)
    found = difference(server)
    assert words(50).endswith(found["before"])
    assert found["sent"][:4] == found["known"][:4] == " ban"


@pytest.mark.parametrize(("kind", "pins"), [("llama", 0), ("qwen35", 1)])
def test_the_tree_shows_forks_documents_and_pins(serve, kind, pins):
    server = serve(model=kind)
    length = server.put("notes", words(200), "completion")["tokens"]
    for question in "!?":
        server.complete(f"{words(200)}\n{words(300, seed=1)}{question}{words(50, seed=2)}")
    document, shared, *questions = server.get("/cache")["tree"]
    assert (document["parent"], document["end"], document["documents"]) == (None, length, ["notes"])
    assert (shared["parent"], shared["begin"], shared["pins"]) == (0, length, pins)
    assert sorted((q["parent"], q["begin"], q["text"][0]) for q in questions) == [
        (1, shared["end"], "!"),
        (1, shared["end"], "?"),
    ]


def test_a_wide_tree_is_cut_short(server):
    for first in range(5, 25):
        server.complete([[first, second, 7] for second in range(5, 25)], n_predict=0)
    tree = server.get("/cache")["tree"]
    assert len(tree) == 256
    assert {branch["truncated"] for branch in tree if branch["parent"] is None} == {False, True}


def test_a_cancelled_request_is_listed_as_unfinished(serve):
    server = serve("--context-shift")
    with server.open_request("/completion", prompt=words(100), ignore_eos=True, stream=True) as connection:
        while b"data: " not in connection.recv(4096):
            pass
    wait_until(lambda: server.get("/cache")["requests"], "the request is listed")
    (listed,) = server.get("/cache")["requests"]
    assert (listed["finished"], listed["reason"]) == (False, "never_seen")
    assert listed["read_tokens"] == listed["prompt_tokens"]


def test_budgets_are_given_and_nothing_is_written_without_a_disk(serve, home):
    server = serve("--cache-ram", -1, "--cache-disk", 0)
    server.complete(words(100))
    report = server.get("/cache")
    assert report["ram"]["budget"] == server.get("/props")["memory"]["state"]
    assert report["disk"] == {"bytes": 0, "budget": 0}
    assert len(report["requests"]) == 1
    server.stop()
    assert home.cache_files() == []
    report = serve("--cache-ram", 3, "--cache-disk", 7).get("/cache")
    assert (report["ram"]["budget"], report["disk"]["budget"]) == (3 * MIB, 7 * MIB)


@pytest.mark.parametrize("change", ["PUT", "DELETE"])
def test_no_text_outlasts_a_document(server, home, change):
    server.put("plan", f"{words(150)} SECRET {words(200, seed=1)}", "completion")
    server.complete(f"{words(150)} public {words(200, seed=1)}")
    assert "SECRET" in difference(server)["known"]
    assert b"SECRET" in (home.store / "cache/history.db").read_bytes()
    server.call(change, "/v1/documents/plan", {"text": words(150) + words(200, seed=2), "for": "completion"})
    assert not any(request["difference"] for request in server.get("/cache")["requests"])
    assert b"SECRET" not in (home.store / "cache/history.db").read_bytes()


def test_a_tenant_sees_and_clears_only_its_own(serve):
    server = serve("--api-key", "a,b")
    expected = bits(as_tenant(server, "a").complete(words(200)))
    server.put("notes", words(100, seed=2))
    server.get("/v1/documents")  # This waits for the disk.
    alone = server.get("/cache")
    assert min(alone["ram"]["bytes"], alone["disk"]["bytes"], len(alone["tree"])) > 0

    empty = as_tenant(server, "b").get("/cache")
    assert (empty["ram"]["bytes"], empty["disk"]["bytes"], empty["read_ms_per_token"]) == (0, 0, None)
    assert empty["tree"] == empty["timeline"] == empty["requests"] == []
    server.complete(words(300))
    assert as_tenant(server, "a").get("/cache") == alone

    assert server.call("DELETE", "/cache") == {"object": "cache", "cleared": True}
    assert server.get("/cache") == empty
    again = server.complete(words(200))
    assert (cached(again), bits(again)) == (0, expected)
    assert server.get("/v1/documents/notes")["text"]
    assert computed(as_tenant(server, "b").complete(words(300))) == 1
    assert len(server.get("/cache")["requests"]) == 2


def test_a_salted_request_is_listed_without_its_text(server):
    for mark in "!?":
        server.complete(words(150) + mark + words(200, seed=1), cache_salt="someone")
    report = server.get("/cache")
    assert (report["requests"][0]["reason"], difference(server), report["tree"]) == ("diverged", None, [])
    assert report["ram"]["bytes"] > 0


def test_looking_does_not_keep_the_model_awake(serve):
    server = serve("--sleep-idle-seconds", 1)
    server.complete(words(100))

    def looks_and_sleeps() -> bool:
        assert len(server.get("/cache")["requests"]) == 1
        return "asleep" in server.log

    wait_until(looks_and_sleeps, "the model sleeps")
