"""A file gives the same text however it was saved, and whichever way it comes in."""

import base64
import json
import random

from harness import error_of, only_error, user
from office_files import archive, docx, paragraph, pdf

TEXT = "Café au lait\n5 € a cup\n"
PAGE = "<!DOCTYPE html><title>Menu</title><div>Caf&eacute;\n au <b>lait</b><br>5 € a cup</div>"
SAVED = {
    "clean.txt": TEXT.encode(),
    "notepad.txt": TEXT.strip().replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.txt": TEXT.encode("utf-16"),
    "old né (1).TXT": TEXT.encode("cp1252"),
    "page.html": PAGE.encode(),
    "page": PAGE.encode("utf-16"),
    "letter.docx": docx(paragraph("Caf", "é au", " lait") + paragraph("5 € a cup")),
    "letter.pdf": pdf(TEXT),
    "letter.rtf": rb"{\rtf1\ansi Caf\'e9 au lait\line 5 \'80 a cup}",
    "misnamed.txt": pdf(TEXT),
}


def stored(server, **upload) -> str:
    response = server.request("PUT", "/v1/documents/doc", **upload)
    assert response.status_code == 200, response.text
    return server.get("/v1/documents/doc")["text"]


def refusal(server, file: bytes, status: int = 400) -> str:
    return error_of(server.request("PUT", "/v1/documents/doc", data=file), status)["message"]


def test_every_route_reads_every_format(server):
    def prompt(part: dict) -> str:
        return server.post("/apply-template", messages=[user([part])])["prompt"]

    def count(path: str, field: str, part: dict) -> int:
        return server.post(path, **{field: [user([part])]})["input_tokens"]

    plain = {"type": "text", "text": TEXT}
    tokens = count("/v1/messages/count_tokens", "messages", plain)
    for name, file in SAVED.items():
        assert stored(server, data=file) == TEXT, name
        assert stored(server, files={"file": (name, file)}) == TEXT, name
        uploaded = server.request("POST", "/v1/files", files={"file": (name, file)}).json()
        assert server.request("GET", f"/v1/documents/{uploaded['id']}").json()["text"] == TEXT, name

        data = base64.b64encode(file).decode()
        inline = {"filename": name, "file_data": f"data:application/octet-stream;base64,{data}"}
        assert prompt({"type": "file", "file": inline}) == prompt(plain), name
        assert count("/v1/responses/input_tokens", "input", {"type": "input_file"} | inline) == tokens, name
        block = {"type": "document", "source": {"type": "base64", "data": data}}
        assert count("/v1/messages/count_tokens", "messages", block) == tokens, name


def test_the_command_line_reads_every_format(home, model_file, tmp_path):
    def ask(name: str) -> dict:
        (tmp_path / name).write_bytes(SAVED[name])
        result = home.run("ask", "-m", model_file(), "-n", 1, "--json", tmp_path / name, "Price?")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["timings"]

    tokens = ask("clean.txt")["prompt_n"]
    for name in ("page.html", "letter.docx", "letter.pdf"):
        timings = ask(name)
        assert (timings["cache_n"], timings["prompt_n"]) == (tokens - 1, 1), name
    (tmp_path / "scan.pdf").write_bytes(pdf(""))
    assert "OCR" in only_error(home.run("ask", "-m", model_file(), tmp_path / "scan.pdf", "Price?"), 2)


def test_a_piece_of_html_is_known_by_its_name_or_type(server):
    piece = b"<p>a &amp; b</p>\n"
    assert stored(server, data=piece) == piece.decode()
    assert stored(server, data=piece, headers={"Content-Type": "text/html; charset=utf-8"}) == "a & b\n"
    assert stored(server, files={"file": ("a.HTM", piece)}) == "a & b\n"
    source = {"type": "base64", "media_type": "text/html", "data": base64.b64encode(piece).decode()}
    counts = [
        server.post("/v1/messages/count_tokens", messages=[user([part])])
        for part in ({"type": "document", "source": source}, {"type": "text", "text": "a & b\n"})
    ]
    assert counts[0] == counts[1]


def test_a_form_may_say_what_the_document_is_for(server):
    assert stored(server, files={"upload": ("a.txt", b"a")}, data={"for": "completion"}) == "a\n"
    assert server.get("/v1/documents/doc")["for"] == "completion"


def test_a_file_that_gives_no_text_is_refused_with_the_cause(server):
    key = "<" + "11" * 32 + ">"
    locked = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key} >> /ID [<00> <00>]"
    entities = '<!DOCTYPE d [<!ENTITY a "b">]><d><t>&a;</t></d>'
    for file, cause in [
        (pdf("", ""), "scanned"),
        (pdf(TEXT)[:60], "damaged"),
        (pdf(TEXT, trailer=locked), "password"),
        (docx("<w:p/>"), "empty"),
        (docx("<w:p>"), "damaged"),
        (SAVED["letter.docx"][:-30], "damaged"),
        (archive({"word/document.xml": entities}), "damaged"),
        (archive({"notes.txt": "a"}), "unpack it"),
        (archive({"mimetype": "application/epub+zip"}), "damaged"),
        (archive({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "save it as .xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), ".doc "),
        (b"{\\rtf1\\ansi a", "cut short"),
        (b"<html><script>draw()</script>", "no text"),
    ]:
        assert cause in refusal(server, file)


def test_a_damaged_word_file_is_refused_or_gives_its_text(server):
    sound, choose = SAVED["letter.docx"], random.Random(1)
    statuses = set()
    for _ in range(60):
        file = bytearray(sound)
        file[choose.randrange(4, len(file))] ^= 1 << choose.randrange(8)
        statuses.add(status := server.request("PUT", "/v1/documents/doc", data=bytes(file)).status_code)
        assert status == 400 or server.get("/v1/documents/doc")["text"] == TEXT
    assert statuses == {200, 400}
