"""What reading a file costs, at a usual size and at ten times that, beside pandoc or pdftotext alone."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from email.message import EmailMessage
from pathlib import Path
from subprocess import DEVNULL

import servers

sys.path.append(str(servers.ROOT / "tests/integration"))
import office_files as office

CONVERTERS = servers.ROOT / "build/env/run/bin"
LINES_ON_A_PAGE = 45

type Command = list[str | Path]
type Pages = list[list[str]]


def make_pages(count: int) -> Pages:
    choose = random.Random(1)
    words = "the tenant pays rent on a café près de la gare within 30 days"
    return [
        [" ".join(choose.choices(words.split(), k=14)) for _ in range(LINES_ON_A_PAGE)] for _ in range(count)
    ]


def each_line(pages: Pages, form: str) -> str:
    return "".join(form.format(line) for page in pages for line in page)


def sheet(pages: Pages) -> bytes:
    row = '<row><c t="inlineStr"><is><t>{}</t></is></c>' + "<c><v>1234.5</v></c>" * 9 + "</row>"
    return office.xlsx({"Sheet": each_line(pages, row)})


def notebook(pages: Pages) -> bytes:
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "\n\n".join(page)} for page in pages]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2}).encode()


def mail(pages: Pages) -> bytes:
    message = EmailMessage()
    message["From"] = "a@example.org"
    message.set_content(each_line(pages, "{}\n"), cte="quoted-printable")
    return bytes(message)


WRITERS: dict[str, Callable[[Pages], bytes]] = {
    "txt": lambda pages: each_line(pages, "{}\n").encode("cp1252"),
    "html": lambda pages: each_line(pages, "<p>{}</p>").encode(),
    "pdf": lambda pages: office.pdf(*map("\n".join, pages)),
    "docx": lambda pages: office.docx(each_line(pages, office.paragraph("{}"))),
    "xlsx": sheet,
    "pptx": lambda pages: office.pptx(*(office.shape(*page) for page in pages)),
    "odt": lambda pages: office.odt(each_line(pages, "<text:p>{}</text:p>")),
    "eml": mail,
    "rtf": lambda pages: ("{\\rtf1\\ansi " + each_line(pages, "{}\\par\n") + "}").encode("cp1252"),
    "epub": lambda pages: office.epub(*(each_line([page], "<p>{}</p>") for page in pages)),
    "ipynb": notebook,
}


def write_file(file: Path, pages: int) -> None:
    file.write_bytes(WRITERS[file.suffix[1:]](make_pages(pages)))


def cost(command: Command) -> tuple[float, float]:
    """The seconds of a command, and the MiB of its largest process."""
    # A new store each time, or the file would be found unchanged.
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL, env={"HOME": home}) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        raise RuntimeError(f"{command} failed")
    return seconds, usage.ru_maxrss / 1024


def commands_for(file: Path) -> list[Command]:
    """Ours, and the peer's if there is one."""
    ours: Command = [servers.PROGRAMS / "reprise", "doc", "add", "--no-read", file]
    if file.suffix == ".pdf":
        return [ours, [CONVERTERS / "pdftotext", file, "-"]]
    return [ours] if file.suffix in (".txt", ".eml") else [ours, [CONVERTERS / "pandoc", "-t", "html", file]]


def compare(file: Path, rounds: int) -> list[str]:
    runs = servers.in_turns(commands_for(file), rounds, cost)
    medians = [[statistics.median(column) for column in zip(*results, strict=True)] for results in runs]
    cells = [f"{seconds:.2f} s, {mebibytes:.0f} MiB" for seconds, mebibytes in medians]
    return [*cells, f"{medians[1][0] / medians[0][0]:.2f}"] if len(medians) > 1 else [*cells, "", ""]


def run(pages: str, _threads: int, rounds: int) -> None:
    servers.print_heading("`doc add --no-read`", "Format", "Pages", "Reprise", "Peer", "Peer's time / ours")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        for extension in WRITERS:
            for count in (int(pages), 10 * int(pages)):
                file = Path(folder, f"{count}.{extension}")
                # A child's peak starts from its parent's, so this process must stay small.
                writer.submit(write_file, file, count).result()
                servers.print_row(extension, count, *compare(file, rounds))
