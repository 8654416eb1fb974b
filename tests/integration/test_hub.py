"""Downloading with -hf, from a hub on loopback."""

import hashlib
import re
import shutil
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mock_hub
import pytest
import tiny_checkpoints
import tiny_models
from harness import assistant, bits, only_error, user, wait_until
from mock_hub import REPOSITORY, MockHub, cut_after, flip_a_bit, status
from tiny_projectors import data_url, picture

DEFAULT = "tiny-Q4_K_M.gguf"
TOKEN = "hf_not_a_real_token"
NOT_FOUND, UNSUPPORTED, UNAVAILABLE = 3, 4, 5  # Exit statuses.


@pytest.fixture
def start_hub(model_file):
    hubs = []

    def start(**options) -> MockHub:
        hubs.append(MockHub(**options))
        hubs[-1].files = {
            "README.md": b"A model.",
            "mmproj-Q4_K_M.gguf": b"not a model",
            "tiny-Q8_0.gguf": model_file("qwen2").read_bytes(),
            DEFAULT: model_file("llama").read_bytes(),  # On the listing's second page.
        }
        return hubs[-1]

    yield start
    for hub in hubs:
        hub.close()


@pytest.fixture
def hub(start_hub, home) -> MockHub:
    hub = start_hub()
    home.env["HF_ENDPOINT"] = hub.url
    return hub


@pytest.fixture
def load(serve, hub):
    """Serves a model of the repository, and gives what it makes of a prompt."""

    def run(tag: str = "", *args, **env) -> list:
        server = serve("-hf", REPOSITORY + tag, "--no-mmproj", *args, model=None, env=env)
        result = bits(server.complete("a b c"))
        server.stop()
        assert TOKEN not in server.log
        return result

    return run


@pytest.fixture
def refusal(home, hub):
    def run(exit_status: int, tag: str = "", *args, **env) -> str:
        return only_error(
            home.run("serve", "--port", 0, "-hf", REPOSITORY + tag, *args, env=env), exit_status
        )

    return run


@pytest.fixture
def cached_repository(home) -> Path:
    return home.path / ".cache/huggingface/hub/models--owner--tiny"


def test_takes_q4_k_m_unless_told(hub, load, serve):
    assert load() == bits(serve(model="llama").complete("a b c"))
    assert load(":q8_0") == bits(serve(model="qwen2").complete("a b c"))
    assert hub.downloads == [DEFAULT, "tiny-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("model", "others"),
    [
        ("m-MXFP4.gguf", ["eagle3-m-Q8_0.gguf"]),
        ("m-Q8_0.gguf", ["m-BF16.gguf"]),
        ("m-Q5_0.gguf", ["m-Q6_K.gguf", "imatrix.gguf", "mtp-m-Q4_K_M.gguf", "dflash-m-Q8_0.gguf"]),
    ],
)
def test_falls_back_from_q4_k_m_to_a_file_that_is_a_model(hub, load, serve, model, others):
    hub.files = {model: hub.files[DEFAULT]} | dict.fromkeys(others, b"not the one")
    assert load() == bits(serve(model="llama").complete("a b c")) == load("", "--offline")
    assert hub.downloads == [model]


def test_the_gpt_oss_preset_finds_its_model_beside_a_draft_head(hub, serve, monkeypatch):
    monkeypatch.setattr(mock_hub, "REPOSITORY", "ggml-org/gpt-oss-20b-GGUF")
    hub.files = {"gpt-oss-20b-MXFP4.gguf": hub.files[DEFAULT], "eagle3-gpt-oss-20b-Q8_0.gguf": b"a head"}
    assert bits(serve("--gpt-oss-20b-default", "--port", 0, model=None).complete("a b c"))
    assert hub.downloads == ["gpt-oss-20b-MXFP4.gguf"]


@pytest.mark.parametrize(
    "faults", [[], [status(503), mock_hub.ignore_the_range]], ids=["ranges", "no ranges"]
)
def test_names_an_unknown_architecture_before_downloading_weights(
    hub, load, refusal, cached_repository, faults
):
    hub.files[DEFAULT] = hub.files[DEFAULT].replace(b"llama", b"novel")
    hub.head_faults = list(faults)
    message = refusal(UNSUPPORTED)
    assert "novel" in message
    assert "REPRISE_LLAMA_PREFIX" in message
    assert (set(hub.heads), hub.downloads) == ({DEFAULT}, [])
    assert not list(cached_repository.glob("blobs/*"))
    load(":Q8_0")
    assert hub.downloads == ["tiny-Q8_0.gguf"]


def test_waits_once_for_as_long_as_the_rate_limit_says(hub, load):
    def use_up_the_limit(handler, data):
        hub.limited_until = time.monotonic() + 3
        handler.send_file(data)

    hub.head_faults = [use_up_the_limit]
    load()
    assert hub.downloads in ([DEFAULT] * 2, [DEFAULT])  # Backing off alone would ask five times.


def test_says_when_a_distant_rate_limit_ends(hub, refusal):
    hub.limited_until = time.monotonic() + 3600
    assert re.search(r"429.*try again in 3\d{3} s, or set HF_TOKEN", refusal(UNAVAILABLE))
    assert len(hub.requests) == 1


def test_a_mirror_that_lists_only_branches_serves_unless_the_branch_moves(hub, load, refusal, serve):
    hub.lists_commits = False
    hub.pushed = {"README.md": b"A newer model."}
    assert "changed while it was listed" in refusal(UNAVAILABLE)
    assert load() == bits(serve(model="llama").complete("a b c"))
    assert hub.downloads == [DEFAULT]


def test_takes_a_file_by_its_path_with_a_token_from_the_command_line(hub, load, serve, model_file):
    hub.token = TOKEN
    hub.files[f"other/{DEFAULT}"] = model_file("mistral").read_bytes()
    other = load(":Q8_0", "--hf-file", f"other/{DEFAULT}", "--hf-token", TOKEN)
    assert other == bits(serve(model="mistral").complete("a b c"))
    assert load("", "-hff", DEFAULT, "-hft", TOKEN) != other
    assert hub.downloads == [f"other/{DEFAULT}", DEFAULT]


def test_lists_the_choices_when_the_quantization_is_absent(hub, refusal):
    assert "one of Q4_K_M, Q8_0" in refusal(NOT_FOUND, ":Q5_K_M")
    assert hub.downloads == []


def test_downloads_every_part_of_a_split_model(hub, load, serve, tmp_path):
    first = tiny_models.write(tmp_path / "tiny-Q6_K.gguf", tiny_models.KINDS["llama"], tensors_per_file=8)
    parts = {f"large ones/{part.name}": part.read_bytes() for part in sorted(first.parent.glob("*.gguf"))}
    assert len(parts) > 1
    hub.files |= parts
    assert load(":Q6_K") == bits(serve().complete("a b c"))
    assert hub.downloads == list(parts)


@pytest.mark.parametrize(
    ("variable", "inside"),
    [("LLAMA_CACHE", ""), ("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_fills_the_standard_cache(hub, load, tmp_path, cached_repository, variable, inside):
    load(**{variable: str(tmp_path / "elsewhere")})
    folder = tmp_path / "elsewhere" / inside / cached_repository.name
    assert (folder / "refs/main").read_text() == hub.commit
    blob = folder / "blobs" / hashlib.sha256(hub.files[DEFAULT]).hexdigest()
    assert (folder / "snapshots" / hub.commit / DEFAULT).resolve() == blob
    assert list(blob.parent.iterdir()) == [blob]
    assert not cached_repository.exists()


def test_llama_cache_comes_before_the_other_variables(hub, load, tmp_path):
    load(LLAMA_CACHE=str(tmp_path / "first"), HF_HUB_CACHE=str(tmp_path / "second"))
    assert ((tmp_path / "first").exists(), (tmp_path / "second").exists()) == (True, False)


def test_a_cached_model_needs_no_request(hub, load):
    first = load()
    hub.requests.clear()
    assert load() == first
    assert hub.requests == []


def test_forgetting_the_branch_downloads_only_what_changed(hub, load, cached_repository):
    load()
    hub.files["README.md"] = b"A better model."
    (cached_repository / "refs/main").unlink()
    first = load()
    assert hub.downloads == [DEFAULT]
    hub.files[DEFAULT] = hub.files["tiny-Q8_0.gguf"]
    (cached_repository / "refs/main").unlink()
    assert load() != first


def test_a_cache_without_listings_serves_only_what_was_asked_for(hub, load, cached_repository):
    load(":Q8_0")
    shutil.rmtree(cached_repository / "trees")
    hub.requests.clear()
    load(":Q8_0")
    assert hub.requests == []
    load()
    assert hub.downloads == [DEFAULT]


@pytest.mark.parametrize(("args", "env"), [(["--offline"], {}), ([], {"HF_HUB_OFFLINE": "1"})])
def test_offline_uses_the_cache_alone(hub, load, refusal, args, env):
    assert "not in the cache" in refusal(NOT_FOUND, "", *args, **env)
    assert hub.requests == []
    assert load() == load("", *args, **env)


def test_resumes_where_a_connection_broke_or_stalled(hub, load):
    hub.faults = [cut_after(1000), status(503), mock_hub.stall_after(2)]
    load(HF_HUB_DOWNLOAD_TIMEOUT="2")
    assert hub.offsets == [0, 1000, 1000, 1002]


def test_resumes_from_a_server_that_ignores_ranges(hub, load):
    hub.faults = [cut_after(1000), mock_hub.ignore_the_range]
    load()
    assert hub.offsets == [0, 1000]


def test_gives_up_on_a_failing_hub_and_resumes_next_time(hub, load, refusal):
    hub.faults = [cut_after(1000)] + [status(500)] * 4
    assert "500" in refusal(UNAVAILABLE)
    hub.requests.clear()
    load()
    assert hub.offsets == [1000]


def test_resumes_after_a_kill_and_starts_over_if_the_part_was_damaged(hub, home, load, cached_repository):
    hub.faults = [mock_hub.stall_after(1000)]
    part = cached_repository / "blobs" / f"{hashlib.sha256(hub.files[DEFAULT]).hexdigest()}.incomplete"
    with home.start("serve", "--port", 0, "-hf", REPOSITORY) as process:
        try:
            wait_until(lambda: part.exists() and part.stat().st_size == 1000, "a part is on the disk")
        finally:
            process.kill()
    part.write_bytes(bytes(1000))
    load()
    assert hub.offsets == [0, 1000, 0]


@pytest.mark.parametrize(("fault", "message"), [(flip_a_bit, "checksum"), (mock_hub.send_too_much, "longer")])
def test_keeps_nothing_of_a_wrong_download(hub, load, refusal, cached_repository, fault, message):
    hub.faults = [fault]
    assert message in refusal(UNAVAILABLE)
    assert list((cached_repository / "blobs").iterdir()) == []
    load()


def test_checks_small_files_too(hub, refusal):
    hub.files = tiny_checkpoints.files()
    hub.faults = [flip_a_bit]
    assert "config.json of owner/tiny: its checksum is wrong" in refusal(UNAVAILABLE)


def test_two_processes_download_once(hub, load):
    def wait_for_the_other(handler, data):
        wait_until(lambda: sum("cursor" in r.path for r in hub.requests) == 2, "both have the listing")
        handler.send_file(data)

    hub.faults = [wait_for_the_other]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(load, ["", ""])
    assert first == second
    assert hub.downloads == [DEFAULT]


def test_a_private_repository_needs_the_token(hub, home, load, refusal):
    hub.token = TOKEN
    assert "set HF_TOKEN" in refusal(NOT_FOUND)
    message = refusal(NOT_FOUND, HF_TOKEN="hf_wrong")
    assert "401" in message
    assert "hf_wrong" not in message
    load(HF_TOKEN=TOKEN)
    (home.path / ".cache/huggingface/token").write_text(TOKEN + "\n")
    load(":Q8_0")


def test_the_token_goes_to_no_other_server(hub, start_hub, load):
    other = start_hub()
    hub.token = TOKEN
    hub.storage_url = hub.pages_url = other.url
    load(HF_TOKEN=TOKEN)
    assert other.downloads == [DEFAULT]
    assert [request.authorization for request in other.requests] == [None] * 3


def test_an_unknown_repository_is_named_and_not_retried(hub, refusal):
    assert "owner/tiny-typo: the hub answered 404" in refusal(NOT_FOUND, "-typo")
    assert len(hub.requests) == 1


def test_ignores_names_that_lead_out_of_the_cache(hub, load, tmp_path):
    hub.files |= {"../../../Q4_K_M.gguf": b"bad", "../Q4_K_M.gguf": b"bad", f"{tmp_path}/Q4_K_M.gguf": b"bad"}
    load()
    assert hub.downloads == [DEFAULT]


def test_goes_through_a_proxy_unless_exempt(hub, start_hub, load):
    proxy = start_hub()
    proxy.pages_url = hub.url
    load(http_proxy=proxy.url)
    assert (proxy.downloads, hub.requests) == ([DEFAULT], [])
    load(":Q8_0", http_proxy=proxy.url, no_proxy="127.0.0.1")
    assert hub.downloads == ["tiny-Q8_0.gguf"]


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_trusts_a_private_certificate_only_when_told(start_hub, load, refusal, tmp_path, variable):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -noenc -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    openssl = Path(sys.executable).with_name("openssl")
    subprocess.run([openssl, *request.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = start_hub(tls=tls)
    assert "SSL_CERT_FILE" in refusal(UNAVAILABLE, HF_ENDPOINT=secure.url)
    load(HF_ENDPOINT=secure.url, **{variable: str(certificate)})
    assert secure.downloads == [DEFAULT]


def test_imports_a_repository_of_safetensors_and_downloads_it_once(hub, load):
    needed = tiny_checkpoints.files(shards=2)
    hub.files = needed | {"pytorch_model.bin": b"the same again", "README.md": b"A model."}
    default = load()
    assert sorted(hub.downloads) == sorted(needed)
    hub.requests.clear()
    assert load(":Q8_0") == default != load(":F16")
    assert hub.requests == []


def test_imports_a_vision_model_with_its_projector_and_template(hub, serve, home):
    hub.files = tiny_checkpoints.vision_files()

    def reply_to(file: bytes, *flags) -> dict:
        server = serve("-hf", REPOSITORY, *flags, model=None)
        content = [{"type": "image_url", "image_url": {"url": data_url(file)}}, {"type": "text", "text": "a"}]
        prompt = server.post("/apply-template", messages=[user(content), assistant("b"), user("c")])["prompt"]
        assert prompt == "user:<__media__>a<|im_end|>assistant: b<|im_end|>user: c<|im_end|>assistant:"
        return server.chat([user(content)], cache_prompt=False)

    first = reply_to(picture(1))
    assert bits(first) != bits(reply_to(picture(2)))
    assert sorted(hub.downloads) == sorted(hub.files)
    (projector,) = home.path.glob(".cache/reprise/imports/*/*.mmproj")
    projector.unlink()
    assert bits(reply_to(picture(1), "--offline")) == bits(first)


def test_refuses_a_vision_model_that_resizes_otherwise_before_downloading_weights(hub, refusal):
    hub.files = tiny_checkpoints.vision_files({"resample": 3})
    assert "resample is 3" in refusal(UNSUPPORTED)
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"config": {"architectures": ["GPT2LMHeadModel"]}}, "GPT2LMHeadModel"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Whitespace"}}}, "Whitespace"),
    ],
)
def test_refuses_an_import_before_downloading_weights(hub, refusal, change, name):
    hub.files = tiny_checkpoints.files(**change)
    assert name in refusal(UNSUPPORTED)
    assert "model.safetensors" not in hub.downloads
