"""The OpenAPI description says what the routes take and give. A unit test checks that it lists them all."""

import contextlib
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from mock_hub import MockHub
from test_infill import CODER
from tiny_encoders import write_bert

DESCRIPTION = json.loads((Path(__file__).parents[2] / "docs/openapi.json").read_text())
READ_ONLY_WITH = {"grammar_triggers": {"grammar": 'root ::= "a"', "grammar_lazy": True}}


def inlined(node):
    """With each reference replaced by what it names, and each `allOf` merged into its object."""
    if isinstance(node, list):
        return [inlined(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, group, name = node["$ref"].split("/")
        return inlined(DESCRIPTION["components"][group][name])
    made = {key: inlined(value) for key, value in node.items()}
    for base in made.pop("allOf", []):
        made["properties"] = base["properties"] | made["properties"]
        made["required"] = base.get("required", []) + made.get("required", [])
    return made


def closed(node):
    """So that a member of a reply that is not described fails too."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    made = {key: closed(value) for key, value in node.items()}
    return {"additionalProperties": False} | made if "properties" in made else made


OPERATIONS = {
    operation["operationId"]: operation | {"method": method, "paths": [path, *item.get("x-aliases", [])]}
    for path, item in inlined(DESCRIPTION["paths"]).items()
    for method, operation in item.items()
    if method != "x-aliases"
}


def send(server, operation: dict, path: str, **changes):
    """Sends the operation's example."""
    options = {"params": {}}
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            path = path.replace(f"{{{parameter['name']}}}", str(parameter["example"]))
        elif parameter.get("required"):
            options["params"][parameter["name"]] = parameter["example"]
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        if "example" in body:
            Draft202012Validator(body["schema"]).validate(body["example"])
            example = body["example"] | changes if changes else body["example"]
            options["json" if media_type == "application/json" else "files"] = example
    return server.request(operation["method"], path, **options)


def check(operation: dict, response, status: int) -> None:
    assert response.status_code == status, f"{operation['operationId']}: {response.text}"
    described = operation["responses"].get(str(status), operation["responses"]["default"])
    media_type = response.headers["Content-Type"].split(";")[0]
    schema = described["content"][media_type].get("schema", {})
    if media_type == "application/json":
        Draft202012Validator(closed(schema) if status == 200 else schema).validate(response.json())


@pytest.fixture
def server(serve, tmp_path):
    flags = ("--metrics", "--embeddings", "--pooling", "mean", "--slot-save-path", tmp_path / "slots")
    return serve(*flags, model=CODER)


def with_examples_stored(server, path: str) -> str:
    """Stores what the examples name. An id that cannot be chosen goes into the path."""
    server.put("notes", "The cat sleeps.")
    if "{response_id}" in path:
        response = server.post("/v1/responses", input="Hello", max_output_tokens=1)
        return path.replace("{response_id}", response["id"])
    if "{store_id}" not in path:
        return path
    server.post("/v1/vector_stores?action=import", id="vs_pets", created_at=0, last_active_at=0, files=[])
    batch = server.post("/v1/vector_stores/vs_pets/file_batches", file_ids=["notes"])
    return path.replace("{batch_id}", batch["id"])


def test_every_example_gets_the_reply_that_is_described(server, serve, tmp_path):
    reranker = serve("-m", f"{write_bert(tmp_path / 'bert', classifies=True)}:F16", "--reranking", model=None)
    for name, operation in OPERATIONS.items():
        if operation["tags"] == ["Many models"]:
            continue
        for form in operation["paths"]:
            path = with_examples_stored(server, form)
            check(operation, send(reranker if name == "rerank" else server, operation, path), 200)
    assert server.get("/openapi.json") == DESCRIPTION


def test_so_does_every_example_for_many_models(serve, model_file):
    hub = MockHub()
    hub.files = {"tiny-Q8_0.gguf": model_file().read_bytes()}
    server = serve("--models-dir", model_file().parent, model=None, env={"HF_ENDPOINT": hub.url})
    with contextlib.closing(hub):
        names = ("getProps", "loadModel", "listModels", "unloadModel", "ollamaPull", "ollamaDelete")
        for name in (*names, "downloadModel", "deleteModel"):
            check(OPERATIONS[name], send(server, OPERATIONS[name], OPERATIONS[name]["paths"][0]), 200)


def test_the_routes_that_generate_stream_and_read_every_field_that_is_described(server):
    generating = [operation for operation in OPERATIONS.values() if operation["tags"] == ["Generating"]]
    assert generating
    ignored = []
    for operation in generating:
        path = operation["paths"][0]
        streamed = send(server, operation, path, stream=True)
        assert streamed.headers["Content-Type"] == "text/event-stream"
        check(operation, streamed, 200)
        fields = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
        for name, field in fields.items():
            wrong = {name: "?" if field.get("type") == "number" else 0.5}
            response = send(server, operation, path, **READ_ONLY_WITH.get(name, {}), **wrong)
            if response.status_code == 200:
                ignored.append((path, name))
            else:
                check(operation, response, 400)
                assert name in response.text
    assert ignored == []


def test_a_key_is_needed_where_it_is_described(serve):
    server = serve("--api-key", "secret")
    for operation in OPERATIONS.values():
        is_public = operation.get("security") == []
        check(operation, send(server, operation, operation["paths"][0]), 200 if is_public else 401)
