"""--fit, on Mesa's Vulkan driver, which small_gpu.cpp makes look like graphics cards of any size."""

import re
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Weights
from harness import BINARY, bits, cached, error_of, largest_difference, only_error, source, wait_until
from tiny_models import KINDS

MIB = 1 << 20
SMALL = replace(KINDS["llama"], weights=Weights.F32)
# 64 KiB of KV for each token, and so 8 GiB at its own context.
LONG = replace(SMALL, layers=32, width=64, hidden=64, heads=16, kv_heads=16, context=131072)
# Each layer has 3 MiB of experts.
EXPERTS = replace(
    KINDS["qwen3-moe"],
    weights=Weights.F32,
    layers=8,
    hidden=512,
    context=256,
    metadata=KINDS["qwen3-moe"].metadata | {"expert_feed_forward_length": 512},
)
# With these, a card of a few MiB will do, and each layer of LONG takes 8 MiB at the least context.
FRUGAL = ("--fit-target", 0, "-ub", 16)
PROMPT = [*range(300, 333)]  # Two chunks of 16, and one token.


class Cards:
    def __init__(self, peak_file, vulkan: dict[str, str]):
        self.peak_file = peak_file
        self.vulkan = vulkan

    def __call__(self, *free_mib: int, real: int | None = None) -> dict[str, str]:
        """The environment in which cards report so much free memory. One may have only `real` MiB."""
        env = self.vulkan | {
            "LD_PRELOAD": str(BINARY.parent / "libsmall_gpu.so"),
            "GGML_VK_VISIBLE_DEVICES": ",".join("0" for _ in free_mib),
            "LLAMA_ARG_THREADS": "1",
            "GPU_FREE_MIB": ",".join(map(str, free_mib)),
            "GPU_PEAK_FILE": str(self.peak_file),
        }
        return env if real is None else env | {"GPU_REAL_MIB": str(real)}

    def peaks(self) -> list[int]:
        """The most MiB that each card has held in the last server."""
        return [int(mib) for mib in self.peak_file.read_text().split()]


@pytest.fixture
def cards(tmp_path, vulkan) -> Cards:
    if not (BINARY.parent / "libsmall_gpu.so").exists():
        pytest.skip("libsmall_gpu.so is built with the unit tests")
    return Cards(tmp_path / "peaks", vulkan)


def fit_of(server) -> str:
    [line] = re.findall(r"fit: (.*)", server.log)
    return line


def number(server, pattern: str) -> int:
    return int(re.search(pattern, fit_of(server))[1])


def layers_of(server) -> int:
    return number(server, r"(\d+) of \d+ layers")


def context_of(server) -> int:
    return server.get("/props")["default_generation_settings"]["n_ctx"]


def test_a_model_with_8_gib_of_kv_starts_on_2_gib_with_no_flags(serve, serve_cold, cards):
    assert LONG.kv_bytes_per_token * LONG.context == 8192 * MIB
    server = serve(env=cards(2048), model=LONG)
    assert "engine: library, as the model is on a GPU" in server.log
    assert layers_of(server) == 33
    assert 14336 <= context_of(server) == number(server, r"context of (\d+)") < 16384
    assert largest_difference(server.complete([5]), serve_cold(model=LONG).complete([5])) <= 0.05
    assert 960 <= cards.peaks()[0] <= 1024
    too_long = server.request("POST", "/completion", json={"prompt": [5] * 16384})
    assert "raise -c" in error_of(too_long, 400)["message"]


def test_with_fit_off_the_same_model_is_refused(home, model_file, cards):
    result = home.run("serve", "--port", 0, "-m", model_file(LONG), "--fit", "off", env=cards(256))
    assert result.returncode != 0
    assert "not enough memory" in result.stderr


def test_a_failed_allocation_shrinks_the_context_then_the_layers_and_then_takes_the_cpu(serve, cards):
    def start(real: int):
        server = serve(*FRUGAL, env=cards(512, real=real), model=LONG)
        assert "trying a smaller fit" in server.log
        return server

    shorter, fewer, none = map(start, (400, 200, 2))
    assert layers_of(shorter) == 33
    assert 4096 <= context_of(shorter) < 400 * 16
    assert 8 <= layers_of(fewer) < 25
    assert (none.get("/props")["exact"], context_of(none)) == (True, LONG.context)


def test_explicit_flags_win_and_the_rest_is_fitted_around_them(serve, home, model_file, cards):
    def start(*flags):
        server = serve(*FRUGAL, *flags, env=cards(160), model=LONG)
        found = layers_of(server), context_of(server)
        server.stop()
        assert 128 <= cards.peaks()[0] <= 160
        return found

    assert start("-c", 8192) == (10, 8192)
    assert start("-ngl", 19)[0] == 19
    assert start("--fit-ctx", 1024)[0] == 33
    flags = ("-m", model_file(LONG), *FRUGAL, "-ngl", "all", "-c", 8192)
    refused = home.run("serve", "--port", 0, *flags, env=cards(160))
    assert refused.returncode != 0
    assert "lower -c or -ngl" in refused.stderr


def test_experts_leave_the_gpu_before_layers_do(serve, serve_cold, cards):
    server = serve(*FRUGAL, env=cards(20), model=EXPERTS)
    assert layers_of(server) == 9
    assert 2 <= number(server, r"the experts of (\d+)") <= 5
    # One token needs no further shaders, which are slow to compile for experts.
    assert largest_difference(server.complete([5]), serve_cold(model=EXPERTS).complete([5])) <= 0.05
    assert 15 <= cards.peaks()[0] <= 20
    fixed = serve(*FRUGAL, "--n-cpu-moe", 1, env=cards(20), model=EXPERTS)
    assert layers_of(fixed) < 9


def test_several_gpus_are_filled_each_to_its_own_target(serve, cards):
    server = serve("-ub", 16, "--fit-target", "100,0", env=cards(220, 240), model=LONG)
    assert layers_of(server) == 33
    first, second = cards.peaks()
    assert 100 <= first <= 120
    assert 210 <= second <= 240


@pytest.mark.parametrize("companion", ["draft", "embedder"])
def test_a_second_context_is_counted(serve, model_file, cards, companion):
    """Alone, the model would get 4,096 tokens. A copy of its KV cache leaves it half of that."""
    flags = ("-md", model_file(LONG)) if companion == "draft" else ("--embeddings",)
    server = serve(*FRUGAL, "--fit-ctx", 256, *flags, env=cards(300), model=LONG)
    assert context_of(server) == 2048
    assert server.log.count("on Vulkan0 (llvmpipe") == 2
    assert "trying a smaller fit" not in server.log


def test_a_restart_with_other_free_memory_or_another_context_keeps_the_cache(serve, home, cards):
    def run(free: int, *flags):
        server = serve("-ub", 16, "--fit-target", 64, *flags, env=cards(free), model=LONG)
        reply = server.complete(PROMPT)
        server.stop()
        return layers_of(server), reply

    layers, cold = run(224)
    for free, flags in [(212, ()), (240, ()), (224, ("-c", 3584))]:
        kept, warm = run(free, *flags)
        assert (kept, source(warm)) == (layers, "disk")
        assert bits(warm) == bits(cold)
    for record in (home.store / "placements").iterdir():
        record.write_text("4096 99 0 -1")
    fewer, other = run(212)
    assert fewer < layers
    assert cached(other) == 0


def test_a_model_that_wakes_is_fitted_as_before(serve, cards):
    server = serve(*FRUGAL, "--sleep-idle-seconds", 1, env=cards(160), model=LONG)
    first = server.complete(PROMPT)
    sleeps = server.log.count("asleep")
    wait_until(lambda: server.log.count("asleep") > sleeps, "the model sleeps")
    again = server.complete(PROMPT)
    assert source(again) == "disk"
    assert bits(again) == bits(first)
    before, *after = re.findall(r"fit: .*", server.log)
    assert set(after) == {before}


def test_spare_memory_serves_the_other_slots_but_no_sequence_outgrows_its_training(serve, cards):
    server = serve(env=cards(2048), model=SMALL)
    assert (number(server, r"context of (\d+)"), context_of(server)) == (4 * SMALL.context, SMALL.context)


def test_an_unused_gpu_gets_a_line_that_says_how_to_use_it(serve, cards):
    full = serve(env=cards(900), model=SMALL)
    assert full.get("/props")["exact"]
    assert re.search(r"Vulkan0, which has 900 MiB free.*--fit-target.*-ngl", fit_of(full))
    assert layers_of(serve("-ngl", 2, env=cards(900), model=SMALL)) == 2

    integrated = cards(2048) | {"GPU_INTEGRATED": "1"}
    unused = serve(env=integrated, model=SMALL)
    assert unused.get("/props")["exact"]
    assert re.search(r"integrated GPU.*-dev Vulkan0", unused.log)
    assert layers_of(serve("-dev", "Vulkan0", env=integrated, model=SMALL)) == 3


def test_a_variable_that_chooses_kernels_is_in_the_cache_key(serve, cards):
    def cached_with(env: dict[str, str]) -> int:
        server = serve(*FRUGAL, env=cards(64) | env, model=SMALL)
        reply = server.complete(PROMPT)
        server.stop()
        return cached(reply)

    assert [cached_with(env) > 0 for env in [{}, {"GGML_VK_DISABLE_FUSION": "1"}, {}]] == [False, False, True]


@pytest.mark.parametrize("flag", [("--fit", "maybe"), ("-fitt", "1,x"), ("-fitt", -1), ("-fitc", "big")])
def test_a_bad_value_is_refused(home, model_file, flag):
    assert "must be" in only_error(home.run("serve", "--port", 0, "-m", model_file(), *flag), 2)


def test_a_back_end_that_cannot_be_loaded_is_reported(serve, tmp_path):
    server = serve(env={"GGML_BACKEND_PATH": str(tmp_path / "libggml-absent.so")})
    assert re.search(r"GGML_BACKEND_PATH names no back end.*libggml-absent", server.log)
