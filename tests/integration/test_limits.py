"""No request takes the machine, a client's mistake is a 400 that names it, and a valid request is served."""

import base64
import json
import re
import socket
from urllib.parse import urlsplit

import pytest
from harness import TIMEOUT_S, error_of, user, wait_until
from office_files import archive
from tiny_models import words

MIB = 1 << 20
CHAT = "/v1/chat/completions"


def completing(**fields) -> tuple[str, str]:
    return "/completion", json.dumps({"prompt": "a", "n_predict": 1} | fields)


def chatting(**fields) -> tuple[str, str]:
    return CHAT, json.dumps({"messages": [user("a")], "max_tokens": 1} | fields)


def text(size: int) -> str:
    return words(1000) * (size // len(words(1000)))


def file_part(content: bytes) -> dict:
    return {"type": "file", "file": {"file_data": base64.b64encode(content).decode()}}


def deep_schema() -> tuple[str, str]:
    return "/completion", '{"prompt": "a", "json_schema": ' + '{"items": ' * 10_000 + "{}" + "}" * 10_001


# What is sent, and a part of the refusal.
EXCESSES = {
    "body": (lambda: ("/tokenize", b" " * (200 * MIB)), "64 MiB"),
    "depth": (deep_schema, "nested"),
    "values": (lambda: ("/completion", '{"prompt": [' + "1," * 20_000_000 + "1]}"), "values"),
    "keys": (lambda: ("/tokenize", "{" + "".join(f'"{n}":0,' for n in range(600_000)) + '"":0}'), "values"),
    "prompt": (lambda: completing(prompt=text(50_000_000)), "context"),
    "token ids": (lambda: completing(prompt=[1] * 1_000_000), "context"),
    "message": (lambda: chatting(messages=[user(text(50_000_000))]), "context"),
    "rendered message": (lambda: chatting(messages=[user(text(16_000_000))]), "context"),
    "messages": (lambda: chatting(messages=[user("a")] * 200_000), "`messages`"),
    "parts": (lambda: chatting(messages=[user([{"type": "text", "text": "a"}] * 200_000)]), "parts"),
    "values of a large body": (
        lambda: chatting(messages=[user([{"type": "text", "text": "word " * 55}] * 200_000)]),
        "200000 values",
    ),
    "file in a message": (
        lambda: chatting(messages=[user([file_part(b"ab \x80" * 8 * MIB)])]),
        "16 MiB",
    ),
    "tokenize": (lambda: ("/tokenize", json.dumps({"content": text(50_000_000)})), "`content`"),
    "document": (lambda: ("/v1/documents/doc", json.dumps({"text": text(50_000_000)})), "32 MiB"),
    "text file": (lambda: ("/v1/documents/doc", text(60_000_000)), "32 MiB"),
    "wide file": (lambda: ("/v1/documents/doc", text(30_000_000).encode("utf-16")), "32 MiB"),
    "archive": (lambda: ("/v1/documents/doc", archive({"word/document.xml": bytes(129 * MIB)})), "unpacks"),
    "impossible schema": (
        lambda: completing(json_schema={"type": "array", "minItems": 5, "maxItems": 2}),
        "minItems",
    ),
    "schema": (lambda: completing(json_schema={"const": "a" * 5 * MIB}), "4 MiB"),
    "grammar": (lambda: completing(grammar="#" * 50_000_000), "1 MiB"),
    "stop strings": (lambda: completing(stop=["a"] * 1_000_000), "`stop`"),
    "stop string": (lambda: completing(stop="a" * 50_000_000), "`stop`"),
    "biased text": (lambda: completing(logit_bias={text(20_000_000): 1}), "`logit_bias`"),
    "open string": (lambda: ("/tokenize", '{"content": "' + "a" * 60 * MIB), "closing quote"),
    "white space": (lambda: ("/tokenize", "{" + "\n" * 60 * MIB + "x"), "2 MiB"),
    "variables": (lambda: chatting(chat_template_kwargs={"a": [{"b": 1}] * 300_000}), "JSON values"),
    "choices": (lambda: completing(n=129), "`n`"),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_an_excess_is_refused_in_little_memory(server, name):
    make, cause = EXCESSES[name]
    path, body = make()
    before = server.peak_memory()
    response = server.request("PUT" if "documents" in path else "POST", path, data=body)
    assert cause in error_of(response, 413 if name == "body" else 400)["message"]
    assert server.peak_memory() - before < 256 * MIB
    assert server.complete("ban")["tokens_predicted"] == 4


def test_a_body_in_chunks_has_the_same_limit(server):
    assert (
        "64 MiB"
        in error_of(server.request("POST", "/tokenize", data=iter([b" " * MIB] * 65)), 413)["message"]
    )


def test_a_prompt_far_past_the_context_gets_an_estimate_of_its_tokens(server):
    error = error_of(server.request("POST", "/completion", json={"prompt": words(1000) * 500}), 400)
    assert error["n_prompt_tokens"] == pytest.approx(500_000, rel=0.02)


def test_what_is_just_within_the_limits_is_served(server):
    stops = [f"{n:04}" * 1024 for n in range(1024)]
    assert server.complete("ban", stop=stops)["tokens_predicted"] == 4
    assert len(server.complete("ban", n=128, n_predict=1)) == 128
    assert server.post("/tokenize", content="ban", other={str(n): n for n in range(200_000)})["tokens"]


def test_a_window_of_penalties_is_clamped_to_the_context(server):
    before = server.peak_memory()
    fields = {"repeat_last_n": 2**31 - 1, "repeat_penalty": 1.1, "dry_penalty_last_n": 2**31 - 1}
    assert server.complete("ban", dry_multiplier=1, **fields)["tokens_predicted"] == 4
    assert server.peak_memory() - before < 64 * MIB


def test_idle_connections_hold_nobody_up_and_are_closed(serve):
    server = serve("--timeout", 1)
    address = urlsplit(server.url)
    idle = [socket.create_connection((address.hostname, address.port), TIMEOUT_S) for _ in range(200)]
    for connection in idle[::2]:
        connection.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
    assert server.complete("ban")["tokens_predicted"] == 4
    for connection in idle:
        with connection:
            wait_until(lambda connection=connection: not connection.recv(4096), "the connection is closed")


def test_a_clients_mistake_is_a_bad_request_that_names_it(serve, tmp_path):
    server = serve("--slot-save-path", tmp_path / "slots")
    for (path, body), cause in [
        (("/completion", ""), "body"),
        ((CHAT, '{"messages": [{"role": "us'), "column 27"),
        (("/completion", b'{"prompt": "\xff"}'), "UTF-8"),
        (chatting(messages=[{"content": "a"}]), "`messages[0].role`"),
        (chatting(tools="x"), "`tools`"),
        (("/slots/0?action=save", '{"filename": null}'), "`filename`"),
        (("/detokenize", '{"tokens": [-1]}'), "`tokens[0]`"),
        (completing(prompt=[4294967796]), "`prompt[0]`"),
        (completing(id_slot=99), "`id_slot`"),
        (completing(lora=[{"id": 7, "scale": 1}]), "`lora"),
        (chatting(messages=[]), "`messages`"),
        (completing(grammar='root ::= "a"\nb ::= ]'), "line 2"),
    ]:
        assert cause in error_of(server.request("POST", path, data=body), 400)["message"]


def test_output_that_is_not_utf8_is_repaired(server):
    (lead,) = server.post("/tokenize", content="é")["tokens"][-2:-1]
    fields = {"logit_bias": [[lead, 100]], "n_predict": 3, "n_probs": 2}
    assert server.complete("ban", **fields)["content"] == "\ufffd" * 3
    assert server.chat([user("a")], **fields)["choices"][0]["message"]["content"] == "\ufffd" * 3
    assert (
        "".join(chunk["content"] for chunk in server.stream("/completion", prompt="a", **fields))
        == "\ufffd" * 3
    )


@pytest.mark.parametrize(
    ("keywords", "start"), [({"maxLength": 2000}, '"'), ({"pattern": r"^\d+$"}, r'"\d+"?$')]
)
def test_a_long_string_and_a_class_of_digits_are_valid_schemas(server, keywords, start):
    reply = server.complete("ban", json_schema={"type": "string"} | keywords, n_predict=12)
    assert re.match(start, reply["content"])
