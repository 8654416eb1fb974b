"""Claude Code and Codex in a loop of tool calls. Run these through scripts/test-clients."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import pytest
import scripted_model
import tiny_projectors
from agents import CLIENTS, CONTEXT, Call, ClaudeCode, Codex, CodexWritingCode
from chat_apis import TOOL_CHAT, TOOL_TEMPLATE, call_text, shared_template
from harness import Home, Server, wait_until
from recorder import Exchange, Recorder
from sharing import common_tokens, usage
from tiny_layers import Builder
from tiny_models import Chat, Kind, words

AGENTS = {
    "claude": ClaudeCode(),
    "codex": Codex("local"),
    "codex-search": Codex("gpt-5.5"),
    "codex-code": CodexWritingCode("gpt-6.2-sol"),
}


# Like the templates of recent models, it keeps the reasoning of earlier turns when it is asked to.
HERMES = Chat(
    TOOL_TEMPLATE.replace("> ns.asked", "> (-1 if preserve_thinking else ns.asked)"), TOOL_CHAT.markers
)


def hermes_call(call: Call) -> str:
    return call_text(call[0], json.dumps(call[1]))


def qwen_call(call: Call) -> str:
    parameters = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in call[1].items())
    return f"<tool_call>\n<function={call[0]}>\n{parameters}</function>\n</tool_call>"


def write_project(project: Path) -> None:
    """Each text is over 5% of a prompt, so that one which is read again fails the test."""
    subprocess.run([CLIENTS / "bin/git", "init", "--quiet", project], check=True)
    texts = {"first": words(900, 1) + " CueFind", "long": words(900, 2), "last": words(900, 3) + " CueEnd"}
    for name, text in texts.items():
        (project / f"{name}.txt").write_text(text + "\n")
    (project / "pictures").mkdir()
    (project / "pictures/CueRead.png").write_bytes(tiny_projectors.picture())


def saying(text: str) -> list[str]:
    return ["Let me see.\n", "</think>", "\n\n" + text]


def script(agent, project: Path, spell) -> dict[str, list[str]]:
    """The model takes a step only if its prompt has that step's cue, which the step before has fetched."""

    def calling(first: Call, *others: Call) -> list[str]:
        """A token each, so that the grammar can stop the others for a client that takes one at a time."""
        return saying(spell(first)) + ["\n" + spell(call) for call in others]

    return {
        "CueStart": calling(agent.shell("cat first.txt")),
        "CueFind": calling(agent.find_tides() or agent.tides()),
        "CueCall": calling(agent.tides()),
        "CueView": calling(agent.view(project / "pictures/CueRead.png")),
        # Again and again, until the client compacts.
        "CueRead": calling(agent.shell("cat long.txt"), agent.shell("cat ./long.txt")),
        agent.compaction_words: saying("<summary>CueResume</summary>"),
        "CueResume": calling(agent.shell("cat last.txt")),
        "CueEnd": saying("All is read."),
    }


def write_projector(path: Path, model: Path) -> Path:
    """Its rows are all zero, so a picture takes tokens but gives the model no cue."""
    width = gguf.GGUFReader(model).fields["llama.embedding_length"].contents()

    def tensors(build: Builder) -> None:
        build.vector("v.class_embd", tiny_projectors.WIDTH)
        tiny_projectors.tower(build, 8 * 8 + 1)
        build.matrix("mm.0", width, tiny_projectors.WIDTH, bias=True)
        build.matrix("mm.2", width, width, gain=0)
        build.vector("mm.2.bias", width, spread=0)

    kind = tiny_projectors.seeing(Kind("llama", None, width=width))
    return tiny_projectors.write(path, tiny_projectors.Vision(kind, "mlp", tensors))


def asks_for_summary(agent, body: dict) -> bool:
    return agent.compaction_words in json.dumps(body)


def has_picture(exchange: Exchange) -> bool:
    return "iVBORw0KGg" in json.dumps(exchange.body)  # How a PNG file starts, in base64.


@pytest.mark.parametrize("model", ["hermes", "qwen3.5-vision"])
@pytest.mark.parametrize("name", AGENTS)
def test_no_request_of_a_loop_fails_or_is_read_twice(name, model, tmp_path):
    agent, project, file = AGENTS[name], tmp_path / "project", tmp_path / "model.gguf"
    write_project(project)
    flags = ["-m", file, "-c", CONTEXT, "--reasoning", "on", "--metrics"]
    if model == "hermes":
        scripted_model.write(file, cued=script(agent, project, hermes_call), chat=HERMES)
    else:
        chat = Chat(shared_template("Qwen3.5-4B").read_text(), TOOL_CHAT.markers)
        scripted_model.write(file, cued=script(agent, project, qwen_call), chat=chat)
        flags += ["--mmproj", write_projector(tmp_path / "mmproj.gguf", file)]
    description = "Gives the tides of a harbour." + (" CueCall" if agent.find_tides() else "")
    almanac = [
        sys.executable,
        str(Path(__file__).with_name("almanac.py")),
        description,
        words(900, 4) + " CueView",
    ]

    home = Home(tmp_path / "server")
    servers, encodes = [Server(home, *flags)], []

    def restart_after_the_picture(_: Exchange) -> str:
        if len(servers) == 1 and any(map(has_picture, recorder.exchanges[:-1])):
            encodes.append(tiny_projectors.encodes(servers[0]))
            servers[0].stop()
            servers.append(Server(home, *flags))
        return servers[-1].url

    try:
        with Recorder(restart_after_the_picture) as recorder:
            output = agent.run(recorder.url, tmp_path / "client", project, "CueStart", almanac)
        recorder.save(tmp_path / "traffic")
        exchanges = recorder.exchanges
        assert [each.reply[-600:] for each in exchanges if each.has_failed()] == []
        assert output.strip() == "All is read."
        assert encodes == [int("--mmproj" in flags)], "the server has had the picture, and was restarted"
        bodies = [each.body for each in exchanges]
        shared = [
            max((common_tokens(servers[1], earlier, body) for earlier in bodies[:place]), default=0)
            for place, body in enumerate(bodies)
        ]
    finally:
        servers[-1].stop()

    print(f"\n{name} on {model}\n  prompt   shared   reused")
    for body, common, (reused, length) in zip(bodies, shared, map(usage, exchanges), strict=True):
        print(f"{length:8} {common:8} {reused:8}  {'(compaction)' if asks_for_summary(agent, body) else ''}")
    assert usage(exchanges[0])[0] == 0
    # Codex leaves its tools out when it asks for a summary.
    assert all(
        common or asks_for_summary(agent, body) for body, common in zip(bodies[1:], shared[1:], strict=True)
    )
    assert all(usage(each)[0] >= 0.95 * common for each, common in zip(exchanges, shared, strict=True))


def test_claude_code_resumes_a_prefill_that_it_gave_up_on(tmp_path):
    """The server is frozen during the prefill, until the client sends its request again."""
    model = scripted_model.write(tmp_path / "model.gguf", saying("Hello."), chat=TOOL_CHAT)
    server = Server(Home(tmp_path / "server"), "-m", model, "-c", CONTEXT, "-t", 1)
    pages = 100  # Of 64 tokens, and a file each.
    shortest = {"CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": "10000"}

    try:
        with Recorder(lambda _: server.url) as recorder, ThreadPoolExecutor() as pool:
            output = pool.submit(ClaudeCode().run, recorder.url, tmp_path, tmp_path, "Hi", [], **shortest)
            wait_until(lambda: len(server.home.records()) > pages, "the prefill is under way")
            wait_until(lambda: b"message_start" in recorder.exchanges[0].reply, "the stream has begun")
            server.process.send_signal(signal.SIGSTOP)
            try:
                wait_until(lambda: len(recorder.exchanges) > 1, "the client has sent its request again")
            finally:
                server.process.send_signal(signal.SIGCONT)
            assert output.result().strip() == "Hello."
    finally:
        server.stop()
    first, retry = recorder.exchanges
    reused, length = usage(retry)
    print(f"\nclaude's retry reused {reused} of {length} tokens")
    assert first.was_abandoned
    assert b"message_stop" not in first.reply
    assert 64 * pages <= reused < length - 1
