"""Eight clients at once, beside a peer."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import devices
import servers

CLIENTS = 8
ANSWER = 128


def seconds_for_all(server: servers.Server, prompts: Sequence[list[int]], tokens: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as pool:
        list(pool.map(lambda prompt: server.time(prompt, tokens), prompts))
    return time.perf_counter() - start


def decoding(server: servers.Server) -> float:
    return CLIENTS * ANSWER / seconds_for_all(server, [servers.new_tokens(1) for _ in range(CLIENTS)], ANSWER)


def one_prefix(server: servers.Server) -> float:
    prefix = servers.new_tokens(3000)
    return seconds_for_all(server, [prefix + servers.new_tokens(50) for _ in range(CLIENTS)], 8)


def longest_gap(server: servers.Server) -> float:
    body = {"prompt": servers.new_tokens(1), "n_predict": 2000, "ignore_eos": True, "stream": True}
    with ThreadPoolExecutor(1) as pool, server.reply("/completion", body) as lines:
        next(lines)
        times = [time.perf_counter()]
        long_prompt = pool.submit(server.time, servers.new_tokens(4000), 2)
        while not long_prompt.done():
            next(lines)
            times.append(time.perf_counter())
        long_prompt.result()
    return 1000 * max(later - earlier for earlier, later in pairwise(times))


def hit_beside_a_cold_prompt(server: servers.Server) -> float:
    document = servers.new_tokens(500)
    server.time(document, 2)
    with ThreadPoolExecutor(1) as pool:
        cold = pool.submit(server.time, servers.new_tokens(6000), 2)
        time.sleep(0.5)
        if cold.done():
            raise RuntimeError("the long prompt was read before the question came: use a larger model")
        wait = server.time(document + servers.new_tokens(16), 2).first_token_s
        cold.result()
    return 1000 * wait


# A figure, and whether more of it is better.
WORK: dict[str, tuple[Callable[[servers.Server], float], bool]] = {
    "Decoding together (tokens/s in all)": (decoding, True),
    "Cold requests on one 3,000-token prefix (s)": (one_prefix, False),
    "Longest gap in a stream while 4,000 tokens arrive (ms)": (longest_gap, False),
    "First token of a cache hit while 6,000 tokens arrive (ms)": (hit_beside_a_cold_prompt, False),
}


def run(
    model: str, peer: Path, peer_flags: Sequence[str], threads: int, rounds: int, placement: devices.Placement
) -> None:
    common = ("-c", 65536, "-t", threads, "-np", CLIENTS, *placement.flags)
    with servers.beside_peer(model, peer, peer_flags, common) as programs:
        servers.print_comparison_heading(f"{model}, {CLIENTS} clients, {placement.describe(programs[0])}")
        for name, (measure, more_is_better) in WORK.items():
            servers.print_comparison(
                name, servers.in_turns(programs, rounds, measure), peer_flags, more_is_better
            )
