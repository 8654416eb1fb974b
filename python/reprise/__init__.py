"""Starts or finds a Reprise server, and adds, searches and asks its documents.

    with reprise.start(hf="HuggingFaceTB/SmolLM2-360M-Instruct") as server:
        server.add("lease.pdf")
        print(server.ask("When does the lease end?").text)

For chat, give `server.base_url` and `server.api_key` to OpenAI's SDK, or `server.url` to Anthropic's.
"""

from reprise._client import Client, connect
from reprise._results import Answer, Document, Error, Passage
from reprise._server import Server, start

__all__ = ["Answer", "Client", "Document", "Error", "Passage", "Server", "connect", "start"]
