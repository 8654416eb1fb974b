"""Precompiles the libraries' headers for clang-tidy, which otherwise spends half of its time on them."""

import subprocess
import threading
from collections.abc import Collection
from pathlib import Path

STANDARD = (
    "algorithm array chrono filesystem fmt/format.h functional map memory mutex optional ranges set span "
    "string thread unordered_map variant vector"
)
# Each is precompiled only for the sources that include it.
HEAVY = ("nlohmann/json.hpp", "gtest/gtest.h", "gmock/gmock.h")

# Using a template once puts its instances in the precompiled header too.
USES = {
    "fmt/format.h": 'inline auto precompiled_format(int n) { return fmt::format("{}", n); }',
    "nlohmann/json.hpp": 'inline auto precompiled() { return nlohmann::ordered_json::parse("").dump(); }',
}


class Headers:
    """Builds each set of headers when it is first needed. Any thread may call."""

    def __init__(self, clang: Path, folder: Path) -> None:
        self._clang = clang
        self._folder = folder
        self._built: dict[tuple[str, ...], Path] = {}
        self._lock = threading.Lock()

    def file_for(self, arguments: list[str], inputs: Collection[Path]) -> Path:
        """For a source that is compiled with `arguments`, and includes `inputs`."""
        heavy = tuple(name for name in HEAVY if any(str(path).endswith(name) for path in inputs))
        key = (*heavy, *(flag for flag in arguments if flag.startswith(("-O", "-fPI", "-m"))))
        with self._lock:
            if key not in self._built:
                self._built[key] = self._build([*STANDARD.split(), *heavy], arguments)
            return self._built[key]

    def _build(self, names: list[str], arguments: list[str]) -> Path:
        header = self._folder / f"libraries-{len(self._built)}.h"
        lines = [f"#include <{name}>" for name in names] + [USES.get(name, "") for name in names]
        header.write_text("\n".join(["#pragma GCC system_header", *lines, ""]))
        flags = [flag for flag in arguments[1 : arguments.index("-o")] if not flag.startswith(("-D", "-W"))]
        built = header.with_suffix(".pch")
        options = ["--driver-mode=g++", "-w", "-fpch-instantiate-templates", "-xc++-header"]
        subprocess.run([self._clang, *flags, *options, header, "-o", built], check=True)
        return built
