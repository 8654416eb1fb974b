"""The cost per token of matching, scheduling, storing and restoring, as prompts grow."""

import statistics
import tempfile
import time

import servers

LENGTHS = (1_000, 10_000, 100_000)
ANSWER = 256


def beside_the_model(server: servers.Server) -> float:
    """The CPU time of all but the busiest thread: those that parse requests and write the store."""
    time.sleep(0.2)
    return sum(sorted(server.cpu_s())[:-1])


def costs(model: str, length: int) -> tuple[float, ...]:
    """Seconds per token. The model gets one thread, so that none spins."""
    prompt = servers.new_tokens(length)
    with tempfile.TemporaryDirectory() as store:
        with servers.reprise(model, "-t", 1, store=store) as server:
            server.time(servers.new_tokens(100), 4 * ANSWER)  # Makes that thread the busiest.
            before = beside_the_model(server)
            cold = server.time(prompt, 2)
            storing = beside_the_model(server) - before
            from_ram = server.time(prompt + servers.new_tokens(1), ANSWER)
        with servers.reprise(model, "-t", 1, store=store) as server:
            server.time(servers.new_tokens(100), 2)
            from_disk = server.time(prompt + servers.new_tokens(1), 2)
    if min(warm.timings["cache_n"] for warm in (from_ram, from_disk)) < 0.99 * length:
        raise RuntimeError(f"the prompt was not reused: {from_ram.timings}, {from_disk.timings}")
    totals = (cold.first_token_s, storing, from_ram.first_token_s, from_disk.first_token_s)
    return *(total / length for total in totals), 1 / from_ram.decode_per_s


def run(model: str, _threads: int, rounds: int) -> None:
    servers.print_heading(
        f"{model}, microseconds a token",
        "Prompt",
        "Read",
        "Parsed and stored",
        "Found in RAM",
        "Found on disk",
        "Generated after it",
    )
    for length in LENGTHS:
        columns = zip(*(costs(model, length) for _ in range(rounds)), strict=True)
        servers.print_row(f"{length:,}", *(f"{1e6 * statistics.median(column):.1f}" for column in columns))
