"""Each sampler does its arithmetic: the chances that it leaves are held against the model's own logprobs."""

import numpy as np
import pytest
from harness import bits, cached, only_error, user
from tiny_models import words

PROMPT = words(30)
ALL = 10_000  # More than the vocabulary.
PLAIN = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1, "ignore_eos": False}


def chances(server, prompt=PROMPT, **fields) -> dict[int, float]:
    """The first token's chances, likeliest first, when only `fields` change them."""
    reply = server.complete(prompt, n_predict=1, n_probs=ALL, post_sampling_probs=True, **(PLAIN | fields))
    [step] = reply["completion_probabilities"]
    left = {top["id"]: top["prob"] for top in step["top_probs"]}
    assert step["prob"] == left[step["id"]]
    return left


def logprobs(server, prompt=PROMPT) -> dict[int, float]:
    [(_, top)] = bits(server.complete(prompt, n_predict=1, n_probs=ALL))
    return dict(top)


def softmax(logits: dict[int, float]):
    total = sum(np.exp(logit) for logit in logits.values())
    return pytest.approx({token: np.exp(logit) / total for token, logit in logits.items()}, rel=1e-3)


def only(logits: dict[int, float], tokens) -> dict[int, float]:
    kept = {token: logits[token] for token in tokens}
    assert 1 < len(kept) < len(logits), "the setting must leave some tokens, but not all"
    return kept


def shifted(logits: dict[int, float], amounts: dict[int, float]) -> dict[int, float]:
    return {token: logit + amounts.get(token, 0) for token, logit in logits.items()}


def test_temperature_scales_the_logits(server):
    logits = logprobs(server)
    assert chances(server) == softmax(logits)
    assert chances(server, temperature=2) == softmax({token: x / 2 for token, x in logits.items()})
    assert chances(server, temperature=0) == {next(iter(logits)): 1}

    entropy = -sum(np.exp(x) * x for x in logits.values()) / np.log(len(logits))
    dynamic = 1 + 2 * entropy**2
    assert chances(server, temperature=2, dynatemp_range=1, dynatemp_exponent=2) == softmax(
        {token: x / dynamic for token, x in logits.items()}
    )


def test_each_filter_leaves_the_tokens_that_it_should(server):
    logits = logprobs(server)
    ids, x = np.array(list(logits)), np.array(list(logits.values()))
    p = np.exp(x)
    by_typicality = np.argsort(np.abs(x - (p * x).sum()))
    for fields, kept in [
        ({"top_k": 5}, ids[:5]),
        ({"top_p": 0.9}, ids[: np.searchsorted(p.cumsum(), 0.9) + 1]),
        ({"min_p": 0.02}, ids[p >= 0.02 * p[0]]),
        ({"typical_p": 0.8}, ids[by_typicality][: np.searchsorted(p[by_typicality].cumsum(), 0.8) + 1]),
        ({"top_n_sigma": 2}, ids[x >= x[0] - 2 * x.std()]),
        ({"xtc_probability": 1, "xtc_threshold": (p[2] + p[3]) / 2}, ids[2:]),
        ({"top_p": 0, "min_keep": 7}, ids[:7]),
        ({"mirostat": 2, "mirostat_tau": 4, "top_k": 1}, ids[-np.log2(p) <= 8]),
    ]:
        assert chances(server, **fields) == softmax(only(logits, kept.tolist())), fields


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat_steers_towards_its_target(server, version):
    def surprise(tau: float, eta: float = 0.1) -> float:
        fields = PLAIN | {"mirostat": version, "mirostat_tau": tau, "mirostat_eta": eta, "ignore_eos": True}
        steps = server.complete(PROMPT, n_predict=100, **fields)["completion_probabilities"]
        return -np.mean([step["logprob"] for step in steps])

    assert surprise(0.5) < surprise(8)
    assert surprise(2, eta=0) != surprise(2, eta=1)


def test_penalties_count_the_last_tokens_of_the_prompt(server):
    a, b, c = server.tokenize("ban ten kin")
    prompt = [1, c, a, b, a]
    logits = logprobs(server, prompt)
    assert chances(server, prompt, presence_penalty=1, repeat_last_n=3) == softmax(
        shifted(logits, {a: -1, b: -1})
    )
    assert chances(server, prompt, frequency_penalty=1, repeat_last_n=3) == softmax(
        shifted(logits, {a: -2, b: -1})
    )
    assert chances(server, prompt, presence_penalty=1, repeat_last_n=0) == softmax(logits)

    left = chances(server, prompt, repeat_penalty=1.5, repeat_last_n=3)
    moved = {token: np.log(left[token] / left[c]) - (logits[token] - logits[c]) for token in logits}
    assert {token for token, by in moved.items() if abs(by) > 1e-3} == {a, b}
    assert max(moved[a], moved[b]) < 0


def test_penalties_count_the_answer_too(server):
    assert len(set(server.complete(PROMPT, n_predict=60)["tokens"])) < 60
    assert len(set(server.complete(PROMPT, n_predict=60, presence_penalty=100)["tokens"])) == 60


def test_dry_penalises_the_token_that_would_extend_a_repeat(server):
    a, b, c, d = server.tokenize("ban ten kin don")
    prompt = [1, a, b, c, d, a, b, c]
    logits = logprobs(server, prompt)
    for fields, penalty in [
        ({}, 1.75),
        ({"dry_base": 0}, 1.75),
        ({"dry_base": 2, "dry_allowed_length": 1}, 4),
        ({"dry_allowed_length": 4}, 0),
        ({"dry_penalty_last_n": 4}, 0),
        ({"dry_sequence_breakers": ["ten"]}, 0),
    ]:
        left = chances(server, prompt, dry_multiplier=1, **fields)
        assert left == softmax(shifted(logits, {d: -penalty})), fields


def test_a_huge_window_is_clamped_to_the_context(server):
    fields = {"presence_penalty": 1, "dry_multiplier": 1}
    expected = chances(server, repeat_last_n=-1, **fields)
    before = server.peak_memory()
    assert chances(server, repeat_last_n=2**31 - 1, dry_penalty_last_n=2**31 - 1, **fields) == expected
    assert server.peak_memory() - before < 64 << 20


def test_a_bias_may_be_given_in_any_form(server):
    logits = logprobs(server)
    a, b = server.tokenize("ban ten")
    expected = shifted(logits, {a: 2.5})
    del expected[b]
    for bias in [[[a, 2.5], [b, False]], [["ban", 2.5], ["ten", False]], {a: 2.5, "ten": False}]:
        assert chances(server, logit_bias=bias) == softmax(expected), bias
    echoed = server.complete(PROMPT, logit_bias=bias)["generation_settings"]["logit_bias"]
    assert chances(server, logit_bias=echoed) == softmax(expected)


def test_samplers_says_which_run_and_in_what_order(server):
    logits = logprobs(server)
    fields = {"temperature": 3, "min_p": 0.1, "top_k": 1}
    best = max(logits.values())
    for orders, scale in [((["min_p", "unknown", "temperature"], "mt"), 1), ((["temp", "min-p"], "tm"), 3)]:
        kept = only(logits, [token for token, x in logits.items() if (x - best) / scale >= np.log(0.1)])
        for order in orders:
            assert chances(server, samplers=order, **fields) == softmax({t: x / 3 for t, x in kept.items()})
    assert chances(server, samplers=[], **fields) == softmax(logits)


def test_extreme_settings_still_leave_a_distribution(server):
    a, b = server.tokenize("ban ten")
    for fields in [
        {"temperature": 1e-38},
        {"temperature": 3e38, "dynatemp_range": 1000},
        {"temperature": 0, "dynatemp_range": 1, "dynatemp_exponent": 1000},
        {"repeat_penalty": 0, "temperature": 1e-30},
        {"logit_bias": [[a, 3e38], [a, 3e38], [b, False]], "typical_p": 0.5, "temperature": 0.01},
        {
            "dry_multiplier": 1000,
            "dry_base": 1000,
            "grammar": 'root ::= " ban"',
            "samplers": "kd",
            "top_k": 1,
        },
        {"min_keep": 2**31 - 1, "top_p": 0.1, "min_p": 0.9, "typical_p": 0.1, "xtc_probability": 1},
        {"mirostat": 1, "mirostat_tau": 1000, "temperature": 0},
    ]:
        assert sum(chances(server, [a] * 50, **fields).values()) == pytest.approx(1, abs=1e-3), fields


def test_a_seeded_sample_with_penalties_is_the_same_warm_and_cold(serve, serve_cold, memory):
    fields = PLAIN | {"n_predict": 30, "repeat_penalty": 1.3, "repeat_last_n": -1, "dry_multiplier": 1}
    fields |= {"xtc_probability": 0.5, "ignore_eos": True}
    server = serve(model=memory)
    server.complete(PROMPT)
    warm, cold = (each.complete(PROMPT, **fields) for each in (server, serve_cold(model=memory)))
    assert (cached(warm), cached(cold)) == (warm["tokens_evaluated"] - 1, 0)
    assert bits(warm) == bits(cold)
    assert bits(server.complete(PROMPT, **(fields | {"repeat_penalty": 1}))) != bits(cold)


def test_chat_takes_the_same_fields(server):
    reply = server.chat([user("ban")], logit_bias={"ten": 100}, post_sampling_probs=True)
    assert reply["choices"][0]["message"]["content"] == " ten" * 4
    assert [step["prob"] for step in reply["choices"][0]["logprobs"]["content"]] == [1] * 4


def test_each_flag_sets_the_default_of_its_field(serve, tmp_path):
    numbers = {
        "--dynatemp-range": "dynatemp_range",
        "--dynatemp-exp": "dynatemp_exponent",
        "--typical": "typical_p",
        "--top-nsigma": "top_n_sigma",
        "--mirostat-ent": "mirostat_tau",
        "--mirostat-lr": "mirostat_eta",
    }
    for field in (
        "xtc_probability",
        "xtc_threshold",
        "dry_multiplier",
        "repeat_penalty",
        "presence_penalty",
        "frequency_penalty",
    ):
        numbers[f"--{field}"] = field
    settings = {field: (index + 1) / 16 for index, field in enumerate(numbers.values())}
    others = {"dry_base": 1.5, "min_keep": 3, "repeat_last_n": 4, "dry_allowed_length": 5}
    others |= {"dry_penalty_last_n": 6, "mirostat": 2, "grammar": "root ::= [ a-z]+"}
    flags = [f"{flag}={settings[field]}" for flag, field in numbers.items()]
    flags += [f"--{field}={value}" for field, value in others.items()]
    flags += ["--samplers", "temp;top_k", "-l", "7+1.5", "-l", "8-inf", "--ignore-eos"]
    flags += ["--dry-sequence-breaker", "a", "--dry-sequence-breaker", r"\n"]
    settings |= others | {
        "samplers": ["temperature", "top_k"],
        # The last two are the end tokens, which `ignore_eos` bans.
        "logit_bias": [{"token": t, "bias": b} for t, b in {7: 1.5, 8: False, 2: None, 4: None}.items()],
        "ignore_eos": True,
        "dry_sequence_breakers": ["a", "\n"],
    }
    request = {"prompt": PROMPT, "n_predict": 20, "n_probs": 2, "seed": 1}
    reply = serve(*flags).post("/completion", **request)
    assert {field: reply["generation_settings"][field] for field in settings} == settings

    (tmp_path / "grammar").write_text('root ::= "yes"\n')
    other = serve("--grammar-file", tmp_path / "grammar", "--sampling-seq", "tk")
    plain = other.post("/completion", **request)
    assert (plain["content"], plain["generation_settings"]["samplers"]) == ("yes", settings["samplers"])
    assert bits(other.post("/completion", **request, **settings)) == bits(reply)


def test_a_bad_flag_is_named(home):
    for flag, value in [
        ("--mirostat", 3),
        ("--typical", 2),
        ("--samplers", "top_k;nope"),
        ("--sampling-seq", "kz"),
        ("--logit-bias", "15"),
        ("--grammar", "root ::= ("),
        ("--grammar-file", home.path / "absent"),
    ]:
        assert only_error(home.run("serve", "--port", 0, flag, value), 2).startswith(f"error: {flag} ")


def test_the_settings_show_ignore_eos_as_bans_of_the_end_tokens(server):
    def biases(**fields):
        return server.complete(PROMPT, **fields)["generation_settings"]["logit_bias"]

    assert {"token": server.tokenize("</s>")[0], "bias": None} in biases(ignore_eos=True)
    assert biases(ignore_eos=False) == []
