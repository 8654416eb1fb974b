"""An image is read once, found again by its bytes, and gives the answer that it would without a cache."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
import requests
from harness import (
    PROBE,
    TIMEOUT_S,
    bits,
    cached,
    computed,
    error_of,
    largest_difference,
    libllama,
    prompt_length,
    source,
    wait_until,
)
from tiny_models import words
from tiny_projectors import VISIONS, encodes, picture, showing

RED, BLUE = picture(1), picture(2)
BEFORE, AFTER = words(70), words(20, seed=1)

# llama.cpp's kernels round differently for each size of batch.
TOLERANCE = {"exact": 0, "library": 0.05}

# llama.cpp's flash attention sums in half precision, which alone moves a logprob by 0.05.
PRECISE = ("-fa", "off")


@pytest.fixture(params=VISIONS)
def vision(request) -> str:
    return request.param


@pytest.fixture(params=TOLERANCE)
def engine(request, home) -> str:
    home.env["LLAMA_ARG_PREFIX_GRID"] = "0"  # Both reuse to the token. test_prefix_grid.py has the default.
    return request.param


def offset(server) -> int:
    """Of the image in a prompt that starts with BEFORE, counting a token that opens it."""
    return len(server.tokenize(BEFORE, add_special=True)) + 2


def test_another_image_of_the_same_size_is_not_taken_for_the_first(serve_vision, vision, engine):
    server = serve_vision("--kernels", engine, vision=vision)
    assert server.get("/props")["exact"] == (engine == "exact")
    red = server.complete(showing(BEFORE, RED, AFTER))
    tiles = encodes(server)
    blue = server.complete(showing(BEFORE, BLUE, AFTER))
    again = server.complete(showing(BEFORE, RED, AFTER))

    assert tiles >= 1
    assert encodes(server) == 2 * tiles
    # Tiled images open with a longer text, which is the same for both.
    assert cached(blue) <= offset(server) + (16 if vision == "idefics3" else 0)
    assert computed(again) == 1
    assert largest_difference(red, blue) > 0.1
    assert largest_difference(red, again) <= TOLERANCE[engine]
    cold = server.complete(showing(BEFORE, BLUE, AFTER), cache_prompt=False)
    assert largest_difference(blue, cold) <= TOLERANCE[engine]
    assert encodes(server) == 3 * tiles


def test_images_come_back_from_disk_and_are_not_encoded_again(serve_vision, vision, engine):
    shown = (BEFORE, RED, words(5), picture(3, (100, 180)))
    server = serve_vision("--kernels", engine, vision=vision)
    server.complete(showing(*shown, AFTER))
    from_ram = server.complete(showing(*shown, AFTER))
    other_question = showing(*shown, words(30, seed=2))
    cold = server.complete(other_question, cache_prompt=False)
    server.stop()

    server = serve_vision("--kernels", engine, vision=vision)
    from_disk = server.complete(showing(*shown, AFTER))
    assert (source(from_disk), computed(from_disk)) == ("disk", 1)
    assert bits(from_disk) == bits(from_ram)
    warm = server.complete(other_question)
    assert computed(warm) <= 32
    assert largest_difference(warm, cold) <= TOLERANCE[engine]
    assert encodes(server) == 0


def test_the_engines_agree(serve_vision, vision):
    # The tall image is longer than a batch, and than a block of llama.cpp's state.
    prompt = showing(BEFORE, picture(4, (160, 280)), words(3), RED, BLUE, AFTER)
    exact = serve_vision(vision=vision).complete(prompt)
    library = serve_vision("--kernels", "library", *PRECISE, vision=vision).complete(prompt)
    assert prompt_length(exact) == prompt_length(library)
    assert largest_difference(exact, library) < 0.02


def upstream_reply(home, prompt: dict, *flags) -> dict:
    """What the `llama-server` that is installed with llama.cpp answers."""
    libraries = libllama().resolve().parent
    program = libraries.parent / "bin/llama-server"
    if not program.exists():
        pytest.skip("no llama-server was installed with this llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--port", port, "-t", 1, "-np", 1, "-ngl", 0, "--no-mmproj-offload", *flags]
    env = home.env | {"LLAMA_MEDIA_MARKER": "<__media__>", "GGML_DISABLE_VULKAN": "1"}
    env["LD_LIBRARY_PATH"] = str(libraries)
    with subprocess.Popen(list(map(str, command)), env=env) as process, requests.Session() as http:
        http.trust_env = False

        def is_ready() -> bool:
            assert process.poll() is None
            try:
                return http.get(f"http://127.0.0.1:{port}/health", timeout=TIMEOUT_S).ok
            except requests.ConnectionError:
                return False

        try:
            wait_until(is_ready, "llama-server is ready")
            body = PROBE | {"prompt": prompt}
            return http.post(f"http://127.0.0.1:{port}/completion", json=body, timeout=TIMEOUT_S).json()
        finally:
            process.kill()


def test_llama_server_agrees(serve_vision, home, model_file, projector_file, vision):
    # Our engines share the code for positions and markers, so they cannot vouch for each other there.
    first, second = picture(4, (80, 120)), RED
    if vision == "idefics3":
        # We resize as transformers does, which tests/reference checks, and llama.cpp pads and filters
        # otherwise. They see the same in a square of one colour.
        first, second = picture(4, (1, 1)), picture(1, (1, 1))
    prompt = showing(BEFORE, first, words(3), second, words(2))
    files = ("-m", model_file(VISIONS[vision].model), "--mmproj", projector_file(vision))
    theirs, ours = (
        upstream_reply(home, prompt, *files, *PRECISE),
        serve_vision(vision=vision).complete(prompt),
    )
    assert prompt_length(ours) == prompt_length(theirs)
    assert largest_difference(ours, theirs) < 0.02


def test_the_bits_depend_on_neither_batch_nor_threads_nor_neighbours(serve_vision, vision):
    prompts = [showing(words(10 * seed, seed), picture(seed % 2, (200, 120)), AFTER) for seed in range(4)]
    prompts += [prompts[3], words(40)]
    alone = serve_vision("--cache-ram", 0, "--cache-disk", 0, vision=vision)
    expected = [bits(alone.complete(prompt, n_predict=12)) for prompt in prompts]
    crowded = serve_vision("-ub", 37, "-t", 2, vision=vision)
    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(lambda p: bits(crowded.complete(p, n_predict=12)), prompts)) == expected


def test_an_image_after_another_text_is_read_again_but_not_encoded_again(serve_vision):
    server = serve_vision()
    server.complete(showing(BEFORE, RED, AFTER))
    moved = showing(words(9, seed=5), RED, AFTER)
    warm = server.complete(moved)
    assert computed(warm) > 256
    assert encodes(server) == 1
    assert bits(warm) == bits(server.complete(moved, cache_prompt=False))


def test_a_prompt_may_end_in_an_image(serve_vision):
    server = serve_vision(vision="llava")
    first, again = (server.complete(showing(BEFORE, RED)) for _ in range(2))
    assert computed(again) == 64
    assert bits(again) == bits(first)
    assert encodes(server) == 1


def test_another_projector_or_size_shares_the_text_but_not_the_image(serve_vision):
    def ask(*flags, **options):
        server = serve_vision(*flags, vision="qwen3vl", **options)
        reply = server.complete(showing(BEFORE, RED, AFTER))
        server.stop()
        return reply

    first = ask()
    assert prompt_length(first) == 70 + 12 * 8 + 2 + 20
    assert computed(ask()) == 1
    assert cached(ask(seed=1)) == 71
    smaller, larger = ask("--image-max-tokens", 24), ask("--image-min-tokens", 384)
    assert (cached(smaller), prompt_length(smaller)) == (71, 70 + 6 * 4 + 2 + 20)
    assert (cached(larger), prompt_length(larger)) == (71, 70 + 24 * 16 + 2 + 20)


def test_a_shifted_context_drops_an_image_whole(serve_vision):
    server = serve_vision("-c", 128, "--context-shift", vision="qwen3vl")
    shifted = server.complete(showing(words(4), RED, words(6, seed=1)), n_predict=24)
    assert shifted["truncated"]
    # The 108 tokens and 20 more fill it. The first half ends inside the image, so the rest starts after it.
    rest = server.tokenize("<|vision_end|>" + words(6, seed=1)) + shifted["tokens"][:20]
    assert bits(shifted)[20:] == bits(server.complete(rest, cache_prompt=False))


def test_penalties_and_replies_pass_over_an_image(serve_vision):
    server = serve_vision()
    reply = server.complete(showing(BEFORE, RED, words(2)), repeat_penalty=1.2, dry_multiplier=1)
    assert re.search(r"<start_of_image><end_of_image>", reply["prompt"])
    assert len(server.get("/slots")) == 4


class TestSlotFiles:
    PROMPT = (BEFORE, RED, AFTER)

    @pytest.fixture
    def serve_slots(self, serve_vision, tmp_path):
        """Starts servers that share a slot folder, each with an empty store."""
        stores = (tmp_path / f"store-{number}" for number in range(10))
        return lambda *args, **options: serve_vision(
            "--slot-save-path", tmp_path / "slots", "--store", next(stores), *args, **options
        )

    def save(self, server, **fields) -> dict:
        reply = server.complete(showing(*self.PROMPT), **fields)
        assert server.post("/slots/0?action=save", filename="a")["n_saved"] == prompt_length(reply) + 3
        return reply

    def test_a_restored_image_is_not_encoded_again(self, serve_slots, vision, engine):
        first = self.save(serve_slots("--kernels", engine, vision=vision))
        server = serve_slots("--kernels", engine, vision=vision)
        server.post("/slots/0?action=restore", filename="a")
        again = server.complete(showing(*self.PROMPT))
        assert computed(again) == 1
        assert largest_difference(first, again) <= TOLERANCE[engine]
        assert encodes(server) == 0

    def test_state_that_was_not_kept_or_is_another_engines_is_made_from_the_images(self, serve_slots):
        self.save(serve_slots("--kernels", "library", vision="qwen35"), cache_prompt=False)
        server = serve_slots(vision="qwen35")
        server.post("/slots/0?action=restore", filename="a")
        again = server.complete(showing(*self.PROMPT))
        assert (computed(again), encodes(server)) == (1, 1)
        assert bits(again) == bits(server.complete(showing(*self.PROMPT), cache_prompt=False))

    def test_a_file_with_images_needs_its_projector_and_one_without_needs_none(self, serve_slots):
        saver = serve_slots()
        self.save(saver)
        saver.complete(AFTER)
        saver.post("/slots/0?action=save", filename="text")
        for server in (serve_slots(seed=1), serve_slots("--no-mmproj")):
            refusal = server.request("POST", "/slots/0?action=restore", json={"filename": "a"})
            assert "--mmproj" in error_of(refusal, 400)["message"]
            server.post("/slots/0?action=restore", filename="text")
            assert computed(server.complete(AFTER)) == 1


def test_an_image_is_embedded_as_it_is_read(serve_vision, vision):
    def states(server, *prompts):
        replies = server.post("/embeddings", content=list(prompts), embd_normalize=-1)
        return [np.array(reply["embedding"]) for reply in replies]

    exact, library = (
        serve_vision("--embeddings", "--kernels", kernels, *flags, vision=vision)
        for kernels, flags in (("exact", ("-ub", 24)), ("library", PRECISE))
    )
    prompt = showing(BEFORE, RED, AFTER)
    red, text, blue, again = states(exact, prompt, BEFORE, showing(BEFORE, BLUE, AFTER), prompt)
    assert len(red) == prompt_length(exact.complete(prompt))
    assert np.array_equal(red, again)
    assert np.array_equal(red[: len(text)], text)
    assert np.abs(red[-1] - blue[-1]).max() > 0.2
    assert np.abs(red[-1] - states(library, prompt)[0][-1]).max() < 0.1

    # The last state gives the logits that generating does.
    (output,) = (
        t for t in gguf.GGUFReader(exact.get("/props")["model_path"]).tensors if t.name == "output.weight"
    )
    logits = gguf.dequantize(output.data, output.tensor_type).astype(np.float64) @ red[-1]
    ids, logprobs = zip(*bits(exact.complete(prompt))[0][1], strict=True)
    assert np.diff(logits[list(ids)]) == pytest.approx(np.diff(logprobs), abs=0.1)
