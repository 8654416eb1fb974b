"""The server as a process: its flags, its status routes, its connections and its end."""

import http.client
import json
import select
import signal
import socket
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from harness import TIMEOUT_S, bits, cached, error_of, only_error, wait_until
from tiny_models import KINDS, WIDE, words

# On this, an answer with no limit outlasts any test.
ENDLESS = replace(WIDE, context=131072)
ENDLESS_REQUEST = {"prompt": words(100), "ignore_eos": True}


def send(server, body: dict) -> closing[http.client.HTTPConnection]:
    """Sends a request to /completion without waiting for the reply."""
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=TIMEOUT_S)
    connection.request("POST", "/completion", json.dumps(body))
    return closing(connection)


def is_answered_at_once(server) -> bool:
    with send(server, {"prompt": "ban", "n_predict": 1}) as connection:
        return bool(select.select([connection.sock], [], [], 1)[0])


def test_the_status_routes_describe_the_model(serve, model_file):
    server = serve("-c", 512, "-np", 2, "--alias", "mine")
    assert server.url.startswith("http://127.0.0.1:")
    assert server.get("/health") == server.get("/v1/health") == {"status": "ok"}

    props = server.get("/props")
    assert server.get("/v1/props?model=any") == props
    assert props["default_generation_settings"]["n_ctx"] == 512
    assert (props["total_slots"], props["model_alias"], props["model_path"]) == (2, "mine", str(model_file()))
    assert (props["bos_token"], props["eos_token"]) == ("<s>", "</s>")
    assert props["chat_template"] == KINDS["llama"].chat.template

    [model] = server.sdk().models.list().data
    assert (model.id, model.meta["n_ctx"], model.meta["n_ctx_train"], model.meta["n_embd"]) == (
        "mine",
        512,
        4096,
        128,
    )
    assert server.get("/models")["models"][0]["name"] == "mine"


def test_sampling_flags_are_the_defaults_of_requests(serve):
    server = serve("-n", 3, "--temp", 1.5, "--top-k", 7, "--top-p", 0.5, "--min-p", 0.25, "--seed", 9)
    settings = {"n_predict": 3, "temperature": 1.5, "top_k": 7, "top_p": 0.5, "min_p": 0.25, "seed": 9}
    assert server.get("/props")["default_generation_settings"]["params"].items() >= settings.items()
    reply = server.post("/completion", prompt="ban", n_probs=2)
    assert reply["generation_settings"].items() >= settings.items()
    assert bits(reply) == bits(serve().post("/completion", prompt="ban", n_probs=2, **settings))
    assert server.complete("ban", n_predict=5)["tokens_predicted"] == 5


def test_variables_set_flags_and_the_command_line_wins(serve, model_file, tmp_path):
    env = {
        "LLAMA_ARG_HF_REPO": "not/used",
        "LLAMA_OFFLINE": "1",
        "LLAMA_ARG_CTX_SIZE": "256",
        "LLAMA_ARG_N_PARALLEL": "3",
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    props = serve("--ctx_size", 128, env=env).get("/props")
    assert (props["default_generation_settings"]["n_ctx"], props["total_slots"]) == (128, 3)
    assert props["model_path"] == str(model_file())
    assert (tmp_path / "data/reprise/cache").is_dir()


def test_verbose_logs_each_request(serve):
    for flags in [(), ("-v",)]:
        server = serve(*flags)
        server.get("/health")
        server.stop()
        assert ('GET "/health" 200' in server.log) == bool(flags)


def test_a_body_that_is_no_json_object_is_a_bad_request(server):
    deep = '{"a": ' + "[" * 100_000 + "]" * 100_000 + ', "b": 1}'
    for path in ("/completion", "/v1/chat/completions", "/tokenize", "/detokenize", "/apply-template"):
        for body in (
            b"",
            b'{"prompt": "a',
            b"[]",
            b'{"prompt": "\xff"}',
            b'{"a": 1e999}',
            deep,
        ):
            assert "JSON" in error_of(server.request("POST", path, data=body), 400)["message"]


def test_an_unknown_route_and_a_huge_body_get_json_errors(server):
    assert "GET /nothing" in error_of(server.request("GET", "/nothing"), 404)["message"]
    assert "64 MiB" in error_of(server.request("POST", "/tokenize", data=b" " * (65 << 20)), 413)["message"]


def test_a_busy_port_is_reported_before_the_model_is_looked_for(server, home):
    port = urlsplit(server.url).port
    message = only_error(home.run("serve", "-m", "missing.gguf", "--port", port), 5)
    assert f"port {port}" in message
    assert "in use" in message
    assert server.get("/health") == {"status": "ok"}


def test_the_host_flag_chooses_the_address(serve):
    server = serve("--host", "127.0.0.2")
    assert server.get("/health") == {"status": "ok"}
    assert urlsplit(server.url).hostname == "127.0.0.2"


def test_health_says_loading_until_the_model_is_ready(home):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(TIMEOUT_S)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}"}
        with home.start("serve", "-hf", "owner/tiny", "--port", port, env=env) as process:
            try:
                with (
                    silent_hub.accept()[0],
                    closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)) as connection,
                ):
                    connection.request("GET", "/health")
                    response = connection.getresponse()
                    error = json.load(response)["error"]
                    assert (response.status, error["message"]) == (503, "Loading model")
            finally:
                process.kill()


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_cancels_and_keeps_the_work(serve, stream):
    server = serve("-np", 1, model=ENDLESS)
    with send(server, ENDLESS_REQUEST | {"stream": stream}) as connection:
        # The only slot is taken once a short request gets no answer.
        wait_until(lambda: not is_answered_at_once(server), "the request runs")
        if stream:
            assert connection.getresponse().readline().startswith(b"data: ")
    assert cached(server.complete(ENDLESS_REQUEST["prompt"])) >= 100


def test_health_answers_while_many_requests_wait(serve):
    server = serve("-np", 1, model=ENDLESS)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(send(server, ENDLESS_REQUEST | {"stream": True})) for _ in range(64)
        ]
        streams = [connection.getresponse() for connection in connections]
        assert all(stream.status == 200 for stream in streams)
        assert server.get("/health") == {"status": "ok"}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_open_requests_with_an_error_and_keeps_their_state(serve, how):
    server = serve(model=ENDLESS)
    with send(server, ENDLESS_REQUEST | {"stream": True}) as connection:
        response = connection.getresponse()
        assert response.readline().startswith(b"data: ")
        server.stop(how)
        last = json.loads(response.read().split(b"data: ")[-1])
    assert last["error"]["type"] == "unavailable_error"
    assert cached(serve(model=ENDLESS).complete(ENDLESS_REQUEST["prompt"])) >= 100
