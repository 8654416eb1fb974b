"""Real clients, set up as docs/clients.md says. Run them through scripts/test-clients."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from agents import CLIENTS
from harness import Home, Server

MODEL = ("-hf", "HuggingFaceTB/SmolLM2-135M-Instruct", "--offline", "-c", 16384, "-n", 12, "--temp", 0)
DOCUMENT = Path(__file__).parents[2] / "CONTRIBUTING.md"


def aider(url: str, home: Path) -> list:
    limits = {"max_input_tokens": 16384, "litellm_provider": "openai", "mode": "chat"}
    (home / "models.json").write_text(json.dumps({"openai/local": limits}))
    return [
        CLIENTS / "aider/bin/aider", "--model", "openai/local", "--openai-api-base", f"{url}/v1",
        "--model-metadata-file", home / "models.json", "--no-analytics", "--no-check-update",
        "--no-gitignore", "--no-show-release-notes", "--no-show-model-warnings", "-m", "Say hi",
    ]  # fmt: skip


def llm(url: str, home: Path) -> list:
    folder = home / ".config/io.datasette.llm"
    folder.mkdir(parents=True)
    models = [{"model_id": "local", "model_name": "local", "api_base": f"{url}/v1"}]
    (folder / "extra-openai-models.yaml").write_text(json.dumps(models))
    return [CLIENTS / "llm/bin/llm", "-m", "local", "-f", DOCUMENT, "What is this about?"]


def langchain(url: str, _home: Path) -> list:
    program = """
import pathlib, sys
from langchain_openai import ChatOpenAI

messages = [("system", pathlib.Path(sys.argv[2]).read_text()), ("user", "What is this about?")]
reply = ChatOpenAI(base_url=sys.argv[1], model="local").invoke(messages)
assert "cache_read" in reply.usage_metadata["input_token_details"]
print(reply.content)
"""
    return [CLIENTS / "langchain/bin/python", "-c", program, f"{url}/v1", DOCUMENT]


@pytest.mark.parametrize("client", [aider, llm, langchain])
def test_a_turn_is_reused_after_a_restart(client, tmp_path):
    project = tmp_path / "project"
    subprocess.run([CLIENTS / "bin/git", "init", "--quiet", project], check=True)
    server_home, home = Home(tmp_path / "server"), tmp_path / "client"
    cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))}
    settings = {
        "HOME": str(home),
        "PATH": f"{CLIENTS / 'bin'}:{os.defpath}",
        "OPENAI_API_KEY": "unused",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "BROWSER": "/bin/true",
    }
    reuse = []
    for turn in range(2):
        home.mkdir()
        server = Server(server_home, *MODEL, env=cache)
        try:
            result = subprocess.run(
                client(server.url, home), cwd=project, env=settings, stdin=subprocess.DEVNULL,
                capture_output=True, text=True, timeout=600, check=False,
            )  # fmt: skip
        finally:
            server.stop()
        home.rename(tmp_path / f"client-{turn}")
        assert result.returncode == 0, result.stderr + server.log
        assert result.stdout.strip()
        [(cached, length)] = re.findall(r"\[prefix\] cached=(\d+) of (\d+)", server.log)
        reuse.append(int(cached) / int(length))
    print(f"\n{client.__name__}: reused {cached} of {length} tokens after the restart")
    assert reuse[0] == 0
    assert reuse[1] >= 0.95
