"""However a prompt's state came to be, its logits are those of a cold run."""

import pytest
import tiny_models
from harness import bits, cached, computed, source
from tiny_models import KINDS, words

TEXT = words(600)


def test_an_early_token_moves_the_logits(serve, kind):
    """Else the other tests here would pass with a wrong cache."""
    server = serve(model=kind)
    prompt = server.tokenize(TEXT)
    changed = [prompt[0], prompt[1] - 1, *prompt[2:]]
    assert bits(server.complete(changed)) != bits(server.complete(prompt))
    assert server.get("/props")["exact"] is True


def test_a_prompt_cut_anywhere(serve, kind):
    server = serve(model=kind)
    for seed, cut in enumerate([1, 2, 15, 16, 17, 63, 64, 65, 127, 128, 129, 255, 256, 257, 298, 299]):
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


def test_a_prompt_continued_over_generated_tokens(serve, serve_cold, kind):
    server = serve(model=kind)
    prompt = server.tokenize(words(100))
    first = server.complete(prompt, n_predict=80)
    cold = serve_cold(model=kind)

    # What was decoded token by token, read in one batch.
    assert bits(cold.complete(prompt + first["tokens"][:76])) == bits(first)[76:]

    longer = prompt + first["tokens"] + server.tokenize(words(10, seed=1))
    continued = server.complete(longer)
    assert cached(continued) >= len(prompt) + 79
    assert bits(continued) == bits(cold.complete(longer))


def test_after_a_restart(serve, serve_cold, kind):
    first = serve(model=kind)
    first.complete(TEXT + words(20, seed=1))
    first.stop()

    prompt = TEXT + words(20, seed=2)
    warm = serve(model=kind).complete(prompt)
    assert cached(warm) >= 600
    assert source(warm) == "disk"
    assert bits(warm) == bits(serve_cold(model=kind).complete(prompt))


def test_with_other_threads_and_batch_sizes(serve_cold, kind):
    expected = bits(serve_cold("-t", 1, model=kind).complete(TEXT))
    for flags in [("-t", 2, "-ub", 7), ("-t", 3, "-b", 100), ("-t", 1, "-ub", 1)]:
        assert bits(serve_cold(*flags, model=kind).complete(TEXT)) == expected, flags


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
