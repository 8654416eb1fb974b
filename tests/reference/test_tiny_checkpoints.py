"""Each feature that the import knows, in a tiny random checkpoint saved by transformers itself."""

import json
from pathlib import Path

import pytest
import torch
from comparison import TOLERANCE, largest_difference
from texts import TEXTS
from tiny_tokenizers import SPECIAL, TOKENIZERS, VOCABULARY_SIZE
from tokenizers import Tokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

LENGTHS = [1, 5, 64, 300, 600]

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 50000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
CONFIGS = {
    "plain": {},
    "llama3 rope": {"rope_parameters": LLAMA3_ROPE},
    "linear rope": {"rope_parameters": {"rope_type": "linear", "rope_theta": 10000.0, "factor": 4.0}},
    "biases": {"attention_bias": True, "mlp_bias": True},
    "wide heads": {"head_dim": 64, "num_key_value_heads": 4},
    "tied": {"tie_word_embeddings": True},
}


def save(folder: Path, tokenizer: Tokenizer, dtype=torch.float32, **fields) -> LlamaForCausalLM:
    """Saves a sharded checkpoint, and returns its model in float32."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY_SIZE, **(sizes | heads | fields)))
    # The usual initial weights are so small that positions and biases would hardly matter.
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("norm" in name), std=0.12)
    model.to(dtype).save_pretrained(folder, max_shard_size="400KB")
    special = dict(zip(["unk_token", "bos_token", "eos_token"], SPECIAL, strict=True))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)


def difference(serve, folder: Path, model: LlamaForCausalLM) -> float:
    tokens = torch.randint(VOCABULARY_SIZE, (max(LENGTHS),), generator=torch.manual_seed(1)).tolist()
    return largest_difference(serve("-m", f"{folder}:F16"), model, tokens, LENGTHS)


@pytest.mark.parametrize("name", CONFIGS)
def test_top_logprobs_agree(serve, tmp_path, name):
    model = save(tmp_path, TOKENIZERS["llama2"](), **CONFIGS[name])
    assert difference(serve, tmp_path, model) <= TOLERANCE


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_top_logprobs_agree_from_half_precision(serve, tmp_path, dtype):
    model = save(tmp_path, TOKENIZERS["gpt2"](), dtype)
    assert difference(serve, tmp_path, model) <= TOLERANCE


@pytest.mark.parametrize("keeps_scaling", [True, False])
def test_rope_scaling_in_its_older_form_is_read_and_matters(serve, tmp_path, keeps_scaling):
    model = save(tmp_path, TOKENIZERS["llama3"](), rope_parameters=LLAMA3_ROPE)
    config = json.loads((tmp_path / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope if keeps_scaling else None}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert (difference(serve, tmp_path, model) <= TOLERANCE) == keeps_scaling


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokens_agree(serve, tmp_path, name):
    save(tmp_path, TOKENIZERS[name]())
    tokenizer = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    server = serve("-m", tmp_path)
    for text in [*TEXTS, "it ends here</s>"]:
        assert server.tokenize(text, add_special=True) == tokenizer.encode(text), text
