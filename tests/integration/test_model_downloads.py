"""Downloading and deleting models, with `reprise model` and over HTTP, from a hub on loopback."""

from pathlib import Path

import pytest
import tiny_checkpoints
from commands import Commands
from harness import cached, error_of, only_error, size_of, wait_until
from mock_hub import REPOSITORY, MockHub, stall_after
from routers import Events, listed
from tiny_models import words

Q4, Q8 = f"{REPOSITORY}:Q4_K_M", f"{REPOSITORY}:Q8_0"
INVALID, NOT_FOUND = 2, 3  # Exit statuses.
PROMPT = words(200)


@pytest.fixture
def hub(home, model_file):
    hub = MockHub()
    hub.files = {
        "tiny-Q4_K_M.gguf": model_file("llama").read_bytes(),
        "tiny-Q8_0.gguf": model_file("qwen2").read_bytes(),
    }
    home.env["HF_ENDPOINT"] = hub.url
    yield hub
    hub.close()


@pytest.fixture
def router(serve):
    return lambda *flags: serve("--models-max", 2, "--cache-weights", 100, *flags, model=None)


def downloaded(home) -> list[Path]:
    """All that downloads and imports take up."""
    return [
        path for path in (home.path / ".cache").rglob("*") if path.is_file() and ".locks" not in path.parts
    ]


def parts(home) -> list[Path]:
    return [path for path in downloaded(home) if path.suffix == ".incomplete"]


def sizes(reprise: Commands) -> dict[str, dict]:
    return {model["id"]: model["disk"] for model in reprise.json("model", "ls")["data"]}


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_model_is_pulled_listed_and_removed_with_all_that_it_takes(home, hub, router, is_remote):
    server = router()
    reprise = Commands(home, *(["--url", server.url] if is_remote else []))
    assert reprise("model", "pull", REPOSITORY, Q8.lower()).split() == ["pulled", Q4, "pulled", Q8]
    assert sizes(reprise)[Q8] == {
        "files": len(hub.files["tiny-Q8_0.gguf"]),
        "import": 0,
        "weights": 0,
        "state": 0,
    }
    assert reprise.json("model", "ps")["data"] == []
    assert listed(server, "?reload=1")[Q4]["aliases"] == [REPOSITORY]

    for name in (Q4, Q8):
        server.complete(PROMPT, model=name)
        assert [model["id"] for model in reprise.json("model", "ps")["data"]] == [name]
        server.post("/models/unload", model=name)
    before = sizes(reprise)
    assert all(disk["state"] > 0 and disk["weights"] > 0 for disk in before.values())
    assert (
        sum(disk["state"] for disk in before.values())
        == Commands(home).json("cache", "stats")["disk"]["bytes"]
    )
    assert "Architecture    qwen2" in reprise("model", "show", Q8)
    assert reprise("model", "ls").splitlines()[1].split()[-2:] == ["cache", Q4]

    reprise("model", "rm", Q4)
    assert sizes(reprise) == {Q8: before[Q8]}
    assert not any("Q4" in path.name for path in downloaded(home))
    assert cached(server.complete(PROMPT, model=Q8)) > 150
    assert "no model" in only_error(reprise.attempt("model", "rm", Q4), NOT_FOUND)

    if not is_remote:
        server.stop()
    reprise("model", "rm", REPOSITORY)
    assert downloaded(home) == home.records() == list((home.store / "weights").iterdir()) == []


def test_a_pull_resumes_and_its_parts_can_be_removed(home, hub):
    def interrupt():
        hub.faults = [stall_after(20_000)]
        with home.start("model", "pull", Q4) as pull:
            wait_until(lambda: size_of(parts(home)) == 20_000, "a part has come")
            pull.kill()

    reprise = Commands(home)
    interrupt()
    assert sizes(reprise) == {}
    reprise("model", "rm", Q4)
    assert downloaded(home) == []

    interrupt()
    assert "Downloading tiny-Q4_K_M.gguf: 100% of" in reprise.attempt("model", "pull", Q4).stderr
    assert hub.offsets == [0, 0, 20_000]
    assert list(sizes(reprise)) == [Q4]


def test_the_shards_of_a_download_that_failed_can_be_removed(home, hub):
    reprise = Commands(home)
    hub.files = {"tiny-00001-of-00002.gguf": hub.files["tiny-Q8_0.gguf"]}
    assert "lacks the file" in reprise.attempt("model", "pull", REPOSITORY).stderr
    assert downloaded(home)
    reprise("model", "rm", REPOSITORY)
    assert downloaded(home) == []


def test_a_projector_and_a_checkpoint_go_with_the_last_model_that_needs_them(home, hub):
    reprise = Commands(home)
    hub.files["mmproj-F16.gguf"] = b"A projector."
    reprise("model", "pull", Q4, Q8)
    reprise("model", "rm", Q4)
    assert "multimodal" in reprise.json("model", "show", Q8)["capabilities"]
    reprise("model", "rm", Q8)
    assert downloaded(home) == []

    hub.files = tiny_checkpoints.files()
    reprise("model", "pull", REPOSITORY, f"{REPOSITORY}:F16")
    found = sizes(reprise)
    assert found[Q8]["files"] == sum(map(len, hub.files.values()))
    assert 0 < found[Q8]["import"] < found[f"{REPOSITORY}:F16"]["import"]
    reprise("model", "rm", f"{REPOSITORY}:F16")
    reprise("ask", "-hf", REPOSITORY, "--offline", "-n", 1, "a")
    reprise("model", "rm", Q8)
    assert downloaded(home) == []
    assert "no model is named" in reprise.attempt("ask", "a").stderr  # It is not downloaded again unasked.


def test_a_file_of_the_users_is_never_deleted(home, hub, router, tmp_path):
    reprise = Commands(home)
    own = tmp_path / "models/own.gguf"
    checkpoint = tiny_checkpoints.write(tmp_path / "tuned", tiny_checkpoints.files())
    own.parent.mkdir()
    own.write_bytes(hub.files["tiny-Q8_0.gguf"])
    server = router("--models-dir", own.parent)
    assert "your own" in error_of(server.request("DELETE", "/models?model=own"), 400)["message"]
    assert "your own" in only_error(
        reprise.attempt("model", "rm", "own", "--models-dir", own.parent), INVALID
    )
    assert "is a path" in only_error(reprise.attempt("model", "rm", own), INVALID)

    # The cache has a link to it, and a download has the same bytes and so the same state.
    reprise("model", "pull", Q8, Q4)
    [link] = (path for path in downloaded(home) if path.name == "tiny-Q4_K_M.gguf")
    link.unlink()
    link.symlink_to(own)
    listed(server, "?reload=1")
    for name in ("own", Q8):
        server.complete(PROMPT, model=name)
        server.post("/models/unload", model=name)
    reprise("model", "rm", Q8)
    assert cached(server.complete(PROMPT, model="own")) > 150
    reprise("model", "rm", Q4)
    assert own.read_bytes() == hub.files["tiny-Q8_0.gguf"]

    reprise("ask", "-m", checkpoint, "-n", 1, "a")
    assert "tuned:Q8_0" not in listed(server, "?reload=1")
    reprise("model", "rm", "tuned:Q8_0")
    assert sizes(reprise) == {}
    assert {path.name for path in checkpoint.iterdir()} == set(tiny_checkpoints.files())


def test_a_download_over_http_has_events_and_can_be_cancelled(home, hub, router):
    server = router()
    events = Events(server)
    for name, status in [("../tiny", 400), ("owner/other", 404), (f"{REPOSITORY}:Q2_K", 404)]:
        error_of(server.request("POST", "/models", json={"model": name}), status)
    events.until("download_failed")
    events.until("download_failed")

    assert server.post("/models", model=Q4) == {"success": True}
    assert events.until("download_finished") == {
        "model": Q4,
        "event": "download_finished",
        "data": {"id": Q4},
    }
    size = len(hub.files["tiny-Q4_K_M.gguf"])
    *_, last = (event for event in events.seen if event["event"] == "download_progress")
    assert last["data"]["progress"] == {"tiny-Q4_K_M.gguf": {"done": size, "total": size}}
    assert (listed(server)[Q4]["source"], listed(server)[Q4]["can_remove"]) == ("cache", True)
    assert "already exists" in error_of(server.request("POST", "/models", json={"model": Q4}), 400)["message"]

    hub.faults = [stall_after(20_000)]
    server.post("/models", model=Q8)
    assert listed(server)[Q8]["status"]["value"] == "downloading"
    server.post("/models/unload", model=Q8)
    assert Q8 not in listed(server)
    assert parts(home)
    server.call("DELETE", f"/models?model={Q8}")
    assert not parts(home)
    assert events.until("model_remove")["model"] == Q8

    server.complete("a", model=Q4)
    assert server.call("DELETE", f"/models?model={Q4}") == {"success": True}
    assert events.until("model_remove")["model"] == Q4
    assert listed(server) == {}


def test_only_an_admin_key_may_download_or_delete(hub, router, tmp_path):
    (tmp_path / "admins").write_text("sk-admin staff\n")
    server = router("--api-key", "sk-user", "--admin-key-file", tmp_path / "admins")

    def attempts(key: str) -> list[int]:
        headers = {"Authorization": f"Bearer {key}"}
        return [
            server.request(
                "POST", "/models", json={"model": Q4, "stream": True}, headers=headers
            ).status_code,
            server.request("DELETE", "/models", params={"model": Q4}, headers=headers).status_code,
        ]

    assert attempts("sk-other") == [401, 401]
    assert attempts("sk-user") == [403, 403]
    assert hub.requests == []
    assert attempts("sk-admin") == [200, 200]


def test_a_key_sees_only_its_own_cached_state(home, hub, router):
    Commands(home)("model", "pull", Q4)
    server = router("--api-key", "sk-one,sk-two", "--admin-key", "sk-admin")
    server.http.headers["Authorization"] = "Bearer sk-one"
    server.complete(PROMPT, model=Q4)
    server.post("/models/unload", model=Q4)
    one, two, admin = (
        sizes(Commands(home, "--url", server.url, "--api-key", key))[Q4]["state"]
        for key in ("sk-one", "sk-two", "sk-admin")
    )
    assert one == admin > two == 0


def test_without_keys_only_a_program_on_this_machine_may(hub, router):
    server = router("--cors-origins", "*", "--allowed-hosts", "models.example")

    def status(**headers) -> int:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.request(
            "POST", "/models", json={"model": Q4, "stream": True}, headers=headers
        ).status_code

    assert status(Origin="https://site.example") == 403
    assert status(Origin="http://localhost:1") == 403
    assert status(Host="models.example") == 403
    assert status(X_Forwarded_For="127.0.0.1") == 403
    assert status(Forwarded="for=192.0.2.1") == 403
    assert hub.requests == []
    assert status() == status(Origin=server.url) == 200
