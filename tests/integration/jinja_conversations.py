"""Variables for chat templates: every history here, with every setting."""

SPELLED = "<|spelled|>"


def tool(name: str, properties: dict, **parameters) -> dict:
    parameters = {"type": "object", "properties": properties, **parameters}
    return {
        "type": "function",
        "function": {
            "name": name,
            "description": f'Does "{name}" {SPELLED}\n& <more>',
            "parameters": parameters,
        },
    }


def call(number: int, name: str, arguments: dict | str) -> dict:
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number: int, name: str, content: str) -> dict:
    return {"role": "tool", "tool_call_id": f"call0000{number}", "name": name, "content": content}


def say(role: str, content: str | list | None, **more) -> dict:
    return {"role": role, "content": content, **more}


def parts(*texts: str) -> list[dict]:
    return [{"type": "text", "text": text} for text in texts]


WEATHER = tool(
    "weather",
    {
        "city": {"type": "string", "description": "A city, such as Zürich"},
        "days": {"type": "integer", "description": "How many", "default": 1},
    },
    required=["city"],
)
SEARCH = tool(
    "search",
    {
        "unit": {"type": "string", "enum": ["°C", "it's", SPELLED], "default": "°C"},
        "tags": {"type": "array", "items": {"type": "string"}, "description": "Tags"},
        "rows": {
            "type": "array",
            "items": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
        },
        "Box": {
            "type": "object",
            "properties": {SPELLED: {"type": "boolean"}},
            "additionalProperties": False,
        },
        "scale": {"type": ["number", "null"], "minimum": 0.0, "maximum": 1e21, "nullable": True},
        "either": {"oneOf": [{"type": "string"}, {"type": "integer", "maximum": 2**64 - 1}]},
    },
)

SYSTEM = say("system", f" Be brief. {SPELLED}\n")
USER = say("user", f'\u3000Grüß "dich" 😀 {SPELLED}\\ \u00a0\n')
ANSWER = say("assistant", "\nHello.\n")
PARIS = call(1, "weather", {"city": f"Paris {SPELLED}", "days": 2})
WIDE = call(2, "search", {"tags": ["a'b", "é\n"], "scale": 1.0, "Box": {SPELLED: True}, "either": None})
SUNNY = result(1, "weather", f'{{"sky": "clear {SPELLED}"}}')
THOUGHT = dict.fromkeys(["reasoning_content", "reasoning", "thinking"], f"\nHm. {SPELLED}\n")

HISTORIES = {
    "a question": [USER],
    "a system message": [SYSTEM, USER],
    "a developer message": [say("developer", "Rules"), USER],
    "a late system message": [USER, ANSWER, SYSTEM, USER],
    "two users": [USER, USER],
    "turns": [SYSTEM, USER, ANSWER, USER, ANSWER],
    "parts": [
        say("system", parts("One")),
        say("user", parts("Two", SPELLED)),
        say("assistant", parts("Three")),
        USER,
    ],
    "an image": [say("user", [{"type": "image"}, *parts("What is it?")])],
    "reasoning": [USER, ANSWER | THOUGHT, USER, ANSWER | THOUGHT],
    "reasoning in the text": [USER, say("assistant", "<think>\nHm.\n</think>\n\nYes."), USER],
    "a call": [USER, say("assistant", None, tool_calls=[PARIS])],
    "a result": [SYSTEM, USER, say("assistant", "", tool_calls=[PARIS], **THOUGHT), SUNNY],
    "arguments as text": [
        USER,
        say("assistant", "", tool_calls=[call(1, "weather", '{"city": "Oslo"}')]),
        SUNNY,
    ],
    "two calls": [
        USER,
        say("assistant", "Let me look.", tool_calls=[PARIS, WIDE]),
        SUNNY,
        result(2, "search", "None"),
        ANSWER,
        USER,
    ],
    "nothing": [],
}

SETTINGS = {
    "plain": {"add_generation_prompt": True},
    "null tools": {"add_generation_prompt": False, "tools": None, "documents": None},
    "a tool": {
        "add_generation_prompt": True,
        "tools": [WEATHER],
        "enable_thinking": False,
        "thinking": False,
    },
    "tools": {
        "add_generation_prompt": True,
        "tools": [WEATHER, SEARCH],
        "enable_thinking": True,
        "thinking": True,
        "reasoning_effort": "high",
    },
}

# The last two are for templates that take their tools and the date as text.
COMMON = {"bos_token": "<s>", "eos_token": "</s>", "functions": "[]", "datetime": "today"}

CONVERSATIONS = {
    f"{history}, {setting}": {"messages": messages, **COMMON, **variables}
    for history, messages in HISTORIES.items()
    for setting, variables in SETTINGS.items()
}
