"""Runs the built program as a user would: in a home folder of its own, and on loopback."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import openai
import requests

BINARY = Path(os.environ.get("REPRISE_BINARY", Path(__file__).parents[2] / "build/release/reprise"))
TIMEOUT_S = 60

# Greedy, with enough of the distribution to show a change in any logit.
PROBE = {"temperature": 0, "n_predict": 4, "n_probs": 8, "ignore_eos": True, "return_tokens": True}


def libllama() -> Path:
    """The llama.cpp that the program loads: the package's, or that of REPRISE_LLAMA_PREFIX."""
    return Path(
        re.search(r"=> (\S+/libllama\.so\S*)", subprocess.check_output(["ldd", BINARY], text=True))[1]
    )


class Home:
    """A user who has never run Reprise. Nothing of the real user's settings reaches the program."""

    def __init__(self, path: Path):
        path.mkdir(parents=True)
        self.path = path
        self.store = path / ".local/share/reprise"
        self.env = {"HOME": str(path), "PATH": os.defpath, "OLLAMA_MODELS": str(path / ".ollama/models")}
        self.env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

    def cache_files(self) -> list[Path]:
        return [path for path in (self.store / "cache").rglob("*") if path.is_file()]

    def records(self) -> list[Path]:
        return [path for path in self.cache_files() if not is_index(path)]

    def start(self, *args, env: dict[str, str] | None = None, **options) -> subprocess.Popen:
        """Starts `reprise ARGS`, with pipes for its output unless `options` say otherwise."""
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        return subprocess.Popen(
            [BINARY, *map(str, args)],
            env=self.env | (env or {}),
            encoding="utf-8",
            errors="replace",
            **options,
        )

    def run(self, *args, timeout: float = TIMEOUT_S, **options) -> subprocess.CompletedProcess:
        """Runs `reprise ARGS` to its end."""
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Server:
    """A running `reprise serve`, ready for requests."""

    def __init__(
        self, home: Home, *args, env: dict[str, str] | None = None, limits: dict[int, int] | None = None
    ):
        """`limits` has the values of resource limits, such as RLIMIT_FSIZE."""

        def set_limits():
            for name, value in limits.items():
                resource.setrlimit(name, (value, value))

        self.home = home
        self.log = ""
        self.url = ""
        self.http = requests.Session()
        self.http.trust_env = False
        before = set_limits if limits else None
        self.process = home.start(
            "serve", "--port", 0, *args, env=env, stdout=subprocess.DEVNULL, preexec_fn=before
        )
        self._started = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._started.wait(TIMEOUT_S)
        if not self.url:
            self.kill()
            raise AssertionError(f"the server did not start:\n{self.log}")

    def _read_log(self) -> None:
        with self.process.stderr as lines:
            for line in lines:
                self.log += line
                if found := re.search(r"listening on (\w+://\S+)", line):
                    self.url = found[1]
                    self._started.set()
        self._started.set()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Ends the server in good order, and checks that it ended well."""
        self.process.send_signal(how)
        try:
            self.process.wait(10)
        finally:
            self.kill()
        assert self.process.returncode == 0, self.log

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.http.close()

    def request(self, method: str, path: str, **options) -> requests.Response:
        return self.http.request(method, self.url + path, **({"timeout": TIMEOUT_S} | options))

    def open_request(self, path: str, **body) -> socket.socket:
        """Sends a request, and does not wait for its reply."""
        address = urlsplit(self.url)
        text = json.dumps(body).encode()
        connection = socket.create_connection((address.hostname, address.port), TIMEOUT_S)
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(text)}\r\n\r\n".encode()
            + text
        )
        return connection

    def call(self, method: str, path: str, body: dict | None = None) -> dict:
        """The reply to a request that must succeed."""
        response = self.request(method, path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, path: str) -> dict:
        return self.call("GET", path)

    def post(self, path: str, **body) -> dict:
        return self.call("POST", path, body)

    def stream(self, path: str, **body) -> list:
        """The data of a stream's events: parsed, but for the closing "[DONE]"."""
        response = self.request("POST", path, json=body | {"stream": True})
        assert response.status_code == 200, response.text
        assert response.headers["Content-Type"] == "text/event-stream"
        *events, rest = response.content.decode().split("\n\n")
        assert rest == ""
        assert all(event.startswith("data: ") for event in events)
        return ["[DONE]" if event == "data: [DONE]" else json.loads(event[6:]) for event in events]

    def complete(self, prompt, **fields) -> dict:
        return self.post("/completion", prompt=prompt, **(PROBE | fields))

    def chat(self, messages: list[dict], **fields) -> dict:
        return self.post("/v1/chat/completions", messages=messages, **(PROBE | fields))

    def tokenize(self, text: str, **fields) -> list[int]:
        return self.post("/tokenize", content=text, **fields)["tokens"]

    def rendered(self, messages: list[dict]) -> list[int]:
        return self.tokenize(self.post("/apply-template", messages=messages)["prompt"], add_special=True)

    def metric(self, name: str) -> float:
        return float(re.search(rf"^{name} (\S+)", self.request("GET", "/metrics").text, re.MULTILINE)[1])

    def wait_for_idle_prefills(self) -> None:
        wait_until(lambda: self.metric("reprise_idle_prefills") == 0, "the answers are prefilled")

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024

    def put(self, name: str, text: str, prepare: str | None = None) -> dict:
        return self.call("PUT", f"/v1/documents/{name}", {"text": text, "for": prepare})

    def sdk(self) -> openai.OpenAI:
        client = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="unused", max_retries=0, timeout=TIMEOUT_S, http_client=client
        )


def is_index(path: Path) -> bool:
    return ".db" in path.name


def size_of(files: list[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def shared(a: list[int], b: list[int]) -> int:
    return len(os.path.commonprefix([a, b]))


def system(content) -> dict:
    return {"role": "system", "content": content}


def user(content) -> dict:
    return {"role": "user", "content": content}


def assistant(content) -> dict:
    return {"role": "assistant", "content": content}


def bits(reply: dict) -> list:
    """Each generated token with its top logprobs, from a reply in either dialect. Compare with `==`."""
    steps = (
        reply["choices"][0]["logprobs"]["content"]
        if "choices" in reply
        else reply["completion_probabilities"]
    )
    assert steps
    assert all(step["top_logprobs"] for step in steps)
    return [(step["id"], [(top["id"], top["logprob"]) for top in step["top_logprobs"]]) for step in steps]


def largest_difference(a: dict, b: dict) -> float:
    """Between the top logprobs of two replies, for as long as they generate the same tokens."""
    differences = []
    for (token_a, top_a), (token_b, top_b) in zip(bits(a), bits(b), strict=True):
        # Near ties may swap ranks, so each is compared by rank and, if both list it, by token.
        differences += [abs(x - y) for (_, x), (_, y) in zip(top_a, top_b, strict=True)]
        differences += [abs(x - y) for i, x in top_a for j, y in top_b if i == j]
        if token_a != token_b:
            break
    return max(differences)


def answer(reply: dict) -> str:
    return reply["choices"][0]["message"]["content"]


def cached(reply: dict) -> int:
    return reply["timings"]["cache_n"]


def computed(reply: dict) -> int:
    return reply["timings"]["prompt_n"]


def prompt_length(reply: dict) -> int:
    return cached(reply) + computed(reply)


def cache_of(reply: dict) -> dict:
    return reply["timings"]["cache"]


def source(reply: dict) -> str:
    return cache_of(reply)["source"]


def reason(reply: dict) -> str:
    return cache_of(reply)["reason"]


def error_of(response: requests.Response, status: int) -> dict:
    """The error in a response that must have failed with `status`."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error["code"] == status
    return error


def only_error(result: subprocess.CompletedProcess, status: int) -> str:
    """The message of a command that must have failed with `status`, one line and no output."""
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    errors = [line for line in result.stderr.splitlines() if not line.startswith("info: ")]
    assert len(errors) == 1, result.stderr
    assert errors[0].startswith("error: ")
    return errors[0]


def wait_until(condition, what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
