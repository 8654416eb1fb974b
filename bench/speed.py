"""Prefill and decode beside the peers, and beside the machine's limit."""

import shlex
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import devices
import limits
import random_models
import servers
from gguf import GGMLQuantizationType as Type

PROMPT = 512
ANSWER = 64
QUESTION = 16
REPLY = 32
LONG_TOKENS = 12288  # Of all the rounds of a long prompt together, since a peer takes minutes over them.


@dataclass(frozen=True)
class Peer:
    name: str
    command: Sequence[object]
    ways: Sequence[str]  # The flags of each way to run it. Every figure takes the best.


@dataclass(frozen=True)
class Figure:
    """Tokens a second."""

    work: str
    by_server: Sequence[Sequence[float]]  # Round by round.
    batches: Sequence[tuple[int, int]]  # The tokens and the depth of each, for the limit.
    tokens: int


def request(length: int, tokens: int, server: servers.Server) -> servers.Timing:
    server.time(servers.new_tokens(1), 2)  # The system may have taken an idle server's mapped weights back.
    return server.time(servers.new_tokens(length), tokens)


def at_depth(document: list[int], server: servers.Server) -> tuple[float, float]:
    """The rates of an answer after `document`, which is cached, and of a question about it."""
    answer = server.time(document + servers.new_tokens(1), ANSWER)
    question = server.time(document + servers.new_tokens(QUESTION), REPLY)
    off_grid = len(document) % (server.call("/props").get("prefix_grid") or 1)
    if question.timings["prompt_n"] > 2 * QUESTION + off_grid:
        raise RuntimeError(f"the document was read again: {question.timings}")
    return answer.decode_per_s, (QUESTION + REPLY) / question.whole_s


def measure(programs: Sequence[servers.Server], depth: int, rounds: int) -> Iterator[Figure]:
    for program in programs:
        request(PROMPT, 8, program)  # A GPU compiles its kernels for each shape of batch on first use.
    timings = servers.in_turns(programs, rounds, partial(request, PROMPT, 2))
    yield Figure(
        f"Prefill {PROMPT}", [[t.prefill_per_s for t in own] for own in timings], [(PROMPT, 0)], PROMPT
    )
    timings = servers.in_turns(programs, rounds, partial(request, 1, ANSWER))
    yield Figure("Decode", [[t.decode_per_s for t in own] for own in timings], [(1, 0)], 1)
    if not depth:
        return
    documents: dict[servers.Server, list[int]] = {}

    def read(server: servers.Server) -> float:
        documents[server] = servers.new_tokens(depth)
        return server.time(documents[server], 2).prefill_per_s

    readings = servers.in_turns(programs, min(rounds, max(1, LONG_TOKENS // depth)), read)
    yield Figure(f"Prefill {depth:,}", readings, [(depth, 0)], depth)
    rates = servers.in_turns(programs, rounds, lambda server: at_depth(documents[server], server))
    answers, questions = ([[turn[index] for turn in own] for own in rates] for index in (0, 1))
    yield Figure(f"Decode at depth {depth:,}", answers, [(1, depth)], 1)
    batches = [(QUESTION, depth), *[(1, depth)] * (REPLY - 1)]
    yield Figure(f"Question at depth {depth:,}", questions, batches, QUESTION + REPLY)


def report(figure: Figure, peers: Sequence[Peer], limit: limits.Limit | None) -> dict[str, float]:
    """Prints a row, and returns each program's median."""
    ours, *others = figure.by_server
    medians = {"Reprise": statistics.median(ours)}
    cells = []
    for peer in peers:
        ways, others = others[: len(peer.ways)], others[len(peer.ways) :]
        best, ratios = servers.beside_best(ours, ways)
        medians[peer.name] = statistics.median(ways[best])
        cells += [f"{medians[peer.name]:,.1f} `{peer.ways[best]}`", servers.spread(ratios)]
    if limit:
        most = figure.tokens / sum(limit.seconds(*batch) for batch in figure.batches)
        cells.append(f"{medians['Reprise'] / most:.0%} of {most:,.0f}")
    servers.print_row(figure.work, f"{medians['Reprise']:,.1f}", *cells)
    return medians


@contextmanager
def running(
    model: str, peers: Sequence[Peer], threads: int, depth: int, flags: Sequence[str] = ()
) -> Iterator[list[servers.Server]]:
    """Our server, and then each peer in each of its ways."""
    common = ("-c", max(depth, PROMPT) + 256, "-t", threads, "-np", 1, *flags)
    with ExitStack() as stack:
        programs = [stack.enter_context(servers.reprise(model, *common))]
        for peer in peers:
            for way in peer.ways:
                command = (*peer.command, "-m", programs[0].model_file(), *common, "--cache-ram", 0)
                programs.append(stack.enter_context(servers.start(*command, *shlex.split(way))))
        yield programs


def run(
    model: str,
    peers: Sequence[Peer],
    threads: int,
    rounds: int,
    depth: int,
    kv: str,
    placement: devices.Placement,
) -> dict[str, dict[str, float]]:
    """Returns each program's tokens a second, by work. The limit is the CPU's, so a GPU has none."""
    peaks = None if placement.devices else limits.peaks(threads)
    with running(model, peers, threads, depth, [*placement.flags, "-ctk", kv, "-ctv", kv]) as programs:
        title = f"{model}, {kv} KV, {placement.describe(programs[0])}, tokens/s"
        columns = [column for peer in peers for column in (peer.name, "Times faster")]
        limit = None
        if peaks:
            limit = limits.Limit(random_models.shape_of(programs[0].model_file()), peaks, Type[kv.upper()])
            title += f". Peaks: {limits.describe(peaks)}"
            columns.append("Share of the limit")
        servers.print_heading(title, "Work", "Reprise", *columns)
        return {figure.work: report(figure, peers, limit) for figure in measure(programs, depth, rounds)}
