"""Writes the files that as_user.sh asks about. Each has another answer."""

import sys
from pathlib import Path

from office_files import PICTURE, at, drawn_pdf, epub

for name, content in {
    "note.txt": b"The name of the cat is Marmalade.\n",
    "letter.pdf": drawn_pdf(at(72, 720, "The name of the cat is Biscuit.")),
    "book.epub": epub("<p>The name of the cat is Pepper.</p>"),
    "japanese.pdf": drawn_pdf(f"BT /J 12 Tf 72 720 Td <{'会議'.encode('utf-16-be').hex()}> Tj ET"),
    "scan.pdf": drawn_pdf(PICTURE + at(9, 9, "Stamp")),
}.items():
    Path(sys.argv[1], name).write_bytes(content)
