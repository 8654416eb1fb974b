"""What chat clients and agents send is reused on every kind of memory."""

from dataclasses import replace

import pytest
from harness import answer, assistant, bits, cache_of, cached, computed, prompt_length, shared, system, user
from tiny_models import CHATML, KINDS, MISTRAL, PHI3, words

MIN_GAIN = 128


def assert_full_hit(server, before: list[dict], reply: dict, after: list[dict], warm: dict) -> None:
    """`warm`, the reply to `after`, computed little but what was not in `before` and its `reply`."""
    asked, following = server.rendered(before), server.rendered(after)
    answered = asked + [token for token, _ in bits(reply)]
    known = len(answered) if shared(answered, following) == len(answered) else len(asked)
    assert shared(answered, following) >= known
    assert computed(warm) <= prompt_length(warm) - known + 8


@pytest.mark.parametrize("system_tokens", [20, 300, 3000])
def test_a_follow_up_reads_only_what_is_new(serve, serve_cold, memory, system_tokens):
    server, cold = serve(model=memory), serve_cold(model=memory)
    chat = [system(words(system_tokens)), user(words(20, seed=1))]
    reply = server.chat(chat, n_predict=16)
    for turn in range(2, 7):
        longer = [*chat, assistant(answer(reply)), user(words(20, seed=turn))]
        warm = server.chat(longer, n_predict=16)
        assert_full_hit(server, chat, reply, longer, warm)
        assert bits(warm) == bits(cold.chat(longer, n_predict=16))
        chat, reply = longer, warm


def test_new_sessions_find_the_fork_in_a_long_system_prompt(serve, serve_cold, memory):
    server, cold = serve(model=memory), serve_cold(model=memory)
    sessions = [
        [system(f"{words(3000)} on {day} May in /src{words(200, seed=1)}"), user("ban?")] for day in (1, 2, 3)
    ]
    fork = shared(*map(server.rendered, sessions[:2]))
    _, second, third = replies = [server.chat(session) for session in sessions]
    assert fork - server.get("/props")["checkpoint_step"] <= cached(second) <= fork
    assert fork - MIN_GAIN < cached(third) <= fork
    assert [bits(reply) for reply in replies] == [bits(cold.chat(session)) for session in sessions]


def test_a_clock_in_the_system_prompt_is_pointed_out(serve, serve_cold, memory):
    server, cold = serve(model=memory), serve_cold(model=memory)
    step = server.get("/props")["checkpoint_step"]
    times = ["3:15", "4:20", "5:25"]
    chats = [[system(f"{words(1000)} at {time}{words(2000, seed=1)}"), user("ban?")] for time in times]
    fork = shared(*map(server.rendered, chats[:2]))
    assert bits(server.chat(chats[0])) == bits(cold.chat(chats[0]))
    for time, chat in zip(times[1:], chats[1:], strict=True):
        reply = server.chat(chat)
        assert fork - step <= cached(reply) <= fork == cache_of(reply)["matched"]
        assert cache_of(reply)["fork_text"].startswith(time)
        assert bits(reply) == bits(cold.chat(chat))


@pytest.mark.parametrize("fields", [{}, {"id_slot": 0}], ids=["any-slot", "slot-0"])
def test_side_requests_do_not_push_out_the_main_chat(serve, serve_cold, memory, fields):
    flags = ("-np", 1, "-c", 4500)
    server = serve(*flags, model=memory)
    main = [system(words(3000)), user(words(1000, seed=1))]
    reply = server.chat(main, n_predict=16, **fields)
    for seed, length in enumerate([300, 300, 300, 2000, 2000], start=2):
        server.chat([system(words(length, seed)), user("ban?")], **fields)
    longer = [*main, assistant(answer(reply)), user("ten?")]
    warm = server.chat(longer, **fields)
    assert_full_hit(server, main, reply, longer, warm)
    assert bits(warm) == bits(serve_cold(*flags, model=memory).chat(longer))


def test_a_chat_that_the_client_trims_keeps_its_system_prompt(serve, serve_cold, memory):
    server = serve("-c", 2048, model=memory)
    chat = [system(words(500))]
    for turn in range(1, 41):
        chat.append(user(words(70, seed=turn)))
        while len(server.rendered(chat)) > 2000:
            del chat[1:3]
        reply = server.chat(chat, n_predict=8)
        assert cached(reply) >= 500 or turn == 1
        chat.append(assistant(answer(reply)))
    assert len(chat) < 50
    assert bits(reply) == bits(serve_cold("-c", 2048, model=memory).chat(chat[:-1], n_predict=8))


@pytest.mark.parametrize("vocabulary", ["gemma3", "qwen35"])
@pytest.mark.parametrize(
    "chat_format",
    [CHATML, MISTRAL, PHI3, "gemma", "vicuna"],
    ids=["chatml", "mistral", "phi3", "gemma", "vicuna"],
)
def test_an_edited_message_is_read_from_its_start(serve, vocabulary, chat_format):
    """The last two formats have no control tokens in these vocabularies."""
    is_built_in = isinstance(chat_format, str)
    model = KINDS[vocabulary] if is_built_in else replace(KINDS[vocabulary], chat=chat_format)
    server = serve("--no-prefix-pin", *(("--chat-template", chat_format) if is_built_in else ()), model=model)
    roles = [system, *[user, assistant] * 12, user]
    chat = [role(f"\u00e9{words(20, seed)}\n") for seed, role in enumerate(roles)]
    server.chat(chat)
    for index in (25, 14, 1):
        edited = [*chat[:index], roles[index]("?"), *chat[index + 1 :]]
        text_start = shared(server.rendered(chat), server.rendered(edited))
        extended = [
            *chat[: index - 1],
            roles[index - 1](chat[index - 1]["content"].rstrip() + "?"),
            *chat[index:],
        ]
        previous_end = shared(server.rendered(chat), server.rendered(extended))
        reply = server.chat(edited)
        assert previous_end <= cached(reply) <= text_start
        assert bits(reply) == bits(server.chat(edited, cache_prompt=False))


@pytest.mark.parametrize("chat_format", [CHATML, MISTRAL], ids=["chatml", "mistral"])
def test_a_rewritten_answer_costs_only_itself_after_a_restart(serve, serve_cold, chat_format):
    model = replace(KINDS["qwen35"], chat=chat_format)
    first = serve(model=model)
    chat = [user(words(300))]
    asked = first.chat(chat)
    first.stop()
    longer = [*chat, assistant("Something else."), user("ten?")]
    warm = serve(model=model).chat(longer)
    assert cached(warm) >= prompt_length(asked) - 1
    assert bits(warm) == bits(serve_cold(model=model).chat(longer))


@pytest.mark.parametrize(("ram_mib", "most"), [(64, 3), (0, 3 * 8 - 7)], ids=["ram", "disk-only"])
def test_rewritten_answers_leave_no_dead_checkpoints(serve, home, ram_mib, most):
    """Without RAM, each turn's two checkpoints in the prompt are written too, and stay of use."""
    server = serve("--cache-ram", ram_mib, "--checkpoint-min-step", 4096, model="qwen35")
    chat = [user(words(100))]
    for turn in range(8):
        reply = server.chat(chat)
        assert cached(reply) >= 100 or turn == 0
        chat += [assistant("Something else."), user(words(5, seed=turn))]
    server.stop()
    # On this model a checkpoint is larger than any page.
    assert 3 <= sum(path.stat().st_size > 20_000 for path in home.records()) <= most
