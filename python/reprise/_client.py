"""The documents of a running server."""

import hashlib
import os
import secrets
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reprise._http import Transport, root_of
from reprise._results import Answer, Document, Error, Json, Passage, document_of, passage_of

DEFAULT_URL = "http://127.0.0.1:8080"

# As `reprise ask` words it. Without this, a small model overlooks the text.
LEAD_IN = "Based on the text above: "

Names = str | Iterable[str]
"""An id or a glob, or several."""


class Client:
    """Any thread may call. `model` is needed only by a server that has many."""

    def __init__(self, url: str, api_key: str | None = None, timeout: float | None = None) -> None:
        self.url = root_of(url)
        self.api_key = api_key or "none"
        """For an SDK, which wants one even if the server does not."""
        self._http = Transport(self.url, api_key, timeout)

    @property
    def base_url(self) -> str:
        """For OpenAI's SDK."""
        return f"{self.url}/v1"

    def add(
        self,
        file: str | os.PathLike[str],
        id: str | None = None,
        *,
        encoding: str | None = None,
        model: str | None = None,
    ) -> Document:
        """Stores and prefills a file of any format that Reprise reads.

        The id is the file's name by default. If another file has that id already, this one is refused. An
        `id` that you give is overwritten.
        """
        path = Path(file)
        content = path.read_bytes()
        name = printable(path.name)
        place = printable(path.parent.resolve() / path.name)
        headers = {} if id is not None else self._claim(name, place, content)
        headers["Content-Type"], body = form_with_file(name, content)
        query = {"source": f"file://{socket.gethostname()}{place}", "encoding": encoding, "model": model}
        route = route_of(name if id is None else id)
        return document_of(self._http.call("PUT", route, body, query=query, headers=headers))

    def add_text(self, text: str, id: str, *, model: str | None = None) -> Document:
        """Stores and prefills a text, in place of any that has this id."""
        return document_of(self._http.call("PUT", route_of(id), {"text": text}, query={"model": model}))

    def documents(self, match: str | None = None) -> list[Document]:
        """All documents, or those that an id or a glob names, in order of id."""
        reply = self._http.call("GET", "/v1/documents", query={"match": match})
        return [document_of(entry) for entry in reply["data"]]

    def remove(self, id: str) -> None:
        """Deletes a document with its original and its cached state."""
        self._http.call("DELETE", route_of(id))

    def search(self, query: str, documents: Names | None = None, *, limit: int = 10) -> list[Passage]:
        """The best passages of all documents, or of these."""
        body = {"query": query, "limit": limit, "document": None if documents is None else listed(documents)}
        return [passage_of(item) for item in self._http.call("POST", "/v1/search", body)["data"]]

    def ask(
        self, question: str, documents: Names | None = None, *, cite: bool = False, **fields: Any
    ) -> Answer:
        """Answers from these documents: whole if they fit the context, and else by a search of them.

        Without `documents`, it searches all. `fields` are those of a chat request, such as `model`,
        `temperature` and `max_tokens`.
        """
        fields["citations"] = cite
        if documents is None:
            return self._answer(question, fields | {"search": True})
        ids = self._ids_of(listed(documents))
        try:
            return self._answer(LEAD_IN + question, fields | {"document": ids})
        except Error as error:
            if "n_ctx" not in error.details:
                raise
        return self._answer(question, fields | {"search": ids})

    def _answer(self, question: str, fields: Json) -> Answer:
        # `last_turn` saves the server from prefilling the answer for a turn that will not come.
        body = fields | {"messages": [{"role": "user", "content": question}], "last_turn": True}
        reply = self._http.call("POST", "/v1/chat/completions", body)
        message = reply["choices"][0]["message"]
        read = fields.get("document") or [source["document"] for source in reply["search"]["sources"]]
        return Answer(
            text=message["content"] or "",
            citations=[passage_of(item) for item in message.get("citations", [])],
            sources=list(dict.fromkeys(read)),
            cached_tokens=reply["timings"]["cache_n"],
            reply=reply,
        )

    def _ids_of(self, names: list[str]) -> list[str]:
        ids = dict.fromkeys(document.id for name in names for document in self.documents(name))
        if not ids:
            raise Error(f"no document matches {names}")
        return list(ids)

    def _claim(self, id: str, place: str, content: bytes) -> dict[str, str]:
        """The precondition under which the file at `place` may take `id` without replacing another's text."""
        entries = self._http.call("GET", "/v1/documents", query={"prefix": id, "limit": 1})["data"]
        if not entries or entries[0]["id"] != id:
            return {"If-None-Match": "*"}
        entry = entries[0]
        is_this_file = entry["source"] in (f"file://{place}", f"file://{socket.gethostname()}{place}")
        if not is_this_file and (entry["original"] or entry)["hash"] != hashlib.sha256(content).hexdigest():
            raise Error(
                f"the document {id!r} has another text, from {entry['source'] or 'an unknown source'}: "
                f"give {place} an `id` of its own, or id={id!r} to replace that text"
            )
        return {"If-Match": f'"{entry["hash"]}"'}


def connect(url: str | None = None, api_key: str | None = None, *, timeout: float | None = None) -> Client:
    """Finds the running server at `url`, or else at REPRISE_URL, or else on this machine's port 8080.

    The key is REPRISE_API_KEY by default. `timeout` is the seconds for which the server may stay silent.
    Raises an Error unless Reprise answers there, and takes the key.
    """
    client = Client(
        url or os.environ.get("REPRISE_URL") or DEFAULT_URL,
        api_key or os.environ.get("REPRISE_API_KEY"),
        timeout,
    )
    # This route is Reprise's alone, needs the key, and wakes no model.
    try:
        client._http.call("GET", "/v1/vector_stores", query={"limit": 1})
    except Error as error:
        if error.status != 404:
            raise
        raise Error(f"the server at {client.url} is not Reprise: check the address", error.status) from None
    return client


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def route_of(id: str) -> str:
    return f"/v1/documents/{quote(id, safe='')}"


def printable(path: str | Path) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def form_with_file(name: str, content: bytes) -> tuple[str, bytes]:
    """The content type and body of a form. Unlike a plain body, it has the name, a hint of the format."""
    boundary = secrets.token_hex(16)
    name = name.translate({ord(letter): f"%{ord(letter):02X}" for letter in '"\\\r\n'})
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    return f"multipart/form-data; boundary={boundary}", b"".join(
        (head.encode(), content, f"\r\n--{boundary}--\r\n".encode())
    )
