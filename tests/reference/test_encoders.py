"""Imports of real BERT models agree with transformers in float32."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, snapshot_download
from texts import CODE, PROSE, TEXTS, long_text
from transformers import AutoModel, AutoModelForSequenceClassification, PreTrainedTokenizerFast

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

SIMILARITY_TOLERANCE = 0.01
SCORE_TOLERANCE = 0.2

SENTENCES = [sentence.strip() + "." for sentence in PROSE.replace("\n", " ").split(".")[:-1]]
QUERIES = [
    "When was the harbour dredged?",
    "why does water boil sooner on a mountain",
    "Who bought the smokehouses?",
    "python median function",
    "What does a cache do?",
]
DOCUMENTS = [*SENTENCES, PROSE, CODE, long_text(16), "Größe, naïve café, Ελληνικά, русский", *TEXTS[2:5], "a"]

# The default import, and one that rounds little.
tags = pytest.mark.parametrize("tag", ["", ":F16"], ids=["Q8_0", "F16"])


def snapshot(repository: str) -> Path:
    try:
        return Path(snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded: {error}")


def start(serve, spec: str, *flags):
    return serve("-hf", spec, "--offline", *flags, env={"HF_HUB_CACHE": constants.HF_HUB_CACHE})


def tokenizer_of(folder: Path) -> PreTrainedTokenizerFast:
    return PreTrainedTokenizerFast.from_pretrained(folder)


@tags
@pytest.mark.parametrize("repository", [EMBEDDER, MULTILINGUAL])
def test_similarities_agree(serve, repository, tag):
    folder = snapshot(repository)
    tokenizer, model = tokenizer_of(folder), AutoModel.from_pretrained(folder, dtype=torch.float32)
    server = start(serve, repository + tag, "--embeddings")
    texts = QUERIES + DOCUMENTS
    tokens = [tokenizer.encode(text) for text in texts]
    assert [server.tokenize(text, add_special=True) for text in texts] == tokens

    with torch.inference_mode():
        means = torch.stack([model(torch.tensor([ids])).last_hidden_state[0].mean(0) for ids in tokens])
    expected = torch.nn.functional.normalize(means)
    ours = torch.tensor([item["embedding"] for item in server.post("/v1/embeddings", input=texts)["data"]])
    difference = max(
        (ours @ other.T - expected @ expected.T).abs().max().item() for other in (ours, expected)
    )
    print(f"{len(texts)} texts, up to {max(map(len, tokens))} tokens: similarities within {difference:.4f}")
    assert difference <= SIMILARITY_TOLERANCE


@tags
def test_scores_agree(serve, tag):
    folder = snapshot(RERANKER)
    tokenizer = tokenizer_of(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    server = start(serve, RERANKER + tag, "--reranking")
    pairs = []
    for query in QUERIES:
        for result in server.post("/v1/rerank", query=query, documents=DOCUMENTS)["results"]:
            inputs = tokenizer(
                query, DOCUMENTS[result["index"]], return_token_type_ids=True, return_tensors="pt"
            )
            with torch.inference_mode():
                pairs.append((result["relevance_score"], model(**inputs).logits.item()))
    ours, expected = torch.tensor(pairs).T
    difference = (ours - expected).abs().max().item()
    print(f"{len(pairs)} scores from {expected.min():.1f} to {expected.max():.1f}: within {difference:.4f}")
    assert len(pairs) == len(QUERIES) * len(DOCUMENTS)
    assert difference <= SCORE_TOLERANCE
