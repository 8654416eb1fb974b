"""A request stays within the context that the model was trained on, unless RoPE is scaled."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny_encoders
from harness import bits, error_of
from tiny_models import KINDS, words

TRAINED = 256
SHORT = replace(KINDS["llama"], context=TRAINED)


def context_of(server) -> int:
    return server.get("/props")["default_generation_settings"]["n_ctx"]


def overflow(server, tokens: int) -> dict:
    return error_of(server.request("POST", "/completion", json={"prompt": words(tokens)}), 400)


@pytest.mark.parametrize("kernels", ["exact", "library"])
def test_a_larger_context_is_shared_but_caps_each_request(serve, kernels):
    server = serve("-c", 1024, "--kernels", kernels, "-t", 1, "--metrics", model=SHORT)
    assert f"capped at {TRAINED} tokens" in server.log
    assert context_of(server) == overflow(server, 300)["n_ctx"] == TRAINED

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda seed: server.complete(words(200, seed), n_predict=-1), range(4)))
    for reply in replies:
        assert (reply["tokens_evaluated"] + reply["tokens_predicted"], reply["truncated"]) == (TRAINED, True)
    assert "reprise_kv_tokens_limit 1024" in server.request("GET", "/metrics").text


def test_drafts_and_shifts_keep_to_the_cap(serve, serve_cold, model_file):
    def answer(server) -> list:
        return bits(server.complete(words(230), n_predict=60))

    capped = serve("-c", 1024, "--context-shift", "-md", model_file(SHORT), model=SHORT)
    assert answer(capped) == answer(serve_cold("--context-shift", model=SHORT))


@pytest.mark.parametrize(
    ("flags", "context"),
    [
        (("--rope-scale", 4), 1024),
        (("--rope-scaling", "yarn", "--rope-scale", 4, "--yarn-orig-ctx", TRAINED), 1024),
        (("--rope-freq-base", 40000), 1024),
        (("--override-kv", "llama.context_length=int:512"), 512),
        (("--rope-scale", 1), TRAINED),
        (("--rope-scaling", "none", "--rope-scale", 4), TRAINED),
    ],
)
def test_scaled_rope_lifts_the_cap(serve, flags, context):
    server = serve("-c", 1024, *flags, model=SHORT)
    assert (context_of(server), "capped" in server.log) == (context, context < 1024)
    assert bits(server.complete(words(context - 10)))


def test_embeddings_are_capped_too(serve, tmp_path):
    model = tiny_encoders.write(tmp_path / "encoder.gguf", replace(tiny_encoders.NOMIC, context=TRAINED))
    for flags, status in (((), 400), (("--rope-scale", 4), 200)):
        server = serve("--embeddings", "-c", 1024, *flags, model=model)
        assert server.request("POST", "/v1/embeddings", json={"input": words(300)}).status_code == status


@pytest.mark.parametrize(("context", "would_help"), [(128, True), (0, False), (1024, False)])
def test_a_larger_context_is_advised_only_where_it_would_help(serve, home, model_file, context, would_help):
    assert ("raise -c" in overflow(serve("-c", context, model=SHORT), 300)["message"]) == would_help

    ask = ("ask", "-m", model_file(SHORT), "-c", context)
    notes = home.path / "notes.txt"
    notes.write_text(words(20))
    refused, cut = home.run(*ask, notes, words(300)), home.run(*ask, "--ignore-eos", notes, "ban?")
    assert "exceeds the available context size" in refused.stderr
    assert "The answer filled" in cut.stderr
    assert ("raise -c" in refused.stderr, "raise -c" in cut.stderr) == (would_help, would_help)
