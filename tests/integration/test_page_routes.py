"""The web page's files, and the Markdown that the server renders for it."""

import pytest
from harness import error_of


def html_of(server, text: str) -> str:
    return server.post("/markdown", text=text)["html"]


def test_the_page_needs_no_key_and_is_sent_once(serve):
    server = serve("--api-key", "secret")
    page = server.request("GET", "/")
    assert page.text.startswith("<!doctype html>")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert server.request("GET", "/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert server.request("GET", "/web/main.js", headers={"If-None-Match": page.headers["ETag"]}).text
    error_of(server.request("GET", "/web/absent.js"), 404)
    error_of(server.request("POST", "/markdown", json={"text": "x"}), 401)


@pytest.mark.parametrize(
    ("flags", "env", "is_on"),
    [
        ([], {}, True),
        (["--no-webui"], {}, False),
        (["--no-ui"], {}, False),
        ([], {"LLAMA_ARG_UI": "false"}, False),
        ([], {"LLAMA_ARG_NO_WEBUI": "1"}, False),
        (["--webui"], {"LLAMA_ARG_UI": "false"}, True),
    ],
)
def test_the_page_is_turned_off_as_on_llama_server(serve, flags, env, is_on):
    server = serve(*flags, env=env)
    replies = [server.request("GET", "/"), server.request("POST", "/markdown", json={"text": ""})]
    assert [reply.status_code for reply in replies] == [200 if is_on else 404] * 2
    assert server.get("/props")["webui"] is is_on
    assert server.get("/cache")["requests"] == []


def test_markdown_has_tables_and_fenced_code(server):
    html = html_of(server, "| a |\n|---|\n| ~~b~~ |\n\n```c\nx < 1\n```")
    assert "<td><del>b</del></td>" in html
    assert '<code class="language-c">x &lt; 1\n</code>' in html


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("a vector<int> <b>b</b>", "<p>a vector&lt;int&gt; &lt;b&gt;b&lt;/b&gt;</p>"),
        ("<script>x</script>", "<pre><code>&lt;script&gt;x&lt;/script&gt;\n</code></pre>"),
        ("[a](javascript:x)", '<p><a href="">a</a></p>'),
        ("![*a*](/b.png)", '<p><a href="/b.png">Image: <em>a</em></a></p>'),
        ("![][b]\n\n[b]: /b.png", '<p><a href="/b.png">Image</a></p>'),
    ],
)
def test_markup_stays_text_and_an_image_becomes_a_link(server, text, html):
    assert html_of(server, text).strip() == html


def test_markdown_is_bounded(server):
    assert "<table>" not in html_of(server, "|a" * 1000 + "\n" + "|-" * 1000 + "\n" + "b\n" * 1000)
    assert (
        "64 KiB" in error_of(server.request("POST", "/markdown", json={"text": "a" * 70_000}), 400)["message"]
    )
