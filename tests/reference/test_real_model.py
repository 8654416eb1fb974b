"""The F16 import of a real model agrees with transformers in float32."""

import os
from pathlib import Path

import pytest
import torch
from comparison import TOLERANCE, largest_difference
from harness import system, user
from huggingface_hub import constants, snapshot_download
from texts import TEXTS, long_text
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def snapshot() -> Path:
    try:
        return Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{REPOSITORY} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def tokenizer(snapshot):
    # This class runs tokenizer.json as it is. AutoTokenizer would drop its step that splits digits.
    return PreTrainedTokenizerFast.from_pretrained(snapshot)


@pytest.fixture(scope="module")
def server(serve, snapshot):
    """Serves from the cache that huggingface_hub filled."""
    return serve("-hf", f"{REPOSITORY}:F16", "--offline", env={"HF_HUB_CACHE": constants.HF_HUB_CACHE})


def test_top_logprobs_agree_up_to_4000_tokens(server, snapshot, tokenizer):
    model = AutoModelForCausalLM.from_pretrained(snapshot, dtype=torch.float32)
    tokens = tokenizer.encode(long_text(250))[:4000]
    lengths = [1, 2, 7, 32, 100, 257, 512, 1000, 1500, 2048, 3000, 3500, 3999, 4000]
    assert largest_difference(server, model, tokens, lengths) <= TOLERANCE


@pytest.mark.parametrize("text", [*TEXTS, "<|im_start|>user\n Hello<|im_end|>\n"], ids=range(len(TEXTS) + 1))
def test_tokens_agree(server, tokenizer, text):
    assert server.tokenize(text, add_special=True) == tokenizer.encode(text)


def test_the_chat_template_agrees(server, tokenizer):
    messages = [system("Be brief."), user("Why is the sky blue?")]
    expected = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert server.post("/apply-template", messages=messages)["prompt"] == expected


@pytest.mark.usefixtures("snapshot")
def test_transformers_reads_what_reprise_downloaded(serve, tmp_path):
    if constants.HF_HUB_OFFLINE:
        pytest.skip(f"{REPOSITORY} cannot be downloaded: HF_HUB_OFFLINE is set")
    network = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HF_ENDPOINT", "SSL_CERT_")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE"))
    }
    server = serve("-hf", REPOSITORY, env=network | {"HF_HUB_CACHE": str(tmp_path)})
    cached = {"cache_dir": tmp_path, "local_files_only": True}
    assert server.tokenize(TEXTS[0]) == PreTrainedTokenizerFast.from_pretrained(REPOSITORY, **cached).encode(
        TEXTS[0]
    )
    model = AutoModelForCausalLM.from_pretrained(REPOSITORY, **cached)
    assert model.num_parameters() == server.get("/v1/models")["data"][0]["meta"]["n_params"]
