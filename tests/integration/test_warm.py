"""`reprise warm`."""

import json

import pytest
from commands import Commands
from harness import bits, cached, computed, only_error, system, user
from tiny_models import words

TEXT = words(300) + "\n"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/completion", {"prompt": TEXT, "n_predict": 3}),
        ("/v1/chat/completions", {"messages": [user(TEXT)], "max_tokens": 3, "cache_prompt": False}),
        ("/v1/responses", {"instructions": TEXT, "input": "ban?", "max_output_tokens": 3, "stream": True}),
        ("/v1/messages", {"system": TEXT, "messages": [user("ban?")], "max_tokens": 3}),
    ],
)
def test_a_saved_request_is_read_for_its_own_route(home, model_file, serve, tmp_path, route, body):
    (tmp_path / "request").write_text(json.dumps(body))
    warmed = Commands(home, "-m", model_file()).json("warm", tmp_path / "request")
    assert (warmed["route"], cached(warmed), warmed["timings"]["predicted_n"]) == (route, 0, 0)
    reply = serve().post(route, **body | {"stream": False, "cache_prompt": True})
    reused = cached(reply) if "timings" in reply else reply["usage"]["cache_read_input_tokens"]
    assert reused == computed(warmed) - 1 > 300


def test_a_text_is_read_as_a_prompt_or_as_a_system_prompt(serve, serve_cold, home, memory):
    server, cold = serve(model=memory), serve_cold(model=memory)
    reprise = Commands(home, "--url", server.url)
    assert reprise("warm", "-p", TEXT).startswith("Reused 0 of ")
    reprise("warm", "--for", "chat", input=TEXT)
    for ask in (lambda s: s.complete(TEXT + "ban"), lambda s: s.chat([system(TEXT), user("ban?")])):
        reply = ask(server)
        assert cached(reply) >= 300
        assert bits(reply) == bits(ask(cold))


def test_a_document_that_was_only_stored_is_read(reprise):
    assert reprise.json("doc", "add", "--no-read", "--id", "d", "-", input=TEXT)["data"][0]["cached"] is False
    assert computed(reprise.json("warm", "-d", "d")) > 300
    assert reprise.json("doc", "ls")["data"][0]["cached"] is True


def test_each_mistake_is_one_clear_error(reprise):
    assert "FILE" in only_error(reprise.attempt("warm"), 2)
    assert "messages" in only_error(reprise.attempt("warm", input='{"messages": []}'), 2)
    assert "JSON object" in only_error(reprise.attempt("warm", "--route", "/completion", input="text"), 2)
    assert "a slash" in only_error(reprise.attempt("warm", "--route", "v1/completions", input="{}"), 2)
    assert "no route" in only_error(reprise.attempt("warm", "--route", "/nowhere", input="{}"), 3)
