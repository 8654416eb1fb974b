"""Servers that share nothing but a remote: what one has read, another reuses."""

import itertools
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
import requests
from commands import Commands
from harness import (
    answer,
    assistant,
    bits,
    cached,
    error_of,
    prompt_length,
    reason,
    source,
    system,
    user,
    wait_until,
)
from services import SECRET, SeaweedFs, Valkey, free_ports, openssl, self_signed
from tiny_models import WIDE, words

TEXT = words(300, seed=1)
QUESTION = [user(words(10, seed=2))]
HEAD = 12  # The template has 9 tokens before a document, and all texts start with a space.


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    with SeaweedFs(tmp_path_factory.mktemp("seaweedfs")) as service:
        yield service


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path / "valkey") as service:
        yield service


@pytest.fixture
def s3(seaweedfs, tmp_path):
    seaweedfs.url = f"s3://bucket/a prefix/{tmp_path.name}"
    return seaweedfs


@pytest.fixture(params=["valkey", "s3"])
def remote(request):
    return request.getfixturevalue(request.param)


def wait_for_reuse(writer, reader) -> None:
    """Until a new prompt on one server is a full hit on the other."""
    seeds = itertools.count(1000)

    def is_reused() -> bool:
        prompt = words(70, next(seeds))
        first = writer.complete(prompt)
        writer.get("/v1/documents")  # It waits for the uploads.
        second = reader.complete(prompt)
        assert bits(second) == bits(first)
        return source(second) == "remote" and cached(second) == prompt_length(second) - 1

    wait_until(is_reused, "reuse has resumed")


def test_every_kind_of_model_goes_on_elsewhere_with_the_same_bits(join, valkey, serve_cold, kind):
    first, chat = join(valkey, model=kind), [system(TEXT), *QUESTION]
    reply = first.chat(chat)
    first.stop()
    follow_up = [*chat, assistant(answer(reply)), user("ban")]
    warm = join(valkey, model=kind).chat(follow_up)
    assert source(warm) == "remote"
    assert cached(warm) >= prompt_length(reply) - 8
    assert bits(warm) == bits(serve_cold(model=kind).chat(follow_up))


def test_what_was_fetched_is_kept_on_the_disk(join, s3, serve, tmp_path, memory):
    first = join(s3, "--cache-disk", 0, "--cache-ram", 0, model=memory)
    cold = first.complete(TEXT)
    first.stop()
    second = join(s3, model=memory)
    fetched = second.complete(TEXT)
    second.stop()
    kept = serve("--store", tmp_path / "store-1", model=memory).complete(TEXT)
    assert [source(reply) for reply in (fetched, kept)] == ["remote", "disk"]
    assert cached(fetched) == cached(kept) == prompt_length(cold) - 1
    assert bits(fetched) == bits(kept) == bits(cold)


def test_a_document_is_put_replaced_and_deleted_for_all(join, remote):
    a, b = join(remote, model="qwen35"), join(remote, model="qwen35")
    a.put("doc", TEXT)
    reply = b.chat(QUESTION, document="doc")
    assert (source(reply), cached(reply) >= 298) == ("remote", True)
    assert bits(reply) == bits(a.chat([system(TEXT), *QUESTION], cache_prompt=False))

    new = words(100, seed=3)
    b.put("doc", new)
    assert a.get("/v1/documents/doc")["text"] == new
    assert cached(a.chat([system(TEXT), *QUESTION])) < HEAD
    b.chat(QUESTION, document="doc")

    a.call("DELETE", "/v1/documents/doc")
    wait_until(lambda: b.get("/slots")[0]["n_past"] == 0, "the other server has heard of it, unasked")
    c = join(remote, model="qwen35")
    assert b.get("/v1/documents")["data"] == c.get("/v1/documents")["data"] == []
    error_of(c.request("GET", "/v1/documents/doc"), 404)
    assert cached(b.chat([system(new), *QUESTION])) < HEAD


def test_a_store_that_joins_shares_its_documents_only_on_request(join, valkey, home, tmp_path):
    fleet = join(valkey)
    for name in ("clash", "deleted here"):
        fleet.put(name, "the fleet's")
    own = Commands(home, "--store", tmp_path / "store-1")
    for name, text in {"clash": "mine", "deleted here": "mine", "diary": TEXT}.items():
        own("doc", "add", "--id", name, "-", input=text)
    own("doc", "rm", "deleted here")

    def texts(server) -> dict[str, str]:
        ids = [entry["id"] for entry in server.get("/v1/documents")["data"]]
        return {id: server.get(f"/v1/documents/{id}")["text"].rstrip("\n") for id in ids}

    joined = join(valkey)
    wait_until(lambda: "doc share" in joined.log, "the server has compared its documents with the remote's")
    joined.chat(QUESTION, document="diary")
    assert joined.put("clash", "mine, edited")["shared"] is False
    assert texts(joined) == {"clash": "mine, edited", "deleted here": "the fleet's", "diary": TEXT}
    assert texts(fleet) == {"clash": "the fleet's", "deleted here": "the fleet's"}
    assert cached(fleet.chat([system(TEXT + "\n"), *QUESTION])) < HEAD

    sharing = Commands(home, "--url", joined.url).attempt("doc", "share")
    assert (sharing.returncode, sharing.stdout) == (2, "shared    diary\n")
    assert '"clash"' in sharing.stderr
    joined.call("DELETE", "/v1/documents/clash")
    assert (
        texts(joined)
        == texts(fleet)
        == {"clash": "the fleet's", "deleted here": "the fleet's", "diary": TEXT}
    )


def test_state_of_a_text_that_came_with_a_request_leaves_the_remote_with_its_document(join, remote):
    a, b = join(remote), join(remote, "--cache-disk", 0, "--cache-ram", 0)
    a.chat(QUESTION, document=[{"text": "ban"}, {"text": TEXT}])
    a.stop()
    assert source(b.chat(QUESTION, document=[{"text": "ban"}, {"text": TEXT}])) == "remote"
    b.call("PUT", "/v1/documents/doc", {"text": TEXT, "cache_prompt": False})
    b.call("DELETE", "/v1/documents/doc")
    assert cached(b.chat(QUESTION, document=[{"text": "ban"}, {"text": TEXT}])) <= 64


@pytest.mark.parametrize("is_private", [False, True])
def test_salted_state_of_the_text_written_out_leaves_the_remote(join, valkey, home, tmp_path, is_private):
    if is_private:
        Commands(home, "--store", tmp_path / "store-0")("doc", "add", "--id", "doc", "-", input=TEXT)
    a, b = join(valkey), join(valkey, "--cache-disk", 0, "--cache-ram", 0)
    if not is_private:
        a.put("doc", TEXT + "\n")
    chat = [system(TEXT + "\n"), *QUESTION]
    a.chat(chat, cache_salt="one")
    a.get("/v1/documents")  # It waits for the uploads.
    assert source(b.chat(chat, cache_salt="one")) == "remote"
    b.get("/v1/documents")
    a.call("DELETE", "/v1/documents/doc")
    assert cached(b.chat(chat, cache_salt="one")) < HEAD


def test_tenants_stay_apart_and_no_secret_is_logged(join, remote):
    a, b = (join(remote, "--api-key", "first,second", "-v") for _ in range(2))
    a.http.headers["X-Api-Key"] = "first"
    a.put("doc", TEXT, "completion")
    b.http.headers["X-Api-Key"] = "second"
    error_of(b.request("GET", "/v1/documents/doc"), 404)
    assert cached(b.complete(TEXT)) == 0
    b.http.headers["X-Api-Key"] = "first"
    assert source(b.complete(TEXT)) == "remote"

    wrong = f"wrong-{SECRET}"
    refused = join(remote, "-v", url=remote.url.replace(SECRET, wrong), env={"AWS_SECRET_ACCESS_KEY": wrong})
    response = refused.request("PUT", "/v1/documents/doc", json={"text": "ban"})
    error_of(response, 503)
    assert "password" in refused.log or "AWS_" in refused.log
    assert SECRET not in a.log + b.log + refused.log + response.text + refused.request("GET", "/props").text


def test_a_hung_remote_fails_only_what_needs_it_and_is_used_again(join, remote, serve_cold):
    a, b, cold = join(remote), join(remote), serve_cold()
    a.put("doc", TEXT)
    with remote.hung():
        assert bits(b.complete(TEXT)) == bits(cold.complete(TEXT))
        assert cached(a.chat(QUESTION, document="doc")) >= 300
        for server, method in [(b, "GET"), (a, "PUT"), (a, "DELETE")]:
            response = server.request(
                method, "/v1/documents/doc", json={"text": "ban"} if method == "PUT" else None
            )
            error_of(response, 503)
            assert "Retry-After" in response.headers
        join(remote).stop()
    assert b.get("/v1/documents/doc")["text"] == TEXT
    wait_for_reuse(a, b)


def test_a_remote_that_comes_back_empty_is_filled_again(join, valkey):
    a, b = join(valkey), join(valkey)
    for name in ("kept", "deleted"):
        a.put(name, words(30) + name)
    b.get("/v1/documents/deleted")
    a.call("DELETE", "/v1/documents/deleted")
    valkey.kill()
    assert reason(b.complete(TEXT)) == "never_seen"
    valkey.start()
    wait_for_reuse(a, b)
    c = join(valkey)
    wait_until(lambda: c.request("GET", "/v1/documents/kept").ok, "the document is back")
    error_of(c.request("GET", "/v1/documents/deleted"), 404)
    assert b.log.count("out of use") == 1


def test_a_full_remote_is_still_read(join, valkey):
    a, b = join(valkey), join(valkey)
    a.put("doc", TEXT)
    valkey.ask("CONFIG", "SET", "maxmemory", 1)
    assert source(b.chat(QUESTION, document="doc")) == "remote"
    error_of(a.request("PUT", "/v1/documents/other", json={"text": "ban"}), 503)
    assert [entry["id"] for entry in a.get("/v1/documents")["data"]] == ["doc"]
    valkey.ask("CONFIG", "SET", "maxmemory", 0)
    wait_for_reuse(a, b)


def test_eviction_takes_state_and_never_a_document(join, valkey):
    a = join(valkey)
    for name in ("kept", "deleted"):
        a.put(name, TEXT)
    a.call("DELETE", "/v1/documents/deleted")
    a.stop()
    lives = {key: valkey.ask("TTL", key) for key in valkey.ask("KEYS", "*")}
    assert all((life > 0) == (b"/state/" in key) for key, life in lives.items())
    valkey.ask("CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", 1)
    wait_until(lambda: not valkey.ask("KEYS", "*/state/*"), "all state is evicted")
    assert cached(join(valkey).chat(QUESTION, document="kept")) == 0
    valkey.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 0)
    assert "volatile-lru" in join(valkey).log


@pytest.mark.parametrize("harm", ["flipped", "overwritten"])
def test_damage_in_the_remote_changes_no_answer_and_heals(join, valkey, harm):
    a = join(valkey, model="lfm2-window")
    first = a.complete(TEXT)
    a.stop()
    for key in valkey.ask("KEYS", "*/state/*"):
        if harm == "overwritten":
            valkey.ask("SET", key, "rubbish")
        elif valkey.ask("TYPE", key) == b"string":
            valkey.ask("SETRANGE", key, 100, "rubbish")
    b = join(valkey, model="lfm2-window")
    assert bits(b.complete(TEXT)) == bits(first)
    b.stop()
    c = join(valkey, "--cache-ram", 0, "--cache-disk", 0, model="lfm2-window")
    replies = [c.complete(TEXT) for _ in range(3)]
    assert all(bits(reply) == bits(first) for reply in replies)
    assert cached(replies[-1]) == prompt_length(first) - 1


def test_erasing_a_slot_reaches_the_remote(join, remote, tmp_path):
    a = join(remote, "--slot-save-path", tmp_path / "slots")
    a.complete(words(100, seed=5))
    a.complete(TEXT)
    a.post("/slots/0?action=erase")
    a.stop()
    b = join(remote)
    assert cached(b.complete(TEXT)) < HEAD
    assert cached(b.complete(words(100, seed=5))) >= 99


def test_a_full_remote_without_eviction_makes_room_for_documents_and_new_state(join, valkey):
    a, b = join(valkey, model=WIDE), join(valkey, "--cache-ram", 0, "--cache-disk", 0, model=WIDE)
    a.put("first", "ban")
    valkey.ask("SET", "another program's", "value", "EX", 600)
    valkey.ask("CONFIG", "SET", "maxmemory", 24 << 20, "maxmemory-policy", "noeviction")
    prompts = [words(200, seed) for seed in range(10, 22)]  # 3 MiB of state each.
    for prompt in prompts:
        a.complete(prompt)
        a.get("/v1/documents")  # It waits for the uploads.
    assert cached(b.complete(prompts[-1])) >= 199
    assert cached(b.complete(prompts[0])) < HEAD

    large = "ban " * (1 << 20)
    a.call("PUT", "/v1/documents/large", {"text": large, "cache_prompt": False})
    assert b.get("/v1/documents/large")["text"] == large
    assert b.get("/v1/documents/first")["text"] == "ban"
    assert valkey.ask("GET", "another program's") == b"value"


def test_a_deletion_gets_through_a_remote_that_has_no_room_at_all(join, valkey):
    a, b = join(valkey), join(valkey, "--cache-ram", 0, "--cache-disk", 0)
    other = words(100, seed=4)
    for name, text in {"doc": TEXT, "one": other, "twin": other}.items():
        a.put(name, text)
    assert source(b.chat(QUESTION, document="doc")) == "remote"
    b.get("/v1/documents")  # It waits for the uploads.
    valkey.ask("CONFIG", "SET", "maxmemory", 1)
    a.call("DELETE", "/v1/documents/doc")
    error_of(b.request("GET", "/v1/documents/doc"), 404)
    assert cached(b.chat([system(TEXT), *QUESTION])) < HEAD
    for name in ("one", "twin"):  # The first deletion writes a trace for the second.
        a.call("DELETE", f"/v1/documents/{name}")
    assert valkey.ask("KEYS", "*-text") == valkey.ask("KEYS", "*/traces/*") == []


def test_a_listing_of_several_pages_is_read_to_its_end(join, s3):
    join(s3).put("doc", "ban")
    folder = f"{s3.env['AWS_ENDPOINT_URL']}/{s3.url.removeprefix('s3://')}/v1/documents"
    b = join(s3)
    with requests.Session() as http:
        http.trust_env = False
        listing = http.get(
            f"{s3.filer}/buckets/{s3.url.removeprefix('s3://')}/v1/documents/",
            headers={"Accept": "application/json"},
        )
        [name] = [Path(entry["FullPath"]).name for entry in listing.json()["Entries"]]
        for number in range(1001):  # They sort before the document's only version.
            http.put(f"{folder}/{name.split('-')[0]}+{number}").raise_for_status()
    assert b.get("/v1/documents/doc")["text"] == "ban"


def test_tls_checks_the_certificate_and_its_name(join, tmp_path):
    certificate, key = self_signed(tmp_path / "server")
    [port] = free_ports(1)
    flags = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key)
    with Valkey(tmp_path / "valkey", *flags, "--tls-auth-clients", "no") as valkey:
        url, trust = f"rediss://default:{SECRET}@127.0.0.1:{port}/2", {"SSL_CERT_FILE": str(certificate)}
        wait_for_reuse(
            join(valkey, url=url, env=trust), join(valkey, url=f"{url}?ssl_ca_certs={certificate}")
        )
        assert "certificate" in join(valkey, url=url).log
        assert "certificate" in join(valkey, url=url.replace("127.0.0.1", "localhost"), env=trust).log


def test_tls_shows_the_client_certificate_that_valkey_wants_by_default(join, tmp_path):
    certificate, key = self_signed(tmp_path / "server")
    known, stranger = self_signed(tmp_path / "a client"), self_signed(tmp_path / "stranger")
    [port] = free_ports(1)
    flags = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key)
    with Valkey(tmp_path / "valkey", *flags, "--tls-ca-cert-file", known[0]) as valkey:

        def connect(*values):
            names = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_password")
            options = urlencode(dict(zip(names, (certificate, *values), strict=False)), quote_via=quote)
            return join(valkey, url=f"rediss://:{SECRET}@127.0.0.1:{port}?{options}")

        locked = tmp_path / "locked.pem"
        openssl("pkey", "-in", known[1], "-aes256", "-passout", "pass:a&b", "-out", locked)
        wait_for_reuse(connect(*known), connect(known[0], locked, "a&b"))
        assert "ssl_password" in connect(known[0], locked).log
        assert "ssl_certfile" in connect().log
        assert "trusts the client certificate" in connect(*stranger).log
