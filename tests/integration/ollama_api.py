"""Ollama's own client, and stores in Ollama's layout."""

import hashlib
import json
from pathlib import Path

import ollama
from harness import PROBE, TIMEOUT_S, Server

# What `PROBE` asks for, in Ollama's fields.
GREEDY = {"temperature": 0, "num_predict": PROBE["n_predict"], "ignore_eos": True}
OLLAMA_PROBE = {"options": GREEDY, "logprobs": True, "top_logprobs": PROBE["n_probs"]}


def client_of(server: Server, **options) -> ollama.Client:
    return ollama.Client(server.url, timeout=TIMEOUT_S, trust_env=False, **options)


def ask(server: Server, route: str, **fields) -> dict:
    return server.post(f"/api/{route}", **({"stream": False} | OLLAMA_PROBE | fields))


def as_completion(reply: dict) -> dict:
    """A form of the reply that `bits` takes."""
    return {"completion_probabilities": reply["logprobs"]}


def lines_of(server: Server, route: str, **fields) -> list[dict]:
    response = server.request("POST", f"/api/{route}", json=fields)
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"] == "application/x-ndjson"
    *lines, rest = response.content.split(b"\n")
    assert rest == b""
    return [json.loads(line) for line in lines]


def refusal_of(server: Server, route: str, status: int = 400, method: str = "POST", **fields) -> str:
    response = server.request(method, f"/api/{route}", json=fields)
    assert response.status_code == status, response.text
    (message,) = response.json().values()
    assert response.json() == {"error": str(message)}
    return message


class Store:
    def __init__(self, root: Path):
        self.root = root
        (root / "blobs").mkdir(parents=True)

    def add_blob(self, media_type: str, content: Path | str | dict | list) -> dict:
        if isinstance(content, Path):
            data = content.read_bytes()
        else:
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
        digest = hashlib.sha256(data).hexdigest()
        blob = self.root / f"blobs/sha256-{digest}"
        if not blob.exists():
            blob.write_bytes(data)
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    def add(self, name: str, config: dict | None = None, **layers) -> Path:
        """Returns the manifest's file. `layers` are named by the ends of their media types."""
        path, _, tag = name.partition(":")
        parts = path.split("/")
        parts = ["registry.ollama.ai", "library"][: 3 - len(parts)] + parts
        manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": self.add_blob(
                "application/vnd.docker.container.image.v1+json", {"model_format": "gguf"} | (config or {})
            ),
            "layers": [self.add_blob(f"application/vnd.ollama.image.{k}", v) for k, v in layers.items()],
        }
        file = self.root.joinpath("manifests", *parts, tag or "latest")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(manifest))
        return file

    def state(self) -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in self.root.rglob("*")}
