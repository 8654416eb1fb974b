"""Puts Reprise and its peers on the same devices, and says which those are."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import servers


@dataclass(frozen=True)
class Placement:
    """The flags that every server gets, and what they mean on this machine."""

    flags: Sequence[str] = ()
    devices: Sequence[str] = ()

    def describe(self, ours: servers.Server) -> str:
        """For a table's title."""
        properties = ours.call("/props")
        engine = f"the {properties['engine']} engine"
        if grid := properties.get("prefix_grid"):
            engine += f" with a prefix grid of {grid}"
        parts = [*self.devices, engine]
        if self.flags:
            parts.append(f"all with `{shlex.join(self.flags)}`")
        return ", ".join(parts)


def listed_by(*command: object) -> dict[str, str]:
    """Each GPU's description, by its name."""
    lines = subprocess.run(
        [*map(str, command), "--list-devices"], capture_output=True, text=True, check=False
    ).stdout
    return dict(re.findall(r"^  (\w+): (.*) \(\d+ MiB, \d+ MiB free\)$", lines, re.MULTILINE))


def choose(names: Sequence[str], flags: str, peer: Path) -> Placement:
    """All layers go on the GPUs of these names, unless `flags` say otherwise. Exits unless both programs
    have them, as a ratio between different devices would mean nothing."""
    if not names:
        return Placement(shlex.split(flags))
    ours, theirs = listed_by(servers.PROGRAMS / "reprise", "serve"), listed_by(peer)
    for name in names:
        if name not in ours or ours[name] != theirs.get(name):
            raise SystemExit(
                f"--device must name a GPU that both programs have: Reprise has {ours or 'none'}, "
                f"and {peer} has {theirs or 'none'}"
            )
    return Placement(
        ["-dev", ",".join(names), "-ngl", "999", *shlex.split(flags)],
        [f"{name} ({ours[name]})" for name in names],
    )
