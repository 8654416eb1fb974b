"""LangChain and LlamaIndex, each with a chat model and an embedding model on one port."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import Home, Server

ENVIRONMENT = Path(os.environ["REPRISE_CLIENTS"]) / "retrieval"
TEXTS = [
    "The ferry to the island leaves at nine every morning.",
    "Our cat is called Biscuit, and she sleeps on the piano.",
    "Invoices must be paid within thirty days.",
]
QUESTION = "What is the name of the pet?"

LANGCHAIN = """
import json, sys
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

texts, question, settings = json.loads(sys.argv[1])
store = InMemoryVectorStore.from_texts(texts, OpenAIEmbeddings(model="embed", **settings))
found = store.as_retriever().invoke(question)[0].page_content
print(json.dumps([found, ChatOpenAI(model="chat").invoke([("system", found), ("user", question)]).content]))
"""

LLAMAINDEX = """
import json, sys
from llama_index.core import Document, VectorStoreIndex

texts, question, _ = json.loads(sys.argv[1])
index = VectorStoreIndex.from_documents([Document(text=text) for text in texts])
reply = index.as_query_engine().query(question)
print(json.dumps([reply.source_nodes[0].text, reply.response]))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The aliases are the names that LlamaIndex asks for by default."""
    home = Home(tmp_path_factory.mktemp("retrieval") / "home")
    cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))}
    chat, embed = (
        json.loads(home.run("model", "show", "--json", name, env=cache).stdout)["path"]
        for name in ("HuggingFaceTB/SmolLM2-360M-Instruct", "sentence-transformers/all-MiniLM-L6-v2")
    )
    (home.path / "models.ini").write_text(
        f"[chat]\nmodel = {chat}\nalias = gpt-3.5-turbo\nn-predict = 24\ntop-k = 1\n"
        f"[embed]\nmodel = {embed}\nalias = text-embedding-ada-002\n"
    )
    server = Server(home, "--models-preset", home.path / "models.ini", "-t", 1)
    yield server
    server.stop()


def run(server: Server, program: str, **settings) -> subprocess.CompletedProcess:
    # Both would download OpenAI's tokenizer, of which LlamaIndex has a copy.
    [tokenizers] = ENVIRONMENT.glob("lib/python*/site-packages/llama_index/core/_static/tiktoken_cache")
    env = {
        "HOME": str(server.home.path),
        "OPENAI_API_BASE": f"{server.url}/v1",
        "OPENAI_API_KEY": "unused",
        "TIKTOKEN_CACHE_DIR": str(tokenizers),
    }
    command = [ENVIRONMENT / "bin/python", "-c", program, json.dumps([TEXTS, QUESTION, settings])]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600, check=False)


def check_retrieval(result: subprocess.CompletedProcess) -> None:
    assert result.returncode == 0, result.stderr
    found, answer = json.loads(result.stdout)
    assert found == TEXTS[1]
    assert "Biscuit" in answer


def test_llamaindex_retrieves_with_its_default_settings(server):
    check_retrieval(run(server, LLAMAINDEX))


def test_langchain_retrieves_after_the_one_change_that_the_error_names(server):
    refused = run(server, LANGCHAIN)
    assert "check_embedding_ctx_length" in refused.stderr.splitlines()[-1]
    check_retrieval(run(server, LANGCHAIN, check_embedding_ctx_length=False))
