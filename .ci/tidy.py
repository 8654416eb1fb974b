"""Runs clang-tidy on every core, and skips each source that has passed before with the same inputs.

The inputs are the source, all that it includes, its flags, the .clang-tidy files above it and the tool's
version. The clone's own path is left out of them, so a fresh clone starts warm.
"""

import argparse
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


def read_units(build: Path, tools: Path) -> list[Unit]:
    resources = max((tools.parent / "lib" / "clang").iterdir())
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Clang cannot read GCC's precompiled headers, and gets its own.
        compiler, *flags = shlex.split(GCC_PRECOMPILED.sub("", entry["command"]))
        arguments = ["clang++", f"-resource-dir={resources}", *toolchain_flags(compiler), *flags]
        source = Path(entry["file"]).resolve()
        if is_ours(source):
            units[source] = Unit(source, entry["directory"], arguments)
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


def passes(unit: Unit, database: Path, tools: Path, version: str, headers: precompiled.Headers) -> bool:
    key = [version, *unit.arguments, *sorted(map(file_digest, unit.inputs))]
    mark = CACHE / digest("\0".join(key).encode())
    if not mark.exists():
        print(f"clang-tidy {unit.source.relative_to(ROOT)}\n", end="", flush=True)  # One write a line.
        command = [str(tools / "clang-tidy"), "--quiet", f"-p={database.parent}", str(unit.source)]
        command += [
            *(f"--extra-arg={argument}" for argument in ANALYZER),
            "--extra-arg=-include-pch",
            f"--extra-arg={headers.file_for(unit.arguments, unit.inputs)}",
        ]
        result = subprocess.run(command, check=False, text=True, capture_output=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
            return False
    mark.touch()
    return True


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
        with ThreadPoolExecutor(CORES) as pool:
            results = list(
                pool.map(lambda unit: passes(unit, database, args.tools, version, headers), chosen)
            )

    for file in sorted(unchecked):
        print(f"{file.relative_to(ROOT)}: error: no target builds or includes this file")
    forget_old_marks()
    return 0 if all(results) and not unchecked else 1


if __name__ == "__main__":
    sys.exit(main())
