"""The ways in which requests give images, and what they are told when one cannot be used."""

import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import bits, computed, error_of, largest_difference, only_error
from mock_hub import REPOSITORY, MockHub
from tiny_models import words
from tiny_projectors import VISIONS, data_url, encoded, encodes, picture, showing

RED, BLUE = picture(1), picture(2)


def given(*sources: str) -> dict:
    return {"prompt_string": words(3) + "<__media__>" * len(sources) + words(2), "multimodal_data": sources}


def refusal(server, prompt, **fields) -> str:
    response = server.request("POST", "/completion", json={"prompt": prompt, **fields})
    return error_of(response, 400)["message"]


def png_claiming(width: int, height: int, data: bytes = bytes(4)) -> bytes:
    """A PNG of RGB pixels, whose size need not fit its data."""
    chunks = {
        b"IHDR": struct.pack(">II", width, height) + RED[24:29],
        b"IDAT": zlib.compress(data),
        b"IEND": b"",
    }
    return RED[:8] + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )


def test_a_server_says_whether_it_sees(serve_vision):
    server = serve_vision(env={"LLAMA_MEDIA_MARKER": "<picture>"})
    assert server.get("/props")["modalities"] == {"vision": True, "audio": False}
    assert server.get("/props")["media_marker"] == "<picture>"
    assert "multimodal" in server.get("/v1/models")["models"][0]["capabilities"]
    server.complete({"prompt_string": "<picture>", "multimodal_data": [encoded(RED)]})
    assert encodes(server) == 1

    blind = serve_vision("--no-mmproj")
    assert not blind.get("/props")["modalities"]["vision"]
    assert "multimodal" not in blind.get("/v1/models")["models"][0]["capabilities"]
    assert "--mmproj has no effect" in blind.log
    assert "--mmproj" in refusal(blind, showing(RED))
    assert bits(blind.complete({"prompt_string": words(5)})) == bits(blind.complete(words(5)))


def test_every_spelling_of_an_image_is_the_same_prompt(serve_vision):
    server = serve_vision(vision="llava")
    first = server.complete(given(encoded(RED), encoded(BLUE)))
    wrapped = "\n".join(encoded(BLUE)[at : at + 76] for at in range(0, len(encoded(BLUE)), 76))
    entries = [{"id": 12, "data": encoded(BLUE)}, {"id": 3, "data": encoded(RED)}]
    for reply in (
        server.complete(given(data_url(RED), wrapped)),
        server.complete(given(encoded(RED).rstrip("="), encoded(BLUE).rstrip("="))),
        server.complete(words(3) + "[img-3][img-12]" + words(2), image_data=entries),
        server.complete(words(3) + "<__media__><__media__>" + words(2), image_data=entries[::-1]),
    ):
        assert computed(reply) == 1
        assert bits(reply) == bits(first)
    assert largest_difference(first, server.complete(given(encoded(BLUE), encoded(RED)))) > 0.01

    unnamed = server.complete(words(2), image_data=entries[:1])
    assert bits(unnamed) == bits(server.complete(showing(BLUE, words(2))))
    both = server.complete([given(encoded(RED), encoded(BLUE)), words(4)])
    assert [bits(reply) for reply in both] == [bits(first), bits(server.complete(words(4)))]


@pytest.mark.parametrize("vision", ["gemma3", "qwen3vl", "idefics3", "llava"])
def test_tiny_and_thin_images_are_read(serve_vision, vision):
    server = serve_vision(vision=vision)
    for size in [(1, 1), (1, 200), (200, 1), (3, 2), (1000, 5)]:
        assert bits(server.complete(showing(picture(1, size), words(2))))


def test_what_is_no_usable_image_is_refused_with_the_reason(serve_vision):
    server = serve_vision("-c", 600)
    jpeg, gif, bmp = (picture(1, form=form) for form in ("JPEG", "GIF", "BMP"))
    size_at = jpeg.index(b"\xff\xc0") + 5
    for file, reason in [
        (b"", "not an image"),
        (b"<html></html>", "not an image"),
        (RED[:20], "cut short"),
        (RED[:60], "damaged"),
        (jpeg[:100], "cut short"),
        (jpeg[:-50], "cut short"),
        (png_claiming(0, 5), "damaged"),
        (png_claiming(1, 1, bytes(1 << 24)), "damaged"),
        (png_claiming(30000, 30000), "30000 by 30000 pixels"),
        (jpeg[:size_at] + b"\xf0\x00\xf0\x00" + jpeg[size_at + 4 :], "61440 by 61440 pixels"),
        (picture(1, (402, 2)), "crop or pad"),
        (b"\0\0\0\x1cftypavif" + bytes(32), "convert it"),
        *((picture(1, form=form)[:-50], "cut short") for form in ("WEBP", "GIF", "TIFF", "BMP", "PPM")),
        (gif[:6] + b"\x00\xf0\x00\xf0" + gif[10:], "61440 by 61440 pixels"),
        (bmp[:30] + b"\5\0\0\0" + bmp[34:54] + RED, "wraps a PNG"),
        (b"P6 30000 30000 255 " + bytes(9), "30000 by 30000 pixels"),
        (b"RIFF\x24\0\0\0WAVEfmt " + bytes(32), "audio is not supported"),
    ]:
        message = refusal(server, showing(file))
        assert "multimodal_data[0]" in message
        assert reason in message
    assert "not base64" in refusal(server, given("what?"))
    assert "base64,DATA" in refusal(server, given("data:image/png," + encoded(RED)))
    assert "has 0 for 1" in refusal(server, {"prompt_string": "a", "multimodal_data": [encoded(RED)]})
    assert "image_data[0].data" in refusal(server, "[img-1]", image_data=[{"id": 1}])
    assert "image_data[1].id" in refusal(server, "a", image_data=[{"id": 1, "data": encoded(RED)}] * 2)
    response = server.request("POST", "/completion", json={"prompt": showing(RED, RED, BLUE)})
    assert error_of(response, 400)["type"] == "exceed_context_size_error"
    assert encodes(server) == 0
    assert bits(server.complete(showing(RED, png_claiming(1, 1))))


class Site(ThreadingHTTPServer):
    """A web site on loopback, with an image and ways to fail."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SiteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.visits = 0
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class SiteHandler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self):
        self.server.visits += 1
        target = self.path.partition("?to=")[2]
        self.send_response(302 if target else 404 if self.path == "/missing" else 200)
        if target:
            self.send_header("Location", target)
        self.end_headers()
        try:
            self.wfile.write(RED)
            while self.path == "/endless" and not self.server.closing.is_set():
                self.wfile.write(bytes(1 << 20))
            while self.path == "/slow" and not self.server.closing.wait(0.1):
                self.wfile.write(b"\0")
        except ConnectionError:
            pass

    def log_message(self, *args):
        pass


@pytest.fixture
def site():
    site = Site()
    yield site
    site.closing.set()
    site.shutdown()
    site.server_close()


def test_a_url_is_fetched_only_behind_the_flag_and_within_bounds(serve_vision, site, tmp_path):
    assert "--image-urls" in refusal(serve_vision(), given(f"{site.url}/red"))
    assert site.visits == 0

    server = serve_vision("--image-urls", "--image-url-timeout", 2)
    sent = server.complete(given(encoded(RED)))
    for path in ("/red", "/?to=/red"):
        fetched = server.complete(given(site.url + path))
        assert (computed(fetched), bits(fetched)) == (1, bits(sent))
    (tmp_path / "red.png").write_bytes(RED)
    for path, reason in {
        "/missing": "status 404",
        "/endless": "more than 20971520 bytes",
        "/slow": "more than 2 s",
        f"/?to=file://{tmp_path}/red.png": "could not be fetched",
    }.items():
        assert reason in refusal(server, given(site.url + path))


def test_a_file_is_read_only_inside_the_media_folder(serve_vision, tmp_path):
    (tmp_path / "media").mkdir()
    for path in (tmp_path / "media/red.png", tmp_path / "outside.png"):
        path.write_bytes(RED)
    assert "--media-path" in refusal(serve_vision(), given("file://red.png"))
    server = serve_vision("--media-path", tmp_path / "media")
    assert bits(server.complete(given("file://red.png"))) == bits(server.complete(given(encoded(RED))))
    assert bits(server.complete(given("file:////red.png"))) == bits(server.complete(given(encoded(RED))))
    assert "not allowed" in refusal(server, given("file://../outside.png"))
    assert "not allowed" in refusal(server, given(f"file://{tmp_path}/outside.png"))
    assert "does not exist" in refusal(server, given("file://blue.png"))


def test_a_projector_that_cannot_serve_the_model_stops_start_up(home, model_file, projector_file, tmp_path):
    def error(model, projector, status=2) -> str:
        result = home.run("serve", "--port", 0, "-m", model_file(model), "--mmproj", projector)
        return only_error(result, status)

    assert "mismatch" in error("phi3", projector_file("gemma3"))
    assert "cannot load the projector" in error("llama", model_file("llama"))
    assert "absent.gguf" in error("llama", tmp_path / "absent.gguf", status=3)


def test_a_repositorys_projector_comes_with_its_model(serve, home, model_file, projector_file):
    hub = MockHub()
    try:
        hub.files = {
            "tiny-Q4_K_M.gguf": model_file(VISIONS["gemma3"].model).read_bytes(),
            "mmproj-F16.gguf": projector_file("gemma3").read_bytes(),
            "mmproj-F32.gguf": b"further from the model's precision",
        }
        home.env["HF_ENDPOINT"] = hub.url

        def sees(*flags) -> bool:
            return serve("-hf", REPOSITORY, *flags, model=None).get("/props")["modalities"]["vision"]

        assert not sees("--no-mmproj")
        assert not sees("--offline")
        assert hub.downloads == ["tiny-Q4_K_M.gguf"]
        assert sees()
        assert hub.downloads == ["tiny-Q4_K_M.gguf", "mmproj-F16.gguf"]
        hub.requests.clear()
        assert sees()
        assert not hub.requests

        hub.files["mmproj-Q8_0.gguf"] = b"damaged"
        home.env["HF_HOME"] = str(home.path / "another-cache")
        assert not sees()
    finally:
        hub.close()
