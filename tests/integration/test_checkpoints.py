"""Where checkpoints go, how much room they take, and what happens when they are damaged."""

import re
from dataclasses import replace

import pytest
from harness import bits, cached, computed, reason, size_of, source, user
from tiny_models import KINDS, WINDOW, words

# Each tiny model with checkpoints has one full layer, or none.
FULL_LAYER_BYTES_PER_TOKEN = 256
RECORD_HEADER_BYTES = 256  # At most.

# Four wide window layers, and one narrow full layer.
MOSTLY_WINDOWS = replace(
    KINDS["gemma4"],
    layers=5,
    heads=1,
    metadata=KINDS["gemma4"].metadata
    | {"attention.sliding_window_pattern": [True] * 4 + [False], "attention.shared_kv_layers": 0}
    | {
        f"{key}_swa": 512
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count")
    },
)
WINDOW_BYTES_PER_TOKEN = 8192


def pinned_bytes(server) -> list[int]:
    server.stop()
    return [int(count) for count in re.findall(r"\[pin\] position=\d+ bytes=(\d+)", server.log)]


def fork_after(server, length: int, seed: int = 0) -> None:
    for tail in "!?":
        server.complete(words(length, seed) + tail * 8)


def run_and_stop(server, prompts) -> None:
    for prompt in prompts:
        server.complete(prompt)
    server.stop()


def test_prompts_around_the_window_go_on_alike_from_ram_and_disk(serve, serve_cold, checkpointed):
    first, cold = serve(model=checkpointed), serve_cold(model=checkpointed)
    in_ram = serve("--cache-disk", 0, model=checkpointed)
    lengths = [WINDOW - 1, WINDOW, WINDOW + 1, 2 * WINDOW + 7, 4 * WINDOW]
    prompts = [first.tokenize(words(length, seed=length))[-length:] for length in lengths]

    def check(server, tail: str, tier: str) -> None:
        for prompt in prompts:
            longer = [*prompt, tail]
            reply = server.complete(longer, n_predict=8)
            assert (cached(reply), source(reply)) == (len(prompt), tier)
            assert bits(reply) == bits(cold.complete(longer, n_predict=8))

    for prompt in prompts:
        first.complete(prompt, n_predict=0)
        in_ram.complete(prompt, n_predict=0)
    check(in_ram, "!!", "ram")
    first.stop()
    second = serve(model=checkpointed)
    check(second, "??", "disk")
    for seed in range(4):
        second.complete(words(300, seed))
    check(second, "##", "ram")


def test_a_checkpoint_does_not_grow_with_the_prompt(serve, checkpointed):
    server = serve(model=checkpointed)
    fork_after(server, 2 * WINDOW)
    fork_after(server, 2000, seed=1)
    short, long = pinned_bytes(server)
    assert short == long > 0


@pytest.mark.parametrize(("length", "visible"), [(40, 41), (300, WINDOW - 1)])
def test_a_checkpoint_holds_only_the_visible_cells_of_window_layers(serve, length, visible):
    server = serve("--prefix-min-gain", 1, model="gemma3")
    prefix = server.tokenize(words(length), add_special=True)[: length + 1]
    server.complete([*prefix, 5, 5])
    server.complete([*prefix, 6, 6])
    assert pinned_bytes(server) == [visible * FULL_LAYER_BYTES_PER_TOKEN]


def test_window_layers_take_no_more_disk_for_a_longer_prompt(serve, home):
    run_and_stop(serve(model=MOSTLY_WINDOWS), [words(400)])
    short = size_of(home.records())
    run_and_stop(serve(model=MOSTLY_WINDOWS), [words(4000, seed=1)])
    long = size_of(home.records()) - short
    assert short > WINDOW * WINDOW_BYTES_PER_TOKEN
    assert long - short < 1.05 * 3600 * FULL_LAYER_BYTES_PER_TOKEN
    assert computed(serve(model=MOSTLY_WINDOWS).complete(words(4000, seed=1))) == 1


def test_window_layers_do_not_hold_the_prompt_in_ram(serve):
    def peak_after(length: int) -> int:
        server = serve("--cache-disk", 0, "-ub", 64, model=MOSTLY_WINDOWS)
        server.complete(words(length))
        assert computed(server.complete(words(length))) == 1
        return server.peak_memory()

    # The full layer and the interval checkpoints do grow.
    assert peak_after(4000) - peak_after(400) < 3600 * WINDOW_BYTES_PER_TOKEN / 4


TWENTY = [words(4000) + chr(ord("A") + number) + words(49, number) for number in range(20)]


def test_twenty_prompts_on_one_prefix_take_little_more_disk_than_one(serve, home):
    run_and_stop(serve(), TWENTY[:1])
    one = size_of(home.cache_files())
    run_and_stop(serve(), TWENTY[1:])
    assert size_of(home.cache_files()) <= 1.6 * one
    server = serve()
    assert all(computed(server.complete(prompt)) == 1 for prompt in TWENTY)


def test_each_prompt_on_one_prefix_adds_its_tail_and_three_checkpoints_at_most(serve, home, checkpointed):
    run_and_stop(serve(model=checkpointed), TWENTY[:1])
    one = size_of(home.records())
    server = serve(model=checkpointed)
    server.complete(TWENTY[1])
    (checkpoint_bytes,) = pinned_bytes(server)
    two = size_of(home.records())
    run_and_stop(serve(model=checkpointed), TWENTY[2:])

    allowed = 54 * (FULL_LAYER_BYTES_PER_TOKEN + 4) + 3 * checkpoint_bytes + 6 * RECORD_HEADER_BYTES
    assert two - one <= allowed
    assert size_of(home.records()) - two <= 18 * allowed
    server = serve(model=checkpointed)
    assert all(computed(server.complete(prompt)) == 1 for prompt in TWENTY)


@pytest.mark.parametrize(
    ("model", "flags", "step"),
    [
        ("llama", (), 1),
        ("gemma3", (), 512),
        ("gemma3", ("--checkpoint-min-step", 250), 250),
        ("gemma3", ("--checkpoint-min-step", 8), 2 * WINDOW),
        ("mamba2", ("--checkpoint-min-step", 64), 64),
    ],
)
def test_a_prompt_resumes_at_the_last_interval_before_its_change(serve, model, flags, step):
    server = serve(*flags, model=model)
    assert server.get("/props")["checkpoint_step"] == step
    prompt = server.tokenize(words(1000))
    server.complete(prompt)
    changed = [*prompt[:900], 5, *prompt[901:]]
    reply = server.complete(changed)
    assert cached(reply) == 900 // step * step
    assert bits(reply) == bits(server.complete(changed, cache_prompt=False))


@pytest.mark.parametrize(("limit", "at_interval", "at_end"), [(32, 512, 999), (2, 0, 999), (0, 0, 0)])
def test_too_many_checkpoints_cost_the_intervals_first(serve, limit, at_interval, at_end):
    server = serve("--ctx-checkpoints", limit, model="qwen35")
    prompt = server.tokenize(words(1000))
    first = server.complete(prompt)
    again = server.complete(prompt)
    assert cached(again) == at_end
    assert bits(again) == bits(first)
    assert cached(server.complete([*prompt[:600], 5])) == at_interval


@pytest.mark.parametrize("ram_mib", [0, 64])
def test_questions_resume_at_a_documents_end_after_a_restart(serve, serve_cold, memory, ram_mib):
    text = words(700) + "\n\n \n"
    first = serve("--cache-ram", ram_mib, model=memory)
    stored = first.put("doc", text)
    first.stop()
    server, cold = serve("--cache-ram", ram_mib, "--no-prefix-pin", model=memory), serve_cold(model=memory)
    cold.put("doc", text)
    for question in ("ban?", "ten?"):
        reply = server.chat([user(question)], document="doc")
        assert cached(reply) >= stored["tokens"] - 2 >= 700
        assert bits(reply) == bits(cold.chat([user(question)], document="doc"))


DAMAGE = {
    "flipped": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    "cut": lambda content: content[:-1],
    "emptied": lambda content: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("model", ["gemma3", "lfm2-window", "qwen35", "mamba2"])
def test_damaged_checkpoints_cost_no_answer_and_heal(serve, home, model, damage):
    def ask() -> dict:
        server = serve(model=model)
        reply = server.complete(words(300))
        server.stop()
        return reply

    expected = bits(ask())
    # On these models a checkpoint is larger than any page.
    checkpoints = [path for path in home.records() if path.stat().st_size > 20_000]
    assert 0 < len(checkpoints) <= 3
    for path in checkpoints:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    damaged, healed = ask(), ask()
    assert (cached(damaged), reason(damaged)) == (0, "damaged")
    assert (computed(healed), reason(healed)) == (1, "hit")
    assert bits(damaged) == bits(healed) == expected
