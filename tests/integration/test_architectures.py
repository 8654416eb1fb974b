"""Every architecture runs on the exact engine, with the same bits however its state came to be."""

import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import pytest
import tested_models
from harness import bits, cached, largest_difference, libllama, source, user
from tested_models import GENERATED
from tiny_models import VARIANTS, words

ROOT = Path(__file__).parents[2]
GENERATOR = ROOT.parent / "shared/tools/architectures.py"


@pytest.fixture(scope="session")
def generated(tmp_path_factory) -> Path:
    """The generator asks the program's own llama.cpp which tensors each architecture has."""
    if not GENERATOR.exists():
        pytest.skip(f"{GENERATOR} is absent")
    env = {"LLAMA_LIB": libllama().parent, "LD_LIBRARY_PATH": libllama().parent}
    folder = tmp_path_factory.mktemp("architectures")
    subprocess.run([sys.executable, GENERATOR, folder], env=env, check=True, timeout=300)
    # A newer llama.cpp cannot list the tensors of a few. Those come from the package, and must run too.
    if missing := [name for name in GENERATED if not (folder / f"{name}.gguf").exists()]:
        env = {"LLAMA_LIB": str(ROOT / "build/env/run/lib")}
        subprocess.run([sys.executable, GENERATOR, folder, *missing], env=env, check=True, timeout=300)
    return folder


def tokens(count: int, seed: int) -> list[int]:
    return random.Random(seed).choices(range(260, 500), k=count)


PREFIX = tokens(70, seed=0)  # Longer than a page, a batch and the generated models' windows.
PROMPTS = [PREFIX + tokens(3 + 5 * seed, seed) for seed in range(1, 6)]


def check_same_bits(serve, model) -> None:
    flags = ("-t", 2, "-ub", 48, "--prefix-min-gain", 1)
    server = serve(*flags, model=model)
    assert server.get("/props")["exact"], server.log
    cold = [server.complete(prompt, cache_prompt=False) for prompt in PROMPTS]
    assert bits(server.complete(PREFIX[::-1] + PROMPTS[0][len(PREFIX) :], cache_prompt=False)) != bits(
        cold[0]
    )

    def check(reply: dict, index: int, tier: str, reused: int) -> None:
        assert (source(reply), cached(reply)) == (tier, reused)
        assert bits(reply) == bits(cold[index])

    # A model that resumes only from checkpoints pins the fork when it sees the second branch.
    assert [bits(server.complete(prompt)) for prompt in PROMPTS[:2]] == [bits(reply) for reply in cold[:2]]
    check(server.complete(PROMPTS[0]), 0, "ram", len(PROMPTS[0]) - 1)
    check(server.complete(PROMPTS[2]), 2, "ram", len(PREFIX))
    server.stop()

    server = serve(*flags, model=model)
    check(server.complete(PROMPTS[3]), 3, "disk", len(PREFIX))
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        crowd = pool.map(lambda i: server.complete(PROMPTS[i], cache_prompt=i % 2 == 0), range(len(PROMPTS)))
        assert [bits(reply) for reply in crowd] == [bits(reply) for reply in cold]


def check_agreement(serve_cold, model) -> None:
    # llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine.
    # A whole chunk of the grid rounds otherwise in its flash attention, which one mixture magnifies.
    exact, library = (
        serve_cold("--kernels", *flags, "-t", 1, model=model).complete(PROMPTS[0])
        for flags in (("exact",), ("library", "--prefix-grid", 0))
    )
    difference = largest_difference(exact, library)
    print(f"The largest difference of a logprob is {difference:.4f}.")
    assert difference <= 0.05


# These magnify rounding so much that llama.cpp differs from itself by 0.9 with `-fa off`. They leave the
# scaling of attention's scores to a norm's weights, which are near 1 here, and Gemma 3n adds 22 layers at
# full strength. As generated, we must be about as near to llama.cpp as it is to itself. The usual limit
# holds for a copy in which these norms are smaller.
CHAOTIC = {"gemma3n": r"attn_q_norm|post_\w*norm", "gemma4moe": r"attn_q_norm"}


def check_within_the_librarys_own_spread(serve_cold, model) -> None:
    exact, library, unfused = (
        [server.complete(prompt, n_predict=1) for prompt in PROMPTS]
        for flags in (("exact",), ("library", "-fa", "on"), ("library", "-fa", "off"))
        for server in [serve_cold("--kernels", *flags, "-t", 1, model=model)]
    )
    ours, own = (max(map(largest_difference, library, other)) for other in (exact, unfused))
    print(f"We differ from llama.cpp by {ours:.2f}, and it differs from itself by {own:.2f}.")
    assert ours <= 2 * own


def damped(model: Path, norms: str, copy: Path) -> Path:
    for tensor in gguf.GGUFReader(shutil.copy(model, copy), "r+").tensors:
        if re.search(norms, tensor.name):
            tensor.data[:] *= tensor.data.size**-0.5
    return copy


@pytest.mark.parametrize("name", VARIANTS)
def test_a_model_as_converted_is_exact_and_agrees_with_the_library(serve, serve_cold, name):
    check_same_bits(serve, VARIANTS[name])
    check_agreement(serve_cold, VARIANTS[name])


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_model_is_exact_and_agrees_with_the_library(
    serve, serve_cold, home, generated, tmp_path, name
):
    if name == "glmdsa" and b"ggml_lightning_indexer" in libllama().read_bytes():
        pytest.skip("this llama.cpp makes the model's attention sparse, which the exact engine does not run")
    model = generated / f"{name}.gguf"
    if name.startswith("nemotronh"):  # The generator omits a key that newer builds of llama.cpp require.
        home.env["LLAMA_ARG_OVERRIDE_KV"] = f"{GENERATED[name]}.attention.layer_norm_epsilon=float:1e-5"
    check_same_bits(serve, model)
    if name in CHAOTIC:
        check_within_the_librarys_own_spread(serve_cold, model)
        model = damped(model, CHAOTIC[name], tmp_path / "damped.gguf")
    check_agreement(serve_cold, model)


def test_a_model_with_the_world_vocabulary_chats(serve):
    server = serve(model="rwkv7")
    first = server.chat([user(words(30) + " é\\")])
    assert server.post("/detokenize", tokens=server.tokenize("é\\\t漢"))["content"] == "é\\\t漢"
    again = server.chat([user(words(30) + " é\\")])
    assert cached(again) > 30
    assert bits(again) == bits(first)


def test_the_list_of_generated_models_is_current(generated):
    def architecture(path: Path) -> str:
        return gguf.GGUFReader(path).fields["general.architecture"].contents()

    assert {path.stem: architecture(path) for path in generated.glob("*.gguf")} == GENERATED


def test_the_program_calls_tested_what_these_tests_run():
    code = (ROOT / "src/model/llama/architectures.cpp").read_text()
    names = re.search(r"kTested = [^;]*", code)[0]
    assert re.findall(r'"([^"]+)"', names) == tested_models.architectures()


def test_the_manuals_lists_are_current():
    manual = (ROOT / "docs/models.md").read_text()
    lists = re.split(r"^<!-- scripts/update-docs .*\n\n", manual, flags=re.MULTILINE)[1]
    assert lists == tested_models.manual(), "run scripts/update-docs"
