"""--sleep-idle-seconds frees the model's memory, and keeps the cache."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from harness import bits, cached, prompt_length, source, wait_until
from tiny_models import KINDS, words

SLEEPY = ("--sleep-idle-seconds", 1)
PROMPT = words(150)
HEAVY = replace(KINDS["llama"], width=512, hidden=4096)  # 25 MiB.


def wait_for_sleep(server, count: int = 1) -> None:
    wait_until(lambda: server.log.count("asleep") >= count, "the model sleeps")


def resident_bytes(server) -> int:
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


@pytest.mark.parametrize(("flags", "tier"), [((), "disk"), (("--cache-disk", 0), "ram")])
def test_sleep_frees_the_weights_and_keeps_the_cache(serve, model_file, flags, tier):
    server = serve(*SLEEPY, *flags, model=HEAVY)
    first = server.complete(PROMPT)
    for _ in range(2):
        awake, sleeps = resident_bytes(server), server.log.count("asleep")
        wait_for_sleep(server, sleeps + 1)
        assert awake - resident_bytes(server) > 0.8 * model_file(HEAVY).stat().st_size
        again = server.complete(PROMPT)
        assert (cached(again), source(again)) == (prompt_length(first) - 1, tier)
        assert bits(again) == bits(first)


@pytest.mark.threads
def test_a_crowd_wakes_a_model_with_checkpoints_where_it_left_off(serve, serve_cold):
    server = serve(*SLEEPY, model="qwen35")
    tokens = server.tokenize(PROMPT)
    tokens += server.complete(tokens)["tokens"]
    wait_for_sleep(server, server.log.count("asleep") + 1)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: server.complete(tokens), range(4)))
    right = serve_cold(model="qwen35").complete(tokens)
    assert all(cached(reply) >= 149 and bits(reply) == bits(right) for reply in replies)


@pytest.mark.threads
def test_status_routes_neither_keep_the_model_awake_nor_wake_it(serve):
    server = serve(*SLEEPY, "--metrics")
    wait_until(lambda: server.get("/props")["is_sleeping"], "the model sleeps")
    assert server.get("/health") == {"status": "ok"}
    assert server.get("/v1/models")["data"][0]["status"] == {"value": "sleeping"}
    assert "llamacpp:requests_processing 0" in server.request("GET", "/metrics").text
    assert server.get("/props")["is_sleeping"]
    server.stop()
    assert "waking" not in server.log
