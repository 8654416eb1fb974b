"""Runs clang-tidy on every core, and skips the sources that have passed before with the same inputs.

Sources that the build compiles as one unit are checked as one too, since most of the time goes to the
templates that they share. They are joined into one file, and not included, because some checks and the
analyser look only at the main file.

The inputs are the source, all that it includes, its flags, the .clang-tidy files above it and the tool's
version. The clone's own path is left out of them, so a fresh clone starts warm.
"""

import argparse
import bisect
import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import precompiled

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reprise" / "tidy"
KEEP_SECONDS = 30 * 24 * 3600
# By default the analyser follows each function for 225,000 steps, which is over half of all the time.
ANALYZER = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000")
GCC_PRECOMPILED = re.compile(r' -fpch-preprocess| -Winvalid-pch -include ("[^"]*"|\S+)')
CORES = len(os.sched_getaffinity(0))


@dataclass
class Unit:
    source: Path
    directory: str
    arguments: list[str]
    unity: Path  # The unit that the build compiles it in, which may be the source itself.
    inputs: set[Path] = field(default_factory=set)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


@functools.cache
def toolchain_flags(compiler: str) -> list[str]:
    """Makes clang read the compiler's C and C++ libraries, but its own intrinsics."""
    report = subprocess.run(
        [compiler, "-E", "-v", "-xc++", os.devnull], check=True, text=True, capture_output=True
    ).stderr
    searched = report.split("#include <...> search starts here:")[1].split("End of search list.")[0]
    folders = [Path(line.strip()).resolve() for line in searched.strip().splitlines()]
    intrinsics = Path(output_of(compiler, "-print-file-name=include").strip()).resolve()
    flags = ["-nostdlibinc", "-Wno-unknown-warning-option"]
    for folder in folders:
        if folder != intrinsics:
            flags += ["-isystem" if "c++" in folder.parts else "-idirafter", str(folder)]
    return flags


def members_of(file: Path) -> list[Path]:
    """The sources that one of CMake's unity files includes, or else the file itself."""
    if file.parent.name != "Unity":
        return [file]
    return [(ROOT / name).resolve() for name in re.findall(r'#include "(.*)"', file.read_text())]


def read_units(build: Path, tools: Path) -> list[Unit]:
    resources = max((tools.parent / "lib" / "clang").iterdir())
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Clang cannot read GCC's precompiled headers, and gets its own.
        compiler, *flags = shlex.split(GCC_PRECOMPILED.sub("", entry["command"]))
        arguments = ["clang++", f"-resource-dir={resources}", *toolchain_flags(compiler), *flags]
        unity = Path(entry["file"]).resolve()
        for source in filter(is_ours, members_of(unity)):
            own = [*arguments[: arguments.index("-o")], "-o", os.devnull, "-c", str(source)]
            units[source] = Unit(source, entry["directory"], own, unity)
    return list(units.values())


def write_database(units: list[Unit], folder: Path) -> Path:
    entries = [{"file": str(u.source), "directory": u.directory, "arguments": u.arguments} for u in units]
    database = folder / "compile_commands.json"
    database.write_text(json.dumps(entries))
    return database


def find_inputs(units: list[Unit], database: Path, tools: Path) -> None:
    scan = output_of(
        tools / "clang-scan-deps", f"-compilation-database={database}", "-format=experimental-full"
    )
    by_source = {unit.source: unit for unit in units}
    resolve = functools.cache(lambda name: Path(name).resolve())
    for scanned in json.loads(scan)["translation-units"]:
        for command in scanned["commands"]:
            by_source[resolve(command["input-file"])].inputs.update(map(resolve, command["file-deps"]))
    # Naming rules come from the folder of the file that declares a name, which may be a header.
    for unit in units:
        folders = {folder for path in unit.inputs if is_ours(path) for folder in path.parents}
        configs = (folder / ".clang-tidy" for folder in folders if folder.is_relative_to(ROOT))
        unit.inputs.update(config for config in configs if config.exists())


@functools.cache
def is_ours(path: Path) -> bool:
    return path.is_relative_to(ROOT) and not path.is_relative_to(ROOT / "build")


def digest(data: bytes) -> str:
    return hashlib.sha256(data.replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def file_digest(path: Path) -> str:
    return digest(bytes(path) + b"\0" + path.read_bytes())


def mark_of(unit: Unit, version: str) -> Path:
    key = [version, *unit.arguments, *sorted(map(file_digest, unit.inputs))]
    return CACHE / digest("\0".join(key).encode())


def with_absolute_include(line: str, folder: Path) -> str:
    """An include of a file beside the source must still work once the source's text is elsewhere."""
    found = re.fullmatch(r'#include "(.*)"', line)
    return f'#include "{folder / found[1]}"' if found and (folder / found[1]).exists() else line


class Joined:
    """Several sources as one file, in a folder that has the same .clang-tidy files as theirs."""

    def __init__(self, sources: list[Path], scratch: Path) -> None:
        self._sources = sources
        self._starts: list[int] = []
        lines: list[str] = []
        for source in sources:
            self._starts.append(len(lines))
            # An include that an earlier source has would be reported as a duplicate.
            earlier = {line for line in lines if line.startswith("#include")}
            own = (with_absolute_include(line, source.parent) for line in source.read_text().splitlines())
            lines += ["" if line in earlier else line for line in own]

        first = sources[0].relative_to(ROOT)
        self.path = scratch / first
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("\n".join([*lines, ""]))
        for folder in first.parents:
            if (config := ROOT / folder / ".clang-tidy").exists():
                with contextlib.suppress(FileExistsError):
                    (scratch / folder / config.name).symlink_to(config)

    def with_original_places(self, report: str) -> str:
        def original(place: re.Match[str]) -> str:
            index = bisect.bisect_left(self._starts, int(place[1])) - 1
            return f"{self._sources[index]}:{int(place[1]) - self._starts[index]}"

        return re.sub(rf"{re.escape(str(self.path))}:(\d+)", original, report)


def passes(units: list[Unit], scratch: Path, tools: Path, headers: precompiled.Headers) -> bool:
    sources = [unit.source for unit in units]
    print(f"clang-tidy {Path(os.path.commonpath(sources)).relative_to(ROOT)}\n", end="", flush=True)
    joined = Joined(sources, scratch) if len(sources) > 1 else None
    arguments = units[0].arguments
    header = headers.file_for(arguments, set().union(*(unit.inputs for unit in units)))
    command = [str(tools / "clang-tidy"), "--quiet", str(joined.path if joined else sources[0]), "--"]
    command += [*arguments[1 : arguments.index("-o")], *ANALYZER, "-include-pch", str(header)]
    result = subprocess.run(command, cwd=units[0].directory, check=False, text=True, capture_output=True)
    if result.returncode != 0:
        report = result.stdout + result.stderr
        print(joined.with_original_places(report) if joined else report, end="", flush=True)
    return result.returncode == 0


def batches_of(units: list[Unit]) -> list[list[Unit]]:
    """The largest come first, so that no core is left with one at the end."""
    batches = defaultdict(list)
    for unit in units:
        batches[unit.unity].append(unit)
    return sorted(batches.values(), key=lambda batch: -sum(unit.source.stat().st_size for unit in batch))


def forget_old_marks() -> None:
    for mark in CACHE.iterdir():
        if mark.stat().st_mtime < time.time() - KEEP_SECONDS:
            mark.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--tools", type=Path, required=True, help="the folder of clang-tidy")
    parser.add_argument("files", type=Path, nargs="+", help="sources, and headers to check through them")
    args = parser.parse_args()

    files = {file.resolve() for file in args.files}
    units = read_units(args.build, args.tools)
    # The rest of the version text names the processor.
    version = next(
        x for x in output_of(args.tools / "clang-tidy", "--version").splitlines() if "version" in x
    )
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        database = write_database(units, Path(scratch))
        find_inputs(units, database, args.tools)
        chosen = [unit for unit in units if unit.source in files]
        unchecked = files.difference(*(unit.inputs for unit in chosen))
        for unit in units:
            if unchecked & unit.inputs:
                chosen.append(unit)
                unchecked -= unit.inputs
        headers = precompiled.Headers(max(args.tools.glob("clang-[0-9]*")), Path(scratch))

        def check(batch: list[Unit]) -> bool:
            marks = [mark_of(unit, version) for unit in batch]
            if not all(map(Path.exists, marks)) and not passes(batch, Path(scratch), args.tools, headers):
                return False
            for mark in marks:
                mark.touch()
            return True

        with ThreadPoolExecutor(CORES) as pool:
            results = list(pool.map(check, batches_of(chosen)))

    for file in sorted(unchecked):
        print(f"{file.relative_to(ROOT)}: error: no target builds or includes this file")
    forget_old_marks()
    return 0 if all(results) and not unchecked else 1


if __name__ == "__main__":
    sys.exit(main())
