"""A server without keys that listens beyond loopback does not serve its owner's own documents."""

import pytest
from commands import Commands
from harness import bits, cached, error_of, only_error, prompt_length
from tiny_models import words

PRIVATE = "zebraquartz " + words(100)


@pytest.fixture
def serve_network(serve):
    def start(*args, **options):
        server = serve("--host", "0.0.0.0", *args, **options)
        server.url = server.url.replace("0.0.0.0", "127.0.0.1")
        return server

    return start


def ids(server) -> list[str]:
    return [entry["id"] for entry in server.get("/v1/documents")["data"]]


def test_the_network_sees_and_changes_nothing_of_the_owners(serve, serve_network, home, tmp_path):
    flags = ("--slot-save-path", tmp_path / "slots")
    owner = serve(*flags)
    owner.put("diary", PRIVATE)
    first = owner.complete(PRIVATE)
    owner.post("/slots/0?action=save", filename="mine")
    owner.stop()
    assert 'tenant "default"' in owner.log

    server = serve_network(*flags)
    assert server.log.count('tenant "network"') == 1
    assert ids(server) == server.get("/v1/files")["data"] == server.get("/cache")["requests"] == []
    for method in ("GET", "DELETE"):
        error_of(server.request(method, "/v1/documents/diary"), 404)
    error_of(server.request("POST", "/slots/0?action=restore", json={"filename": "mine"}), 400)
    error_of(server.request("POST", "/cache/verify"), 501)
    assert cached(server.complete(PRIVATE)) == 0
    assert cached(server.complete(PRIVATE)) == prompt_length(first) - 1
    server.put("diary", "theirs")
    server.call("DELETE", "/cache")
    server.stop()

    assert Commands(home, "--tenant", "network")("doc", "show", "diary") == "theirs"
    assert Commands(home)("doc", "show", "diary") == PRIVATE
    again = serve().complete(PRIVATE)
    assert (cached(again), bits(again)) == (prompt_length(first) - 1, bits(first))


def test_only_a_named_tenant_or_another_store_is_served_as_it_is(serve, serve_network, home, tmp_path):
    for flags, name in [
        ((), "own"),
        (("--tenant", "team"), "shared"),
        (("--store", tmp_path / "other"), "other"),
    ]:
        Commands(home, *flags)("doc", "add", "--id", name, "-", input="ban")
    (tmp_path / "link").symlink_to(home.store)
    assert ids(serve_network("--store", f"{tmp_path}/link/", env={"REPRISE_TENANT": "default"})) == []
    assert ids(serve_network("--tenant", "default")) == ["own"]
    assert ids(serve_network("--store", tmp_path / "other")) == ["other"]
    assert ids(serve("--tenant", "team")) == ["shared"]
    assert "without keys" in only_error(home.run("serve", "--tenant", "team", "--api-key", "k"), 2)
