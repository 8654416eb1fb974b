"""Coding agents, set up as docs/clients.md says, and how each spells the same few actions."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

CLIENTS = Path(os.environ["REPRISE_CLIENTS"])

CONTEXT = 100_000

Call = tuple[str, dict]


def installed(pattern: str) -> Path:
    [program] = CLIENTS.glob(pattern)
    return program


def run(command: list, project: Path, env: dict[str, str]) -> str:
    """The client's output. Its exit status says less than the requests that it sent."""
    result = subprocess.run(
        command, cwd=project, env={"PATH": f"{CLIENTS / 'bin'}:{os.defpath}"} | env, stdin=subprocess.DEVNULL,
        capture_output=True, text=True, timeout=900, check=False,
    )  # fmt: skip
    print(result.stderr[-2000:] if result.returncode else "", end="")
    return result.stdout


class ClaudeCode:
    compaction_words = "Your task is to create a detailed summary"

    def shell(self, command: str) -> Call:
        return "Bash", {"command": command}

    def view(self, picture: Path) -> Call:
        return "Read", {"file_path": str(picture)}

    def find_tides(self) -> Call | None:
        return "ToolSearch", {"query": "select:mcp__almanac__tides", "max_results": 1}

    def tides(self) -> Call:
        return "mcp__almanac__tides", {"harbour": "Brest"}

    def run(self, url: str, home: Path, project: Path, task: str, almanac: list[str], **env: str) -> str:
        servers = {"almanac": {"command": almanac[0], "args": almanac[1:]}} if almanac else {}
        settings = {
            "HOME": str(home),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "unused",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(CONTEXT),
            "ENABLE_TOOL_SEARCH": "true",
        }
        program = installed("claude/lib/*/site-packages/claude_agent_sdk/_bundled/claude")
        flags = ["--mcp-config", json.dumps({"mcpServers": servers}), "--allowedTools", "mcp__almanac__tides"]
        return run([program, "-p", task, *flags], project, settings | env)


@dataclass
class Codex:
    """It defers tools only for a model whose name it knows."""

    model: str
    compaction_words = "CONTEXT CHECKPOINT COMPACTION"

    def shell(self, command: str) -> Call:
        return "exec_command", {"cmd": command}

    def view(self, picture: Path) -> Call:
        return "view_image", {"path": str(picture)}

    def find_tides(self) -> Call | None:
        return None if self.model == "local" else ("tool_search", {"query": "tides"})

    def tides(self) -> Call:
        return "mcp__almanac__tides", {"harbour": "Brest"}

    def run(self, url: str, home: Path, project: Path, task: str, almanac: list[str]) -> str:
        (home / ".codex").mkdir(parents=True)
        (home / ".codex/config.toml").write_text(f"""
model = "{self.model}"
model_provider = "reprise"
model_context_window = {CONTEXT}
model_auto_compact_token_limit = {CONTEXT * 7 // 10}
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.reprise]
name = "Reprise"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"

[mcp_servers.almanac]
command = "{almanac[0]}"
args = {json.dumps(almanac[1:])}
required = true
""")
        program = installed("codex/lib/*/site-packages/codex_cli_bin/bin/codex")
        return run([program, "exec", task], project, {"HOME": str(home), "OPENAI_API_KEY": "unused"})


class CodexWritingCode(Codex):
    """For its newest models, Codex has one tool, which runs JavaScript that calls the others."""

    def shell(self, command: str) -> Call:
        return "exec", {"input": f"text((await tools.exec_command({{cmd: '{command}'}})).output)"}

    def view(self, picture: Path) -> Call:
        return "exec", {"input": f"image(await tools.view_image({{path: '{picture}'}}))"}

    def find_tides(self) -> Call | None:
        return "exec", {"input": "text(ALL_TOOLS.filter(tool => tool.name.includes('tides')))"}

    def tides(self) -> Call:
        return "exec", {"input": "text(await tools.mcp__almanac__tides({harbour: 'Brest'}))"}
