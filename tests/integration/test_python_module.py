"""The wheel's Python module, against the built program."""

import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import anthropic
import harness
import openai
import pytest
import reprise
from commands import Commands
from harness import TIMEOUT_S, bits, user, wait_until
from office_files import pdf
from tiny_models import words

BRIEF = {"temperature": 0, "max_tokens": 4}
LEASE = "The lease ends in March 2031."


@pytest.fixture(autouse=True)
def environment(home, monkeypatch):
    """The module and its servers see only the test's home."""
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def start(model_file):
    servers = []

    def start(*flags) -> reprise.Server:
        servers.append(reprise.start(model_file(), flags=flags, program=harness.BINARY))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def is_running(pid: int) -> bool:
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def text_of(home, id: str) -> str:
    return Commands(home)("doc", "show", id).removesuffix("\n")


def test_documents_are_added_searched_asked_and_removed(start, home, tmp_path):
    (tmp_path / "lease.pdf").write_bytes(pdf("Dear tenant,", LEASE))
    server = start()
    lease = server.add(tmp_path / "lease.pdf")
    notes = server.add_text(words(200), "notes/a b?#%.txt")
    assert (lease.id, lease.pages, lease.cached, notes.tokens > 200) == ("lease.pdf", 2, True, True)
    assert [document.id for document in server.documents()] == [lease.id, notes.id]

    (hit,) = server.search("When does the lease end?", limit=1)
    assert (hit.document, hit.page, hit.text) == ("lease.pdf", 2, LEASE)
    assert text_of(home, hit.document)[hit.start : hit.end] == LEASE
    assert server.search("lease", "notes/*") == server.search("lease", []) == []

    grammar = f"root ::= {json.dumps(LEASE)}"
    answer = server.ask("When does the lease end?", cite=True, grammar=grammar)
    assert (answer.text, answer.sources) == (LEASE, ["lease.pdf"])
    assert [(quote.page, quote.text) for quote in answer.citations] == [(2, LEASE)]
    assert server.ask("When does the lease end?", grammar=grammar).citations == []

    server.remove(lease.id)
    assert server.search("lease") == []
    with pytest.raises(reprise.Error, match=r"lease\.pdf") as refusal:
        server.ask("When?", lease.id)
    assert refusal.value.status == 404
    with pytest.raises(reprise.Error, match="no document matches"):
        server.ask("When?", [])


def test_an_answer_is_that_of_the_command_line_and_comes_from_the_cache_after_a_restart(
    start, home, model_file
):
    with start() as server:
        server.add_text(words(200), "notes/a")
    assert not is_running(server.pid)
    answer = start().ask("ban?", "notes/*", **BRIEF)
    asked = Commands(home, "-m", model_file())("ask", "-d", "notes/a", "--temp", 0, "-n", 4, "--json", "ban?")
    expected = json.loads(asked)
    assert (answer.sources, answer.cached_tokens > 200) == (["notes/a"], True)
    assert answer.text == harness.answer(expected)
    assert answer.reply["usage"]["prompt_tokens"] == expected["usage"]["prompt_tokens"]


def test_documents_that_exceed_the_context_are_searched(start):
    server = start("-c", 512)
    server.add_text("\n\n".join([*(words(100, seed) for seed in range(12)), LEASE]), "long")
    server.add_text(LEASE, "short")
    assert server.ask("lease?", "long", **BRIEF).reply["search"]["sources"][0]["document"] == "long"
    assert "search" not in server.ask("lease?", "short", **BRIEF).reply


def test_a_file_replaces_only_its_own_document_unless_the_id_is_given(start, home, tmp_path):
    first, second = tmp_path / "a/report.txt", tmp_path / "b/report.txt"
    for file in (first, second):
        file.parent.mkdir()
        file.write_text(f"From {file.parent.name}.")
    Commands(home)("doc", "add", first)
    server = start()
    with pytest.raises(reprise.Error, match="has another text"):
        server.add(second)
    assert text_of(home, "report.txt") == "From a."
    for text in ("Changed.", "Changed again."):
        first.write_text(text)
        server.add(first)
        assert text_of(home, "report.txt") == text
    server.add(first.rename(tmp_path / "report.txt"))
    server.add(second, "report.txt")
    assert text_of(home, "report.txt") == "From b."


def test_files_are_read_as_people_save_and_name_them(start, home, tmp_path):
    server = start()
    for name, content, text in [
        ('naïve "a;b".txt', "Größe\r\n".encode("utf-16"), "Größe"),
        (os.fsdecode(b"caf\xe9\\.txt"), b"Latin", "Latin"),
        ("data.json", b'{"text": "whole"}', '{"text": "whole"}'),
    ]:
        (tmp_path / name).write_bytes(content)
        assert text_of(home, server.add(tmp_path / name).id).strip() == text
    (tmp_path / "page.html").write_text("<p>A <b>part</b> of a page</p>")
    assert server.add(tmp_path / "page.html", "page").entry["original"]["media_type"].startswith("text/html")
    (tmp_path / "greek").write_bytes("Ναι".encode("cp1253"))
    assert text_of(home, server.add(tmp_path / "greek", encoding="windows-1253").id) == "Ναι"

    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(65 << 20)
    with pytest.raises(reprise.Error, match="larger than") as refusal:
        server.add(tmp_path / "huge")
    assert refusal.value.status == 413


def test_the_official_sdks_chat_with_a_started_server(start):
    server = start()
    server.add_text(words(200), "notes")
    asked = {"model": "any", "max_tokens": 4, "messages": [user("ban?")], "extra_body": {"document": "notes"}}
    with openai.OpenAI(base_url=server.base_url, api_key=server.api_key) as sdk:
        assert sdk.chat.completions.create(**asked).usage.prompt_tokens_details.cached_tokens > 200
    with anthropic.Anthropic(base_url=server.url, api_key=server.api_key) as sdk:
        assert sdk.messages.create(**asked).usage.cache_read_input_tokens > 200


def test_a_started_server_is_on_loopback_and_needs_a_key_that_other_users_cannot_see(start, monkeypatch):
    for name, value in {"LLAMA_ARG_HOST": "0.0.0.0", "LLAMA_LOG_VERBOSITY": "1"}.items():
        monkeypatch.setenv(name, value)
    server = start("--host", "0.0.0.0", "--log-disable", "--log-timestamps")
    address = urlsplit(server.url)
    assert f"0100007F:{address.port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    assert server.api_key not in Path(f"/proc/{server.pid}/cmdline").read_text()
    assert server.api_key != start().api_key
    for key in (None, "sk-guessed"):
        with pytest.raises(reprise.Error) as refusal:
            reprise.connect(server.url, key)
        assert refusal.value.status == 401
    assert reprise.connect(server.url, server.api_key).documents() == []


OWNER = """
import os, signal, sys, reprise
server = reprise.start(sys.argv[1], program=sys.argv[2])
if os.fork() == 0:
    sys.exit()
os.wait()
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
server.add_text("A text.", "d")
print(server.pid, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("end", ["exit", "kill"])
def test_a_started_server_outlives_a_fork_and_a_ctrl_c_but_not_its_owner(model_file, home, end):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, model_file(), harness.BINARY],
        env=home.env | {"PYTHONPATH": str(Path(reprise.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as owner:
        pid = int(owner.stdout.readline())
        assert is_running(pid)
        if end == "kill":
            owner.kill()
        owner.stdin.close()
        assert owner.wait(TIMEOUT_S) == (0 if end == "exit" else -signal.SIGKILL)
    wait_until(lambda: not is_running(pid), "the server has ended")
    assert home.records()


def test_a_started_server_outlives_the_thread_that_started_it(start):
    with ThreadPoolExecutor(1) as pool:
        server, thread = pool.submit(lambda: (start(), threading.get_native_id())).result()
    wait_until(lambda: not Path(f"/proc/self/task/{thread}").exists(), "the thread has ended")
    assert bits(server.ask("ban?", logprobs=True, top_logprobs=2, **BRIEF).reply)


def test_a_server_that_cannot_start_says_why(start, tmp_path):
    with pytest.raises(reprise.Error, match=r"absent\.gguf"):
        reprise.start(tmp_path / "absent.gguf", program=harness.BINARY)
    with pytest.raises(reprise.Error, match="--no-such-flag"):
        start("--no-such-flag")
    with pytest.raises(reprise.Error, match="there is no program"):
        reprise.start(program=tmp_path / "absent")
    with pytest.raises(TypeError, match="list of arguments"):
        reprise.start(flags="-c 512")


def test_a_running_server_is_found_by_its_address_or_the_variables(serve, monkeypatch, tmp_path_factory):
    url = serve("--api-key", "k", "--api-prefix", "/llm").url
    reprise.connect(f"{url.removeprefix('http://')}/v1/", "k").add_text("A text.", "d")
    monkeypatch.setenv("REPRISE_URL", url)
    monkeypatch.setenv("REPRISE_API_KEY", "k")
    assert [document.id for document in reprise.connect().documents()] == ["d"]
    on_a_socket = serve("--host", tmp_path_factory.mktemp("s") / "r.sock", "--api-key", "k")
    assert len(reprise.connect(on_a_socket.url).documents()) == 1


def test_an_address_without_reprise_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(reprise.Error, match="no answer from") as refusal:
            reprise.connect(f"127.0.0.1:{unused.getsockname()[1]}")
    assert refusal.value.status is None
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        with pytest.raises(reprise.Error, match="not one of Reprise's"):
            reprise.connect(f"127.0.0.1:{other.server_port}")
    with pytest.raises(reprise.Error, match="not a server's address"):
        reprise.connect("ftp://127.0.0.1")
