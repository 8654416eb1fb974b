"""OpenAI's vector stores, through its SDK."""

import time

import openai
import pytest
from commands import Commands
from harness import error_of
from openai.types import VectorStore, VectorStoreSearchResponse
from openai.types.vector_stores import VectorStoreFile, VectorStoreFileBatch

PETS = {
    "cats": ("The cat sleeps all day.", {"year": 2020, "kind": "cat", "tame": True}),
    "dogs/old": ("The dog sleeps at night.", {"year": 2024.5, "kind": "dog", "tame": False}),
    "fish": ("A fish never sleeps.", {"year": "unknown"}),
}


def strictly(kind, reply):
    """The SDK itself takes a reply that lacks a field."""
    return kind.model_validate(reply.to_dict())


@pytest.fixture
def stores(server):
    return server.sdk().vector_stores


@pytest.fixture
def pets(server, stores) -> str:
    store = stores.create(name="Pets")
    server.put("outside", "Nobody sleeps here.")
    for name, (text, attributes) in PETS.items():
        server.put(name, text)
        stores.files.create(store.id, file_id=name, attributes=attributes)
    return store.id


def found(stores, store: str, query="sleeps", **options) -> list[str]:
    return sorted(result.file_id for result in stores.search(store, query=query, **options))


def test_a_store_is_made_changed_listed_and_deleted(stores):
    expiry = {"anchor": "last_active_at", "days": 2}
    made = strictly(VectorStore, stores.create(name="Pets", metadata={"team": "a"}, expires_after=expiry))
    assert (made.status, made.file_counts.total) == ("completed", 0)
    assert made.expires_at == made.last_active_at + 2 * 86400
    changed = stores.update(made.id, name="Cats", expires_after=None)
    assert (changed.name, changed.metadata, changed.expires_at) == ("Cats", {"team": "a"}, None)
    assert stores.retrieve(made.id) == changed

    ids = [made.id, *(stores.create().id for _ in range(4))]
    assert [store.id for store in stores.list(limit=2)] == ids[::-1]
    assert [store.id for store in stores.list(order="asc", before=ids[3], limit=2).data] == ids[1:3]
    assert stores.delete(made.id).deleted
    with pytest.raises(openai.NotFoundError):
        stores.retrieve(made.id)


def test_an_upload_is_found_under_its_name_after_a_restart(serve, server, stores):
    store = stores.create()
    file = stores.files.upload_and_poll(vector_store_id=store.id, file=("cats.txt", b"The cat sleeps.\n"))
    assert strictly(VectorStoreFile, file).status == "completed"
    server.stop()

    stores = serve().sdk().vector_stores
    (result,) = stores.search(store.id, query="Who sleeps?")
    strictly(VectorStoreSearchResponse, result)
    assert (result.file_id, result.filename, result.content[0].text) == (
        file.id,
        "cats.txt",
        "The cat sleeps.",
    )
    assert [part.text for part in stores.files.content(file.id, vector_store_id=store.id)] == [
        "The cat sleeps.\n"
    ]
    assert stores.retrieve(store.id).usage_bytes == 16


def test_a_search_takes_queries_a_limit_and_a_threshold(stores, pets):
    assert found(stores, pets) == list(PETS)
    assert found(stores, pets, ["cat", "dog", "cats"]) == ["cats", "dogs/old"]
    assert found(stores, pets, "fish sleeps", max_num_results=1) == ["fish"]
    assert found(stores, pets, "fish sleeps", ranking_options={"score_threshold": 0.5}) == ["fish"]
    assert found(stores, stores.create().id) == []


def test_filters_compare_only_values_of_one_type(stores, pets):
    def comparing(key, how, value):
        return {"key": key, "type": how, "value": value}

    recent, cat = comparing("year", "gt", 2020), comparing("kind", "eq", "cat")
    for test, expected in [
        (recent, ["dogs/old"]),
        (comparing("year", "gte", 2020.0), ["cats", "dogs/old"]),
        (comparing("year", "lt", 2021), ["cats"]),
        (comparing("kind", "lte", "cat"), ["cats"]),
        (comparing("tame", "eq", False), ["dogs/old"]),
        (comparing("kind", "ne", "cat"), ["dogs/old", "fish"]),
        (comparing("year", "in", [2020, "unknown"]), ["cats", "fish"]),
        (comparing("kind", "nin", ["dog"]), ["cats", "fish"]),
        ({"type": "and", "filters": [recent, cat]}, []),
        ({"type": "or", "filters": [recent, {"type": "and", "filters": [cat]}]}, ["cats", "dogs/old"]),
    ]:
        assert found(stores, pets, filters=test) == expected, test
    with pytest.raises(openai.BadRequestError, match=r"filters\.type"):
        found(stores, pets, filters=comparing("year", "like", 1))


def test_a_file_is_changed_and_taken_out_but_stays_stored(server, stores, pets):
    changed = stores.files.update("dogs/old", vector_store_id=pets, attributes={"age": 9})
    assert (
        changed.attributes == stores.files.retrieve("dogs/old", vector_store_id=pets).attributes == {"age": 9}
    )
    assert stores.files.delete("dogs/old", vector_store_id=pets).deleted
    assert [file.id for file in stores.files.list(pets, limit=1)] == ["fish", "cats"]
    assert found(stores, pets) == ["cats", "fish"]
    for file in stores.files.list(pets, limit=1):
        stores.files.delete(file.id, vector_store_id=pets)
    assert stores.retrieve(pets).file_counts.total == 0
    stores.delete(pets)
    assert len(server.get("/v1/documents")["data"]) == 4


def test_a_batch_adds_all_of_its_files_or_none(stores, pets):
    store = stores.create(file_ids=["outside"]).id
    with pytest.raises(openai.NotFoundError):
        stores.file_batches.create(store, file_ids=["cats", "absent"])
    assert found(stores, store) == ["outside"]

    batch = stores.file_batches.create_and_poll(store, file_ids=["cats", "fish"])
    assert (strictly(VectorStoreFileBatch, batch).status, batch.file_counts.completed) == ("completed", 2)
    assert stores.file_batches.cancel(batch.id, vector_store_id=store) == batch
    listed = stores.file_batches.list_files(batch.id, vector_store_id=store, order="asc")
    assert [file.id for file in listed] == ["cats", "fish"]
    assert stores.files.list(store, filter="failed").data == []
    stores.file_batches.create(store, files=[{"file_id": "dogs/old", "attributes": {"new": True}}])
    assert found(stores, store, filters={"key": "new", "type": "eq", "value": True}) == ["dogs/old"]


def test_a_deleted_document_leaves_every_store_and_a_replaced_one_stays(server, home, stores, pets):
    server.put("cats", "The lion sleeps.")
    assert found(stores, pets, "lion") == ["cats"]
    assert stores.files.retrieve("cats", vector_store_id=pets).usage_bytes == len("The lion sleeps.")
    assert b"unknown" in (home.store / "vector_stores.db").read_bytes()
    Commands(home)("doc", "rm", "fish")
    assert b"unknown" not in (home.store / "vector_stores.db").read_bytes()
    server.put("fish", "Another fish sleeps.")
    assert found(stores, pets) == ["cats", "dogs/old"]


def test_an_expired_store_refuses_a_search_until_it_is_updated(server, stores, pets):
    (exported,) = server.post("/v1/vector_stores?action=export")["data"]
    aged = {
        "last_active_at": int(time.time()) - 90_000,
        "expires_after": {"anchor": "last_active_at", "days": 1},
    }
    assert server.post("/v1/vector_stores?action=import", **exported | aged)["status"] == "expired"
    with pytest.raises(openai.BadRequestError, match="expired"):
        found(stores, pets)
    stores.update(pets, expires_after=aged["expires_after"])
    assert found(stores, pets) == list(PETS)


def test_stores_move_with_all_of_a_tenants_documents(serve, home, stores, pets):
    before = stores.retrieve(pets), stores.files.list(pets).data
    Commands(home)("tenant", "mv", "default", "team")
    assert stores.list().data == []
    moved = serve("--tenant", "team").sdk().vector_stores
    assert (moved.retrieve(pets), moved.files.list(pets).data) == before


def test_a_store_belongs_to_its_tenant(serve):
    server = serve("--api-key", "first,second")
    server.http.headers["X-Api-Key"] = "first"
    server.put("notes", "The cat sleeps.")
    path = "/v1/vector_stores/" + server.post("/v1/vector_stores", file_ids=["notes"])["id"]

    server.http.headers["X-Api-Key"] = "second"
    assert server.get("/v1/vector_stores")["data"] == []
    error_of(server.request("POST", "/v1/vector_stores", json={"file_ids": ["notes"]}), 404)
    server.put("notes", "The cat eats.")
    body = {"query": "cat", "file_id": "notes", "file_ids": ["notes"]}
    for method, rests in {
        "GET": ["", "/files", "/files/notes", "/files/notes/content"],
        "POST": ["", "/search", "/files", "/files/notes", "/file_batches"],
        "DELETE": ["", "/files/notes"],
    }.items():
        for rest in rests:
            error_of(server.request(method, path + rest, json=body if method == "POST" else None), 404)
    server.call("DELETE", "/v1/documents/notes")

    server.http.headers["X-Api-Key"] = "first"
    assert server.post(path + "/search", query="cat")["data"][0]["content"][0]["text"] == "The cat sleeps."
