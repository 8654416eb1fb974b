"""The machine's peaks, the kernels' share of them, and the least time that they allow for a model's work."""

import subprocess
from dataclasses import dataclass

import gguf
import servers
from gguf import GGMLQuantizationType as Type
from random_models import Shape

UNITS = {"bytes": "GB/s", "f32": "GFLOP/s", "int8": "GOP/s"}

# By what bounds a kernel: one of UNITS.
Rates = dict[str, float]


def time_kernels(threads: int, only: str = "") -> list[tuple[str, str, float]]:
    """Each kernel's name, bound and rate."""
    command = [str(servers.PROGRAMS / "kernel_bench"), str(threads), only]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [(name, bound, float(rate)) for name, bound, rate in (line.split("\t") for line in lines)]


def peaks(threads: int) -> Rates:
    return {bound: rate for _, bound, rate in time_kernels(threads, "peak")}


def describe(rates: Rates) -> str:
    return ", ".join(f"{rate / 1e9:.0f} {UNITS[bound]}" for bound, rate in rates.items())


def print_kernels(threads: int) -> None:
    """A case is named `KERNEL x TOKENS`, and each kernel gets a row."""
    cases = time_kernels(threads)
    top = {bound: rate for name, bound, rate in cases if name == "peak"}
    rows: dict[str, list[str]] = {}
    for name, bound, rate in cases[len(top) :]:
        kernel = name.rpartition(" x ")[0]
        rows.setdefault(kernel, []).append(f"{rate / 1e9:.0f} {UNITS[bound]}, {rate / top[bound]:.0%}")
    servers.print_heading(f"Peaks: {describe(top)}", "Kernel", "1 token", "16 tokens", "120 tokens")
    for kernel, cells in rows.items():
        servers.print_row(kernel, *cells)


def bytes_of(elements: int, kind: Type) -> float:
    block_elements, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    return elements / block_elements * block_bytes


@dataclass(frozen=True)
class Limit:
    """Counts only the products with weights and attention, so no program can reach it."""

    shape: Shape
    rates: Rates
    kv: Type

    def seconds(self, tokens: int, depth: int) -> float:
        """For one batch of `tokens` after `depth` others. Memory and arithmetic may overlap wholly."""
        work = dict.fromkeys(UNITS, 0.0)

        head = "output" if any(name == "output" for name, *_ in self.shape.tensors()) else "token_embd"
        for name, rows, columns, kind in self.shape.tensors():
            if rows == 1 or (name == "token_embd" != head):
                continue
            share = (
                self.shape.setting("expert_used_count") / self.shape.setting("expert_count")
                if name.endswith("_exps")
                else 1
            )
            work["bytes"] += (1 - (1 - share) ** tokens) * bytes_of(rows * columns, kind)
            arithmetic = "f32" if kind in (Type.F32, Type.F16, Type.BF16) else "int8"
            work[arithmetic] += 2 * share * rows * columns * (1 if name == head else tokens)
            if name.endswith(("attn_k", "attn_v", "attn_kv_a_mqa")):
                work["bytes"] += bytes_of(rows * self.seen(depth), self.kv)
            if name.endswith("attn_output"):
                work["f32"] += 4 * columns * sum(self.seen(depth + i + 1) for i in range(tokens))
        memory, floats, integers = (work[bound] / self.rates[bound] for bound in UNITS)
        return max(memory, floats + integers)

    def seen(self, depth: int) -> int:
        """A window is taken to hold for all layers, which errs towards a higher limit."""
        return min(depth, self.shape.setting("attention.sliding_window") or depth)
