"""Perplexity beside the peer's, with a model quantised to each type that has a tuned kernel."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import prompts
import servers

TYPES = "F32 F16 BF16 Q8_0 Q6_K Q5_K Q5_0 Q4_K Q4_0 IQ4_NL IQ4_XS MXFP4 Q3_K Q2_K".split()  # noqa: SIM905
CHUNK = 512


def output_of(*command: object, given: str = "") -> str:
    done = subprocess.run(
        list(map(str, command)), input=given, text=True, errors="replace", capture_output=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def run(model: str, peer: Path, peer_flags: Sequence[str], threads: int, rounds: int) -> None:
    """A round is a chunk of the text. `llama-quantize` and `llama-perplexity` must lie beside the peer."""
    with servers.reprise(model) as server:
        source = server.model_file()
    text = prompts.python_manual()[: 8 * CHUNK * rounds].strip()
    servers.print_heading(
        f"{model}, {rounds} chunks of {CHUNK} tokens", "Weights", "Reprise", "Peer", "Difference"
    )
    with tempfile.TemporaryDirectory() as folder:
        file, text_file = Path(folder, "model.gguf"), Path(folder, "text")
        text_file.write_text(text)
        for kind in TYPES:
            # Rows that are no multiple of a type's block get another type, as in any file of that name.
            recipe = (
                ("--tensor-type", f"blk={kind}", source, file, "Q8_0")
                if kind == "MXFP4"
                else ("--pure", source, file, kind)
            )
            output_of(peer.with_name("llama-quantize"), *recipe, threads)
            ours = float(
                output_of(servers.PROGRAMS / "perplexity", file, threads, CHUNK, rounds, given=text).split()[
                    0
                ]
            )
            flags = (
                "-c",
                CHUNK,
                "-b",
                CHUNK,
                "--chunks",
                rounds,
                "-t",
                threads,
                "--no-escape",
                *shlex.split(peer_flags[0]),
            )
            report = output_of(peer.with_name("llama-perplexity"), "-m", file, "-f", text_file, *flags)
            theirs = float(re.findall(r"Final estimate: PPL = ([\d.]+)", report)[0])
            servers.print_row(kind, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs - 1:+.2%}")
