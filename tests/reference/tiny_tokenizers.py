"""Small tokenizers of each kind that a Llama may have."""

from texts import TEXTS
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

VOCABULARY_SIZE = 1024
SPECIAL = ["<unk>", "<s>", "</s>"]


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
