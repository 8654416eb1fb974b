"""The replay tool, which drives the real prefix tree over a request trace."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import BINARY

DATA = Path(__file__).parents[3] / "shared/data"


def rows_of(table: str) -> list[list[str]]:
    return [
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines() if "|" in line
    ]


def replay(*args) -> list[list[str]]:
    command = [BINARY.with_name("replay"), *args]
    return rows_of(subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout)


@pytest.mark.parametrize("name", ["mooncake_conversation.jsonl", "mooncake_synthetic.jsonl"])
def test_it_agrees_with_a_plain_simulation_of_public_traces(name):
    if not (DATA / "traces" / name).exists():
        pytest.skip("the public traces are not beside the checkout")
    [expected] = [row[1:] for row in rows_of((DATA / "README.md").read_text()) if row[0] == name]
    found = [float(row[1]) for row in replay(DATA / "traces" / name)[2:]]
    assert found == pytest.approx(list(map(float, expected)), abs=0.005)


def test_spreading_requests_loses_reuse_and_a_shared_tier_regains_it(tmp_path):
    trace = tmp_path / "trace.jsonl"
    request = {"input_length": 1024, "output_length": 1, "hash_ids": [1, 2]}
    trace.write_text(
        "".join(json.dumps({"timestamp": 1000 * second} | request) + "\n" for second in range(4))
    )
    fleets = {row[0]: row[1:4] for row in replay(trace, "--fleet")[8:]}
    assert fleets["1"] == ["0.750", "0.750", "0.750"]
    assert fleets["3"] == ["0.250", "0.750", "0.750"]
    assert fleets["10"] == ["0.000", "0.750", "0.750"]


def test_a_small_shelf_outlasts_traffic_and_a_large_one_leaves_conversations_their_hits(tmp_path):
    trace = tmp_path / "trace.jsonl"
    request = {"timestamp": 0, "input_length": 0, "output_length": 1}
    turns = [list(range(20 * (number // 2), 20 * (number // 2 + 1))) for number in range(400)]
    trace.write_text("".join(json.dumps(request | {"hash_ids": blocks}) + "\n" for blocks in turns))
    small, large = ([float(cell) for cell in row[2:]] for row in replay(trace, "--documents")[8:10])
    assert small[:2] == [0.5, 1.0]
    assert small[3] < 0.9
    assert large[0] == 0.5
