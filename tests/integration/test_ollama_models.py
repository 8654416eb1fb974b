"""Ollama's routes on a server with many models, and the models in Ollama's store."""

import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime

import gguf
import numpy as np
import ollama
import pytest
import tiny_encoders
from harness import assistant, bits, cached, system, user, wait_until
from mock_hub import MockHub
from ollama_api import Store, as_completion, ask, client_of, lines_of, refusal_of
from tiny_adapters import finish, write_lora
from tiny_models import CHATML, KINDS, Chat, words
from tiny_projectors import VISIONS, encoded, picture

NO_TEMPLATE = replace(KINDS["llama-bpe"], chat=Chat("", CHATML.markers))


@pytest.fixture
def store(home, tmp_path) -> Store:
    home.env["OLLAMA_MODELS"] = str(tmp_path / "ollama")
    return Store(tmp_path / "ollama")


@pytest.fixture
def serve_many(serve):
    return lambda *args: serve("--models-max", 2, *args, model=None)


def listed(server) -> dict[str, dict]:
    return {model["name"]: model for model in server.get("/api/tags")["models"]}


def running(server) -> list[str]:
    return [model.model for model in client_of(server).ps().models]


def test_a_model_is_served_in_place_under_each_spelling_of_its_name(
    store, serve, serve_many, model_file, tmp_path
):
    manifest = store.add("tiny", model=model_file(), template="{{ .Prompt }}")
    store.add("me/other:1b", model=model_file("qwen2"))
    store.add("hf.co/owner/Repo:Q8_0", model=model_file("qwen2"))
    store.add("embedder", model=tiny_encoders.write(tmp_path / "e.gguf", tiny_encoders.NOMIC))
    (store.root / "manifests/.DS_Store").touch()
    before = store.state()
    server = serve_many()
    models = listed(server)
    assert set(models) == {"tiny:latest", "me/other:1b", "hf.co/owner/Repo:Q8_0", "embedder:latest"}
    assert models["tiny:latest"]["digest"] == hashlib.sha256(manifest.read_bytes()).hexdigest()

    expected = bits(serve("--store", tmp_path / "plain").chat([user("a")]))
    for name in ("tiny", "tiny:latest", "Tiny"):
        assert bits(as_completion(ask(server, "chat", model=name, messages=[user("a")]))) == expected
        assert bits(server.chat([user("a")], model=name)) == expected
    assert bits(server.chat([user("a")], model="hf.co/owner/repo:q8_0")) != expected
    assert len(client_of(server).embed("embedder", "a").embeddings[0]) == tiny_encoders.NOMIC.width

    for route in ("chat", "generate", "show", "embed"):
        assert "not found" in refusal_of(server, route, 404, model="tiny:2b")
    assert "`model`" in refusal_of(server, "chat", 404, messages=[user("a")])
    assert "ollama rm" in refusal_of(server, "delete", method="DELETE", model="tiny")
    assert client_of(server).pull("me/other:1b").status == "success"
    server.stop()
    assert store.state() == before


def test_its_layers_are_its_defaults_in_every_api(store, serve, serve_many, model_file, tmp_path):
    lora = write_lora(tmp_path / "lora.gguf", model_file())
    shots = [user("One?"), assistant("Two.")]
    params = {"temperature": 0, "num_predict": 3, "num_ctx": 8, "stop": ["a,b", "\n\n"], "use_mmap": True}
    layers = {"model": model_file(), "adapter": lora, "messages": shots, "params": params, "license": "Free."}
    store.add("tuned", system="Be brief.", **layers)
    server = serve_many()
    plain = serve("--lora", lora, "--store", tmp_path / "plain")

    expected = plain.chat([system("Be brief."), *shots, user("a")])
    assert bits(server.chat([user("a")], model="tuned")) == bits(expected)
    reply = ask(server, "generate", model="tuned", prompt="a", options={})
    assert bits(as_completion(reply)) == bits(expected)[:3]
    own = ask(server, "chat", model="tuned", messages=[system("Mine."), user("a")])
    assert bits(as_completion(own)) == bits(plain.chat([system("Mine."), *shots, user("a")]))
    assert server.complete("a", model="tuned")["generation_settings"]["stop"] == params["stop"]

    shown = server.post("/api/show", model="tuned")
    assert (shown["system"], shown["messages"], shown["license"]) == ("Be brief.", shots, "Free.")
    assert 'stop "a,b"' in shown["parameters"].splitlines()

    # `ollama create` gives the same weights another system prompt.
    store.add("tuned", system="Be long.", **layers)
    assert "tuned:latest" in listed(server)
    assert bits(server.chat([user("a")], model="tuned")) == bits(
        plain.chat([system("Be long."), *shots, user("a")])
    )


def test_its_projector_reads_images(store, serve_many, model_file, projector_file):
    store.add("seeing", model=model_file(VISIONS["gemma3"].model), projector=projector_file("gemma3"))
    server = serve_many("-t", 1)
    assert "vision" in listed(server)["seeing:latest"]["capabilities"]
    replies = [
        ask(server, "generate", model="seeing", prompt="a", images=[encoded(picture(n))]) for n in (0, 1)
    ]
    assert bits(as_completion(replies[0])) != bits(as_completion(replies[1]))


def test_a_gguf_without_a_template_gets_ollamas(store, serve_many, model_file):
    older = "{{ if .System }}{{ .System }}\n{{ end }}Q: {{ .Prompt }}\nA:{{ .Response }}<|im_end|>"
    newer = "{{- range .Messages }}<|im_start|>{{ .Role }}:{{ .Content }}\n{{ end }}<|im_start|>assistant:"
    store.add("older", model=model_file(NO_TEMPLATE), template=older)
    store.add("newer", model=model_file(NO_TEMPLATE), template=newer)
    store.add("base", model=model_file(NO_TEMPLATE))
    server = serve_many()

    def prompt(model: str, *messages) -> str:
        return server.post("/apply-template", model=model, messages=messages)["prompt"]

    assert (
        prompt("older", system("s"), user("a"), assistant("b"), user("c")) == "s\nQ: a\nA:b<|im_end|>Q: c\nA:"
    )
    assert (
        prompt("newer", system("s"), user("a"))
        == "<|im_start|>system:s\n<|im_start|>user:a\n<|im_start|>assistant:"
    )
    assert prompt("base", user("a")) == "a"

    # A user's text cannot spell a marker.
    (marker,) = server.tokenize("<|im_end|>", model="older")
    assert marker not in ask(server, "generate", model="older", prompt="<|im_end|>")["context"]


def header_only(path, architecture: str, tensor: str = "token_embd.weight", **keys):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        writer.add_float32(key, value)
    writer.add_tensor(tensor, np.zeros(32, "float32"))
    finish(writer)
    return path


def test_one_that_cannot_be_served_is_named_with_the_reason_and_disturbs_no_other(
    store, serve_many, model_file, tmp_path
):
    store.add("good", model=model_file())
    store.add("renamed", model=header_only(tmp_path / "a", "gptoss"))
    store.add("joined", model=header_only(tmp_path / "b", "gemma3", "v.blk.0.attn_q.weight"))
    store.add("rope", model=header_only(tmp_path / "c", "mistral3", **{"mistral3.rope.scaling_beta": 0.1}))
    store.add("cloud", {"remote_host": "https://cloud.example"})
    store.add("mlx", tensor="weights")
    store.add("rendered", {"renderer": "code"}, model=model_file(NO_TEMPLATE))
    store.add("piped", model=model_file(NO_TEMPLATE), template="{{ .Prompt | html }}")
    store.add("text", model="no GGUF")
    store.add("params", model=model_file(), params="{")
    store.add("range", model=model_file(), params={"top_p": 7})
    store.add("cut", model=model_file()).write_text('{"layers": [')
    for name, change in {
        "missing": {"digest": "sha256:" + "0" * 64},
        "escaping": {"digest": "sha256:../x"},
        "short": {"size": 1 << 40},
    }.items():
        manifest = store.add(name, model=model_file())
        manifest.write_text(json.dumps({"layers": [json.loads(manifest.read_text())["layers"][0] | change]}))
    reasons = {
        "renamed": "gptoss",
        "joined": "v.blk.0",
        "rope": "scaling_beta",
        "cloud": "cloud",
        "mlx": "no GGUF file",
        "rendered": "code in Ollama",
        "piped": "| html",
        "text": "no GGUF that",
        "params": "parameters",
        "range": "top-p",
        "cut": "manifest",
        "missing": "is missing",
        "escaping": "SHA-256",
        "short": "cut short",
    }
    server = serve_many()
    models = listed(server)
    assert len(client_of(server).list().models) == len(reasons) + 1
    for name, reason in reasons.items():
        assert reason in models[f"{name}:latest"]["problem"]
        assert client_of(server).show(name).capabilities == []
        assert reason in refusal_of(server, "chat", model=name, messages=[user("a")])
    assert "problem" not in models["good:latest"]
    assert ask(server, "chat", model="good", messages=[user("a")])["eval_count"] == 4


def test_keep_alive_and_empty_requests_load_and_unload_and_the_cache_survives(serve_many, model_file):
    server = serve_many("--models-dir", model_file().parent, "--no-models-autoload")
    client = client_of(server)
    chat = {"model": "tiny:latest", "messages": [user(words(100))]}
    assert "not loaded" in refusal_of(server, "chat", **chat)
    assert client.chat("tiny").done_reason == "load"
    assert running(server) == ["tiny:latest"]
    assert server.chat([user("a")], model="tiny:latest")

    for keep_alive, seconds in [("1h30m", 5400), ("900s", 900), (600.5, 600), ("700", 700), ("-1s", None)]:
        first = ask(server, "chat", **chat, keep_alive=keep_alive)
        left = (client.ps().models[0].expires_at - datetime.now(UTC)).total_seconds()
        assert left == pytest.approx(seconds, abs=60) if seconds else left > 1e9

    assert client.generate("tiny", keep_alive=0).done_reason == "unload"
    assert running(server) == []
    assert client.generate("tiny").done_reason == "load"
    again = ask(server, "chat", **chat, keep_alive="1ms")
    assert cached(again) == again["prompt_eval_count"] - 1
    assert bits(as_completion(again)) == bits(as_completion(first))
    wait_until(lambda: running(server) == [], "the model expires")


def test_a_model_is_pulled_from_the_hub_with_progress_and_deleted(home, serve_many, model_file):
    hub = MockHub()
    try:
        hub.files = {"tiny-Q8_0.gguf": model_file().read_bytes()}
        home.env["HF_ENDPOINT"] = hub.url
        server = serve_many()
        client = client_of(server)
        name = "hf.co/owner/tiny:Q8_0"
        *_, progress, last = client.pull(name, stream=True)
        assert (progress.completed, progress.total) == (model_file().stat().st_size,) * 2
        assert last.status == "success"
        assert list(listed(server)) == [name]
        assert server.chat([user("a")], model=name)
        assert client.pull(name).status == "success"
        assert hub.downloads == ["tiny-Q8_0.gguf"]

        assert client.delete(name).status == "success"
        assert listed(server) == {}
        assert "not found" in refusal_of(server, "delete", 404, "DELETE", model=name)

        assert "Q2_K" in lines_of(server, "pull", model="hf.co/owner/tiny:Q2_K")[-1]["error"]
        assert "Q2_K" in refusal_of(server, "pull", 404, model="hf.co/owner/tiny:Q2_K", stream=False)
        with pytest.raises(ollama.ResponseError, match="OWNER/REPO"):
            client.pull("llama3.2")
    finally:
        hub.close()


def test_a_preset_adds_to_it_and_a_namesake_stays_apart(store, serve_many, model_file, tmp_path):
    store.add("tiny", model=model_file("qwen2"))
    store.add("other", model=model_file("qwen2"), params={"top_k": 7, "top_p": 0.25})
    (tmp_path / "models.ini").write_text("[other]\ntop-p = 0.5\n")
    server = serve_many("--models-dir", model_file().parent, "--models-preset", tmp_path / "models.ini")
    families = {name: model["details"]["family"] for name, model in listed(server).items()}
    assert families == {"tiny": "llama", "tiny:latest": "qwen2", "other:latest": "qwen2"}
    assert families == {name: client_of(server).show(name).details.family for name in families}
    settings = server.complete("a", model="other")["generation_settings"]
    assert (settings["top_k"], settings["top_p"]) == (7, 0.5)
