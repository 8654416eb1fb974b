"""llama.cpp's parameters for a model and its context: what each changes, and whether state outlives it."""

import re
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import tiny_encoders
import tiny_models
from harness import bits, cached, error_of, largest_difference, prompt_length
from tiny_models import KINDS, WIDE, words

PROMPT = words(150)
YARN = ("--rope-scaling", "yarn", "--rope-scale", 4, "--yarn-orig-ctx", 64)
LIBRARY = ("--kernels", "library")


def run_once(serve, *flags, **options) -> dict:
    server = serve(*flags, **options)
    reply = server.complete(PROMPT)
    server.stop()
    return reply


def is_full_hit(reply: dict) -> bool:
    return cached(reply) >= prompt_length(reply) - 1


def status_kib(server, name: str) -> int:
    return int(re.search(rf"{name}:\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def test_each_setting_that_shapes_state_has_a_cache_of_its_own(serve):
    settings = [
        (),
        ("--rope-freq-base", 500),
        ("--rope-freq-scale", 0.5),
        YARN,
        (*YARN, "--yarn-orig-ctx", 512),
        (*YARN, "--yarn-ext-factor", 0.5),
        (*YARN, "--yarn-beta-fast", 2),
        (*YARN, "--yarn-beta-slow", 4),
        ("--yarn-attn-factor", 1.5),
        ("--override-kv", "llama.attention.layer_norm_rms_epsilon=float:0.1"),
        ("-ctk", "q8_0"),
    ]
    replies = [run_once(serve, *flags) for flags in settings]
    assert [cached(reply) for reply in replies] == [0] * len(settings)
    assert len({repr(bits(reply)) for reply in replies}) == len(settings)

    for flags, first in [((), replies[0]), (("--rope_scale", 2), replies[2]), (settings[-2], replies[-2])]:
        again = run_once(serve, *flags)
        assert is_full_hit(again)
        assert bits(again) == bits(first)


def test_settings_that_shape_no_state_keep_the_cache(serve):
    first = run_once(serve, "-t", 1)
    again = run_once(
        serve,
        *("-t", 2, "-tb", 3, "-ub", 32, "-c", 1024, "--no-mmap", "--mlock", "--check-tensors", "--cpu-moe"),
        *("-nkvo", "-sm", "none", "--rope-freq-base", 0, "--yarn-ext-factor", -1),
        *("--override-kv", "tokenizer.ggml.padding_token_id=int:0"),
    )
    assert is_full_hit(again)
    assert bits(again) == bits(first)


def test_both_engines_apply_yarn_alike(serve_cold):
    exact, library, plain = (run_once(serve_cold, *flags) for flags in (YARN, YARN + LIBRARY, LIBRARY))
    assert largest_difference(exact, library) < 0.05
    assert largest_difference(plain, library) > 0.2


def test_an_override_is_as_if_the_file_had_it(serve_cold):
    written = replace(KINDS["llama"], context=777, metadata={"rope.freq_base": 321.0})
    server = serve_cold(
        "--override-kv",
        "llama.rope.freq_base=float:321,llama.context_length=int:777",
        "--override-kv",
        "tokenizer.ggml.add_bos_token=bool:false,tokenizer.chat_template=str:{{ messages[0].content }}!",
    )
    assert server.get("/props")["default_generation_settings"]["n_ctx"] == 777
    assert server.tokenize(PROMPT, add_special=True) == server.tokenize(PROMPT)
    assert server.post("/apply-template", messages=[{"role": "user", "content": "hi"}])["prompt"] == "hi!"
    tokens = server.tokenize(PROMPT)
    assert bits(server.complete(tokens)) == bits(serve_cold(model=written).complete(tokens))


def test_rope_flags_reach_the_embedder(serve, tmp_path):
    def embed(kind, *flags):
        model = tiny_encoders.write(tmp_path / f"{len(kind.metadata)}.gguf", kind)
        server = serve("--embeddings", *flags, model=model)
        reply = server.post("/v1/embeddings", input=PROMPT)
        server.stop()
        return reply["data"][0]["embedding"]

    plain = tiny_encoders.NOMIC
    written = replace(plain, metadata=plain.metadata | {"rope.freq_base": 50.0})
    assert embed(plain, "--rope-freq-base", 50) == embed(written) != embed(plain)


@pytest.mark.parametrize("kv_type", ["f32", "bf16", "q4_1", "iq4_nl", "q5_0", "q5_1"])
def test_other_kv_types_are_cached_on_the_library_engine(serve, kv_type):
    flags = ("-ctk", kv_type, "-ctv", kv_type, "-fa", "on")
    first = run_once(serve, *flags)
    server = serve(*flags)
    assert re.search(rf"engine: library, .*{kv_type}", server.log)
    again = server.complete(PROMPT)
    assert cached(again) == 128  # Whole chunks of the prefix grid.
    assert bits(again) == bits(first)


def test_a_slot_file_names_the_setting_that_differs(serve, tmp_path):
    first = serve("--slot-save-path", tmp_path / "slots", "--rope-freq-base", 500)
    first.complete(PROMPT)
    first.post("/slots/0?action=save", filename="a")
    assert first.post("/slots/0?action=restore", filename="a")["n_restored"] > 150
    second = serve("--slot-save-path", tmp_path / "slots")
    refused = second.request("POST", "/slots/0?action=restore", json={"filename": "a"})
    assert "--rope-freq-base 500" in error_of(refused, 400)["message"]


def test_models_take_turns_on_one_store(serve, tmp_path):
    path = tiny_models.write(tmp_path / "model.gguf", KINDS["llama"])
    first = run_once(serve, model=path)
    assert cached(run_once(serve, model="mistral")) == 0
    again = run_once(serve, model=path)
    assert is_full_hit(again)
    assert bits(again) == bits(first)

    tiny_models.write(path, KINDS["llama"], seed=1)
    assert cached(run_once(serve, model=path)) == 0


def test_the_library_engine_reads_its_file_when_told_not_to_map_it(serve_cold, model_file):
    def is_mapped(server) -> bool:
        return str(model_file()) in Path(f"/proc/{server.process.pid}/maps").read_text()

    mapped, read = serve_cold(*LIBRARY), serve_cold(*LIBRARY, "--no-mmap")
    assert is_mapped(mapped)
    assert not is_mapped(read)
    assert bits(mapped.complete(PROMPT)) == bits(read.complete(PROMPT))


def test_locked_weights_are_held_once(serve, model_file):
    size_kib = model_file(WIDE).stat().st_size // 1024
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 1.2 * 1024 * size_kib:
        pytest.skip("the limit on locked memory is too low")
    assert status_kib(serve(model=WIDE), "VmLck") == 0
    assert 0.9 * size_kib < status_kib(serve("--mlock", model=WIDE), "VmLck") < 1.2 * size_kib


def test_checking_tensors_finds_weights_that_are_not_finite(home, model_file, tmp_path):
    damaged = Path(shutil.copy(model_file(), tmp_path))
    tensors = gguf.GGUFReader(damaged, "r+").tensors
    embeddings = next(tensor.data for tensor in tensors if tensor.name == "token_embd.weight")
    embeddings[-1, 0] = np.nan
    embeddings.flush()
    result = home.run("serve", "--port", 0, "-m", damaged, "--check-tensors")
    assert result.returncode == 2
    assert "is damaged" in result.stderr.splitlines()[-1]  # llama.cpp prints a line of its own before it.
