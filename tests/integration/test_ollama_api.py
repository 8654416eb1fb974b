"""Ollama's routes on a server with one model."""

import json
from dataclasses import replace

import numpy as np
import ollama
import pytest
import scripted_model
import tiny_encoders
from chat_apis import TOOL_CHAT, WRITE, call_text, with_tools
from harness import assistant, bits, cached, system, user
from ollama_api import GREEDY, as_completion, ask, client_of, lines_of, refusal_of
from test_infill import CODER, MID, PRE, SUF
from tiny_models import KINDS, words
from tiny_projectors import data_url, encoded, picture

CHAT = [system("Be brief."), user(words(20)), assistant(words(5, 1)), user(words(7, 2))]
TOOLS = [{"type": "function", "function": WRITE}]


def prompt_of(server, reply: dict) -> str:
    return server.post("/detokenize", tokens=reply["context"][: reply["prompt_eval_count"]])["content"]


def test_a_chat_has_the_logits_of_a_chat_completion_whether_or_not_it_streams(server):
    expected = server.chat(CHAT, cache_prompt=False)
    whole = ask(server, "chat", messages=CHAT)
    assert bits(as_completion(whole)) == bits(expected)

    client = client_of(server)
    *parts, last = client.chat("any", CHAT, options=GREEDY, logprobs=True, top_logprobs=2, stream=True)
    text = expected["choices"][0]["message"]["content"]
    assert "".join(part.message.content for part in parts) == whole["message"]["content"] == text
    assert [step.logprob for part in parts for step in part.logprobs] == [
        s["logprob"] for s in whole["logprobs"]
    ]
    assert not any(part.done for part in parts)
    assert (last.model, last.done, last.done_reason, last.eval_count) == ("any", True, "length", 4)
    assert last.prompt_eval_count == expected["usage"]["prompt_tokens"]
    assert last.total_duration > last.prompt_eval_duration > 0

    *_, last = lines_of(server, "chat", messages=CHAT, options=GREEDY)
    assert cached(last) == last["prompt_eval_count"] - 1


def test_options_choose_the_samplers_and_those_for_loading_change_nothing(server):
    def said(**options) -> str:
        return ask(server, "chat", messages=CHAT, options=GREEDY | options)["message"]["content"]

    sampling = {"temperature": 2, "top_k": 9, "top_p": 0.8, "min_p": 0, "repeat_penalty": 1.5, "seed": 7}
    assert said(**sampling) == server.chat(CHAT, **sampling)["choices"][0]["message"]["content"] != said()
    first, second, *_ = said().split()
    assert said(stop=[second]).split() == [first]
    assert said(num_ctx=8, num_gpu=99, num_thread=1, use_mmap=False, tfs_z=1, penalize_newline=True) == said()


def test_a_field_that_cannot_be_used_is_refused_by_name(server):
    wrong = {
        "options.top_p": {"options": {"top_p": "high"}},
        "options.num_predict": {"options": {"num_predict": 0.5}},
        "options": {"options": []},
        "format": {"format": "xml"},
        "think": {"think": "hard"},
        "keep_alive": {"keep_alive": "5 minutes"},
        "cache_salt": {"cache_salt": "a"},
        "messages[0].role": {"messages": [{"role": "robot"}]},
        "messages[0].images[0]": {"messages": [user("a") | {"images": [encoded(picture())]}]},
    }
    for name, fields in wrong.items():
        assert f"`{name}`" in refusal_of(server, "chat", **({"messages": CHAT} | fields))
    assert "`format`" in refusal_of(server, "chat", messages=CHAT, format={"type": "thing"})
    assert "`system`" in refusal_of(server, "generate", prompt="a", raw=True, system="b")
    assert "`context[0]`" in refusal_of(server, "generate", prompt="a", context=[-5])
    assert "`template`" in refusal_of(server, "generate", prompt="a", template="{{ .Prompt | html }}")
    assert "--embeddings" in refusal_of(server, "embed", 501, input="a")


def test_a_chat_that_outgrows_the_context_loses_its_oldest_turns_and_says_so(serve):
    server = serve("-c", 256)
    turns = [message(words(30, seed)) for seed in range(5) for message in (user, assistant)]
    chat = [system("Be brief."), *turns, user("Why?")]
    reply = ask(server, "chat", messages=chat)
    kept = [chat[0], *chat[1 + reply["dropped_messages"] :]]
    assert bits(as_completion(reply)) == bits(server.chat(kept))
    assert "dropped_messages" not in ask(server, "chat", messages=kept, options=GREEDY | {"num_ctx": 16})
    assert "256" in refusal_of(server, "chat", messages=chat, truncate=False)
    assert "256" in refusal_of(server, "chat", messages=[user(words(300))])

    endless = {"prompt": words(200), "raw": True, "options": GREEDY | {"num_predict": 100}}
    assert ask(server, "generate", **endless)["eval_count"] < 60
    assert ask(server, "generate", **endless, shift=True)["eval_count"] == 100


def test_a_tool_loop_has_whole_calls_with_objects_and_results_without_ids(serve, tmp_path):
    def write(path: str, append: bool | None = None) -> str:
        """Writes a file."""
        return f"cue-result. {path} {append}"

    first = call_text("write", '{"path": "é", "append": true}').removesuffix("</tool_call>")
    replies = {
        "cue-ask.": ["Plan.\n", "</think>", "\n\n", first[:30], first[30:], "</tool_call>"],
        "cue-result.": "Written.",
    }
    client = client_of(serve(model=scripted_model.write(tmp_path / "m.gguf", cued=replies, chat=TOOL_CHAT)))
    asked = {"model": "m", "messages": [user("cue-ask.")], "tools": [write], "think": True}
    message = client.chat(**asked).message
    (call,) = message.tool_calls
    assert (message.thinking, message.content) == ("Plan.", "")
    assert (call.function.name, call.function.arguments) == ("write", {"path": "é", "append": True})

    *parts, last = client.chat(**asked, stream=True)
    assert [call for part in parts for call in part.message.tool_calls or []] == [call]
    assert "".join(part.message.thinking or "" for part in parts) == "Plan."
    assert last.done_reason == "stop"

    cut = client.chat(**asked, options={"num_predict": 4})
    assert (cut.message.tool_calls, cut.done_reason) == (None, "length")

    result = {"role": "tool", "content": write(**call.function.arguments)}
    answer = client.chat("m", [user("cue-ask."), message, result], tools=[write], think=False)
    assert answer.message.content == "Written."


def test_calls_results_and_thinking_make_the_prompt_of_a_chat_completion(serve):
    server = serve(model=with_tools())
    arguments = {"path": "a", "append": False}
    calling = {"role": "assistant", "tool_calls": [{"function": {"name": "write", "arguments": arguments}}]}
    call = {"id": "c", "type": "function", "function": {"name": "write", "arguments": json.dumps(arguments)}}
    ours = [
        user("a") | {"role": "User"},
        calling | {"thinking": "Hm."},
        {"role": "tool", "tool_name": "write", "content": "ok"},
    ]
    theirs = [
        user("a"),
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    for think, thinks in [(False, False), (True, True), ("max", True)]:
        reply = ask(server, "chat", messages=ours, tools=TOOLS, think=think)
        expected = server.chat(theirs, tools=TOOLS, chat_template_kwargs={"enable_thinking": thinks})
        assert bits(as_completion(reply)) == bits(expected)
        assert ("thinking" in reply["message"]) == thinks

    # Go's client writes every member, set or not.
    bare = {
        "name": "list",
        "description": "",
        "parameters": {"type": "", "required": None, "properties": None},
    }
    assert ask(server, "chat", messages=ours, tools=[{"type": "function", "function": bare}])["done"]
    assert "thinking" in client_of(server).show("m").capabilities


def test_format_constrains_a_chat_and_a_raw_prompt(server):
    client = client_of(server)
    schema = {
        "type": "object",
        "properties": {"n": {"enum": [1, 2]}},
        "required": ["n"],
        "additionalProperties": False,
    }
    options = {"temperature": 0, "num_predict": 200}
    assert json.loads(client.chat("m", CHAT, format=schema, options=options).message.content)["n"] in (1, 2)
    assert json.loads(client.generate("m", "a", raw=True, format=schema, options=options).response)["n"] in (
        1,
        2,
    )
    assert client.generate("m", "a", format="json", options=GREEDY).response.startswith("{")
    assert not client.generate("m", "a", format="", options=GREEDY).response.startswith("{")


def test_generate_uses_the_template_or_none_or_its_own_or_fills_a_gap(serve):
    server = serve(model=CODER)
    reply = ask(server, "generate", prompt="b", system="a")
    assert bits(as_completion(reply)) == bits(server.chat([system("a"), user("b")]))

    raw = ask(server, "generate", prompt=words(9), raw=True)
    assert bits(as_completion(raw)) == bits(server.complete(words(9)))
    assert "context" not in raw

    own = ask(server, "generate", prompt="b", system="a", template="{{ .System }} Q: {{ .Prompt }} A:")
    assert prompt_of(server, own) == "a Q: b A:"

    before = words(2500)  # More than /infill keeps.
    gap = ask(server, "generate", prompt=before, suffix=" end")
    assert bits(as_completion(gap)) == bits(server.complete(f"{PRE}{before}{SUF} end{MID}"))
    assert "".join(
        part.response for part in client_of(server).generate("m", "a", options=GREEDY, stream=True)
    )


def test_a_context_continues_the_conversation_from_the_cache(server):
    first = ask(server, "generate", prompt=words(50))
    second = ask(server, "generate", prompt="b", context=first["context"])
    alone = ask(server, "generate", prompt="b")
    prompt = second["context"][: second["prompt_eval_count"]]
    assert prompt == first["context"] + alone["context"][1 : alone["prompt_eval_count"]]
    assert cached(second) == len(first["context"]) - 1
    assert bits(as_completion(second)) == bits(server.complete(prompt, cache_prompt=False))


def test_images_go_before_their_text(serve_vision):
    server = serve_vision()
    parts = [
        {"type": "image_url", "image_url": {"url": data_url(picture())}},
        {"type": "text", "text": "What?"},
    ]
    expected = bits(server.chat([user(parts)]))
    fields = {"images": [encoded(picture())]}
    assert bits(as_completion(ask(server, "chat", messages=[user("What?") | fields]))) == expected
    generated = ask(server, "generate", prompt="What?", **fields)
    assert bits(as_completion(generated)) == expected
    assert ask(server, "generate", prompt="And?", context=generated["context"])["done"]
    raw = ask(server, "generate", prompt="a[img-0]b", raw=True, **fields)
    assert bits(as_completion(raw)) == bits(
        server.complete("a[img-0]b", image_data=[{"data": fields["images"][0]}])
    )

    shown = client_of(server).show("m")
    assert "vision" in shown.capabilities
    assert "clip" in shown.details.families


def test_embeddings_are_those_of_the_other_routes_and_are_cut_only_to_the_model(serve, tmp_path):
    model = tiny_encoders.write(tmp_path / "e.gguf", replace(tiny_encoders.NOMIC, context=64))
    server = serve("--embeddings", model=model)
    client = client_of(server)
    texts = [words(5), words(30, 1)]
    expected = server.post("/v1/embeddings", input=texts)
    reply = client.embed("e", texts, options={"num_ctx": 8})
    assert reply.embeddings == [item["embedding"] for item in expected["data"]]
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]

    start = np.array(reply.embeddings[0][:8])
    assert client.embed("e", texts[0], dimensions=8).embeddings[0] == pytest.approx(
        start / np.linalg.norm(start)
    )
    plain = np.array(client.embeddings("e", texts[0]).embedding)
    assert np.linalg.norm(plain) != pytest.approx(1)
    assert plain / np.linalg.norm(plain) == pytest.approx(reply.embeddings[0], abs=1e-6)

    assert client.embed("e", words(100)).prompt_eval_count == 64
    assert "`input`" in refusal_of(server, "embed", input=words(100), truncate=False)
    assert client.embed("e", []).embeddings == []
    assert client.show("e").capabilities == ["embedding"]


def test_the_lists_have_what_editors_and_front_ends_read(serve, model_file):
    server = serve("-c", 512, "--alias", "small")
    client = client_of(server)
    (listed,) = client.list().models
    assert (listed.model, listed.size, len(listed.digest)) == (
        "small:latest",
        model_file().stat().st_size,
        64,
    )
    assert listed.modified_at.timestamp() == int(model_file().stat().st_mtime)
    assert (listed.details.format, listed.details.family, listed.details.families) == (
        "gguf",
        "llama",
        ["llama"],
    )

    shown = client.show(listed.model)
    assert shown.capabilities == ["completion", "tools"]
    assert shown.template == KINDS["llama"].chat.template
    facts = {"general.architecture": "llama", "general.basename": "small", "llama.context_length": 512}
    assert facts.items() <= shown.modelinfo.items()
    assert server.post("/api/show", name="small")["details"]["family"] == "llama"

    assert client.generate("small", keep_alive=0).done_reason == "load"
    (running,) = client.ps().models
    assert (running.name, running.context_length, running.size_vram) == ("small:latest", 512, 0)
    assert client.pull("small:latest").status == "success"
    assert [int(number) for number in server.get("/api/version")["version"].split(".")] >= [0, 6, 4]


@pytest.mark.parametrize("has_page", [True, False])
def test_the_root_greets_ollamas_clients_and_no_browser(serve, has_page):
    server = serve(*([] if has_page else ["--no-webui"]))
    for headers in [
        {"User-Agent": "ollama/0.24.0"},
        {"Accept": "application/json"},
        {"Host": "localhost:11434"},
    ]:
        assert server.request("GET", "/", headers=headers).text == "Ollama is running"
    assert server.request("HEAD", "/").status_code == 200
    for headers in [{}, {"Accept": "text/html,*/*", "Host": "localhost:11434"}]:
        response = server.request("GET", "/", headers=headers)
        assert response.status_code == (200 if has_page else 404)
        assert ("<html" in response.text) == has_page


def test_every_refusal_has_ollamas_shape_also_under_a_prefix(serve):
    server = serve("--api-key", "k", "--api-prefix", "/api")
    assert "API Key" in refusal_of(server, "tags", 401, "GET")
    assert "--models-preset" in refusal_of(server, "create", 501, model="a")
    assert "--models-dir" in refusal_of(server, "blobs/sha256:00", 501)
    assert "/api/nothing" in refusal_of(server, "nothing", 404)
    assert "message" in server.request("GET", "/nothing").json()["error"]

    client = client_of(server, headers={"Authorization": "Bearer k"})
    assert client.list().models
    for manage in (client.pull, client.delete):
        with pytest.raises(ollama.ResponseError, match="--admin-key") as raised:
            manage("hf.co/owner/tiny")
        assert raised.value.status_code == 403


def test_a_failure_during_a_stream_is_its_last_line(server):
    body = {"prompt": "a", "options": GREEDY | {"num_predict": 1 << 20}, "shift": True}
    with server.request("POST", "/api/generate", json=body, stream=True) as response:
        lines = response.iter_lines()
        assert not json.loads(next(lines))["done"]
        server.process.terminate()
        *_, last = lines
    assert isinstance(json.loads(last)["error"], str)
    assert server.process.wait(10) == 0
