"""/v1/files, files in messages, and the versions and standing of documents."""

import base64
import hashlib

import anthropic
import openai
import pytest
from chat_apis import ChatApi, MessagesApi, anthropic_sdk, every_api
from harness import assistant, computed, error_of, system, user
from tiny_models import words

TEXT = words(300) + "\n"


def test_the_openai_sdk_keeps_files_among_the_documents(server):
    files = server.sdk().files
    original = TEXT.replace("\n", "\r\n").encode("utf-16")
    made = files.create(file=("é.txt", original), purpose="assistants")
    assert (made.object, made.filename, made.bytes, made.purpose) == (
        "file",
        "é.txt",
        len(original),
        "assistants",
    )
    assert files.retrieve(made.id) == made
    assert files.content(made.id).content == original
    assert server.get(f"/v1/documents/{made.id}")["text"] == TEXT

    for name in ("a", "b/c"):
        server.put(name, "ban")
    assert {file.id for file in files.list(limit=2)} == {made.id, "a", "b/c"}
    assert list(files.list(purpose="assistants")) == [made]
    assert files.delete(made.id).deleted
    with pytest.raises(openai.NotFoundError):
        files.retrieve(made.id)
    with pytest.raises(openai.BadRequestError, match=r"scan\.bin is binary"):
        files.create(file=("scan.bin", bytes(range(256))), purpose="user_data")


def test_the_anthropic_sdk_keeps_files_among_the_documents(server):
    files = anthropic_sdk(server).beta.files
    made = [files.upload(file=(f"{number}.md", TEXT.encode(), "text/markdown")) for number in range(3)]
    assert (made[0].type, made[0].filename, made[0].size_bytes) == ("file", "0.md", len(TEXT))
    assert files.retrieve_metadata(made[0].id) == made[0]
    assert made[0].created_at.timestamp() == server.get(f"/v1/documents/{made[0].id}")["created_at"]
    assert sorted(file.id for file in files.list(limit=2)) == sorted(file.id for file in made)
    assert files.download(made[0].id).read() == TEXT.encode()
    assert files.delete(made[0].id).type == "file_deleted"
    with pytest.raises(anthropic.NotFoundError):
        files.retrieve_metadata(made[0].id)


@every_api
@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_a_question_about_a_file_starts_from_what_its_upload_read(serve, serve_cold, speak, model):
    server = serve(model=model)
    api = speak(server)
    file_id = server.sdk().files.create(file=("a.txt", TEXT.encode()), purpose="user_data").id
    turn = api.ask([api.about_file(file_id, "ban?")], limit=6)
    written_out = ChatApi(serve_cold(model=model)).ask([system(TEXT), user("ban?")], limit=6)
    assert turn.cached >= 300
    assert (turn.text, turn.prompt) == (written_out.text, written_out.prompt)
    assert server.request("POST", api.path, json=api.body([api.about_file("absent", "?")])).status_code == 404


def test_a_file_that_joins_later_leaves_the_conversation_cached(server):
    api = ChatApi(server)
    server.put("doc", TEXT)
    chat = [user(words(200, seed=1))]
    first = api.ask(chat, limit=1)
    later = [*chat, assistant("ten"), api.about_file("doc", "ban?")]
    turn = api.ask(later, limit=1)
    assert turn.cached >= first.prompt
    assert turn.prompt == api.count([*later[:2], user(f"{TEXT}\nban?")])


def test_a_document_in_a_message_is_read_as_its_text(server):
    api = MessagesApi(server)
    encoded = base64.b64encode(TEXT.encode()).decode()
    expected = api.ask([user(f"Title\n{TEXT}")], limit=6)
    for source in [
        {"type": "text", "media_type": "text/plain", "data": TEXT},
        {"type": "base64", "media_type": "text/plain", "data": encoded},
        {"type": "content", "content": [{"type": "text", "text": TEXT}]},
    ]:
        turn = api.ask([user([{"type": "document", "title": "Title", "source": source}])], limit=6)
        assert (turn.text, turn.cached) == (expected.text, expected.prompt - 1)
    file = {"type": "file", "file": {"filename": "a.txt", "file_data": f"data:text/plain;base64,{encoded}"}}
    assert server.post("/apply-template", messages=[user([file])]) == server.post(
        "/apply-template", messages=[user(TEXT)]
    )


def test_the_list_says_where_each_document_is_cached(serve, memory):
    def standings(server):
        return {
            entry["id"]: (entry["cached"], entry["cached_in"])
            for entry in server.get("/v1/documents")["data"]
        }

    server = serve("--no-idle-reads", model=memory)
    stored = server.put("chat", TEXT)
    server.put("raw", words(300, seed=1), prepare="completion")
    server.call("PUT", "/v1/documents/unread", {"text": words(300, seed=2), "cache_prompt": False})
    assert (stored["tokens"], stored["hash"]) == (computed(stored), hashlib.sha256(TEXT.encode()).hexdigest())
    both = (True, ["ram", "disk"])
    assert standings(server) == {"chat": both, "raw": both, "unread": (False, [])}
    server.stop()

    server = serve("--no-idle-reads", "--metrics", model=memory)
    assert computed(server.put("chat", TEXT)) == 0
    assert "llamacpp:n_decode_total 0\n" in server.request("GET", "/metrics").text
    assert standings(server) == {"chat": (True, ["disk"]), "raw": (True, ["disk"]), "unread": (False, [])}
    assert computed(server.put("unread", words(300, seed=2))) >= 290
    other = serve("--no-idle-reads", model="qwen2")
    assert {cached for cached, _ in standings(other).values()} == {False}


def test_a_change_can_depend_on_the_version(server):
    def send(method: str, text: str | None = None, **headers):
        names = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.request(method, "/v1/documents/doc", json=text and {"text": text}, headers=names)

    error_of(send("PUT", "one", If_Match="*"), 412)
    first = send("PUT", "one", If_None_Match="*").headers["ETag"]
    error_of(send("PUT", "two", If_None_Match="*"), 412)
    assert send("GET").headers["ETag"] == first
    assert send("GET", If_None_Match=first).status_code == 304

    second = send("PUT", "two", If_Match=f'"other", {first}').headers["ETag"]
    error_of(send("PUT", "three", If_Match=first), 412)
    error_of(send("DELETE", If_Match=first), 412)
    assert send("GET", If_None_Match=first).json()["text"] == "two"
    assert send("DELETE", If_Match=second).status_code == 200
