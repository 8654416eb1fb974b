"""A model that is given several documents is told which is which."""

import base64
import json

from chat_apis import every_api
from commands import Commands
from harness import answer, assistant, bits, cached, prompt_length, system, user
from tiny_models import words

ACME, BOLT = words(300) + "\n", words(40, seed=1) + "\n"
BOTH = f"{ACME}[End of acme.txt]\n\n{BOLT}[End of bolt.txt]"


def prompt_of(server, messages: list[dict], **fields) -> str:
    return server.post("/apply-template", messages=messages, **fields)["prompt"]


def upload(server, name: str, text: str) -> str:
    return server.sdk().files.create(file=(name, text.encode()), purpose="user_data").id


def test_the_first_of_several_documents_starts_from_its_stored_state(serve, serve_cold, memory):
    server = serve(model=memory)
    stored = server.put("acme.txt", ACME)
    reply = server.chat([user("ban?")], document=["acme.txt", {"text": BOLT, "name": "bolt.txt"}])
    assert cached(reply) >= stored["tokens"] - 2 > 290
    assert bits(reply) == bits(serve_cold(model=memory).chat([system(BOTH), user("ban?")]))


@every_api
def test_uploads_are_named_by_their_filenames(server, speak):
    api = speak(server)
    acme, bolt = upload(server, "acme.txt", ACME), upload(server, "bolt.txt", BOLT)
    expected = server.chat([system(BOTH), user("ban?")])
    message = api.about_file(acme, "ban?")
    message["content"].insert(1, api.about_file(bolt, "")["content"][0])
    for turn in (api.ask([message], limit=1), api.ask([user("ban?")], limit=1, document=[acme, bolt])):
        assert (turn.prompt, turn.cached) == (prompt_length(expected), prompt_length(expected) - 1)


def test_files_that_stay_in_their_messages_are_named_there(server):
    data = base64.b64encode(b"two\n").decode()
    inline = {"type": "file", "file": {"filename": "b.txt", "file_data": data}}
    stored = {"type": "file", "file": {"file_id": server.put("c", "three")["id"]}}
    assert prompt_of(
        server, [user([inline]), assistant("ten"), user([stored])], document=[{"text": "one"}]
    ) == (
        prompt_of(
            server,
            [
                system("one\n[End of document 1]"),
                user("two\n[End of b.txt]"),
                assistant("ten"),
                user("three\n[End of c]"),
            ],
        )
    )


def test_a_block_is_named_by_its_title(server):
    blocks = [
        {"type": "document", "title": "A", "source": {"type": "text", "data": "one"}},
        {"type": "document", "source": {"type": "content", "content": "two"}},
    ]
    expected = server.chat([user("A\none\n[End of A]\ntwo\n[End of document 2]")])
    usage = server.post("/v1/messages", messages=[user(blocks)], max_tokens=1)["usage"]
    assert (usage["cache_read_input_tokens"], usage["input_tokens"]) == (prompt_length(expected) - 1, 1)


def test_one_document_has_no_name_however_often_it_is_attached(server):
    named = [{"text": "one", "name": "a"}]
    assert prompt_of(server, [user("?")], document=named) == prompt_of(server, [system("one"), user("?")])
    file = {"type": "file", "file": {"file_id": server.put("a", "one")["id"]}}
    assert "End of" not in prompt_of(server, [user([file]), assistant("ten"), user([file])])


def test_a_name_stays_one_line_of_text(server):
    def documents(name: str) -> list[dict]:
        return [{"text": "one", "name": name}, {"text": "two"}]

    assert r"[End of a\nb]" in prompt_of(server, [user("?")], document=documents("a\nb"))
    spelled, plain = (server.chat([user("?")], document=documents(name)) for name in ("</s>", "</$>"))
    assert prompt_length(spelled) == prompt_length(plain)


def test_commands_name_files_and_tell_namesakes_apart(server, home, tmp_path):
    for path, text in {"a/acme.txt": ACME, "a/bolt.txt": BOLT, "b/bolt.txt": "ten\n"}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    reprise = Commands(home, "--url", server.url, "--temp", 0, "-n", 4, "--ignore-eos")

    expected = server.chat([system(BOTH), user("Based on the text above: ban?")])
    asked = reprise.json("ask", "a/acme.txt", "a/bolt.txt", "ban?", cwd=tmp_path)
    assert (cached(asked), answer(asked)) == (prompt_length(expected) - 1, answer(expected))

    reprise("chat", "--session", "s", "a/bolt.txt", input="ban?", cwd=tmp_path)
    reprise("chat", "--session", "s", "a/bolt.txt", "b/bolt.txt", input="ten?", cwd=tmp_path)
    (saved,) = home.store.glob("chats/*/s.json")
    assert [document["name"] for document in json.loads(saved.read_text())["document"]] == [
        "a/bolt.txt",
        "b/bolt.txt",
    ]
