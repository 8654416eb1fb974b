"""/infill, as editors use it."""

from dataclasses import replace

from harness import PROBE, bits, cached, error_of
from tiny_models import CHATML, KINDS, Chat, words

PRE, SUF, MID, REPO, SEP = (
    "<|fim_prefix|>",
    "<|fim_suffix|>",
    "<|fim_middle|>",
    "<|repo_name|>",
    "<|file_sep|>",
)
CODER = replace(KINDS["qwen2"], chat=Chat(CHATML.template, (*CHATML.markers, PRE, SUF, MID, REPO, SEP)))
PLAIN_CODER = replace(KINDS["llama-bpe"], chat=Chat(CHATML.template, (*CHATML.markers, PRE, SUF, MID)))
GAP = {"input_prefix": "def f():\n", "prompt": "  return", "input_suffix": "\nf()\n"}
EXTRA = [{"filename": "a.py", "text": "A\n", "time": [1, 2]}, {"text": "B\n"}]


def infill(server, **fields) -> dict:
    return server.post("/infill", **(PROBE | GAP | fields))


def test_the_prompt_lists_the_files_and_then_the_gap(serve):
    server = serve(model=CODER)
    reply = infill(server, input_extra=EXTRA)
    assert reply["prompt"] == (
        f"{REPO}myproject\n{SEP}a.py\nA\n{SEP}tmp\nB\n{SEP}filename\n{PRE}def f():\n  return{SUF}\nf()\n{MID}"
    )
    assert bits(reply) == bits(server.complete(reply["prompt"], cache_prompt=False))

    # A file that spells a marker is only text.
    assert infill(server, input_suffix=MID)["tokens_evaluated"] > infill(server)["tokens_evaluated"]


def test_the_suffix_can_come_first_and_files_need_no_marker(serve):
    reply = infill(serve("--spm-infill", model=PLAIN_CODER), input_extra=EXTRA[:1])
    assert reply["prompt"] == f"\n\n--- snippet ---\n\nA\n<s>{SUF}\nf()\n{PRE}def f():\n  return{MID}"


def test_long_texts_lose_what_is_far_from_the_gap(serve):
    server = serve("-c", 256, "-b", 64, model=CODER)
    before, after, extra = words(500, 1), words(500, 2), words(500, 3)
    reply = infill(server, input_prefix=before, input_suffix=after, prompt="", input_extra=[{"text": extra}])
    files, near = reply["prompt"].split(f"{SEP}filename\n{PRE}")
    kept_before, kept_after = near.removesuffix(MID).split(SUF)
    assert kept_before.split() == before.split()[-48:]
    assert kept_after.split() == after.split()[:14]
    assert extra.endswith(files)
    assert len(files.split()) > 100
    assert not reply["truncated"]


def test_files_that_were_read_ahead_are_reused_wherever_the_cursor_is(serve):
    server = serve(model=CODER)
    extra = [{"filename": "a.py", "text": words(300)}]
    ahead = {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "samplers": []}
    assert cached(infill(server, input_extra=extra, t_max_prompt_ms=1, t_max_predict_ms=1, **ahead)) == 0
    fields = {"input_extra": extra, "n_indent": 2, "t_max_predict_ms": 500}
    reply = infill(server, response_fields=["content", "timings/cache_n"], **fields)
    assert reply["timings/cache_n"] > 300
    assert reply["content"] == infill(server, cache_prompt=False, **fields)["content"]


def test_the_infill_sampler_ends_where_the_model_is_unsure(serve):
    server = serve(model=CODER)
    unsure = {"temperature": 1000, "ignore_eos": False, "top_k": 40, "seed": 1, "n_predict": 4}
    assert infill(server, samplers=["top_k", "temperature"], **unsure)["tokens_predicted"] == 4
    reply = infill(server, samplers=["top_k", "temperature", "infill"], **unsure)
    assert (reply["tokens_predicted"], reply["stop_type"]) == (1, "eos")


def test_wrong_fields_are_named(serve):
    server = serve(model=CODER)
    for fields, name in [
        ({"input_prefix": None}, "input_prefix"),
        ({"prompt": 1}, "prompt"),
        ({"input_extra": "a"}, "input_extra"),
        ({"input_extra": [{"filename": "a"}]}, "input_extra[0].text"),
        ({"input_extra": [{"filename": 1, "text": "a"}]}, "input_extra[0].filename"),
    ]:
        assert f"`{name}`" in error_of(server.request("POST", "/infill", json=GAP | fields), 400)["message"]


def test_a_model_without_the_tokens_says_what_to_use(server):
    assert "code model" in error_of(server.request("POST", "/infill", json=GAP), 501)["message"]
