import functools
import itertools
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("commands", "harness", "routers", "terminal")

import harness  # noqa: E402
import tiny_models  # noqa: E402
import tiny_projectors  # noqa: E402
from commands import Commands  # noqa: E402
from harness import Home, Server  # noqa: E402


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """Gives the file of a tiny model, by its name in KINDS or by a Kind. Each is written once."""
    written: dict[str, Path] = {}

    def find(kind: str | tiny_models.Kind = "llama") -> Path:
        kind = tiny_models.KINDS[kind] if isinstance(kind, str) else kind
        if repr(kind) not in written:
            written[repr(kind)] = tiny_models.write(tmp_path_factory.mktemp("model") / "tiny.gguf", kind)
        return written[repr(kind)]

    return find


@pytest.fixture(params=tiny_models.KINDS)
def kind(request) -> str:
    """Runs a test on every kind of model."""
    return request.param


@pytest.fixture(params=tiny_models.CHECKPOINTED)
def checkpointed(request) -> str:
    """Runs a test on every kind of model that resumes only from checkpoints."""
    return request.param


@pytest.fixture(params=["llama", "gemma4", "lfm2-window", "qwen35", "granite-hybrid", "mamba2"])
def memory(request) -> str:
    """Runs a test on one model for each kind of memory."""
    return request.param


@pytest.fixture
def home(tmp_path) -> Home:
    return Home(tmp_path / "home")


@pytest.fixture
def serve(home, model_file):
    """Starts servers in the test's home, and checks at the end that each stops well.

    `model` is what `model_file` takes, or a path, or None if the arguments name the model.
    """
    servers: list[Server] = []

    def start(*args, model="llama", **options) -> Server:
        if model is not None:
            args = ("-m", model if isinstance(model, Path) else model_file(model), *args)
        servers.append(Server(home, *args, **options))
        return servers[-1]

    yield start
    try:
        for server in servers:
            if server.process.returncode is None:
                server.stop()
    finally:
        for server in servers:
            server.kill()
            print(server.log)


@pytest.fixture
def server(serve) -> Server:
    return serve()


@pytest.fixture(params=["local", "remote"])
def reprise(request, home, model_file, serve) -> Commands:
    """Runs a test's commands with a model of their own, and again on a server with a store of its own."""
    if request.param == "local":
        return Commands(home, "-m", model_file())
    return Commands(
        home, "--url", serve("--store", home.path / "server", "--api-key", "k").url, "--api-key", "k"
    )


@pytest.fixture
def serve_cold(serve, tmp_path):
    """Starts servers that keep no state at all, to say what the right answer is."""
    stores = (tmp_path / f"cold-{number}" for number in itertools.count())
    return lambda *args, **options: serve(
        "--store", next(stores), "--cache-ram", 0, "--cache-disk", 0, *args, **options
    )


@pytest.fixture
def join(serve, tmp_path):
    """Starts servers on a remote, each with a store of its own."""
    stores = (tmp_path / f"store-{number}" for number in itertools.count())

    def start(remote, *args, url=None, env=None, **options):
        flags = ("--store", next(stores), "--cache-remote", url or remote.url, "--no-idle-reads", "-t", 1)
        return serve(*flags, *args, env=remote.env | (env or {}), **options)

    return start


@pytest.fixture
def vulkan(vulkan_env, monkeypatch) -> dict[str, str]:
    """Mesa compiles each shader when it is first used, and a request may wait minutes for that."""
    monkeypatch.setattr(harness, "TIMEOUT_S", 600)
    return vulkan_env


@pytest.fixture(scope="session")
def vulkan_env(tmp_path_factory) -> dict[str, str]:
    """The environment in which Mesa's driver for the CPU is a GPU. llama.cpp uses it only if it is named."""
    shaders = tmp_path_factory.getbasetemp().parent / "shaders"  # Compiling them takes most of the time.
    env = {"GGML_VK_VISIBLE_DEVICES": "0", "MESA_SHADER_CACHE_DIR": str(shaders)}
    home = Home(tmp_path_factory.mktemp("vulkan") / "home")
    if "Vulkan0" not in home.run("serve", "--list-devices", env=env).stdout:
        pytest.skip("no Vulkan device: install mesa-vulkan-drivers")
    return env


@pytest.fixture(scope="session")
def projector_file(tmp_path_factory):
    """Gives the file of a tiny projector, by its name in VISIONS."""
    return functools.cache(
        lambda vision, seed=0: tiny_projectors.write(
            tmp_path_factory.mktemp("projector") / "mmproj.gguf", tiny_projectors.VISIONS[vision], seed
        )
    )


@pytest.fixture
def serve_vision(serve, projector_file):
    """Starts servers with a projector and its model."""

    def start(*args, vision="gemma3", seed=0, env=None) -> Server:
        model = tiny_projectors.VISIONS[vision].model
        # llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine.
        env = {"LLAMA_ARG_THREADS": "1"} | (env or {})
        return serve("--mmproj", projector_file(vision, seed), "--metrics", *args, model=model, env=env)

    return start


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        # The browser's own services get no further than a name's look-up.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a server's page. In the end, none may have thrown, broken its policy or asked anything else."""
    faults = []

    def start(server, view: str = "", **options):
        page = browser.new_page(**options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on(
            "request",
            lambda request: (
                request.url.startswith((server.url, "data:", "blob:")) or faults.append(request.url)
            ),
        )
        page.goto(server.url + view)
        return page

    yield start
    for context in browser.contexts:
        context.close()
    assert faults == []
