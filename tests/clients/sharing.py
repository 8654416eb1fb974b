"""What a request has in common with earlier ones, judged by their JSON and not by the server's prompts.

A server that renders the same history in two ways would find little in common, and reuse all of that.
"""

from itertools import takewhile

from harness import Server
from recorder import Exchange

COUNTERS = {"messages": "/v1/messages/count_tokens", "input": "/v1/responses/input_tokens"}


def meaning(value):
    """Without what clients change freely: ids, cache markers, and whether a lone text is in a list."""
    if isinstance(value, list):
        return [meaning(each) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("content"), str):
        value = value | {"content": [{"type": "text", "text": value["content"]}]}
    return {key: meaning(each) for key, each in value.items() if key not in ("id", "cache_control")}


def common_start(a: list, b: list) -> list:
    pairs = takewhile(lambda pair: meaning(pair[0]) == meaning(pair[1]), zip(a, b, strict=False))
    return [first for first, _ in pairs]


def head_tools(body: dict) -> list:
    return [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]


def common_tokens(server: Server, earlier: dict, later: dict) -> int:
    """As in both providers' own caches, a prefix is the tools, then the system prompt, then the history."""
    [key] = COUNTERS.keys() & later.keys()
    history = common_start(earlier[key], later[key])
    if head_tools(earlier) != head_tools(later) or not (history or "system" in later):
        return 0
    common = earlier | {key: history or [{"role": "user", "content": "."}]}
    if "system" in later:
        # The first block is an attribution line, which differs between conversations.
        common["system"] = common_start(earlier["system"][1:], later["system"][1:])
    return server.call("POST", COUNTERS[key], common)["input_tokens"]


def usage(exchange: Exchange) -> tuple[int, int]:
    """The tokens of the prompt that were reused, and all of them."""
    events = exchange.events()
    if "input" in exchange.body:
        counts = events[-1]["response"]["usage"]
        return counts["input_tokens_details"]["cached_tokens"], counts["input_tokens"]
    counts = next(event.get("message", event)["usage"] for event in events if event["type"] != "ping")
    return counts["cache_read_input_tokens"], counts["cache_read_input_tokens"] + counts["input_tokens"]
