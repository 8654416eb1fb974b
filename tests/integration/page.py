"""Drives the web page in Chromium. A test module that imports this skips without Playwright."""

import json

import pytest
from harness import TIMEOUT_S

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=1000 * TIMEOUT_S / 2)


def answering(text: str) -> tuple[str, str]:
    """Flags that make a random model give this answer."""
    return "--grammar", f"root ::= {json.dumps(text)}"


def text_file(name: str, text: str) -> dict:
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def button(page, name: str):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, name: str, *files: dict) -> None:
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=name).click()
    chooser.value.set_files(list(files))


def ask(page, question: str):
    page.get_by_role("textbox", name="Question").fill(question)
    page.keyboard.press("Enter")
    return page.get_by_role("article").last
