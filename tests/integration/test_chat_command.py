"""`reprise chat`, on a pipe and on a terminal."""

import json
import signal
from dataclasses import replace

import pytest
from commands import Commands
from harness import answer, assistant, cached, only_error, prompt_length, system, user, wait_until
from terminal import BACKSPACE, CTRL_A, CTRL_C, CTRL_D, CTRL_W, ENTER, LEFT, UP, Terminal
from tiny_models import WIDE, words

BRIEF = ("--temp", 0, "-n", 4, "--ignore-eos")


def saved(home, name: str) -> list[dict]:
    (file,) = home.store.glob(f"chats/*/{name}.json")
    assert file.stat().st_mode & 0o077 == 0
    return json.loads(file.read_text())["messages"]


def questions(home, name: str) -> list[str]:
    return [message["content"] for message in saved(home, name) if message["role"] == "user"]


def enter(terminal: Terminal, keys: str, prompt: str = "> ") -> None:
    terminal.expect(rf"\n{prompt}")
    wait_until(terminal.is_editing, "the editor reads keys")
    terminal.type(keys)


def test_a_resumed_conversation_goes_on_as_if_it_had_never_stopped(reprise, serve_cold, tmp_path):
    def chat(*args, input) -> list[dict]:
        return [
            json.loads(line) for line in reprise("chat", "--json", *BRIEF, *args, input=input).splitlines()
        ]

    text = words(300) + "\n"
    (tmp_path / "notes").write_text(text)
    first, second = chat(tmp_path / "notes", "--system", "Be brief.", input="ban?\n\nten?\n")
    (tmp_path / "notes").unlink()
    (third,) = chat("--resume", input="pin?")

    turns = [
        system("Be brief."),
        user("ban?"),
        assistant(answer(first)),
        user("ten?"),
        assistant(answer(second)),
    ]
    expected = serve_cold().chat([*turns, user("pin?")], document=[{"text": text}])
    assert (answer(third), prompt_length(third)) == (answer(expected), prompt_length(expected))
    assert cached(first) > 300
    assert cached(third) >= prompt_length(second)


def test_conversations_are_kept_apart_by_name_and_by_tenant(home, model_file):
    def chat(*args, line=""):
        return Commands(home, "-m", model_file()).attempt("chat", *BRIEF, *args, input=line)

    assert "no conversation" in only_error(home.run("chat", "--resume"), 3)
    assert 'reprise chat --session "one"' in chat("--session", "one", line="a").stderr
    chat("--session", "../two", line="b")
    chat("--session", "one", line="c")
    chat("--resume", line="d")
    assert (questions(home, "one"), questions(home, "*two")) == (["a", "c", "d"], ["b"])
    assert chat("--resume", "--tenant", "other").returncode == 3
    assert chat("--session", "one", line="/nonsense\ne").returncode == 2

    (file,) = home.store.glob("chats/*/one.json")
    file.write_text('{"messages": 1')
    assert "is damaged" in only_error(home.run("chat", "--session", "one"), 2)
    assert file.read_text() == '{"messages": 1'


def test_lines_are_edited_recalled_and_continued(home, model_file):
    with Terminal(home, "chat", "-m", model_file(), "--session", "s", *BRIEF) as terminal:
        enter(terminal, f"caféé{BACKSPACE} wrong{CTRL_W}bn{LEFT}a{CTRL_A}a {ENTER}")
        enter(terminal, f"{UP}?{ENTER}")
        enter(terminal, f"dropped{ENTER}")
        enter(terminal, f"/undo{ENTER}")
        enter(terminal, f"/retry{ENTER}")
        enter(terminal, f"/nonsense{ENTER}")
        terminal.expect("there is no command /nonsense")
        enter(terminal, f"one\\{ENTER}")
        enter(terminal, f"two{ENTER}", prompt=r"\. ")
        enter(terminal, f'"""{ENTER}\tthree{ENTER}{ENTER}four{ENTER}"""{ENTER}')
        enter(terminal, CTRL_D)
        status, output = terminal.finish()
        assert not terminal.is_editing()
    assert status == 0
    assert questions(home, "s") == ["a café ban", "a café ban?", "one\ntwo", "\tthree\n\nfour"]
    assert output.startswith(saved(home, "s")[1]["content"])

    with Terminal(home, "chat", "--resume", *BRIEF) as terminal:
        enter(terminal, f"{UP}{UP}{UP}!{ENTER}", prompt="> (?!\t)")
        enter(terminal, f"/exit{ENTER}")
        assert terminal.finish()[0] == 0
    assert questions(home, "s")[-1] == "a café ban?!"


@pytest.mark.parametrize("place", ["local", "remote"])
def test_ctrl_c_stops_an_answer_or_a_line_and_the_conversation_goes_on(home, model_file, serve, place):
    model = model_file(replace(WIDE, context=32768))
    flags = ("-m", model) if place == "local" else ("--url", serve(model=model).url)
    endless = ("--grammar", 'root ::= "more " root')
    with Terminal(home, "chat", *flags, "--session", "s", *endless, shown=True) as terminal:
        for question in ("first", "second"):
            enter(terminal, question + ENTER)
            terminal.expect("more more")
            terminal.type(CTRL_C)
            enter(terminal, "never sent")
            terminal.expect("never sent")
            terminal.type(CTRL_C)
        enter(terminal, "x")
        terminal.expect("x")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish()[0] == 143
        assert not terminal.is_editing()
    assert questions(home, "s") == ["first", "second"]
    assert saved(home, "s")[-1]["content"].startswith("more more")


def test_documents_are_added_and_listed_and_the_turns_are_cleared(reprise, home, serve_cold, tmp_path):
    texts = {name: words(100, seed=number) + "\n" for number, name in enumerate(["c1", "c2", "my notes"])}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    reprise("doc", "add", tmp_path / "c1", tmp_path / "c2")

    lines = ["ten?", "/add c?", f"/add '{tmp_path}/my notes'", "/add c1", "/clear", "ban?"]
    output = reprise(
        "chat", "--json", "--session", "s", "--system", "Be brief.", *BRIEF, input="\n".join(lines)
    )
    reply = json.loads(output.splitlines()[-1])
    documents = [{"text": text, "name": name} for name, text in texts.items()]
    expected = serve_cold().chat([system("Be brief."), user("ban?")], document=documents)
    assert (answer(reply), prompt_length(reply)) == (answer(expected), prompt_length(expected))
    assert cached(reply) > 300
    assert questions(home, "s") == ["ban?"]

    failed = reprise.attempt("chat", "--session", "s", input="/add absent")
    assert (failed.returncode, "there is no file absent" in failed.stderr) == (3, True)
    listed = reprise("chat", "--session", "s", input="/docs").splitlines()
    assert [line.split(" (")[0] for line in listed] == list(texts)


def test_documents_that_overflow_the_context_are_searched(home, model_file, tmp_path):
    (tmp_path / "long").write_text("\n\n".join(words(100, seed=number) + "." for number in range(12)))
    reprise = Commands(home, "-m", model_file(), "-c", 512)
    reply = reprise.json("chat", *BRIEF, input=f"/add {tmp_path / 'long'}\n{words(3)}")
    assert {source["name"] for source in reply["search"]["sources"]} == {"long"}

    (tmp_path / "tight").write_text(words(400))
    lines = reprise("chat", "--json", tmp_path / "tight", *BRIEF, input=f"ban?\n{words(120)}").splitlines()
    assert ["search" in json.loads(line) for line in lines] == [False, True]
