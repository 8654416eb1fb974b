"""What the calls return and raise."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class Error(Exception):
    """A refusal or failure. The message says what was wrong, and what to do."""

    def __init__(self, message: str, status: int | None = None, details: Json | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or None if no server answered."""
        self.details = details or {}
        """The `error` object of the server's reply."""


@dataclass(frozen=True)
class Document:
    """A stored text. `tokens` and `cached` are None if the server has no model to count with."""

    id: str
    tokens: int | None
    cached: bool | None
    pages: int | None
    entry: Json = field(repr=False)
    """All that the server says of it."""


@dataclass(frozen=True)
class Passage:
    """The characters from `start` to `end` of a document's text. Only a search gives a `score`."""

    document: str
    text: str
    start: int
    end: int
    page: int | None
    score: float | None


@dataclass(frozen=True)
class Answer:
    text: str
    citations: list[Passage]
    sources: list[str]
    """The ids of the documents that the model read."""
    cached_tokens: int
    """How many tokens of the prompt came from the cache."""
    reply: Json = field(repr=False)
    """The whole chat completion."""


def document_of(entry: Json) -> Document:
    return Document(entry["id"], entry["tokens"], entry["cached"], entry["pages"], entry)


def passage_of(item: Json) -> Passage:
    return Passage(
        item["document"], item["text"], item["start"], item["end"], item.get("page"), item.get("score")
    )
