"""Answers follow a grammar, and no grammar harms the server."""

import re

import pytest
from harness import PROBE, answer, bits, error_of, user
from tiny_models import words

PROMPT = words(30)
TOKEN, WORD, PATTERN, WHOLE_PATTERN = range(4)


def refusal(server, **fields) -> str:
    response = server.request(
        "POST", "/completion", json=PROBE | {"prompt": PROMPT, "n_predict": 50} | fields
    )
    return error_of(response, 400)["message"]


@pytest.mark.parametrize("model", ["llama", "llama-bpe"])
def test_an_answer_matches_the_grammar(serve, model):
    server = serve(model=model)
    grammar = r"""
        root ::= "[" item ("," item){2,3} "]"  # A comment.
        item ::= ( [0-9]{ 1, 2 } |
                   "\u00e9"{1,3} [^\x00-\x60\x63-\U0010FFFF]? )
    """
    item = "([0-9]{1,2}|\u00e9{1,3}[ab]?)"
    replies = [
        server.complete(PROMPT, grammar=grammar, n_predict=100, temperature=2, seed=seed, ignore_eos=seed < 4)
        for seed in range(8)
    ]
    for reply in replies:
        assert re.fullmatch(rf"\[{item}(,{item}){{2,3}}\]", reply["content"])
        assert reply["stop_type"] == "eos"
    assert len({reply["content"] for reply in replies}) > 1
    assert answer(server.chat([user("ban")], grammar='root ::= "yes"')) == "yes"


def test_a_grammar_that_allows_the_answer_changes_nothing(server):
    fields = {"temperature": 1, "seed": 1, "n_predict": 20, "top_k": 5}
    assert bits(server.complete(PROMPT, grammar="root ::= .*", **fields)) == bits(
        server.complete(PROMPT, **fields)
    )


def test_an_end_token_waits_for_the_end_of_the_grammar(server):
    fields = {"logit_bias": [[2, 1000]], "ignore_eos": False, "n_predict": 20}
    assert server.complete(PROMPT, **fields)["tokens"] == [2]
    assert server.complete(PROMPT, grammar='root ::= "xyz" "!"*', **fields)["content"] == "xyz"
    ignoring = server.complete(PROMPT, grammar='root ::= "xyz" "!"*', **(fields | {"ignore_eos": True}))
    assert ignoring["content"] == "xyz" + "!" * 17


def test_a_broken_or_harmful_grammar_is_refused_with_its_position(server):
    expected = bits(server.complete(PROMPT))
    before = server.peak_memory()
    doubling = "".join(f'r{n} ::= r{n + 1} "a" | r{n + 1} "b"\n' for n in range(60))
    chain = [f"r{n} ::= r{n + 1}\n" for n in range(40_000)] + ['r40000 ::= "a"\n']
    for grammar, problem in [
        ('root ::= "a"\nb = "c"', "line 2, column 3: expected ::="),
        ('root ::= "\u00e9" "a', "line 1, column 14: this lacks its closing"),
        ('root ::= ("a"', r"column 14: expected \)"),
        (r'root ::= "\d"', "column 11: the escapes are"),
        (r'root ::= "\x1"', "column 14: expected a hex"),
        ("root ::= other", "column 10: no rule is named other"),
        ('start ::= "a"', "no rule is named root"),
        ('root ::= ""*', "column 12: there is nothing to repeat"),
        ("root ::= <nothing>", "column 10: this is not one token"),
        ('root ::= "a"\0', "column 13: write a NUL"),
        ('root ::= root "a" | "a"', "column 10: this is left recursion"),
        ('root ::= x root "a" | "a"\nx ::= y\ny ::= ""', "left recursion"),
        ('root ::= "a"{5,2}', "column 13: the most repetitions are fewer"),
        ('root ::= "a"{99999999999999999999999}', "column 13: at most 1999"),
        ('root ::= ("a"{0,100}){0,100}', "column 22: at most 1999"),
        ('root ::= "' + "a" * 500_000 + '"{1999}', "too large"),
        ("root ::= " + "(" * 100_000, "nested more than"),
        ('root ::= "a"' + "?" * 100_000, "too many rules"),
        (f'root ::= r0\n{doubling}r60 ::= "a"', "ways"),
        ("root ::= r0\n" + "".join(chain), "too many rules"),
        ("".join(reversed(chain)) + "root ::= r0", "too many rules"),
    ]:
        message = refusal(server, grammar=grammar, stream=True)
        assert message.startswith("`grammar` is not valid at line "), grammar[:40]
        assert re.search(problem, message), grammar[:40]
    assert refusal(server, grammar='root ::= ("a" |)*').startswith(
        "`grammar` repeats an item that may be empty"
    )
    assert server.peak_memory() - before < 256 << 20
    assert bits(server.complete(PROMPT)) == expected
    assert server.complete(PROMPT, grammar='root ::= ("a"?)* "b"{0,1999}')["tokens_predicted"] == 4


def test_a_dead_end_is_an_error(server):
    assert server.complete(PROMPT, grammar='root ::= "a" <[300]>')["tokens"][1] == 300
    fields = {"grammar": 'root ::= "a" <[300]>', "logit_bias": [[300, False]]}
    assert "stuck at its token 2" in refusal(server, **fields)
    assert "stuck" in server.stream("/completion", prompt=PROMPT, **fields)[-1]["error"]["message"]
    assert "stuck" in refusal(server, grammar='root ::= "a" root "b" | "a" root "c"')


def test_a_lazy_grammar_holds_from_its_trigger_on(server):
    free = server.complete(PROMPT, n_predict=6)
    pieces = [step["token"] for step in free["completion_probabilities"]]
    word = pieces[3]
    assert word not in pieces[:3]
    before = "".join(pieces[:4])

    def lazily(opening: str, **trigger) -> dict:
        return {"grammar": f'root ::= "{opening}" "!?"', "grammar_lazy": True, "grammar_triggers": [trigger]}

    for fields in [
        lazily(word, type=TOKEN, value=word, token=free["tokens"][3]),
        lazily(word, type=WORD, value=word),
        lazily(before[-len(word) - 2 :], type=WORD, value=before[-len(word) - 2 :]),
        lazily(word[1:], type=PATTERN, value=rf"\w\s({word[1:]})"),
        lazily(word, type=WHOLE_PATTERN, value=rf"[\s\S]*?({word})"),
    ]:
        assert server.complete(PROMPT, n_predict=20, **fields)["content"] == before + "!?", fields
    for fields in [lazily("x", type=WORD, value="never"), lazily(word, type=WHOLE_PATTERN, value=word)]:
        assert bits(server.complete(PROMPT, n_predict=6, **fields)) == bits(free)

    assert "stuck" in refusal(server, **lazily("x", type=WORD, value=word))
    assert refusal(server, **lazily("x", type=PATTERN, value="(")).startswith("`grammar_triggers`")
    assert refusal(server, grammar='root ::= "x"', grammar_lazy=True).startswith("`grammar_triggers`")


def test_a_pattern_that_would_backtrack_for_ever_does_not(server):
    triggers = [{"type": PATTERN, "value": r"^([\s\S]*)*\x01"}]
    fields = {"grammar": "root ::= .*", "grammar_lazy": True, "grammar_triggers": triggers}
    assert server.complete(PROMPT, n_predict=40, **fields)["tokens_predicted"] == 40


def test_a_control_token_is_shown_only_if_it_is_preserved(server):
    grammar = 'root ::= "a" <|im_start|> "b"'
    assert server.complete(PROMPT, grammar=grammar)["content"] == "ab"
    preserved = ["<|im_start|>", "several tokens"]
    assert server.complete(PROMPT, grammar=grammar, preserved_tokens=preserved)["content"] == "a<|im_start|>b"
