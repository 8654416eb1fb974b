"""The web page, as a person uses it, in Chromium."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from chat_apis import TOOL_CHAT, saying
from page import answering, ask, button, choose, expect, text_file
from tiny_models import KINDS, words
from tiny_projectors import data_url, encodes, picture

THINKER = replace(KINDS["llama"], chat=TOOL_CHAT)
ENDLESS = ("--ignore-eos", "--context-shift")
NOTES = words(400)


def test_a_dropped_file_is_read_once_and_asked_about(serve, visit):
    server = serve("--api-prefix", "/under/here", *answering("It is **Biscuit**."))
    page = visit(server)
    expect(page.get_by_text("Add a document")).to_be_visible()
    dropped = page.evaluate_handle(
        """text => { const data = new DataTransfer();
                     data.items.add(new File([text], 'a #1.txt')); return data }""",
        NOTES,
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.get_by_role("checkbox", name=re.compile("a #1.txt.*Cached"))).to_be_checked()

    turn = ask(page, "Who?")
    expect(turn.locator(".markdown strong")).to_have_text("Biscuit")
    expect(turn).to_contain_text("Saved about")
    asked, read = server.get("/cache")["requests"]
    assert asked["reused_tokens"] > 400 > read["reused_tokens"]
    expect(turn).to_contain_text(
        f"Reused {asked['reused_tokens']} of {asked['prompt_tokens']} tokens from RAM"
    )

    with page.expect_request("**/chat/completions") as second:
        ask(page, "Sure?")
    assert [message["content"] for message in second.value.post_data_json["messages"]] == [
        "Who?",
        "It is **Biscuit**.",
        "Sure?",
    ]
    expect(button(page, "Regenerate")).to_be_visible()
    page.reload()
    expect(page.locator(".markdown strong")).to_have_count(2)
    expect(page.get_by_role("checkbox")).to_be_checked()


def test_turns_about_other_documents_are_not_sent(serve, visit):
    server = serve(*answering("Yes."))
    for name in ("acme", "bolt"):
        server.put(name, name)
    page = visit(server)

    def sent(question: str) -> tuple[list[str], list[str]]:
        with page.expect_request("**/chat/completions") as request:
            turn = ask(page, question)
        expect(turn.get_by_role("button", name="Regenerate")).to_be_visible()
        body = request.value.post_data_json
        return body["document"], [message["content"] for message in body["messages"]]

    page.get_by_role("checkbox", name="acme").check()
    assert sent("One?") == (["acme"], ["One?"])
    page.get_by_role("checkbox", name="acme").uncheck()
    page.get_by_role("checkbox", name="bolt").check()
    assert sent("Two?") == (["bolt"], ["Two?"])
    assert sent("Three?") == (["bolt"], ["Two?", "Yes.", "Three?"])
    expect(page.get_by_text("starts over")).to_have_count(1)

    server.put("bolt", "replaced")
    page.reload()
    expect(page.get_by_role("checkbox", name="bolt")).to_be_checked()
    assert sent("Four?") == (["bolt"], ["Four?"])


def test_reading_shows_its_progress(server, visit):
    page = visit(server)
    expect(page.get_by_text("Add a document")).to_be_visible()
    page.evaluate(
        """() => { const list = document.querySelector('#ask-uploads'); window.seen = [];
                   const observer = new MutationObserver(() => seen.push(list.textContent));
                   observer.observe(list, {childList: true}) }"""
    )
    choose(page, "Add files", text_file("notes", NOTES))
    expect(page.get_by_role("checkbox")).to_be_checked()
    steps = [int(step) for step in re.findall(r"Read (\d+) of", " ".join(page.evaluate("seen")))]
    assert steps == sorted(steps)
    assert steps[0] == 0
    assert steps[-1] > 400


def test_reasoning_is_folded_and_markup_stays_text(serve, visit):
    answer = "Use <b>x</b> ![pic](/pic.png) [go](javascript:go)"
    grammar = saying(serve(model=THINKER), f"<think>\n<i>Hm</i>\n</think>\n\n{answer}")["grammar"]
    server = serve("--grammar", grammar, model=THINKER)
    server.put("<u>name</u>", NOTES)
    page = visit(server)
    page.get_by_role("checkbox", name="<u>name</").check()  # Its slash makes a folder.
    turn = ask(page, "<s>Well?</s>")
    expect(turn.locator(".markdown")).to_have_text("Use <b>x</b> Image: pic go")
    expect(turn.get_by_role("link")).to_have_text(["Image: pic"])
    expect(turn.get_by_text("<i>Hm</i>")).to_be_hidden()
    turn.get_by_text("Reasoning", exact=True).click()
    expect(turn.get_by_text("<i>Hm</i>")).to_be_visible()
    page.get_by_role("link", name="Cache").click()
    expect(page.locator("#tree")).to_contain_text("<u>name</u>")
    expect(page.locator("main :is(b, i, u, s, img)")).to_have_count(0)


def test_an_answer_is_stopped_and_regenerated_by_keyboard(serve, visit):
    server = serve(*ENDLESS)
    page = visit(server)
    expect(page.get_by_role("textbox", name="Question")).to_be_focused()
    page.keyboard.type("Go on\n")
    expect(page.locator(".markdown")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Stopped.")).to_be_visible()
    page.keyboard.press("Shift+Tab")
    expect(button(page, "Regenerate")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text(re.compile("Reused [1-9]"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(page.get_by_role("textbox", name="Question")).to_be_focused()
    expect(page.get_by_role("article")).to_have_count(1)


def test_documents_are_added_replaced_read_and_deleted(server, visit):
    page = visit(server, "/#documents")
    expect(page.get_by_text("No documents yet")).to_be_visible()
    data = {"name": "data.json", "mimeType": "application/json", "buffer": b'{"text": "kept whole"}\n'}
    choose(page, "Add files", text_file("bad", "\0\1\2" * 50), text_file("notes", NOTES), data)
    expect(page.get_by_role("row", name="data.json")).to_contain_text("Cached")
    expect(page.get_by_role("alert")).to_contain_text("binary")
    assert server.get("/v1/documents/data.json")["text"] == data["buffer"].decode()

    choose(page, "Add files", text_file("notes", "Unwanted\n"))
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    expect(button(page, "Cancel notes")).to_be_hidden()
    assert server.get("/v1/documents/notes")["text"].startswith(NOTES)
    choose(page, "Replace notes", text_file("other", "Wanted\n"))
    expect(page.get_by_role("row", name="notes")).to_contain_text("7 B")

    server.call("DELETE", "/cache")
    page.reload()
    button(page, "Read notes").click()
    expect(page.get_by_role("row", name="notes")).to_contain_text("Cached")

    button(page, "Delete notes").click()
    button(page, "Delete").click()
    expect(page.get_by_role("row", name="notes")).to_be_hidden()
    assert [entry["id"] for entry in server.get("/v1/documents")["data"]] == ["data.json"]


def test_the_cache_explains_a_miss_and_is_cleared(serve, visit):
    server = serve("--cache-ram", 64, "--cache-disk", 0)
    page = visit(server, "/#cache")
    expect(page.get_by_text("Requests appear here")).to_be_visible()
    for minute in "455":
        server.complete(f"{words(150)} It is 12:0{minute} now. {words(200, seed=1)}")
    expect(page.locator("#requests .badge")).to_have_text(["Hit", "Diverged", "New"])
    expect(page.locator("#requests mark")).to_have_text([re.compile("^4 now"), re.compile("^5 now")])
    expect(page.locator("#tree li")).to_have_count(3)
    expect(page.get_by_role("region", name="RAM")).to_contain_text("of 64 MiB")
    expect(page.get_by_role("region", name="Disk")).to_contain_text("Off")
    totals = server.get("/cache")["totals"]
    expect(page.get_by_role("img", name=f"{totals['reused_tokens']} reused")).to_be_visible()
    page.get_by_label("Misses only").check()
    expect(page.locator("#requests .badge")).to_have_text(["Diverged", "New"])

    button(page, "Clear cache").click()
    button(page, "Clear").click()
    expect(page.get_by_text("Nothing is in RAM")).to_be_visible()


def test_a_key_is_asked_for_and_another_sees_nothing_of_the_first(serve, visit):
    server = serve("--api-key", "first,second", *answering("Yes."))
    page = visit(server)
    key = page.get_by_label("API key", exact=True)
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know this key")
    key.fill("first")
    key.press("Enter")
    choose(page, "Add files", text_file("notes", NOTES))
    expect(page.get_by_role("checkbox")).to_be_checked()
    expect(ask(page, "Well?")).to_contain_text("Yes.")

    button(page, "API key").click()
    key.fill("second")
    with page.expect_event("load"):
        key.press("Enter")
    expect(page.get_by_text("Add a document")).to_be_visible()
    expect(page.locator("article, #picker li")).to_have_count(0)
    button(page, "Saved chats").click()
    expect(page.get_by_text("No chats yet")).to_be_visible()

    page.keyboard.press("Escape")
    button(page, "API key").click()
    key.fill("first")
    with page.expect_event("load"):
        key.press("Enter")
    expect(page.get_by_role("checkbox")).to_be_visible()
    button(page, "Saved chats").click()
    expect(page.locator("#history-list")).to_contain_text("Well?")


def test_failures_are_shown_and_the_page_outlasts_its_server(serve, visit):
    server = serve("-c", 256)
    page = visit(server)
    expect(ask(page, NOTES).get_by_role("alert")).to_contain_text("256")
    server.stop()
    expect(ask(page, "Hello").get_by_role("alert")).to_contain_text("cannot be reached")
    serve("--port", urlsplit(server.url).port, *answering("Back."))
    button(page, "Regenerate").click()
    expect(page.locator(".markdown").last).to_have_text("Back.")


def test_each_view_fits_a_phone_in_the_dark(serve, visit):
    server = serve(*answering(f"{'x' * 80}\n\n```\n{'y' * 80}\n```"))
    server.put("a-long-name-" * 12, NOTES, "completion")
    server.complete(words(150) + "!" + words(200, seed=1))
    page = visit(server, viewport={"width": 360, "height": 740}, color_scheme="dark")
    ask(page, "z" * 80)
    for view, last_part in [
        ("Ask", ".markdown pre"),
        ("Documents", "#documents-list tbody"),
        ("Cache", ".difference"),
    ]:
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(last_part).first).to_be_visible()
        for part in ("html", "main", "#scroller"):
            assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth"), (view, part)
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 23, 23)")


def transfer_of(page, name: str, file: bytes, media_type: str = "image/png"):
    return page.evaluate_handle(
        """([name, bytes, type]) => { const data = new DataTransfer();
               data.items.add(new File([new Uint8Array(bytes)], name, {type})); return data }""",
        [name, list(file), media_type],
    )


def paste(page, transfer) -> None:
    page.get_by_role("textbox", name="Question").evaluate(
        "(box, clipboardData) => box.dispatchEvent(new ClipboardEvent('paste', {clipboardData}))", transfer
    )


def test_pictures_are_attached_pasted_and_dropped_and_stay_with_their_question(serve_vision, visit):
    server = serve_vision(*answering("Blocks."), vision="llava")
    page = visit(server)
    waiting = page.get_by_role("list", name="Pictures for the question").get_by_role("img")
    files = [{"name": f"{seed}.png", "mimeType": "image/png", "buffer": picture(seed)} for seed in (0, 1)]
    choose(page, "Attach picture", *files)
    button(page, "Remove picture 1, 0.png").click()
    paste(page, transfer_of(page, "2.png", picture(2)))
    expect(waiting).to_have_count(2)
    webp = transfer_of(page, "3.webp", picture(3, form="WEBP"), "image/webp")
    page.dispatch_event("main", "drop", {"dataTransfer": webp})
    expect(waiting).to_have_count(3)
    paste(page, transfer_of(page, "bad.png", b"no picture"))
    expect(page.get_by_text("bad.png cannot be read as a picture")).to_be_visible()

    with page.expect_request("**/chat/completions") as first:
        expect(ask(page, "What?")).to_contain_text("Blocks.")
    (question,) = first.value.post_data_json["messages"]
    assert [part["image_url"]["url"] for part in question["content"][:2]] == [
        data_url(picture(n)) for n in (1, 2)
    ]
    assert question["content"][3] == {"type": "text", "text": "What?"}
    assert (encodes(server), server.get("/v1/documents")["data"]) == (3, [])
    expect(waiting).to_have_count(0)

    expect(button(page, "Regenerate")).to_be_visible()
    page.reload()
    expect(page.get_by_role("article").get_by_alt_text("1.png")).to_have_js_property("naturalWidth", 96)
    with page.expect_request("**/chat/completions") as second:
        expect(ask(page, "Sure?")).to_contain_text("Blocks.")
    assert second.value.post_data_json["messages"][::2] == [question, {"role": "user", "content": "Sure?"}]
    assert encodes(server) == 3


def test_a_large_picture_outlasts_a_reload(serve_vision, visit):
    page = visit(serve_vision(*answering("Blocks."), vision="llava"))
    choose(
        page,
        "Attach picture",
        {"name": "a.bmp", "mimeType": "image/bmp", "buffer": picture(1, (1500, 1000), "BMP")},
    )
    expect(page.get_by_alt_text("a.bmp")).to_be_visible()
    expect(ask(page, "What?")).to_contain_text("Blocks.")
    expect(button(page, "Regenerate")).to_be_visible()
    page.reload()
    expect(page.get_by_role("article").get_by_alt_text("a.bmp")).to_have_js_property("naturalWidth", 1500)


def test_a_picture_for_a_model_without_a_projector_is_explained(server, visit):
    page = visit(server)
    expect(page.get_by_text("Add a document")).to_be_visible()
    expect(button(page, "Attach picture")).to_be_hidden()
    page.dispatch_event("main", "drop", {"dataTransfer": transfer_of(page, "a.png", picture())})
    expect(page.get_by_text("This model takes no pictures")).to_be_visible()
