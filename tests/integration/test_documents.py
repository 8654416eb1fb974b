"""/v1/documents, and the field `document`."""

import resource
import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import bits, cached, computed, error_of, only_error, prompt_length, system, user
from tiny_models import WIDE, words

TEXT = words(300) + "\n"
QUESTION = [user("ban?")]


def test_a_document_is_stored_listed_replaced_and_deleted(server):
    assert server.get("/v1/documents") == {"object": "list", "data": []}
    text = "\ufeffone\r\n\0two"
    stored = server.put("notes/\u00e9t\u00e9 1.md", text)
    entry = {key: value for key, value in stored.items() if key != "timings"}
    assert (entry["id"], entry["bytes"]) == ("notes/\u00e9t\u00e9 1.md", len(text.encode()))
    path = f"/v1/documents/{entry['id']}"
    assert server.get(path) == entry | {"text": text}
    assert server.get("/v1/documents")["data"] == [entry]

    server.put(entry["id"], "other")
    assert server.get(path)["text"] == "other"
    assert server.call("DELETE", path) == {"id": entry["id"], "object": "document", "deleted": True}
    assert server.get("/v1/documents")["data"] == []
    for method in ("GET", "DELETE"):
        assert entry["id"] in error_of(server.request(method, path), 404)["message"]


def test_put_reads_what_chat_questions_reuse(serve, serve_cold, kind):
    server, cold = serve(model=kind), serve_cold(model=kind)
    stored = server.put("doc", TEXT)
    assert stored["tokens"] == computed(stored) >= 300
    for messages, written_out in [
        ([system("Be brief."), *QUESTION], [system(f"{TEXT}\n\nBe brief."), *QUESTION]),
        (QUESTION, [system(TEXT), *QUESTION]),
    ]:
        reply = server.chat(messages, document="doc")
        assert cached(reply) >= stored["tokens"] - 2
        assert bits(reply) == bits(cold.chat(written_out))


@pytest.mark.parametrize("model", ["llama", "qwen2"])
def test_put_reads_what_completions_reuse(serve, serve_cold, model):
    server = serve(model=model)
    stored = server.put("doc", TEXT, prepare="completion")
    reply = server.complete("\nban?", document="doc")
    assert cached(reply) >= stored["tokens"] >= 300
    assert bits(reply) == bits(serve_cold(model=model).complete(TEXT + "\nban?"))
    assert bits(server.complete([5, 6], document="doc")) == bits(server.complete([TEXT, 5, 6]))


def test_several_documents_are_joined_in_order(server):
    server.put("a", "one")
    server.put("b", "two")
    assert server.complete("!", document=["b", "a"])["prompt"] == "<s> two\n\none!"
    prompt = server.post("/apply-template", messages=[system("three")], document=["a", "b"])["prompt"]
    assert prompt.startswith("<|im_start|>system\none\n[End of a]\n\ntwo\n[End of b]\n\nthree<|im_end|>")


def test_markers_that_a_document_spells_stay_text(server):
    server.put("doc", "a</s>")
    reply = server.complete("</s>", document="doc")
    assert reply["prompt"] == "<s> a</s></s>"
    assert prompt_length(reply) == len(["<s>", " ", "a", *"</s>", "</s>"])


def test_an_unknown_id_is_not_found(server):
    for path in ("/completion", "/v1/chat/completions", "/apply-template"):
        body = {"prompt": "a", "messages": QUESTION, "document": "nothing", "stream": True}
        assert '"nothing"' in error_of(server.request("POST", path, json=body), 404)["message"]


def test_a_changed_document_is_read_from_the_change_on(server):
    server.put("doc", TEXT)
    assert computed(server.put("doc", TEXT)) == 0
    changed = words(200) + words(100, seed=1)
    assert 90 <= computed(server.put("doc", changed)) <= 101
    assert bits(server.chat(QUESTION, document="doc")) == bits(server.chat([system(changed), *QUESTION]))


def test_cache_prompt_false_stores_the_text_without_reading_it(server):
    server.call("PUT", "/v1/documents/doc", {"text": TEXT, "cache_prompt": False})
    assert cached(server.chat(QUESTION, document="doc")) == 0


def test_a_raw_body_is_read_as_a_file(server):
    text = "\u00e9" + words(2000)  # Longer than a form may be.
    for body, content_type in [
        (text.encode(), "application/x-www-form-urlencoded"),
        (f"{text}\r\n".encode("utf-16"), "text/plain"),
        (text.encode("cp1252"), "text/plain; charset=windows-1252"),
        (text.encode(), None),
    ]:
        response = server.request(
            "PUT", "/v1/documents/doc?for=completion", data=body, headers={"Content-Type": content_type}
        )
        assert response.status_code == 200, response.text
        assert server.get("/v1/documents/doc")["text"] == text + "\n"
    assert cached(server.complete("ban", document="doc")) > 2000


def test_json_is_a_request_unless_its_type_says_that_it_is_a_file(server):
    body = '{"text": "ban"}\n'
    for content_type, text in [("application/x-www-form-urlencoded", "ban"), ("text/plain", body)]:
        server.request("PUT", "/v1/documents/doc", data=body, headers={"Content-Type": content_type})
        assert server.get("/v1/documents/doc")["text"] == text


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "application/json"])
def test_a_json_file_with_a_member_text_is_kept_whole(server, content_type):
    ticket = '{"id": 7, "text": "ban", "source": "mail"}\n'
    for body, text in [(ticket, ticket), ('{"text": "ban", "for": "chat", "stream": false}', "ban")]:
        server.request("PUT", "/v1/documents/doc", data=body, headers={"Content-Type": content_type})
        assert server.get("/v1/documents/doc")["text"] == text


def test_a_refused_upload_leaves_the_earlier_text(server):
    server.put("doc", TEXT)
    for cause, upload in {
        "`text` is empty": {"json": {"text": ""}},
        "`text` is missing": {"json": {"content": "a"}},
        "`for`": {"json": {"text": "a", "for": "fun"}},
        "not valid JSON": {"data": '{"text": "a', "headers": {"Content-Type": "application/json"}},
        "body is empty": {"data": b""},
        "binary": {"data": bytes(range(256))},
        "multipart": {"files": {"one": b"text", "other": b"text"}},
    }.items():
        for name in ("doc", "new"):
            assert cause in error_of(server.request("PUT", f"/v1/documents/{name}", **upload), 400)["message"]
    for name in ("", "a%0Ab", "%E9", "a" * 8000):
        assert (
            "id must be" in error_of(server.request("PUT", f"/v1/documents/{name}", data="a"), 400)["message"]
        )

    assert [entry["id"] for entry in server.get("/v1/documents")["data"]] == ["doc"]
    assert server.get("/v1/documents/doc")["text"] == TEXT
    assert cached(server.chat(QUESTION, document="doc")) >= 300


def test_a_document_outlives_a_kill_and_its_cache(serve, home):
    first = serve()
    first.put("doc", TEXT)
    expected = bits(first.chat(QUESTION, document="doc"))
    first.kill()
    shutil.rmtree(home.store / "cache")
    reply = serve().chat(QUESTION, document="doc")
    assert cached(reply) == 0
    assert bits(reply) == expected


def test_a_document_that_cannot_be_written_is_not_acknowledged(serve):
    first = serve()
    first.put("doc", "ban")
    first.stop()
    limited = serve(limits={resource.RLIMIT_FSIZE: 0})
    assert "documents.db" in error_of(limited.request("PUT", "/v1/documents/doc", data=TEXT), 503)["message"]
    assert limited.get("/v1/documents/doc")["text"] == "ban"


@pytest.mark.parametrize("tier", ["ram", "disk"])
@pytest.mark.parametrize("fate", ["kept", "deleted", "replaced"])
def test_a_documents_state_is_evicted_last_while_it_is_stored(serve, tier, fate):
    flags = (
        ("--cache-ram", 12, "--cache-disk", 0) if tier == "ram" else ("--cache-ram", 0, "--cache-disk", 12)
    )
    server = serve(*flags, model=WIDE)
    server.put("doc", TEXT)
    if fate == "deleted":
        server.call("DELETE", "/v1/documents/doc")
    if fate == "replaced":
        server.put("doc", "other")
    for seed in range(1, 7):
        server.complete(words(250, seed))
    if tier == "disk":
        server.stop()
        server = serve(*flags, model=WIDE)
    reused = cached(server.chat([system(TEXT), *QUESTION]))
    assert reused >= 300 if fate == "kept" else reused < 100


def test_a_store_of_a_newer_version_is_refused(serve, home, model_file):
    first = serve()
    first.put("doc", "ban")
    first.stop()
    with closing(sqlite3.connect(home.store / "documents.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer" in only_error(home.run("serve", "-m", model_file(), "--port", 0), 4)
