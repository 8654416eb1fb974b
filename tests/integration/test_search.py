"""Finding passages: by words, by vectors and with a reranker, on a server and on the local store."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import Commands
from harness import error_of, only_error, wait_until
from office_files import pdf
from services import Valkey
from tiny_encoders import write_bert
from tiny_models import words

FIXTURES = Path(__file__).parents[1] / "fixtures"
SHELF = Path(__file__).parents[3] / "shared/data/shelf/xquad-en.json"

# A text in each script, and a query as someone would type it.
SCRIPTS = {
    "english": ("The tenants pay for all repairs.", "REPAIRING"),
    "french": ("Le de\u0301po\u0302t est rendu en été.", "dépôt"),
    "polish": ("Mieszkam w Łodzi.", "lodzi"),
    "russian": ("Договор подписали в Москве.", "москва"),
    "chinese": ("大熊猫主要生活在四川的山区。", "熊猫在哪里"),
    "japanese": ("東京タワーは赤い塔です。", "タワー"),
    "korean": ("서울은 한국의 수도입니다.", "수도"),
    "thai": ("แมวชอบกินปลาทุกวัน", "กินปลา"),
    "arabic": ("قَرَأَ الوَلَدُ الْكِتَابَ.", "كتاب"),
    "hindi": ("दिल्ली भारत की राजधानी है।", "राजधानी"),
}


def store(server, name: str, text: str) -> None:
    server.call("PUT", f"/v1/documents/{name}", {"text": text, "cache_prompt": False})


def add(home, name: str, text: str) -> None:
    Commands(home)("doc", "add", "--id", name, "-", "--no-read", input=text)


def hits(server, query: str, **fields) -> list[dict]:
    return server.post("/v1/search", query=query, **fields)["data"]


def found(server, query: str, **fields) -> list[str]:
    return [hit["document"] for hit in hits(server, query, **fields)]


def holds(folder: Path, word: str) -> bool:
    return any(word.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def embedder(tmp_path) -> str:
    return f"{write_bert(tmp_path / 'embedder')}:F16"


@pytest.fixture
def reranker(tmp_path) -> str:
    return f"{write_bert(tmp_path / 'reranker', classifies=True)}:F16"


def test_every_script_is_found(server):
    for name, (text, _) in SCRIPTS.items():
        store(server, name, text)
    assert {name: found(server, query) for name, (_, query) in SCRIPTS.items()} == {n: [n] for n in SCRIPTS}


def test_offsets_count_code_points_and_the_match_is_the_best_sentence(server):
    text = "😀 Größe.\r\n\r\n# Pets\n\nDogs bark. 猫 and cats sleep all day. Fish swim.\n"
    store(server, "notes", text)
    (hit,) = hits(server, "Which cat sleeps?")
    assert hit["text"] == text[hit["start"] : hit["end"]] == text[text.index("#") : -1]
    assert text[hit["match"]["start"] : hit["match"]["end"]] == "猫 and cats sleep all day."
    assert 0 < hit["score"] < 1
    assert "page" not in hit


def test_a_passage_of_a_pdf_has_its_page(server):
    file = pdf("The rent is due monthly.", "Pets need consent.")
    assert server.request("PUT", "/v1/documents/lease", data=file).status_code == 200
    assert [[hit["page"] for hit in hits(server, word)] for word in ("rent", "consent")] == [[1], [2]]


def test_a_query_is_text_and_never_syntax(server):
    store(server, "notes", "The cat sleeps.")
    for query in (
        '"cat',
        "cat AND dog",
        "NOT cat",
        "text:cat*",
        "NEAR(cat dog)",
        "-cat^",
        "cat\0';--",
        "cat " * 9999,
    ):
        assert found(server, query) == ["notes"], query
    assert found(server, '"*" ()') == found(server, "dog") == []


def test_a_search_takes_a_limit_and_ids_or_globs(server):
    for count, name in enumerate(["a/one", "a/two", "b/three"], 1):
        store(server, name, "cat " * count + "dog " * (3 - count))
    assert found(server, "cat") == ["b/three", "a/two", "a/one"]
    assert hits(server, "cat", limit=2) == hits(server, "cat")[:2]
    assert found(server, "cat", document="a/*", limit=1) == ["a/two"]
    assert found(server, "cat", document=["a/one", "b/*"]) == ["b/three", "a/one"]
    assert found(server, "cat", document=[]) == []
    error_of(server.request("POST", "/v1/search", json={"query": "cat", "document": "a/ten"}), 404)
    wrong = [{"query": None}, {"query": " "}, {"query": "a" * 70_000}, {"limit": 0}, {"document": 1}]
    for fields in wrong:
        response = server.request("POST", "/v1/search", json={"query": "cat"} | fields)
        assert next(iter(fields)) in error_of(response, 400)["message"]


def test_neither_results_nor_scores_cross_between_tenants(serve):
    server = serve("--api-key", "first,second")
    server.http.headers["X-Api-Key"] = "first"
    store(server, "notes", "The cat sleeps.")
    alone = hits(server, "cat dog")

    server.http.headers["X-Api-Key"] = "second"
    assert found(server, "cat") == []
    store(server, "notes", "The dog barks.")
    store(server, "more", "The dog bites the cat.")
    assert found(server, "cat sleeps") == ["more"]

    server.http.headers["X-Api-Key"] = "first"
    assert hits(server, "cat dog") == alone != []


@pytest.mark.threads
def test_a_server_follows_the_commands_and_a_deletion_leaves_no_word(server, home):
    assert found(server, "zyzzyva") == []
    add(home, "notes", "The zyzzyva sleeps.")
    assert holds(home.store / "search", "zyzzyva")
    assert found(server, "zyzzyva") == ["notes"]

    store(server, "notes", "The quokka wakes.")
    assert not holds(home.store / "search", "zyzzyva")
    wait_until(lambda: holds(home.store / "search", "quokka"), "the server has indexed the new text")
    assert (found(server, "zyzzyva"), found(server, "quokka")) == ([], ["notes"])

    Commands(home)("doc", "rm", "notes")
    assert not holds(home.store, "quokka")
    assert found(server, "quokka") == []


def test_a_server_follows_another_through_a_remote(serve, tmp_path):
    with Valkey(tmp_path / "valkey") as remote:
        one, other = (serve("--store", tmp_path / name, "--cache-remote", remote.url) for name in "ab")
        assert found(other, "zyzzyva") == []
        store(one, "notes", "The zyzzyva sleeps.")
        assert found(other, "zyzzyva") == ["notes"]
        one.call("DELETE", "/v1/documents/notes")
        assert found(other, "zyzzyva") == []
        assert not holds(tmp_path / "b/search", "zyzzyva")


def test_a_store_of_an_earlier_release_is_searched_and_stays_unchanged(home):
    shutil.copytree(FIXTURES / "store-2", home.store)
    assert [hit["document"] for hit in Commands(home).json("search", "ete")["data"]] == ["reports/été.md"]
    assert (home.store / "documents.db").read_bytes() == (FIXTURES / "store-2/documents.db").read_bytes()


def test_the_command_prints_each_place_and_its_best_sentence(reprise):
    text = "Dogs bark. The cat\nsleeps \x1b[31mhere."
    reprise("doc", "add", "--id", "pets/notes", "-", "--no-read", input=text)
    reprise("doc", "add", "--id", "other", "-", "--no-read", input="Cat food.")
    place, excerpt = reprise("search", "-d", "pets/*", "cat", "sleeps").splitlines()
    assert place.startswith(f"pets/notes  characters 0-{len(text)}, score 0.")
    assert excerpt == "    The cat sleeps [31mhere."
    assert [hit["text"] for hit in reprise.json("search", "--limit", 1, "cat sleeps")["data"]] == [text]
    assert len(reprise.json("search", "cat sleeps")["data"]) == 2
    nothing = reprise.attempt("search", "wombat")
    assert (nothing.returncode, nothing.stdout) == (0, "")
    assert "No passage matches" in nothing.stderr


def test_vectors_rank_what_no_word_matches_and_are_kept(serve, home, embedder):
    texts = [words(count, seed).strip() for seed, count in enumerate([2, 4, 9, 20, 40])]
    query = "qqq xxx"
    encoder = serve("-m", embedder, "--embeddings", model=None)
    for number, text in enumerate(texts):
        store(encoder, str(number), text)
    assert found(encoder, query) == []
    reply = encoder.post("/v1/embeddings", input=[query, *texts])
    first, *others = (np.array(item["embedding"]) for item in reply["data"])
    expected = [str(number) for number in np.argsort([-first @ other for other in others])]

    local = Commands(home, "--embedding-model", embedder).json("search", query)
    assert [hit["document"] for hit in local["data"]] == expected
    (index,) = (home.store / "search").iterdir()
    before = index.read_bytes()
    assert serve("--embedding-model", embedder).post("/v1/search", query=query) == local
    assert index.read_bytes() == before


def test_a_server_computes_a_backlog_of_vectors_in_the_background(serve, embedder):
    server = serve("--embedding-model", embedder, "--no-idle-reads", "-t", 1)
    add(server.home, "long", "".join(f"# Part {number}\nban\n" for number in range(400)) + "猫" * 3000)
    assert hits(server, "399")[0]["text"].startswith("# Part 399")
    wait_until(lambda: server.post("/v1/search", query="a")["pending_vectors"] == 0, "all have vectors")
    assert len(hits(server, "qqq", limit=1000)) > 400


def test_a_reranker_orders_passages_that_the_words_cannot_tell_apart(serve, reranker):
    texts = [f"ban {word}" for word in sorted(set(words(60).split())) if len(word) == 4][:5]
    scorer = serve("-m", reranker, "--reranking", "--rerank-model", reranker, model=None)
    for number, text in enumerate(texts):
        store(scorer, str(number), text)
    results = scorer.post("/v1/rerank", query="ban", documents=texts)["results"]
    expected = [str(result["index"]) for result in results]
    assert found(scorer, "ban") == expected != sorted(expected)

    add(scorer.home, "long", "ban " + "a " * 990)
    assert found(scorer, "a ban " * 900)[0] == "long"


def test_a_model_of_the_wrong_kind_is_refused(home, embedder, model_file):
    for flag, model in (("--rerank-model", embedder), ("--embedding-model", model_file())):
        result = home.run("search", flag, model, "cat")
        assert result.returncode == 2
        assert f"{flag} needs a model" in result.stderr
    assert "absent.gguf" in only_error(home.run("search", "--embedding-model", "a/absent.gguf", "cat"), 3)


@pytest.mark.skipif(not SHELF.exists(), reason="needs the shared shelf")
def test_the_first_passage_holds_the_answer_to_93_percent_of_the_shelfs_questions(server):
    articles = json.loads(SHELF.read_text())
    for article in articles:
        add(server.home, article["title"], article["text"])
    right = []
    for article in articles:
        for one in article["questions"]:
            (hit,) = hits(server, one["question"], limit=1)
            right.append(hit["document"] == article["title"] and hit["start"] <= one["start"] < hit["end"])
    assert np.mean(right) >= 0.93
