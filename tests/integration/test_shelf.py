"""Many documents: listing them, prefilling only what fits, and the KV settings that they were read with."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from commands import Commands
from harness import bits, cached, error_of, user, wait_until
from tiny_models import KINDS, WIDE, words

QUIET = ("--no-idle-reads", "--verbose")
SMALL_DISK = ("--cache-disk", 24)  # On WIDE, its room for documents holds five of 128 tokens.


def store(server, name: str, text: str, **fields) -> dict:
    return server.call("PUT", f"/v1/documents/{name}", {"text": text, "cache_prompt": False} | fields)


def listed(server, query: str = "") -> dict[str, dict]:
    return {entry["id"]: entry for entry in server.get(f"/v1/documents{query}")["data"]}


def tokenized(server) -> int:
    """Stops the server, and says how many texts it tokenized only to look them up."""
    server.stop()
    return server.log.count("tokenizing a document")


def token_files(home) -> list:
    return [path for path in (home.store / "tokens").rglob("*") if path.is_file()]


def test_pages_and_a_prefix_select_the_documents(server, home):
    ids = ["a", "a%", "a/1", "a/2", "a/\u00e9", "a_", "b"]
    for name in ids:
        store(server, name.replace("%", "%25"), "ban")
    pages = [server.get("/v1/documents?limit=3")]
    while pages[-1]["has_more"]:
        after = pages[-1]["last_id"]
        pages.append(server.request("GET", "/v1/documents", params={"limit": 3, "after": after}).json())
    assert [len(page["data"]) for page in pages] == [3, 3, 1]
    assert [entry for page in pages for entry in page["data"]] == server.get("/v1/documents")["data"]
    assert server.get("/v1/documents?limit=7")["has_more"] is False
    for query, expected in {
        "prefix=a/": ids[2:5],
        "prefix=a%25": ["a%"],
        "prefix=A": [],
        "prefix=a/&after=a": ids[2:5],
        "prefix=a/&after=a/15": ids[3:5],
        "after=b": [],
    }.items():
        assert list(listed(server, f"?{query}")) == expected, query
    for limit in ("0", "-1", "x", ""):
        assert "`limit`" in error_of(server.request("GET", f"/v1/documents?limit={limit}"), 400)["message"]

    for reprise in (Commands(home), Commands(home, "--url", server.url)):
        page = reprise.json("doc", "ls", "--prefix", "a/", "--after", "a/1", "--limit", 1)
        assert ([entry["id"] for entry in page["data"]], page["has_more"]) == (["a/2"], True)
        assert '--after "a%"' in reprise.attempt("doc", "ls", "--limit", 2).stderr


@pytest.mark.parametrize("flags", [(), ("--cache-disk", 0)])
def test_a_text_is_tokenized_once_even_across_a_restart(serve, home, flags):
    Commands(home)("doc", "add", "--id", "without a model", "-", input=words(200))
    first = serve(*QUIET, *flags)
    first.put("put", words(300, seed=1))
    counts = {name: entry["tokens"] for name, entry in listed(first).items()}
    assert listed(first)["put"]["cached"]
    assert tokenized(first) == 1

    second = serve(*QUIET, *flags)
    assert {name: entry["tokens"] for name, entry in listed(second).items()} == counts
    assert tokenized(second) == 0

    for size, file in enumerate(token_files(home)):
        file.write_bytes(file.read_bytes()[: 100 * size])
    third = serve(*QUIET, *flags)
    assert {name: entry["tokens"] for name, entry in listed(third).items()} == counts
    assert tokenized(third) == 2


def test_what_is_kept_follows_the_model_the_template_and_the_kv_settings(serve):
    template = "{{ lead }}{% for m in messages %}{{ m.content }}\n{% endfor %}"
    settings = [
        ("llama", ()),
        ("qwen2", ()),
        ("llama", ("-ctk", "q8_0")),
        ("llama", ("--chat-template", template)),
        ("llama", ("--chat-template", template, "--chat-template-kwargs", '{"lead": "ban ban"}')),
        ("llama", ("--override-kv", "tokenizer.ggml.add_space_prefix=bool:false")),
    ]
    for model, flags in settings:
        server = serve("--no-idle-reads", *flags, model=model)
        if not listed(server):
            store(server, "doc", words(200))
        before = listed(server)["doc"]
        assert not before["cached"], flags
        timings = server.post("/v1/documents/doc?action=prefill")["timings"]
        assert before["tokens"] == timings["cache_n"] + timings["prompt_n"]
        assert listed(server)["doc"]["cached_in"] == ["ram", "disk"]
        server.stop()
    assert listed(serve("--no-idle-reads"))["doc"]["cached_in"] == ["disk"]


@pytest.mark.parametrize("tier", ["--cache-ram", "--cache-disk"])
@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_cached_tokens_are_what_a_question_then_reuses(serve, model, tier):
    server = serve("--no-idle-reads", tier, 0, model=replace(KINDS[model], context=8192))
    common = words(4200).split(" ")
    for length in (4200, 700):
        server.put(f"read-{length}", " ".join(common[:length]))
    for length in (1, 30, 64, 300, 900, 4150):
        entry = store(server, "fork", " ".join(common[:length]) + words(70, seed=length))
        assert not entry["cached"]
        assert entry["cached_tokens"] == cached(server.chat([user("ban")], document="fork", n_predict=0))
        assert listed(server)["fork"]["cached"]
    assert entry["cached_tokens"] > 690


def test_a_record_that_is_lost_from_the_middle_shows_in_the_list(serve, home):
    server = serve("--no-idle-reads", "--cache-ram", 0)
    server.put("doc", words(600))
    server.put("other", words(600, seed=1))
    with closing(sqlite3.connect(home.store / "cache/index.db")) as index:
        [(entry,)] = index.execute("SELECT entry FROM records WHERE first = 192 ORDER BY id LIMIT 1")
    (home.store / "cache/records" / entry.hex()).unlink()
    assert server.post("/cache/verify")["missing"] == 1
    entries = listed(server)
    assert (entries["doc"]["cached_tokens"], entries["other"]["cached"]) == (192, True)
    shutil.rmtree(home.store / "cache/records")
    assert listed(server)["other"]["cached_tokens"] == 0


def test_kept_tokens_belong_to_a_tenant_and_go_with_their_document(home, model_file):
    red, blue = (Commands(home, "--tenant", name) for name in ("red", "blue"))
    red("doc", "add", "-m", model_file(), "--id", "doc", "-", input=words(100))
    [old] = token_files(home)
    blue("doc", "add", "--no-read", "--id", "doc", "-", input=words(100))
    assert blue.json("doc", "ls", "-m", model_file())["data"][0]["cached_tokens"] == 0
    assert len(token_files(home)) == 2

    red("doc", "add", "--id", "doc", "-", input=words(100, seed=1))
    assert not old.exists()
    red("doc", "rm", "doc")
    assert len(token_files(home)) == 1
    blue("cache", "clear")
    assert token_files(home) == []


def test_a_text_far_beyond_the_context_is_cut_in_little_memory(serve, home):
    unit = words(997) + " \u00e9\u65e5\u672c"
    reprise = Commands(home)
    reprise("doc", "add", "--id", "long", "--for", "completion", "-", input=unit * 500)
    server = serve("--no-idle-reads", model="qwen2")
    once, twice = (len(server.tokenize(unit * times, add_special=True)) for times in (1, 2))
    before = server.peak_memory()
    entry = listed(server)["long"]
    # A cut may divide a token, and each section starts with a BOS.
    assert 0 <= entry["tokens"] - (once + 499 * (twice - once)) <= 2 * entry["sections"]
    assert (entry["sections"] > 250, entry["cached"]) == (True, False)
    assert server.peak_memory() - before < 10 * entry["bytes"]


def write_shelf(folder, count: int, seed: int = 0):
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:02}.txt").write_text(words(110, seed + number) + "\n")
    return folder


def read_ids(report: dict) -> list[str]:
    return [entry["id"] for entry in report["data"] if "timings" in entry]


@pytest.mark.parametrize("where", ["local", "remote"])
def test_a_sync_reads_what_fits_and_then_nothing(home, serve, model_file, tmp_path, where):
    if where == "local":
        reprise = Commands(home, "-m", model_file(WIDE), *SMALL_DISK)
    else:
        reprise = Commands(home, "--url", serve(*SMALL_DISK, "--cache-ram", 0, model=WIDE).url)
    shelf, other = write_shelf(tmp_path / "a", 16), write_shelf(tmp_path / "b", 3, seed=100)
    forecast, shortage, summary = reprise.attempt("doc", "sync", shelf).stderr.splitlines()
    assert "5 documents, which need 10.1 MiB of state and about " in forecast
    assert shortage.startswith("No room for 11 documents")
    assert summary.endswith("Left 11 documents unread.")

    def cached_ids() -> list[str]:
        return [entry["id"] for entry in reprise.json("doc", "ls")["data"] if entry["cached"]]

    newest = [f"a/{number}.txt" for number in range(11, 16)]
    assert cached_ids() == newest
    for folder, unread in ((shelf, 11), (other, 3), (shelf, 11)):
        report = reprise.json("doc", "sync", folder)
        assert (read_ids(report), len(report["unread"]), cached_ids()) == ([], unread, newest)
    assert read_ids(reprise.json("doc", "add", "--id", "b/00.txt", other / "00.txt")) == ["b/00.txt"]


def test_the_idle_reader_keeps_the_newest_documents_of_all_tenants(home, serve, model_file, tmp_path):
    for seed, (tenant, count) in enumerate((("zeta", 8), ("alpha", 6), ("omega", 2))):
        Commands(home, "--tenant", tenant)("doc", "sync", write_shelf(tmp_path / tenant, count, 100 * seed))
    for prefills in (5, 0):
        server = serve(*SMALL_DISK, "--verbose", model=WIDE)
        wait_until(lambda server=server: "the idle pass is over" in server.log, "it has made a pass")
        server.stop()
        assert server.log.count("while idle") == prefills
    reprise = Commands(home, "-m", model_file(WIDE), *SMALL_DISK)
    assert [
        entry["id"]
        for tenant in ("zeta", "alpha", "omega")
        for entry in reprise.json("doc", "ls", "--tenant", tenant)["data"]
        if entry["cached"]
    ] == ["alpha/03.txt", "alpha/04.txt", "alpha/05.txt", "omega/00.txt", "omega/01.txt"]


@pytest.mark.parametrize(("count", "is_taken_over"), [(7, False), (2, True)])
def test_an_idle_server_changes_the_remembered_settings_only_if_it_cached_everything(
    home, serve, model_file, tmp_path, count, is_taken_over
):
    reprise = Commands(home, "-m", model_file(WIDE), *SMALL_DISK)
    reprise("doc", "sync", write_shelf(tmp_path / "a", count), "-ctk", "q8_0", "-ctv", "q8_0")
    server = serve(*SMALL_DISK, "--verbose", model=WIDE)
    wait_until(lambda: "the idle pass is over" in server.log, "it has made a pass")
    server.stop()
    assert "while idle" in server.log
    [remembered] = (home.store / "kv-flags").iterdir()
    assert ("q8_0" not in remembered.read_text()) == is_taken_over


def test_a_smaller_disk_budget_warns_only_if_it_drops_state(home, model_file, tmp_path):
    reprise = Commands(home, "-m", model_file(WIDE))
    reprise("doc", "sync", write_shelf(tmp_path / "a", 3))
    for budget, warns in ((64, False), (0, False), (2, True)):
        stderr = reprise.attempt("ask", "-n", 1, "--cache-disk", budget, "ban?", input="ban").stderr
        assert ("cuts this store's cache down" in stderr) == warns


def test_a_sync_leaves_a_newer_document_the_part_of_it_that_is_cached(home, serve, tmp_path):
    server = serve(*SMALL_DISK, "--cache-ram", 0, "--no-idle-reads", model=WIDE)
    reprise, shelf = Commands(home, "--url", server.url), write_shelf(tmp_path / "old", 3)
    reprise("doc", "sync", "--no-read", shelf)
    book = server.put("book", words(1700, seed=9))
    assert 1000 < book["cached_tokens"] < 1600
    assert read_ids(reprise.json("doc", "sync", shelf)) == []
    server.call("DELETE", "/v1/documents/book")
    assert len(read_ids(reprise.json("doc", "sync", shelf))) == 3


@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_on_a_prefix_grid_only_whole_chunks_need_reading(home, model_file, tmp_path, model):
    shelf = write_shelf(tmp_path / "shelf", 0)
    for length in (20, 150):
        (shelf / str(length)).write_text(words(length, seed=length))
    reprise = Commands(home, "-m", model_file(model), "-t", 1)
    assert read_ids(reprise.json("doc", "sync", shelf, "--kernels", "library", "--prefix-grid", 64)) == [
        "shelf/150"
    ]
    again = reprise.json("doc", "sync", shelf)
    assert read_ids(again) == []
    assert [(entry["cached"], entry["cached_tokens"], entry["cached_in"]) for entry in again["data"]] == [
        (True, 128, ["disk"]),
        (True, 0, []),
    ]
    assert cached(reprise.json("ask", "-n", 1, "-d", "shelf/150", "ban?")) == 128


def test_commands_use_the_kv_settings_that_the_documents_were_read_with(home, model_file, serve, serve_cold):
    reprise, flags = Commands(home), ("-ctk", "q8_0", "--rope-scale", 2)
    server = serve(*flags)
    server.put("doc", words(200))
    server.stop()

    def reused(*args) -> int:
        return cached(reprise.json("ask", "-n", 1, "-d", "doc", "ban?", *args))

    assert reused("-ctk", "f16") == 0
    assert reused("--rope-freq-scale", 0.25) == 0
    assert reprise.json("doc", "ls", "-m", model_file())["data"][0]["cached"]
    assert cached(reprise.json("chat", "-n", 1, "-d", "doc", input="kove\n")) >= 200
    assert reused("-ctk", "q8_0") >= 200

    # Another model is not given them.
    reprise("doc", "add", "-m", model_file("qwen2"), "--id", "doc", "-", input=words(200, seed=1))
    reply = serve(model="qwen2").chat([user("ban")], document="doc")
    assert cached(reply) >= 200
    assert bits(reply) == bits(
        serve_cold(model="qwen2").chat([user("ban")], document=[{"text": words(200, seed=1) + "\n"}])
    )
