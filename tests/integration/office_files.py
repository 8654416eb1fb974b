"""Small office files, books and PDF files, written part by part."""

import io
import zipfile
import zlib

OOXML = "http://schemas.openxmlformats.org"
NAMESPACES = (
    f'xmlns:w="{OOXML}/wordprocessingml/2006/main" xmlns:mc="{OOXML}/markup-compatibility/2006" '
    f'xmlns:r="{OOXML}/officeDocument/2006/relationships" xmlns:m="{OOXML}/officeDocument/2006/math" '
    f'xmlns:p="{OOXML}/presentationml/2006/main" xmlns:a="{OOXML}/drawingml/2006/main"'
)
SHEET_NAMESPACES = f'xmlns="{OOXML}/spreadsheetml/2006/main" {NAMESPACES}'
ODF_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "style", "text", "table", "draw")
)


def archive(parts: dict[str, str | bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return file.getvalue()


def paragraph(*runs: str) -> str:
    return "<w:p>" + "".join(f'<w:r><w:t xml:space="preserve">{run}</w:t></w:r>' for run in runs) + "</w:p>"


def links(**targets: str) -> str:
    """Each relationship's id is its type, with any number after it."""
    items = "".join(
        f'<Relationship Id="{name}" Target="{target}" '
        f'Type="{OOXML}/officeDocument/2006/relationships/{name.rstrip("0123456789")}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{items}</Relationships>'


def docx(body: str, **parts: str) -> bytes:
    """`parts` are others of the folder `word`, such as footnotes."""
    files: dict[str, str | bytes] = {
        "_rels/.rels": links(officeDocument="word/document.xml"),
        "word/_rels/document.xml.rels": links(**{name: f"{name}.xml" for name in parts}),
    }
    for name, xml in ({"document": f"<w:body>{body}</w:body>"} | parts).items():
        files[f"word/{name}.xml"] = f"<w:{name} {NAMESPACES}>{xml}</w:{name}>"
    return archive(files)


def xlsx(sheets: dict[str, str], styles: str = "", strings: str = "", hidden: str = "") -> bytes:
    """`sheets` are the rows of each name."""
    states = {name: "hidden" if name == hidden else "visible" for name in sheets}
    entries = "".join(
        f'<sheet name="{name}" sheetId="{i}" r:id="worksheet{i}" state="{states[name]}"/>'
        for i, name in enumerate(sheets)
    )
    targets = {f"worksheet{i}": f"worksheets/sheet{i}.xml" for i in range(len(sheets))}
    files: dict[str, str | bytes] = {
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f"<workbook {SHEET_NAMESPACES}><sheets>{entries}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": links(
            styles="styles.xml", sharedStrings="sharedStrings.xml", **targets
        ),
        "xl/styles.xml": f"<styleSheet {SHEET_NAMESPACES}>{styles}</styleSheet>",
        "xl/sharedStrings.xml": f"<sst {SHEET_NAMESPACES}>{strings}</sst>",
    }
    for target, rows in zip(targets.values(), sheets.values(), strict=True):
        files[f"xl/{target}"] = f"<worksheet {SHEET_NAMESPACES}><sheetData>{rows}</sheetData></worksheet>"
    return archive(files)


def shape(*lines: str, kind: str = "") -> str:
    """`kind` is that of a placeholder, such as `title`."""
    placeholder = f'<p:ph type="{kind}"/>' if kind else ""
    text = "".join(f"<a:p><a:r><a:t>{line}</a:t></a:r></a:p>" for line in lines)
    properties = f'<p:nvSpPr><p:cNvPr id="2" name="s"/><p:nvPr>{placeholder}</p:nvPr></p:nvSpPr>'
    return f"<p:sp>{properties}<p:txBody>{text}</p:txBody></p:sp>"


def pptx(*slides: str, notes: str = "") -> bytes:
    """`notes` are the first slide's. The files are numbered backwards, as after slides were moved."""
    targets = {f"slide{i}": f"slides/slide{len(slides) - i}.xml" for i in range(len(slides))}
    entries = "".join(f'<p:sldId id="{256 + i}" r:id="{name}"/>' for i, name in enumerate(targets))
    order = f"<p:sldIdLst>{entries}</p:sldIdLst>"
    files: dict[str, str | bytes] = {
        "_rels/.rels": links(officeDocument="ppt/presentation.xml"),
        "ppt/presentation.xml": f"<p:presentation {NAMESPACES}>{order}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": links(**targets),
        f"ppt/slides/_rels/slide{len(slides)}.xml.rels": links(notesSlide="../notes.xml"),
    }
    for target, shapes in zip([*targets.values(), "notes.xml"], [*slides, notes], strict=True):
        files[f"ppt/{target}"] = f"<p:sld {NAMESPACES}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:sld>"
    return archive(files)


def odt(body: str, styles: str = "") -> bytes:
    content = f"<office:automatic-styles>{styles}</office:automatic-styles>"
    content += f"<office:body><office:text>{body}</office:text></office:body>"
    return archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.text",
            "content.xml": f"<office:document-content {ODF_NAMESPACES}>{content}</office:document-content>",
            "styles.xml": f"<office:document-styles {ODF_NAMESPACES}/>",
        }
    )


def epub(*chapters: str) -> bytes:
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{i}" href="{i}.xhtml" media-type="application/xhtml+xml"/>' for i in numbers)
    spine = "".join(f'<itemref idref="c{i}"/>' for i in numbers)
    container = 'xmlns="urn:oasis:names:tc:opendocument:xmlns:container" version="1.0"'
    contents = f"<metadata/><manifest>{items}</manifest><spine>{spine}</spine>"
    root = '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/>'
    files: dict[str, str | bytes] = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": f"<container {container}><rootfiles>{root}</rootfiles></container>",
        "book.opf": f'<package xmlns="http://www.idpf.org/2007/opf" version="3.0">{contents}</package>',
    }
    return archive(
        files | {f"{i}.xhtml": f"<html><body>{chapters[i]}</body></html>" for i in reversed(numbers)}
    )


def pdf(*pages: str, trailer: str = "") -> bytes:
    """Each page has the lines of one text. An empty one has only a drawing, as a scan has only a picture."""

    def content(text: str) -> str:
        lines = " ".join(f"({line}) '" for line in text.splitlines())
        return f"BT /F 12 Tf 14 TL 72 720 Td {lines} ET" if text else "0 0 99 99 re f"

    return drawn_pdf(*map(content, pages), trailer=trailer)


def at(x: float, y: float, text: str) -> str:
    """Draws a text on a page of drawn_pdf(), with `y` from the top."""
    return f"BT /F 11 Tf {x} {792 - y} Td ({text}) Tj ET\n"


# Covers a page of drawn_pdf() with its picture.
PICTURE = "q 612 0 0 792 0 0 cm /I Do Q\n"


def drawn_pdf(*pages: str, trailer: str = "", picture: tuple[int, bytes] = (2, b"\0\x80\x80\0")) -> bytes:
    """Each page is its operators, with the fonts F and J (Japanese). `picture` is a width and grey pixels."""
    width, pixels = picture
    data = zlib.compress(pixels).hex() + ">"
    kids = " ".join(f"{6 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        "<< /Type /Font /Subtype /Type0 /BaseFont /HeiseiMin-W3 /Encoding /UniJIS-UCS2-H /DescendantFonts "
        "[<< /Type /Font /Subtype /CIDFontType0 /BaseFont /HeiseiMin-W3 "
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (Japan1) /Supplement 2 >> >>] >>",
        f"<< /Subtype /Image /Width {width} /Height {len(pixels) // width} /ColorSpace /DeviceGray "
        f"/BitsPerComponent 8 /Filter [/ASCIIHexDecode /FlateDecode] /Length {len(data)} >>"
        f"\nstream\n{data}\nendstream",
    ]
    for stream in pages:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            "/Resources << /Font << /F 3 0 R /J 4 0 R >> /XObject << /I 5 0 R >> >> >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    file, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(file)}\n%%EOF\n"
    return f"{file}xref\n0 {size}\n{table}{end}".encode("cp1252")
