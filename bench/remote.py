"""The wait for a first token about a document that only a remote holds, and what a hung remote adds."""

import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

import restart
import servers

VALKEY = servers.ROOT / "build/env/services/bin/valkey-server"
SHORT_PROMPT = 100


@contextmanager
def valkey() -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """An empty one on loopback, and its URL."""
    port = servers.free_port()
    command = [str(VALKEY), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process, f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


def one_round(model: str, threads: int) -> tuple[float, ...]:
    """The seconds to a first token: cold, from the remote, and of a short prompt without and with a hang."""
    with valkey() as (process, url):
        flags = ("-t", threads, "--cache-remote", url)
        with servers.reprise(model, *flags) as first:
            document = restart.prose(first, restart.DOCUMENT)
            first.time(document + restart.prose(first, restart.QUESTION), 2)
            prompt = document + restart.prose(first, restart.QUESTION)
        with servers.reprise(model, "-t", threads) as alone:
            cold = alone.time(prompt, 2)
            unhindered = alone.time(servers.new_tokens(SHORT_PROMPT), 2)
        with servers.reprise(model, *flags) as second:
            fetched = second.time(prompt, 2)
            if fetched.timings["cache"]["source"] != "remote":
                raise RuntimeError(f"the remote was not used: {fetched.timings}")
            time.sleep(1)  # What was fetched is being written to the disk.
            process.send_signal(signal.SIGSTOP)
            hindered = [second.time(servers.new_tokens(SHORT_PROMPT), 2) for _ in range(2)]
    return tuple(timing.first_token_s for timing in (cold, fetched, unhindered, *hindered))


def run(model: str, threads: int, rounds: int) -> None:
    results = [one_round(model, threads) for _ in range(rounds)]
    figures = {
        "First token, cold (ms)": [1000 * cold for cold, *_ in results],
        "First token from the remote (ms)": [1000 * fetched for _, fetched, *_ in results],
        "Times sooner": [cold / fetched for cold, fetched, *_ in results],
        "Added by a hang, first request (ms)": [1000 * (hung - plain) for *_, plain, hung, _ in results],
        "Added by a hang, next request (ms)": [1000 * (hung - plain) for *_, plain, _, hung in results],
    }
    servers.print_heading(f"{model}, {restart.QUESTION} tokens about {restart.DOCUMENT:,}", "Figure", "Value")
    for name, values in figures.items():
        servers.print_row(name, servers.spread(values, 1))
