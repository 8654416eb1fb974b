"""Which engine runs, what start-up says about it, and what it refuses."""

import re
from dataclasses import replace

import pytest
from harness import libllama, only_error
from tiny_models import KINDS

NO_DEVICES = {"GGML_VK_VISIBLE_DEVICES": " ", "CUDA_VISIBLE_DEVICES": ""}
VULKAN = {"GGML_VK_VISIBLE_DEVICES": "0"}


def engine_line(server) -> str:
    (line,) = re.findall(r"engine: (.*)", server.log)
    assert line.startswith(server.get("/props")["engine"])
    return line


def idle_flags(server) -> set[str]:
    return set(re.findall(r"warning: (--\S+).* has no effect, as \S", server.log))


@pytest.mark.parametrize("flags", [(), ("-ngl", "auto"), ("-ngl", 0), ("-dev", "none")])
def test_the_exact_engine_runs_on_the_cpu(serve, flags):
    server = serve(*flags, env=NO_DEVICES)
    assert engine_line(server).startswith("exact, as the model is on the CPU")
    assert "warning" not in server.log


def test_the_packages_cpu_kernels_are_said_to_be_slow(serve):
    server = serve(env=NO_DEVICES | {"LLAMA_ARG_KERNELS": "library"})
    assert engine_line(server) == "library, as --kernels asks, on the CPU"
    warning = "warning: 2 layers run on the library's CPU kernels, which are slow"
    assert (warning in server.log) == libllama().match("env/run/lib/*")


def test_a_cache_that_the_exact_engine_cannot_run_takes_the_library(serve, home, model_file):
    assert re.match(r"library, as .*llama.*type f32", engine_line(serve("-ctk", "f32", env=NO_DEVICES)))
    result = home.run("serve", "--port", 0, "-m", model_file(), "-ctk", "f32", "--kernels", "exact")
    assert re.search(r"f32.*use --kernels library", only_error(result, 4))


def test_an_unknown_architecture_is_refused_by_name(home, model_file):
    model = model_file(replace(KINDS["llama"], architecture="vicuna9"))
    assert 'architecture "vicuna9"' in only_error(home.run("serve", "--port", 0, "-m", model), 4)


def test_an_unknown_device_is_refused_with_those_that_exist(serve, home, model_file):
    result = home.run("serve", "--port", 0, "-m", model_file(), "-dev", "Abacus0", env=VULKAN)
    message = only_error(result, 2)
    assert re.search(r'no device "Abacus0".*none \(the CPU\)', message)
    if "Vulkan0" not in message:
        pytest.skip("no Vulkan device: install mesa-vulkan-drivers")

    in_part = serve("-dev", "Vulkan0", "-ngl", 2, env=VULKAN)
    assert re.fullmatch(r"library, .* on Vulkan0 .*, with 1 layers? on the CPU", engine_line(in_part))
    assert "the CPU's share runs on Reprise's kernels" in in_part.log
    assert "slow" not in in_part.log
    refused = serve("-dev", "Vulkan0", "--kernels", "exact", env=VULKAN)
    assert engine_line(refused).startswith("exact")
    assert idle_flags(refused) == {"--device"}


def test_quantised_values_need_the_librarys_flash_attention(home, model_file):
    flags = ("--kernels", "library", "-fa", "off", "-ctv", "q8_0")
    assert "-ctv" in only_error(home.run("serve", "--port", 0, "-m", model_file(), *flags), 2)


PLACING = "--checkpoint-min-step 600 --prefix-pin --prefix-min-gain 9 --prefix-slots 3"
PLACING_FLAGS = "--checkpoint-min-step --prefix-pin --prefix-min-gain --prefix-slots"


@pytest.mark.parametrize(
    ("model", "flags", "idle"),
    [
        ("gemma3", f"{PLACING} --ctx-checkpoints 8 -fa on -ctk q8_0 -ctv q4_0", ""),
        ("gemma3", "--kernels library -fa off --swa-full", ""),
        ("gemma3", "-fa off --swa-full -ngl 99", "--flash-attn --swa-full --n-gpu-layers"),
        ("gemma3", "--no-prefix-pin --prefix-min-gain 9", "--prefix-min-gain"),
        ("gemma3", "--checkpoint-min-step 8", "--checkpoint-min-step"),
        ("gemma3", f"{PLACING} --ctx-checkpoints 0", PLACING_FLAGS),
        ("gemma3", f"{PLACING} --cache-ram 0 --cache-disk 0", PLACING_FLAGS),
        ("gemma3", "--prefix-slots 0 --cache-ram 9 --prefix-pin", "--cache-ram --prefix-pin"),
        ("llama", f"{PLACING} --ctx-checkpoints 8", f"{PLACING_FLAGS} --ctx-checkpoints"),
        ("llama", "--kernels library --swa-full", "--swa-full"),
        ("mamba2", "-ctk q8_0 -ctv q8_0 -fa on", "--cache-type-k --cache-type-v --flash-attn"),
    ],
)
def test_flags_that_have_no_effect_are_reported(serve, model, flags, idle):
    assert idle_flags(serve(*flags.split(), model=model, env=NO_DEVICES)) == set(idle.split())
