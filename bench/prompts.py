"""The time to render and tokenize an agent's conversation, beside the time to generate five tokens."""

import inspect
import pydoc_data.topics
import statistics
import time
from typing import Any

import servers

LENGTHS = (20_000, 40_000, 200_000)
TOOLS = 30
MESSAGE_CHARACTERS = 1000


def tool(number: int) -> dict[str, Any]:
    """Its description is that of one of Python's own functions."""
    functions = inspect.getmembers(statistics, inspect.isfunction)
    name, function = functions[number % len(functions)]
    fields = {
        "path": {"type": "string", "description": "The file that holds the data."},
        "limit": {"type": "integer", "minimum": 1, "description": "The most rows to read."},
        "mode": {"type": "string", "enum": ["strict", "lenient"], "description": "How to treat bad rows."},
    }
    description = (inspect.getdoc(function) or "")[:200]
    schema = {"type": "object", "properties": fields, "required": ["path"]}
    return {
        "type": "function",
        "function": {"name": f"{name}{number}", "description": description, "parameters": schema},
    }


def python_manual() -> str:
    """Python's own, with no paragraph twice."""
    return " ".join(dict.fromkeys("\n".join(pydoc_data.topics.topics.values()).split("\n\n")))


def conversation(rounds: int) -> dict[str, Any]:
    """Its texts are successive pieces of Python's manual, so that no message repeats another."""
    manual = python_manual()
    tools = [tool(number) for number in range(TOOLS)]
    messages: list[dict[str, Any]] = [{"role": "system", "content": "Answer from the manual."}]
    for number in range(rounds):
        start = number * MESSAGE_CHARACTERS % (len(manual) - MESSAGE_CHARACTERS)
        text = manual[start : start + MESSAGE_CHARACTERS]
        function = {"name": tools[number % TOOLS]["function"]["name"], "arguments": f'{{"path": "{number}"}}'}
        call = {"id": f"call{number:05}", "type": "function", "function": function}
        messages += [
            {"role": "user", "content": text[:100]},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": text[100:-100]},
            {"role": "assistant", "content": text[-100:]},
        ]
    return {"messages": [*messages, {"role": "user", "content": "Go on."}], "tools": tools}


def count(server: servers.Server, body: dict[str, Any]) -> tuple[int, float]:
    """The tokens, and the seconds that a client waits for them."""
    start = time.perf_counter()
    tokens = server.call("/v1/chat/completions/input_tokens", body)["input_tokens"]
    return tokens, time.perf_counter() - start


def run(model: str, threads: int, rounds: int) -> None:
    servers.print_heading(model, "Tokens", "Counting them (ms)", "Five tokens (ms)", "Ratio")
    with servers.reprise(model, "-t", threads) as server:
        fixed, of_fifty = (count(server, conversation(turns))[0] for turns in (0, 50))
        for length in LENGTHS:
            body = conversation(1 + 50 * (length - fixed) // (of_fifty - fixed))
            counting, five = [], []
            for _ in range(rounds):  # In turns, as a machine's speed drifts.
                counting.append(1000 * count(server, body)[1])
                five.append(5000 / server.time(servers.new_tokens(8), 32).decode_per_s)
            ratios = [a / b for a, b in zip(counting, five, strict=True)]
            servers.print_row(
                count(server, body)[0],
                servers.spread(counting, 1),
                servers.spread(five, 1),
                servers.spread(ratios),
            )
