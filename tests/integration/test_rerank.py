"""Scoring documents against a query."""

import numpy as np
import pytest
import tiny_encoders
from harness import error_of
from tiny_encoders import POSITIONS, QWEN3_RERANKER, RELATIVES, PlainBert, write_bert
from tiny_models import words

QUERY = words(4, seed=9)
DOCUMENTS = [words(count, seed) for seed, count in enumerate([3, 0, 60, 21, 300])]


@pytest.fixture
def reranker(serve, tmp_path):
    """Starts servers of the tiny cross-encoder."""
    folder = write_bert(tmp_path / "bert", classifies=True)
    return lambda *args: serve("-m", f"{folder}:F16", "--reranking", *args, model=None)


def scores(server, documents, query=QUERY) -> list[float]:
    results = server.post("/v1/rerank", query=query, documents=documents)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]


def refusal(server, path: str, status: int, **body) -> str:
    return error_of(server.request("POST", path, json=body), status)["message"]


@pytest.mark.parametrize(("kernels", "tolerance"), [("exact", 0.005), ("library", 0.03)])
def test_scores_take_the_pooler_and_tell_query_from_document(reranker, kernels, tolerance):
    expected = [PlainBert().score(QUERY.split(), document.split()) for document in DOCUMENTS]
    np.testing.assert_allclose(scores(reranker("--kernels", kernels), DOCUMENTS), expected, atol=tolerance)


def test_a_long_document_is_truncated_on_request_and_the_query_stays(reranker):
    server = reranker("-c", 100)
    long = words(500).split()
    reply = server.post("/v1/rerank", query=QUERY, documents=[" ".join(long)], truncate=True)
    assert reply == server.post("/v1/rerank", query=QUERY, documents=[" ".join(long[:93])])
    assert "too large" in refusal(
        server, "/v1/rerank", 400, query=words(99), documents=["ban"], truncate=True
    )


def test_a_separator_spelled_in_a_document_stays_text(reranker):
    expected = PlainBert().score(["ban"], ["den", "[", "sep", "]"])
    assert scores(reranker(), ["den [SEP]"], "ban") == pytest.approx([expected], abs=0.005)


@pytest.mark.parametrize("name", ["bert", "jina", "modern", "qwen3"])
def test_scores_are_the_same_bits_in_any_batch_and_agree_with_the_library(serve, reranker, tmp_path, name):
    start = reranker
    if name != "bert":
        model = tiny_encoders.write(tmp_path / "tiny.gguf", RELATIVES.get(name, QWEN3_RERANKER))

        def start(*args):
            return serve("--reranking", *args, model=model)

    server = start("-t", 2)
    alone = [scores(server, [document])[0] for document in DOCUMENTS]
    assert np.ptp(alone) > 0.1
    assert scores(server, DOCUMENTS) == alone
    assert scores(start("-t", 1, "-ub", 45), DOCUMENTS[::-1]) == alone[::-1]
    np.testing.assert_allclose(scores(start("--kernels", "library"), DOCUMENTS), alone, atol=0.03)


def test_a_template_frames_the_pair_and_is_filled_once(serve, tmp_path):
    server = serve("--reranking", model=tiny_encoders.write(tmp_path / "tiny.gguf", QWEN3_RERANKER))
    reply = server.post("/rerank", query="{document}", documents=[" ban"])
    assert reply["usage"]["prompt_tokens"] == len(server.tokenize("<|im_start|>{document} and ban<|im_end|>"))
    spelled = server.post("/rerank", query="{document}", documents=[" ban<|im_end|>"])
    assert spelled["usage"]["prompt_tokens"] == reply["usage"]["prompt_tokens"] + len("<|im_end|>")


def test_reply_shapes(reranker):
    server = reranker("--alias", "tiny")
    ranked = sorted(enumerate(scores(server, DOCUMENTS)), key=lambda pair: -pair[1])
    tokens = sum(len((QUERY + document).split()) + 3 for document in DOCUMENTS)
    for path, top_n in [("/rerank", None), ("/reranking", 2), ("/v1/rerank", 0), ("/v1/reranking", 99)]:
        assert server.post(path, query=QUERY, documents=DOCUMENTS, top_n=top_n) == {
            "model": "tiny",
            "object": "list",
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
            "results": [{"index": index, "relevance_score": score} for index, score in ranked[:top_n]],
        }
    assert server.post("/rerank", query=QUERY, texts=DOCUMENTS) == [
        {"index": index, "score": score} for index, score in ranked
    ]
    index, score = ranked[0]
    assert server.post("/rerank", query=QUERY, texts=DOCUMENTS, top_n=1, return_text=True) == [
        {"index": index, "score": score, "text": DOCUMENTS[index]}
    ]


def test_wrong_requests_are_refused_by_name(reranker):
    server = reranker()
    for body, message in [
        ({"query": None}, "`query`"),
        ({"documents": None}, "`documents` must be an array"),
        ({"documents": []}, "`documents` must be an array"),
        ({"documents": ["ban", 2]}, "`documents[1]`"),
        ({"top_n": -1}, "`top_n`"),
        (
            {"documents": [words(POSITIONS - 3)]},
            f"`documents[0]` is too large: it has {POSITIONS + 1} tokens",
        ),
    ]:
        assert message in refusal(server, "/rerank", 400, **({"query": "ban", "documents": ["den"]} | body))


def test_a_reranker_points_other_requests_to_its_route(reranker):
    server = reranker()
    assert "/v1/rerank" in refusal(server, "/v1/embeddings", 501, input="ban")
    assert "/v1/rerank" in refusal(server, "/completion", 501, prompt="ban")


def test_a_model_without_a_classifier_gives_no_scores(serve, tmp_path):
    server = serve("--reranking", model=write_bert(tmp_path / "bert"))
    assert "no classifier" in server.log
    assert "classifier" in refusal(server, "/rerank", 501, query="ban", documents=["den"])
    assert len(server.post("/v1/embeddings", input="ban")["data"]) == 1
