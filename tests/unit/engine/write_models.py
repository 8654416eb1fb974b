"""Writes the tiny models that the engine's unit tests run, into the folder that is its argument."""

import sys
from dataclasses import replace
from pathlib import Path

import tiny_models
from gguf import GGMLQuantizationType as Weights
from tiny_models import KINDS

YARN = {"rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 256, "rope.scaling.type": "yarn"}

MODELS = KINDS | {
    "llama-q4_1": replace(KINDS["llama"], weights=Weights.Q4_1),
    "llama-yarn": replace(KINDS["llama"], metadata=YARN),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, kind in MODELS.items():
        tiny_models.write(folder / f"{name}.gguf", kind)
