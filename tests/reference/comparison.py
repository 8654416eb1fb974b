"""Texts to compare on, and the measure of agreement."""

import random

import torch
from harness import Server

TOLERANCE = 0.05
TOP = 10

PROSE = """\
The harbour at Lindow was dredged in 1874, and for forty years the town lived on herring. When the shoals
moved north, the boats followed them, and the smokehouses were let to a maker of sails. He wasn't a patient
man. By 1921 he'd sold the lot to the railway, which wanted the land for a siding that it never built.
Water boils at a lower temperature on a mountain because the air above it presses down less. Cooks there
allow more time for beans and rice, or they use a sealed pot. A cache, in the same way, trades space for
time: it keeps the result of slow work close at hand, and throws away what hasn't been asked for lately.
"""
CODE = """\
def median(values: list[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
\treturn ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2  # O(n log n)
"""
TEXTS = [
    PROSE,
    CODE,
    "I'M sure they'Re right; it's John's, isn't it? We'll see...",
    "1 12 123 1234 12345678 3.14159 1,000,000 2024-02-29 0x7fff ½ ²",
    "two  spaces,   three,\ttab\r\nCRLF\n\n\nblank lines \n trailing   ",
    "Größe, naïve café, Ελληνικά, русский, עברית, العربية, हिन्दी, 日本語のテキスト, 한국어",
    "👩‍👩‍👧 🇳🇴 ✓ → “quoted” — dash\u00a0and\u2003wide spaces",
    '{"key": [1, null, "a\\nb"], "path": "/a/b?c=d&e"} <b>bold</b> $$$ ---- ====',
    "a",
    "\n",
    "",
]


def long_text(sentences: int) -> str:
    """Sentences in a random order, so that a model has both something to recall and something to guess."""
    choices = [sentence.strip() + "." for sentence in PROSE.replace("\n", " ").split(".")[:-1]]
    generator = random.Random(0)
    return "\n".join(f"{generator.randrange(1000)}: {generator.choice(choices)}" for _ in range(sentences))


def largest_difference(server: Server, model, tokens: list[int], lengths: list[int]) -> float:
    """The most that a top logprob differs from the model's, after each of these numbers of tokens."""
    with torch.inference_mode():
        logits = model(torch.tensor([tokens]), logits_to_keep=torch.tensor(lengths) - 1).logits[0]
    largest = 0.0
    for length, expected in zip(lengths, logits.log_softmax(-1), strict=True):
        reply = server.post("/completion", prompt=tokens[:length], n_predict=1, n_probs=TOP, temperature=0)
        top = reply["completion_probabilities"][0]["top_logprobs"]
        assert len(top) == TOP
        ours = torch.tensor([entry["logprob"] for entry in top])
        by_token = ours - expected[[entry["id"] for entry in top]]
        by_rank = ours - expected.topk(TOP).values  # Catches a likely token that our list lacks.
        difference = torch.cat([by_token, by_rank]).abs().max().item()
        print(f"{length} tokens: top logprobs differ by at most {difference:.4f}")
        largest = max(largest, difference)
    return largest
