"""Importing a folder of safetensors with -m. tests/reference compares the results with transformers."""

import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from harness import bits, only_error, user
from tiny_checkpoints import WIDTH, files, safetensors, tensors, write


@pytest.fixture
def folder(tmp_path) -> Path:
    return write(tmp_path / "tiny", files())


@pytest.fixture
def load(serve):
    def run(model: Path, tag: str = "") -> list:
        server = serve("-m", f"{model}{tag}", model=None)
        result = bits(server.chat([user("a b c")]))
        server.stop()
        return result

    return run


def imports(home) -> list[Path]:
    return list(home.path.glob(".cache/reprise/imports/*/*.gguf"))


@pytest.mark.parametrize(
    ("tag", "types"),
    [
        ("", {"Q8_0"}),
        (":f16", {"F16"}),
        (":BF16", {"BF16"}),
        (":Q4_0", {"Q4_0", "Q6_K"}),
        (":Q4_K_M", {"Q4_K", "Q6_K", "Q5_0", "Q8_0"}),
        (":Q5_K_M", {"Q5_K", "Q6_K", "Q5_1", "Q8_0"}),
    ],
)
def test_matrices_get_the_types_asked_for(home, folder, load, tag, types):
    load(folder, tag)
    (model,) = imports(home)
    written = gguf.GGUFReader(model).tensors
    assert {tensor.tensor_type.name for tensor in written if len(tensor.shape) == 2} == types
    assert {tensor.tensor_type.name for tensor in written if len(tensor.shape) == 1} == {"F32"}
    assert {file.name for file in folder.iterdir()} == set(files())


def test_imports_again_only_when_the_source_changes(home, folder, load):
    first = load(folder)
    (model,) = imports(home)
    written = model.stat().st_mtime_ns
    assert load(folder) == first
    assert model.stat().st_mtime_ns == written
    write(folder, files(tensors(seed=1)))
    assert load(folder) != first
    assert imports(home) == [model]


def test_a_cut_import_is_made_again(home, folder, load):
    first = load(folder)
    (model,) = imports(home)
    model.write_bytes(model.read_bytes()[:-100])
    assert load(folder) == first


def test_shards_give_the_same_model(folder, load, tmp_path):
    assert load(write(tmp_path / "sharded", files(shards=3))) == load(folder)


def test_a_folder_of_gguf_files_is_not_imported(home, folder, load, model_file):
    shutil.copy(model_file("llama"), folder / "tiny-Q4_K_M.gguf")
    shutil.copy(model_file("qwen2"), folder / "tiny-Q8_0.gguf")
    assert load(folder) == load(model_file("llama"))
    assert load(folder, ":Q8_0") == load(model_file("qwen2"))
    assert imports(home) == []


def without(name: str, contents: dict) -> dict:
    return {key: value for key, value in contents.items() if key != name}


def with_tensor(name: str, value: float) -> dict[str, bytes]:
    return files(tensors() | {name: np.full(WIDTH, value, np.float16)})


INVALID = {
    "gate_proj.weight is [64, 256]": lambda: files(config={"intermediate_size": 128}),
    "lm_head.weight is missing": lambda: files(config={"tie_word_embeddings": False}),
    "the weight nan": lambda: with_tensor("model.norm.weight", np.nan),
    "model.safetensors is cut short": lambda: files() | {"model.safetensors": safetensors(tensors())[:-1]},
    "config.json is not valid JSON": lambda: files() | {"config.json": b'{"model_type": '},
}
NOT_FOUND = {
    "no tokenizer.json": lambda: without("tokenizer.json", files()),
    "lacks the file model-00002": lambda: without("model-00002-of-00002.safetensors", files(shards=2)),
    "no GGUF model and no model.safetensors": dict,
}
UNSUPPORTED = {
    'model_type is "mamba"': lambda: files(config={"model_type": "mamba"}),
    'rope_type is "yarn"': lambda: files(config={"rope_scaling": {"rope_type": "yarn", "factor": 4}}),
    "normalizer is NFKC": lambda: files(tokenizer={"normalizer": {"type": "NFKC"}}),
    "q_norm.weight": lambda: with_tensor("model.layers.0.self_attn.q_norm.weight", 1),
}
REFUSED = {
    message: (exit_status, make)
    for exit_status, cases in {2: INVALID, 3: NOT_FOUND, 4: UNSUPPORTED}.items()
    for message, make in cases.items()
}


@pytest.mark.parametrize("message", REFUSED)
def test_names_what_it_cannot_import_and_leaves_no_model(home, tmp_path, message):
    exit_status, make = REFUSED[message]
    folder = write(tmp_path / "tiny", make())
    assert message in only_error(home.run("serve", "--port", 0, "-m", folder), exit_status)
    assert [file for file in home.path.glob(".cache/reprise/imports/*/*") if file.suffix != ".lock"] == []
