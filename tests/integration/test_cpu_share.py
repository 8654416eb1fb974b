"""What llama.cpp leaves to the CPU runs on Reprise's kernels. Mesa's driver stands in for a GPU."""

from dataclasses import replace

import gguf
import numpy as np
import pytest
import tiny_adapters
from gguf import GGMLQuantizationType as Weights
from harness import bits, largest_difference, size_of
from test_packed_weights import ROOMY, is_mapped, packed_files
from test_self_check import UNTESTED, changed
from tiny_models import KINDS, words

OURS = "the CPU's share runs on Reprise's kernels"
MODELS = {name: replace(kind, weights=Weights.F32) for name, kind in KINDS.items()}

# llama.cpp sends the CPU's weights to the GPU for a large batch, by default of 32 tokens. Mesa is very slow
# on more than 8, so these tests lower that limit to between their two prompts.
SHORT, LONG = [300, 301, 302], list(range(310, 318))
OFFLOAD_FROM = {"GGML_OP_OFFLOAD_MIN_BATCH": "6"}

# A split with little for Mesa to do, as its matmuls are very slow.
LAST_NORM_ON_GPU = ("-ngl", 1, "-ot", r"^output\.weight=CPU", "--no-op-offload")


@pytest.fixture
def serve_split(serve_cold, vulkan):
    env = vulkan | OFFLOAD_FROM
    return lambda *flags, **options: serve_cold("-ngl", "all", "-t", 1, *flags, env=env, **options)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("llama", "-ngl 2"),
        ("llama", "-ot ffn_up|output.weight=CPU --no-op-offload"),
        ("llama", "-nkvo -fa off"),
        ("qwen3-moe", "--cpu-moe"),
        ("qwen35", "-ngl 1 -ctk q8_0 -ctv q8_0 --no-op-offload"),
    ],
)
def test_a_split_model_agrees_with_the_exact_engine(serve_split, serve_cold, model, flags):
    exact = serve_cold(*flags.split(), "--kernels", "exact", model=MODELS[model])
    split = serve_split(*flags.split(), model=MODELS[model])
    short = split.complete(SHORT)
    assert largest_difference(short, exact.complete(SHORT)) <= 0.05
    assert largest_difference(split.complete(LONG), exact.complete(LONG)) <= 0.05
    assert bits(split.complete(SHORT, cache_prompt=False)) == bits(short)

    library = serve_split(*flags.split(), "--kernels", "library", model=MODELS[model])
    assert bits(library.complete(SHORT)) != bits(short)
    assert (OURS in split.log, OURS in library.log) == (True, False)
    assert ("slow" in split.log, split.get("/props")["exact"]) == (False, False)


def test_only_the_cpus_weights_are_packed(serve_split, home, model_file):
    def packed_bytes(*flags) -> int:
        serve_split("--store", home.store, *ROOMY, *flags, model=MODELS["qwen3-moe"]).stop()
        return size_of(packed_files(home))

    tensors = gguf.GGUFReader(model_file(MODELS["qwen3-moe"])).tensors
    experts = sum(t.n_bytes for t in tensors if t.name.startswith("blk.0.") and "_exps" in t.name)
    assert packed_bytes() == 0
    assert experts <= packed_bytes("-ncmoe", 1) < experts + 100


def test_experts_are_packed_out_of_the_mapping_even_without_mmap(serve_split, model_file):
    """Otherwise the process's own memory would hold them twice."""
    model = model_file(MODELS["qwen3-moe"])
    flag_sets = [("--cpu-moe",), ("--cpu-moe", "--kernels", "library"), ()]
    mapped = [is_mapped(serve_split("--no-mmap", *flags, model=model), model) for flags in flag_sets]
    assert mapped == [True, False, False]


def test_adapters_embeddings_and_a_draft_model_are_split_too(serve_split, serve_cold, model_file, tmp_path):
    model = model_file(MODELS["llama"])
    lora = tiny_adapters.write_lora(tmp_path / "lora.gguf", model)
    flags = ("--lora", lora, "--embeddings", "--pooling", "mean")
    exact = serve_cold(*flags, model=model)
    split = serve_split(*flags, *LAST_NORM_ON_GPU, "-md", model, "-ngld", 1, model=model)
    library = serve_split(*flags, *LAST_NORM_ON_GPU, "--kernels", "library", model=model)
    assert split.log.count(OURS) == 2

    reply = split.complete(SHORT)
    assert largest_difference(reply, exact.complete(SHORT)) <= 0.05
    assert largest_difference(reply, exact.complete(SHORT, lora=[{"id": 0, "scale": 0}])) > 0.05

    # The longer text needs a new context.
    for text in (SHORT, words(262), SHORT):
        ours, expected, theirs = (
            server.post("/v1/embeddings", input=text)["data"][0]["embedding"]
            for server in (split, exact, library)
        )
        assert np.allclose(ours, expected, atol=2e-3)
        assert ours != theirs


def test_a_type_of_cache_that_our_pages_lack_still_gets_our_kernels(serve_cold):
    ours, library = (serve_cold("-t", 1, "-ctk", "bf16", *flags) for flags in ((), ("--kernels", "library")))
    assert OURS in ours.log
    assert 0 < largest_difference(ours.complete(words(70)), library.complete(words(70))) <= 0.05


def test_our_kernels_give_way_if_they_fail_the_self_check(serve_cold):
    flags = ("-t", 1, "-ctk", "bf16")
    assert OURS in serve_cold(*flags, model=UNTESTED).log
    refused, library = (
        serve_cold(*flags, *more, model=UNTESTED, env=changed("rope"))
        for more in ((), ("--kernels", "library"))
    )
    assert "ours did not pass the self-check" in refused.log
    assert bits(refused.complete(words(70))) == bits(library.complete(words(70)))
