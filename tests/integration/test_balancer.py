"""Three servers behind the HAProxy configuration in deploy/."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
from harness import (
    PROBE,
    TIMEOUT_S,
    answer,
    assistant,
    bits,
    cached,
    prompt_length,
    source,
    system,
    user,
    wait_until,
)
from services import HaProxy, Valkey
from tiny_models import words

NAMES = ("one", "two", "three")


@pytest.fixture
def cluster(serve, tmp_path):
    @contextmanager
    def start(model="llama"):
        with Valkey(tmp_path / "valkey") as valkey:
            flags = ("--cache-remote", valkey.url, "-t", 1, "-c", 16384)
            servers = {
                name: serve("--store", tmp_path / name, "--alias", name, *flags, model=model)
                for name in NAMES
            }
            with HaProxy(tmp_path / "haproxy", [server.url for server in servers.values()]) as proxy:
                yield proxy, servers

    return start


def send(proxy, messages: list[dict], headers: dict, **fields) -> requests.Response:
    with requests.Session() as http:
        http.trust_env = False
        response = http.post(
            f"{proxy.url}/v1/chat/completions",
            json={"messages": messages} | PROBE | fields,
            headers=headers,
            timeout=TIMEOUT_S,
            stream=True,
        )
    assert response.status_code == 200, response.text
    return response


def chooser(proxy):
    def server_for(headers: dict) -> str:
        name = send(proxy, [user("ban")], headers).json()["model"]
        # Until HAProxy has closed this connection, its load bound would send the next request elsewhere.
        wait_until(lambda: proxy.connections(name) == 0, "the server is idle")
        return name

    return server_for


def test_a_conversation_stays_with_its_server(cluster):
    with cluster() as (proxy, _):
        server_for = chooser(proxy)
        homes = {str(key): server_for({"X-Reprise-Key": str(key)}) for key in range(24)}
        assert set(homes.values()) == set(NAMES)
        for header in (
            "x-claude-code-session-id",
            "session-id",
            "thread-id",
            "x-session-affinity",
            "X-Session-Id",
        ):
            for key in list(homes)[:6]:
                assert server_for({header: key}) == homes[key]
                assert server_for({header: "other", "X-Reprise-Key": key}) == homes[key]
        assert {server_for({}) for _ in range(6)} == set(NAMES)


@pytest.mark.parametrize("model", ["llama", "gemma4", "qwen35"])
def test_conversations_outlive_a_killed_server(cluster, serve_cold, model):
    cold = serve_cold("-t", 1, model=model)
    chats = [[system(words(400, seed))] for seed in range(9)]
    with cluster(model) as (proxy, servers), ThreadPoolExecutor(3) as pool:

        def take_turn(number: int) -> dict:
            chat = chats[number]
            chat.append(user(words(8, seed=len(chat))))
            reply = send(proxy, chat, {"X-Reprise-Key": str(number)}).json()
            chat.append(assistant(answer(reply)))
            return reply

        turns = [list(pool.map(take_turn, range(len(chats)))) for _ in range(2)]
        victim = turns[-1][0]["model"]
        servers[victim].get("/v1/documents")  # It waits for the uploads, which a kill may otherwise beat.
        under_way = pool.map(take_turn, range(len(chats)))
        servers[victim].kill()
        turns += [list(under_way), list(pool.map(take_turn, range(len(chats))))]

    assert "remote" in [source(reply) for reply in turns[2] + turns[3]]
    for chat, replies in zip(chats, zip(*turns, strict=True), strict=True):
        for turn, reply in enumerate(replies[1:], 1):
            assert cached(reply) >= 0.9 * prompt_length(reply)
            assert bits(reply) == bits(cold.chat(chat[: 2 * turn + 2]))


def test_draining_a_server_drops_no_request(cluster):
    with cluster() as (proxy, servers):
        key, server_for = {"X-Reprise-Key": "a"}, chooser(proxy)
        home = server_for(key)
        stream = send(
            proxy, [user("ban")], key, stream=True, n_predict=3000, n_probs=0, timings_per_token=True
        )
        lines = stream.iter_lines()
        assert json.loads(next(lines).removeprefix(b"data: "))["model"] == home

        proxy.ask(f"set server reprise/{home} state drain")
        assert server_for(key) != home
        *_, last, done = (line for line in lines if line)
        assert done == b"data: [DONE]"
        assert json.loads(last.removeprefix(b"data: "))["timings"]["predicted_n"] == 3000
        wait_until(lambda: proxy.connections(home) == 0, "the server is idle")
        servers[home].stop()
        assert server_for(key) != home
