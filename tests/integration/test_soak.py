"""Mixed traffic on one store, with cancels, kills and damage: briefly here, and long in scripts/soak."""

import itertools
import os
import random
import re
import shutil
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import requests
from harness import PROBE, TIMEOUT_S, bits, cached, system, user
from tiny_models import words

SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", "0.3"))
MIB = 1 << 20
DISK_MIB = 8
MODEL = "lfm2-window"  # It has full layers, a window and recurrent state.
FLAGS = ("--cache-ram", 4, "--cache-disk", DISK_MIB, "-t", 1, "-c", 1024)
CLIENTS = 3


def text_of(number: int) -> str:
    """Texts share their starts, so that there are forks."""
    return words(120, number % 4) + words(40 + number % 7 * 20, 100 + number)


class Soak:
    """One server runs throughout, to show its memory. The other is killed again and again."""

    def __init__(self, serve, cold):
        self.start = lambda: serve(*FLAGS, model=MODEL)
        self.steady, self.victim = self.start(), self.start()
        self.cold, self.answers, self.lock = cold, {}, threading.Lock()
        self.counts = Counter()
        self.deadline = time.monotonic() + SECONDS
        self.resident = []

    def count(self, event: str, amount: int = 1) -> None:
        with self.lock:
            self.counts[event] += amount

    def right_answer(self, text: int, question: int) -> list:
        with self.lock:
            if (text, question) not in self.answers:
                reply = self.cold.chat([system(text_of(text)), user(words(10, question))])
                self.answers[text, question] = bits(reply)
            return self.answers[text, question]

    def disturb(self, luck: random.Random) -> None:
        cache = self.steady.home.store / "cache"
        while time.monotonic() < self.deadline:
            time.sleep(luck.uniform(0.5, 3))
            status = Path(f"/proc/{self.steady.process.pid}/status").read_text()
            self.resident.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024)
            harm = luck.choice(["kill"] * 3 + ["flip", "cut", "remove"] * 2 + ["wipe"])
            self.count(harm)
            if harm == "kill":
                self.victim.kill()
                self.victim = self.start()
                continue
            with suppress(OSError, IndexError):  # The servers change the folder too.
                files = cache.glob("*.db*" if luck.random() < 0.2 else "records/*")
                file = luck.choice(list(files))
                if harm == "flip":
                    with file.open("r+b") as stream:
                        stream.seek(luck.randrange(file.stat().st_size + 1))
                        stream.write(luck.randbytes(4))
                elif harm == "cut":
                    os.truncate(file, luck.randrange(file.stat().st_size + 1))
                else:
                    file.unlink() if harm == "remove" else shutil.rmtree(cache)


class Client:
    """Knows what each of its documents may hold: a change that a kill cut off may have happened."""

    def __init__(self, soak: Soak, number: int):
        self.soak, self.luck = soak, random.Random(number)
        self.documents = {f"{number}-{each}": {None} for each in range(4)}

    def run(self) -> None:
        with requests.Session() as self.http:
            self.http.trust_env = False
            while time.monotonic() < self.soak.deadline:
                server = self.luck.choice([self.soak.steady, self.soak.victim])
                action = self.luck.choice(
                    [self.ask] * 4 + [self.ask_by_id] * 3 + [self.change] * 2 + [self.cancel]
                )
                try:
                    action(server.url, self.luck.choice(list(self.documents)))
                except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    assert server is not self.soak.steady
                time.sleep(self.luck.uniform(0, 0.2))
            for name in self.documents:
                self.read(self.soak.steady.url, name)

    def chat(self, url: str, text: int, messages: list[dict], **fields) -> None:
        question = self.luck.randrange(8)
        body = {"messages": [*messages, user(words(10, question))]} | PROBE | fields
        response = self.http.post(f"{url}/v1/chat/completions", json=body, timeout=TIMEOUT_S)
        assert response.status_code == 200, response.text
        assert bits(response.json()) == self.soak.right_answer(text, question)
        self.soak.count("answers")
        self.soak.count("reused", cached(response.json()) > 100)

    def ask(self, url: str, _: str) -> None:
        text = self.luck.randrange(60)
        self.chat(url, text, [system(text_of(text))])

    def ask_by_id(self, url: str, name: str) -> None:
        if (text := self.read(url, name)) is not None:
            self.chat(url, text, [], document=name)

    def read(self, url: str, name: str) -> int | None:
        response = self.http.get(f"{url}/v1/documents/{name}", timeout=TIMEOUT_S)
        assert response.status_code in (200, 404), response.text
        possible = {None if text is None else text_of(text): text for text in self.documents[name]}
        text = possible[response.json().get("text")]
        self.documents[name] = {text}
        return text

    def change(self, url: str, name: str) -> None:
        text = self.luck.choice([None, *self.luck.sample(range(60), 3)])
        self.documents[name].add(text)
        method, body = ("DELETE", None) if text is None else ("PUT", {"text": text_of(text)})
        response = self.http.request(method, f"{url}/v1/documents/{name}", json=body, timeout=TIMEOUT_S)
        assert response.status_code == 200 or (method, response.status_code) == ("DELETE", 404), response.text
        self.documents[name] = {text}
        self.soak.count("changes")

    def cancel(self, url: str, _: str) -> None:
        body = {"prompt": words(300, self.luck.randrange(1 << 30)), "stream": True, "ignore_eos": True}
        with self.http.post(f"{url}/completion", json=body, stream=True, timeout=TIMEOUT_S) as response:
            list(itertools.islice(response.iter_lines(), self.luck.randrange(4)))
        self.soak.count("cancels")


def test_no_answer_is_wrong_no_document_is_lost_and_memory_is_flat(serve, serve_cold, home, capsys):
    soak = Soak(serve, serve_cold("-t", 1, model=MODEL))
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        work = [pool.submit(Client(soak, number).run) for number in range(CLIENTS)]
        work.append(pool.submit(soak.disturb, random.Random(0)))
        for each in work:
            each.result()

    quarter = max(1, len(soak.resident) // 4)
    early, late = (
        statistics.median(soak.resident[quarter : 2 * quarter]),
        statistics.median(soak.resident[-quarter:]),
    )
    with capsys.disabled():
        print(f"\n{dict(soak.counts)}\nresident MiB: second quarter {early:.1f}, last quarter {late:.1f}")
    assert soak.counts["reused"] > 0
    assert late <= early + 16
    soak.steady.stop()
    soak.victim.stop()
    assert sum(file.stat().st_size for file in home.cache_files()) <= DISK_MIB * MIB
