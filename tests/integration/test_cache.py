"""What is kept, what is let go, and what happens when the store fails."""

import os
import re
import resource
from pathlib import Path

import pytest
import tiny_models
from harness import (
    answer,
    assistant,
    bits,
    cached,
    computed,
    is_index,
    prompt_length,
    shared,
    size_of,
    source,
    system,
    user,
)
from tiny_models import CHECKPOINTED, KINDS, WIDE, words

MIB = 1 << 20


def bytes_written_until_exit(server) -> int:
    """Stops the server, and returns the kernel's count of all that it wrote, less its log."""

    def own_count() -> int:
        return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])

    before = own_count()
    server.stop()  # A child's count is added to its parent's when it is reaped.
    return own_count() - before - len(server.log.encode())


def test_plain_chats_go_on_after_a_restart_with_no_ram_tier(serve, serve_cold, kind):
    first = serve("--cache-ram", 0, model=kind)
    chats = [[system(words(150, seed)), user(words(10, seed + 10))] for seed in range(5)]
    replies = [first.chat(chat, n_predict=12) for chat in chats]
    first.stop()

    second, cold = serve("--cache-ram", 0, model=kind), serve_cold(model=kind)
    for chat, reply in zip(chats, replies, strict=True):
        follow_up = [*chat, assistant(answer(reply)), user(words(10, seed=20))]
        generated = [token for token, _ in bits(reply)]
        known = shared(cold.rendered(chat) + generated, cold.rendered(follow_up))
        assert known >= 150
        warm = second.chat(follow_up)
        assert computed(warm) <= prompt_length(warm) - known + 8
        assert source(warm) == "disk"
        assert bits(warm) == bits(cold.chat(follow_up))


def test_text_that_was_cut_from_a_prompt_has_no_influence(serve, serve_cold, kind):
    server = serve(model=kind)
    a, x, b = (server.tokenize(words(150, seed)) for seed in range(3))
    if kind in CHECKPOINTED:
        server.complete(a, n_predict=0)
    server.complete(a + x + b)
    reply = server.complete(a + b)
    assert cached(reply) == (len(a) if kind in CHECKPOINTED else shared(a + x + b, a + b))
    assert bits(reply) == bits(serve_cold(model=kind).complete(a + b))


def test_a_long_chat_writes_its_state_about_once(serve):
    server = serve("--cache-weights", 0, model=WIDE)  # Or the packed weights would count as state.
    chat = [system(words(200))]
    for turn in range(20):
        chat.append(user(words(15, seed=turn)))
        reply = server.chat(chat, n_predict=10)
        chat.append(assistant(answer(reply)))
    state_bytes = reply["usage"]["total_tokens"] * WIDE.kv_bytes_per_token
    assert 0.9 * state_bytes <= bytes_written_until_exit(server) <= 1.2 * state_bytes


def test_sending_a_prompt_again_writes_no_state(serve, home):
    first = serve(model=WIDE)
    first.complete(words(300))
    first.stop()
    records = {path: path.stat().st_mtime_ns for path in home.records()}

    second = serve(model=WIDE)
    assert all(computed(second.complete(words(300))) == 1 for _ in range(10))
    # The index notes the use. That is allowed as much as one token's state for each request.
    assert bytes_written_until_exit(second) < 10 * WIDE.kv_bytes_per_token
    assert {path: path.stat().st_mtime_ns for path in home.records()} == records


@pytest.mark.parametrize("limit", [0, 200_000])
def test_failing_writes_cost_no_answer(serve, serve_cold, limit):
    """The larger limit lets the index be written, but no page of state."""
    prompts = [words(200, seed) for seed in range(3)]
    cold = serve_cold(model=WIDE)
    expected = [bits(cold.complete(prompt)) for prompt in prompts]

    limited = serve(model=WIDE, limits={resource.RLIMIT_FSIZE: limit})
    assert [bits(limited.complete(prompt)) for prompt in prompts] == expected
    assert computed(limited.complete(prompts[0])) == 1
    limited.stop()
    assert "warning" in limited.log

    after = serve(model=WIDE).complete(prompts[0])
    assert cached(after) < 100
    assert bits(after) == expected[0]


def test_cache_prompt_false_neither_reads_nor_writes(server):
    server.complete(words(100), cache_prompt=False)
    assert cached(server.complete(words(100))) == 0
    assert cached(server.complete(words(100), cache_prompt=False)) == 0
    assert computed(server.complete(words(100))) == 1


def test_ram_lets_go_of_what_was_used_least_recently(serve):
    """Each prompt has 4 MiB of state, and two fit."""
    server = serve("--cache-ram", 10, "--cache-disk", 0, model=WIDE)
    favourite, *others = (words(250, seed) for seed in range(5))
    expected = bits(server.complete(others[0], cache_prompt=False))
    server.complete(favourite)
    for prompt in others:
        server.complete(prompt)
        again = server.complete(favourite)
        assert (computed(again), source(again)) == (1, "ram")
    evicted = server.complete(others[0])
    assert cached(evicted) < 10
    assert bits(evicted) == expected


@pytest.mark.parametrize("share_a_start", [False, True])
def test_the_disk_keeps_the_newest_within_its_budget(serve, home, share_a_start):
    prompts = [words(250, seed) if share_a_start else [5 + seed, words(250, seed)] for seed in range(6)]
    first = serve("--cache-disk", 10, model=WIDE)
    expected = [bits(first.complete(prompt)) for prompt in prompts]
    first.stop()
    assert size_of(home.cache_files()) <= 10 * MIB

    second = serve("--cache-disk", 10, model=WIDE)
    newest, oldest = second.complete(prompts[-1]), second.complete(prompts[0])
    assert computed(newest) == 1
    assert cached(oldest) < (10 if share_a_start else 1)
    assert (bits(oldest), bits(newest)) == (expected[0], expected[-1])


def test_with_the_disk_off_nothing_outlives_the_server(serve):
    first = serve("--cache-disk", 0)
    first.complete(words(100))
    assert source(first.complete(words(100))) == "ram"
    first.stop()
    reply = serve().complete(words(100))
    assert (cached(reply), source(reply)) == (0, "none")


def test_other_weights_under_the_same_name_miss(serve, tmp_path):
    path = tmp_path / "model.gguf"

    def run_with_weights(seed: int) -> dict:
        tiny_models.write(path, KINDS["llama"], seed)
        os.utime(path, ns=(0, 0))  # Not even the time tells the files apart.
        server = serve(model=path)
        reply = server.complete(words(200))
        server.stop()
        return reply

    original, other, original_again = map(run_with_weights, [0, 1, 0])
    assert cached(other) == 0
    assert bits(other) != bits(original)
    assert computed(original_again) == 1
    assert bits(original_again) == bits(original)


def flip_a_bit(content: bytes) -> bytes:
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = {
    "flipped": flip_a_bit,
    "cut": lambda content: content[:-1],
    "emptied": lambda content: b"",
    "overwritten": lambda content: b"x" * len(content),
    "removed": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["records", "index"])
def test_a_damaged_cache_gives_the_same_answer_and_heals(serve, home, part, damage):
    def ask() -> dict:
        server = serve()
        reply = server.complete(words(300))
        server.stop()
        return reply

    expected = bits(ask())
    victims = [
        path for path in home.cache_files() if is_index(path) == (part == "index") and path.stat().st_size
    ]
    assert victims
    for path in victims:
        if DAMAGE[damage]:
            path.write_bytes(DAMAGE[damage](path.read_bytes()))
        else:
            path.unlink()

    damaged, healed = ask(), ask()
    assert part == "index" or cached(damaged) == 0
    assert computed(healed) == 1
    assert bits(damaged) == bits(healed) == expected
