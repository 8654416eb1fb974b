"""A chat finds its own sources with `search`, and `citations` points from the answer into them.

A tiny model cannot answer, so a grammar dictates what it says.
"""

import base64
import json

import anthropic
import pytest
from chat_apis import WRITE, anthropic_sdk, call_text, every_api, saying, with_tools
from commands import Commands
from harness import answer, assistant, bits, cached, computed, error_of, only_error, system, user
from office_files import pdf
from tiny_models import words

SHELF = {
    "places/mill": "The mill at Ostr\u00f3w \U0001f33e ground rye. Agata Wilk built it in 1843.\n\n"
    "A flood ruined its wheel.",
    "places/bridge": "Seven granite arches carry that bridge. Tolls were abolished under Queen Edda.",
    "recipes/soup": "Simmer lentils with cumin for forty minutes. Serve them with lemon.",
    "recipes/tea": "绿茶产于杭州。水温应为八十度。",
}
WHO = "Who built the mill?"
BUILDER = "Agata Wilk built the mill."
CHAT = "/v1/chat/completions"


@pytest.fixture
def server(serve):
    server = serve("-c", 4096, "--no-idle-reads", model=with_tools())
    for name, text in SHELF.items():
        server.put(name, text)
    return server


def sources(reply: dict) -> list[str]:
    return [source["document"] for source in reply["search"]["sources"]]


def say(server, question: str, text: str, **fields) -> dict:
    return server.post(CHAT, messages=[user(question)], citations=True, **saying(server, text), **fields)


def quotes(reply: dict, shelf: dict[str, str] = SHELF) -> list[str]:
    """The cited texts, each of which must be its document's own."""
    citations = reply["choices"][0]["message"]["citations"]
    assert all(shelf[one["document"]][one["start"] : one["end"]] == one["text"] for one in citations)
    return [one["text"] for one in citations]


def test_the_best_document_is_asked_from_its_cached_state(server):
    reply = server.chat([system("Be brief."), user(WHO)], search=True, verbose=True)
    assert (reply["search"]["method"], sources(reply)) == ("document", ["places/mill"])
    assert cached(reply) >= server.get("/v1/documents/places/mill")["tokens"]
    assert all(text in reply["__verbose"]["prompt"] for text in ("places/mill", "Be brief."))
    assert bits(reply) == bits(server.chat([system("Be brief."), user(WHO)], search=True, cache_prompt=False))


def test_the_scope_is_an_id_a_glob_or_a_list(server):
    for scope in ("places/mill", "places/*", ["recipes/*", "places/mill"]):
        assert sources(server.chat([user(WHO)], search=scope)) == ["places/mill"]
    assert "places/mill" not in sources(server.chat([user(WHO)], search="recipes/*"))
    assert "search" not in server.chat([user(WHO)], search=False)
    for scope, status in (("places/mil", 404), ([], 400), ([1], 400), ([{"name": "a"}], 400)):
        error_of(server.request("POST", CHAT, json={"messages": [user(WHO)], "search": scope}), status)


def test_a_question_that_matches_nothing_is_about_the_openings_of_a_few_documents(server):
    assert sources(server.chat([user("Summarise.")], search="recipes/soup")) == ["recipes/soup"]
    server.put("fifth", "Nothing.")
    assert server.chat([user("Summarise.")], search=True)["search"]["method"] == "none"


def test_rivals_are_asked_from_the_cache_and_named_in_one_prompt(server):
    for seed, name in enumerate(("acme", "bolt", "cork")):
        server.put(name, f"The invoice total is {seed}00 euros.\n\n# Terms\n\n{words(100, seed)}")
    reply = server.chat([user("Invoice total?")], search=True, verbose=True)
    assert (reply["search"]["method"], sorted(sources(reply))) == ("composed", ["acme", "bolt", "cork"])
    assert all(f"[End of {name}]" in reply["__verbose"]["prompt"] for name in sources(reply))
    assert all(f"{seed}00 euros" in reply["__verbose"]["prompt"] for seed in range(3))
    assert reply["search"]["usage"]["cached_tokens"] > 200
    assert cached(reply) > 100


def test_a_long_document_is_read_only_if_it_is_cached(server):
    text = f"# Key\n\nThe key is under the anvil.\n\n# Rest\n\n{words(2500)}"
    server.call("PUT", "/v1/documents/long", {"text": text, "cache_prompt": False})
    server.call("DELETE", "/cache")  # It forgets how quick the tiny model is.
    cold = server.chat([user("Anvil?")], search=True)
    assert (cold["search"]["method"], cold["search"]["sources"][0]["read"]) == ("passages", "passage")
    assert computed(cold) < 200
    server.post("/v1/documents/long?action=prefill")
    warm = server.chat([user("Anvil?")], search=True)
    assert (warm["search"]["method"], cached(warm) > 2500) == ("document", True)


def test_a_follow_up_stays_with_its_subject_and_a_new_subject_leaves_it(server):
    first = server.chat([user(WHO)], search=True)
    history = [user(WHO), assistant(BUILDER)]
    follow_up = server.chat([*history, user("Why?")], search=True)
    assert sources(follow_up) == ["places/mill"]
    assert cached(follow_up) >= cached(first) + computed(first)
    assert sources(server.chat([*history, user("Simmer lentils how long?")], search=True)) == ["recipes/soup"]
    wordy = [user(SHELF["places/mill"] + WHO), assistant(BUILDER)]
    assert sources(server.chat([*wordy, user("Who was Edda?")], search=True)) == ["places/bridge"]


def test_a_text_in_the_request_competes_with_stored_ones(server):
    scope = ["places/*", {"text": "The ferry leaves at dawn.", "name": "note"}]
    assert sources(server.chat([user("When does the ferry leave?")], search=scope)) == ["note"]
    assert sources(server.chat([user(WHO)], search=scope)) == ["places/mill"]


def test_no_search_crosses_between_tenants(serve, tmp_path):
    (tmp_path / "keys").write_text("one\ntwo\n")
    server = serve("--api-key-file", tmp_path / "keys")
    server.http.headers["Authorization"] = "Bearer one"
    server.put("mill", SHELF["places/mill"])
    assert sources(server.chat([user(WHO)], search=True)) == ["mill"]
    server.http.headers["Authorization"] = "Bearer two"
    assert sources(server.chat([user(WHO)], search=True)) == []


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_every_api_searches_with_reasoning_tools_and_a_schema(server, speak, stream):
    api = speak(server)
    fields = {"search": True, "citations": True}
    text = f"<think>\nHm.\n</think>\n\n{BUILDER} Good day.\n" + call_text(
        "write", '{"path": "a", "append": true}'
    )
    tools = {"tools": api.tools(WRITE)}
    turn = api.ask([user(WHO)], stream, **fields, **tools, **saying(server, text))
    assert turn.said == (f"{BUILDER} Good day.", "Hm.", [("write", {"path": "a", "append": True})], "calls")
    assert turn.prompt == api.count([user(WHO)], **fields, **tools) > api.count([user(WHO)], **tools)
    after = api.ask([user(WHO), *turn.replay, *api.results(turn, "Done")], stream, 1, **fields, **tools)
    assert after.cached >= turn.prompt + turn.generated - 1
    schema = {"type": "object", "properties": {"by": {"const": "Agata Wilk"}}, "required": ["by"]}
    structured = api.ask(
        [user(WHO)], stream, **fields, **api.with_schema(schema | {"additionalProperties": False})
    )
    assert json.loads(structured.text) == {"by": "Agata Wilk"}


@pytest.mark.parametrize(
    ("question", "text", "cited"),
    [
        (WHO, BUILDER, "Agata Wilk"),
        (WHO, "According to the text, it was Agata Wilk.", "Agata Wilk"),
        ("When was the mill built?", "1843", "1843"),
        (WHO, '{"builder": "Agata Wilk"}', "Agata Wilk"),
        ("Did the mill grind rye or wheat?", "It ground rye.", "ground rye"),
        ("\u7eff\u8336\u4ea7\u4e8e\u54ea\u91cc\uff1f", "\u676d\u5dde\u3002", "\u676d\u5dde"),
        (WHO, "Yes, Agata Wilk did.", "Agata Wilk"),
        (WHO, "It was Agata Wilkinson.", None),
        (WHO, "It was Agatangelo Wilk.", None),
        (WHO, "Agata Wilk built it with \u00c9lodie.", None),
        (WHO, "Napoleon Bonaparte built the mill.", None),
        ("When was the mill built?", "Agata Wilk built the mill in 1850.", None),
        (WHO, "The text does not say who built the mill.", None),
    ],
)
def test_only_what_a_source_supports_is_cited(server, question, text, cited):
    found = quotes(say(server, question, text, search=True))
    assert [cited in quote for quote in found] == ([True] if cited else [])


def test_each_claim_points_into_its_own_source_streamed_or_not(server):
    claims = ["\u00c9h, Agata Wilk built it.", "Good day.", "Tolls were abolished."]
    fields = {
        "document": ["places/mill", "places/bridge"],
        "citations": True,
        **saying(server, " ".join(claims)),
    }
    reply = server.post(CHAT, messages=[user("Tell me.")], **fields)
    citations = reply["choices"][0]["message"]["citations"]
    assert len(quotes(reply)) == 2
    assert [
        (one["document"], answer(reply)[one["answer_start"] : one["answer_end"]]) for one in citations
    ] == [
        ("places/mill", claims[0]),
        ("places/bridge", claims[2]),
    ]
    with server.sdk().chat.completions.stream(
        model="any", messages=[user("Tell me.")], extra_body=fields
    ) as events:
        assert events.get_final_completion().choices[0].message.citations == citations
    assert "citations" not in server.chat([user(WHO)], search=True)["choices"][0]["message"]
    assert quotes(say(server, WHO, BUILDER)) == []


def test_a_quote_is_short_even_if_its_sentence_is_not(server):
    shelf = {"long": f"{words(300)} Agata Wilk {words(300, seed=1)}"}
    [quote] = quotes(
        say(server, "Who?", "Agata Wilk", document=[{"text": shelf["long"], "name": "long"}]), shelf
    )
    assert "Agata Wilk" in quote
    assert len(quote) <= 600


def test_a_quote_stops_before_a_heading(server):
    for between, count in (("", 1), ("# Water\n\n", 2)):
        shelf = {"text": f"Agata Wilk built it.\n\n{between}A flood ruined its wheel."}
        text = "Agata Wilk built it and a flood ruined its wheel."
        reply = say(server, "Tell me.", text, document=[{"text": shelf["text"], "name": "text"}])
        assert len(quotes(reply, shelf)) == count


def anthropic_citations(server, blocks: list[dict], text: str) -> list[tuple[str, list[dict]]]:
    """Each block of the answer with its citations, which must be the same in a stream."""
    messages = anthropic_sdk(server).messages
    request = {"model": "any", "max_tokens": 200, "extra_body": saying(server, text)}
    request["messages"] = [user([*blocks, {"type": "text", "text": WHO}])]
    with messages.stream(**request) as events:
        replies = [events.get_final_message(), messages.create(**request)]
    streamed, whole = (
        [(block.text, [one.to_dict() for one in block.citations or []]) for block in reply.content]
        for reply in replies
    )
    assert streamed == whole
    assert "".join(part for part, _ in whole) == text
    return whole


def document(source: dict, enabled: bool = True, **members) -> dict:
    return {"type": "document", "source": source, "citations": {"enabled": enabled}} | members


def plain(text: str) -> dict:
    return {"type": "text", "media_type": "text/plain", "data": text}


def test_anthropic_divides_the_answer_into_cited_blocks(server):
    mill = SHELF["places/mill"]
    blocks = [document(plain(SHELF["recipes/soup"])), document(plain(mill), title="Mill")]
    before, (text, [citation]), after = anthropic_citations(
        server, blocks, f"Well. Let me see. {BUILDER} Bye."
    )
    assert (before, text, after) == (("Well. Let me see. ", []), f"{BUILDER} ", ("Bye.", []))
    assert (
        citation.pop("cited_text") == mill[citation.pop("start_char_index") : citation.pop("end_char_index")]
    )
    assert citation == {
        "type": "char_location",
        "document_index": 1,
        "document_title": "Mill",
        "file_id": None,
    }
    assert anthropic_citations(server, [document(plain(mill), enabled=False)], BUILDER) == [(BUILDER, [])]
    with pytest.raises(anthropic.BadRequestError, match="citations"):
        anthropic_sdk(server).messages.create(
            model="any",
            max_tokens=1,
            messages=[user(blocks)],
            output_config={"format": {"type": "json_schema", "schema": {"type": "object"}}},
        )


def test_anthropic_cites_each_kind_of_block_in_its_own_terms(server):
    texts = ["A flood came.", "Agata Wilk built it."]
    content = [{"type": "text", "text": text} for text in texts]
    pages = base64.b64encode(pdf(*texts)).decode()
    result = {
        "type": "search_result",
        "source": "s",
        "title": "t",
        "content": content,
        "citations": {"enabled": True},
    }
    for block, expected in [
        (
            document({"type": "file", "file_id": "places/mill"}),
            {"type": "char_location", "file_id": "places/mill"},
        ),
        (
            document({"type": "content", "content": content}),
            {
                "type": "content_block_location",
                "start_block_index": 1,
                "end_block_index": 2,
                "cited_text": texts[1],
            },
        ),
        (
            document({"type": "base64", "media_type": "application/pdf", "data": pages}),
            {"type": "page_location", "start_page_number": 2, "end_page_number": 3},
        ),
        (
            result,
            {
                "type": "search_result_location",
                "search_result_index": 0,
                "source": "s",
                "start_block_index": 1,
            },
        ),
    ]:
        [(_, [citation])] = anthropic_citations(server, [block], BUILDER)
        assert citation.items() >= expected.items()


def test_file_search_answers_from_a_vector_store(server):
    client = server.sdk()
    store = client.vector_stores.create(name="places")
    file = client.files.create(file=("mill.txt", SHELF["places/mill"].encode()), purpose="assistants")
    client.vector_stores.files.create(store.id, file_id=file.id, attributes={"kind": "mill"})
    tool = {"type": "file_search", "vector_store_ids": [store.id]}
    request = {"model": "any", "input": WHO, "tools": [tool], "extra_body": saying(server, BUILDER)}
    with client.responses.stream(**request, include=["file_search_call.results"]) as events:
        kinds = [event.type.removeprefix("response.") for event in events]
        streamed = events.get_final_response()
    assert kinds[2:7] == [
        "output_item.added",
        *(f"file_search_call.{step}" for step in ("in_progress", "searching", "completed")),
        "output_item.done",
    ]
    assert kinds.count("output_text.annotation.added") == 1
    [result] = streamed.output[0].results
    assert (result.file_id, result.filename, result.attributes) == (file.id, "mill.txt", {"kind": "mill"})

    whole = client.responses.create(**request, tool_choice={"type": "file_search"})
    call, message = whole.output
    assert (call.type, call.status, call.queries, call.results) == (
        "file_search_call",
        "completed",
        [WHO],
        None,
    )
    [annotation] = message.content[0].annotations
    assert annotation.to_dict() == streamed.output[1].content[0].annotations[0].to_dict()
    assert (annotation.file_id, annotation.filename, annotation.index) == (file.id, "mill.txt", len(BUILDER))

    history = [user(WHO), *(item.to_dict() for item in whole.output), user("Why?")]
    follow_up = client.responses.create(**request | {"input": history})
    assert follow_up.usage.input_tokens_details.cached_tokens > whole.usage.input_tokens
    filtered = tool | {"filters": {"type": "eq", "key": "kind", "value": "soup"}}
    assert client.responses.create(**request | {"tools": [filtered]}).output[1].content[0].annotations == []
    assert [item.type for item in client.responses.create(**request, tool_choice="none").output] == [
        "message"
    ]


def test_ask_searches_cites_and_takes_a_plain_question(server, home):
    reprise = Commands(home, "--url", server.url)
    dictated = ("--grammar", saying(server, BUILDER)["grammar"])
    result = reprise.attempt("ask", "--search", "--cite", WHO, *dictated)
    assert result.stdout.startswith(f"{BUILDER}\n\n[1] places/mill, characters ")
    assert "Agata Wilk built it in 1843." in result.stdout
    assert "Answered from places/mill." in result.stderr
    for arguments in (
        ("--search", WHO),
        (WHO, "--search"),
        ("--search", "places/*", WHO),
        (WHO, "--search", "p*"),
    ):
        assert sources(reprise.json("ask", *arguments, "-n", 1)) == ["places/mill"]
    assert "places/mill" not in sources(reprise.json("ask", "--search", "recipes/*", WHO, "-n", 1))
    assert quotes(reprise.json("ask", "--cite", "-d", "places/mill", WHO, *dictated))

    alone = reprise.json("ask", WHO, "-n", 1)
    assert alone["usage"]["prompt_tokens"] == len(server.rendered([user(WHO)]))
    assert "--search" in only_error(reprise.attempt("ask", "--cite", WHO), 2)


@pytest.mark.parametrize("where", ["local", "remote"])
def test_ask_searches_a_file_that_is_too_long(serve, home, model_file, tmp_path, where):
    small = ("-m", model_file(with_tools()), "-c", 512)
    reprise = (
        Commands(home, *small) if where == "local" else Commands(home, "--url", serve(*small, model=None).url)
    )
    pages = [words(12, seed) + "." for seed in range(60)]
    pages[40] = "Agata Wilk built the mill."
    (tmp_path / "long.pdf").write_bytes(pdf(*pages))
    command = ("ask", "--cite", "--grammar", f'root ::= "{BUILDER}"', tmp_path / "long.pdf", WHO)
    assert "[1] long.pdf, page 41\n" in reprise(*command)
    assert computed(reprise.json(*command)) == 1
    assert reprise.ids() == []
