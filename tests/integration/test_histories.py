"""Whatever a client does to an agent's conversation, every template prints all of it, in every API."""

import itertools
import json
import os
import re

import pytest
from chat_apis import (
    SHARED_TEMPLATES,
    TOOL_TEMPLATE,
    ChatApi,
    MessagesApi,
    ResponsesApi,
    shared_template,
    with_tools,
)
from histories import FUNCTIONS, WORD, as_messages, as_responses, histories, places

# For a longer search, raise it.
ROUNDS = int(os.environ.get("REPRISE_HISTORY_ROUNDS", "1"))
NO_RESULT = "has no result"

# It takes one call in a turn, drops the text beside it, and refuses all that is out of order.
STRICT_TEMPLATE = """\
{%- set ns = namespace(last='system') %}
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for m in messages %}
{%- set kind = 'call' if m.tool_calls else m.role %}
{%- set allowed = {'system': ['user'], 'user': ['assistant', 'call'], 'assistant': ['user'], 'call': ['tool'],
                   'tool': ['assistant', 'call']} %}
{%- if kind not in allowed[ns.last] and not (loop.first and kind == 'system') %}
{{- raise_exception('order') }}{% endif %}
{%- if kind == 'assistant' and not m.content %}{{ raise_exception('empty') }}{% endif %}
{%- if m.tool_calls and m.tool_calls | length > 1 %}{{ raise_exception('one call') }}{% endif %}
{%- set ns.last = kind %}<|im_start|>{{ m.role }}
{% if m.tool_calls %}{% set call = m.tool_calls[0].function %}<tool_call>
{"name": "{{ call.name }}", "arguments": {{ call.arguments | tojson }}}
</tool_call>{% else %}{{ m.content }}{% endif %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
OWN_TEMPLATES = {"tools": TOOL_TEMPLATE, "strict": STRICT_TEMPLATE, "chatml": "chatml", "gemma": "gemma"}
SHARED = sorted(path.stem for path in SHARED_TEMPLATES.glob("*.jinja")) or ["absent"]

# It keeps the reasoning of a loop that a user interrupts, but only until any answer follows.
DROPS_REASONING_AT_AN_ANSWER = {"openai-gpt-oss-120b"}
# They print the tools, or the system's text, in the last question.
MOVE_THEIR_HEAD = {"Mistral-Small-3.2-24B-Instruct-2506", "mistralai-Mistral-Nemo-Instruct-2407"}


def check_nothing_is_lost(messages: list[dict], prompt: str) -> None:
    assert set(WORD.findall(json.dumps(messages))) - set(WORD.findall(prompt)) == set()


def check_results_follow_their_calls(messages: list[dict], prompt: str) -> None:
    """The nth result, or note that there is none, is that of the nth call."""
    called = re.findall(r"C(\d+)x", prompt)
    assert called == re.findall(r"C(\d+)x", json.dumps(messages))
    if any("R" not in json.dumps(messages[at]["content"]) for at in places(messages, "tool")):
        return  # An empty result leaves nothing to find.
    slots = []
    for number in re.findall(rf"R(\d+)x|{NO_RESULT}", prompt):
        if not number or (number in called and slots[-1:] != [number]):
            slots.append(number)
    assert len(slots) == len(called)
    assert [slot or number for slot, number in zip(slots, called, strict=True)] == called


def check_turns_keep_the_prefix(name: str, messages: list[dict], render) -> None:
    """Templates may rewrite the answers to a question once it has its last answer, or another follows."""
    asked = [at for at in places(messages, "assistant") if at > 0 and messages[at - 1]["role"] != "assistant"]
    for before, after in itertools.pairwise([*asked[-2:], len(messages)]):
        earlier, added = render(messages[:before]), messages[before:after]
        goes_on = all(m["role"] == "tool" or "tool_calls" in m for m in added)
        if not goes_on and name in MOVE_THEIR_HEAD | DROPS_REASONING_AT_AN_ANSWER:
            continue
        kept = list(re.finditer(WORD if goes_on else r"U\d+x", earlier))
        if kept and any(m["role"] == "user" for m in messages[:before]):
            assert render(messages[:after]).startswith(earlier[: kept[-1].end()])


@pytest.mark.parametrize("name", [*OWN_TEMPLATES, *SHARED])
def test_no_history_is_refused_cut_or_mixed_up(serve, name):
    is_own = name in OWN_TEMPLATES
    flags = (
        ["--chat-template", OWN_TEMPLATES[name]]
        if is_own
        else ["--chat-template-file", shared_template(name)]
    )
    server = serve(*flags, "--template-date", "2026-01-31", "-t", 1, model=with_tools())
    chat, others = ChatApi(server), {ResponsesApi(server): as_responses, MessagesApi(server): as_messages}

    for index, (habits, messages) in enumerate(histories(name, ROUNDS)):
        print(habits, json.dumps(messages))
        functions = FUNCTIONS if index % 5 else []  # A request for a summary often has no tools.

        def render(history: list[dict], functions=functions) -> str:
            return server.post("/apply-template", messages=history, tools=chat.tools(*functions))["prompt"]

        prompt = render(messages)
        check_nothing_is_lost(messages, prompt)
        check_results_follow_their_calls(messages, prompt)
        check_turns_keep_the_prefix(name, messages, render)

        counts = {api.count(form(messages), tools=api.tools(*functions)) for api, form in others.items()}
        # In Responses, the assistant's consecutive messages are one turn.
        if not any(a["role"] == b["role"] == "assistant" for a, b in itertools.pairwise(messages)):
            assert counts == {chat.count(messages, tools=chat.tools(*functions))}
    server.stop()
    assert "as plain turns" not in server.log
