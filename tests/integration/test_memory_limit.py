"""One budget holds the weights and all state, and a request is answered or told what fits."""

import resource
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from harness import PROBE, bits, cached, error_of, only_error, prompt_length, system, user
from tiny_models import KINDS, words

MIB = 1 << 20

# 64 KiB of state a token, and 8 GiB for its whole context, with little arithmetic.
HEAVY = replace(
    KINDS["llama"], layers=8, width=32, hidden=32, heads=16, kv_heads=16, head_size=128, context=131072
)


def context_of(server) -> int:
    return server.get("/props")["default_generation_settings"]["n_ctx"]


@pytest.mark.parametrize("limit", [None, resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["flag", "-v", "-d"])
def test_64_clients_get_an_answer_or_the_size_that_fits(serve, serve_cold, limit):
    flags = ("-np", 16, "--cache-ram", -1, "--cache-disk", 64)
    if limit is None:
        server = serve(*flags, "--memory-limit", 256, model=HEAVY)
    else:
        server = serve(*flags, model=HEAVY, limits={limit: 1536 * MIB})
    fits, memory = context_of(server), server.get("/props")["memory"]
    assert memory["limit"] == (256 if limit is None else 1536) * MIB
    assert memory["limits_context"]
    assert memory["state"] / 2 < fits * HEAVY.kv_bytes_per_token < memory["state"]
    assert f"memory limits a request to {fits} tokens" in server.log

    prompts = [words(fits + 1000 * seed if seed % 8 == 0 else 180, seed) for seed in range(64)]
    assert 56 * 180 * HEAVY.kv_bytes_per_token > memory["state"]
    with ThreadPoolExecutor(64) as pool:
        bodies = [PROBE | {"prompt": prompt} for prompt in prompts]
        responses = list(pool.map(lambda body: server.request("POST", "/completion", json=body), bodies))
    for seed, response in enumerate(responses):
        if seed % 8 != 0:
            assert response.status_code == 200, response.text
            continue
        error = error_of(response, 400)
        assert error["n_ctx"] == fits
        assert f"{fits} tokens" in error["message"]
        assert "raise -c" not in error["message"]
        assert "raise --memory-limit" in error["message"]
    assert server.peak_memory() <= memory["limit"]
    assert "refused memory" not in server.log
    cold = serve_cold(model=HEAVY)
    assert [bits(response.json()) for response in responses[1:4]] == [
        bits(cold.complete(prompt)) for prompt in prompts[1:4]
    ]


def test_idle_state_makes_way_for_an_answer_that_fills_the_context(serve):
    server = serve("--memory-limit", 192, "--cache-ram", -1, "--cache-disk", 0, "-t", 1, model=HEAVY)
    fits = context_of(server)
    idle = [words(fits // 2, seed) for seed in (1, 2, 4)]
    for prompt in idle:
        server.complete(prompt, n_predict=1)
    assert cached(server.complete(idle[-1], n_predict=1)) > fits // 4
    reply = server.complete(words(fits - 11, 3), n_predict=100)
    assert (prompt_length(reply) + len(reply["tokens"]), reply["truncated"]) == (fits, True)
    assert cached(server.complete(idle[0], n_predict=1)) < 10
    assert server.peak_memory() <= 192 * MIB


def test_a_limit_that_leaves_no_room_for_state_is_an_error(home, model_file):
    assert "--memory-limit" in only_error(
        home.run("serve", "--port", 0, "-m", model_file(HEAVY), "--memory-limit", 40), 2
    )


def test_checkpoints_stay_within_the_ram_budget(serve):
    hybrid = KINDS["qwen35"]
    sizes = {"ssm.inner_size": 4096, "ssm.state_size": 128, "ssm.time_step_rank": 32}
    model = replace(hybrid, layers=8, metadata=hybrid.metadata | sizes)  # A checkpoint has 8 MiB.

    def peak(ram: int) -> int:
        server = serve("--cache-ram", ram, "--cache-disk", 0, "-t", 1, model=model)
        for seed in (*range(8), 7):
            reply = server.chat([system(words(10, seed)), user(words(10 + seed, seed))], n_predict=1)
        assert (cached(reply) > 0) == (ram > 0)
        return server.peak_memory()

    assert peak(32) <= peak(0) + 32 * MIB
