"""Requests that run together get the answers they would alone, whatever room there is."""

import contextlib
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from harness import PROBE, bits, cached, computed, error_of, prompt_length, wait_until
from tiny_models import KINDS, words

ENDLESS = {"prompt": "ban", "n_predict": -1, "ignore_eos": True, "stream": True}


def long_context(kind: str):
    return replace(KINDS[kind], context=1 << 17)


def together(server, prompts, **fields) -> list[dict]:
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda prompt: server.complete(prompt, **fields), prompts))


def events(response):
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith(b"data: "))


def stream(server, body):
    return server.request("POST", "/completion", json=body | {"stream": True}, stream=True)


def metrics(server) -> dict[str, float]:
    lines = server.request("GET", "/metrics").text.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


@pytest.mark.parametrize(
    "sampling", [{}, {"temperature": 1, "seed": 7, "repeat_penalty": 1.3}], ids=["greedy", "seeded"]
)
@pytest.mark.threads
def test_an_answer_is_the_same_however_it_was_cached_and_beside_whomever(serve, serve_cold, memory, sampling):
    prompts = [
        random.Random(seed).choices(range(10, 400), k=260 + seed)
        for seed in range(50 if memory == "llama" else 8)
    ]
    cold, server = serve_cold(model=memory), serve("-t", 1, model=memory)
    expected = [bits(cold.complete(prompt, **sampling)) for prompt in prompts]
    for cut in (1, 31, 257, -2):
        part = serve("--cache-disk", 0, "-t", 1, model=memory)
        for prompt, wanted in zip(prompts, expected, strict=True):
            part.complete(prompt[:cut], n_predict=0)
            reply = part.complete(prompt, **sampling)
            assert cached(reply) >= len(prompt[:cut])
            assert bits(reply) == wanted
    assert [bits(reply) for reply in together(server, prompts, **sampling)] == expected
    for _ in ("from RAM", "from disk"):
        replies = together(server, prompts, **sampling)
        assert [(computed(reply), bits(reply)) for reply in replies] == [(1, wanted) for wanted in expected]
        server.stop()
        server = serve("-t", 1, model=memory)


@pytest.mark.threads
def test_chats_under_eviction_and_cancellation_never_mix(serve, serve_cold, memory):
    server = serve("-np", 4, "-c", 1024, "--cache-ram", 1, "--cache-disk", 2, "--metrics", model=memory)

    def converse(number: int) -> list:
        text, turns = words(60, seed=number), []
        for turn in range(13):
            if (number + turn) % 5 == 0:
                with stream(server, ENDLESS | {"prompt": text}) as response:
                    next(events(response))
            reply = server.complete(text)
            turns.append((text, bits(reply), cached(reply)))
            text += reply["content"] + words(20, seed=100 * number + turn)
        return turns

    with ThreadPoolExecutor(16) as pool:
        turns = [turn for chat in pool.map(converse, range(16)) for turn in chat]
    cold = serve_cold(model=memory)
    assert [seen for _, seen, _ in turns] == [bits(cold.complete(text)) for text, _, _ in turns]
    assert any(reused > 60 for _, _, reused in turns)
    if memory != "mamba2":  # Its state is so small that all chats fit.
        assert (
            metrics(server)['reprise_requests_total{reason="evicted"}']
            + metrics(server)['reprise_reused_tokens_total{tier="disk"}']
            > 0
        )


def test_a_disconnect_keeps_what_was_read(serve, serve_cold, memory):
    model, prompt = long_context(memory), words(8000)
    server = serve("-c", 8192, "-t", 1, "--metrics", model=model)
    for wanted in (3000, 5500):
        with stream(server, PROBE | {"prompt": prompt, "return_progress": True}) as response:
            progress = (event["prompt_progress"] for event in events(response))
            start = next(progress)["cache"]
            reached = next(step["processed"] for step in progress if step["processed"] >= wanted)
        wait_until(lambda: not server.get("/slots")[0]["is_processing"], "the slot is idle")
        assert start >= (0 if wanted == 3000 else 3000)
        assert reached <= server.get("/slots")[0]["n_past"] < 8000
    reply = server.complete(prompt)
    assert cached(reply) >= reached
    assert bits(reply) == bits(serve_cold("-c", 8192, model=model).complete(prompt))


@pytest.mark.parametrize("first_leaves", [False, True])
@pytest.mark.threads
def test_a_prefix_in_flight_is_computed_once(serve, serve_cold, memory, first_leaves):
    server = serve("--metrics", model=memory)
    prompts = [words(3000) + words(50, seed=seed) for seed in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        if first_leaves:
            with stream(server, PROBE | {"prompt": prompts.pop(), "return_progress": True}) as response:
                running = pool.submit(together, server, prompts)
                next(event for event in events(response) if event["prompt_progress"]["processed"] > 500)
        else:
            running = pool.submit(together, server, prompts)
        replies = running.result()
    assert metrics(server)["llamacpp:prompt_tokens_total"] <= 3000 + 8 * (50 + 8)
    cold = serve_cold(model=memory)
    assert [bits(reply) for reply in replies] == [bits(cold.complete(prompt)) for prompt in prompts]


@pytest.mark.parametrize("kernels", ["exact", "library"])
def test_answers_that_outgrow_the_context_are_preempted_and_finish(serve, serve_cold, memory, kernels):
    server = serve("-c", 512, "-t", 1, "--metrics", "--kernels", kernels, model=memory)
    prompts = [words(40, seed=seed) for seed in range(4)]
    replies = together(server, prompts, n_predict=300)
    assert [len(reply["tokens"]) for reply in replies] == [300] * 4
    assert metrics(server)["reprise_preemptions_total"] > 0
    if kernels == "exact":
        cold = serve_cold(model=memory)
        assert [bits(reply) for reply in replies] == [
            bits(cold.complete(prompt, n_predict=300)) for prompt in prompts
        ]


def test_long_prompts_beside_a_stream_wait_their_turn(serve, serve_cold, memory):
    model = long_context(memory)
    server, cold = serve("-np", 4, "-c", 8192, "-kvu", model=model), serve_cold("-c", 8192, model=model)
    prompts = [words(4200, seed=seed) for seed in (1, 2)]
    with stream(server, PROBE | {"prompt": "ban", "n_predict": 300}) as response:
        replies = together(server, prompts)
        streamed = "".join(event["content"] for event in events(response))
    assert streamed == cold.complete("ban", n_predict=300)["content"]
    assert [bits(reply) for reply in replies] == [bits(cold.complete(prompt)) for prompt in prompts]


def test_many_long_prompts_are_all_answered_within_the_ram_budget(serve, serve_cold):
    prompts = [words(3000, seed=seed) for seed in range(64)]
    flags = ("-np", 4, "-c", 8192)
    server, cold = serve(*flags, "--cache-ram", 8, "--cache-disk", 0), serve_cold(*flags)
    assert [bits(reply) for reply in together(server, prompts)] == [
        bits(reply) for reply in together(cold, prompts)
    ]
    # Their state is 94 MiB. The margin is for the pool's spare pages and the tokens that are remembered.
    assert server.peak_memory() <= cold.peak_memory() + ((8 + 24) << 20)


@pytest.mark.threads
def test_a_full_queue_is_refused_while_health_answers(serve):
    server = serve("-np", 1, "--max-queue", 2, "--metrics", model=long_context("llama"))
    with contextlib.ExitStack() as open_streams:
        running = events(open_streams.enter_context(stream(server, ENDLESS)))
        next(running)
        for _ in range(2):
            open_streams.enter_context(stream(server, ENDLESS))
        assert metrics(server)["llamacpp:requests_deferred"] == 2
        refused = server.request("POST", "/completion", json={"prompt": "ban"})
        assert "queue is full" in error_of(refused, 503)["message"]
        assert int(refused.headers["Retry-After"]) > 0
        assert server.get("/health") == {"status": "ok"}
        # An upload is stored, so it must not be refused: its client would send it again.
        assert server.put("doc", words(50))["cached"] is False
        server.sdk().files.create(file=("a.txt", b"ban"), purpose="user_data")
        assert len(server.get("/v1/files")["data"]) == 2
        error_of(server.request("GET", "/slots?fail_on_no_slot=1"), 503)
    wait_until(lambda: metrics(server)["reprise_queue_length"] == 0, "the queue is empty")
    assert bits(server.complete("ban"))


@pytest.mark.threads
def test_sigterm_ends_open_requests_with_an_error_and_keeps_their_state(serve, serve_cold, memory):
    model, prompt = long_context(memory), words(500)
    server = serve("-np", 1, model=model)
    with stream(server, ENDLESS | {"prompt": prompt}) as running, stream(server, ENDLESS) as waiting:
        lines = running.iter_lines()
        next(lines)
        server.process.send_signal(signal.SIGTERM)
        for rest in (b"".join(lines), waiting.content):
            assert b"shutting down" in rest
    assert server.process.wait(5) == 0
    reply = serve(model=model).complete(prompt)
    assert computed(reply) == 1
    assert bits(reply) == bits(serve_cold(model=model).complete(prompt))


def test_a_shift_goes_on_as_the_remaining_tokens_would(serve, serve_cold, memory):
    prompt = random.Random(0).choices(range(10, 400), k=250)
    plain = serve_cold("-c", 256, model=memory)
    assert len(plain.complete(prompt, n_predict=10)["tokens"]) == 6
    reply = serve("-c", 256, "--context-shift", model=memory).complete(prompt, n_predict=10, n_keep=55)
    assert reply["truncated"]
    kept = 55 + KINDS[memory].add_bos
    full = prompt + reply["tokens"][:6]
    assert bits(reply)[6:] == bits(plain.complete(full[:kept] + full[kept + (256 - kept) // 2 :]))


def test_metrics_add_up_what_replies_say(serve):
    error_of(serve().request("GET", "/metrics"), 501)
    server = serve("--metrics")
    replies = [server.complete(words(100)) for _ in range(2)]
    figures = metrics(server)
    assert figures["llamacpp:prompt_tokens_total"] == sum(map(computed, replies))
    assert figures["llamacpp:tokens_predicted_total"] == 8
    assert figures["llamacpp:n_tokens_max"] == prompt_length(replies[0]) + 3
    seconds = sum(reply["timings"]["predicted_ms"] for reply in replies) / 1000
    assert figures["llamacpp:predicted_tokens_seconds"] == pytest.approx((8 - 2) / seconds, rel=0.01)
    assert figures['reprise_reused_tokens_total{tier="ram"}'] == cached(replies[1])
    assert (
        figures['reprise_requests_total{reason="never_seen"}']
        == figures['reprise_requests_total{reason="hit"}']
        == 1
    )
    page = 64 * KINDS["llama"].kv_bytes_per_token
    assert figures['reprise_cache_bytes{tier="ram"}'] // page == 2
    assert figures["reprise_kv_bytes"] in (2 * page, 3 * page)  # The write queue may still hold a copied one.
    assert figures["reprise_kv_tokens"] == figures["llamacpp:requests_processing"] == 0
    assert figures['reprise_first_token_seconds_bucket{le="+Inf"}'] == 2
    wait_until(lambda: metrics(server)['reprise_cache_bytes{tier="disk"}'] > 0, "the state is on disk")


def test_metrics_count_the_time_of_a_request_that_still_runs(serve):
    server = serve("--metrics", model=long_context("llama"))
    with stream(server, ENDLESS) as response:
        received = events(response)
        for _ in range(5):
            next(received)
        wait_until(lambda: metrics(server)["llamacpp:tokens_predicted_total"] >= 5, "the tokens are counted")
        figures = metrics(server)
    assert figures["llamacpp:requests_processing"] == 1
    assert figures["llamacpp:prompt_seconds_total"] > 0
    assert figures["llamacpp:tokens_predicted_seconds_total"] > 0


@pytest.mark.threads
def test_a_bad_field_disturbs_no_other_request(serve, serve_cold):
    server = serve()
    with stream(server, PROBE | {"prompt": words(500), "n_predict": 500}) as response:
        for field, value in {"grammar": "root ::= (", "id_slot": 99, "n_keep": "x", "top_p": []}.items():
            bad = server.request("POST", "/completion", json={"prompt": "ban", field: value})
            assert field in error_of(bad, 400)["message"]
        text = "".join(event["content"] for event in events(response))
    assert text == serve_cold().complete(words(500), n_predict=500)["content"]
