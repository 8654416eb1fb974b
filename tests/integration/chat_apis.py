"""One conversation through each of the three chat APIs, by their official SDKs."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import anthropic
import pytest
from harness import TIMEOUT_S, Server
from tiny_models import KINDS, Chat, Kind

SHARED_TEMPLATES = Path(__file__).parents[3] / "shared/data/templates"

# Tools in the Hermes format, and reasoning that is dropped from earlier turns.
TOOL_TEMPLATE = """\
{%- set ns = namespace(asked=0) %}
{%- for m in messages if m.role == 'user' %}{% set ns.asked = messages.index(m) %}{% endfor %}
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content and loop.index0 > ns.asked %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}{{ '\\n' if m.content or not loop.first }}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>
{% endif %}{% endif %}"""
TOOL_CHAT = Chat(TOOL_TEMPLATE, ("<|im_start|>", "<|im_end|>", "</tool_call>", "<think>", "</think>"))

WRITE = {
    "name": "write",
    "description": "Writes a file.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"enum": ["a", "é"]}, "append": {"type": "boolean"}},
        "required": ["path", "append"],
    },
}
LIST = {"name": "list", "description": "", "parameters": {"type": "object", "additionalProperties": False}}


def with_tools(kind: str = "qwen2") -> Kind:
    """Byte-level BPE, since SentencePiece adds a space after each marker."""
    return replace(KINDS[kind], chat=TOOL_CHAT, pre_tokenizer="qwen2", context=1 << 16)


def shared_template(name: str) -> Path:
    if not SHARED_TEMPLATES.is_dir():
        pytest.skip("the shared templates are absent")
    return SHARED_TEMPLATES / f"{name}.jinja"


def saying(server: Server, text: str) -> dict:
    """Fields that make the model answer with `text`, in the tokenizer's own tokens."""
    rules = []
    # llama.cpp cannot match a token that is part of a character by its id.
    for run in re.findall(r"[\x00-\x7f]+|.", text):
        rules += [f"<[{token}]>" for token in server.tokenize(run)] if run.isascii() else [f'"{run}"']
    return {"grammar": "root ::= " + " ".join(rules)}


def call_text(name: str, arguments: str) -> str:
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def anthropic_sdk(server: Server) -> anthropic.Anthropic:
    client = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(
        base_url=server.url, api_key="unused", max_retries=0, timeout=TIMEOUT_S, http_client=client
    )


def named_events(response) -> list[dict]:
    """The data of a stream in which each event is named after its type."""
    assert response.status_code == 200, response.text
    events = []
    for event in response.content.decode().removesuffix("\n\n").split("\n\n"):
        name, data = event.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


@dataclass
class Turn:
    """An answer, in the terms that all APIs have."""

    text: str
    reasoning: str
    calls: list[tuple[str, str, dict]]  # Id, name and arguments.
    ending: str  # "stop", "length" or "calls".
    prompt: int
    cached: int
    generated: int
    replay: list  # What the client adds to its history.

    @property
    def said(self) -> tuple:
        return self.text, self.reasoning, [call[1:] for call in self.calls], self.ending


def parsed(arguments: str):
    try:
        return json.loads(arguments)
    except json.JSONDecodeError:
        return {}


class ChatApi:
    path, count_path, history_field = "/v1/chat/completions", "/v1/chat/completions/input_tokens", "messages"

    def __init__(self, server: Server):
        self.server = server

    def tools(self, *tools: dict) -> list:
        return [{"type": "function", "function": tool} for tool in tools]

    def forcing(self, name: str | None) -> dict:
        choice = {"type": "function", "function": {"name": name}} if name else "required"
        return {"tool_choice": choice, "parallel_tool_calls": False}

    def with_schema(self, schema: dict) -> dict:
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}}

    def results(self, turn: Turn, text: str) -> list:
        return [{"role": "tool", "tool_call_id": call[0], "content": text} for call in turn.calls]

    def about_file(self, file_id: str, question: str) -> dict:
        parts = [{"type": "file", "file": {"file_id": file_id}}, {"type": "text", "text": question}]
        return {"role": "user", "content": parts}

    def body(self, history: list, **fields) -> dict:
        return {self.history_field: history} | fields

    def count(self, history: list, **fields) -> int:
        return self.server.post(self.count_path, **self.body(history, **fields))["input_tokens"]

    def ask(self, history: list, stream: bool = False, limit: int = 200, **fields) -> Turn:
        completions = self.server.sdk().chat.completions
        request = {"model": "any", "messages": history, "max_completion_tokens": limit}
        request["extra_body"] = {"temperature": 0} | fields
        if stream:
            with completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.until_done().current_completion_snapshot
        else:
            reply = completions.create(**request)
        message, usage = reply.choices[0].message, reply.usage
        calls = [(c.id, c.function.name, parsed(c.function.arguments)) for c in message.tool_calls or []]
        return Turn(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            calls,
            reply.choices[0].finish_reason.removeprefix("tool_"),
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
            [message.to_dict()],
        )


class ResponsesApi(ChatApi):
    path, count_path, history_field = "/v1/responses", "/v1/responses/input_tokens", "input"

    def tools(self, *tools: dict) -> list:
        return [{"type": "function"} | tool for tool in tools]

    def forcing(self, name: str | None) -> dict:
        choice = {"type": "function", "name": name} if name else "required"
        return {"tool_choice": choice, "parallel_tool_calls": False}

    def with_schema(self, schema: dict) -> dict:
        return {"text": {"format": {"type": "json_schema", "name": "it", "schema": schema}}}

    def results(self, turn: Turn, text: str) -> list:
        return [{"type": "function_call_output", "call_id": call[0], "output": text} for call in turn.calls]

    def about_file(self, file_id: str, question: str) -> dict:
        parts = [{"type": "input_file", "file_id": file_id}, {"type": "input_text", "text": question}]
        return {"role": "user", "content": parts}

    def ask(self, history: list, stream: bool = False, limit: int = 200, **fields) -> Turn:
        responses = self.server.sdk().responses
        request = {"model": "any", "input": history, "max_output_tokens": limit}
        request["extra_body"] = {"temperature": 0} | fields
        if stream:
            with responses.stream(**request) as stream_of_events:
                events = list(stream_of_events)
            pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
            reply = events[-1].response
            assert events[-1].type == f"response.{reply.status}"
            assert "".join(pieces) == reply.output_text
        else:
            reply = responses.create(**request)
        items, usage = reply.output, reply.usage
        calls = [(i.call_id, i.name, parsed(i.arguments)) for i in items if i.type == "function_call"]
        assert usage.total_tokens == usage.input_tokens + usage.output_tokens
        return Turn(
            reply.output_text,
            "".join(item.content[0].text for item in items if item.type == "reasoning"),
            calls,
            "length" if reply.status == "incomplete" else "calls" if calls else "stop",
            usage.input_tokens,
            usage.input_tokens_details.cached_tokens,
            usage.output_tokens,
            [item.to_dict(warnings=False) for item in items],
        )


class MessagesApi(ChatApi):
    path, count_path = "/v1/messages", "/v1/messages/count_tokens"

    def tools(self, *tools: dict) -> list:
        return [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]

    def forcing(self, name: str | None) -> dict:
        choice = {"type": "tool", "name": name} if name else {"type": "any"}
        return {"tool_choice": choice | {"disable_parallel_tool_use": True}}

    def with_schema(self, schema: dict) -> dict:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def results(self, turn: Turn, text: str) -> list:
        blocks = [{"type": "tool_result", "tool_use_id": call[0], "content": text} for call in turn.calls]
        return [{"role": "user", "content": blocks}]

    def about_file(self, file_id: str, question: str) -> dict:
        document = {"type": "document", "source": {"type": "file", "file_id": file_id}}
        return {"role": "user", "content": [document, {"type": "text", "text": question}]}

    def ask(self, history: list, stream: bool = False, limit: int = 200, **fields) -> Turn:
        messages = anthropic_sdk(self.server).messages
        request = {"model": "any", "messages": history, "max_tokens": limit}
        request["extra_body"] = {"temperature": 0} | fields
        if stream:
            with messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = messages.create(**request)
        blocks, usage = reply.content, reply.usage
        endings = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "calls"}
        return Turn(
            "".join(block.text for block in blocks if block.type == "text"),
            "".join(block.thinking for block in blocks if block.type == "thinking"),
            [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
            endings[reply.stop_reason],
            usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
            usage.cache_read_input_tokens,
            usage.output_tokens,
            [{"role": "assistant", "content": [block.to_dict() for block in blocks]}],
        )


every_api = pytest.mark.parametrize(
    "speak", [ChatApi, ResponsesApi, MessagesApi], ids=lambda api: api.__name__
)
