"""A stop signal writes the state out and ends the process, whatever clients do."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from commands import Commands
from harness import TIMEOUT_S, bits, cached, prompt_length, user
from tiny_models import words

# This model resumes only from checkpoints, and that of a turn stays in RAM until the server is idle.
MODEL = "qwen35"
CHAT = [user(words(300))]
PROMISED_S = 5


@pytest.fixture(autouse=True)
def hangups_are_heard():
    """If the tests run under nohup, the program would inherit that. A handler is not inherited."""
    before = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


def connect(server) -> socket.socket:
    address = urlsplit(server.url)
    return socket.create_connection((address.hostname, address.port), TIMEOUT_S)


@contextmanager
def trickling(server, opening: bytes):
    """A client that sends a byte now and then, and so never times out."""
    done = threading.Event()

    def trickle():
        with suppress(OSError):
            while not done.wait(0.1):
                connection.sendall(b"a")

    with connect(server) as connection:
        connection.sendall(opening)
        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_no_client_holds_a_stop_off_or_costs_the_checkpoints(serve, home, how):
    Commands(home)(
        "doc", "add", "--no-read", "--id", "large", "-", input="ban\n" * 2**21
    )  # Fills any socket.
    server = serve("--timeout", 600, "--no-idle-reads", model=MODEL)
    with ExitStack() as clients:
        clients.enter_context(connect(server))
        clients.enter_context(trickling(server, b"GET /health HTTP/1.1\r\nX-Slow: "))
        clients.enter_context(trickling(server, b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"))
        never_reading = clients.enter_context(connect(server))
        never_reading.sendall(b"GET /v1/files/large/content HTTP/1.1\r\n\r\n")
        assert never_reading.recv(12) == b"HTTP/1.1 200"
        first = server.chat(CHAT)

        for again in (how, how, signal.SIGINT):
            server.process.send_signal(again)
        assert server.process.wait(PROMISED_S) == 0

    reply = serve("--no-idle-reads", model=MODEL).chat(CHAT)
    assert cached(first) == 0
    assert cached(reply) > 300
    assert bits(reply) == bits(first)


def test_nor_does_a_tls_handshake_that_never_ends(serve, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    openssl = shutil.which("openssl", path=Path(sys.executable).parent)
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *options.split(), "-out", certificate, "-keyout", key], check=True)
    server = serve("--ssl-cert-file", certificate, "--ssl-key-file", key, "--timeout", 600)
    server.http.verify = str(certificate)
    with trickling(server, b"\x16\x03\x01\x10\x00"):  # The head of a handshake record of 4 KiB.
        server.get("/health")  # By now the earlier connection has been accepted.
        server.process.terminate()
        assert server.process.wait(PROMISED_S) == 0


def test_a_stop_while_the_model_loads_ends_the_server_and_frees_its_socket(home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(TIMEOUT_S)
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}"}
        with home.start("serve", "-hf", "owner/tiny", "--host", "s.sock", env=env, cwd=tmp_path) as process:
            try:
                with silent_hub.accept()[0]:
                    assert (tmp_path / "s.sock").exists()
                    process.terminate()
                    assert process.wait(PROMISED_S) == 0
            finally:
                process.kill()
    assert not (tmp_path / "s.sock").exists()


@contextmanager
def chatting(home, model: Path, **options):
    flags = ("-m", model, "--json", "--temp", 0, "-n", 4, "--session", "s")
    with home.start("chat", *flags, stdin=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def say(chat: subprocess.Popen, line: str) -> dict:
    print(line, file=chat.stdin, flush=True)
    return json.loads(chat.stdout.readline())


def test_a_hangup_keeps_the_state_of_a_chat(home, model_file):
    with chatting(home, model_file(MODEL)) as chat:
        first = say(chat, words(300))
        chat.send_signal(signal.SIGHUP)
        assert chat.wait(TIMEOUT_S) == 128 + signal.SIGHUP
    reply = Commands(home).json("chat", "--resume", "-n", 1, input="ban?")
    assert cached(reply) >= prompt_length(first) - 20 > 200


def test_a_hangup_stays_ignored_under_nohup(home, model_file):
    with chatting(
        home, model_file(), preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    ) as chat:
        say(chat, "ban?")
        chat.send_signal(signal.SIGHUP)
        say(chat, "ten?")
        chat.stdin.close()
        assert chat.wait(TIMEOUT_S) == 0
