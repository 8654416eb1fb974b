"""Every type of weights runs on the exact engine, and acts as the values that it stores."""

from dataclasses import replace
from pathlib import Path

import ggml_types
import gguf
import pytest
from harness import bits, cached, largest_difference
from tiny_models import KINDS, words

# The widest blocks have 256 columns. Tied embeddings are also read back from the packed matrix.
SOURCE = replace(
    KINDS["qwen3-moe"],
    weights=gguf.GGMLQuantizationType.F32,
    layers=1,
    width=256,
    head_size=64,
    hidden=256,
    tied=True,
    # Every expert is used, as rounding could change the choice among them.
    metadata={"expert_count": 2, "expert_used_count": 2, "expert_feed_forward_length": 256},
)


def requantize(source: Path, kind: ggml_types.WeightType, stored: Path, rounded: Path) -> None:
    """Writes `source` with matrices of `kind`, and again with their values as F32."""
    reader = gguf.GGUFReader(source)
    writers = [gguf.GGUFWriter(path, SOURCE.architecture) for path in (stored, rounded)]
    for writer in writers:
        for key, field in reader.fields.items():
            if not key.startswith(("GGUF.", "general.architecture")):
                writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        values = tensor.data
        # llama.cpp takes no tied embeddings in NVFP4.
        is_kept = "gate_inp" in tensor.name or (tensor.name, kind.traits.name) == (
            "token_embd.weight",
            b"nvfp4",
        )
        if values.ndim > 1 and not is_kept:
            blocks = kind.quantize(values)
            kind.add_to(writers[0], tensor.name, blocks)
            values = kind.dequantize(blocks)
        else:
            writers[0].add_tensor(tensor.name, values)
        writers[1].add_tensor(tensor.name, values)
    for writer in writers:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


@pytest.mark.parametrize("name", ggml_types.NAMES)
def test_a_type_acts_as_its_values_with_the_same_bits_from_the_cache(
    serve, serve_cold, model_file, tmp_path, name
):
    stored, rounded = tmp_path / "stored.gguf", tmp_path / "rounded.gguf"
    requantize(model_file(SOURCE), ggml_types.named(name), stored, rounded)
    server = serve(model=stored)
    assert server.get("/props")["exact"]
    cold, warm = server.complete(words(70)), server.complete(words(70))
    assert cached(cold) == 0 < cached(warm)
    assert bits(warm) == bits(cold)
    # Only the rounding of activations to bytes sets the two apart, which this model's sharp logits magnify.
    twin = serve_cold(model=rounded)
    assert largest_difference(cold, twin.complete(words(70))) < 0.4
    assert largest_difference(cold, twin.complete(words(70, seed=1))) > 1
