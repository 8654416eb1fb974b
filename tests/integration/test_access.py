"""Who may use a server and at which address, and that users with different keys are kept apart."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from harness import TIMEOUT_S, bits, cached, error_of, only_error, prompt_length, user
from tiny_models import words

FIRST, SECOND, THIRD = "sk-first-0123", "sk-second-4567", "sk-third-89ab"
PROMPT = words(100)


def using(server, key: str):
    server.http.headers["Authorization"] = f"Bearer {key}"
    return server


def test_only_health_and_models_are_public(serve):
    server = serve("--api-key", FIRST, "--metrics")
    assert server.get("/health") == server.get("/v1/health") == {"status": "ok"}
    assert server.get("/v1/models")["data"][0]["status"] == {"value": "loaded"}
    for method, path in [
        ("GET", "/props"),
        ("GET", "/metrics"),
        ("GET", "/slots"),
        ("GET", "/v1/documents"),
        ("DELETE", "/v1/files/a"),
        ("PUT", "/v1/documents/a"),
        ("POST", "/completion"),
        ("POST", "/v1/chat/completions"),
    ]:
        response = server.request(method, path, json={"text": "a"} if method[0] == "P" else None)
        assert error_of(response, 401)["type"] == "authentication_error"
    anthropic = server.request("POST", "/v1/messages", json={"messages": [user("a")]}).json()
    assert (anthropic["type"], anthropic["error"]["type"]) == ("error", "authentication_error")


def test_a_key_is_taken_from_either_header(serve):
    server = serve(env={"LLAMA_API_KEY": f"{FIRST},{SECOND}"})

    def status(headers: dict) -> int:
        return server.request("POST", "/tokenize", json={"content": PROMPT}, headers=headers).status_code

    for wrong in ("", "Bearer", f"Bearer {FIRST[:-1]}", f"Bearer {FIRST}0", f"Bearer {FIRST},{SECOND}"):
        assert status({"Authorization": wrong}) == 401
    assert status({"Authorization": f"Bearer {FIRST}"}) == 200
    assert status({"Authorization": f"bearer {SECOND}"}) == 200
    assert status({"X-Api-Key": FIRST}) == 200
    assert status({"Authorization": "Bearer other", "x-api-key": SECOND}) == 200


def test_keys_are_kept_apart_across_a_restart_and_never_stored(serve, home):
    server = serve("--api-key", f"{FIRST},{SECOND}", "-v")
    first = using(server, FIRST).complete(PROMPT)
    server.put("notes", words(50, seed=1))
    assert cached(using(server, SECOND).complete(PROMPT)) == 0
    assert cached(using(server, FIRST).complete(PROMPT)) == prompt_length(first) - 1
    assert all(slot["n_past"] == 0 for slot in using(server, SECOND).get("/slots"))
    server.stop()

    restarted = serve("--api-key", THIRD, "--api-key", FIRST, "-v")
    assert cached(using(restarted, THIRD).complete(PROMPT)) == 0
    error_of(restarted.request("GET", "/v1/documents/notes"), 404)
    error_of(restarted.request("POST", "/completion", json={"prompt": "a", "document": "notes"}), 404)
    again = using(restarted, FIRST).complete(PROMPT)
    assert cached(again) == prompt_length(first) - 1
    assert bits(again) == bits(first)
    assert restarted.get("/v1/documents/notes")["id"] == "notes"
    restarted.stop()

    written = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    for key in (FIRST, SECOND, THIRD):
        assert key.encode() not in written
        assert key not in server.log + restarted.log


def test_keys_of_one_name_share_a_tenant(serve, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes(f"# Comment\r\n{FIRST} team\r\n\r\n{SECOND}\tteam # New\n{THIRD}".encode())
    server = serve("--api-key-file", keys)
    first = using(server, FIRST).complete(PROMPT)
    assert cached(using(server, SECOND).complete(PROMPT)) == prompt_length(first) - 1
    assert cached(using(server, THIRD).complete(PROMPT)) == 0
    for wrong in ("team", "#"):
        error_of(using(server, wrong).request("GET", "/props"), 401)


@pytest.mark.parametrize("text", ["# None\n", f"{FIRST} a b\n", f"{FIRST} a\n{FIRST} b\n"])
def test_a_bad_key_file_stops_the_start(home, tmp_path, text):
    (tmp_path / "keys").write_text(text)
    message = only_error(home.run("serve", "--port", 0, "--api-key-file", tmp_path / "keys"), 2)
    assert "--api-key-file must" in message
    assert FIRST not in message


def test_a_prefix_moves_every_route(serve):
    server = serve("--api-prefix", "/messages/v1.0/")
    assert server.url.endswith("/messages/v1.0")
    assert server.put("a", PROMPT)["id"] == "a"
    assert "type" not in server.request("POST", "/completion", json={}).json()  # Not Anthropic's form.
    assert bits(server.complete(PROMPT))
    root = server.url.removesuffix("/messages/v1.0")
    for path in ("/health", "/messages/v1x0/health"):
        assert server.http.get(root + path, timeout=TIMEOUT_S).status_code == 404


def test_tls_serves_only_those_who_speak_it(serve, home, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    openssl = shutil.which("openssl", path=Path(sys.executable).parent)
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *options.split(), "-out", certificate, "-keyout", key], check=True)
    server = serve("--ssl-cert-file", certificate, "--ssl-key-file", key)
    assert server.url.startswith("https://")
    server.http.verify = str(certificate)
    whole = server.complete(PROMPT)
    events = server.stream("/completion", prompt=PROMPT, temperature=0, n_predict=4, ignore_eos=True)
    assert "".join(event["content"] for event in events) == whole["content"]
    with pytest.raises(requests.ConnectionError):
        server.http.get(server.url.replace("https", "http") + "/health", timeout=TIMEOUT_S)

    assert "give both" in only_error(home.run("serve", "--port", 0, "--ssl-key-file", key), 2)
    swapped = ("--ssl-cert-file", key, "--ssl-key-file", certificate)
    assert "PEM" in only_error(home.run("serve", "--port", 0, *swapped), 2)


def test_a_unix_socket_is_served_and_removed(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    server = serve("--host", "reprise.sock")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(TIMEOUT_S)
        connection.connect("reprise.sock")
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        with connection.makefile() as reply:
            assert json.loads(reply.readlines()[-1]) == {"status": "ok"}
    server.stop()
    assert not Path("reprise.sock").exists()
