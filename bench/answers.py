"""Questions put to a whole shelf: what their citations hold, and the answers beside pasted passages."""

import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import servers

CHAT = "/v1/chat/completions"
PASTED = 5
GREEDY = {"temperature": 0, "max_tokens": 64}


@dataclass(frozen=True)
class Question:
    article: str
    text: str
    answer: str


@dataclass(frozen=True)
class Shelf:
    texts: dict[str, str]
    questions: list[Question]


@dataclass(frozen=True)
class Answer:
    text: str
    first_token_s: float
    method: str


def read_shelf(folder: Path, articles: int | None, sample: int) -> Shelf:
    """The first `articles`, with a sample of their questions that is the same in every run."""
    chosen = [one for file in sorted(folder.glob("*.json")) for one in json.loads(file.read_text())][
        :articles
    ]
    texts = {f"articles/{number:02}": article["text"] for number, article in enumerate(chosen)}
    questions = [
        Question(name, one["question"], one["answer"])
        for name, article in zip(texts, chosen, strict=True)
        for one in article["questions"]
    ]
    return Shelf(texts, random.Random(0).sample(questions, min(sample, len(questions))))


def store(server: servers.Server, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        server.call(f"/v1/documents/{quote(name)}", {"text": text}, method="PUT")


def chat_body(question: Question, **fields: object) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": question.text}], **GREEDY, **fields}


def holds(text: str, question: Question) -> bool:
    return question.answer.casefold() in text.casefold()


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def print_citations(server: servers.Server, title: str, texts: dict[str, str], shelf: Shelf) -> None:
    def message(question: Question, **fields: object) -> Any:
        body = chat_body(question, search=list(texts), citations=True, **fields)
        return server.call(CHAT, body)["choices"][0]["message"]

    def misled(question: Question) -> bool:
        """Whether it cites anything when it is made to give the answer to a question on another article."""
        others = [one for one in shelf.questions if not holds(shelf.texts[question.article], one)]
        wrong = json.dumps(random.Random(question.text).choice(others).answer, ensure_ascii=False)
        return bool(message(question, grammar=f"root ::= {wrong}")["citations"])

    store(server, texts)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda one: (one, message(one), misled(one)), shelf.questions))
    citations = [citation for _, said, _ in rows for citation in said["citations"]]
    lengths = [len(one["text"]) for one in citations]
    servers.print_row(
        title,
        share([texts[one["document"]][one["start"] : one["end"]] == one["text"] for one in citations]),
        share([any(one.answer in cited["text"] for cited in said["citations"]) for one, said, _ in rows]),
        share([holds(said["content"], one) for one, said, _ in rows]),
        share([not said["citations"] for _, said, _ in rows]),
        share([is_misled for _, _, is_misled in rows]),
        f"{statistics.mean(lengths):.0f}, {max(lengths)}",
    )


def measure_citations(model: str, shelf: Shelf, threads: int, folder: str | None) -> None:
    with servers.reprise(model, "-t", threads, "-c", 2048, "--no-idle-reads", store=folder) as server:
        servers.print_heading(
            f"{model} with -c 2048, {len(shelf.texts)} articles",
            "Stored as",
            "Verbatim citations",
            "A citation holds the answer",
            "The model's text holds it",
            "No citation",
            "A false answer is cited",
            "Characters: mean, most",
        )
        print_citations(server, "Articles", shelf.texts, shelf)
        print_citations(server, "One text", {"all": "\n\n".join(shelf.texts.values())}, shelf)


def timed_answer(server: servers.Server, make_body: Callable[[], dict[str, Any]]) -> Answer:
    start = time.perf_counter()
    pieces, method = [], "pasted"
    with server.reply(CHAT, make_body() | {"stream": True}) as lines:
        for line in lines:
            if not line.startswith(b"data: {"):
                continue
            event = json.loads(line.removeprefix(b"data: "))
            method = event.get("search", {}).get("method", method)
            if piece := event["choices"][0]["delta"].get("content"):
                pieces.append((time.perf_counter() - start, piece))
    return Answer("".join(piece for _, piece in pieces), pieces[0][0], method)


def compare_with_pasting(model: str, shelf: Shelf, threads: int, folder: str | None) -> None:
    """Give it a store in which these questions have not been asked, or their tokens are cached too."""
    with servers.reprise(model, "-t", threads, "-c", 4096, "--no-idle-reads", store=folder) as server:
        store(server, shelf.texts)
        scope = list(shelf.texts)

        def pasted(question: Question) -> dict[str, Any]:
            found = server.call("/v1/search", {"query": question.text, "limit": PASTED, "document": scope})
            passages = [{"text": one["text"], "name": one["document"]} for one in found["data"]]
            return chat_body(question, document=passages, cache_prompt=False)

        def both(question: Question) -> tuple[Answer, Answer]:
            ours = timed_answer(server, lambda: chat_body(question, search=scope))
            return ours, timed_answer(server, lambda: pasted(question))

        ours, theirs = zip(*map(both, shelf.questions), strict=True)
    servers.print_heading(
        f"{model}, {len(shelf.texts)} cached articles",
        "Way",
        "The text holds the answer",
        "First token, median (s)",
        "Mean (s)",
    )
    for way, answers in (("`search`", ours), (f"{PASTED} passages in a cold prompt", theirs)):
        waits = [answer.first_token_s for answer in answers]
        right = [holds(answer.text, one) for answer, one in zip(answers, shelf.questions, strict=True)]
        servers.print_row(
            way, share(right), f"{statistics.median(waits):.2f}", f"{statistics.mean(waits):.2f}"
        )
    ratios = [b.first_token_s / a.first_token_s for a, b in zip(ours, theirs, strict=True)]
    print(
        f"\nTimes sooner: {servers.spread(ratios, 1)}. Methods: {dict(Counter(one.method for one in ours))}"
    )
