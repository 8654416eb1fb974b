"""The README's examples, run as they are written in an empty home folder."""

import os
import re
import signal
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import mock_hub
from harness import BINARY, TIMEOUT_S
from tiny_models import KINDS

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()

# These have tests of their own, or are the tests.
ELSEWHERE = ("scripts/install", "scripts/test")


def test_the_examples_run_in_order(home, model_file, monkeypatch, tmp_path):
    monkeypatch.setattr(mock_hub, "REPOSITORY", re.search(r"-hf (\S+)", README)[1])
    clone = tmp_path / "clone"
    (clone / "scripts").mkdir(parents=True)
    for link, target in {"docs": ROOT / "docs", "scripts/run": BINARY, "scripts/reprise": BINARY}.items():
        (clone / link).symlink_to(target)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", README, re.MULTILINE | re.DOTALL))
    script = ["set -e", "trap 'kill $(jobs -p); wait' EXIT"]
    for line in blocks.replace("\\\n", "").replace(":8080", f":{port}").splitlines():
        command = line.split("  #")[0]
        if " serve" in command:  # In another terminal, that is.
            command += f" & until curl localhost:{port}/health &>/dev/null; do kill -0 $!; sleep 0.05; done"
        script += [] if command.startswith(ELSEWHERE) else [command]
    (clone / ".curlrc").write_text("fail\nsilent\nshow-error\n")

    hub = mock_hub.MockHub()
    # A tiny model has a token for each letter, and never runs out of things to say.
    hub.files = {"tiny-Q4_K_M.gguf": model_file(replace(KINDS["llama"], context=32768)).read_bytes()}
    env = {"HF_ENDPOINT": hub.url, "LLAMA_ARG_PORT": str(port), "LLAMA_ARG_N_PREDICT": "4"}
    env |= {"CURL_HOME": str(clone), "PATH": f"{clone}/scripts:{home.env['PATH']}"}
    with subprocess.Popen(
        ["bash", "-c", "\n".join(script)],
        cwd=clone,
        env=home.env | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as shell:
        try:
            output, _ = shell.communicate(timeout=2 * TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
        finally:
            hub.close()
    assert shell.returncode == 0, output
    first, second, *_ = (int(count) for count in re.findall(r"Reused (\d+) of", output))
    assert (first, second > 1000) == (0, True)
    assert int(re.findall(r'"cache_n":(\d+)', output)[-1]) > 1000


def test_each_link_leads_to_a_file_and_its_heading():
    def anchors(page: Path) -> set[str]:
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
