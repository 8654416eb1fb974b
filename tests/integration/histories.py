"""Random conversations of an agent, what clients do to them, and their form in each API.

A conversation is a list of chat completions' messages. Each text is one word that is found nowhere else, such
as `U7x`: S is the system's, U a user's, A the assistant's and T its reasoning. `R7x` answers the call `C7x`.
"""

import copy
import itertools
import json
import random
import re

from harness import assistant, system, user

WORD = re.compile(r"[SUACR]\d+x")
PICTURE = "data:image/png;base64,AAAA"
FUNCTIONS = [
    {
        "name": name,
        "description": f"Does {name}.",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string", "description": "A path."}},
            "required": ["path"],
        },
    }
    for name in ("read_it", "find_it", "drop_it")
]


def call(number: int, name: str = "read_it") -> dict:
    function = {"name": name, "arguments": json.dumps({"path": f"C{number}x"})}
    return {"id": f"toolu_{number:012}", "type": "function", "function": function}


def calling(*calls: dict, content: str = "") -> dict:
    return assistant(content) | {"tool_calls": list(calls)}


def result(number: int, content=None) -> dict:
    return {"role": "tool", "tool_call_id": call(number)["id"], "content": content or f"R{number}x"}


def conversation(rng: random.Random) -> list[dict]:
    """Valid, and waiting for an answer."""
    numbers = itertools.count(1)

    def word(kind: str, chance: float = 1) -> str:
        return f"{kind}{next(numbers)}x" if rng.random() < chance else ""

    messages = [system(word("S")) for _ in range(rng.randrange(3))]
    for _ in range(rng.randint(1, 2)):
        messages.append(user(word("U")))
        for _ in range(rng.randint(1, 3)):
            called = [next(numbers) for _ in range(rng.randint(1, 3))]
            calls = [call(number, rng.choice(FUNCTIONS)["name"]) for number in called]
            messages.append(calling(*calls, content=word("A", 0.5)) | {"reasoning_content": word("T", 0.5)})
            messages += map(result, called)
            reminder = [system(word("S")), user(f"<system-reminder>{word('S')}</system-reminder>")]
            messages += rng.sample(reminder, rng.random() < 0.3)
        messages.append(assistant(word("A")) | {"reasoning_content": word("T", 0.5)})
    return rng.choice([messages[:-1], [*messages, user(word("U"))]])


def places(messages: list[dict], *roles: str) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] in roles]


def calls_in(messages: list[dict]) -> list[dict]:
    return [each for message in messages for each in message.get("tool_calls", [])]


# Each of these habits changes a conversation in place.


def reorder(messages, rng):
    runs = [list(run) for _, run in itertools.groupby(messages, lambda message: message["role"])]
    for run in runs:
        if run[0]["role"] == "tool":
            rng.shuffle(run)
    messages[:] = itertools.chain(*runs)


def trim(messages, rng):
    del messages[: rng.randrange(len(messages))]


def lose(messages, rng):
    start = rng.randrange(len(messages))
    messages[:] = messages[:start] + messages[start + rng.randint(1, 3) :] or messages


def compact(messages, rng):
    kept = rng.choice(places(messages, "assistant") or [0])
    messages[:kept] = [system("S900x"), *rng.choice([[], [user("U900x")], [assistant("A900x")]])]


def empty(messages, rng):
    for message in rng.sample(messages, min(2, len(messages))):
        message["content"] = ""


def retry(messages, rng):
    index = rng.randrange(len(messages))
    messages.insert(index, copy.deepcopy(messages[index]))


def fail(messages, rng):
    messages += [assistant(""), user("U901x")]


def interrupt(messages, rng):
    messages.insert(rng.choice(places(messages, "tool") or [0]), user("U902x"))


def abort(messages, rng):
    messages += [calling(call(903)), *rng.choice([[], [user("U903x")]])]


def divide(messages, rng):
    for index in reversed(places(messages, "assistant")):
        if calls := messages[index].get("tool_calls"):
            messages[index + 1 : index + 1] = map(calling, calls[1:])
            del calls[1:]


def break_arguments(messages, rng):
    for each in calls_in(messages):
        text = each["function"]["arguments"]
        each["function"]["arguments"] = rng.choice([text, text[:-2], f"[{text}]", json.dumps(text)])


def add_picture(messages, rng):
    for index in places(messages, "tool")[-1:]:
        text = {"type": "text", "text": messages[index]["content"]}
        messages[index]["content"] = [text, {"type": "image_url", "image_url": {"url": PICTURE}}]


def spoil_ids(messages, rng):
    """Only the order then tells which result is whose, so this goes with no other habit."""
    same = rng.choice(["", "call_0"])
    for each in calls_in(messages):
        each["id"] = same
    for index in places(messages, "tool"):
        messages[index]["tool_call_id"] = same


HABITS = [
    reorder,
    trim,
    lose,
    compact,
    empty,
    retry,
    fail,
    interrupt,
    abort,
    divide,
    break_arguments,
    add_picture,
]


def histories(seed: str, rounds: int = 1):
    """Each habit at least once, alone or after another."""
    rng = random.Random(seed)
    for habit in [spoil_ids, *HABITS] * rounds:
        messages = conversation(rng)
        others = [other for other in HABITS if other is not habit]
        habits = [habit] if habit is spoil_ids else [*rng.sample(others, rng.randrange(2)), habit]
        for each in habits:
            each(messages, rng)
        if messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]:
            messages.append(user("U904x"))  # Or else it would be continued.
        yield [each.__name__ for each in habits], messages


def parts_as(content, text_type: str, image: dict):
    if isinstance(content, str):
        return content
    return [part | {"type": text_type} if part["type"] == "text" else image for part in content]


def as_responses(messages: list[dict]) -> list[dict]:
    items = []
    for message in messages:
        content = parts_as(message["content"], "input_text", {"type": "input_image", "image_url": PICTURE})
        if message["role"] == "tool":
            items.append(
                {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
            )
            continue
        if reasoning := message.get("reasoning_content"):
            items.append({"type": "reasoning", "content": [{"type": "reasoning_text", "text": reasoning}]})
        if content or "tool_calls" not in message:
            items.append({"role": message["role"], "content": content})
        items += [
            {"type": "function_call", "call_id": each["id"]} | each["function"]
            for each in calls_in([message])
        ]
    return items


def as_messages(messages: list[dict]) -> list[dict]:
    def as_input(arguments: str):
        return json.loads(arguments) if re.fullmatch("{.*}", arguments) else arguments

    converted = []
    for previous, message in itertools.pairwise([user(""), *messages]):
        content = parts_as(
            message["content"], "text", {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
        )
        if message["role"] == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
        else:
            blocks = [
                {"type": "thinking", "thinking": text} for text in [message.get("reasoning_content")] if text
            ]
            blocks += [{"type": "text", "text": content}]
        for each in calls_in([message]):
            name, arguments = each["function"].values()
            blocks.append({"type": "tool_use", "id": each["id"], "name": name, "input": as_input(arguments)})
        role = "user" if message["role"] == "tool" else message["role"]
        if previous["role"] == "tool" and role == "user":
            converted[-1]["content"] += blocks
        else:
            converted.append({"role": role, "content": blocks})
    return converted
