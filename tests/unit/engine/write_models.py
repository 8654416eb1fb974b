"""Writes the tiny models that the engine's unit tests run, into the folder that is its argument."""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gguf
import tiny_models
from gguf import GGMLQuantizationType as Weights
from tiny_models import KINDS

YARN = {"rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 256, "rope.scaling.type": "yarn"}

MODELS = KINDS | {
    # A type with no tuned kernel.
    "llama-q4_1": replace(KINDS["llama"], weights=Weights.Q4_1),
    "llama-yarn": replace(KINDS["llama"], metadata=YARN),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, kind in MODELS.items():
        tiny_models.write(folder / f"{name}.gguf", kind)

    def rounded(values, _, quantize=gguf.quantize):
        return gguf.dequantize(quantize(values, Weights.Q4_1), Weights.Q4_1)

    with mock.patch.object(gguf, "quantize", rounded):
        tiny_models.write(folder / "llama-q4_1-as-f32.gguf", replace(KINDS["llama"], weights=Weights.F32))
