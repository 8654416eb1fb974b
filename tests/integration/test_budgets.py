"""Budgets hold at every moment, among models and processes, and documents and chats share them."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from harness import answer, assistant, bits, cached, error_of, prompt_length, system, user, wait_until
from tiny_models import WIDE, words

MIB = 1 << 20


def folder_size(home) -> int:
    total = 0
    for path in list((home.store / "cache").rglob("*")):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@contextmanager
def watching(home):
    """Gives the sizes that the cache folder is seen to have meanwhile."""
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.005):
            sizes.append(folder_size(home))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sizes
    finally:
        done.set()
        watcher.join()


def test_memory_stays_within_the_budget_and_a_fixed_margin(serve):
    def peak(ram: int, disk: int) -> int:
        server = serve("--cache-ram", ram, "--cache-disk", disk, model=replace(WIDE, context=8192))
        for seed in range(200):
            last = server.complete(words(4200 if seed == 100 else 20, seed), n_predict=1)
        assert (cached(server.complete(words(20, 199))) == prompt_length(last) - 1) == (ram > 0)
        try:
            return server.peak_memory()
        finally:
            server.stop()

    without = peak(0, 0)
    assert peak(64, 0) <= without + (64 + 24) * MIB
    assert peak(64, 500) <= without + (64 + 24 + 80) * MIB


def test_processes_on_several_models_share_one_disk_budget(serve, serve_cold, home):
    flags = ("--cache-ram", 0, "--cache-disk", 16, "-t", 1)
    servers = [serve(*flags, model=model) for model in (WIDE, WIDE, "qwen35")]

    def fill(number: int) -> dict:
        for seed in range(8):
            reply = servers[number].complete(words(150, 10 * number + seed))
        return reply

    with watching(home) as sizes, ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(fill, range(3)))
        newest = servers[0].complete(words(150, 99))
        wait_until(lambda: cached(servers[1].complete(words(150, 99), n_predict=0)) >= 150, "it is shared")
    assert 12 * MIB < max(sizes) <= 16 * MIB
    assert bits(replies[1]) == bits(serve_cold(model=WIDE).complete(words(150, 17)))

    for server in reversed(servers):
        server.stop()
    smaller = serve("--cache-disk", 8, model=WIDE)
    assert folder_size(home) <= 8 * MIB
    again = smaller.complete(words(150, 99))
    assert cached(again) == prompt_length(again) - 1
    assert bits(again) == bits(newest)


def test_a_document_outlasts_three_budgets_of_other_prompts(serve, serve_cold, memory):
    flags = ("--cache-ram", 1, "--cache-disk", 3, "--no-idle-reads")
    server, text = serve(*flags, model=memory), words(400, seed=1)
    server.put("doc", text)
    kept = folder_size(server.home)
    for seed in range(2, 2 + min(9 * MIB // kept + 1, 40)):
        server.complete(words(400, seed), n_predict=0)
    server.stop()

    server, cold = serve(*flags, model=memory), serve_cold(model=memory)
    for seed in range(5):
        question = user(words(10, seed))
        reply = server.chat([question], document="doc")
        assert cached(reply) >= 400
        assert bits(reply) == bits(cold.chat([system(text), question]))
    server.call("DELETE", "/v1/documents/doc")
    error_of(server.request("POST", "/completion", json={"prompt": "a", "document": "doc"}), 404)


@pytest.mark.parametrize(("ram", "disk"), [(12, 0), (0, 12), (12, 12)])
def test_documents_of_five_budgets_leave_a_chat_its_next_turn(serve, serve_cold, ram, disk):
    flags = ("--cache-ram", ram, "--cache-disk", disk, "--no-idle-reads")
    server, chat = serve(*flags, model=WIDE), [user(words(100))]

    def read_shelf(name: str) -> None:
        for number in range(15):  # Each has 4 MiB of state.
            server.put(f"{name}{number}", name + words(250, seed=number))

    read_shelf("before")
    first = server.chat(chat)
    read_shelf("meanwhile")
    if ram == disk:
        server.stop()
        server = serve(*flags, model=WIDE)
    chat += [assistant(answer(first)), user("ten?")]
    second = server.chat(chat)
    assert cached(second) >= prompt_length(first)
    assert bits(second) == bits(serve_cold(model=WIDE).chat(chat))


def test_a_chat_under_another_model_takes_room_from_documents(serve):
    flags = ("--cache-ram", 0, "--cache-disk", 12, "--no-idle-reads")
    reader = serve(*flags, model=WIDE)
    for number in range(15):
        reader.put(f"doc{number}", words(250, seed=number))
    other = serve(*flags, model=replace(WIDE, context=8192))
    other.complete(words(300, seed=99))
    assert cached(other.complete(words(300, seed=99))) >= 300
    assert cached(reader.chat([user("ban?")], document="doc14")) >= 250


def test_the_store_keeps_its_disk_budget_for_commands_that_name_none(serve):
    serve("--cache-disk", 30_000).stop()
    assert serve().get("/cache")["disk"]["budget"] == 30_000 * MIB


def test_a_document_that_outgrows_the_budgets_is_answered_and_listed_as_not_cached(serve, serve_cold):
    server, text = serve("--cache-ram", 1, "--cache-disk", 3, model=WIDE), words(400)
    assert server.put("small", words(30, seed=1))["cached"]
    assert not server.put("large", text)["cached"]
    reply = server.chat([user("ban")], document="large")
    assert bits(reply) == bits(serve_cold(model=WIDE).chat([system(text), user("ban")]))


@pytest.mark.parametrize("loss", ["cache", "cache/index.db"])
def test_a_document_whose_state_is_lost_is_read_again_when_idle(serve, home, loss):
    server = serve("--cache-ram", 0)
    server.put("doc", words(200))
    wait_until(lambda: server.get("/v1/documents/doc")["cached"], "it is on the disk")
    lost = home.store / loss
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    assert not server.get("/v1/documents/doc")["cached"]
    wait_until(lambda: "while idle" in server.log, "it is being read again")
    wait_until(lambda: server.get("/v1/documents/doc")["cached"], "it has been read again")
    assert cached(server.chat([user("ban")], document="doc")) >= 200
