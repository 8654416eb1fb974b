"""Many models share one process: they load on demand, give way to each other, and come back warm."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_models
from harness import bits, cached, error_of, prompt_length, source, system, user, wait_until
from tiny_models import KINDS, words

MIB = 1 << 20
PROMPT = words(200)
ENDLESS = {"prompt": "a", "n_predict": -1, "ignore_eos": True, "stream": True, "context_shift": True}
LARGE = replace(KINDS["llama"], width=512, hidden=4096)  # 25 MiB.


@pytest.fixture
def folder(tmp_path) -> Path:
    """Has the models a, b and c, each with its own weights."""
    folder = tmp_path / "models"
    folder.mkdir()
    for seed, name in enumerate("abc"):
        tiny_models.write(folder / f"{name}.gguf", KINDS["llama"], seed)
    return folder


@pytest.fixture
def serve_many(serve, folder):
    return lambda *flags: serve("--models-dir", folder, "--metrics", *flags, model=None)


def states(server) -> dict[str, str]:
    return {model["id"]: model["status"]["value"] for model in server.get("/models")["data"]}


def loaded(server) -> set[str]:
    return {name for name, state in states(server).items() if state == "loaded"}


def loads(server) -> list[str]:
    return re.findall(r'info: loaded "(\w+)"', server.log)


def occupy(server, name: str):
    """A request that holds its model until its connection is closed, since nobody reads its answer."""
    connection = server.open_request("/completion", model=name, **ENDLESS)
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def test_a_conversation_comes_back_warm_with_the_same_bits(serve_many, serve, folder, model_file, memory):
    shutil.copy(model_file(memory), folder / "a.gguf")
    server, alone = serve_many("--models-max", 1), serve("--store", folder.parent / "other", model=memory)
    tokens = alone.tokenize(PROMPT)
    for turn in range(3):
        reply, right = server.complete(tokens, model="a"), alone.complete(tokens)
        assert (bits(reply), cached(reply)) == (bits(right), cached(right))
        assert turn == 0 or (source(reply) == "disk" and cached(reply) >= 200)
        other = server.complete(PROMPT, model="b")
        assert (cached(other) > 0) == (turn > 0)
        assert loaded(server) == {"b"}
        tokens += reply["tokens"] + alone.tokenize(words(10, turn))


def test_the_least_recently_used_idle_model_goes_and_a_busy_one_stays(serve_many):
    server = serve_many("--models-max", 2)
    for name in "abac":
        server.complete("a", model=name)
    assert loaded(server) == {"a", "c"}
    with occupy(server, "a"):
        server.complete("a", model="c")
        server.complete("a", model="b")
        assert loaded(server) == {"a", "b"}


@pytest.mark.threads
def test_waiters_are_served_in_order_and_one_load_serves_all_of_a_model(serve_many):
    server = serve_many("--models-max", 1)
    with ThreadPoolExecutor(4) as pool:
        with occupy(server, "a"):
            replies = []
            for name in "cbc":
                replies.append(pool.submit(server.complete, "a", model=name))
                wait_until(lambda: server.metric("reprise_model_queue_length") == len(replies), "it waits")
            assert states(server) == {"a": "loaded", "b": "loading", "c": "loading"}
        assert [reply.result()["model"] for reply in replies] == list("cbc")
    server.stop()
    assert loads(server) == list("acb")


def test_a_waiter_that_leaves_evicts_nothing(serve_many):
    server = serve_many("--models-max", 1)
    with occupy(server, "a"):
        with server.open_request("/completion", model="b", prompt="a"):
            wait_until(lambda: states(server)["b"] == "loading", "it waits")
        wait_until(lambda: states(server)["b"] == "unloaded", "it has left")
        server.complete("a", model="a")
    server.complete("a", model="a")
    server.stop()
    assert loads(server) == ["a"]


@pytest.mark.threads
def test_a_model_that_is_never_idle_is_drained_for_another(serve_many):
    server = serve_many("--models-max", 1)
    held = occupy(server, "a")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(server.complete, "a", model="b")
        # Each request for `a` is sent before the last one ends.
        while not other.done():
            following = server.open_request("/completion", model="a", **ENDLESS)
            time.sleep(0.1)
            held.close()
            held = following
            assert held.recv(12) == b"HTTP/1.1 200"
    held.close()
    assert other.result()["model"] == "b"


@pytest.mark.threads
def test_ask_each_finishes_while_another_model_waits_for_its_room(serve_many):
    server = serve_many("--models-max", 1, "-np", 1)
    for number in range(4):
        server.put(f"doc{number}", words(30, number))
    question = {"document": "doc*", "questions": ["a"], "max_tokens": 1500, "ignore_eos": True}
    with ThreadPoolExecutor(1) as pool:
        table = pool.submit(server.post, "/v1/each", model="a", **question)
        wait_until(lambda: loaded(server) == {"a"}, "it runs")
        server.complete("a", model="b")
        assert len(table.result()["data"]) == 4
    server.stop()
    assert loads(server) == ["a", "b"]


def crash_llama(path: Path) -> None:
    """llama.cpp asserts that a model has few enough experts."""
    tiny_models.write(path, replace(KINDS["llama"], metadata={"expert_count": 100_000}))


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_bytes(path.read_bytes()[:-5000]), crash_llama], ids=["cut", "abort"]
)
def test_a_model_that_fails_to_load_disturbs_no_other_and_loads_once_mended(serve_many, folder, damage):
    sound = (folder / "b.gguf").read_bytes()
    damage(folder / "b.gguf")
    server = serve_many("--models-max", 1)
    server.complete(PROMPT, model="a")
    failure = error_of(server.request("POST", "/completion", json={"model": "b", "prompt": "a"}), 503)
    assert "b.gguf" in failure["message"]
    assert source(server.complete(PROMPT, model="a")) == "ram"
    (folder / "b.gguf").write_bytes(sound)
    assert server.complete("a", model="b")["model"] == "b"


def test_a_file_that_is_damaged_between_two_loads_is_tried_again(serve_many, folder):
    server = serve_many("--models-max", 1)
    for name in "ba":
        server.complete(PROMPT, model=name)
    crash_llama(folder / "b.gguf")
    failure = error_of(server.request("POST", "/completion", json={"model": "b", "prompt": "a"}), 503)
    assert "crashed" in failure["message"]
    assert source(server.complete(PROMPT, model="a")) == "ram"


def test_a_file_that_was_replaced_is_another_model_at_its_next_load(serve_many, serve_cold, folder):
    server = serve_many("--models-max", 1)
    for name in "ab":
        server.complete(PROMPT, model=name)
    shutil.copy(folder / "c.gguf", folder / "a.gguf")
    reply = server.complete(PROMPT, model="a")
    assert (cached(reply), bits(reply)) == (0, bits(serve_cold(model=folder / "c.gguf").complete(PROMPT)))
    assert cached(server.complete(PROMPT, model="b")) > 0


def test_a_document_is_read_once_under_each_model_and_deleted_under_all(serve_many, home):
    server = serve_many("--models-max", 2)
    assert server.put("report", PROMPT)["cached"] is None
    assert loaded(server) == set()
    for name in "abc":
        first, second = (server.chat([user(words(3, n))], model=name, document="report") for n in (1, 2))
        assert (cached(first), cached(second) > 200) == (0, True)
    assert server.get("/v1/documents/report?model=c")["cached"]
    server.call("DELETE", "/v1/documents/report")
    assert loaded(server) == {"b", "c"}
    for name in "bca":
        assert cached(server.chat([system(PROMPT), user("a")], model=name)) <= 32


def test_a_document_is_prefilled_under_the_model_that_its_upload_names(serve_many):
    server = serve_many()
    assert server.call("PUT", "/v1/documents/report", {"text": PROMPT, "model": "b"})["cached"]
    assert server.get("/v1/documents/report")["text"] == PROMPT
    assert not server.get("/v1/documents/report?model=a")["cached"]


def test_deleting_a_document_reaches_its_pasted_text_under_each_loaded_model(serve_many):
    server = serve_many()
    server.put("report", PROMPT)
    pasted = [system(PROMPT), user("a")]
    for name in "ab":
        server.chat(pasted, model=name)
        assert cached(server.chat(pasted, model=name)) > 200
    server.call("DELETE", "/v1/documents/report")
    assert all(cached(server.chat(pasted, model=name)) <= 32 for name in "ab")


def test_the_log_metrics_and_cache_know_the_model_and_load_none(serve_many):
    server = serve_many("--models-max", 2)
    lengths = {name: prompt_length(server.complete(words(50 + ord(name)), model=name)) for name in "abc"}
    for name in "bc":
        assert server.metric(f'llamacpp:prompt_tokens_total{{model="{name}"}}') == lengths[name]
        own = server.request("GET", f"/metrics?model={name}").text
        assert f"\nllamacpp:prompt_tokens_total {lengths[name]}\n" in own
        report = server.get(f"/cache?model={name}")
        assert (report["model"], report["tree"] != []) == (name, True)
    assert server.metric('reprise_model_loaded{model="a"}') == 0
    report = server.get("/cache?model=a")
    assert (report["model"], report["tree"]) == (None, [])
    assert [request["model"] for request in report["requests"]] == list("cba")
    assert loaded(server) == {"b", "c"}
    server.call("DELETE", "/cache")
    assert all(cached(server.complete(words(50 + ord(name)), model=name)) == 0 for name in "cba")
    server.stop()
    assert re.findall(r'\[prefix\].* model="(\w)"', server.log) == list("abccba")


def test_models_compute_on_one_pool_of_threads(serve_many):
    server = serve_many("-t", 32)

    def threads_with(name: str) -> int:
        server.complete(PROMPT, model=name)
        return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))

    one = threads_with("a")
    assert one > 32
    assert threads_with("b") - one < 16


def test_state_is_saved_for_every_model_at_a_shutdown(serve_many):
    server = serve_many()
    first = [server.complete(PROMPT, model=name) for name in "ab"]
    server.stop()
    server = serve_many()
    for name, before in zip("ab", first, strict=True):
        reply = server.complete(PROMPT, model=name)
        assert (cached(reply), bits(reply)) == (prompt_length(before) - 1, bits(before))


def test_sixteen_clients_on_four_models_that_do_not_fit_together_are_answered(serve, serve_cold, tmp_path):
    limit = 160 * MIB
    folder = tmp_path / "large"
    folder.mkdir()
    files = [tiny_models.write(folder / f"m{seed}.gguf", LARGE, seed) for seed in range(4)]
    server = serve("--models-dir", folder, "--models-max", 0, "--memory-limit", limit // MIB, model=None)

    def converse(client: int) -> list:
        return [server.complete(words(20 * turn, client), model=f"m{client % 4}") for turn in (1, 2, 3)]

    with ThreadPoolExecutor(16) as pool:
        conversations = list(pool.map(converse, range(16)))
    assert 1 < len(loaded(server)) < 4
    assert server.peak_memory() <= limit
    assert all(cached(replies[-1]) >= 40 for replies in conversations)
    for client, file in enumerate(files):
        assert bits(conversations[client][-1]) == bits(serve_cold(model=file).complete(words(60, client)))


def test_a_model_whose_file_is_gone_is_unknown(serve_many, folder):
    server = serve_many()
    (folder / "b.gguf").unlink()
    failure = error_of(server.request("POST", "/completion", json={"model": "b", "prompt": "a"}), 400)
    assert "name one of a, c" in failure["message"]
