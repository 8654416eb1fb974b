"""On the llama.cpp engine, a request that runs alone gets a cold run's bits, whatever it reuses."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Weights
from harness import bits, cached, largest_difference, reason, source
from tiny_models import KINDS, words
from tiny_projectors import VISIONS, encodes, picture, showing

GRID = 128

# With this batch a window's ring has 256 cells, so these prompts go round it more than once.
LIBRARY = ("--kernels", "library", "-ub", GRID, "--prefix-grid", 64, "-t", 1, "--metrics")
MODELS = ["llama", "qwen3-moe", "deepseek2", "gemma4", "gpt-oss", "lfm2-window", "qwen35", "mamba2"]


class Trials:
    """Servers with a cache, and one without that says what they should answer."""

    def __init__(self, serve, serve_cold, folder, *flags, **options):
        stores = (folder / f"store-{number}" for number in itertools.count())
        self.start = lambda store=None: serve(
            *flags, "--slot-save-path", folder, "--store", store or next(stores), **options
        )
        self.store = next(stores)
        self.server = self.start(self.store)
        self.cold = serve_cold(*flags, **options)
        self.differing: set[str] = set()

    def tokens(self, count: int, seed: int) -> list[int]:
        return [300 + seed, *self.server.tokenize(words(count, seed))[: count - 1]]

    def ask(self, trial: str, prompt: list[int], **fields) -> dict:
        reply, cold = self.server.complete(prompt, **fields), self.cold.complete(prompt, **fields)
        assert cached(cold) == 0
        if bits(reply) != bits(cold):
            self.differing.add(trial)
        return reply

    def run(self, grid: int) -> dict[str, int]:
        """Returns what each trial reused. Without a grid, each leaves one token to compute."""
        reused = {}
        first = self.tokens(2 * grid + 30, seed=1)
        self.server.complete(first, n_predict=0)
        reused["repeat"] = cached(self.ask("repeat", first))

        # The first prompt to leave in mid-chunk makes a pin. Its next turn has pages of both prompts.
        fork = first[: grid + grid * 3 // 4] + self.tokens(grid, seed=2)
        self.ask("fork", fork)
        reused["fork"] = cached(self.ask("fork", [*fork[: grid + grid * 3 // 4], 7]))
        reused["after-fork"] = cached(self.ask("after-fork", [*fork, 8]))

        turn = first + self.ask("answer", first, n_predict=2 * grid)["tokens"]
        self.server.wait_for_idle_prefills()
        reused["answer"] = cached(self.ask("answer", turn))

        self.server.post("/slots/0?action=save", filename="turn.bin")
        self.server.stop()
        self.server = self.start(self.store)
        restarted = self.ask("restart", turn)
        assert source(restarted) == "disk"
        reused["restart"] = cached(restarted)

        self.server.stop()
        self.server = self.start()
        self.server.post("/slots/0?action=restore", filename="turn.bin")
        reused["slot"] = cached(self.ask("slot", turn))
        return reused


def whole_chunks(grid: int) -> dict[str, int]:
    chunks = {"repeat": 2, "fork": 1, "after-fork": 2, "answer": 4, "restart": 4, "slot": 4}
    return {trial: count * grid for trial, count in chunks.items()}


@pytest.fixture
def trials(serve, serve_cold, tmp_path):
    return lambda *flags, **options: Trials(serve, serve_cold, tmp_path, *flags, **options)


@pytest.mark.parametrize("model", MODELS)
def test_cached_equals_cold_on_the_grid(trials, model):
    on = trials(*LIBRARY, "--prefix-grid", GRID, "--prefix-min-gain", 0, model=model)
    assert on.run(GRID) == whole_chunks(GRID)
    assert not on.differing


@pytest.mark.parametrize("model", ["llama", "qwen3-moe", "gemma4", "qwen35"])
def test_without_the_grid_reuse_is_to_the_token_and_rounds_differently(trials, model):
    off = trials(*LIBRARY, "--prefix-grid", 0, "--prefix-min-gain", 0, model=model)
    assert off.run(GRID)["repeat"] == 2 * GRID + 29
    assert off.differing == {"repeat", "fork", "after-fork", "answer", "restart", "slot"}


@pytest.mark.parametrize(
    ("grid", "flags"),
    [(48, ("-ub", 16)), (100, ("-fa", "off")), (64, ("--swa-full",)), (96, ("-ctk", "q8_0", "-ctv", "q8_0"))],
    ids=["above-the-batch", "transposed-values", "full-window", "quantised"],
)
def test_any_grid_holds_in_any_layout(trials, grid, flags):
    on = trials(*LIBRARY, "--prefix-grid", grid, "--prefix-min-gain", 0, *flags, model="lfm2-window")
    assert on.run(grid) == whole_chunks(grid)
    assert not on.differing


@pytest.mark.parametrize("model", ["llama", "qwen3-moe", "gemma3", "qwen35"])
def test_the_grid_holds_on_a_vulkan_device(trials, vulkan, model):
    small = replace(KINDS[model], weights=Weights.F32)
    flags = ("-ngl", "all", "-ub", 64, "-t", 1, "--metrics", "--prefix-min-gain", 0)
    on = trials(*flags, env=vulkan, model=small)
    assert on.server.get("/props")["prefix_grid"] == 64
    assert on.run(64) == whole_chunks(64)
    assert not on.differing

    off = trials(*flags, "--prefix-grid", 0, env=vulkan, model=small)
    prompt = off.tokens(100, seed=3)
    off.server.complete(prompt, n_predict=0)
    assert cached(off.ask("repeat", prompt)) == 99
    assert off.differing


@pytest.mark.parametrize("model", ["llama", "gemma4", "qwen35"])
def test_state_that_a_crowd_stored_gives_the_cold_answer(trials, model):
    on = trials(*LIBRARY, "-c", 2048, model=model)
    shared = on.tokens(150, seed=0)
    prompts = [shared + on.tokens(60 + 70 * seed, seed) for seed in range(1, 8)]
    with ThreadPoolExecutor(len(prompts)) as pool:
        crowd = list(pool.map(lambda prompt: on.server.complete(prompt, n_predict=70), prompts))
    for prompt, in_crowd in zip(prompts, crowd, strict=True):
        alone = on.ask("alone", prompt)
        assert cached(alone) == (len(prompt) - 1) // 64 * 64
        assert bits(in_crowd)[0] == bits(alone)[0]
    assert not on.differing


@pytest.mark.parametrize("model", ["llama", "gemma4", "lfm2-window", "qwen35"])
def test_speculation_proposes_and_rounds_as_in_a_cold_run(trials, model_file, model):
    on = trials(*LIBRARY, "-md", model_file(replace(KINDS[model], weights=Weights.Q4_0)), model=model)
    prompt = on.tokens(230, seed=1)
    for reused in (0, 192):
        reply = on.ask("draft", prompt, n_predict=60)
        assert cached(reply) == reused
        assert 0 < reply["timings"]["draft_n_accepted"] < reply["timings"]["draft_n"]
    assert not on.differing


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("image_first", [False, True], ids=["text-first", "image-first"])
def test_a_chunk_that_an_image_cuts_short_shares_pages_with_a_whole_one(serve_vision, vision, image_first):
    server = serve_vision(*LIBRARY, "--prefix-grid", GRID, vision=vision)
    start = words(70)
    prompts = [start + words(100, seed=1), showing(start, picture(1), words(20, seed=2))]
    for prompt in reversed(prompts) if image_first else prompts:
        server.complete(prompt)
    server.complete(words(300, seed=3), id_slot=0)
    tiles = encodes(server)
    replies = [server.complete(prompt) for prompt in prompts]
    assert encodes(server) == tiles
    for prompt, reply in zip(prompts, replies, strict=True):
        assert cached(reply) > 70
        assert bits(reply) == bits(server.complete(prompt, cache_prompt=False))


def test_props_says_which_promise_holds(serve):
    def promise(*flags) -> tuple:
        props = serve(*flags).get("/props")
        return props["exact"], props["promise"], props["prefix_grid"]

    assert promise() == (True, "batch_invariant", 0)
    assert promise("--kernels", "library") == (False, "cached_equals_cold", 128)
    assert promise("--kernels", "library", "--prefix-grid", 0) == (False, "none", 0)


def test_state_is_not_reused_on_another_grid(serve):
    def cached_on(grid: int) -> int:
        server = serve(*LIBRARY, "--prefix-grid", grid)
        reply = server.complete([5] * 150)
        server.stop()
        return cached(reply)

    assert [cached_on(grid) for grid in (64, 128, 0, 64, 128, 0)] == [0, 0, 0, 128, 128, 149]


def test_less_than_a_chunk_is_a_miss_with_its_own_reason(serve):
    server = serve(*LIBRARY)
    prompts = [[5] * 40, [5] * 40, [6] * 100, [6] * 100, [6] * 40 + [7] * 60]
    reasons = [reason(server.complete(prompt)) for prompt in prompts]
    assert reasons == ["below_grid", "below_grid", "never_seen", "hit", "below_grid"]


def test_every_stream_has_the_long_rope_factors_of_the_whole_context(serve_cold):
    model = replace(KINDS["phi3-longrope"], weights=Weights.F32)
    library, exact = (serve_cold(*flags, "-c", 2048, model=model) for flags in (LIBRARY, ()))
    short = serve_cold("-c", 1024, model=model)
    assert largest_difference(library.complete(words(90)), exact.complete(words(90))) < 0.05
    assert largest_difference(library.complete(words(90)), short.complete(words(90))) > 0.1
