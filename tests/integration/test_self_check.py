"""The check that runs once on an untested architecture or llama.cpp, and what follows if it fails."""

import re
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Weights
from harness import BINARY, bits, cached, largest_difference
from tiny_models import KINDS, words

# It has Llama's tensors, under a name that no other test uses.
UNTESTED = replace(KINDS["llama"], architecture="internlm2")
CHAOTIC = replace(
    KINDS["llama"],
    architecture="granitemoe",
    weights=Weights.Q4_0,
    layers=8,
    metadata={"attention.scale": 2.0, "logit_scale": 1.0},
)
RAN = "self-check: internlm2 models are untested"


@pytest.fixture
def home(home):
    """llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine."""
    home.env["LLAMA_ARG_THREADS"] = "1"
    return home


def changed(what: str) -> dict[str, str]:
    """The environment for a llama.cpp with one of the changes in changed_llama.cpp."""
    library = BINARY.parent / f"libchanged_{what}.so"
    if not library.exists():
        pytest.skip(f"{library.name} is built with the unit tests")
    return {"LD_PRELOAD": str(library)}


def engine_of(server) -> str:
    return server.get("/props")["engine"]


def check_resumes(server) -> None:
    prefix = server.tokenize(words(128))[:128]  # Whole chunks of the prefix grid.
    server.complete(prefix, n_predict=0)
    warm = server.complete([*prefix, 310, 311])
    assert cached(warm) == len(prefix)
    assert largest_difference(warm, server.complete([*prefix, 310, 311], cache_prompt=False)) < 0.05


@pytest.mark.parametrize("weights", [Weights.F16, Weights.Q4_0], ids=lambda weights: weights.name)
def test_a_sound_model_passes_and_gets_the_exact_engine(serve, weights):
    server = serve(model=replace(UNTESTED, weights=weights))
    assert "self-check passed" in server.log
    assert engine_of(server) == "exact"


def test_a_model_that_magnifies_rounding_is_not_failed_for_it(serve):
    """With attention scaled this much, each query sees one token, and a rounding error can change which."""
    server = serve(model=CHAOTIC)
    assert float(re.search(r"passed: its logits deviate from llama.cpp's by ([\d.]+)", server.log)[1]) > 0.2
    assert engine_of(server) == "exact"


def test_a_result_is_remembered_for_its_model_and_options(serve, home):
    def runs_check(*flags, model=UNTESTED) -> bool:
        server = serve(*flags, model=model)
        server.stop()
        return RAN in server.log

    assert runs_check()
    assert not runs_check("-c", 512)
    assert runs_check("-ctk", "q8_0")
    assert runs_check(model=replace(UNTESTED, layers=3))
    for record in (home.store / "checks").iterdir():
        record.write_text("damaged")
    assert runs_check()


@pytest.mark.parametrize(
    ("change", "reason"), [("rope", "deviate from llama.cpp's"), ("custom_ops", "custom ops are gone")]
)
def test_a_wrong_or_crashing_exact_engine_gives_way_to_llama_cpp(serve, serve_cold, change, reason):
    options = {"model": UNTESTED, "env": changed(change)}
    expected = bits(serve_cold("--kernels", "library", **options).complete(words(30)))
    first = serve(**options)
    assert bits(first.complete(words(30))) == expected
    first.stop()
    again = serve(**options)
    assert (RAN in first.log, RAN in again.log) == (True, False)
    for server in (first, again):
        assert any(line.startswith("warning") and reason in line for line in server.log.splitlines())
    assert engine_of(again) == "library"
    check_resumes(again)


def refusal_at_start(home, model, kernels: str, change: str) -> str:
    result = home.run("serve", "--port", 0, "--kernels", kernels, "-m", model, env=changed(change))
    assert result.returncode == 4
    return result.stderr.splitlines()[-1]


def test_asking_for_an_exact_engine_that_fails_is_an_error(home, model_file):
    assert "self-check" in refusal_at_start(home, model_file(UNTESTED), "exact", "rope")


def test_state_that_cannot_be_cut_into_pages_is_cached_whole(serve, serve_cold):
    assert "cached whole" not in serve_cold("--kernels", "library", model=UNTESTED).log
    server = serve("--kernels", "library", model=UNTESTED, env=changed("uploading"))
    assert "did not pass the self-check" in server.log
    assert "cached whole" in server.log
    check_resumes(server)


def test_state_that_cannot_be_restored_at_all_is_an_error(home, model_file):
    assert "deviate from cold ones" in refusal_at_start(home, model_file(UNTESTED), "library", "restoring")
