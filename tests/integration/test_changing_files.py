"""A server answers as the model that it loaded, or says why it cannot, whatever is done to the files."""

import fcntl
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_checkpoints
import tiny_encoders
import tiny_models
from harness import PROBE, bits, cached, computed, error_of, only_error, user, wait_until
from tiny_adapters import write_control_vector, write_lora
from tiny_models import KINDS, Weights, words
from tiny_projectors import VISIONS, picture, showing

TEXT = words(100)
EXACT = ("--kernels", "exact")
# Its rounding depends on the batch, and a larger one would be sized by measured time.
LIBRARY = ("--kernels", "library", "-t", 1, "-ub", 32, "--prefix-grid", 0)
ENGINES = pytest.mark.parametrize("engine", [EXACT, LIBRARY], ids=["exact", "library"])
SLEEPY = ("--sleep-idle-seconds", 1)
SLEEPS = pytest.mark.parametrize("sleep", [SLEEPY, (*SLEEPY, "--cache-disk", 0)], ids=["deep", "light"])


@pytest.fixture(scope="module")
def first(model_file) -> Path:
    return model_file()


@pytest.fixture(scope="module")
def second(tmp_path_factory) -> Path:
    """A model of the same size, with other weights."""
    return tiny_models.write(tmp_path_factory.mktemp("second") / "second.gguf", KINDS["llama"], seed=1)


@pytest.fixture
def model(first, tmp_path) -> Path:
    """A copy of the first, to be served and changed."""
    return Path(shutil.copy(first, tmp_path / "model.gguf"))


def move_over(path: Path, source: Path) -> None:
    Path(shutil.copy(source, path.with_suffix(".new"))).rename(path)


def copy_over(path: Path, source: Path) -> None:
    """In place and with the old times, so that only the inode's own time of change tells."""
    before = path.stat()
    shutil.copyfile(source, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def fresh(server, prompt=TEXT, **fields) -> list:
    return bits(server.complete(prompt, cache_prompt=False, **fields))


def assert_refuses(server, status: int, path: Path) -> None:
    response = server.request("POST", "/completion", json=PROBE | {"prompt": words(100, seed=9)})
    assert f"{path} has changed" in error_of(response, status)["message"]


def wait_for_sleep(server) -> None:
    sleeps = server.log.count("asleep")
    wait_until(lambda: server.log.count("asleep") > sleeps, "the model sleeps")


@contextmanager
def repeating(action):
    """Calls `action` again and again on a thread, with pauses in which the file is at rest."""
    done = threading.Event()

    def loop():
        while not done.wait(0.1):
            action()

    with ThreadPoolExecutor(1) as pool:
        looping = pool.submit(loop)
        try:
            yield
        finally:
            done.set()
        looping.result()


@contextmanager
def during_start_up(folder: Path, action):
    """Gives flags that hold start-up between loading the model and running it, and calls `action` there."""
    gate = write_control_vector(folder / "gate.gguf", layers=[1])

    def wait_and_act(file):
        with file:
            wait_until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the file is wanted")
            action()

    # Whoever opens a leased file waits until it is closed here.
    file = gate.open("rb")
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(wait_and_act, file)
        yield "--control-vector", gate
        acting.result()


@pytest.mark.parametrize("flags", [EXACT, LIBRARY, (*LIBRARY, "--cache-disk", 0)])
def test_changes_that_leave_the_open_file_its_bytes_change_nothing(serve, model, first, second, flags):
    server = serve(*flags, model=model)
    right = fresh(server)
    for change in (
        model.touch,
        lambda: model.chmod(0o600),
        lambda: shutil.copyfile(first, model),
        lambda: move_over(model, second),
        model.unlink,
    ):
        change()
        assert fresh(server) == right


def test_a_slot_is_saved_as_the_model_that_was_loaded(serve, serve_cold, model, first, second, tmp_path):
    slots = ("--slot-save-path", tmp_path / "slots")
    server = serve(*slots, "--cache-disk", 0, model=model)
    right = bits(server.complete(TEXT))
    copy_over(model, second)
    server.post("/slots/0?action=save", filename="saved")

    replaced = serve(*slots, model=model)
    refusal = replaced.request("POST", "/slots/0?action=restore", json={"filename": "saved"})
    assert "other weights" in error_of(refusal, 400)["message"]
    assert bits(replaced.complete(TEXT)) == fresh(serve_cold(model=second)) != right

    same = serve(*slots, model=first)
    same.post("/slots/0?action=restore", filename="saved")
    reply = same.complete(TEXT)
    assert (computed(reply), bits(reply)) == (1, right)


@pytest.mark.parametrize("flags", [EXACT, (*LIBRARY, "--no-mmap")], ids=["exact", "library"])
def test_weights_in_memory_outlast_their_file(serve, serve_cold, model, first, second, flags):
    server = serve(*flags, model=model)
    right = fresh(server)
    copy_over(model, second)
    assert bits(server.complete(TEXT)) == right
    os.truncate(model, 0)
    assert fresh(server) == right
    server.stop()

    assert computed(serve(*flags, model=first).complete(TEXT)) == 1
    copy_over(model, second)
    reply = serve(*flags, model=model).complete(TEXT)
    assert (cached(reply), bits(reply)) == (0, bits(serve_cold(*flags, model=second).complete(TEXT)))


@pytest.mark.parametrize("kind", [*KINDS, replace(KINDS["llama"], weights=Weights.Q5_1)])
def test_the_exact_engine_reads_no_weight_from_the_file_once_it_runs(serve_cold, model_file, tmp_path, kind):
    model = Path(shutil.copy(model_file(kind), tmp_path))
    server = serve_cold("-t", 1, model=model)
    os.truncate(model, 0)
    assert fresh(server) == fresh(serve_cold("-t", 1, model=kind))


def test_mapped_weights_are_refused_until_their_bytes_are_back(serve, home, model, first, second):
    server = serve(*LIBRARY, model=model)
    right = fresh(server)
    for damage in (lambda: copy_over(model, second), lambda: os.truncate(model, 4096)):
        damage()
        assert_refuses(server, 500, model)
        copy_over(model, first)
        assert fresh(server) == right
    server.stop()
    assert home.records() == []


def test_a_touch_does_not_disturb_a_running_batch(serve, model):
    server = serve(*LIBRARY, "--cache-disk", 0, model=model)
    prompt = words(1000)
    right = fresh(server, prompt)
    with repeating(model.touch):
        for _ in range(5):
            assert fresh(server, prompt) == right


def test_a_file_that_is_rewritten_during_a_batch_gives_no_wrong_answer(serve, model, first, second):
    server = serve(*LIBRARY, model=model)
    prompt = words(1000)
    right = fresh(server, prompt)

    def there_and_back():
        shutil.copyfile(second, model)
        shutil.copyfile(first, model)

    def is_refused() -> bool:
        response = server.request(
            "POST", "/completion", json=PROBE | {"prompt": prompt, "cache_prompt": False}
        )
        assert bits(response.json()) == right if response.ok else str(model) in response.text
        return not response.ok

    with repeating(there_and_back):
        for _ in range(5):
            wait_until(is_refused, "a write meets a batch")
    assert fresh(server, prompt) == right


@ENGINES
def test_embeddings_are_of_the_model_that_was_loaded(serve, tmp_path, engine):
    model = tiny_encoders.write(tmp_path / "encoder.gguf", tiny_encoders.NOMIC)
    content = model.read_bytes()
    server = serve("--embeddings", *engine, model=model)

    def embed():
        return server.request("POST", "/v1/embeddings", json={"input": TEXT})

    right = embed().json()["data"]
    model.write_bytes(b"")
    if engine == EXACT:
        assert embed().json()["data"] == right
    else:
        assert f"{model} has changed" in embed().json()["error"]["message"]
    model.write_bytes(content)
    assert embed().json()["data"] == right


@ENGINES
@pytest.mark.parametrize("change", [move_over, copy_over])
def test_a_change_during_start_up_mixes_no_models(serve, serve_cold, model, first, second, engine, change):
    with during_start_up(model.parent, lambda: change(model, second)) as flags:
        server = serve(*engine, *flags, model=model)
    loaded, other = (first, second) if change is move_over else (second, first)
    assert bits(server.complete(TEXT)) == bits(serve_cold(*engine, *flags, model=loaded).complete(TEXT))
    server.stop()
    assert computed(serve(*engine, *flags, model=loaded).complete(TEXT)) == 1
    assert cached(serve(*engine, *flags, model=other).complete(TEXT)) == 0


def test_ask_reports_a_file_that_is_cut_during_start_up(home, model):
    notes = model.with_name("notes.txt")
    notes.write_text(TEXT)
    with during_start_up(model.parent, lambda: os.truncate(model, model.stat().st_size // 2)) as flags:
        result = home.run("ask", "-m", model, *flags, notes, "ban?")
    assert "cut short" in only_error(result, 2)


@SLEEPS
def test_a_model_wakes_as_itself_or_not_at_all(serve, model, first, second, sleep):
    server = serve(*sleep, model=model)
    right = fresh(server)
    wait_for_sleep(server)
    for damage in (lambda: copy_over(model, second), lambda: os.truncate(model, 0)):
        damage()
        assert_refuses(server, 503, model)
    copy_over(model, first)
    assert fresh(server) == right

    wait_for_sleep(server)
    move_over(model, second)
    assert fresh(server) == right


@SLEEPS
def test_a_model_that_could_not_be_loaded_again_stays_in_memory(serve, model, second, sleep):
    server = serve(*sleep, model=model)
    right = fresh(server)
    copy_over(model, second)
    wait_for_sleep(server)
    assert "stays in memory" in server.log
    assert fresh(server) == right


def test_every_part_of_a_split_model_is_held(serve, tmp_path):
    def write(name: str, seed: int) -> list[Path]:
        (tmp_path / name).mkdir()
        tiny_models.write(tmp_path / name / "split.gguf", KINDS["llama"], seed, tensors_per_file=8)
        return sorted((tmp_path / name).iterdir())

    parts, others = write("served", 0), write("other", 1)
    server = serve(*SLEEPY, model=parts[0])
    right = fresh(server)
    wait_for_sleep(server)
    move_over(parts[1], others[1])
    assert fresh(server) == right
    wait_for_sleep(server)
    copy_over(parts[2], others[2])
    assert_refuses(server, 503, parts[2])


def test_waking_does_not_import_a_checkpoint_again(serve, tmp_path):
    folder = tiny_checkpoints.write(tmp_path / "tiny", tiny_checkpoints.files())
    server = serve(*SLEEPY, model=folder)
    right = bits(server.chat([user("a b c")], cache_prompt=False))
    wait_for_sleep(server)
    tiny_checkpoints.write(folder, tiny_checkpoints.files(tiny_checkpoints.tensors(seed=1)))
    assert bits(serve(model=folder).chat([user("a b c")])) != right
    assert bits(server.chat([user("a b c")], cache_prompt=False)) == right


@pytest.mark.parametrize("flag", ["-md", "--lora", "--control-vector", "--mmproj"])
def test_the_files_that_go_with_a_model_are_held_too(serve, first, second, projector_file, tmp_path, flag):
    def write(seed: int) -> Path:
        path = tmp_path / f"{seed}.gguf"
        match flag:
            case "-md":
                return Path(shutil.copy((first, second)[seed], path))
            case "--lora":
                return write_lora(path, first, seed)
            case "--control-vector":
                return write_control_vector(path, layers=[1], seed=seed)
        return Path(shutil.copy(projector_file("gemma3", seed), path))

    def observe() -> tuple:
        prompt = showing(TEXT, picture(1), " ban") if flag == "--mmproj" else TEXT
        reply = server.complete(prompt, cache_prompt=False, n_predict=16)
        return bits(reply), reply["timings"].get("draft_n_accepted")

    path, other = write(0), write(1)
    original = tmp_path / "same-inode"
    original.hardlink_to(path)
    server = serve(
        *SLEEPY, "-t", 1, flag, path, model=VISIONS["gemma3"].model if flag == "--mmproj" else first
    )
    right = observe()
    wait_for_sleep(server)
    move_over(path, other)
    assert observe() == right
    wait_for_sleep(server)
    copy_over(original, other)
    assert_refuses(server, 503, path)
