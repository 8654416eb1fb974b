"""A server with many models: when it is one, its catalog and presets, and the routes that list and load."""

import shutil
from pathlib import Path

import anthropic
import pytest
import tiny_models
from commands import Commands
from harness import bits, error_of, only_error, user, wait_until
from routers import Events, listed, state
from tiny_encoders import write_bert
from tiny_models import KINDS
from tiny_projectors import VISIONS, picture, showing

INVALID = 2  # An exit status.


def place(folder: Path, files: dict[str, Path]) -> Path:
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    return folder


@pytest.fixture
def folder(tmp_path, model_file) -> Path:
    return place(tmp_path / "models", {"a.gguf": model_file("llama"), "b.gguf": model_file("qwen2")})


@pytest.fixture
def router(serve, folder):
    return lambda *flags, **options: serve("--models-dir", folder, *flags, model=None, **options)


@pytest.fixture
def preset(tmp_path):
    def write(text: str, encoding: str = "utf-8") -> Path:
        (tmp_path / "models.ini").write_bytes(text.encode(encoding))
        return tmp_path / "models.ini"

    return write


def arguments(model: dict) -> dict[str, str]:
    """The flags of a listed model, if each has a value."""
    _, *words = model["status"]["args"]
    return dict(zip(words[::2], words[1::2], strict=True))


def test_a_server_serves_many_only_if_a_flag_asks_or_it_knows_no_model(serve, home, model_file, folder):
    def role(*flags, **options) -> str | None:
        server = serve(*flags, model=None, **options)
        if server.get("/props").get("role") and listed(server):
            server.complete("a", model=next(iter(listed(server))))
        found = server.get("/props").get("role")
        server.stop()
        return found

    assert role("--models-dir", folder) == "router"
    assert role() == "router"  # Though the last server has run a model.
    assert role("-m", model_file(), "--models-autoload") is None
    assert role() is None
    assert role("--models-max", 1) == "router"
    assert role("--no-models-autoload") == "router"
    assert role(env={"LLAMA_ARG_MODELS_DIR": str(folder)}) == "router"


def test_a_single_model_is_listed_and_described_but_has_no_router(serve):
    server = serve("--alias", "one,org/two")
    [model] = server.get("/v1/models")["data"]
    assert (model["id"], model["status"], model["capabilities"]) == (
        "one",
        {"value": "loaded"},
        ["completion"],
    )
    assert server.sdk().models.retrieve("org/two").id == "one"
    assert "no model" in error_of(server.request("GET", "/v1/models/three"), 404)["message"]
    for method, path in [("POST", "/models/load"), ("POST", "/models"), ("GET", "/models/sse")]:
        assert "--models-max" in error_of(server.request(method, path, json={"model": "one"}), 404)["message"]


def test_an_encoder_does_not_advertise_completion(serve, tmp_path):
    server = serve("-m", write_bert(tmp_path / "bert"), "--embeddings", model=None)
    reply = server.get("/v1/models")
    assert reply["data"][0]["capabilities"] == reply["models"][0]["capabilities"] == ["embedding"]


def test_requests_get_the_model_that_they_name(router, serve, folder, tmp_path):
    server = router("--models-max", 2)
    assert (
        server.get("/props").items()
        >= {"role": "router", "max_instances": 2, "models_autoload": True}.items()
    )
    assert [model["status"]["value"] for model in listed(server).values()] == ["unloaded"] * 2
    answers = {name: bits(server.complete("a b c", model=name)) for name in "ab"}
    alone = serve("--store", tmp_path / "other", model=folder / "b.gguf")
    assert answers["a"] != answers["b"] == bits(alone.complete("a b c"))
    assert server.get("/props?model=b")["model_path"] == str(folder / "b.gguf")
    assert server.sdk().models.retrieve("a").id == "a"
    error_of(server.request("GET", "/v1/models/c"), 404)
    error_of(server.request("GET", "/props?model=c"), 400)

    http = anthropic.DefaultHttpxClient(trust_env=False)
    models = anthropic.Anthropic(base_url=server.url, api_key="unused", http_client=http).models
    assert [(model.type, model.display_name) for model in models.list()] == [("model", "a"), ("model", "b")]
    assert models.retrieve("b").created_at.year > 2000


def test_a_folder_has_shards_projectors_and_subfolders(router, folder, model_file, projector_file):
    plain, seeing = model_file(), model_file(VISIONS["gemma3"].model)
    projector = projector_file("gemma3")
    files = [
        "two/m-Q8_0.gguf",
        "two/m-Q4_K_M.gguf",
        "maker/repo/m.gguf",
        "._a.gguf",
        "mtp-a.gguf",
        "notes.txt",
    ]
    place(folder, dict.fromkeys(files, plain))
    place(folder, {"eyes/m.gguf": seeing, "eyes/mmproj-F16.gguf": projector})
    place(folder, {"sees-Q4_K_M.gguf": seeing, "mmproj-sees-f16.gguf": projector})
    tiny_models.write(folder / "split.gguf", KINDS["llama"], tensors_per_file=8)
    write_bert(folder / "bert")
    (folder / "maker/loop").symlink_to(folder)
    server = router()

    models = listed(server)
    assert set(models) == {
        *("a", "b", "bert", "eyes", "maker/repo", "sees-Q4_K_M", "split", "two/m-Q4_K_M", "two/m-Q8_0")
    }
    assert {name for name in models if "image" in models[name]["architecture"]["input_modalities"]} == {
        *("eyes", "sees-Q4_K_M")
    }
    assert {(model["source"], model["can_remove"]) for model in models.values()} == {("models_dir", False)}
    assert server.complete("a", model="two")["model"] == "two/m-Q4_K_M"
    assert bits(server.complete("a b", model="split")) == bits(server.complete("a b", model="a"))
    assert server.complete(showing(picture(), "a"), model="eyes")["model"] == "eyes"
    assert server.post("/v1/embeddings", model="bert", input="a")["data"]
    assert listed(server)["bert"]["capabilities"] == ["embedding"]


def test_a_missing_folder_is_refused(home, tmp_path):
    result = home.run("serve", "--port", 0, "--models-dir", tmp_path / "none")
    assert "check --models-dir" in only_error(result, INVALID)


def test_a_model_on_the_command_line_joins_the_others(router, model_file):
    server = router("-m", model_file(), "--alias", "mine")
    wait_until(lambda: state(server, "mine") == "loaded", "it is loaded")
    assert {name: model["aliases"] for name, model in listed(server).items()} == {
        "a": [],
        "b": [],
        "mine": [],
    }


def test_the_command_line_beats_a_section_which_beats_the_defaults(router, preset, folder):
    file = preset(
        f"version = 1\n[*]\nc = 256\ntemp = 0.25\ntop-k = 3\n"
        f"[a]\nLLAMA_ARG_CTX_SIZE = 512\ntop_k = 4\nalias = first, b\ntags = x,y\n"
        f"[new]\nm = {folder}/b.gguf\nload-on-startup = true\n"
    )
    server = router("--models-preset", file, "--top-k", 5, env={"LLAMA_ARG_TEMP": "2", "LLAMA_ARG_SEED": "7"})
    wait_until(lambda: state(server, "new") == "loaded", "it is loaded")
    models = listed(server)
    assert {name: model["source"] for name, model in models.items()} == {
        "a": "preset", "b": "models_dir", "new": "preset"
    }  # fmt: skip
    assert (models["a"]["aliases"], models["a"]["tags"], state(server, "a")) == (
        ["first"],
        ["x", "y"],
        "unloaded",
    )
    assert "a does not get the alias b" in server.log
    assert "ctx-size = 512\n" in models["a"]["status"]["preset"]
    for name, context in [("first", 512), ("new", 256)]:
        settings = server.get(f"/props?model={name}")["default_generation_settings"]
        assert settings["n_ctx"] == context
        assert [settings["params"][key] for key in ("temperature", "top_k", "seed")] == [0.25, 5, 7]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_presets_are_read_as_people_save_them(home, preset, model_file, encoding, newline):
    place(home.path, {"Modèles #1/a.gguf": model_file()})
    name = "owner/a-name-that-is-longer-than-fifty-characters-GGUF:UD-Q4_K_XL"
    lines = [
        "; Mine", "min-p=0.5;before any section", "", f"  [ {name} ]  # Indented",
        '\tmodel = "~/Modèles #1/a.gguf" ; Quoted', "  samplers = top_k;top_p ; Not these",
        "--temp = 0.5", "chat-template-kwargs = '{\"a\": \"#\"}'",
    ]  # fmt: skip
    file = preset(newline.join(lines), encoding)
    [model] = Commands(home).json("model", "ls", "--models-preset", file)["data"]
    assert (model["id"], model["capabilities"]) == (name, ["completion"])
    assert arguments(model) == {
        "--min-p": "0.5",
        "--model": f"{home.path}/Modèles #1/a.gguf",
        "--samplers": "top_k;top_p",
        "--temp": "0.5",
        "--chat-template-kwargs": '{"a": "#"}',
    }


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("ctx-size 512", "KEY = VALUE"),
        ("ctx-sise = 512", "no flag"),
        ("[b", "[NAME]"),
        ("temp", "needs a value"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(home, preset, line, advice):
    file = preset(f"[a]\nmlock\n{line}\n")
    error = only_error(home.run("serve", "--port", 0, "--models-preset", file), INVALID)
    assert f"{file}:3: " in error
    assert advice in error


def test_a_mistake_in_one_section_disturbs_no_other(router, preset, folder):
    file = preset(
        "[a]\nctx-size = many\n[b]\nport = 1\ncache-reuse = 256\nno-mmap = Yes\n"
        f"[c]\ntemp = 1\n[d]\nmodel = {folder}/a.gguf\nrpc = host\n"
    )
    server = router("--models-preset", file)
    for name, reason in [("a", "2: ctx-size must be"), ("c", "7: [c] is no model"), ("d", "11: --rpc")]:
        assert f"{file}:{reason}" in listed(server)[name]["status"]["error"]
        assert f"{file}:{reason}" in server.request("POST", "/tokenize", json={"model": name}).text
        assert f"{file}:{reason}" in server.log
    assert f"{file}:4: port has no effect" in server.log
    assert f"{file}:5: --cache-reuse has no effect" in server.log
    assert server.complete("a", model="b")["model"] == "b"


def test_one_model_sleeps_if_its_section_says_so(router, preset):
    server = router("--models-preset", preset("[b]\nsleep-idle-seconds = 1\n"))
    for name in "ab":
        server.complete("a", model=name)
    wait_until(lambda: state(server, "b") == "sleeping", "it sleeps")
    assert server.get("/props?model=b")["is_sleeping"]
    assert (state(server, "a"), state(server, "b")) == ("loaded", "sleeping")


def test_a_reload_unloads_only_what_has_changed(router, preset, folder):
    server = router("--models-preset", preset("[a]\ntemp = 1\n[b]\ntemp = 1\n"))
    for name in "ab":
        server.complete("a", model=name)
    events = Events(server)
    preset(f"[a]\ntemp = 1\n[b]\ntemp = 2\n[c]\nmodel = {folder}/a.gguf\n")
    assert "c" not in listed(server)
    assert "c" in listed(server, "?reload=1")
    assert events.until("models_reload")["model"] == "*"
    wait_until(lambda: state(server, "b") == "unloaded", "it is unloaded")
    assert state(server, "a") == "loaded"

    preset("[a\n")
    assert "models.ini:1: " in error_of(server.request("GET", "/models?reload=1"), 400)["message"]
    assert set(listed(server)) == set("abc")


def test_models_are_loaded_and_unloaded_on_request_with_events(router, folder):
    (folder / "bad.gguf").write_bytes(b"GGUF, but cut short")
    server = router("--no-models-autoload")
    events = Events(server)

    def post(action: str, name: str):
        return server.request("POST", f"/models/{action}", json={"model": name})

    error_of(post("load", "c"), 404)
    error_of(post("load", ""), 400)
    error_of(post("unload", "c"), 400)
    assert "not running" in error_of(post("unload", "a"), 400)["message"]
    error_of(server.request("GET", "/props?model=a"), 400)

    assert post("load", "a").json() == {"success": True}
    assert events.until("model_status", status="loading")["model"] == "a"
    assert (
        events.until("model_status", status="loaded")["data"]["info"]["meta"] == listed(server)["a"]["meta"]
    )
    assert "already running" in error_of(post("load", "a"), 400)["message"]

    assert post("load", "bad").json() == {"success": True}
    assert events.until("model_status", status="unloaded", failed=True)["model"] == "bad"
    assert "bad.gguf" in listed(server)["bad"]["status"]["error"]
    assert server.chat([user("a")], model="a")["model"] == "a"

    assert post("unload", "a").json() == {"success": True}
    assert events.until("model_status", status="unloaded", exit_code=0)["model"] == "a"
    assert "meta" not in listed(server)["a"]
    server.stop()
    events.until("the end")


def test_the_list_shows_paths_only_to_a_key_and_secrets_to_nobody(router, preset, folder, tmp_path):
    file = preset("[a]\nhf-token = hf_second\napi-key = third\n[b]\nctx-size = many\n")
    server = router("--models-preset", file, "--api-key", "sk-key", "--hf-token", "hf_first")
    key = {"headers": {"Authorization": "Bearer sk-key"}}
    for path in ("/models", "/v1/models/a", "/v1/models/b"):
        assert str(tmp_path) not in server.request("GET", path).text
        text = server.request("GET", path + "?details=true", **key).text
        assert str(tmp_path) in text
        assert not any(secret in text + server.log for secret in ("sk-key", "hf_first", "hf_second", "third"))
    assert listed(server)["b"]["status"]["failed"]
    for path in ("/models?reload=1", "/models?details=true", "/models/sse"):
        error_of(server.request("GET", path), 401)

    keyless = router()
    assert str(folder) in keyless.request("GET", "/models").text
    assert str(folder) not in keyless.request("GET", "/models", headers={"X-Forwarded-For": "192.0.2.1"}).text


def test_commands_name_a_model_of_the_server(router, home, folder, tmp_path):
    server = router()
    reprise = Commands(home, "--url", server.url)
    (tmp_path / "notes.txt").write_text(tiny_models.words(200))
    assert "give -m with one of a, b" in only_error(reprise.attempt("ask", "Why?"), INVALID)
    assert reprise.json("ask", "-m", "b", "-n", 1, "Why?")["model"] == "b"
    assert reprise.json("chat", "-m", "a", "-n", 1, input="Why?\n")["model"] == "a"
    assert [model["id"] for model in reprise.json("model", "ps")["data"]] == ["a", "b"]

    assert "stored but not read" in reprise.attempt("doc", "add", tmp_path / "notes.txt").stderr
    assert reprise.ids() == ["notes.txt"]
    reprise("doc", "add", "-m", "b", tmp_path / "notes.txt")
    cached = {name: reprise.json("doc", "ls", "-m", name)["data"][0]["cached"] for name in "ab"}
    assert cached == {"a": False, "b": True}

    (folder / "b.gguf").unlink()
    listed(server, "?reload=1")
    assert reprise.json("ask", "-n", 1, "Why?")["model"] == "a"


def test_a_key_in_a_preset_does_not_leave_the_server_open(home, preset):
    result = home.run("serve", "--port", 0, "--models-preset", preset("[*]\napi-key = sk-secret\n"))
    assert "give --api-key" in only_error(result, 2)
    assert "sk-secret" not in result.stderr
