"""The measure of agreement between logprobs."""

import torch
from harness import Server

TOLERANCE = 0.05
TOP = 10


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
