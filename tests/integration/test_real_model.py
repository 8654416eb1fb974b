"""The main job, on a real model."""

import json
import os
from pathlib import Path

import pytest
from harness import answer, cached, computed

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNAVAILABLE = 5

NOTES = """\
Notes on the town library

The library stands on Harbour Street, between the bakery and the old customs house. It opened in 1911, and \
was rebuilt after a flood. The reading room on the first floor has forty seats and looks over the river.

Members may borrow twelve books at a time, for three weeks. Maps and newspapers do not leave the building. \
A book that is returned late costs nothing, but no more can be borrowed until it is back.

The library has a cat. The name of the cat is Biscuit. It sleeps on the radiator beside the atlases.
"""


def network_settings() -> dict[str, str]:
    """What a download needs of the real environment. The model stays in the real cache, for the next run."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return {"XDG_CACHE_HOME": str(cache)} | {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HF_", "SSL_CERT_", "CURL_CA_")) or name.lower().endswith("_proxy")
    }


def test_a_second_question_is_answered_without_reading_the_file_again(home, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text(NOTES)
    flags = ("--json", "--temp", 0, "-n", 48, notes)

    result = home.run("ask", "-hf", MODEL, *flags, "What is this about?", env=network_settings(), timeout=900)
    if result.returncode == UNAVAILABLE:
        pytest.skip(f"{MODEL} cannot be downloaded: {result.stderr.strip()}")
    assert result.returncode == 0, result.stderr
    first = json.loads(result.stdout)
    assert cached(first) == 0
    assert "library" in answer(first).lower()

    result = home.run("ask", "--offline", *flags, "What is the name of the cat?", env=network_settings())
    assert result.returncode == 0, result.stderr
    second = json.loads(result.stdout)
    assert second["model"] == MODEL
    assert cached(second) > 100
    assert computed(second) < 20
    assert "Biscuit" in answer(second)
    assert second["choices"][0]["finish_reason"] == "stop"
