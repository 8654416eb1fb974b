"""The web page over a whole shelf: folders, search, the viewer, citations, Ask each and saved chats."""

import csv
import re

from office_files import pdf
from page import answering, ask, button, choose, expect
from tiny_models import words

# Each of these takes two UTF-16 units, and one code point.
FACES = "😀 " * 50
KEEPER = "The keeper of the lighthouse is called Biscuit."


def shelve(server, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        server.call("PUT", f"/v1/documents/{name}", {"text": text, "cache_prompt": False})


def sent(page, question: str) -> dict:
    with page.expect_request("**/chat/completions") as request:
        turn = ask(page, question)
    expect(turn.get_by_role("button", name="Regenerate")).to_be_visible()
    return request.value.post_data_json


def test_a_thousand_documents_are_browsed_filtered_and_picked(serve, visit, home, tmp_path):
    for number in range(1000):
        file = tmp_path / f"shelf/{'big' if number < 995 else 'Été'}/doc-{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"Text {number}")
    assert home.run("doc", "sync", "--no-read", tmp_path / "shelf").returncode == 0
    page = visit(serve("--no-idle-reads", *answering("Yes.")))
    question = page.get_by_role("textbox", name="Question")
    expect(question).to_have_attribute("placeholder", "Ask about all documents")

    page.get_by_role("searchbox").fill("ete 99")
    expect(page.get_by_role("checkbox")).to_have_count(5)
    page.get_by_role("searchbox").fill("")
    button(page, "Open shelf/").press("Enter")
    page.keyboard.press("Tab")
    expect(button(page, "Back to the top folder")).to_be_focused()
    page.get_by_role("checkbox", name="Everything in Été/").check()
    page.reload()
    expect(question).to_have_attribute("placeholder", "Ask about 5 documents in shelf/Été/")
    expect(page.get_by_role("checkbox")).to_have_js_property("indeterminate", True)
    assert sent(page, "Text?")["search"] == [f"shelf/Été/doc-{number}" for number in range(995, 1000)]

    page.get_by_role("link", name="Documents").click()
    button(page, "Open shelf/").click()
    button(page, "Open big/").click()
    expect(page.get_by_role("rowheader")).to_have_text([f"doc-{number}" for number in range(100)])
    button(page, "Show more (895 left)").click()
    expect(page.get_by_role("rowheader")).to_have_count(200)


def test_a_result_opens_at_its_passage_far_into_a_long_text(serve, visit):
    server = serve("--no-idle-reads")
    filler = "\n\n".join(FACES + words(200, seed=number) for number in range(150))
    shelve(
        server, {"long": f"{filler}\n\n# Staff\n\n{KEEPER}\n\n# Rest\n\n{filler}", "other": "<b>Biscuit</b>"}
    )
    (hit,) = server.post("/v1/search", query="lighthouse")["data"]
    page = visit(server, "/#search")
    expect(page.get_by_role("searchbox", name="Search")).to_be_focused()
    page.keyboard.type("lighthouse")
    expect(page.locator("#results mark")).to_have_text(["lighthouse"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    mark = page.locator("#viewer mark")
    expect(mark).to_be_in_viewport()
    assert mark.text_content() == hit["text"]

    for name in ("Show earlier text", "Show later text"):
        button(page, name).click()
    assert page.locator("#viewer-text p").text_content() == server.get("/v1/documents/long")["text"]
    page.keyboard.press("Escape")
    expect(page.locator("#results button")).to_be_focused()

    page.get_by_role("searchbox", name="Search").fill("Biscuit")
    expect(page.locator("#results li")).to_have_count(2)
    page.get_by_role("checkbox", name="other").check()
    expect(page.locator("#results .excerpt")).to_have_text(["<b>Biscuit</b>"])


def test_all_documents_are_asked_and_a_citation_is_followed_through_edits(serve, visit):
    server = serve(*answering(KEEPER))
    server.put("notes", f"{FACES}\n\n{words(50)}.\n\n{KEEPER}\n")
    server.put("other", words(50))
    page = visit(server)
    assert sent(page, "Who is the keeper of the lighthouse?")["search"] is True
    expect(page.locator(".sources")).to_contain_text("notes")

    def follow():
        page.keyboard.press("Escape")
        page.get_by_role("list", name="Citations").get_by_role("button").first.click()

    follow()
    expect(page.locator("#viewer mark")).to_contain_text(KEEPER)
    cited = page.locator("#viewer mark").text_content()
    server.put("notes", f"Moved. {server.get('/v1/documents/notes')['text']}")
    follow()
    expect(page.locator("#viewer-text")).to_contain_text("Moved.")
    assert page.locator("#viewer mark").text_content() == cited
    server.put("notes", "Gone")
    follow()
    expect(page.get_by_text("no longer has this passage")).to_be_visible()


def test_an_upload_tells_of_unread_pages_and_keeps_its_original(serve, visit):
    page = visit(serve(env={"PATH": ""}), "/#documents")
    file = pdf("First page", "", "Third page")
    choose(page, "Add files", {"name": "scan.pdf", "mimeType": "application/pdf", "buffer": file})
    expect(page.get_by_role("alert")).to_contain_text("Page 2 is a picture")
    expect(page.get_by_role("rowheader")).to_contain_text("1 page not read")
    button(page, "Open scan.pdf").click()
    expect(page.locator(".page-start")).to_have_count(3)
    with page.expect_download() as download:
        button(page, "Download the original").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("scan.pdf", file)


def test_ask_each_fills_a_table_that_is_downloaded(serve, visit):
    server = serve(*answering("=Été\n<b>"))
    shelve(server, {"007": "One", "b": "Two"})
    page = visit(server, "/#each")
    page.get_by_role("textbox", name="Questions").fill("Who?\n\nWhen?")
    button(page, "Ask 2 documents").click()
    expect(page.get_by_role("cell")).to_have_text(["=Été\n<b>"] * 4)
    expect(page.get_by_role("rowheader")).to_have_text(["007", "b"])
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["document", "Who?", "When?"],
            *([name, "'=Été\n<b>", "'=Été\n<b>"] for name in ("'007", "b")),
        ]

    page.get_by_text("JSON schema, with").click()
    page.get_by_role("textbox", name="JSON schema").fill("{")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")


def test_ask_each_is_stopped_and_offers_to_resume(serve, visit):
    server = serve("--ignore-eos", "--context-shift")
    shelve(server, {"a": "One"})
    page = visit(server, "/#each")
    page.get_by_role("textbox", name="Questions").fill("Who?")
    button(page, "Ask 1 document").press("Enter")
    expect(page.locator("#each-status")).to_have_text("0 of 1 answer")
    page.keyboard.press("Escape")
    expect(button(page, "Resume")).to_be_visible()
    expect(page.get_by_role("textbox", name="Questions")).to_be_focused()


def test_chats_are_saved_and_each_turn_shows_what_it_was_about(serve, visit):
    server = serve(*answering("Yes."))
    shelve(server, {"acme": "One", "bolt": "Two"})
    page = visit(server)
    sent(page, "One?")
    button(page, "None").click()
    assert sent(page, "Two?").keys().isdisjoint({"search", "document"})
    page.get_by_role("checkbox", name="bolt").check()
    sent(page, "Three?")
    button(page, "New chat").click()
    sent(page, "Unwanted?")

    page.evaluate("sessionStorage.clear()")  # As when the tab is closed.
    page.reload()
    button(page, "Saved chats").click()
    button(page, "Delete Unwanted?").click()
    button(page, "Delete").click()
    expect(page.locator("#history-list li")).to_have_count(1)
    page.get_by_role("button", name=re.compile(r"^One\? .* 3 questions")).click()
    expect(page.locator(".about")).to_have_text(["About all documents", "About no documents", "About bolt"])
    body = sent(page, "Four?")
    assert (body["document"], len(body["messages"])) == (["bolt"], 3)


def test_the_search_the_viewer_and_the_table_fit_a_phone(serve, visit):
    server = serve(*answering("y" * 80))
    shelve(server, {"a-long-name-" * 12: f"{KEEPER} {'x' * 200}"})
    page = visit(server, "/#search", viewport={"width": 360, "height": 740})

    def assert_fits(*parts: str) -> None:
        for part in ("html", "main", *parts):
            assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth"), part

    page.get_by_role("searchbox", name="Search").fill("keeper")
    page.locator("#results button").click()
    expect(page.locator("#viewer mark")).to_be_visible()
    assert_fits("#view-search", "#viewer", "#viewer-text")
    button(page, "Close").click()
    page.get_by_role("link", name="Ask each").click()
    page.get_by_role("textbox", name="Questions").fill("One?\nTwo?\nThree?")
    button(page, "Ask 1 document").click()
    expect(page.get_by_role("cell")).to_have_count(3)
    assert_fits("#view-each")
