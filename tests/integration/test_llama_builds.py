"""Naming another llama.cpp, and what only its later builds do."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_models
from gguf import GGMLQuantizationType as Weights
from harness import TIMEOUT_S, bits, cached, largest_difference, libllama, only_error, source
from tiny_models import KINDS, LLAMA4, words

ROOT = Path(__file__).parents[2]
TOOLS = ROOT.parent / "shared/tools"

# llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine.
ONE_THREAD = ("-t", 1)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ([], "has no include/mtmd.h"),
        (["include/mtmd.h", "include/llama.h", "lib/libllama().a"], "has no lib/libggml-base.so"),
        (
            ["include/mtmd.h", "include/llama.h"]
            + [f"lib64/lib{name}.so" for name in ("ggml-base", "ggml", "mtmd", "llama")],
            "is too old",
        ),
    ],
    ids=["empty", "static", "old"],
)
def test_a_wrong_prefix_is_refused_with_the_reason(tmp_path, files, complaint):
    environment = ROOT / "build/env/run"
    if not environment.exists():
        pytest.skip("the program under test was not built by this checkout's scripts")
    for file in files:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    command = [environment / "bin/cmake", f"-DREPRISE_LLAMA_PREFIX={tmp_path}"]
    command += [f"-DCMAKE_PREFIX_PATH={environment}", "-P", ROOT / "cmake/Llama.cmake"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert result.returncode != 0
    assert complaint in " ".join(result.stderr.split())


def test_an_unknown_architecture_is_not_called_damaged(home, model_file):
    model = model_file(replace(KINDS["llama"], architecture="vicuna9"))
    message = only_error(home.run("serve", "--port", 0, "-m", model), 4)
    assert "REPRISE_LLAMA_PREFIX" in message
    assert "damaged" not in message


def test_a_suppressed_token_is_never_sampled(serve, tmp_path, monkeypatch):
    if b"llama_vocab_get_suppress_tokens" not in libllama().read_bytes():
        pytest.skip("this llama.cpp does not read suppressed tokens")
    [(best, top)] = bits(serve().complete(words(20), n_predict=1))
    add_vocabulary = tiny_models.add_vocabulary

    def add_suppressed(writer, kind):
        writer.add_array("tokenizer.ggml.suppress_tokens", [best])
        return add_vocabulary(writer, kind)

    monkeypatch.setattr(tiny_models, "add_vocabulary", add_suppressed)
    server = serve(model=tiny_models.write(tmp_path / "suppressing.gguf", KINDS["llama"]))
    assert server.complete(words(20), n_predict=1)["tokens"] == [top[1][0]]


def test_the_library_resumes_past_the_edge_of_a_chunk(serve):
    """llama.cpp drops the cells of earlier chunks, though they are within a window's length."""
    slim = replace(LLAMA4, width=32, heads=1, hidden=64, weights=Weights.F32)
    # Its flash attention sums in F16, which is too coarse over this many tokens.
    server = serve(
        "--kernels", "library", "--prefix-grid", 64, "-c", 9216, "-fa", "off", *ONE_THREAD, model=slim
    )
    prompt = server.tokenize(words(8500))
    cold = server.complete(prompt, cache_prompt=False)
    server.complete(prompt[:8300], n_predict=0)
    warm = server.complete(prompt)
    assert cached(warm) == 8256
    assert bits(warm) == bits(cold)


INDEXER = {
    "attention.indexer.head_count": 2,
    "attention.indexer.key_length": 64,
    "attention.indexer.top_k": 16,
}
BLOCKS = {
    "attention.indexer.block_size": 8,
    "attention.indexer.local_blocks": 1,
    "attention.indexer.top_k": 2,
}
SPARSE = {
    "deepseek32": f"MOE | SH | MLA | {INDEXER}",
    "glm-dsa": f"MOE | SH | MLA | {INDEXER}",
    "minimax-m3": f"MOE | SH | {INDEXER | BLOCKS}",
}


@pytest.mark.parametrize("architecture", SPARSE)
def test_sparse_attention_is_run_and_resumed_with_its_indexer(serve, tmp_path, architecture):
    if b"llama_kv_cache_msa" not in libllama().read_bytes() or not TOOLS.exists():
        pytest.skip(f"it takes a llama.cpp with sparse attention, and {TOOLS}")
    make = f"from architectures import *; make('m', {architecture!r}, {SPARSE[architecture]}, '', 'index')"
    env = {"LLAMA_LIB": libllama().parent, "LD_LIBRARY_PATH": libllama().parent, "PYTHONPATH": TOOLS}
    subprocess.run([sys.executable, "-Bc", make], cwd=tmp_path, env=env, check=True, timeout=TIMEOUT_S)

    # Which tokens an indexer picks among equals depends on the batch, so every run has the same batches.
    def start(*flags):
        return serve("-ub", 20, "-c", 512, *ONE_THREAD, *flags, model=tmp_path / "m.gguf")

    prompt = [260 + 7 * i % 240 for i in range(160)]
    server = start()
    cold = server.complete(prompt, cache_prompt=False)
    server.complete(prompt[:140], n_predict=0)
    server.stop()
    warm = start().complete(prompt)
    assert (source(warm), cached(warm), bits(warm)) == ("disk", 140, bits(cold))
    dense = start("--override-kv", f"{architecture}.attention.indexer.top_k=int:256").complete(prompt)
    assert largest_difference(dense, cold) > 0.05
