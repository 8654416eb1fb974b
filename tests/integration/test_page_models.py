"""The page on a server with many models, in Chromium."""

import shutil
from urllib.parse import parse_qs, urlsplit

from page import answering, ask, button, choose, expect, text_file
from routers import state
from tiny_encoders import write_bert
from tiny_models import words


def test_a_model_is_picked_and_every_request_names_it(serve, visit, model_file, tmp_path):
    folder = tmp_path / "models"
    write_bert(folder / "bert")
    shutil.copy(model_file("llama"), folder / "a.gguf")
    shutil.copy(model_file("qwen2"), folder / "b & c.gguf")
    (folder / "bad.gguf").write_bytes(b"GGUF, but cut short")
    server = serve("--models-dir", folder, "--models-max", 1, *answering("Yes."), model=None)
    server.post("/v1/embeddings", model="bert", input="a")

    page = visit(server)
    picker = page.get_by_role("combobox", name="Model")
    expect(picker.get_by_role("option")).to_have_text(["Choose a model", "a", "b & c", "bad"])
    assert state(server, "bert") == "loaded"  # Opening the page has unloaded nothing.

    picker.select_option("bad")
    expect(page.get_by_role("status").first).to_contain_text("bad.gguf")

    held = []
    page.route("**/props?model=a&*", lambda route: held.append(route), times=1)
    picker.select_option("a")
    expect(page.get_by_role("progressbar", name="Loading the model")).to_be_visible()
    expect(page.get_by_text("Loading a…")).to_be_visible()
    held[0].continue_()
    expect(ask(page, "Who?")).to_contain_text("Yes.")
    expect(page.get_by_role("progressbar", name="Loading the model")).to_be_hidden()

    picker.select_option("b & c")
    expect(picker.locator(":checked")).to_have_text("b & c (loaded)")
    requests = []
    page.on("request", lambda request: request.resource_type == "fetch" and requests.append(request.url))
    choose(page, "Add files", text_file("notes.txt", words(200)))
    expect(page.get_by_text("tokens · Cached")).to_be_visible()
    expect(ask(page, "Who?")).to_contain_text("Yes.")
    expect(button(page, "Regenerate").last).to_be_visible()
    page.get_by_role("link", name="Cache").click()
    expect(page.locator("#requests li").first).to_contain_text("b & c")
    assert {parse_qs(urlsplit(url).query)["model"][0] for url in requests} == {"b & c"}

    page.reload()
    expect(picker).to_have_value("b & c")
