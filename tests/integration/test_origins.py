"""What web pages may do, and what the log tells. The foreign names here are only ever sent as headers."""

from urllib.parse import urlsplit

import pytest
from harness import error_of, user

FOREIGN = "https://other.example"
ALLOW = "Access-Control-Allow-Origin"


def listing(server, **headers):
    return server.request(
        "GET", "/v1/documents", headers={k.replace("_", "-"): v for k, v in headers.items()}
    )


def preflight(server, origin: str):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    return server.request("OPTIONS", "/v1/documents/doc", headers=headers)


def test_a_page_of_another_origin_can_neither_read_nor_change_documents(server):
    server.put("doc", "kept")
    for origin in (FOREIGN, "null", "http://127.0.0.1:1", server.url + ".other.example"):
        for method, path, upload in [
            ("GET", "/v1/documents/doc", {}),
            ("PUT", "/v1/documents/doc", {"data": "changed"}),
            ("DELETE", "/v1/documents/doc", {}),
            ("POST", "/v1/files", {"files": {"file": "added"}}),
            ("POST", "/completion", {"data": '{"prompt": "a", "document": "doc"}'}),
        ]:
            response = server.request(method, path, headers={"Origin": origin}, **upload)
            assert "--cors-origins" in error_of(response, 403)["message"]
            assert ALLOW not in response.headers
        assert ALLOW not in preflight(server, origin).headers
    assert [entry["bytes"] for entry in server.get("/v1/documents")["data"]] == [len("kept")]


def test_the_servers_own_page_is_served_also_behind_a_proxy(server):
    assert listing(server, Origin=server.url).status_code == 200
    assert listing(server, Origin=FOREIGN, Sec_Fetch_Site="same-origin").status_code == 200
    assert listing(server, Origin=FOREIGN, Sec_Fetch_Site="same-site").status_code == 403


def test_a_foreign_host_is_refused_on_loopback(serve):
    server = serve("--allowed-hosts", "Proxy.example")
    port = urlsplit(server.url).port
    for host in ("localhost", "LOCALHOST.", "app.localhost", "127.0.0.2", "[::1]", "proxy.example"):
        assert listing(server, Host=f"{host}:{port}").status_code == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "192.0.2.1", "[::2]"):
        response = listing(server, Host=f"{host}:{port}", Origin=f"http://{host}:{port}")
        assert "--allowed-hosts" in error_of(response, 403)["message"], host


def test_a_key_stands_in_for_both_checks_but_shows_no_page_a_reply(serve):
    server = serve("--api-key", "k")
    response = listing(server, Host="other.example:1", Origin=FOREIGN, Authorization="Bearer k")
    assert (response.status_code, ALLOW in response.headers) == (200, False)
    assert listing(server, Origin=FOREIGN).status_code == 401
    assert ALLOW not in preflight(server, FOREIGN).headers


@pytest.mark.parametrize(
    ("flag", "allowed", "other"),
    [
        ("https://a.example, https://App.example:8443/", "https://app.example:8443", "https://app.example"),
        ("localhost", "http://[::1]:3000", "http://localhost.other.example"),
        ("*", FOREIGN, None),
    ],
)
def test_an_allowed_origin_gets_cors(serve, flag, allowed, other):
    server = serve("--cors-origins", flag, "--api-key", "k")
    asked = preflight(server, allowed)
    assert (asked.status_code, asked.headers[ALLOW]) == (200, allowed)
    assert "PUT" in asked.headers["Access-Control-Allow-Methods"]
    assert asked.headers["Access-Control-Allow-Headers"] == "authorization, content-type"

    server.http.headers["Origin"] = allowed
    assert listing(server).headers[ALLOW] == allowed  # So that the page can read the 401.
    server.http.headers["Authorization"] = "Bearer k"
    stream = server.request("POST", "/completion", json={"prompt": "a", "n_predict": 1, "stream": True})
    assert (stream.status_code, stream.headers[ALLOW], stream.headers["Vary"]) == (200, allowed, "Origin")
    if other:
        assert ALLOW not in listing(server, Origin=other).headers


def test_flags_narrow_what_an_allowed_origin_is_told(serve):
    flags = ("--cors-methods", "GET", "--cors-headers", "x-api-key", "--no-cors-credentials")
    server = serve("--cors-origins", FOREIGN, *flags)
    told = preflight(server, FOREIGN).headers
    assert (told["Access-Control-Allow-Methods"], told["Access-Control-Allow-Headers"]) == (
        "GET",
        "x-api-key",
    )
    assert "Access-Control-Allow-Credentials" not in told
    assert listing(server, Origin=FOREIGN).status_code == 200


def test_listening_beyond_loopback_without_a_key_warns(home, tmp_path):
    def log(*flags) -> str:
        # It listens before it looks for the model, and ends there.
        return home.run("serve", "-m", tmp_path / "absent.gguf", "--port", 0, *flags).stderr

    assert "--api-key" in log("--host", "0.0.0.0")
    assert "--api-key" not in log("--host", "0.0.0.0", "--api-key", "k")
    assert "--api-key" not in log("--host", "localhost")


def test_the_log_holds_no_text_of_a_prompt(serve):
    secret = "zebraquartz"
    server = serve("--verbose")
    server.put("doc", secret)
    for text in (f"a {secret}", f"a {secret} b", f"b {secret}"):
        server.chat([user(text)], document="doc")
    for fields in (
        {"prompt": secret * 2000},
        {"prompt": secret, "grammar": f'root ::= "{secret}" ('},
        {"prompt": secret, "grammar": f'root ::= "{secret}" (("a"{{0,1900}}){{0,1900}})*'},
        {"prompt": secret, "grammar": f'root ::= root "{secret}"'},
        {"prompt": secret, "json_schema": {"type": secret}},
    ):
        assert server.request("POST", "/completion", json=fields).status_code == 400
    assert server.request("POST", "/completion", data=f'{{"prompt": "{secret}').status_code == 400
    server.stop()
    assert "[prefix]" in server.log
    assert secret not in server.log
