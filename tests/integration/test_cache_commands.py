"""`reprise cache`, and what removing a document leaves in the cache."""

import json
import re

from commands import Commands
from harness import bits, cached, computed, only_error, prompt_length, user
from tiny_models import words

TEXT = words(300) + "\n"


def ask(reprise: Commands, text: str = TEXT) -> dict:
    return reprise.json("ask", "--temp", 0, "-n", 2, "ban?", input=text)


def test_an_unused_store_is_empty_and_is_not_made(home):
    reprise = Commands(home)
    assert reprise("cache", "stats").split() == ["Disk", "0", "B", "Requests", "none"]
    assert reprise("cache", "why") == "No request is on record.\n"
    reprise("cache", "verify")
    reprise("cache", "clear")
    assert not home.store.exists()


def test_stats_add_up_the_requests(reprise):
    replies = [ask(reprise), ask(reprise)]
    reused, total = sum(map(cached, replies)), sum(map(prompt_length, replies))
    assert f"Reused    {reused} of {total} tokens (49%)\n" in reprise("cache", "stats")
    state = reprise.json("cache", "stats")
    assert (state["totals"]["requests"], state["totals"]["read_tokens"]) == (2, total - reused)
    assert state["disk"]["bytes"] > 0


def test_why_shows_the_text_around_the_first_difference_of_each_miss(reprise):
    for clock in ("12:04", "12:05\t", "12:05\t"):
        ask(reprise, f"{words(40)} It is {clock}{TEXT}")
    first, second = reprise("cache", "why").split("\n\n")
    assert "never_seen" in first
    assert "diverged" in second
    assert re.search(r"after  \.\.\..* It is 12:0\n    known  4 .*\n    sent   5\\t ", second)
    assert [miss["reason"] for miss in reprise.json("cache", "why", "--last", 1)["data"]] == ["diverged"]


def test_clear_drops_state_and_history_and_keeps_documents(reprise):
    reprise("doc", "add", "--id", "d", "-", input=TEXT)
    assert cached(ask(reprise)) > 300
    reprise("cache", "clear")
    assert reprise.json("cache", "stats")["requests"] == []
    assert cached(ask(reprise)) == 0
    assert reprise("doc", "show", "d") == TEXT


def test_clear_is_for_one_tenant_unless_told(home, model_file):
    red, blue = (Commands(home, "-m", model_file(), "--tenant", name) for name in ("red", "blue"))
    ask(red), ask(blue)
    assert re.search(r"Tenant +blue has [\d.]+ \w+ more", red("cache", "stats"))
    red("cache", "clear")
    assert (cached(ask(red)), computed(ask(blue))) == (0, 1)
    assert "--all-tenants" in only_error(
        home.run("cache", "clear", "--all-tenants", "--url", "localhost:0"), 2
    )
    red("cache", "clear", "--all-tenants")
    assert home.records() == []


def test_verify_finds_and_removes_a_damaged_record(home, model_file, serve, serve_cold):
    for flags in (lambda: (), lambda: ("--url", serve().url)):
        ask(Commands(home, "-m", model_file()))
        reprise = Commands(home, *flags())
        count = len(home.records())
        assert reprise("cache", "verify").startswith(f"{count} records ")
        record = max(home.records(), key=lambda path: path.stat().st_size)
        data = bytearray(record.read_bytes())
        data[len(data) // 2] ^= 1
        record.write_bytes(data)
        result = reprise.attempt("cache", "verify", "--json")
        assert (result.returncode, json.loads(result.stdout)["damaged"]) == (1, 1)
        assert not record.exists()
        assert reprise.json("cache", "verify")["clean"] is True
    question = {"messages": [user("ban?")], "document": [{"text": TEXT}]}
    assert bits(serve().chat(**question)) == bits(serve_cold().chat(**question))


def test_a_tenant_cannot_count_the_records_of_others(home, serve):
    url = serve("--api-key", "red").url
    assert "`default`" in only_error(home.run("cache", "verify", "--url", url, "--api-key", "red"), 4)


def test_removing_or_replacing_a_document_takes_its_state_under_every_model(home, model_file):
    texts = {name: words(300, seed) + "\n" for seed, name in enumerate(("removed", "replaced", "kept"))}
    models = [Commands(home, "-m", model_file(kind)) for kind in ("llama", "qwen35")]
    for reprise in models:
        for name, text in texts.items():
            reprise("doc", "add", "--id", name, "-", input=text)
    Commands(home)("doc", "rm", "removed")
    Commands(home)("doc", "add", "--no-read", "--id", "replaced", "-", input="New.")
    assert all(
        miss["difference"] is None for miss in Commands(home).json("cache", "why", "--last", 9)["data"]
    )
    for reprise in models:
        assert [cached(ask(reprise, text)) // 64 for text in texts.values()] == [0, 0, 4]
