"""Pictures in `ask`, `chat` and `warm`, with a model of their own and on a server."""

import re
from contextlib import closing

import pytest
import tiny_checkpoints
from commands import Commands
from harness import bits, cached, computed, only_error, prompt_length, user
from mock_hub import REPOSITORY, MockHub
from terminal import CTRL_D, ENTER, Terminal
from test_chat_command import enter, saved
from tiny_projectors import VISIONS, data_url, picture

BRIEF = ("--temp", 0, "-n", 4, "--ignore-eos")
RED, BLUE = picture(1), picture(2)
INVALID, UNSUPPORTED = 2, 4  # Exit statuses.


def showing(question: str, *files: bytes) -> dict:
    parts = [{"type": "image_url", "image_url": {"url": data_url(file)}} for file in files]
    return user([*parts, {"type": "text", "text": question}])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "red.png").write_bytes(RED)
    (tmp_path / "blue one").write_bytes(BLUE)
    return tmp_path


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_checkpoints.write(tmp_path_factory.mktemp("vision"), tiny_checkpoints.vision_files())


@pytest.fixture(params=["local", "remote"])
def seeing(request, home, serve, checkpoint) -> Commands:
    if request.param == "local":
        return Commands(home, "-m", checkpoint, *BRIEF)
    return Commands(home, "--url", serve("--store", home.path / "server", model=checkpoint).url, *BRIEF)


def test_ask_takes_a_picture_as_a_file_by_its_flag_or_on_a_pipe(seeing, folder):
    red = folder / "red.png"
    first = seeing.json("ask", red, "What?")
    assert cached(first) == 0
    with red.open("rb") as piped:
        others = [seeing.json("ask", "--image", red, "What?"), seeing.json("ask", "What?", stdin=piped)]
    assert [(prompt_length(reply), computed(reply)) for reply in others] == [(prompt_length(first), 1)] * 2
    assert computed(seeing.json("ask", red, "Why?")) < 20
    assert computed(seeing.json("ask", folder / "blue one", "What?")) > 4 * tiny_checkpoints.ROWS_PER_TILE


def test_ask_sends_texts_then_pictures_then_the_question(home, serve, checkpoint, folder):
    (folder / "cars.txt").write_text("BMW and GIF89a are words.\n")
    server = serve(model=checkpoint)
    Commands(home, "--url", server.url, *BRIEF)(
        "ask", folder / "red.png", folder / "cars.txt", folder / "blue one", "What?"
    )
    request = {
        "messages": [showing("What?", RED, BLUE)],
        "document": [{"text": "BMW and GIF89a are words.\n"}],
    }
    same = server.chat(**request)
    assert computed(same) == 1
    assert bits(same) == bits(server.chat(**request, cache_prompt=False))


def test_chat_keeps_a_picture_with_its_question_and_resumes_with_it(seeing, home, folder):
    lines = [
        "Hello",
        f"/image {folder}/red.png",
        "/undo",
        f"/image '{folder}/blue one' ",
        "What?",
        "/retry",
        "And?",
    ]
    seeing("chat", "--session", "s", input="\n".join(lines))
    assert saved(home, "s")[::2] == [user("Hello"), showing("What?", BLUE), user("And?")]
    resumed = seeing.json("chat", "--session", "s", folder / "red.png", input="This?")
    assert saved(home, "s")[-2] == showing("This?", RED)
    assert cached(resumed) > 5 * tiny_checkpoints.ROWS_PER_TILE
    (file,) = home.store.glob("chats/*/s.json")
    warmed = Commands(home, *seeing.flags[:2]).json("warm", file)
    assert cached(warmed) > 10 * tiny_checkpoints.ROWS_PER_TILE


def test_a_model_without_a_projector_says_so(reprise, folder):
    red = folder / "red.png"
    for result in (
        reprise.attempt("ask", red, "What?"),
        reprise.attempt("chat", input=f"/image {red}\nWhat?"),
    ):
        assert re.search("takes no pictures.*--mmproj", only_error(result, UNSUPPORTED))


def test_a_picture_that_cannot_be_used_is_named(home, folder):
    for name, content, reason in [
        ("cut.png", RED[:60], "damaged"),
        ("new.avif", b"\0\0\0\x1cftypavif" + bytes(32), "convert it to PNG or JPEG"),
        ("words.txt", b"Some words.", "not an image"),
    ]:
        (folder / name).write_bytes(content)
        message = only_error(home.run("ask", "--image", folder / name, "What?"), INVALID)
        assert name in message
        assert reason in message


def test_a_projector_is_downloaded_only_once_a_picture_needs_it(home, model_file, projector_file, folder):
    with closing(MockHub()) as hub:
        hub.files = {
            "tiny-Q4_K_M.gguf": model_file(VISIONS["llava"].model).read_bytes(),
            "mmproj-F16.gguf": projector_file("llava").read_bytes(),
        }
        home.env["HF_ENDPOINT"] = hub.url
        reprise = Commands(home, "-hf", REPOSITORY, *BRIEF)
        reprise("chat", input="Hello")
        assert hub.downloads == ["tiny-Q4_K_M.gguf"]
        assert prompt_length(reprise.json("chat", input=f"/image {folder}/red.png\nHello")) > 64
        assert hub.downloads == list(hub.files)


def test_a_chat_goes_on_after_its_projector_fails_to_load(home, model_file, folder):
    flags = ("-m", model_file(), "--mmproj", folder / "red.png", *BRIEF)
    with Terminal(home, "chat", "--session", "s", *flags) as terminal:
        enter(terminal, f"/image {folder}/red.png{ENTER}")
        terminal.expect("cannot load the projector")
        enter(terminal, f"Hello{ENTER}")
        enter(terminal, CTRL_D)
        assert terminal.finish()[0] == 0
    assert saved(home, "s")[0] == user("Hello")
