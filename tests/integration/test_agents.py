"""The habits of agents and of real templates cost no more reuse than they must."""

import datetime
import json

import pytest
from chat_apis import SHARED_TEMPLATES, WRITE, ChatApi, MessagesApi, shared_template, with_tools
from harness import assistant, bits, cache_of, cached, computed, prompt_length, system, user, wait_until
from jinja2.ext import loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tiny_models import words

TOOLS = [{"type": "function", "function": WRITE}]
TEMPLATES = sorted(path.stem for path in SHARED_TEMPLATES.glob("*.jinja")) or ["absent"]
DATED = "{{ strftime_now('FORMAT') }}{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"


def tool_round(number: int, calls: int = 1) -> list[dict]:
    ids = [f"call{number:03}{index:02}" for index in range(calls)]
    function = {"name": "write", "arguments": '{"path": "a", "append": true}'}
    called = [{"id": call, "type": "function", "function": function} for call in ids]
    return [
        assistant("") | {"tool_calls": called, "reasoning_content": words(30, seed=number)},
        *({"role": "tool", "tool_call_id": call, "content": f"Result {call[4:]}."} for call in ids),
    ]


def tokens_of(server, messages, **fields) -> list[int]:
    return server.tokenize(server.post("/apply-template", messages=messages, **fields)["prompt"])


@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_an_attribution_line_does_not_reach_the_model(serve, model):
    api = MessagesApi(serve(model=model))
    line = "x-anthropic-billing-header: cc_version=2.1.{}; cc_entrypoint=cli; cch={};"
    text = words(3000).strip()
    forms = [
        [{"type": "text", "text": line.format("5.abc", "1f2e3")}, {"type": "text", "text": text}],
        [{"type": "text", "text": line.format("5.abc", "99999")}, {"type": "text", "text": text}],
        line.format("5.d07", "1f2e3") + text,
        text,
    ]
    first, *others = (api.ask([user("ban?")], system=form, limit=4) for form in forms)
    assert [(turn.prompt, turn.cached, turn.text) for turn in others] == [
        (first.prompt, first.prompt - 1, first.text)
    ] * 3
    spelled = line.format(1, 2)
    assert spelled in api.server.post("/apply-template", messages=[user(spelled)])["prompt"]


@pytest.mark.parametrize(
    "template", ["Qwen3.5-4B", "google-gemma-4-31B-it", "Mistral-Small-3.2-24B-Instruct-2506", None]
)
@pytest.mark.parametrize("kind", ["gemma4", "qwen35"])
def test_reminders_between_tool_rounds_stay_in_place(serve, serve_cold, template, kind):
    flags = ["--chat-template-file", shared_template(template)] if template else ["--chat-template", "gemma"]
    server, cold = serve(*flags, model=with_tools(kind)), serve_cold(*flags, model=with_tools(kind))
    chat = [system(words(200)), user("ban?")]
    server.chat(chat, tools=TOOLS)
    for number in range(5):
        longer = [*chat, *tool_round(number), system(f"Reminder {number}.")]
        reply = server.chat(longer, tools=TOOLS)
        earlier = tokens_of(server, chat, tools=TOOLS, add_generation_prompt=False)
        assert cached(reply) >= len(earlier) - 8
        chat = longer
    assert bits(reply) == bits(cold.chat(chat, tools=TOOLS))
    prompt = server.post("/apply-template", messages=chat, tools=TOOLS)["prompt"]
    texts = [text for number in range(5) for text in (f"Result {number:03}00.", f"Reminder {number}.")]
    assert [prompt.count(text) for text in texts] == [1] * 10
    assert sorted(texts, key=prompt.index) == texts


@pytest.mark.parametrize("template", ["Qwen3.5-4B", None])
@pytest.mark.parametrize("thinks", [False, True])
def test_reasoning_that_is_dropped_from_history_costs_only_what_follows_it(
    serve, serve_cold, template, thinks
):
    flags = ["--chat-template-file", shared_template(template)] if template else []
    server, cold = (start(*flags, model=with_tools("qwen35")) for start in (serve, serve_cold))
    fields = {"tools": TOOLS, "chat_template_kwargs": {"enable_thinking": thinks}}

    def check(chat: list[dict], asked_before: list[dict]) -> None:
        reply = server.chat(chat, **fields)
        assert cached(reply) >= len(tokens_of(server, asked_before, **fields, add_generation_prompt=False))
        assert bits(reply) == bits(cold.chat(chat, **fields))

    first = [system(words(200)), user("ban?")]
    server.chat(first, **fields)
    chat = second = [*first, assistant("ten") | {"reasoning_content": words(30)}, user(words(50))]
    check(second, first)
    for number in range(3):
        chat = [*chat, *tool_round(number)]
        server.chat(chat, **fields)
    check([*chat, assistant("done"), user("next?")], second)


@pytest.mark.parametrize("kind", ["gemma4", "qwen35"])
@pytest.mark.parametrize("first_seen", [0, 2], ids=["from-the-start", "in-mid-loop"])
@pytest.mark.parametrize("pause", ["restart", "sleep"])
def test_the_next_task_resumes_where_the_last_loop_began(serve, serve_cold, kind, first_seen, pause):
    flags = ["--chat-template-file", shared_template("Qwen3.5-4B")]
    server = serve(*flags, "--sleep-idle-seconds", 1 if pause == "sleep" else -1, model=with_tools(kind))
    chat = task = [system(words(200)), user(words(200, seed=1))]
    for number in range(3):
        if number >= first_seen:
            server.chat(chat, tools=TOOLS)
        chat = [*chat, *tool_round(number)]
    server.chat(chat, tools=TOOLS)
    if pause == "sleep":
        wait_until(lambda: server.get("/props")["is_sleeping"], "the server sleeps")
    else:
        server.stop()
        server = serve(*flags, model=with_tools(kind))

    chat = [*chat, assistant("done"), user("next?")]
    reply = server.chat(chat, tools=TOOLS)
    assert cached(reply) >= len(tokens_of(server, task, tools=TOOLS, add_generation_prompt=False))
    assert bits(reply) == bits(serve_cold(*flags, model=with_tools(kind)).chat(chat, tools=TOOLS))


@pytest.mark.parametrize("place", ["system", "message"])
def test_a_cache_breakpoint_is_checkpointed_and_changes_no_token(serve, place):
    def ask(api, tail: int, marked: bool):
        blocks = [{"type": "text", "text": words(300)}, {"type": "text", "text": words(100, seed=tail)}]
        blocks[0] |= {"cache_control": {"type": "ephemeral"}} if marked else {}
        if place == "system":
            return api.ask([user("ban?")], system=blocks, limit=4)
        return api.ask([user(blocks)], limit=4)

    second = {}
    for marked in (False, True):
        api = MessagesApi(serve("--cache-disk", 0, model="qwen35"))
        ask(api, 1, marked)
        second[marked] = ask(api, 2, marked)
    assert second[False].cached == 0
    assert second[True].cached >= 300
    assert (second[True].prompt, second[True].text) == (second[False].prompt, second[False].text)


def render_in_python(name: str, **variables) -> str:
    def refuse(message):
        raise ValueError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols]
    )
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    environment.globals |= {
        "raise_exception": refuse,
        "strftime_now": datetime.datetime(2026, 1, 31, 12).strftime,
    }
    source = shared_template(name).read_text()
    for tag in ("generation", "endgeneration"):
        source = source.replace(f"- {tag} -%}}", "- if true -%}" if tag == "generation" else "- endif -%}")
        source = source.replace(f" {tag} %}}", " if true %}" if tag == "generation" else " endif %}")
    return environment.from_string(source).render(bos_token="<s>", eos_token="</s>", **variables)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_real_template_prints_all_that_agents_send_in_order(serve, name):
    variables = {"datetime": "today"}  # A flag's variable counts for more than the server's own.
    flags = ["--chat-template-kwargs", json.dumps(variables), "--template-date", "2026-01-31"]
    server = serve("--chat-template-file", shared_template(name), *flags, model=with_tools())
    plain = [system("Be brief."), user("One?"), assistant("Two."), user("Three?")]
    # What `llama-server` gives a template on top of what transformers does.
    variables |= {"date_string": "31 Jan 2026", "functions": "[]"}
    if name in ("Qwen-QwQ-32B", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"):
        variables["enable_thinking"] = True
    try:
        expected = render_in_python(name, messages=plain, tools=None, add_generation_prompt=True, **variables)
    except TypeError:  # It cannot do without a list of tools.
        expected = render_in_python(name, messages=plain, tools=[], add_generation_prompt=True, **variables)
    assert server.post("/apply-template", messages=plain)["prompt"] == expected

    chat = [
        system("Rule A."), {"role": "developer", "content": "Rule B."}, user("Place C."), user("Task D."),
        *tool_round(1, calls=2), system("Reminder E."), assistant("Answer F."), user("Task G."),
        *tool_round(2),
    ]  # fmt: skip
    prompt = server.post("/apply-template", messages=chat, tools=TOOLS)["prompt"]
    texts = [
        "Place C.",
        "Task D.",
        "Result 00100.",
        "Result 00101.",
        "Reminder E.",
        "Answer F.",
        "Task G.",
        "Result 00200.",
    ]
    assert [
        text for text in ["Rule A.", "Rule B.", "Writes a file.", *texts] if prompt.count(text) != 1
    ] == []
    assert sorted(texts, key=prompt.index) == texts

    api = ChatApi(server)
    turn = api.ask(plain, tools=TOOLS, limit=300, reasoning_effort="none", **api.forcing("write"))
    assert turn.reasoning or (turn.ending, turn.calls[0][1]) == ("calls", "write")


def test_a_document_opens_the_first_question_where_the_system_text_moves(serve):
    template = shared_template("mistralai-Mistral-Nemo-Instruct-2407")
    server = serve("--chat-template-file", template)
    tokens = server.put("doc", words(300))["tokens"]
    chat = [system("Be brief."), user("One?"), assistant("Two."), user("Three?")]
    assert cached(server.chat(chat, document="doc")) >= tokens >= 300


def test_a_date_in_the_template_is_pointed_out_and_can_be_fixed(serve):
    chat = [system(words(300)), user("ban?")]
    replies = []
    for date in ("2026-01-30", "2026-01-30", "2026-01-31"):
        template = words(200, seed=1) + DATED.replace("FORMAT", " on %d %B")
        server = serve("--chat-template", template, "--template-date", date)
        replies.append(server.chat(chat))
        server.stop()
    assert computed(replies[1]) == 1
    assert prompt_length(replies[2]) - cached(replies[2]) > 300
    assert cache_of(replies[2])["fork_text"].startswith("1 January")


@pytest.mark.parametrize("model", ["llama", "qwen35"])
def test_a_document_is_read_again_when_idle_once_the_date_has_changed(serve, serve_cold, model):
    flags = ["--chat-template", DATED.replace("FORMAT", "%d"), "--template-date"]
    first = serve(*flags, "2026-01-30", model=model)
    tokens = first.put("doc", words(300))["tokens"]
    first.stop()

    server = serve(*flags, "2026-01-31", model=model)
    server.complete("ban")
    before = server.get("/slots")
    wait_until(lambda: "while idle" in server.log and server.get("/v1/documents/doc")["cached"], "it is read")
    assert server.get("/slots") == before
    reply = server.chat([user("ban?")], document="doc")
    assert cached(reply) >= tokens - 2
    assert bits(reply) == bits(
        serve_cold(*flags, "2026-01-31", model=model).chat([system(words(300)), user("ban?")])
    )
