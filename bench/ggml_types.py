"""ggml's own quantiser, for the weight types that the gguf package cannot write. The tests use it too."""

import ctypes
import functools
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

LIBRARY = Path(__file__).parents[1] / "build/env/run/lib/libggml-base.so"

# Every type that the pinned llama.cpp stores matrices in.
NAMES = (
    *("F32", "F16", "BF16", "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q1_0"),
    *("Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K", "MXFP4", "NVFP4", "TQ2_0", "TQ1_0"),
    *("IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"),
)


class Traits(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("block_columns", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    )


@functools.cache
def library() -> ctypes.CDLL:
    ggml = ctypes.CDLL(str(LIBRARY))
    ggml.ggml_get_type_traits.restype = ctypes.POINTER(Traits)
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    ggml.ggml_quantize_chunk.argtypes = (ctypes.c_int, pointer, pointer, count, count, count, pointer)
    return ggml


@dataclass(frozen=True)
class WeightType:
    number: int
    traits: Traits

    def quantize(self, values: NDArray[np.float32]) -> NDArray[np.int8]:
        """The bytes of each row. All columns count as equally important."""
        columns = values.shape[-1]
        row_bytes = columns // self.traits.block_columns * self.traits.block_bytes
        stored = np.empty((*values.shape[:-1], row_bytes), np.int8)
        source, importance = np.ascontiguousarray(values), np.ones(columns, np.float32)
        rows = values.size // columns
        library().ggml_quantize_chunk(
            self.number, source.ctypes.data, stored.ctypes.data, 0, rows, columns, importance.ctypes.data
        )
        return stored

    def shape_of(self, stored: NDArray[np.int8]) -> tuple[int, ...]:
        return (*stored.shape[:-1], stored.shape[-1] // self.traits.block_bytes * self.traits.block_columns)

    def dequantize(self, stored: NDArray[np.int8]) -> NDArray[np.float32]:
        if not self.traits.to_float:
            return stored.view(np.float32)
        values = np.empty(self.shape_of(stored), np.float32)
        self.traits.to_float(stored.ctypes.data, values.ctypes.data, values.size)
        return values

    def add_to(self, writer: gguf.GGUFWriter, name: str, stored: NDArray[np.int8]) -> None:
        # The writer takes signed bytes as they are, and never looks the type's number up.
        writer.add_tensor(name, stored, raw_shape=self.shape_of(stored), raw_dtype=self.number)  # type: ignore[arg-type]


def named(name: str) -> WeightType:
    if name not in NAMES:
        raise SystemExit(f"there is no weight type {name}: choose one of {', '.join(NAMES)}")
    number = 0
    while True:
        traits = library().ggml_get_type_traits(number).contents
        if (traits.name or b"").decode().upper() == name:
            return WeightType(number, traits)
        number += 1
