"""Decoding with the default look-up and without, for answers that quote and answers that do not."""

import json
import statistics
import time
from functools import partial
from typing import Any

import servers

DOCUMENT = """\
The harbour at Marrow Point was dug between 1871 and 1878, after a winter storm had wrecked much of the \
fishing fleet on the open beach. Its two breakwaters are built of granite from a quarry nine miles \
inland, which was brought down on a railway laid for the purpose. The northern one is the longer, and \
carries a lighthouse that was lit by oil until 1934. At the height of the herring trade, some four \
hundred boats landed their catch here each autumn, and the town had eleven smokehouses, three rope works \
and a school for navigators. The shoals moved away in the nineteen twenties, and within ten years most \
of the families had followed them or gone to work in the mills. Sand then filled the inner basin so \
quickly that children could walk across it at low tide. It was dredged again in 1962, when a ferry began \
to run to the islands, and it now holds about ninety yachts and a lifeboat. The old customs house has \
become a museum, which is open from April to October and shows models of every kind of vessel that was \
ever built in the town."""

STORY = "Write a long story about a girl who lives in this town."

# What is asked, how the answer is made to begin, and the most tokens that it may have.
WORK = {
    "Quoting the document": ("Repeat the text above, word for word.", "The harbour at Marrow", 200),
    "Quoting two sentences": ("Quote the sentences about the breakwaters.", "Its two breakwaters", 48),
    "A story on its subject": (STORY, "", 200),
    "Another subject": ("Explain in detail how bread is baked.", "", 200),
}


def run(model: str, threads: int, rounds: int) -> None:
    """Both ways run in one process, so that they share the placement of its memory."""
    with servers.reprise(model, "-c", 2048, "-t", threads) as server:
        servers.print_heading(
            f"{model}, tokens/s", "Answer", "With look-up", "Without", "Ratio", "Tokens", "Guessed", "Right"
        )
        for name, (question, start, length) in WORK.items():
            messages = [{"role": "user", "content": f"{DOCUMENT}\n\n{question}"}]
            prompt = server.call("/apply-template", {"messages": messages})["prompt"] + start
            answer(server, prompt, length, "none")
            guessing, plain = servers.in_turns(
                ["ngram-auto", "none"], rounds, partial(answer, server, prompt, length)
            )
            if any(reply["text"] != plain[0]["text"] for reply in guessing):
                raise RuntimeError(f"{name}: look-up changed the answer")
            servers.print_row(
                name,
                *(f"{statistics.median(reply['speed'] for reply in own):.1f}" for own in (guessing, plain)),
                servers.spread([a["speed"] / b["speed"] for a, b in zip(guessing, plain, strict=True)], 3),
                *(guessing[0].get(count, 0) for count in ("predicted_n", "draft_n", "draft_n_accepted")),
            )


def answer(server: servers.Server, prompt: str, length: int, guessing: str) -> dict[str, Any]:
    """A greedy answer's timings, with its text and its speed from the first token to the last."""
    body = {
        "prompt": prompt,
        "n_predict": length,
        "temperature": 0,
        "stream": True,
        "speculative.type": guessing,
    }
    with server.reply("/completion", body) as lines:
        events = [(time.perf_counter(), line) for line in lines if line.startswith(b"data: ")]
    chunks = [json.loads(line.removeprefix(b"data: ")) for _, line in events]
    timings: dict[str, Any] = chunks[-1]["timings"]
    speed = (timings["predicted_n"] - 1) / (events[-1][0] - events[0][0])
    return timings | {"text": "".join(chunk["content"] for chunk in chunks), "speed": speed}
