"""The exact engine packs a model's weights once into a file, and maps that. The file is only a cache."""

import contextlib
import fcntl
import json
import os
import re
import resource
import shutil
import struct
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import harness
import pytest
import tiny_encoders
import tiny_models
from commands import Commands
from harness import PROBE, Server, bits, computed, error_of, wait_until
from test_full_disk import LONG_TEXT, disk, fill  # noqa: F401
from tiny_models import KINDS, WIDE, words

TEXT = words(100)
MIB = 1 << 20
ROOMY = ("--cache-weights", 1024)  # Named, because by default a store on tmpfs keeps none.
PACKS = "packing the weights"
TO_FILE = "packing the weights into"
IN_MEMORY = "packing the weights in memory"


def packed_files(home) -> list[Path]:
    return sorted((home.store / "weights").glob("?" * 64))


def is_mapped(server, file: Path) -> bool:
    return re.search(f"{re.escape(str(file))}$", proc(server, "maps"), re.MULTILINE) is not None


def proc(server, name: str) -> str:
    return Path(f"/proc/{server.process.pid}/{name}").read_text()


def fresh(server, prompt=TEXT) -> list:
    return bits(server.complete(prompt, cache_prompt=False))


def skip_on_tmpfs(path: Path) -> None:
    if subprocess.check_output(["stat", "-f", "-c", "%T", path], text=True).strip() == "tmpfs":
        pytest.skip("the temporary folder is not on a disk")


def drop_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def overwrite(file: Path) -> None:
    """In place and with the old times, so that only the inode's own time of change tells."""
    before = file.stat()
    with file.open("r+b") as content:
        content.seek(before.st_size // 4)
        content.write(bytes(before.st_size // 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(file: Path) -> None:
    os.truncate(file, 100)


def asking(home, model: Path) -> tuple:
    notes = home.path / "notes.txt"
    notes.write_text(TEXT)
    return "ask", "-m", model, "-v", "--temp", 0, "-n", 8, notes, "ban?"


@pytest.fixture
def right(serve_cold) -> list:
    return fresh(serve_cold())


@pytest.fixture(scope="module")
def models(tmp_path_factory) -> list[Path]:
    """Three of the same size, of which two fit in 8 MiB."""
    folder = tmp_path_factory.mktemp("models")
    kind = replace(KINDS["llama"], hidden=1792)
    return [tiny_models.write(folder / f"{seed}.gguf", kind, seed=seed) for seed in range(3)]


def test_every_kind_of_model_gives_the_same_bits_from_its_file(serve, serve_cold, home, kind):
    server = serve(*ROOMY, model=kind)
    [file] = packed_files(home)
    assert is_mapped(server, file)
    assert fresh(server) == fresh(serve_cold(model=kind))


def test_a_second_launch_packs_nothing(home, model_file, tmp_path):
    skip_on_tmpfs(tmp_path)
    first, second = (home.run(*asking(home, model_file())) for _ in range(2))
    assert TO_FILE in first.stderr
    assert PACKS not in second.stderr
    assert (second.returncode, second.stdout) == (0, first.stdout)
    [file] = packed_files(home)
    assert file.stat().st_mode & 0o077 == file.parent.stat().st_mode & 0o077 == 0


def test_a_model_with_other_weights_under_the_same_name_gets_its_own_file(
    serve, serve_cold, models, tmp_path
):
    for source in models[:2]:
        server = serve(*ROOMY, model=Path(shutil.copy(source, tmp_path / "model.gguf")))
        assert fresh(server) == fresh(serve_cold(model=source))
    assert PACKS not in serve(*ROOMY, model=models[0]).log


def test_shards_drafts_and_encoders_are_packed_too(serve, serve_cold, home, models, tmp_path):
    (tmp_path / "split").mkdir()
    tiny_models.write(tmp_path / "split/model.gguf", KINDS["llama"], tensors_per_file=8)
    shard = min((tmp_path / "split").iterdir())
    server = serve(*ROOMY, "-md", models[0], model=shard)
    assert [is_mapped(server, file) for file in packed_files(home)] == [True, True]
    assert fresh(server) == fresh(serve_cold(model=shard))

    encoder = tiny_encoders.write(tmp_path / "encoder.gguf", tiny_encoders.NOMIC)
    mapped, plain = serve(*ROOMY, "--embeddings", model=encoder), serve_cold("--embeddings", model=encoder)
    assert len(packed_files(home)) == 3
    assert mapped.post("/v1/embeddings", input=TEXT) == plain.post("/v1/embeddings", input=TEXT)


@pytest.mark.parametrize("flags", [(), ("--cache-disk", 0)], ids=["deep", "light"])
def test_a_wake_packs_nothing_unless_the_file_is_gone(serve, home, right, flags):
    server = serve(*ROOMY, "--sleep-idle-seconds", 1, *flags)
    [file] = packed_files(home)
    for action in (lambda: None, file.unlink):
        wait_until(lambda: not is_mapped(server, file), "the model sleeps")
        action()
        assert fresh(server) == right
    server.stop()
    assert [PACKS in part for part in server.log.split("waking")] == [True, False, True]


def test_processes_that_start_at_once_share_one_file(serve, home):
    with ThreadPoolExecutor(3) as pool:
        servers = list(pool.map(lambda _: serve(*ROOMY, "-t", 1, model=WIDE), range(3)))
    [file] = packed_files(home)
    assert all(is_mapped(server, file) for server in servers)
    assert sum(server.log.count(PACKS) for server in servers) == 1


def test_a_launch_waits_for_a_writer_and_cleans_up_when_that_dies(home, model_file):
    folder = home.store / "weights"
    folder.mkdir(parents=True)
    (folder / "incoming").write_bytes(bytes(1000))
    writer = os.open(folder, os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_EX)
    with home.start(*asking(home, model_file()), *ROOMY) as process:
        try:
            assert any("waiting for another process" in line for line in process.stderr)
            assert packed_files(home) == []
        finally:
            os.close(writer)
        assert TO_FILE in process.stderr.read()
    assert process.returncode == 0
    assert {path.stem for path in folder.iterdir()} == {packed_files(home)[0].name}


@pytest.mark.parametrize("damage", [overwrite, truncate])
def test_a_damaged_file_is_replaced_at_launch_and_while_in_use(serve, home, right, damage):
    serve(*ROOMY).stop()
    [file] = packed_files(home)
    content = file.read_bytes()
    damage(file)
    server = serve(*ROOMY)
    assert "is damaged" in server.log
    assert (fresh(server), file.read_bytes()) == (right, content)
    damage(file)
    assert (fresh(server), file.read_bytes()) == (right, content)
    assert is_mapped(server, file)


def test_damage_that_leaves_no_trace_is_found_after_a_boot(serve, home, right):
    serve(*ROOMY).stop()
    [file] = packed_files(home)
    overwrite(file)
    status = file.stat()
    stamp = struct.pack(
        "<3Q2q", status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    file.with_suffix(".used").write_text(f"{stamp.hex()} {boot}\n")
    trusting = serve(*ROOMY, "--cache-disk", 0)
    assert PACKS not in trusting.log  # So the note was forged well.
    trusting.stop()
    file.with_suffix(".used").write_text(f"{stamp.hex()} {uuid.uuid4()}\n")
    assert fresh(serve(*ROOMY)) == right


@pytest.mark.parametrize("damage", [truncate, overwrite])
def test_damage_during_a_batch_gives_no_wrong_answer_and_no_wrong_state(serve, serve_cold, home, damage):
    server, prompt = serve(*ROOMY, "--cache-ram", 0, model=WIDE), words(400)
    right = fresh(serve_cold(model=WIDE), prompt)
    [file] = packed_files(home)
    done = threading.Event()

    def keep_damaging():
        while not done.wait(0.1):
            with contextlib.suppress(FileNotFoundError):
                damage(file)

    def is_refused() -> bool:
        salt = str(len(salts))
        salts.append(salt)
        response = server.request("POST", "/completion", json=PROBE | {"prompt": prompt, "cache_salt": salt})
        if response.ok:
            assert bits(response.json()) == right
        else:
            assert "packed weights were damaged" in error_of(response, 500)["message"]
        return not response.ok

    salts: list[str] = []
    damaging = threading.Thread(target=keep_damaging)
    damaging.start()
    try:
        wait_until(is_refused, "the damage meets a batch")
    finally:
        done.set()
        damaging.join()
    replies = [server.complete(prompt, cache_salt=salts[-1]) for _ in range(2)]
    assert [bits(reply) for reply in replies] == [right, right]
    assert computed(replies[1]) == 1


def test_the_file_may_be_deleted_or_given_other_permissions_while_in_use(serve, home, right):
    server = serve(*ROOMY)
    [file] = packed_files(home)
    for change in (lambda: file.chmod(0o400), lambda: shutil.rmtree(file.parent)):
        change()
        assert fresh(server) == right
    server.stop()
    assert server.log.count(PACKS) == 1
    assert TO_FILE in serve(*ROOMY).log


def test_a_damaged_file_that_cannot_be_replaced_gives_way_to_memory(serve, home, right):
    server = serve(*ROOMY)
    [file] = packed_files(home)
    truncate(file)
    shutil.rmtree(file.parent)
    file.parent.touch()
    assert fresh(server) == right
    wait_until(lambda: IN_MEMORY in server.log, "the log says so")


def test_the_least_recently_used_file_is_evicted_unless_it_is_in_use(serve, home, models):
    def launch(index: int, budget: int = 8) -> Server:
        return serve("--cache-weights", budget, model=models[index])

    def is_kept(index: int, budget: int = 8) -> bool:
        server = launch(index, budget)
        server.stop()
        assert harness.size_of(packed_files(home)) <= budget * MIB
        return PACKS not in server.log

    assert [is_kept(index) for index in (0, 1, 0, 2, 0, 1)] == [False, False, True, False, True, False]
    running = [launch(0), launch(1)]
    assert IN_MEMORY in launch(2).log
    assert len(packed_files(home)) == 2
    for server in running:
        server.stop()
    assert is_kept(0, budget=4)


@pytest.mark.parametrize(
    "flags",
    [
        ("--cache-weights", 0),
        ("--cache-weights", 1),
        ("--cache-disk", 0),
        ("--no-mmap",),
        ("--kernels", "library"),
    ],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_flags_that_rule_the_file_out(serve, home, models, flags):
    assert fresh(serve(*flags, "-t", 1, model=models[0]))
    assert not (home.store / "weights").exists()


def test_a_write_that_fails_leaves_nothing_behind(serve, serve_cold, home, models):
    server = serve(*ROOMY, model=models[0], limits={resource.RLIMIT_FSIZE: MIB})
    assert IN_MEMORY in server.log
    assert list((home.store / "weights").iterdir()) == []
    assert fresh(server) == fresh(serve_cold(model=models[0]))


def test_a_store_on_tmpfs_that_is_then_read_only_and_then_full(disk, serve, home, models):  # noqa: F811
    serve(model=models[0]).stop()
    assert packed_files(home) == []
    serve(*ROOMY, model=models[0]).stop()
    [file] = packed_files(home)

    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    for model, packs in ((models[0], False), (models[1], True)):
        result = home.run(*asking(home, model), *ROOMY)
        assert (result.returncode, IN_MEMORY in result.stderr) == (0, packs), result.stderr
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)

    fill(disk)
    assert IN_MEMORY in home.run(*asking(home, models[1]), *ROOMY).stderr
    assert file.exists()
    Commands(home)("doc", "add", "--no-read", "--id", "long", "-", input=LONG_TEXT)
    assert not file.exists()


def test_the_cache_commands_show_check_and_remove_the_files(serve, home, models):
    reprise = Commands(home)
    serve(*ROOMY, model=models[0]).stop()
    url = serve(*ROOMY, model=models[1]).url
    files = packed_files(home)
    for commands in (reprise, Commands(home, "--url", url)):
        assert commands.json("cache", "stats")["weights"] == {"bytes": harness.size_of(files), "files": 2}
        assert re.search(r"Weights +[\d.]+ MiB in 2 packed files", commands("cache", "stats"))
        assert "2 files of packed weights passed" in commands("cache", "verify")

    shutil.copyfile(files[0], files[1])
    result = reprise.attempt("cache", "verify", "--json")
    found = json.loads(result.stdout)
    assert (result.returncode, found["weights"], found["damaged_weights"]) == (1, 1, 1)

    reprise("cache", "clear", "--tenant", "red")
    assert packed_files(home) == files[:1]
    reprise("cache", "clear")
    assert list((home.store / "weights").iterdir()) == []


@pytest.fixture(scope="module")
def large_mixture(tmp_path_factory) -> Path:
    """About 200 MiB, nearly all of it experts."""
    folder = tmp_path_factory.mktemp("mixture")
    skip_on_tmpfs(folder)
    experts = {"expert_count": 64, "expert_used_count": 2, "expert_feed_forward_length": 512}
    kind = replace(KINDS["qwen3-moe"], layers=4, width=256, hidden=512, metadata=experts)
    return tiny_models.write(folder / "mixture.gguf", kind)


def test_a_second_launch_leaves_the_model_file_on_the_disk(serve, large_mixture):
    def bytes_read() -> int:
        drop_from_page_cache(large_mixture)
        server = serve(model=large_mixture)
        count = int(re.search(r"^read_bytes: (\d+)", proc(server, "io"), re.MULTILINE)[1])
        server.stop()
        return count

    if bytes_read() < 0.9 * large_mixture.stat().st_size:
        pytest.skip("this file system does not count reads")
    assert bytes_read() < 0.5 * large_mixture.stat().st_size


@pytest.fixture
def memory_group():
    """A control group inside this process's own."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = f"memory{groups['memory']}" if "memory" in groups else f".{groups['']}"
    group = Path("/sys/fs/cgroup", own, f"reprise-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("this process may not make a control group")
    yield group
    group.rmdir()


@pytest.mark.parametrize("flags", [(), ("--cache-disk", 0)], ids=["default", "no disk cache"])
def test_a_mixture_of_experts_answers_in_half_its_size(
    memory_group, serve, serve_cold, home, large_mixture, flags, monkeypatch, tmp_path
):
    limits = [
        path for name in ("memory.max", "memory.limit_in_bytes") if (path := memory_group / name).exists()
    ]
    if not limits:
        pytest.skip("the control group has no memory controller")
    limits[0].write_text(str(large_mixture.stat().st_size // 2))
    unlimited = serve_cold(model=large_mixture)
    right = fresh(unlimited)
    unlimited.stop()

    confined = tmp_path / "confined"
    confined.write_text(
        f'#!/bin/sh\necho $$ > "{memory_group}/cgroup.procs" && exec "{harness.BINARY}" "$@"\n'
    )
    confined.chmod(0o700)
    monkeypatch.setattr(harness, "BINARY", confined)
    # Pages count against the group that first read them.
    for packs in (True, False):
        for file in (large_mixture, *packed_files(home)):
            drop_from_page_cache(file)
        server = serve(*flags, model=large_mixture)
        assert memory_group.name in proc(server, "cgroup")
        assert (PACKS in server.log, fresh(server)) == (packs, right)
        server.stop()
