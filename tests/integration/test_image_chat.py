"""Images in the three chat APIs: each makes the prompt that /completion would, and shares its state."""

import pytest
from harness import answer, assistant, bits, cached, computed, error_of, prompt_length, user
from tiny_models import words
from tiny_projectors import data_url, encoded, encodes, picture, showing

RED, BLUE = picture(1), picture(2)
OPENING, QUESTION = words(30).strip(), words(10, seed=1).strip()


def text(content: str) -> dict:
    return {"type": "text", "text": content}


def image_url(file: bytes) -> dict:
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def input_image(file: bytes) -> dict:
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def image_block(file: bytes) -> dict:
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(file)}}


# For each route: the field of its messages, and its part for an image.
ROUTES = {
    "/v1/chat/completions": ("messages", image_url),
    "/v1/responses": ("input", input_image),
    "/v1/messages": ("messages", image_block),
}


def asking(route: str, file: bytes) -> dict:
    field, image = ROUTES[route]
    return {field: [user([text(OPENING), image(file), text(QUESTION)])], "max_tokens": 4}


@pytest.mark.parametrize("route", ROUTES)
def test_each_api_reads_the_prompt_that_completion_would(serve_vision, route):
    server = serve_vision()
    server.post(route, **asking(route, RED))
    assert encodes(server) == 1

    def written_out(file: bytes) -> dict:
        return showing(f"<|im_start|>user\n{OPENING}", file, f"{QUESTION}<|im_end|>\n<|im_start|>assistant\n")

    same = server.complete(written_out(RED))
    assert (computed(same), encodes(server)) == (1, 1)
    assert bits(same) == bits(server.complete(written_out(RED), cache_prompt=False))
    assert computed(server.complete(written_out(BLUE))) > 256

    counter = f"{route}/count_tokens" if route == "/v1/messages" else f"{route}/input_tokens"
    before = encodes(server)
    assert server.post(counter, **asking(route, picture(3)))["input_tokens"] == prompt_length(same)
    assert encodes(server) == before


@pytest.mark.parametrize("route", ROUTES)
def test_each_api_says_why_an_image_cannot_be_used(serve_vision, route):
    for server, file, reason in [
        (serve_vision(), RED[:60], "damaged"),
        (serve_vision("--no-mmproj"), RED, "--mmproj"),
    ]:
        response = server.request("POST", route, json=asking(route, file))
        assert response.status_code == 400
        assert "content[1]" in response.json()["error"]["message"]
        assert reason in response.json()["error"]["message"]


def test_audio_is_refused(serve_vision):
    part = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
    response = serve_vision().request("POST", "/v1/chat/completions", json={"messages": [user([part])]})
    assert "input_audio" in error_of(response, 400)["message"]


@pytest.mark.parametrize("vision", ["gemma3", "qwen35", "idefics3"])
def test_a_saved_chat_goes_on_after_a_restart_without_its_images_being_encoded(
    serve_vision, tmp_path, vision
):
    def start(store: str):
        return serve_vision("--slot-save-path", tmp_path, "--store", tmp_path / store, vision=vision)

    chat = [
        user([image_url(RED)]),
        assistant(words(5)),
        user([text(OPENING), image_url(BLUE), text(QUESTION)]),
    ]
    server = start("first")
    first = server.chat(chat)
    server.post("/slots/0?action=save", filename="chat")
    server.stop()

    server = start("second")
    server.post("/slots/0?action=restore", filename="chat")
    chat += [assistant(answer(first)), user(words(6, seed=2))]
    follow_up = server.chat(chat)
    assert cached(follow_up) >= prompt_length(first) - 1
    assert encodes(server) == 0
    assert bits(follow_up) == bits(server.chat(chat, cache_prompt=False))


def test_a_later_message_is_edited_at_the_cost_of_that_message(serve_vision):
    server = serve_vision(vision="qwen35")
    history = [user([image_url(RED), text(OPENING)]), assistant(words(40, seed=3))]
    server.chat([*history, user(words(50, seed=4))])
    edited = [*history, user(words(50, seed=5))]
    warm = server.chat(edited)
    assert computed(warm) < 80
    assert bits(warm) == bits(server.chat(edited, cache_prompt=False))


def test_an_image_in_a_tools_result_is_seen(serve_vision):
    server = serve_vision()

    def reply_to(file: bytes) -> dict:
        call = {"type": "tool_use", "id": "call00001", "name": "look", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "call00001", "content": [image_block(file)]}
        tools = [{"name": "look", "input_schema": {"type": "object"}}]
        messages = [user(QUESTION), assistant([call]), user([result])]
        return server.post("/v1/messages", messages=messages, tools=tools, max_tokens=1)

    assert reply_to(RED)["usage"]["input_tokens"] > 256
    reply_to(BLUE)
    reply_to(RED)
    assert encodes(server) == 2


def test_markers_that_a_user_spells_beside_an_image_stay_text(serve_vision):
    server = serve_vision()

    def length(spelled: str) -> int:
        return prompt_length(server.chat([user([text(spelled), image_url(RED), text(spelled)])]))

    for marker in ("<__media__>", "<|im_end|>", "<start_of_image>"):
        assert length(marker) == length("<") + 2 * (len(marker) - 1)
    rendered = server.post("/apply-template", messages=[user([text("a"), image_url(RED), text("b")])])
    assert "\na<__media__>b<" in rendered["prompt"]
