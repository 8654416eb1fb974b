"""What the program says of itself: its help, its reference and its completions."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from commands import Commands
from harness import BINARY, TIMEOUT_S
from terminal import ENTER, Terminal

SHELLS = Path(sys.executable).parent


def test_the_manuals_reference_is_current(home):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    generated = re.split(r"^<!-- scripts/update-docs .*\n\n", manual, flags=re.MULTILINE)[1]
    assert generated == Commands(home)("reference"), "run scripts/update-docs"


def test_each_command_has_help_whose_examples_use_flags_that_it_takes(home):
    reprise = Commands(home)
    names = re.findall(
        r"^  reprise ((?:doc |cache |chats |tenant |model )?[a-z]+) .*  [A-Z]",
        reprise("--help"),
        re.MULTILINE,
    )
    assert {"ask", "serve", "doc sync"} < set(names)
    for name in names:
        words = name.split()
        assert re.fullmatch(r"reprise \d+\.\d+\.\d+\n", reprise(*words, "--version"))
        help = reprise(*words, "--help")
        assert help == reprise("help", *words)
        examples = re.findall(rf"reprise {name}\b[^|)#\n]*", help.split("Examples:")[1].split("\n\n")[0])
        assert examples
        for example in examples:
            assert reprise(*shlex.split(example)[1:], "--help") == help


def test_the_usual_help_is_short_and_the_full_one_is_complete(home):
    usual, full = (Commands(home)("doc", "add", flag) for flag in ("--help", "--help-all"))
    assert all(f" {flag} " in usual for flag in ("--id", "--url", "--hf-repo", "--store"))
    assert ("--rope-scale" in usual, "--rope-scale" in full, "--port" in full) == (False, True, False)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_tab_key_completes_commands_flags_and_files(home, tmp_path, shell):
    (tmp_path / "my model.gguf").touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "notebook").mkdir()
    script = tmp_path / "script"
    script.write_text(Commands(home)("completion", shell))
    lines = {
        "reprise ser": "serve",
        "reprise doc sy": "sync",
        "reprise doc sync --dele": "--delete",
        "reprise doc sync note": "notebook",
        "reprise ask -hff x --mirostat-e": "--mirostat-ent",
        "reprise serve -m my": "my model.gguf",
        "reprise doc add notes": "notes.txt",
        "reprise completion z": "zsh",
    }
    if shell == "fish":
        for line, word in lines.items():
            offered = subprocess.run(
                [SHELLS / "fish", "--no-config", "-c", f"source script; complete -C '{line}'"],
                cwd=tmp_path,
                env=home.env | {"PATH": f"{BINARY.parent}:{home.env['PATH']}"},
                capture_output=True,
                text=True,
                timeout=TIMEOUT_S,
            )
            assert [row.split("\t")[0].rstrip("/") for row in offered.stdout.splitlines()] == [word], offered
        return

    program, flag = ("bash", "--norc") if shell == "bash" else (SHELLS / "zsh", "-f")
    start = "autoload compinit; compinit -D -u; " if shell == "zsh" else ""
    with Terminal(home, flag, program=program, shown=True, cwd=tmp_path) as terminal:
        terminal.type(
            start + 'source ./script; reprise() { echo "last: <${@: -1}>"; }; reprise ready' + ENTER
        )
        terminal.expect("last: <ready>")
        for line, word in lines.items():
            terminal.type(f"{line}\t{ENTER}")
            assert terminal.expect(r"last: <(.*?)/?>")[1] == word
