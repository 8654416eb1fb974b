"""The llama.cpp engine keeps conversations in its own KV cache, and divides that cache as they need."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import bits, cached, largest_difference
from tiny_models import words

LIBRARY = ("--kernels", "library", "--prefix-grid", 64, "-t", 1, "--metrics")


def uploaded(server) -> float:
    return server.metric("reprise_state_uploaded_bytes_total")


def take_turn(server, conversation: list[int], count: int = 70) -> int:
    """Adds a question and its answer. Returns the bytes that the request uploaded."""
    reusable = max(len(conversation) - 1, 0) // 64 * 64
    conversation += server.tokenize(words(count, seed=len(conversation) + conversation[0]))
    before = uploaded(server)
    reply = server.complete(conversation, n_predict=0)
    assert cached(reply) >= reusable
    during = uploaded(server) - before
    conversation += server.complete(conversation, n_predict=30)["tokens"]
    server.wait_for_idle_prefills()
    return during


@pytest.mark.parametrize("grid", [64, 32, 0])
@pytest.mark.parametrize("model", ["llama", "gemma4", "qwen35", "mamba2"])
def test_follow_ups_upload_nothing_while_there_is_room(serve, model, grid):
    server = serve(*LIBRARY, "-np", 2, "--prefix-grid", grid, model=model)
    a, b, c = [300], [301], [302]
    assert [take_turn(server, conversation) for conversation in (a, b, a, b, a)] == [0] * 5
    # A third displaces the one that was used longest ago.
    take_turn(server, c)
    assert take_turn(server, a) == 0
    assert take_turn(server, b) > 0


def test_a_follow_up_on_a_vulkan_device_uploads_nothing(serve, vulkan):
    def start():
        return serve("-ngl", "all", "-ub", 64, "--metrics", env=vulkan)

    server, conversation = start(), [300]
    assert [take_turn(server, conversation) for _ in range(2)] == [0, 0]
    server.stop()
    assert take_turn(start(), conversation) > 0


def test_a_shared_start_does_not_displace_a_conversation(serve):
    server = serve(*LIBRARY, "-np", 2)
    a = [300]
    take_turn(server, a, count=400)
    assert take_turn(server, [*a[:70], 5]) > 0
    assert take_turn(server, a) == 0


def test_each_token_is_downloaded_once(serve):
    server = serve(*LIBRARY)
    server.complete([5] * 70, n_predict=0)
    chunk = server.metric("reprise_state_downloaded_bytes_total")
    conversation = [300]
    for _ in range(3):
        take_turn(server, conversation)
    chunks = 1 + (len(conversation) - 1) // 64
    assert server.metric("reprise_state_downloaded_bytes_total") == chunks * chunk > 0


@pytest.mark.parametrize("model", ["llama", "gemma4", "lfm2-window", "qwen35", "mamba2"])
def test_an_answer_that_outgrows_its_stream_keeps_its_bits(serve, serve_cold, model):
    flags = (*LIBRARY, "-c", 2048, "-ub", 64)
    server, undivided = serve(*flags, model=model), serve_cold(*flags, "-np", 1, model=model)
    reply = server.complete(words(480), n_predict=60)
    assert "the KV cache is divided into 3 x 768 tokens" in server.log
    assert bits(reply) == bits(undivided.complete(words(480), n_predict=60))
    assert "divided" not in undivided.log


@pytest.mark.parametrize("model", ["llama", "lfm2-window"])
def test_one_request_can_have_the_whole_context_and_then_four_run_at_once(serve, serve_cold, model):
    flags = (*LIBRARY, "-c", 1024, "-ub", 64)
    server, cold = serve(*flags, model=model), serve_cold(*flags, model=model)
    assert server.complete(words(1000), n_predict=-1)["truncated"]
    assert "divided into 1 x 1024" in server.log
    prompts = [words(40, seed) for seed in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda prompt: server.complete(prompt, n_predict=150), prompts))
    assert "divided into 4 x 256" in server.log
    for prompt, reply in zip(prompts, replies, strict=True):
        assert largest_difference(reply, cold.complete(prompt, n_predict=150)) < 0.2
