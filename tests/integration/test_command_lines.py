"""Command lines that were written for llama-server."""

import re

import pytest
from harness import cached, error_of, only_error, user
from tiny_models import words

PROMPT = words(100)


def idle_flags(server) -> set[str]:
    return set(re.findall(r"warning: (\S+) has no effect, as \S", server.log))


def test_flags_that_change_nothing_are_accepted_and_explained(serve):
    line = "--no-perf --no-warmup --cache_reuse 256 --no-cache-idle-slots --prio=2 -C 0xff --repack -ncmoe 2"
    server = serve(*line.split(), "--alias", "--props", env={"LLAMA_ARG_THREADS_HTTP": "4"})
    assert idle_flags(server) == {
        *("--no-perf", "--no-warmup", "--cache-reuse", "--no-cache-idle-slots", "--prio", "-C"),
        *("--repack", "--n-cpu-moe", "LLAMA_ARG_THREADS_HTTP"),
    }
    assert server.get("/props")["model_alias"] == "--props"


@pytest.mark.parametrize(
    ("flags", "env", "advice"),
    [
        ([], {"LLAMA_ARG_RPC": "a"}, "LLAMA_ARG_RPC cannot be used"),
        (["--tools", "all"], {}, "runs no tools"),
        (["--webui-mcp-proxy"], {}, "no proxy"),
        (["--cache-reuse"], {}, "needs a value"),
        (["--api-key", ""], {}, "--api-key"),
        (["--override-kv", "a=int:b"], {}, "KEY=TYPE:VALUE"),
        (["-ot", "(=CPU"], {}, "regular expression"),
        (["--hf-file", "a.gguf"], {}, "give --hf-repo"),
    ],
)
def test_flags_that_would_mislead_are_refused(home, flags, env, advice):
    assert advice in only_error(home.run("serve", "--port", 0, *flags, env=env), 2)


def test_a_preset_stands_for_its_flags(home):
    result = home.run("serve", "--fim-qwen-1.5b-default", "--port", 0, "--offline")
    assert "ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF is not in the cache" in only_error(result, 3)


def test_names_and_labels_are_listed(serve):
    (model,) = serve("--alias", "tiny, fim", "--tags", "small,chat").get("/v1/models")["data"]
    assert (model["id"], model["aliases"], model["tags"]) == ("fim", ["fim", "tiny"], ["chat", "small"])


def test_a_flag_overrides_the_variable_of_its_opposite(serve):
    off = {"LLAMA_ARG_ENDPOINT_SLOTS": "0", "LLAMA_ARG_NO_CACHE_PROMPT": "1"}
    server = serve(env=off)
    assert "--slots" in error_of(server.request("GET", "/slots"), 501)["message"]
    assert [cached(server.complete(PROMPT)) for _ in range(2)] == [0, 0]

    server = serve("--slots", "--cache-prompt", env=off)
    assert len(server.get("/slots")) == 4
    assert [cached(server.complete(PROMPT)) > 0 for _ in range(2)] == [False, True]


def test_the_default_stop_string_gives_way_to_a_requests_own(serve):
    server = serve("-r", " ")
    assert server.complete(PROMPT)["stopping_word"] == " "
    assert server.complete(PROMPT, stop=["?!"])["stop_type"] == "limit"


@pytest.mark.parametrize(("budget", "rendered"), [(0, "False"), (-1, "unset")])
def test_a_reasoning_budget_of_zero_turns_reasoning_off(serve, budget, rendered):
    template = "{{ messages[0].content }} {{ enable_thinking | default('unset') }}"
    server = serve("--reasoning-budget", budget, "--chat-template", template)
    assert server.post("/apply-template", messages=[user("a")])["prompt"] == f"a {rendered}"


def test_the_log_has_a_level_and_a_copy(serve, home, tmp_path):
    server = serve("-lv", 4, "--log-file", tmp_path / "log")
    server.get("/health")
    server.stop()
    for log in (server.log, (tmp_path / "log").read_text()):
        assert 'debug: GET "/health" 200' in log
    for level, warns in [(1, False), (2, True)]:
        result = home.run("serve", "--port", 0, "-m", "missing.gguf", "-lv", level, "--props")
        assert ("warning" in result.stderr) == warns


def test_devices_are_listed_without_a_model(home):
    result = home.run("serve", "--list-devices")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "Available devices:")
