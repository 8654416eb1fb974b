"""Each feature that the import knows, in a tiny random checkpoint saved by transformers itself."""

import json
from pathlib import Path

import pytest
import torch
from comparison import TEXTS, TOLERANCE, largest_difference
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

VOCABULARY_SIZE = 1024
SPECIAL = ["<unk>", "<s>", "</s>"]
LENGTHS = [1, 5, 64, 300, 600]


def byte_level(*steps, ignore_merges=False, use_regex=False) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    # Merges are learnt across word boundaries, so that splitting in the wrong places shows.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    train(tokenizer, special_tokens=SPECIAL, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    return tokenizer


def tiktoken_split(digits: str):
    words = [r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?\p{L}+", digits]
    rest = [r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
    return pre_tokenizers.Split(Regex("|".join(words + rest)), "isolated")


def sentencepiece(metaspace: bool) -> Tokenizer:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    train(trained, special_tokens=SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)], limit_alphabet=70)
    # As in a converted SentencePiece model, every way to make a token of two others is a merge.
    vocabulary = trained.get_vocab()
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(vocabulary, key=vocabulary.get)
        for cut in range(1, len(token))
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    if metaspace:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return with_start_token(tokenizer)


def train(tokenizer: Tokenizer, **options) -> None:
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY_SIZE - 24, show_progress=False, **options)
    tokenizer.train_from_iterator(TEXTS + TEXTS[2:] * 2, trainer)


def with_start_token(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


TOKENIZERS = {
    "gpt2": lambda: byte_level(use_regex=True),
    "smollm": lambda: byte_level(pre_tokenizers.Digits(individual_digits=True), use_regex=True),
    "llama3": lambda: with_start_token(byte_level(tiktoken_split(r"\p{N}{1,3}"), ignore_merges=True)),
    "llama3 with merges": lambda: byte_level(tiktoken_split(r"\p{N}{1,3}")),
    "qwen2": lambda: byte_level(tiktoken_split(r"\p{N}")),
    "llama2": lambda: sentencepiece(metaspace=False),
    "llama2 with metaspace": lambda: sentencepiece(metaspace=True),
}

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
