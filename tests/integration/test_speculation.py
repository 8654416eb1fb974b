"""Guessing tokens, by a draft model or by look-up, changes no answer and no cached state."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_models
from harness import bits, cached, computed, error_of, largest_difference, only_error, size_of, user
from tiny_adapters import write_lora
from tiny_models import KINDS, Weights, words

TEXT = words(180)
LONG = {"n_predict": 80}

# A random model quotes nothing. Held to a phrase it repeats itself, until a free word breaks the pattern.
FEW_WORDS = {"grammar": 'root ::= (" kin bon rave lun"{3} (" ban" | " dish" | " love"))+'}
LOOK_UP = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 2)


def guesses(reply: dict) -> tuple[int, int]:
    return reply["timings"]["draft_n"], reply["timings"]["draft_n_accepted"]


def assert_some_were_right_and_some_wrong(reply: dict) -> None:
    guessed, accepted = guesses(reply)
    assert 0 < accepted < guessed


@pytest.fixture
def draft(model_file):
    """Gives the flags for a draft that is often right: the same weights, more coarsely rounded."""

    def flags(kind: str = "llama") -> tuple:
        coarser = Weights.Q5_0 if KINDS[kind].weights == Weights.Q4_0 else Weights.Q4_0
        return "-md", model_file(replace(KINDS[kind], weights=coarser))

    return flags


def test_a_draft_changes_no_bit_and_leaves_sound_state(serve, serve_cold, draft, memory):
    cold, server = serve_cold(model=memory), serve(*draft(memory), "--draft-max", 6, model=memory)
    for sampling in ({}, {"temperature": 0.7, "seed": 3, "repeat_penalty": 1.2}):
        reply = server.complete(TEXT, **LONG, **sampling)
        assert bits(reply) == bits(cold.complete(TEXT, **LONG, **sampling))
        assert_some_were_right_and_some_wrong(reply)

        longer = [*server.tokenize(TEXT, add_special=True), *reply["tokens"]]
        follow_up = server.complete(longer)
        assert (computed(follow_up), bits(follow_up)) == (1, bits(cold.complete(longer)))


def test_look_up_is_the_default_only_where_it_changes_no_bit(serve, serve_cold, memory):
    server, phrase = serve(model=memory), " kin bon rave lun ban dish"
    # Later drafts depend on the clock. The answer quotes its prompt at once, so the first is right.
    prompt = TEXT + 3 * phrase
    whole_words = [[token, 50] for token in server.tokenize(prompt)[-6:]]
    fields = LONG | {"grammar": f'root ::= ("{phrase}")+', "logit_bias": whole_words}
    reply = server.complete(prompt, **fields)
    plain = serve_cold("--spec-type", "none", model=memory).complete(prompt, **fields)
    assert guesses(reply)[1] > 0
    assert "draft_n" not in plain["timings"]
    assert bits(reply) == bits(plain)
    library = serve_cold("--kernels", "library", "-t", 1, model=memory)
    assert "draft_n" not in library.complete(prompt, **fields)["timings"]


def test_look_up_changes_no_bit_under_a_grammar(serve, serve_cold, kind):
    cold, server = serve_cold("--spec-type", "none", model=kind), serve(*LOOK_UP, model=kind)
    # Or a word would be spelled anew each time.
    whole_words = [[token, 50] for token in server.tokenize(" kin bon rave lun ban dish love")[-7:]]
    fields = LONG | FEW_WORDS | {"temperature": 2, "seed": 1, "logit_bias": whole_words}
    reply, expected = server.complete(TEXT, **fields), cold.complete(TEXT, **fields)
    assert bits(reply) == bits(expected)
    assert_some_were_right_and_some_wrong(reply)
    assert "draft_n" not in expected["timings"]


def test_the_library_engine_differs_only_in_rounding(serve, serve_cold, draft, memory):
    flags = ("--kernels", "library", "--prefix-grid", 0, "-c", 1024, "-t", 1)  # Its threads crawl when busy.
    cold, server = serve_cold(*flags, model=memory), serve(*flags, *draft(memory), model=memory)
    prompt = server.tokenize(TEXT, add_special=True)
    reply = server.complete(prompt, n_predict=40)
    assert_some_were_right_and_some_wrong(reply)
    assert largest_difference(reply, cold.complete(prompt, n_predict=40)) < 0.1
    follow_up = server.complete(prompt + reply["tokens"])
    assert computed(follow_up) == 1
    assert largest_difference(follow_up, cold.complete(prompt + reply["tokens"])) < 0.1


def test_a_draft_with_the_models_weights_is_always_right(serve, model_file, memory):
    server = serve("-md", model_file(memory), "--spec-draft-n-max", 7, model=memory)
    assert guesses(server.complete(TEXT, n_predict=81)) == (70, 70)


def test_the_drafts_state_is_cached_and_survives_a_restart(serve, draft, memory):
    server = serve(*draft(memory), model=memory)
    prompt = server.tokenize(TEXT, add_special=True)
    prompt += server.complete(prompt, n_predict=20)["tokens"] + server.tokenize(words(10, seed=1))
    warm = server.complete(prompt, **LONG)
    server.stop()
    server = serve(*draft(memory), model=memory)
    again = server.complete(prompt, **LONG)
    assert (bits(again), guesses(again)) == (bits(warm), guesses(warm))
    assert guesses(server.complete(prompt, cache_prompt=False, **LONG)) == guesses(warm)
    server.stop()
    assert f"[draft] cached={len(prompt) - 1} of {len(prompt)} source=disk" in server.log


@pytest.mark.parametrize("kind", ["llama", "gemma3", "qwen35"])
def test_an_answer_may_end_inside_a_guess(serve, serve_cold, model_file, kind):
    cold, server = serve_cold(model=kind), serve("-md", model_file(kind), "--draft-max", 8, model=kind)
    for count in range(1, 9):
        prompt = server.tokenize(words(120, seed=count), add_special=True)
        said = cold.complete(prompt, n_predict=count)["content"]
        for ending in ({"n_predict": count}, {"n_predict": 30, "stop": said}):
            reply = server.complete(prompt, **ending)
            assert bits(reply) == bits(cold.complete(prompt, **ending))
            news = server.tokenize(words(5, seed=len(ending)))
            turn = prompt + reply["tokens"][:-1] + news
            follow_up = server.complete(turn)
            assert computed(follow_up) <= len(news)
            assert bits(follow_up) == bits(cold.complete(turn))


def test_the_drafts_pages_are_its_own_and_no_checkpoint_grows(serve, home, draft, model_file, tmp_path):
    def saved_bytes(*flags) -> int:
        server = serve(*flags, "--slot-save-path", tmp_path, model="gemma3")
        server.complete(TEXT)
        written = server.post("/slots/0?action=save", filename="slot")["n_written"]
        server.stop()
        return written

    plain = saved_bytes()
    before = size_of(home.records())
    assert saved_bytes(*draft("llama")) == plain
    assert size_of(home.records()) - before >= 180 * KINDS["llama"].kv_bytes_per_token


def test_erasing_a_slot_removes_the_drafts_state_too(serve, home, draft, tmp_path):
    server = serve(*draft(), "--slot-save-path", tmp_path)
    server.complete(TEXT, **LONG)
    server.post("/slots/0?action=erase")
    assert home.records() == []
    assert cached(server.complete(TEXT)) == 0


def test_a_document_is_read_into_the_draft(serve, draft):
    server = serve(*draft())
    tokens = server.put("notes", TEXT, "completion")["tokens"]
    server.complete(" ban", document="notes")
    server.stop()
    assert f"[draft] cached={tokens} of" in server.log


def test_a_crowd_with_adapters_in_a_small_context_gets_its_own_answers(
    serve, serve_cold, draft, model_file, tmp_path
):
    flags = ("-c", 256, "--context-shift", "--lora", write_lora(tmp_path / "lora.gguf", model_file()))
    cold, server = serve_cold(*flags), serve(*flags, *draft(), *LOOK_UP)
    requests = [
        {
            "prompt": words(40 + 50 * (i % 4), seed=i % 2),
            "n_predict": 150,
            "lora": [{"id": 0, "scale": i % 2}],
        }
        for i in range(6)
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = list(pool.map(lambda request: server.complete(**request), requests))
    assert [bits(reply) for reply in replies] == [bits(cold.complete(**request)) for request in requests]
    assert any(reply["truncated"] for reply in replies)
    assert sum(guesses(reply)[1] for reply in replies) > 0


def test_a_request_chooses_how_to_guess(serve, model_file):
    server = serve("-md", model_file(), "--metrics")

    def timings(**fields) -> dict:
        named = {f"speculative.{name}": value for name, value in fields.items()}
        return server.chat([user(TEXT)], n_predict=13, **named)["timings"]

    assert timings()["draft_n"] == 9
    assert "llamacpp:spec_decode_num_accepted_tokens_total 9\n" in server.request("GET", "/metrics").text
    assert timings(n_max=5)["draft_n"] == 10
    assert timings(n_max=8, n_min=4)["draft_n"] == 8
    for off in ({"n_max": 0}, {"p_min": 1}, {"type": "none"}):
        assert "draft_n" not in timings(**off)
    assert server.get("/slots")[0]["speculative"]

    plain = serve()
    asked = {"speculative.type": "ngram-mod", "speculative.ngram_size_n": 1}
    assert guesses(plain.complete(TEXT, **LONG, **FEW_WORDS, **asked))[0] > 0
    for name, wrong in {"type": "draft-mtp", "n_max": -1, "p_min": 2}.items():
        refusal = plain.request("POST", "/completion", json={"prompt": "ban", f"speculative.{name}": wrong})
        assert f"speculative.{name}" in error_of(refusal, 400)["message"]


@pytest.mark.parametrize("name", ["ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"])
def test_every_look_up_guesses_a_repeat(serve, name):
    server = serve("--spec-type", name)
    reply = server.complete(TEXT, logit_bias=[[server.tokenize("ban")[-1], 100]], **LONG)
    assert guesses(reply)[1] >= 45


def test_start_up_says_what_has_no_effect(serve, tmp_path):
    head = tmp_path / "head.gguf"
    server = serve("--spec-type", "draft-eagle3", "-md", head, "--draft-max", 4, "--spec-ngram-mod-n-max", 9)
    for flag in ("--spec-type draft-eagle3", "--spec-draft-n-max", "--spec-ngram-mod-n-max"):
        assert f"{flag} has no effect" in server.log
    assert "draft_n" not in server.complete(TEXT)["timings"]
    assert "no effect" not in serve(*LOOK_UP).log


def test_a_draft_that_does_not_fit_is_refused(home, model_file, tmp_path: Path):
    for flags, status, cause in [
        (("-md", model_file("llama-bpe")), 2, "another vocabulary"),
        (("-md", model_file(replace(KINDS["llama"], chat=tiny_models.PHI3))), 2, "its token 5"),
        (("-md", tmp_path / "none.gguf"), 3, "none.gguf"),
        (("--spec-type", "psychic"), 2, "ngram-simple"),
    ]:
        assert cause in only_error(home.run("serve", "--port", 0, "-m", model_file(), *flags), status)
