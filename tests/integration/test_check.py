"""`reprise check`: it passes where the promises hold, fails where they do not, and leaves no trace."""

import json
import re
import resource
import select
import signal
import socket
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_adapters
import tiny_encoders
from harness import TIMEOUT_S, bits, cached, only_error, wait_until
from terminal import Terminal
from test_self_check import changed
from tiny_models import KINDS, WIDE, words

ALONE = {"new", "ram", "answer", "cut", "fork", "crowd_state", "displaced", "disk"}
CROWDED = {"crowd", "crowd_ram", "crowd_disk"}
REUSING = (ALONE | CROWDED) - {"new", "crowd"}
LIBRARY = ("--kernels", "library")


@pytest.fixture
def home(home):
    """llama.cpp's threads spin while they wait for each other, and so crawl on a busy machine."""
    home.env |= {"LLAMA_ARG_THREADS": "1", "LLAMA_ARG_CTX_SIZE": "1024"}
    return home


@pytest.fixture
def check(home, model_file):
    """Gives the report of a check that must end with `status`."""

    def run(*flags, model="llama", status=0, **options) -> dict:
        file = model if isinstance(model, Path) else model_file(model)
        result = home.run("check", "-m", file, "--json", *flags, **options)
        assert result.returncode == status, result.stdout + result.stderr
        report = json.loads(result.stdout)
        assert report["ok"] == (status == 0)
        return report | {"trials": {trial["name"]: trial for trial in report["trials"]}}

    return run


def having(report: dict, **fields) -> set[str]:
    return {name for name, trial in report["trials"].items() if fields.items() <= trial.items()}


def scratch_stores(home) -> list[Path]:
    return list(home.path.rglob(".reprise-check-*"))


@pytest.mark.parametrize("engine", ["exact", "library"])
@pytest.mark.parametrize("model", ["llama", "gemma4", "qwen35"])
def test_the_promises_hold_on_dense_window_and_hybrid_models(check, model, engine):
    report = check("--kernels", engine, model=model)
    is_exact = engine == "exact"
    assert report["setup"]["promise"] == ("batch_invariant" if is_exact else "cached_equals_cold")
    assert having(report, status="passed") == ALONE | CROWDED
    assert having(report, promises_bits=True, same_bits=True) == (ALONE | CROWDED if is_exact else ALONE)

    trials, grid = report["trials"], report["setup"]["prefix_grid"]
    assert all(trials[name]["reused_tokens"] >= trials[name]["expected_tokens"] > 0 for name in REUSING)
    assert having(report, source="disk") == {"disk", "crowd_disk"}
    assert trials["answer"]["reused_tokens"] > trials["new"]["prompt_tokens"]
    assert trials["fork"]["reused_tokens"] >= trials["cut"]["reused_tokens"] + max(grid, 1)
    measured = {name for name, speed in report["speeds"].items() if speed}
    assert measured == {"prefill", "decode", "restore_from_ram", "restore_from_disk"}
    assert (report["memory"]["checkpoint_bytes"] > 0) == (model != "llama")


def test_the_table_says_what_was_run_and_what_came_of_it(home, model_file):
    with Terminal(home, "check", "-m", model_file(), "-np", 1) as terminal:
        terminal.expect(r"From disk, after a restart \[=+ *\] 12/14 steps")
        status, table = terminal.finish()
    assert status == 0
    for line in (
        r"Engine +exact, on the CPU",
        r"Context +1024 tokens, 1 slot",
        r"From disk, after a restart +\d+ of \d+ +disk +same bits +ok",
        r"New prompts in a crowd +skipped: -np is 1",
        rf"State +{KINDS['llama'].kv_bytes_per_token} B a token",
        r"7 of 11 trials passed, and 4 were skipped, in [\d.]+ s\.",
    ):
        assert re.search(f"^{line}$", table, re.MULTILINE), table


@pytest.mark.parametrize("engine", ["exact", "library"])
def test_kernels_that_are_not_deterministic_break_exactly_what_is_promised(check, engine):
    report = check("--kernels", engine, "-c", 512, env=changed("determinism"), status=1)
    assert having(report, same_bits=False) == ALONE | CROWDED
    assert having(report, status="failed") == (ALONE | CROWDED if engine == "exact" else ALONE)


def test_without_a_promise_rounding_passes_and_a_wrong_restore_fails(check):
    flags = (*LIBRARY, "-c", 512, "--prefix-grid", 0)
    report = check(*flags, env=changed("determinism"))
    assert report["setup"]["promise"] == "none"
    assert having(report, status="passed", same_bits=False) == ALONE | CROWDED

    report = check(*flags, env=changed("uploading"), status=1)
    # A crowd's running sequences are uploaded too, if a newcomer makes the engine divide its cache again.
    assert {"displaced", "disk"} <= having(report, status="failed") <= REUSING | {"crowd"}
    assert "more than rounding" in report["trials"]["disk"]["reason"]


def test_a_disk_cache_that_stores_nothing_fails_though_the_bits_are_right(check):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    report = check(preexec_fn=limit_file_size, status=1)
    assert having(report, status="failed", same_bits=True, reused_tokens=0) == {"disk", "crowd_disk"}
    assert report["failed"] == 2


@pytest.mark.parametrize(
    ("flags", "skipped"),
    [
        (("--cache-disk", 0), {"disk", "crowd_disk"}),
        (("--cache-ram", 0), {"ram", "crowd_ram"}),
        (("--prefix-slots", 0), REUSING),
        (("--ctx-checkpoints", 0), REUSING),
        (("--ctx-checkpoints", 1), set()),
        (("--no-cont-batching", "--max-queue", 1, "--no-cache-prompt", "--grammar", 'root ::= "a"'), set()),
        (("-c", 32), set()),
        ((*LIBRARY, "-c", 256, "--prefix-grid", 256, "-np", 1), REUSING | CROWDED),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_what_the_flags_rule_out_is_skipped_with_a_reason(check, flags, skipped):
    report = check(*flags, model="qwen35")
    assert having(report, status="skipped") == skipped
    assert having(report, reason=None) == (ALONE | CROWDED) - skipped
    assert any("reused nothing" in note for note in report["notes"]) == (skipped >= REUSING)


def test_a_budget_that_is_too_small_is_no_broken_promise(check):
    report = check("--cache-ram", 1, "--cache-disk", 1, "-c", 256, model=WIDE)
    assert {"ram", "disk"} <= having(report, status="skipped")
    assert "--cache-disk is too small" in report["trials"]["disk"]["reason"]


def test_an_adapter_a_draft_model_and_embeddings_are_tried_too(check, model_file, tmp_path):
    lora = tiny_adapters.write_lora(tmp_path / "lora.gguf", model_file())
    draft = model_file(replace(KINDS["llama"], layers=1))
    report = check("--lora", lora, "-md", draft, "--embeddings")
    assert having(report, status="passed") == ALONE | CROWDED | {"embedding_again", "embedding_batch"}
    assert (report["setup"]["lora_adapters"], report["setup"]["draft_model"]) == (1, draft.name)
    assert any("draft tokens were accepted" in note for note in report["notes"])


@pytest.mark.parametrize("engine", ["exact", "library"])
def test_an_encoder_is_checked_by_its_embeddings(check, tmp_path, engine):
    model = tiny_encoders.write(tmp_path / "encoder.gguf", tiny_encoders.NOMIC)
    report = check("--embeddings", "--kernels", engine, model=model)
    trials = having(report, status="passed", promises_bits=engine == "exact")
    assert trials == set(report["trials"]) == {"embedding_again", "embedding_batch"}
    assert {name for name, speed in report["speeds"].items() if speed} == {"embedding"}


def test_it_takes_a_running_servers_command_line_and_touches_nothing_of_it(home, serve, model_file):
    def files() -> dict:
        found = (path for path in home.path.rglob("*") if path.is_file())
        return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in found}

    server = serve()
    server.put("notes", words(100))
    before = server.complete(words(200))
    server.post("/v1/search", query="a")  # The server would otherwise index the document a second later.
    server.get("/cache")  # Waits for the disk and the request log.
    untouched = files()
    with socket.create_server(("127.0.0.1", 0)) as remote:
        flags = (
            "--port",
            server.url.rpartition(":")[2],
            "--api-key",
            "k",
            "--slot-save-path",
            home.path / "s",
        )
        flags += ("--cache-remote", f"redis://127.0.0.1:{remote.getsockname()[1]}", "-lv", 3)
        remembered, other = (home.run("check", *flags, *model) for model in ((), ("-m", model_file("qwen3"))))
        assert not select.select([remote], [], [], 0)[0]
    assert (remembered.returncode, other.returncode) == (0, 0)
    assert "(llama, " in remembered.stdout
    assert ("packing the weights" in remembered.stderr, "packing the weights" in other.stderr) == (
        False,
        True,
    )
    assert (files(), scratch_stores(home)) == (untouched, [])
    after = server.complete(words(200))
    assert cached(after) >= 200
    assert bits(after) == bits(before)


@pytest.mark.parametrize("moment", ["weights", "cache/records/*"], ids=["loading", "trying"])
def test_ctrl_c_removes_its_store(home, model_file, moment):
    with home.start("check", "-m", model_file(WIDE), "-c", 4096) as process:
        try:
            wait_until(lambda: any(home.path.glob(f".reprise-check-*/{moment}")), "the check has begun")
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=TIMEOUT_S) == ("", "")
        finally:
            process.kill()
    assert process.returncode == 130
    assert not any(home.path.iterdir())


def test_the_store_of_a_killed_check_is_removed_but_not_that_of_a_running_one(home, model_file, check):
    with home.start("check", "-m", model_file(WIDE), "-c", 4096) as process:
        try:
            wait_until(lambda: any(home.path.glob(".reprise-check-*/*")), "the check has begun")
            process.send_signal(signal.SIGSTOP)
            check("-c", 32)
            assert len(scratch_stores(home)) == 1
        finally:
            process.kill()
    check("-c", 32)
    assert not scratch_stores(home)


def test_other_errors_have_their_own_statuses(home, model_file):
    assert "no model is named" in home.run("check").stderr
    only_error(home.run("check", "-m", "absent.gguf"), 3)
    assert "-c 32 or more" in only_error(home.run("check", "-m", model_file(), "-c", 16), 2)
    assert "--store" in only_error(
        home.run("check", "-m", model_file(), "--store", model_file() / "store"), 5
    )
    assert not any(home.path.iterdir())
