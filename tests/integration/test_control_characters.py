"""Nobody who chooses a name or a reply gets to control the terminal, or to forge a line of the log."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import only_error
from terminal import CTRL_C, Terminal
from tiny_models import WIDE, words

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202e\r\nerror: b"
SPELLED = r"a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r\nerror: b"


def test_an_error_spells_out_the_controls_in_a_name(home, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / HOSTILE).write_bytes(b"%PDF-1.4 cut short")
    assert SPELLED in only_error(home.run("ask", HOSTILE, "ban?", cwd=tmp_path), 3)
    assert SPELLED in only_error(home.run("doc", "sync", "folder", "--log-file", "log", cwd=tmp_path), 2)
    assert SPELLED in (tmp_path / "log").read_text()


def test_an_error_spells_out_the_controls_in_a_reply(home):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(400)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": HOSTILE}}).encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = home.run("doc", "ls", "--url", f"http://127.0.0.1:{server.server_port}")
    assert only_error(result, 2) == f"error: {SPELLED}"


def test_a_listing_shows_no_controls_on_a_terminal_and_whole_ids_on_a_pipe(home, tmp_path):
    name = "é\x9b2J\u202etxt\u2066.exe"
    (tmp_path / name).write_text("ban")
    assert name in home.run("doc", "add", tmp_path / name).stdout
    with Terminal(home, "doc", "ls", shown=True) as terminal:
        terminal.expect(r"é2Jtxt\.exe")


def test_the_progress_bar_spells_out_the_controls_in_a_name(home, model_file, tmp_path):
    (tmp_path / HOSTILE).write_text(words(30_000))
    with Terminal(
        home, "ask", "-m", model_file(replace(WIDE, context=32768)), tmp_path / HOSTILE, "?"
    ) as terminal:
        assert terminal.expect(r"(?s)Reading (.*?) \[")[1] == SPELLED
        terminal.type(CTRL_C)
