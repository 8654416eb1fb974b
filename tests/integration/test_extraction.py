"""Each format gives what its file shows, within limits."""

import json
import os
import re
import shutil
from email.message import EmailMessage
from pathlib import Path

import pytest
from harness import only_error
from office_files import PICTURE, archive, at, docx, drawn_pdf, epub, odt, paragraph, pdf, pptx, shape, xlsx
from PIL import Image, ImageDraw, ImageFont

SAMPLES = Path(__file__).parents[3] / "shared/data/files"


@pytest.fixture
def add(home, tmp_path):
    """Runs `doc add` on a file, with no tesseract on the path unless a test puts one there."""
    home.env["PATH"] = str(tmp_path)

    def add(file: bytes | str, name: str = "file"):
        (tmp_path / name).write_bytes(file.encode() if isinstance(file, str) else file)
        return home.run("doc", "add", "--no-read", "--id", "d", tmp_path / name)

    return add


@pytest.fixture
def read(home, add):
    def read(file: bytes | str, name: str = "file") -> str:
        result = add(file, name)
        assert result.returncode == 0, result.stderr
        return home.run("doc", "show", "d").stdout.removesuffix("\n")

    return read


def run(text: str, properties: str = "") -> str:
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(kind: str, data: str = "") -> str:
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>'


def test_word_runs_keep_their_meaning(read):
    raised = '<w:vertAlign w:val="superscript"/>'
    half = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"

    def instruction(text: str) -> str:
        return field("begin") + f"<w:r><w:instrText>{text}</w:instrText></w:r>" + field("end")

    def box(state: str) -> str:
        return field("begin", f"<w:ffData><w:checkBox>{state}</w:checkBox></w:ffData>") + field("end")

    lines = {
        run("50 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"): "50 μg",
        run("50 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("m"): "50 μm",
        run("2") + run("1", raised) + run("0", raised) + run(", 1") + run("st", raised): "2^10, 1st",
        run("500", "<w:strike/>") + run("750", '<w:strike w:val="0"/>'): "~~500~~750",
        run("Take 1") + f"<m:oMath>{half}</m:oMath>": "Take 1 1/2",
        box("<w:checked/>") + run(" Yes ") + box("") + run(" No"): "☒ Yes ☐ No",
        run("50 ")
        + instruction('SYMBOL 109 \\f "Symbol"')
        + run("g, ")
        + instruction("EQ \\f(1,2)"): "50 μg, 1/2",
        '<w:r><mc:Choice><w:symEx w:char="1F44D"/></mc:Choice>'
        "<mc:Fallback><w:t>👍</w:t></mc:Fallback></w:r>": "👍",
        run("Offer") + run(" or less", "<w:vanish/>"): "Offer",
        f"<w:del><w:r><w:delText>5</w:delText><w:br/></w:r></w:del><w:ins>{run('7')}</w:ins>": "7",
        field("begin") + run("DATE") + field("separate") + run("3 May") + field("end"): "3 May",
    }
    assert read(docx("".join(f"<w:p>{runs}</w:p>" for runs in lines))).splitlines() == list(lines.values())


def test_word_clauses_have_the_numbers_that_word_shows(read):
    def clause(text: str, level: int, number: int = 1, mark: str = "") -> str:
        numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'
        return f"<w:p><w:pPr>{numbering}<w:rPr>{mark}</w:rPr></w:pPr>{run(text)}</w:p>"

    formats = [
        (7, "decimal", "%1."),
        (1, "decimal", "%1.%2"),
        (1, "lowerLetter", "(%3)"),
        (4, "lowerRoman", "%4)"),
    ]
    levels = "".join(
        f'<w:lvl w:ilvl="{i}"><w:start w:val="{start}"/>'
        f'<w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for i, (start, kind, text) in enumerate(formats)
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>'
    )
    styles = (
        '<w:style w:styleId="Base"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr>'
        '<w:outlineLvl w:val="1"/></w:pPr></w:style>'
        '<w:style w:styleId="Article"><w:basedOn w:val="Base"/></w:style>'
    )
    article = f'<w:p><w:pPr><w:pStyle w:val="Article"/></w:pPr>{run("Rent")}</w:p>'
    body = (
        article
        + clause("a", 1)
        + clause("", 1, mark="<w:del/>")
        + clause("b", 1)
        + clause("c", 2)
        + clause("d", 3)
    )
    body += clause("e", 0, number=0) + clause("f", 0) + clause("g", 1) + clause("h", 0, 2) + clause("i", 0, 2)
    text = read(docx(body, numbering=numbering, styles=styles))
    assert text == "## 7. Rent\n\n7.1 a\n7.2 b\n(a) c\niv) d\ne\n8. f\n8.1 g\n1. h\n2. i"


def test_word_tables_notes_and_margins_keep_their_places(read):
    def row(*cells: str, first: str = "") -> str:
        spans = [first, *[""] * len(cells)]
        return (
            "<w:tr>"
            + "".join(
                f"<w:tc><w:tcPr>{spans[i]}</w:tcPr>{paragraph(cell)}</w:tc>" for i, cell in enumerate(cells)
            )
            + "</w:tr>"
        )

    box = f"<w:txbxContent>{paragraph('2025')}</w:txbxContent>"
    total = row("Total", "9", first='<w:gridSpan w:val="2"/>')
    body = (
        f"<w:p>{run('Up 1')}<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>{run('5')}"
        '<w:r><w:footnoteReference w:id="7"/><w:commentReference w:id="0"/></w:r></w:p>'
        f"<w:tbl>{row('a', '', 'b')}{total}</w:tbl>"
        '<w:sectPr><w:footerReference r:id="footer"/><w:headerReference r:id="header"/></w:sectPr>'
    )
    parts = {
        "footnotes": f'<w:footnote w:id="7">{paragraph(" In euros.")}</w:footnote>',
        "comments": f'<w:comment w:id="0" w:author="Legal">{paragraph("Sure?")}</w:comment>',
        "header": paragraph("Top"),
        "footer": paragraph("Bottom"),
    }
    blocks = [
        "Top",
        "Up 15[^1]",
        "2025",
        "[Comment by Legal: Sure?]",
        "a\t\tb\nTotal\t\t9",
        "[^1]: In euros.",
        "Bottom",
    ]
    assert read(docx(body, **parts)).split("\n\n") == blocks


def test_a_cell_has_the_value_that_its_format_shows(read):
    cells = [
        (46143, "dd/mm/yy", "2026-05-01"),
        (46143.34375, "m/d/yy h:mm AM/PM", "2026-05-01 08:15"),
        (46143, "[$-407]mmm\\ yy;@", "2026-05"),
        (1.25, "[h]:mm:ss", "30:00:00"),
        (83.45 / 86400, "mm:ss.00", "00:01:23.450"),
        (0.075, "0.0%", "7.5%"),
        (0.1 + 0.2, "General", "0.3"),
        (12345678901, "General", "12345678901"),
        (1234.5, "#,##0.00\\ [$€-407]", "1234.50 €"),
        (1.005, "0.00", "1.01"),
        (501, "00000", "00501"),
        (123456789, "000-00-0000", "123-45-6789"),
        (2500000, "0.0,,&quot; M&quot;", "2.5 M"),
        (3, "0 &quot;days&quot;", "3 days"),
        (-3, "0_);(0)", "(3)"),
        (-3, "0;[Red]0", "-3"),
        (0, "0;-0;&quot;-&quot;??", "-"),
        (0.00012, "0.0E+00", "0.00012"),
    ]
    formats = "".join(
        f'<numFmt numFmtId="{164 + i}" formatCode="{cell[1]}"/>' for i, cell in enumerate(cells)
    )
    styles = "".join(f'<xf numFmtId="{164 + i}"/>' for i in range(len(cells)))
    rows = "".join(f'<row><c s="{i}"><v>{cell[0]}</v></c></row>' for i, cell in enumerate(cells))
    text = read(xlsx({"May": rows}, f"<numFmts>{formats}</numFmts><cellXfs>{styles}</cellXfs>"))
    assert text.splitlines() == ["# May", "", *(cell[2] for cell in cells)]


def test_sheets_keep_their_columns_and_leave_out_what_is_hidden(read):
    row = '<row><c r="B1" t="s"><v>0</v></c><c r="D1" t="b"><v>1</v></c>'
    row += '<c><f>A1*2</f></c><c t="e"><v>#N/A</v></c></row>'
    strings = "<si><r><t>a_x000D_\nb</t></r><rPh><t>reading</t></rPh></si>"
    text = read(xlsx({"May": row, "Old": row}, strings=strings, hidden="Old"))
    assert text == "# May\n\n\ta b\t\tTRUE\t=A1*2\t#N/A\n\n# Old\n\n[This sheet is hidden.]"


def test_slides_come_in_the_order_of_the_talk_with_their_notes(read):
    first = shape("one", "two", kind="obj") + shape("Plan", kind="title") + shape("1", kind="sldNum")
    file = pptx(first, f"<p:grpSp>{shape('grouped')}</p:grpSp>", notes=shape("Smile.", kind="body"))
    assert read(file) == "# Plan\n\n- one\n- two\n\nSpeaker's notes: Smile.\n\ngrouped"


def test_an_open_document_keeps_its_clauses_and_marks(read):
    def item(text: str, inner: str = "") -> str:
        return f"<text:list-item><text:p>{text}</text:p>{inner}</text:list-item>"

    styles = (
        '<text:list-style style:name="L">'
        '<text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="." '
        'text:start-value="7"/>'
        '<text:list-level-style-number text:level="2" style:num-format="1" text:display-levels="2"/>'
        "</text:list-style>"
        '<style:style style:name="Up"><style:text-properties style:text-position="super 58%"/></style:style>'
        '<style:style style:name="Off"><style:text-properties text:display="none"/></style:style>'
    )
    note = "<text:note><text:note-citation>1</text:note-citation>"
    note += "<text:note-body><text:p>Net.</text:p></text:note-body></text:note>"
    inner = f"<text:list>{item('b')}{item('c')}</text:list>"
    body = (
        "<text:tracked-changes><text:p>deleted</text:p></text:tracked-changes>"
        f'<text:list text:style-name="L">{item("a", inner)}</text:list>'
        f'<text:p>10<text:span text:style-name="Up">6</text:span>'
        f'<text:span text:style-name="Off">!</text:span> EUR{note}</text:p>'
        f'<text:list text:style-name="L" text:continue-numbering="true">{item("d")}</text:list>'
    )
    assert read(odt(body, styles)) == "7. a\n7.1 b\n7.2 c\n10^6 EUR[^1]\n8. d\n\n[^1]: Net."


def test_rtf_keeps_its_code_pages_labels_and_forms(read):
    box = r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres25\ffdefres%d}}}{\fldrslt}}"
    lines = {
        r"\'cc\'e8\'f0 {\f1 \'8e\'f6\'94\\} {\f2 m}g \u321?": "Мир 授能 μg Ł",
        r"{\listtext\pard\plain 7.2\tab}\ilvl1\ls1 Late": "7.2 Late",
        r"{\deleted 5}7 {\strike 1}2 10{\super 6}{\pict\bin3 }}{}": "7 ~~1~~2 10^6",
        f"{box % 1} Yes {box % 0} No": "☒ Yes ☐ No",
        r"1{\shp{\*\shpinst{\shptxt Box}}{\shprslt Box}}5": "15\n\nBox",
    }
    fonts = r"{\fonttbl{\f0 Arial;}{\f1\fcharset128 Mincho;}{\f2\fcharset2{\*\panose 0505}Symbol;}}"
    body = "".join(rf"\pard {line}\par " for line in lines)
    text = read(rf"{{\rtf1\ansi\ansicpg1251\deff0{fonts}{{\footer Bottom}}{{\header Top\par}}{body}}}")
    assert text == "\n\n".join(["Top", *lines.values(), "Bottom"])


def test_a_page_keeps_its_structure_and_what_its_forms_show(read):
    blocks = {
        "<svg><title/></svg><script src='a.js'/><h2>A&nbsp;&lt;b&gt;</h2>": "## A\xa0<b>",
        "<p>one\r\n  two<br>th<i>ree</i>": "one two\nthree",
        "<p><s>5</s>7 10<sup>-6</sup> CO<sub>2</sub>": "~~5~~7 10^-6 CO2",
        "<p>shown<span hidden>a</span><span style='color: red; display : none'>b</span>": "shown",
        "<style>/* a */ .b, span.c{vertical-align: super}</style>"
        "<p>2<span class='a c'>8</span><i class=c>9</i>": "2^8 9",
        "<ol type=a start=2><li><p>b<ul><li>c</ul><li value=9>d</ol>": "b. b\n  - c\ni. d",
        "<table><tr><td rowspan=2><em>a<td>b<td><img alt=Yes>"
        "<tr><td colspan=2>c<td>d</table>": "a\tb\t[Yes]\n\tc\t\td",
        "<pre>\n  g\n\n# h\n</pre>": "```\n  g\n\n# h\n```",
        "<p><input type=radio checked>Yes<input type=radio>No": "☒ Yes ☐ No",
        "<p><select><option>1<option selected>2</select>": "2",
        "<p><math><mn>1</mn><mfrac><mn>1</mn>"
        "<mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow></mfrac></math>": "1 1/(a+b)",
        "<p>" + "<font>" * 5000 + "end": "end",
    }
    assert read("".join(blocks), "page.html") == "\n\n".join(blocks.values())


def test_a_book_comes_in_the_order_of_its_spine(read):
    assert read(epub("<h1>One</h1><p>10<sup>6</sup></p>", "<p>Two</p>")) == "# One\n\n10^6\n\nTwo"


def test_a_notebook_gives_its_cells_and_outputs_without_pictures(read):
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": "42\n"},
        {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA" * 99}},
    ]
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": "# Rain"},
        {"cell_type": "code", "metadata": {}, "source": "plot()", "execution_count": 1, "outputs": outputs},
    ]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2})
    assert read(notebook, "a.ipynb") == read(notebook) == "# Rain\n\n```\nplot()\n```\n\n```\n42\n```"
    assert read(notebook, "a.json") == notebook


def test_a_mail_gives_its_body_once_and_its_attachments(read):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Café <a@example.org>", "Встреча в среду, принесите договор и счёт"
    mail.set_content("plain")
    mail.add_alternative(
        f"<p>{'Łódź ' * 30}</p>", subtype="html", charset="iso-8859-2", cte="quoted-printable"
    )
    for name, file in {
        "umowę.docx": docx(paragraph("Signed")),
        "cut.pdf": b"%PDF-1",
        "a.png": b"\x89PNG\0\1",
    }.items():
        mail.add_attachment(file, maintype="application", subtype="octet-stream", filename=name)
    blocks = [
        f"From: {mail['From']}\nSubject: {mail['Subject']}",
        " ".join(["Łódź"] * 30),
        "# Attachment umowę.docx",
        "Signed",
        "[Attachment cut.pdf was not read. It is a PDF file that is damaged or cut short: save it again.]",
        "[Attachment a.png]",
    ]
    assert read(bytes(mail)).split("\n\n") == blocks
    assert read(bytes(mail).replace(b"\n", b"\r\n"), "a.eml").split("\n\n") == blocks


def test_a_pdf_keeps_hyphens_exponents_and_japanese(read):
    exponent = "BT /F 11 Tf 72 692 Td (10) Tj /F 7 Tf 4 Ts (6) Tj /F 11 Tf 0 Ts ( cells) Tj ET "
    japanese = f"BT /J 12 Tf 72 720 Td <{'会議'.encode('utf-16-be').hex()}> Tj ET"
    file = drawn_pdf(at(72, 72, "Take 10-") + at(72, 86, "20 mg for") + exponent, "", japanese)
    assert read(b"\r\n" + file) == "Take 10-\n20 mg for\n10^6 cells\n\n会議"


def test_an_amount_in_a_pdf_stays_under_its_heading(read):
    def page(*rows: tuple[str, ...]) -> str:
        def place(column: int, cell: str) -> int:
            return (72, 150, 300, 430)[column] + (70 if cell.isdigit() else 0)  # Amounts are at the right.

        return "".join(
            at(place(j, cell), 72 + 14 * i, cell)
            for j in range(4)
            for i, row in enumerate(rows)
            if (cell := row[j])
        )

    first = [
        ("Date", "Details", "Paid out", "Paid in"),
        ("1 May", "Rent", "900", ""),
        ("2 May", "Salary", "", "2400"),
    ]
    second = [("3 May", "Refund", "", "19"), ("4 May", "Gift", "", "50")]
    expected = ["\n".join("\t".join(row).rstrip() for row in rows) for rows in (first, second)]
    assert read(drawn_pdf(page(*first), page(*second))).split("\n\n") == expected


def test_prose_between_two_tables_of_a_pdf_parts_them(read):
    line = "A line of prose that runs across the first two columns"
    page = at(72, 72, "a") + at(200, 72, "b") + at(500, 72, "c") + at(72, 86, line)
    page += at(130, 100, "d") + at(260, 100, "e")
    assert read(drawn_pdf(page)) == f"a\tb\tc\n\n{line}\n\nd\te"


def test_columns_of_prose_are_no_table(read):
    columns = [[f"this is line {i} of the column at {x}" for i in range(5)] for x in (72, 320)]
    page = "".join(
        at(x, 72 + 14 * i, lines[i]) for i in range(5) for x, lines in zip((72, 320), columns, strict=True)
    )
    assert read(drawn_pdf(page)) == "\n\n".join("\n".join(lines) for lines in columns)


def scan() -> bytes:
    """A page of text, a scan, and a scan with a stamp."""
    image = Image.new("L", (1275, 1650), 255)
    ImageDraw.Draw(image).text(
        (150, 200), "The rent is 900 euros a month.", font=ImageFont.load_default(32), fill=0
    )
    pages = at(72, 72, "Attached:"), PICTURE, PICTURE + at(72, 760, "Scanned with an app")
    return drawn_pdf(*pages, picture=(image.width, image.tobytes()))


def test_a_long_stamp_in_the_margin_hides_no_scan_but_a_page_of_text_is_none(read):
    def page(top: int) -> bytes:
        return drawn_pdf(
            PICTURE + "".join(at(72, top + 14 * i, "Filed with the court " * 4) for i in range(6))
        )

    assert "not read" in read(page(20))
    assert "not read" not in read(page(300))


def test_without_tesseract_each_scanned_page_is_marked(read):
    marks = [f"[Page {page} holds a picture that was not read.]" for page in (2, 3)]
    assert read(scan()).split("\n\n") == ["Attached:", marks[0], "Scanned with an app", marks[1]]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="tesseract is not installed")
def test_tesseract_reads_scanned_pages_but_not_other_pictures(home, read):
    home.env["PATH"] = os.environ["PATH"]
    line = "The rent is 900 euros a month."
    assert read(scan()).split("\n\n") == ["Attached:", line, "Scanned with an app", line]
    assert (
        read(drawn_pdf(at(72, 72, "Logo:"), PICTURE))
        == "Logo:\n\n[Page 2 holds a picture that was not read.]"
    )


@pytest.mark.parametrize("program", ["exec /usr/bin/yes", "exit 1"])
def test_a_tesseract_that_fails_or_floods_leaves_the_page_marked(read, tmp_path, program):
    (tmp_path / "tesseract").write_text(f"#!/bin/sh\n: >{tmp_path}/ran\n{program}\n")
    (tmp_path / "tesseract").chmod(0o700)
    assert read(pdf("one", "")) == "one\n\n[Page 2 holds a picture that was not read.]"
    assert (tmp_path / "ran").exists()


def test_a_small_file_that_unfolds_without_end_is_refused(add):
    long_string = f"<si><t>{'a' * 2**20}</t></si>"
    for file, cause in [
        (xlsx({"a": '<row><c t="s"><v>0</v></c></row>' * 40}, strings=long_string), "32 MiB of text"),
        (docx("<w:sdt>" * 10**6 + "</w:sdt>" * 10**6), "damaged"),
    ]:
        assert cause in only_error(add(file), 2)


def test_a_file_reaches_no_other_file(read, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("secret")
    assert (
        read(epub(f'<p>a</p><iframe src="{secret}"></iframe><iframe src="file://{secret}"></iframe>')) == "a"
    )
    entity = f'<!DOCTYPE document [<!ENTITY e SYSTEM "file://{secret}">]><document><body><p><r><t>&e;</t></r></p></body></document>'
    assert read(archive({"word/document.xml": entity})) == "&e;"


@pytest.mark.skipif(not SAMPLES.exists(), reason="the sample files are not beside the repository")
def test_no_sample_file_is_misread(home, add):
    misread = []
    for case in json.loads((SAMPLES / "cases.json").read_text()):
        if add((SAMPLES / case["name"]).read_bytes(), case["name"]).returncode != 0:
            is_right = "refuse" in case["or"]
        else:
            text = home.run("doc", "show", "d").stdout
            is_right = all(re.search(x, text) for x in case["has"]) and not any(
                re.search(x, text) for x in case["lacks"]
            )
        misread += [] if is_right else [case["name"]]
    assert misread == []
