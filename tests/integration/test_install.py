"""The installed program, the conda recipe and the systemd unit."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import harness
import pytest
from commands import Commands
from harness import TIMEOUT_S, bits, cached, user
from office_files import PICTURE, at, drawn_pdf, epub
from tiny_models import words

ROOT = Path(__file__).resolve().parents[2]
UNIT = ROOT / "deploy/reprise.service"


def install(prefix: Path) -> subprocess.CompletedProcess:
    # The packages are those of the build, so the package manager has them already.
    env = os.environ | {"MAMBA_OFFLINE": "true", "CONDA_OFFLINE": "true"}
    return subprocess.run(
        [ROOT / "scripts/install", prefix], env=env, capture_output=True, text=True, timeout=900
    )


@pytest.fixture(scope="module")
def prefix(tmp_path_factory) -> Path:
    origin = ROOT / "build/env/run/.made-from"
    if "REPRISE_BINARY" in os.environ or not origin.exists() or not origin.read_text().startswith(f"{ROOT}/"):
        pytest.skip("the program under test was not built by this checkout's scripts")
    prefix = tmp_path_factory.mktemp("prefix")
    result = install(prefix)
    assert result.returncode == 0, result.stderr
    return prefix


def test_the_installed_program_loads_nothing_of_the_clone_and_gives_the_same_bits(
    prefix, home, model_file, serve, serve_cold, tmp_path, monkeypatch
):
    text = words(200) + "\n"
    expected = bits(serve_cold().chat([user("ban?")], document=[{"text": text}]))
    Commands(home, "-m", model_file())("doc", "add", "--id", "d", "-", input=text)

    monkeypatch.setattr(harness, "BINARY", prefix / "bin/reprise")
    monkeypatch.chdir(tmp_path)
    server = serve()
    reply = server.chat([user("ban?")], document="d")
    assert (cached(reply) > 200, bits(reply)) == (True, expected)
    loaded = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert f"{prefix}/lib/reprise/lib/reprise/libllama.so" in loaded
    assert str(ROOT) not in loaded
    assert "libmkl" not in loaded
    assert json.loads(Commands(home)("doc", "ls", "--json", "--url", server.url))["data"][0]["cached"]


def test_the_installed_program_has_its_converters_and_their_data(prefix, home, tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "BINARY", prefix / "bin/reprise")
    home.env["PATH"] = str(tmp_path)
    for file, text in [
        (drawn_pdf(f"BT /J 12 Tf 72 720 Td <{'会議'.encode('utf-16-be').hex()}> Tj ET"), "会議"),
        (drawn_pdf(PICTURE + at(9, 9, "Stamp")), "Stamp\n\n[Page 1 holds a picture that was not read.]"),
        (epub("<p>A book</p>"), "A book"),
    ]:
        (tmp_path / "file").write_bytes(file)
        assert home.run("doc", "add", "--id", "d", tmp_path / "file").returncode == 0
        assert Commands(home)("doc", "show", "d") == text + "\n"


def test_no_installed_library_or_link_leads_back_to_the_clone(prefix):
    files = [path for path in prefix.rglob("*") if path.is_symlink() or ".so" in path.name]
    assert prefix / "share/zsh/site-functions/_reprise" in files
    # A header's name is only the text of its assertions.
    in_the_clone = re.compile(re.escape(f"{ROOT}/build/env/".encode()) + b"(?!run/include/)")
    for path in files:
        assert path.resolve(strict=True).is_relative_to(prefix)
        assert path.is_dir() or not in_the_clone.search(path.read_bytes()), path


def test_a_folder_that_the_script_did_not_make_is_left_alone(tmp_path):
    (tmp_path / "lib/reprise").mkdir(parents=True)
    (tmp_path / "lib/reprise/mine").touch()
    assert install(tmp_path).returncode == 2
    assert (tmp_path / "lib/reprise/mine").exists()


def test_the_recipe_has_the_builds_version_and_packages(home):
    recipe = (ROOT / "packaging/recipe.yaml").read_text()
    assert f"  version: {Commands(home)('--version').split()[1]}\n" in recipe
    packages = re.findall(r"^  - (\S+[>=]\S+)", (ROOT / "environment.yml").read_text(), re.MULTILINE)
    listed = {re.sub("[ =]", "", line) for line in re.findall(r"^    - (.*)", recipe, re.MULTILINE)}
    assert [package for package in packages if package.replace("=", "") not in listed] == ["ccache>=4.8,<5"]


def test_the_units_command_serves_from_its_state_folder(serve, model_file, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    _, command, *flags = shlex.split(unit["Service"]["ExecStart"].replace("%S", str(tmp_path)))
    assert command == "serve"
    serve(*flags, model=None, env={"LLAMA_ARG_MODEL": str(model_file())}).put("d", "A text.")
    assert (tmp_path / unit["Service"]["StateDirectory"] / "documents.db").exists()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace("/usr/local/bin/reprise", str(harness.BINARY)))
    result = subprocess.run(
        ["systemd-analyze", "verify", copy], capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert result.returncode == 0, result.stderr
    assert UNIT.name not in result.stderr
