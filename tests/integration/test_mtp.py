"""Drafts from a model's own MTP head change no answer, and are as good from the cache as without it."""

import functools
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny_heads
from harness import bits, cached, computed, error_of, only_error, source, system, user, wait_until
from tiny_adapters import write_lora
from tiny_models import words
from tiny_projectors import picture, showing

MTP = ("--spec-type", "draft-mtp")
TEXT = words(150)
LONG = {"n_predict": 60}
TIERS = {"ram": ("--cache-disk", 0), "disk": ("--cache-ram", 0)}


@pytest.fixture(scope="session")
def head_file(tmp_path_factory):
    """Gives the file of the model with its head, or of one of the two."""
    return functools.cache(
        lambda part="all", seed=0: tiny_heads.write(
            tmp_path_factory.mktemp("mtp") / f"{part}.gguf", part, seed
        )
    )


@pytest.fixture(autouse=True)
def one_thread(home):
    """Drafting runs many tiny batches, whose threads would mostly wait for each other on a busy machine."""
    home.env["LLAMA_ARG_THREADS"] = "1"


@pytest.fixture
def serve_mtp(serve, head_file):
    return lambda *flags: serve(*MTP, *flags, model=head_file())


def drafts(reply: dict) -> tuple[int, int]:
    return reply["timings"]["draft_n"], reply["timings"]["draft_n_accepted"]


def acceptance(reply: dict) -> float:
    proposed, accepted = drafts(reply)
    return accepted / proposed


def assert_is_as_without_the_cache(server, reply: dict, prompt, **fields) -> None:
    cold = server.complete(prompt, cache_prompt=False, **LONG, **fields)
    assert (bits(reply), drafts(reply)) == (bits(cold), drafts(cold))


def test_drafts_are_often_right_and_change_no_bit(serve_mtp, serve_cold, head_file):
    plain, server = serve_cold(model=head_file()), serve_mtp()
    assert server.get("/props")["exact"]
    greedy = server.complete(TEXT, **LONG)
    assert bits(greedy) == bits(plain.complete(TEXT, **LONG))
    assert 0.6 < acceptance(greedy) < 1

    seeded = LONG | {"temperature": 0.7, "seed": 3, "repeat_penalty": 1.2}
    reply = server.complete(TEXT, **seeded)
    assert bits(reply) == bits(plain.complete(TEXT, **seeded))
    assert 0 < acceptance(reply) < 1
    assert "warning" not in server.log


@pytest.mark.parametrize("tier", TIERS)
def test_drafts_are_the_same_after_a_repeat_a_next_turn_and_a_fork(serve_mtp, tier):
    server = serve_mtp(*TIERS[tier])
    prompt, news = server.tokenize(TEXT), server.tokenize(words(10, seed=1))
    answer = server.complete(prompt, **LONG)["tokens"]
    server.complete(prompt[:135] + news[::-1])  # Leaves a checkpoint at the fork.
    for later, known in [(prompt + answer + news, 209), (prompt, 140), (prompt[:135] + news, 135)]:
        if tier == "disk":
            server.stop()
            server = serve_mtp(*TIERS[tier])
        reply = server.complete(later, **LONG)
        assert (cached(reply) >= known, source(reply)) == (True, tier)
        assert_is_as_without_the_cache(server, reply, later)


def test_a_prefix_that_was_cached_without_the_head_still_hits(serve, serve_mtp, head_file):
    """The head then lacks the prefix's hidden states. That this shows makes the other tests meaningful."""
    plain = serve(model=head_file())
    expected = plain.complete(TEXT, **LONG)
    plain.stop()
    server = serve_mtp()
    reply = server.complete(TEXT, **LONG)
    assert (computed(reply), bits(reply)) == (1, bits(expected))
    assert acceptance(reply) < acceptance(server.complete(TEXT, cache_prompt=False, **LONG)) / 2


def test_the_head_follows_a_request_that_wants_no_drafts(serve_mtp):
    server = serve_mtp()
    first = server.complete(TEXT, **LONG, **{"speculative.type": "none"})
    assert "draft_n" not in first["timings"]
    prompt = server.tokenize(TEXT) + first["tokens"]
    reply = server.complete(prompt, **LONG)
    assert computed(reply) == 1
    assert_is_as_without_the_cache(server, reply, prompt)


def test_a_crowd_gets_the_answers_and_drafts_that_each_gets_alone(serve_mtp, serve_cold, head_file):
    plain, server = serve_cold(model=head_file()), serve_mtp()
    prompts = [words(300 * (i % 2)) + words(20 + 9 * i, seed=i) for i in range(6)]
    replies = server.complete(prompts, **LONG)  # Sent together, so some fork from a running request.
    assert any(cached(reply) >= 300 for reply in replies)
    for prompt, reply in zip(prompts, replies, strict=True):
        assert bits(reply) == bits(plain.complete(prompt, **LONG))
        assert_is_as_without_the_cache(server, reply, prompt)


def test_the_checkpoint_of_a_running_request_comes_with_the_heads_state(serve_mtp):
    server = serve_mtp(*TIERS["ram"])
    with server.open_request("/completion", prompt=TEXT, n_predict=3900, ignore_eos=True):
        wait_until(lambda: server.get("/slots")[0]["is_processing"], "the first request has a slot")
        server.complete(" ban", n_predict=20)  # Its prefill waits for the first one's.
        reply = server.complete(TEXT, **LONG)
    assert computed(reply) == 1
    assert_is_as_without_the_cache(server, reply, TEXT)


def test_preemption_context_shifts_and_n_grams_change_no_bit(serve, serve_cold, head_file):
    flags = ("-c", 256, "--context-shift")
    plain = serve_cold(*flags, model=head_file())
    server = serve(
        *flags, "--spec-type", "ngram-simple,draft-mtp", "--spec-ngram-size-n", 1, model=head_file()
    )
    prompts = [words(60 + 50 * i, seed=i) for i in range(3)]
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(lambda prompt: server.complete(prompt, n_predict=120), prompts))
    assert [bits(reply) for reply in replies] == [bits(plain.complete(p, n_predict=120)) for p in prompts]
    assert any(reply["truncated"] for reply in replies)
    assert all(acceptance(reply) > 0 for reply in replies)
    assert "goes on without" not in server.log


def test_each_tenant_salt_and_adapter_set_has_its_own_head_state(serve_mtp, head_file, tmp_path):
    server = serve_mtp("--api-key", "a,b", "--lora", write_lora(tmp_path / "lora.gguf", head_file("model")))
    for key, salt, scale in [("a", "", 0), ("b", "", 0), ("a", "other", 0), ("a", "", 0.1), ("a", "", 0)]:
        server.http.headers["X-Api-Key"] = key
        server.complete(TEXT, cache_salt=salt, lora=[{"id": 0, "scale": scale}])
    server.stop()
    assert server.log.count("[draft] cached=0 of 150") == 4
    assert server.log.count("[draft] cached=149 of 150") == 1


@pytest.mark.parametrize("tier", TIERS)
def test_a_document_fills_the_head_and_takes_its_state_when_deleted(serve_mtp, home, tier):
    server = serve_mtp(*TIERS[tier])
    question, written_out = [user(" ban")], [system(TEXT), user(" ban")]
    server.put("notes", TEXT)
    reply = server.chat(question, document="notes", **LONG)
    assert cached(reply) >= 148
    assert drafts(reply) == drafts(server.chat(written_out, cache_prompt=False, **LONG))

    server.call("DELETE", "/v1/documents/notes")
    middle = struct.pack("<8i", *server.tokenize(TEXT)[70:78])
    assert not any(middle in path.read_bytes() for path in home.cache_files())
    server.chat(written_out)
    server.stop()
    assert int(server.log.rsplit("[draft] cached=")[-1].split()[0]) < 12  # The template's start may stay.


def test_the_heads_pages_are_its_own_and_go_with_the_slot(serve, head_file, tmp_path):
    def save(*flags):
        store = tmp_path / f"store{len(flags)}"
        server = serve(*flags, "--store", store, "--slot-save-path", tmp_path, model=head_file())
        server.complete(TEXT)
        return (
            server,
            server.post("/slots/0?action=save", filename="slot")["n_written"],
            store / "cache/records",
        )

    _, plain_bytes, _ = save()
    server, mtp_bytes, records = save(*MTP)
    assert mtp_bytes == plain_bytes
    server.post("/slots/0?action=erase")
    assert list(records.iterdir()) == []
    server.complete(TEXT)
    server.stop()
    assert server.log.count("[draft] cached=0 of") == 2


def test_drafts_go_on_after_an_image(serve_mtp, serve_cold, head_file, projector_file):
    flags = ("--mmproj", projector_file("qwen35"))
    plain, server = serve_cold(*flags, model=head_file()), serve_mtp(*flags)
    prompt = showing(TEXT, picture(), words(20, seed=1))
    first, again = (server.complete(prompt, **LONG) for _ in range(2))
    assert bits(first) == bits(plain.complete(prompt, **LONG))
    assert acceptance(first) > 0
    assert (computed(again), drafts(again)) == (1, drafts(first))


def test_a_head_may_be_in_a_file_of_its_own(serve, serve_mtp, head_file):
    expected = serve_mtp().complete(TEXT, **LONG)
    for flags in (MTP, ()):
        server = serve(*flags, "-md", head_file("head"), model=head_file("model"))
        reply = server.complete(TEXT, **LONG)
        assert (bits(reply), drafts(reply)) == (bits(expected), drafts(expected))
        server.stop()
    assert "[draft] cached=149 of" in server.log

    # Its state depends on the model's weights as much as on its own.
    other = serve(*MTP, "-md", head_file("head"), model=head_file("model", seed=1))
    other.complete(TEXT)
    other.stop()
    assert "[draft] cached=0 of" in other.log


def test_flags_and_fields_set_the_length_of_drafts(serve_mtp):
    server = serve_mtp("--spec-draft-n-max", 1, "-ctkd", "q8_0")
    assert "no effect" not in server.log

    def timings(**fields) -> dict:
        named = {f"speculative.{name}": value for name, value in fields.items()}
        return server.complete(TEXT, **LONG, **named)["timings"]

    assert 15 < timings()["draft_n_accepted"] <= 30 < timings(type="draft-mtp", n_max=5)["draft_n_accepted"]
    assert 0 < timings(p_min=0.6)["draft_n"] < timings()["draft_n"]
    for off in ({"n_max": 0}, {"p_min": 1}, {"type": "none"}):
        assert "draft_n" not in timings(**off)


def test_one_line_says_why_there_are_no_drafts(serve, head_file):
    for model, flags, reason in [
        (head_file("model"), (), "model.gguf has no MTP head"),
        (head_file(), ("--kernels", "library", "-c", 512), "only on the exact engine"),
    ]:
        server = serve(*MTP, *flags, model=model)
        (line,) = [line for line in server.log.splitlines() if "draft-mtp" in line]
        assert reason in line
        assert "draft_n" not in server.complete(" ban")["timings"]
        refusal = server.request("POST", "/completion", json={"prompt": "a", "speculative.type": "draft-mtp"})
        assert "MTP head" in error_of(refusal, 400)["message"]


def test_a_head_without_its_own_model_is_refused(home, head_file, model_file):
    wider = model_file(replace(tiny_heads.PLAIN, width=192))
    for flags, cause in [
        (("-m", head_file("head")), "only an MTP head"),
        (("-m", wider, "-md", head_file("head")), "width 128, not 192"),
    ]:
        assert cause in only_error(home.run("serve", "--port", 0, *MTP, *flags), 2)
