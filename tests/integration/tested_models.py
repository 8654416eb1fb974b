"""The architectures and weight types that the tests run. As a program, it prints them for docs/models.md."""

import textwrap
from collections.abc import Iterable

import ggml_types
from tiny_models import KINDS, LLAMA4, VARIANTS

# The models that shared/tools/architectures.py writes, each with its architecture.
GENERATED = {
    "apertus": "apertus",
    "bailingmoe2": "bailingmoe2",
    "cohere2": "cohere2",
    "deepseek2": "deepseek2",
    "ernie": "ernie4_5-moe",
    "exaone4": "exaone4",
    "falconh1": "falcon-h1",
    "gemma2": "gemma2",
    "gemma3": "gemma3",
    "gemma3n": "gemma3n",
    "gemma4e": "gemma4",
    "gemma4moe": "gemma4",
    "glm4": "glm4",
    "glm4moe": "glm4moe",
    "glmdsa": "glm-dsa",
    "gptoss": "gpt-oss",
    "granite": "granite",
    "granitehybrid": "granitehybrid",
    "hunyuanmoe": "hunyuan-moe",
    "jamba": "jamba",
    "kimilinear": "kimi-linear",
    "lfm2": "lfm2",
    "lfm2moe": "lfm2moe",
    "llama3": "llama",
    "llama4": "llama4",
    "mamba": "mamba",
    "mimo2": "mimo2",
    "minimax": "minimax-m2",
    "mistral3": "mistral3",
    "mistral4": "mistral4",
    "mixtral": "llama",
    "nemotronh": "nemotron_h",
    "nemotronhmoe": "nemotron_h_moe",
    "olmo2": "olmo2",
    "phi3": "phi3",
    "qwen2": "qwen2",
    "qwen2vl": "qwen2vl",
    "qwen3": "qwen3",
    "qwen35": "qwen35",
    "qwen35moe": "qwen35moe",
    "qwen35mtp": "qwen35",
    "qwen3moe": "qwen3moe",
    "qwen3next": "qwen3next",
    "qwen3vl": "qwen3vl",
    "qwen3vlmoe": "qwen3vlmoe",
    "rwkv6": "rwkv6",
    "rwkv7": "rwkv7",
    "seedoss": "seed_oss",
    "smollm3": "smollm3",
    "step35": "step35",
}


def architectures() -> list[str]:
    own = (kind.architecture for kind in (*KINDS.values(), *VARIANTS.values(), LLAMA4))
    return sorted({*own, *GENERATED.values()})


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 120, break_on_hyphens=False)


def manual() -> str:
    return (
        f"### Architectures\n\n{listed(architectures())}\n\n### Weight types\n\n{listed(ggml_types.NAMES)}\n"
    )


if __name__ == "__main__":
    print(manual(), end="")
