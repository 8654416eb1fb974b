"""How often a search finds the answer, and how long it takes, beside SQLite's own BM25."""

import json
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import servers

EMBEDDER = ("--embedding-model", "sentence-transformers/all-MiniLM-L6-v2")
RERANKER = ("--rerank-model", "cross-encoder/ms-marco-MiniLM-L6-v2")
MODELS = {"words": (), "words and vectors": EMBEDDER, "words, vectors and reranking": EMBEDDER + RERANKER}

DOCUMENTS = 10_000
TIMED_QUESTIONS = 50
COMMON_WORDS = "the of and in to a was is for as by with that on from at which it"


@dataclass(frozen=True, order=True)
class Span:
    document: str
    start: int
    end: int

    def holds(self, other: "Span") -> bool:
        return self.document == other.document and self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Shelf:
    texts: dict[str, str]
    questions: list[tuple[str, Span]]

    @staticmethod
    def read(file: Path) -> "Shelf":
        articles = json.loads(file.read_text())
        questions = [
            (one["question"], Span(article["title"], one["start"], one["start"] + len(one["answer"])))
            for article in articles
            for one in article["questions"]
        ]
        return Shelf({article["title"]: article["text"] for article in articles}, questions)

    def paragraphs(self) -> list[Span]:
        return [
            Span(name, *found.span())
            for name, text in self.texts.items()
            for found in re.finditer(".+", text)
        ]

    def text_of(self, span: Span) -> str:
        return self.texts[span.document][span.start : span.end]


def plain_bm25(shelf: Shelf, spans: Sequence[Span]) -> Callable[[str], list[Span]]:
    """FTS5 with its default tokenizer and ranking, in memory, asked for any of the query's words."""
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE spans USING fts5(text)")
    database.executemany(
        "INSERT INTO spans (rowid, text) VALUES (?, ?)", enumerate(map(shelf.text_of, spans))
    )
    database.execute("INSERT INTO spans (spans) VALUES ('optimize')")

    def find(query: str) -> list[Span]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        rows = database.execute("SELECT rowid FROM spans(?) ORDER BY bm25(spans) LIMIT 10", [words])
        return [spans[row] for (row,) in rows]

    return find


@contextmanager
def stored(shelf: Shelf) -> Iterator[str]:
    """A store that has the shelf's texts, under their names."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as store:
        for name, text in shelf.texts.items():
            Path(folder, name).write_text(text)
        sync: list[str | Path] = [
            servers.PROGRAMS / "reprise",
            "doc",
            "sync",
            folder,
            "--prefix",
            "",
            "--no-read",
            "--store",
            store,
        ]
        subprocess.run(sync, check=True, capture_output=True)
        yield store


@contextmanager
def searching(model: str, store: str, flags: Sequence[object]) -> Iterator[Callable[..., list[Span]]]:
    with servers.reprise(model, "--no-idle-reads", *flags, store=store) as server:

        def search(query: str, **fields: str) -> Any:
            return server.call("/v1/search", {"query": query} | fields)

        while search("ready").get("pending_vectors"):
            time.sleep(2)
        yield lambda query, **fields: [
            Span(hit["document"], hit["start"], hit["end"]) for hit in search(query, **fields)["data"]
        ]


def print_accuracy(name: str, shelf: Shelf, find: Callable[[str], list[Span]]) -> set[Span]:
    """Returns the spans that were found."""
    results = [(find(question), answer) for question, answer in shelf.questions]
    shares = (
        statistics.mean(any(span.holds(answer) for span in found[:count]) for found, answer in results)
        for count in (1, 5)
    )
    servers.print_row(name, *(f"{share:.1%}" for share in shares))
    return {span for found, _ in results for span in found}


def measure_accuracy(name: str, shelf: Shelf, model: str, threads: int) -> None:
    servers.print_heading(f"{name}, {len(shelf.questions)} questions", "Ranking", "First", "Among five")
    print_accuracy("Plain BM25, paragraphs", shelf, plain_bm25(shelf, shelf.paragraphs()))
    with stored(shelf) as store:
        for ranking, flags in MODELS.items():
            with searching(model, store, ("-t", threads, *flags)) as find:
                passages = print_accuracy(f"Reprise, {ranking}", shelf, find)
            if not flags:
                print_accuracy("Plain BM25, Reprise's passages", shelf, plain_bm25(shelf, sorted(passages)))


def milliseconds(find: Callable[[str], list[Span]], queries: Sequence[str]) -> list[float]:
    waits = []
    for query in queries:
        start = time.perf_counter()
        find(query)
        waits.append(1000 * (time.perf_counter() - start))
    return waits


def measure_speed(shelf: Shelf, model: str, threads: int, rounds: int) -> None:
    """The documents repeat the shelf's text, so even its rarest word is in many of them."""
    chance = random.Random(0)
    paragraphs = [shelf.text_of(span) for span in shelf.paragraphs()]
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph.split(". ")]
    questions = [question for question, _ in chance.sample(shelf.questions, TIMED_QUESTIONS)]
    work = [
        ("questions", questions, {}),
        ("questions, with a glob", questions, {"document": "*"}),
        ("18 common words", [COMMON_WORDS] * 5, {}),
    ]
    # Embedding the long documents would take most of an hour.
    shelves = [("5 paragraphs", paragraphs, 5, ()), ("1 sentence, with vectors", sentences, 1, EMBEDDER)]
    servers.print_heading(
        f"{DOCUMENTS:,} documents, ms", "Documents", "Queries", "Reprise", "Plain BM25", "Times faster"
    )
    for name, pieces, count, flags in shelves:
        large = Shelf({str(i): "\n\n".join(chance.sample(pieces, count)) for i in range(DOCUMENTS)}, [])
        peer = plain_bm25(large, large.paragraphs())
        with stored(large) as store, searching(model, store, ("-t", threads, *flags)) as find:
            for kind, queries, fields in work:
                turns = servers.in_turns(
                    [partial(find, **fields), peer], rounds, partial(milliseconds, queries=queries)
                )
                ours, theirs = ([wait for turn in one for wait in turn] for one in turns)
                ratio = statistics.median(theirs) / statistics.median(ours)
                servers.print_row(
                    name, kind, servers.spread(ours, 1), servers.spread(theirs, 1), f"{ratio:.1f}"
                )


def run(folder: Path, part: str | None, model: str, threads: int, rounds: int) -> None:
    """`folder` has JSON files of articles, each with a `title`, a `text` and `questions`."""
    shelves = {file.name: Shelf.read(file) for file in sorted(folder.glob("*.json"))}
    if not shelves:
        raise SystemExit(f"{folder} has no JSON file of articles")
    if part != "speed":
        for name, shelf in shelves.items():
            measure_accuracy(name, shelf, model, threads)
    if part != "accuracy":
        measure_speed(next(iter(shelves.values())), model, threads, rounds)
