"""Prefill and decode beside the peers, and beside the machine's limit."""

import shlex
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import limits
import random_models
import servers

PROMPT = 512
ANSWER = 64
QUESTION = 16
REPLY = 32
LONG_ROUNDS = 3  # Each takes a peer about a minute.


@dataclass(frozen=True)
class Peer:
    name: str
    program: Path
    ways: Sequence[str]  # The flags of each way to run it. Every figure takes the best.


@dataclass(frozen=True)
class Figure:
    """Tokens a second."""

    work: str
    by_server: Sequence[Sequence[float]]  # Round by round.
    limit: float


def request(length: int, tokens: int, server: servers.Server) -> servers.Timing:
    server.time(servers.new_tokens(1), 2)  # The system may have taken an idle server's mapped weights back.
    return server.time(servers.new_tokens(length), tokens)


def at_depth(document: list[int], server: servers.Server) -> tuple[float, float]:
    """The rates of an answer after `document`, which is cached, and of a question about it."""
    answer = server.time(document + servers.new_tokens(1), ANSWER)
    question = server.time(document + servers.new_tokens(QUESTION), REPLY)
    if question.timings["prompt_n"] > 2 * QUESTION:
        raise RuntimeError(f"the document was read again: {question.timings}")
    return answer.decode_per_s, (QUESTION + REPLY) / question.whole_s


def measure(
    programs: Sequence[servers.Server], limit: limits.Limit, depth: int, rounds: int
) -> Iterator[Figure]:
    for program in programs:
        request(64, 8, program)
    timings = servers.in_turns(programs, rounds, partial(request, PROMPT, 2))
    yield Figure(
        f"Prefill {PROMPT}",
        [[t.prefill_per_s for t in own] for own in timings],
        PROMPT / limit.seconds(PROMPT, 0),
    )
    timings = servers.in_turns(programs, rounds, partial(request, 1, ANSWER))
    yield Figure("Decode", [[t.decode_per_s for t in own] for own in timings], 1 / limit.seconds(1, 0))
    if not depth:
        return
    documents: dict[servers.Server, list[int]] = {}

    def read(server: servers.Server) -> float:
        documents[server] = servers.new_tokens(depth)
        return server.time(documents[server], 2).prefill_per_s

    readings = servers.in_turns(programs, min(rounds, LONG_ROUNDS), read)
    yield Figure(f"Prefill {depth:,}", readings, depth / limit.seconds(depth, 0))
    rates = servers.in_turns(programs, rounds, lambda server: at_depth(documents[server], server))
    question_s = limit.seconds(QUESTION, depth) + (REPLY - 1) * limit.seconds(1, depth)
    bounds = {
        f"Decode at depth {depth:,}": 1 / limit.seconds(1, depth),
        f"Question at depth {depth:,}": (QUESTION + REPLY) / question_s,
    }
    for index, (work, bound) in enumerate(bounds.items()):
        yield Figure(work, [[turn[index] for turn in own] for own in rates], bound)


def report(figure: Figure, peers: Sequence[Peer]) -> dict[str, float]:
    """Prints a row, and returns each program's median."""
    ours, *others = figure.by_server
    medians = {"Reprise": statistics.median(ours)}
    cells = []
    for peer in peers:
        ways, others = others[: len(peer.ways)], others[len(peer.ways) :]
        best, ratios = servers.beside_best(ours, ways)
        medians[peer.name] = statistics.median(ways[best])
        cells += [f"{medians[peer.name]:,.1f} `{peer.ways[best]}`", servers.spread(ratios)]
    share = f"{medians['Reprise'] / figure.limit:.0%} of {figure.limit:,.0f}"
    servers.print_row(figure.work, f"{medians['Reprise']:,.1f}", *cells, share)
    return medians


@contextmanager
def running(model: str, peers: Sequence[Peer], threads: int, depth: int) -> Iterator[list[servers.Server]]:
    """Our server, and then each peer in each of its ways."""
    common = ("-c", max(depth, PROMPT) + 256, "-t", threads, "-np", 1)
    with ExitStack() as stack:
        programs = [stack.enter_context(servers.reprise(model, *common))]
        for peer in peers:
            for way in peer.ways:
                command = (peer.program, "-m", programs[0].model_file(), *common, "--cache-ram", 0)
                programs.append(stack.enter_context(servers.start(*command, *shlex.split(way))))
        yield programs


def run(
    model: str, peers: Sequence[Peer], threads: int, rounds: int, depth: int
) -> dict[str, dict[str, float]]:
    """Returns each program's tokens a second, by work."""
    peaks = limits.peaks(threads)
    with running(model, peers, threads, depth) as programs:
        limit = limits.Limit(random_models.shape_of(programs[0].model_file()), peaks)
        columns = [column for peer in peers for column in (peer.name, "Times faster")]
        servers.print_heading(
            f"{model}, tokens/s. Peaks: {limits.describe(peaks)}",
            "Work",
            "Reprise",
            *columns,
            "Share of the limit",
        )
        return {figure.work: report(figure, peers) for figure in measure(programs, limit, depth, rounds)}
