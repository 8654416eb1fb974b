"""However a prompt's state came to be, its logits are those of a cold run."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
from harness import bits, cached, computed, largest_difference, source
from tiny_models import KINDS, LLAMA4, WINDOW, words

TEXT = words(600)


@pytest.fixture(params=["f16", "q8_0", "q4_0"])
def kv(request, kind) -> tuple[str, ...]:
    """The flags for each type of KV."""
    if request.param != "f16" and KINDS[kind].head_size % 32:
        pytest.skip("quantised KV needs heads of whole blocks")
    return ("-fa", "on", "-ctk", request.param, "-ctv", request.param)


def test_an_early_token_moves_the_logits(serve, kind):
    """Else the other tests here would pass with a wrong cache."""
    server = serve(model=kind)
    # One kind has no layer that sees beyond its window.
    prompt = server.tokenize(TEXT)[: WINDOW - 10 if kind == "lfm2-window" else None]
    changed = [prompt[0], prompt[1] - 1, *prompt[2:]]
    assert largest_difference(server.complete(changed), server.complete(prompt)) > 1e-4


def test_a_token_behind_every_window_does_not_move_the_logits(serve):
    server = serve(model="lfm2-window")
    prompt = server.tokenize(TEXT)
    assert bits(server.complete([prompt[0], prompt[1] - 1, *prompt[2:]])) == bits(server.complete(prompt))


def test_a_prompt_cut_anywhere(serve, kind, kv):
    server = serve(*kv, model=kind)
    properties = server.get("/props")
    assert (properties["engine"], properties["exact"]) == ("exact", True)
    for seed, cut in enumerate(
        [1, 2, 15, 16, 17, 63, 64, 65, 99, 100, 101, 127, 128, 129, 255, 256, 257, 298, 299]
    ):
        # Each prompt has a first token of its own, so that it finds only its own beginning.
        prompt = (
            server.tokenize(" " + tiny_models.WORDS[seed])[-1:] + server.tokenize(words(300, seed))[-299:]
        )
        cold = server.complete(prompt, cache_prompt=False)
        assert cached(cold) == 0
        server.complete(prompt[:cut], n_predict=0)
        resumed = server.complete(prompt)
        assert (cached(resumed), computed(resumed)) == (cut, 300 - cut)
        assert bits(resumed) == bits(cold)


def test_a_prompt_continued_over_generated_tokens(serve, serve_cold, kind, kv):
    server = serve(*kv, model=kind)
    prompt = server.tokenize(words(100))
    first = server.complete(prompt, n_predict=80)
    cold = serve_cold(*kv, model=kind)

    # What was decoded token by token, read in one batch.
    assert bits(cold.complete(prompt + first["tokens"][:76])) == bits(first)[76:]

    longer = prompt + first["tokens"] + server.tokenize(words(10, seed=1))
    continued = server.complete(longer)
    assert cached(continued) >= len(prompt) + 79
    assert bits(continued) == bits(cold.complete(longer))


def test_after_a_restart(serve, serve_cold, kind, kv):
    first = serve(*kv, "--prefix-min-gain", 1, model=kind)
    first.complete(TEXT + words(20, seed=1))
    first.complete(TEXT + words(20, seed=3))  # It leaves a pin, on the kinds that need one.
    first.stop()

    prompt = TEXT + words(20, seed=2)
    warm = serve(*kv, model=kind).complete(prompt)
    assert cached(warm) >= 600
    assert source(warm) == "disk"
    assert bits(warm) == bits(serve_cold(*kv, model=kind).complete(prompt))


def test_with_other_threads_and_batch_sizes(serve_cold, kind, kv):
    expected = bits(serve_cold(*kv, "-t", 1, model=kind).complete(TEXT))
    for flags in [("-t", 2, "-ub", 7), ("-t", 3, "-b", 100), ("-t", 1, "-ub", 1)]:
        assert bits(serve_cold(*kv, *flags, model=kind).complete(TEXT)) == expected, flags


def test_beside_other_requests(serve, kind, kv):
    """There are more requests than slots, so prompts are read while other answers are generated."""
    server = serve(*kv, "-ub", 48, model=kind)
    prompts = [words(130) + words(10 + 23 * seed, seed) for seed in range(1, 8)]
    alone = [bits(server.complete(prompt, n_predict=24, cache_prompt=False)) for prompt in prompts]
    with ThreadPoolExecutor(len(prompts)) as pool:
        for _ in ("cold", "warm"):
            replies = list(pool.map(lambda prompt: server.complete(prompt, n_predict=24), prompts))
            assert [bits(reply) for reply in replies] == alone
    assert all(computed(reply) == 1 for reply in replies)


def test_around_the_edge_of_a_chunk_of_attention(serve):
    server = serve(model=LLAMA4)
    assert server.get("/props")["exact"] is True
    prompt = server.tokenize(words(8300))
    cold = server.complete(prompt, cache_prompt=False)
    for cut in (8100, 8191, 8192, 8193, 8250):
        server.complete(prompt[:cut], n_predict=0)
    server.stop()
    warm = serve(model=LLAMA4).complete(prompt)
    assert (cached(warm), source(warm)) == (8250, "disk")
    assert bits(warm) == bits(cold)


@pytest.mark.parametrize("flag", ["-ctk", "-ctv"])
def test_state_of_another_kv_type_is_not_reused(serve, flag):
    def ask(*flags) -> dict:
        server = serve(*flags)
        reply = server.complete(TEXT)
        server.stop()
        return reply

    plain, quantised, again = ask(), ask(flag, "q8_0"), ask(flag, "q8_0")
    assert (cached(quantised), computed(again)) == (0, 1)
    assert bits(plain) != bits(quantised) == bits(again)


def test_state_from_other_threads_and_batch_sizes_is_reused(serve):
    first = serve("-t", 1, "-ub", 7)
    cold = first.complete(TEXT)
    first.stop()
    warm = serve("-t", 2).complete(TEXT)
    assert computed(warm) == 1
    assert bits(warm) == bits(cold)


def test_a_split_model_is_the_same_model(serve_cold, tmp_path):
    first_part = tiny_models.write(tmp_path / "parts.gguf", KINDS["llama"], tensors_per_file=8)
    assert first_part.name == "parts-00001-of-00003.gguf"
    assert bits(serve_cold(model=first_part).complete(TEXT)) == bits(serve_cold().complete(TEXT))


@pytest.mark.parametrize(("context", "factors_change"), [(1024, False), (2048, True)])
def test_state_is_not_reused_under_other_long_rope_factors(serve, serve_cold, context, factors_change):
    """The model has one set of factors for contexts up to 1024, and another for longer ones."""
    first = serve("-c", 800, model="phi3-longrope")
    short = first.complete(TEXT)
    first.stop()

    reply = serve("-c", context, model="phi3-longrope").complete(TEXT)
    assert (cached(reply) == 0) == factors_change
    assert (bits(reply) != bits(short)) == factors_change
    assert bits(reply) == bits(serve_cold("-c", context, model="phi3-longrope").complete(TEXT))


def test_a_seed_gives_the_same_answer_warm_and_cold(server):
    sampled = {"temperature": 1.5, "n_predict": 20}
    cold = server.complete(TEXT, seed=7, **sampled)
    warm = server.complete(TEXT, seed=7, **sampled)
    assert computed(warm) == 1
    assert bits(warm) == bits(cold)
    assert server.complete(TEXT, seed=8, **sampled)["tokens"] != cold["tokens"]
