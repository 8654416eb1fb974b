"""A document that is longer than the context is stored whole, and cached section by section."""

import struct

import pytest
from commands import Commands
from harness import bits, cached, computed, error_of, user, wait_until
from tiny_models import WIDE, words

SMALL = ("-c", 512, "--no-idle-reads")
TIERS = {"ram": ("--cache-disk", 0), "disk": ("--cache-ram", 0)}


def paragraph(number: int) -> str:
    return f"Mark{number}x{words(60 + number % 5 * 10, seed=number)}.\n\n"


def book(*changed: tuple[int, str]) -> str:
    return "".join(dict(changed).get(number, paragraph(number)) for number in range(40))


def about(server, number: int, **fields) -> dict:
    return server.chat([user(f"Mark{number}x?")], search="book", **fields)


def section_of(reply: dict) -> tuple[int, int]:
    [source] = reply["search"]["sources"]
    assert source["read"] == "section"
    return source["start"], source["end"]


def files_with(server, text: str) -> list[str]:
    needle = struct.pack("<8i", *server.tokenize(text)[20:28])
    files = (path for path in server.home.store.rglob("*") if path.is_file())
    return [path.name for path in files if needle in path.read_bytes()]


def test_each_section_is_a_cached_prefix_that_gives_the_bits_of_a_cold_run(serve, memory):
    server = serve(*SMALL, model=memory)
    entry = server.put("book", book())
    assert entry["sections"] > 10
    assert (entry["cached"], entry["cached_in"]) == (True, ["ram", "disk"])
    assert cached(entry) + computed(entry) == entry["tokens"]
    assert server.get("/v1/documents/book")["text"] == book()
    assert computed(server.put("book", book())) == 0
    server.stop()

    server = serve(*SMALL, model=memory)
    for number in (0, 17, 39):
        reply = about(server, number)
        start, end = section_of(reply)
        assert paragraph(number) in book()[start:end]
        assert cached(reply) >= len(server.tokenize(book()[start:end].strip()))
        assert bits(reply) == bits(about(server, number, cache_prompt=False))


def test_cuts_are_at_headings_before_paragraphs_and_fit_a_text_without_either(serve):
    server = serve(*SMALL)
    chapters = [f"# Part {number}\n\n{paragraph(number)}{paragraph(number + 100)}" for number in range(12)]
    text = "".join(chapters)
    server.put("book", text)
    for number, chapter in enumerate(chapters):
        start, end = section_of(about(server, number))
        assert text[start:end] == chapter
    for unbroken in (words(3000), "\u65e5\u672c" * 500, "a" * 3000):
        entry = server.put("book", unbroken)
        assert entry["cached"]
        assert entry["tokens"] / entry["sections"] < 300


@pytest.mark.parametrize("tier", TIERS)
def test_an_edit_keeps_the_state_of_the_sections_that_are_not_near_it(serve, tier):
    server = serve(*SMALL, *TIERS[tier])
    server.put("book", book())
    assert files_with(server, paragraph(3))
    edited = book((3, paragraph(100) + paragraph(101)))
    entry = server.put("book", edited)
    assert 100 < computed(entry) < entry["tokens"] / 4
    assert files_with(server, paragraph(3)) == []
    assert bits(about(server, 30)) == bits(about(server, 30, cache_prompt=False))


def test_a_deletion_removes_every_section_and_every_prompt_with_its_passages(serve):
    server = serve(*SMALL)
    server.put("book", book())
    server.put("other", paragraph(200))
    pasted = {"messages": [user("Mark20x?")], "search": "book", "document": "other"}
    assert server.chat(**pasted)["search"]["method"] == "passages"
    prompt = server.tokenize(server.post("/apply-template", **pasted)["prompt"], add_special=True)
    assert computed(server.complete(prompt)) == 1
    assert all(files_with(server, paragraph(number)) for number in (0, 20, 39))

    server.call("DELETE", "/v1/documents/book")
    assert not any(files_with(server, paragraph(number)) for number in range(40))
    kept = server.get("/v1/documents/other")
    assert kept["cached"]
    # The line with its name follows it.
    assert kept["tokens"] - 1 <= cached(server.complete(prompt)) < kept["tokens"] + 30


def test_the_state_of_a_searched_text_goes_when_a_document_with_that_text_does(serve):
    server = serve(*SMALL)
    server.chat([user("Mark20x?")], search=[{"text": book()}])
    server.call("PUT", "/v1/documents/book", {"text": book(), "cache_prompt": False})
    assert cached(server.chat([user("Mark20x?")], search=[{"text": book()}])) > 60
    server.call("DELETE", "/v1/documents/book")
    assert files_with(server, paragraph(20)) == []


def test_a_sync_and_the_background_prefill_read_all_sections(serve, home, model_file, tmp_path):
    (tmp_path / "shelf").mkdir()
    (tmp_path / "shelf/book").write_text(book())
    reprise = Commands(home, "-m", model_file(), "-c", 512)
    [first] = reprise.json("doc", "sync", tmp_path / "shelf")["data"]
    [again] = reprise.json("doc", "sync", tmp_path / "shelf")["data"]
    assert first["cached"]
    assert "timings" not in again

    server = serve("-c", 1024)
    assert not server.get("/v1/documents/shelf/book")["cached"]
    assert 1 < server.get("/v1/documents/shelf/book")["sections"] < first["sections"]
    wait_until(lambda: server.get("/v1/documents/shelf/book")["cached"], "it is read")


def test_a_document_is_read_only_as_far_as_the_cache_has_room(serve):
    server = serve(*SMALL, "--cache-disk", 24, "--cache-ram", 0, model=WIDE)
    entry = server.put("book", book())
    assert 200 < computed(entry) <= entry["cached_tokens"] < entry["tokens"] / 2
    assert cached(about(server, 0)) > 60


def test_an_overflow_of_document_names_the_field_search(serve):
    server = serve(*SMALL)
    server.put("book", book())
    for path, fields in {
        "/v1/chat/completions": {"messages": [user("ban")]},
        "/v1/messages": {"messages": [user("ban")]},
        "/completion": {"prompt": "ban"},
    }.items():
        error = error_of(server.request("POST", path, json=fields | {"document": "book"}), 400)
        assert "`search`" in error["message"]
        assert error["n_ctx"] == 512
    plain = server.request("POST", "/v1/chat/completions", json={"messages": [user(book())]})
    assert "`search`" not in error_of(plain, 400)["message"]
