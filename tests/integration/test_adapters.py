"""LoRA adapters and control vectors: what they compute, and that no state crosses from one to another."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from harness import bits, cached, computed, error_of, largest_difference, only_error, source, user, wait_until
from tiny_adapters import write_control_vector, write_lora, write_merged
from tiny_models import KINDS, Weights, words

TEXT = words(150)
ENGINES = pytest.mark.parametrize("kernels", ["exact", "library"])
DEEP = replace(KINDS["llama"], layers=4)


def scales(*values: float) -> list[dict]:
    return [{"id": number, "scale": value} for number, value in enumerate(values)]


@pytest.fixture
def lora(model_file, tmp_path):
    """Gives the file of an adapter, by its seed."""
    return lambda seed=1, model="llama": write_lora(tmp_path / f"lora-{seed}.gguf", model_file(model), seed)


@ENGINES
def test_adapters_answer_as_the_model_does_with_them_merged_in(serve, model_file, lora, tmp_path, kernels):
    kind = replace(KINDS["llama"], weights=Weights.F32)
    merged = write_merged(tmp_path / "merged.gguf", model_file(kind), {1: 1.0, 2: -0.5})
    expected = serve(model=merged).complete(TEXT)
    server = serve(
        "--kernels", kernels, "-t", 1, "--lora", lora(1), "--lora-scaled", f"{lora(2)}:-0.5", model=kind
    )
    assert largest_difference(server.complete(TEXT), expected) < 0.05
    assert largest_difference(server.complete(TEXT, lora=scales(1, 0)), expected) > 0.2


@pytest.mark.parametrize("kind", ["llama", "qwen3-moe", "gemma4", "qwen35", "mamba2"])
def test_state_is_reused_only_under_the_same_adapters(serve, serve_cold, lora, kind):
    flags = ("--lora", f"{lora(1, kind)},{lora(2, kind)}")
    choices = [scales(1, 0), scales(0, 1), scales(0.5, 0), scales(0, 0), scales(1, 1)]
    cold = serve_cold(*flags, "-t", 1, "-ub", 7, model=kind)
    expected = [bits(cold.complete(TEXT, lora=choice)) for choice in choices]
    assert len({repr(answer) for answer in expected}) == len(choices)

    server = serve(*flags, model=kind)
    assert server.get("/props")["exact"]
    for tier in ("none", "ram", "disk"):
        if tier == "disk":
            server.stop()
            server = serve(*flags, model=kind)
        for choice, answer in zip(choices, expected, strict=True):
            reply = server.complete(TEXT, lora=choice)
            assert (source(reply), bits(reply)) == (tier, answer)
            assert cached(reply) == 0 if tier == "none" else computed(reply) == 1


@ENGINES
def test_the_key_has_the_content_and_not_the_name_or_the_order(serve, model_file, lora, tmp_path, kernels):
    def reused(*flags) -> int:
        server = serve("--kernels", kernels, "-t", 1, *flags)
        reply = server.complete(TEXT)
        server.stop()
        return cached(reply)

    first, second = lora(1), lora(2)
    assert reused() == 0
    assert reused("--lora-scaled", f"{first}:0") > 0
    assert reused("--lora", first, "--lora", second) == 0
    renamed = first.rename(tmp_path / "renamed.gguf")
    assert reused("--lora", second, "--lora", renamed) > 0
    write_lora(renamed, model_file(), seed=3)
    assert reused("--lora", second, "--lora", renamed) == 0


def test_many_adapters_add_up_to_the_same_bits_at_every_start(serve_cold, lora):
    files = [str(lora(seed)) for seed in range(8)]
    answers = [bits(serve_cold("--lora", ",".join(files[i:] + files[:i])).complete(TEXT)) for i in range(3)]
    assert answers[0] == answers[1] == answers[2]


@ENGINES
def test_sixteen_adapters_give_the_same_bits_at_every_start(serve_cold, lora, kernels):
    files = [str(lora(seed)) for seed in range(16)]
    answers = [
        bits(
            serve_cold(
                "--kernels", kernels, "-t", 1, "--lora-scaled", ",".join(f"{file}:0.2" for file in order)
            ).complete(TEXT)
        )
        for order in (files, files[::-1], files[5:] + files[:5])
    ]
    assert answers[0] == answers[1] == answers[2]


@ENGINES
@pytest.mark.parametrize("kind", ["llama", "qwen3-moe"])
def test_a_merged_set_answers_as_its_members_do(serve_cold, model_file, lora, tmp_path, kernels, kind):
    """A third adapter at a tiny scale changes nothing, except that the set is merged."""
    kind = replace(KINDS[kind], weights=Weights.F32)
    narrow = write_lora(tmp_path / "narrow.gguf", model_file(kind), seed=4, rank=4, alpha=2)
    files = f"{lora(1, kind)},{narrow},{lora(2, kind)}"
    server = serve_cold("--kernels", kernels, "-t", 1, "--lora", files, model=kind)

    separate = server.complete(TEXT, lora=scales(0.5, -1, 0))
    assert largest_difference(server.complete(TEXT, lora=scales(0.5, -1, 1e-9)), separate) < 0.05
    assert largest_difference(server.complete(TEXT, lora=scales(0.5, -1, 1)), separate) > 0.2


def test_a_merged_set_has_the_same_bits_after_eviction_and_after_its_files_change(serve_cold, lora):
    files = [lora(seed) for seed in range(3)]
    server = serve_cold("--lora", ",".join(map(str, files)))
    choices = [scales(1, 0.5, step / 10) for step in range(1, 7)]
    first = [bits(server.complete(TEXT, lora=choice)) for choice in choices]
    assert len({repr(answer) for answer in first}) == len(choices)

    files[0].write_bytes(files[1].read_bytes())
    assert [bits(server.complete(TEXT, lora=choice)) for choice in choices] == first


def test_the_state_of_a_merged_set_is_found_on_disk_and_in_a_slot_file(serve, lora, tmp_path):
    flags = ("--lora", ",".join(str(lora(seed)) for seed in range(3)), "--slot-save-path", tmp_path / "slots")
    server = serve(*flags)
    answer = bits(server.complete(TEXT))
    server.post("/slots/0?action=save", filename="saved")
    server.stop()

    reply = serve(*flags).complete(TEXT)
    assert (source(reply), computed(reply), bits(reply)) == ("disk", 1, answer)

    other = serve("--store", tmp_path / "other", *flags)
    other.post("/slots/0?action=restore", filename="saved")
    reply = other.complete(TEXT)
    assert (computed(reply), bits(reply)) == (1, answer)
    assert cached(other.complete(TEXT, lora=scales(1, 1, 0.5))) == 0


def test_the_servers_scales_are_listed_and_set(serve, model_file, lora, tmp_path):
    named = write_lora(tmp_path / "named.gguf", model_file(), 2, task_name="legal")
    server = serve("--lora", lora(1), "--lora-scaled", f"{named}:0.5")
    assert server.get("/lora-adapters") == [
        {"id": 0, "path": str(lora(1)), "scale": 1, "task_name": "", "prompt_prefix": ""},
        {"id": 1, "path": str(named), "scale": 0.5, "task_name": "legal", "prompt_prefix": ""},
    ]
    both = server.complete(TEXT)
    assert (
        bits(server.complete(TEXT, lora=[])) == bits(server.complete(TEXT, lora=scales(1, 0.5))) == bits(both)
    )

    second = [{"id": 1, "scale": 2}]
    alone = server.chat([user(TEXT)], lora=second)
    assert bits(alone) != bits(server.chat([user(TEXT)]))
    assert server.call("POST", "/lora-adapters", second) == {"success": True}
    assert [adapter["scale"] for adapter in server.get("/lora-adapters")] == [0, 2]
    again = server.chat([user(TEXT)])
    assert (bits(again), computed(again)) == (bits(alone), 1)
    assert server.complete(TEXT, lora=second)["generation_settings"]["lora"] == second


def test_each_tenant_has_its_own_scales_also_after_sleep(serve, lora, tmp_path):
    flags = ("--api-key", "ours,theirs", "--slot-save-path", tmp_path, "--sleep-idle-seconds", 1)
    server = serve("--lora", lora(), "--embeddings", "--pooling", "mean", *flags)

    def under(key: str):
        server.http.headers["Authorization"] = f"Bearer {key}"
        return server

    def observe(key: str, **fields) -> tuple:
        embedding = under(key).post("/v1/embeddings", input=TEXT, **fields)["data"]
        return bits(server.complete(TEXT, **fields)), embedding

    whole, half = observe("ours"), observe("ours", lora=scales(0.5))
    assert whole != half
    for key in ("ours", "theirs"):
        under(key).put("notes", words(100, seed=5))
    under("ours").call("POST", "/lora-adapters", scales(0.5))
    for key, scale, is_cached in (("ours", 0.5, False), ("theirs", 1, True)):
        assert under(key).get("/lora-adapters")[0]["scale"] == scale
        assert server.get("/v1/documents/notes")["cached"] == is_cached

    assert observe("theirs") == whole
    server.post("/slots/0?action=save", filename="saved")
    sleeps = server.log.count("asleep")
    wait_until(lambda: server.log.count("asleep") > sleeps, "the model sleeps")
    assert (observe("ours"), observe("theirs")) == (half, whole)
    server.post("/slots/0?action=restore", filename="saved")
    server.call("POST", "/lora-adapters", scales(0.25))
    refusal = server.request("POST", "/slots/0?action=restore", json={"filename": "saved"})
    assert "other LoRA adapters or scales" in error_of(refusal, 400)["message"]


def test_adapters_can_be_loaded_without_being_applied(serve, serve_cold, lora):
    server = serve("--lora", lora(), "--lora-init-without-apply")
    plain = bits(serve_cold().complete(TEXT))
    assert server.get("/lora-adapters")[0]["scale"] == 0
    assert bits(server.complete(TEXT)) == plain != bits(server.complete(TEXT, lora=scales(1)))


def test_requests_with_different_adapters_run_at_once(serve, serve_cold, lora):
    server, cold = serve("--lora", lora()), serve_cold("--lora", lora())
    choices = [scales(scale) for scale in (0, 0, 0.3, 0.7, 1, 1)]
    with ThreadPoolExecutor(len(choices)) as pool:
        replies = list(pool.map(lambda choice: server.complete(TEXT, lora=choice, n_predict=60), choices))
    for choice, reply in zip(choices, replies, strict=True):
        assert bits(reply) == bits(cold.complete(TEXT, lora=choice, n_predict=60))


def test_a_document_is_read_in_under_the_servers_adapters(serve, lora):
    server = serve("--lora", lora())
    server.put("notes", TEXT, "completion")
    assert cached(server.complete(" ban", document="notes")) >= 150
    assert cached(server.complete(" ban", document="notes", lora=scales(0))) == 0


def test_a_slot_file_restores_only_where_its_adapters_are(serve, lora, tmp_path):
    def start(name: str, *flags):
        return serve("--store", tmp_path / name, "--slot-save-path", tmp_path / "slots", *flags)

    def restore(server, name: str):
        return server.request("POST", "/slots/0?action=restore", json={"filename": name})

    server = start("first", "--lora", lora(1))
    answers = {}
    for name, choice in {"usual": [], "own": scales(0.5)}.items():
        answers[name] = choice, bits(server.complete(TEXT, lora=choice))
        server.post("/slots/0?action=save", filename=name)

    for flags in ((), ("--lora", lora(2))):
        other = start("other", *flags)
        for name in answers:
            assert "LoRA" in error_of(restore(other, name), 400)["message"]
    assert (
        "LoRA" in error_of(restore(start("other", "--lora-scaled", f"{lora(1)}:2"), "usual"), 400)["message"]
    )

    same = start("same", "--lora", lora(1))
    for name, (choice, answer) in answers.items():
        assert restore(same, name).status_code == 200
        reply = same.complete(TEXT, lora=choice)
        assert (computed(reply), bits(reply)) == (1, answer)
    assert cached(same.complete(TEXT, lora=scales(0))) == 0


def test_a_wrong_scale_or_id_is_refused_and_changes_nothing(serve, lora):
    server = serve("--lora", lora())
    for wrong, cause in [
        (scales(1, 1), "no LoRA adapter 1"),
        ([{"scale": 1}], "id"),
        ([{"id": -1, "scale": 1}], "id"),
        ([{"id": 0, "scale": "high"}], "scale"),
        ([{"id": 0, "scale": 1e30}], "scale"),
        ({"id": 0, "scale": 1}, "array"),
    ]:
        for path, body in {"/lora-adapters": wrong, "/completion": {"prompt": "ban", "lora": wrong}}.items():
            assert cause in error_of(server.request("POST", path, json=body), 400)["message"]
    assert server.get("/lora-adapters")[0]["scale"] == 1
    plain = serve()
    assert plain.get("/lora-adapters") == []
    refusal = plain.request("POST", "/completion", json={"prompt": "ban", "lora": scales(1)})
    assert "--lora" in error_of(refusal, 400)["message"]


def test_a_file_that_does_not_fit_is_refused_at_start_up(home, model_file, lora, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(lora().read_bytes()[:-100])
    for flags, status, cause in [
        (("--lora", lora(2, "qwen2")), 2, "another model"),
        (("--lora", lora(3, replace(KINDS["llama"], width=64))), 2, "another model"),
        (("--lora", lora(4, DEEP)), 2, "another model"),
        (("--lora", model_file()), 2, "no adapter"),
        (("--lora", cut), 2, "damaged"),
        (("--lora", tmp_path / "none.gguf"), 3, "none.gguf"),
        (("--lora-scaled", lora()), 2, "FILE:SCALE"),
        (("--control-vector", write_control_vector(tmp_path / "a", width=64)), 2, "another model"),
        (("--control-vector", write_control_vector(tmp_path / "b", layers=[9])), 2, "another model"),
        (("--control-vector", lora()), 2, "direction"),
        (("--control-vector", cut), 2, "damaged"),
        (("--control-vector", tmp_path / "none.gguf"), 3, "none.gguf"),
        (("--control-vector-layer-range", 3, 1), 2, "lower layer first"),
        (("--control-vector-layer-range", 3), 2, "two layers"),
    ]:
        assert cause in only_error(home.run("serve", "--port", 0, "-m", model_file(), *flags), status), flags


@ENGINES
def test_control_vectors_are_known_by_what_they_add(serve, tmp_path, kernels):
    def ask(*flags) -> dict:
        server = serve("--kernels", kernels, "--prefix-grid", 0, "-t", 1, *flags, model=DEEP)
        reply = server.complete(TEXT)
        server.stop()
        return reply

    def vector(name: str, **options):
        return write_control_vector(tmp_path / name, **options)

    whole = vector("whole", layers=(1, 2, 3))
    plain = ask()
    assert computed(ask("--control-vector-scaled", f"{whole}:0")) == 1
    for flags, equal in [
        (("--control-vector", whole), f"{vector('low', layers=[1])},{vector('high', layers=(2, 3))}"),
        (("--control-vector-scaled", f"{whole}:-2"), vector("turned", layers=(1, 2, 3), gain=-2)),
        (("--control-vector", whole, "--control-vector-layer-range", 2, 2), vector("middle", layers=[2])),
    ]:
        steered = ask(*flags)
        assert cached(steered) == 0
        assert largest_difference(steered, plain) > 0.1
        again = ask("--control-vector", equal)
        assert computed(again) == 1
        assert largest_difference(again, steered) <= (0 if kernels == "exact" else 0.05)


def test_embeddings_follow_adapters_and_control_vectors(serve, lora, tmp_path):
    def embedding(server, **fields) -> list[float]:
        return server.post("/v1/embeddings", input=TEXT, **fields)["data"][0]["embedding"]

    flags = ("--embeddings", "--pooling", "mean")
    plain = embedding(serve(*flags))
    server = serve(*flags, "--lora", lora())
    assert (
        embedding(server, lora=scales(0)) == plain != embedding(server) == embedding(server, lora=scales(1))
    )
    vector = write_control_vector(tmp_path / "vector.gguf", layers=[1])
    assert embedding(serve(*flags, "--control-vector", vector)) != plain
