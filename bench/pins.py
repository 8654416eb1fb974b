"""What pinning saves and costs on models that need checkpoints, beside the same server without it."""

import statistics
from collections.abc import Callable, Sequence

import servers

SHARED = 340
TAIL = 15
ANSWER = 32


def run(model: str, threads: int, rounds: int) -> None:
    with (
        servers.reprise(model, "-t", threads, "--flash") as pinning,
        servers.reprise(model, "-t", threads, "--flash", "--no-prefix-pin") as plain,
    ):
        # B leaves A, so it makes a pin: all that a request costs if no C ever comes to use it.
        timings: dict[tuple[servers.Server, str], list[servers.Timing]] = {}
        for turn in range(rounds + 1):
            shared = servers.new_tokens(SHARED)
            for name in "ABC":
                prompt = shared + servers.new_tokens(TAIL)
                for server in (pinning, plain) if turn % 2 else (plain, pinning):
                    timings.setdefault((server, name), []).append(server.time(prompt, ANSWER))

        if not all(timing.timings["cache"]["pin_at"] for timing in timings[pinning, "B"]):
            raise SystemExit(f"{model} made no pins: it has full attention, and needs none")

        def compare(title: str, names: str, figure: Callable[[servers.Timing], float]) -> None:
            # The first round only warms up.
            report(
                title,
                *(
                    [figure(t) for name in names for t in timings[server, name][1:]]
                    for server in (pinning, plain)
                ),
            )

        servers.print_heading(
            f"{model}, --flash, {SHARED} shared tokens of {SHARED + TAIL}",
            "Figure",
            "Pinning",
            "Without",
            "Ratio",
        )
        compare("First token, never seen (ms)", "A", lambda t: 1000 * t.first_token_s)
        compare("First token, making a pin (ms)", "B", lambda t: 1000 * t.first_token_s)
        compare("First token, from the pin (ms)", "C", lambda t: 1000 * t.first_token_s)
        compare("Prefill, never seen (tokens/s)", "A", lambda t: t.prefill_per_s)
        compare("Decode (tokens/s)", "ABC", lambda t: t.decode_per_s)


def report(title: str, pinning: Sequence[float], plain: Sequence[float]) -> None:
    ratios = [a / b for a, b in zip(pinning, plain, strict=True)]
    servers.print_row(
        title,
        f"{statistics.median(pinning):.1f}",
        f"{statistics.median(plain):.1f}",
        servers.spread(ratios, 3),
    )
