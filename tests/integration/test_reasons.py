"""Each reply, and one line of the log, says why no more was reused."""

import pytest
from harness import bits, cache_of, cached, prompt_length, reason, shared, user
from tiny_models import WIDE, words


def test_a_new_prompt_was_never_seen_and_then_hits(serve, memory):
    server = serve(model=memory)
    server.complete(words(200, seed=1))
    first, second = server.complete("!" + words(200)), server.complete("!" + words(200))
    assert (reason(first), cache_of(first)["fork_text"]) == ("never_seen", None)
    assert cache_of(second) | {"restore_ms": 0} == {
        "source": "ram",
        "reason": "hit",
        "matched": prompt_length(second),
        "fork_text": None,
        "pinned": False,
        "pin_at": None,
        "restore_ms": 0,
    }
    assert cache_of(second)["restore_ms"] > 0


@pytest.mark.parametrize("restart", [False, True])
def test_a_divergence_shows_the_callers_own_words_to_the_caller_alone(serve, restart):
    theirs, ours = (f"{words(200)} {secret}{words(200, seed=1)}" for secret in ("ALPHA", "OMEGA"))
    server = serve()
    server.complete(theirs)
    if restart:
        server.stop()
        server = serve()
    reply = server.complete(ours)
    fork = shared(*(server.tokenize(text, add_special=True) for text in (theirs, ours)))
    assert (reason(reply), cache_of(reply)["matched"], cached(reply)) == ("diverged", fork, fork)
    assert cache_of(reply)["fork_text"] == "OMEGA" + words(7, seed=1)
    server.stop()
    assert f"reason=diverged matched={fork}" in server.log
    assert "OMEGA" not in server.log


def test_the_words_at_a_fork_are_whole_characters(server):
    """Each byte of these is a token, and the two characters differ in their last."""
    server.complete(words(50) + "\u20ac" * 100)
    assert cache_of(server.complete(words(50) + "\u20ad" * 100))["fork_text"] == "\u20ad" * 4


def test_a_fork_between_checkpoints_has_no_checkpoint(serve, checkpointed):
    server = serve(model=checkpointed)
    server.complete(words(400) + "!" + words(200, seed=1))
    reply = server.complete(words(400) + "?" + words(200, seed=1))
    assert (reason(reply), cached(reply)) == ("no_checkpoint", 0)
    assert reason(server.complete(words(400) + "#" + words(200, seed=1))) == "diverged"


@pytest.mark.parametrize(
    "budgets", [("--cache-ram", 10, "--cache-disk", 0), ("--cache-ram", 0, "--cache-disk", 10)]
)
def test_what_a_budget_pushed_out_was_evicted(serve, budgets):
    server = serve(*budgets, model=WIDE)
    first, *_ = [server.complete(words(250, seed)) for seed in range(5)]
    assert reason(server.complete(words(250, seed=4))) == "hit"
    again = server.complete(words(250))
    assert (reason(again), cache_of(again)["matched"]) == ("evicted", prompt_length(again))
    assert bits(again) == bits(first)


def test_a_record_that_fails_its_check_was_damaged(serve, home):
    first = serve()
    first.complete(words(200))
    first.stop()
    for path in home.records():
        path.write_bytes(path.read_bytes()[:-1])
    server = serve()
    assert [reason(server.complete(words(200))) for _ in range(2)] == ["damaged", "hit"]


def test_the_cache_is_off_by_request_or_by_flags(server, serve_cold):
    server.complete(words(200))
    assert reason(server.complete(words(200), cache_prompt=False)) == "cache_off"
    assert reason(server.complete(words(200))) == "hit"
    assert reason(serve_cold().complete(words(200))) == "cache_off"
    server.stop()
    assert server.log.count("[prefix]") == 3


def test_usage_repeats_the_reason_streamed_or_not(server):
    whole = server.chat([user(words(50))])
    assert whole["usage"]["prefix_cache"] == cache_of(whole)
    *_, last, _done = server.stream(
        "/v1/chat/completions",
        messages=[user(words(50))],
        max_tokens=2,
        stream_options={"include_usage": True},
    )
    assert last["usage"]["prefix_cache"] == cache_of(last)
    assert (reason(whole), reason(last)) == ("never_seen", "hit")
    assert (
        reason(server.stream("/completion", prompt="ban", n_predict=2, cache_prompt=False)[-1]) == "cache_off"
    )
