"""Whether a model reasons, and for how long."""

import json

import pytest
from chat_apis import WRITE, ChatApi, MessagesApi, ResponsesApi, with_tools
from harness import PROBE, user

THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


def in_words(server) -> dict:
    """Fields under which the model writes only one word, unless it is made to."""
    (word,) = server.tokenize(" ban")
    return {"logit_bias": [[word, 100]], "n_predict": 24}


def said(reply: dict) -> tuple[list[str], bool]:
    message = reply["choices"][0]["message"]
    return message.get("reasoning_content", "").split(), bool(message["content"])


@pytest.mark.parametrize(
    ("shuts", "thinks"),
    [
        ("not enable_thinking", True),
        ("not enable_thinking | default(false)", False),
        ("not (enable_thinking is defined and enable_thinking)", False),
    ],
)
def test_a_model_reasons_unless_its_template_has_another_default(serve, shuts, thinks):
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n<think>"
        "{% if SHUTS %}</think>{% endif %}{% endif %}"
    )
    server = serve("--chat-template", template.replace("SHUTS", shuts))

    def is_open(**fields) -> bool:
        return server.post("/apply-template", messages=[user("a")], **fields)["prompt"].endswith("<think>")

    assert is_open() == thinks
    assert is_open(**THINKING)
    assert not is_open(reasoning_effort="none")
    assert is_open(reasoning_effort="high")
    assert not is_open(reasoning_effort="high", chat_template_kwargs={"enable_thinking": False})


def test_an_effort_turns_reasoning_on_and_off_in_each_api_whatever_the_template_calls_it(serve):
    template = "{{ messages[0].content }}{% if thinking %} ban ban ban{% endif %}"
    server = serve("--chat-template", template)
    for api, asking in [
        (ChatApi(server), lambda effort: {"reasoning_effort": effort}),
        (ResponsesApi(server), lambda effort: {"reasoning": {"effort": effort}}),
        (MessagesApi(server), lambda effort: {"output_config": {"effort": effort}}),
    ]:
        off, on = (api.count([user("a")], **asking(effort)) for effort in ("none", "high"))
        assert api.count([user("a")]) == off == on - 3
    assert MessagesApi(server).count([user("a")], **asking("high"), thinking={"type": "disabled"}) == off


def test_reasoning_ends_when_its_budget_is_spent(serve):
    server = serve("--reasoning-budget", 5, "--reasoning-budget-message", " ten", model=with_tools())

    def ask(**fields):
        return said(server.chat([user("a")], **(THINKING | in_words(server) | fields)))

    assert ask() == (["ban"] * 5 + ["ten"], True)
    assert ask(reasoning_budget_tokens=2, reasoning_budget_message="") == (["ban"] * 2, True)
    assert ask(thinking_budget_tokens=0) == (["ten"], True)
    assert ask(reasoning_budget_tokens=100) == (["ban"] * 24, False)
    assert ask(chat_template_kwargs={"enable_thinking": False}) == ([], True)

    thinking = {"type": "enabled", "budget_tokens": 3}
    reply = server.post("/v1/messages", messages=[user("a")], thinking=thinking, **in_words(server))
    assert [block["type"] for block in reply["content"]] == ["thinking", "text"]
    assert reply["content"][0]["thinking"].split() == ["ban"] * 3 + ["ten"]


def test_a_budget_counts_reasoning_that_the_model_opens_and_spares_what_follows(serve):
    server = serve("--reasoning-budget", 4, model=with_tools())
    opening, closing = (f"<[{server.tokenize(mark)[0]}]>" for mark in ("<think>", "</think>"))

    def ask(grammar: str):
        return server.chat([user("a")], grammar=f"root ::= {grammar}", **in_words(server))

    assert said(ask(f'{opening} " ban"* "\\n" {closing} [\\n ban]*')) == (["ban"] * 4, True)
    early = ask(f'{opening} " ban" {closing} [\\n ban]*')["choices"][0]["message"]
    assert (early["reasoning_content"].split(), early["content"].split()) == (["ban"], ["ban"] * 21)


def test_a_call_that_is_required_follows_reasoning_that_was_cut_short(serve):
    server = serve(model=with_tools())
    reply = server.post(
        "/v1/chat/completions",
        messages=[user("a")],
        tools=[{"type": "function", "function": WRITE}],
        tool_choice="required",
        parallel_tool_calls=False,
        reasoning_budget_tokens=3,
        **(PROBE | THINKING | in_words(server) | {"n_predict": 200}),
    )
    (call,) = reply["choices"][0]["message"]["tool_calls"]
    assert said(reply)[0] == ["ban"] * 3
    assert list(json.loads(call["function"]["arguments"])) == ["path", "append"]
