"""A fork gets a checkpoint the first time that a prompt takes it."""

import re

import pytest
from harness import answer, bits, cache_of, cached, computed, prompt_length, shared, source, user
from tiny_models import words

A, B, C = ([user(f"{words(335)}{name}{words(8, seed=1)}")] for name in "ABC")


def pin_at(reply: dict) -> int | None:
    return cache_of(reply)["pin_at"]


def resumed(reply: dict) -> tuple[int, bool]:
    return cached(reply), cache_of(reply)["pinned"]


def forked(seed: int, tail: int, length: int = 200) -> list:
    """A prompt of tokens that parts from those of its seed after `length`."""
    return [300 + seed] * length + [300 + 50 + tail] * 8


def test_the_second_prompt_pins_the_fork_and_the_third_resumes_there(serve, serve_cold, checkpointed):
    server, cold = serve(model=checkpointed), serve_cold(model=checkpointed)
    fork = shared(server.rendered(A), server.rendered(B))
    unrelated = "!" + words(300, seed=2)
    a, b, c, b_again = replies = [server.chat(chat) for chat in (A, B, C, B)]
    assert [pin_at(reply) for reply in replies] == [None, fork, None, None]
    assert [resumed(reply) for reply in (a, b, c)] == [(0, False), (0, False), (fork, True)]
    assert computed(b_again) == 1
    for chat, reply in zip((A, B, C, B), replies, strict=True):
        expected = cold.chat(chat)
        assert (answer(reply), bits(reply)) == (answer(expected), bits(expected))
    other = server.complete(unrelated)
    assert (resumed(other), pin_at(other)) == ((0, False), None)
    assert bits(other) == bits(cold.complete(unrelated))

    server.stop()
    length = prompt_length(a)
    assert re.findall(r"\[p.*?(?= bytes=\d+$|$)", server.log, re.MULTILINE)[:5] == [
        f"[prefix] cached=0 of {length} reason=never_seen source=none",
        f"[prefix] cached=0 of {length} reason=no_checkpoint matched={fork} source=none",
        f"[pin] position={fork}",
        f"[prefix] cached={fork} of {length} reason=hit source=ram pinned",
        f"[prefix] cached={length - 1} of {length} reason=hit source=ram",
    ]


@pytest.mark.parametrize("how", [{"args": ["--no-prefix-pin"]}, {"env": {"LLAMA_ARG_PREFIX_PIN": "0"}}])
def test_without_pinning_the_third_prompt_resumes_earlier(serve, how):
    server = serve(*how.get("args", ()), env=how.get("env"), model="qwen35")
    replies = [server.chat(chat) for chat in (A, B, C, B)]
    assert all(pin_at(reply) is None for reply in replies)
    assert (cached(replies[2]), computed(replies[3])) == (0, 1)
    assert bits(replies[2]) == bits(server.chat(C, cache_prompt=False))


def test_a_dense_model_needs_no_pin(server):
    replies = [server.chat(chat) for chat in (A, B, C)]
    assert all(pin_at(reply) is None for reply in replies)
    assert resumed(replies[1]) == (shared(server.rendered(A), server.rendered(B)), False)


@pytest.mark.parametrize("flags", [(), ("--cache-ram", 0)], ids=["ram", "no-ram"])
def test_forks_and_pins_are_found_across_restarts(serve, serve_cold, checkpointed, flags):
    replies = []
    for chat in (A, B, C):
        server = serve(*flags, model=checkpointed)
        replies.append(server.chat(chat))
        fork = shared(server.rendered(A), server.rendered(B))
        server.stop()
    assert [pin_at(reply) for reply in replies] == [None, fork, None]
    assert (resumed(replies[2]), source(replies[2])) == ((fork, True), "disk")
    assert bits(replies[2]) == bits(serve_cold(model=checkpointed).chat(C))


def test_pins_work_with_no_ram_tier(serve, serve_cold, checkpointed):
    server = serve("--cache-ram", 0, model=checkpointed)
    _, b, c, b_again = (server.chat(chat) for chat in (A, B, C, B))
    assert (resumed(c), source(c), pin_at(c)) == ((pin_at(b), True), "disk", None)
    assert computed(b_again) == 1
    assert bits(c) == bits(serve_cold(model=checkpointed).chat(C))


@pytest.mark.parametrize(("flags", "gain"), [((), 128), (("--prefix-min-gain", 30), 30)])
def test_a_pin_must_save_the_least_gain(serve, flags, gain):
    server = serve(*flags, model="lfm2")
    for seed, length in enumerate([gain - 1, gain]):
        server.complete(forked(seed, 0, length))
        assert pin_at(server.complete(forked(seed, 1, length))) == (length if length == gain else None)


@pytest.mark.parametrize("tier", [("--cache-disk", 0), ("--cache-ram", 0), ()], ids=["ram", "disk", "both"])
def test_the_pin_used_least_recently_gives_up_its_slot(serve, tier):
    server = serve("--prefix-slots", 2, *tier, model="granite-hybrid")

    def pin(seed: int) -> None:
        server.complete(forked(seed, 0))
        assert pin_at(server.complete(forked(seed, 1))) == 200

    pin(0)
    pin(1)
    assert resumed(server.complete(forked(0, 2))) == (200, True)
    pin(2)
    replies = [server.complete(forked(seed, 3)) for seed in (0, 2, 1)]
    assert [resumed(reply) for reply in replies] == [(200, True), (200, True), (0, False)]


@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_no_slots_is_no_cache(serve, home, model):
    server = serve("--prefix-slots", 0, model=model)
    first, second = server.chat(A), server.chat(A)
    server.stop()
    assert (cached(second), cache_of(second)["reason"]) == (0, "cache_off")
    assert bits(second) == bits(first)
    assert home.records() == []


@pytest.mark.parametrize(
    ("flags", "env", "context", "pins"),
    [
        (["--flash"], {}, 1024, True),
        ([], {"LLAMA_ARG_FLASH": "1"}, 1024, True),
        (["-c", 2048, "--no-prefix-pin", "--flash"], {}, 2048, False),
        (["--flash"], {"LLAMA_ARG_CTX_SIZE": "512", "LLAMA_ARG_NO_PREFIX_PIN": "1"}, 512, False),
    ],
)
def test_the_flash_profile_yields_to_flags_and_variables(serve, flags, env, context, pins):
    server = serve(*flags, env=env, model="lfm2")
    assert server.get("/props")["default_generation_settings"]["n_ctx"] == context
    server.chat(A)
    assert (pin_at(server.chat(B)) is not None) == pins
