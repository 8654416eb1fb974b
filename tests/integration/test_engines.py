"""The contract that both engines keep, and how near their answers are to each other's."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Weights
from harness import bits, cache_of, cached, computed, error_of, largest_difference, source
from tiny_models import CHECKPOINTED, KINDS, LLAMA4, WINDOW, words

# llama.cpp's kernels round differently for each size of batch. Quantised weights would magnify that.
TOLERANCE = {"exact": 0, "library": 0.05}
MODELS = {name: replace(kind, weights=Weights.F32) for name, kind in KINDS.items()}
MEMORIES = ["llama", "qwen3-moe", "deepseek2", *CHECKPOINTED]


@pytest.fixture(params=TOLERANCE)
def engine(request) -> str:
    return request.param


@pytest.fixture
def home(home):
    """llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine."""
    home.env["LLAMA_ARG_THREADS"] = "1"
    home.env["LLAMA_ARG_PREFIX_GRID"] = "0"  # Both reuse to the token. test_prefix_grid.py has the default.
    return home


def check_resuming(start, tolerance: float, lengths=(WINDOW - 1, WINDOW + 1, 2 * WINDOW + 7)) -> None:
    """Warm answers are within `tolerance` of cold ones, and those from disk equal those from RAM."""
    server = start()
    prefixes = [
        [300 + seed, *server.tokenize(words(length, seed))[: length - 1]]
        for seed, length in enumerate(lengths)
    ]
    prompts = [[*prefix, *range(310, 330)] for prefix in prefixes]
    for prefix in prefixes:
        server.complete(prefix, n_predict=0)
    for length, prompt in zip(lengths, prompts, strict=True):
        warm = server.complete(prompt)
        assert cached(warm) == length
        assert largest_difference(warm, server.complete(prompt, cache_prompt=False)) <= tolerance
    from_ram = [server.complete(prompt) for prompt in prompts]
    server.stop()
    server = start()
    from_disk = [server.complete(prompt) for prompt in prompts]
    assert {(source(reply), computed(reply)) for reply in from_ram} == {("ram", 1)}
    assert {(source(reply), computed(reply)) for reply in from_disk} == {("disk", 1)}
    assert [bits(reply) for reply in from_disk] == [bits(reply) for reply in from_ram]


@pytest.mark.parametrize("model", MEMORIES)
def test_state_is_resumed_from_ram_and_disk(serve, engine, model):
    check_resuming(lambda: serve("--kernels", engine, model=MODELS[model]), TOLERANCE[engine])


@pytest.mark.parametrize(
    "flags",
    [("-fa", "off"), ("--swa-full",), ("-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0")],
    ids=["transposed-values", "full-window", "quantised"],
)
@pytest.mark.parametrize("model", ["gemma4", "lfm2-window", "qwen35"])
def test_the_librarys_other_layouts_are_resumed(serve, model, flags):
    check_resuming(lambda: serve("--kernels", "library", *flags, model=MODELS[model]), TOLERANCE["library"])


@pytest.mark.parametrize("model", ["llama", "gemma3", "qwen35"])
def test_state_on_a_vulkan_device_is_resumed(serve, vulkan, model):
    def start():
        server = serve("-ngl", "all", env=vulkan, model=MODELS[model])
        assert "engine: library, as the model is on a GPU, on Vulkan0" in server.log
        assert "slow" not in server.log
        return server

    check_resuming(start, TOLERANCE["library"], lengths=[WINDOW + 20])


@pytest.mark.parametrize("model", ["gemma4", "lfm2-window", "qwen35", "mamba2"])
def test_a_fork_is_pinned(serve, engine, model):
    server = serve("--kernels", engine, model=MODELS[model])
    _, b, c = (server.complete(words(200) + tail * 8) for tail in "!?#")
    assert cache_of(b)["pin_at"] == cached(c) >= 200
    assert (
        largest_difference(c, server.complete(words(200) + "#" * 8, cache_prompt=False)) <= TOLERANCE[engine]
    )


@pytest.mark.parametrize("model", ["llama", "gemma4", "lfm2-window", "granite-hybrid", "mamba2"])
def test_state_is_restored_between_running_requests(serve, engine, model):
    """They start and end at different times, which leaves holes in llama.cpp's pool."""
    server = serve("--kernels", engine, "-c", 768, "-ub", 32, model=MODELS[model])
    prompts = [words(60 + 17 * seed, seed) for seed in range(8)]

    def ask(seed: int, **fields) -> dict:
        return server.complete(prompts[seed], n_predict=4 + 11 * (seed % 3), **fields)

    alone = [ask(seed, cache_prompt=False) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        cold, warm = list(pool.map(ask, range(8))), list(pool.map(ask, range(8)))
    assert all(computed(reply) == 1 for reply in warm)
    assert max(map(largest_difference, cold + warm, alone * 2)) <= TOLERANCE[engine]


@pytest.mark.parametrize("flags", [(), ("--swa-full",)], ids=["ring", "full"])
def test_long_prompts_leave_the_whole_context_free(serve, engine, flags):
    shape = KINDS["gemma4"]
    slim = replace(shape, width=32, heads=1, head_size=32, hidden=32, weights=Weights.F32, context=8192)
    server = serve("--kernels", engine, "-c", 8192, *flags, model=slim)
    for seed in range(2):
        assert server.complete(words(6500, seed))["tokens_predicted"] == 4
    prompt = server.tokenize(words(6500) + words(2000, seed=2), add_special=True)
    whole = server.complete(prompt[:8188], n_predict=-1)
    assert (whole["tokens_predicted"], whole["truncated"]) == (4, True)
    assert cached(whole) >= 6500
    error_of(server.request("POST", "/completion", json={"prompt": prompt[:8192]}), 400)


def test_an_engine_does_not_use_the_others_state(serve):
    def cached_on(engine: str) -> int:
        server = serve("--kernels", engine)
        reply = server.complete([5] * 50)
        server.stop()
        return cached(reply)

    assert [cached_on(engine) for engine in ["exact", "library"] * 2] == [0, 0, 49, 49]


def difference_between_engines(serve_cold, model, lengths: list[int], *flags) -> float:
    exact, library = (serve_cold("--kernels", engine, *flags, model=model) for engine in TOLERANCE)
    assert (exact.get("/props")["exact"], library.get("/props")["exact"]) == (True, False)
    prompts = [exact.tokenize(words(length, seed=length))[-length:] for length in lengths]
    difference = max(
        largest_difference(exact.complete(prompt), library.complete(prompt)) for prompt in prompts
    )
    print(f"The largest difference of a logprob is {difference:.4f}.")
    return difference


def test_the_engines_agree_around_the_window(serve_cold, kind):
    lengths = [1, WINDOW - 2, WINDOW - 1, WINDOW, WINDOW + 1, 2 * WINDOW + 7]
    assert difference_between_engines(serve_cold, MODELS[kind], lengths) <= 0.05


def test_the_engines_agree_across_the_edge_of_a_chunk(serve_cold):
    """llama.cpp's flash attention sums in F16, which is too coarse a reference over 8,192 tokens."""
    slim = replace(LLAMA4, width=32, heads=1, hidden=64, weights=Weights.F32)
    assert difference_between_engines(serve_cold, slim, [8191], "-fa", "off") <= 0.05
