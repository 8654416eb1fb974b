"""`almanac.py DESCRIPTION RESULT`: an MCP server on standard input and output, with one tool."""

import json
import sys

TOOL = {
    "name": "tides",
    "description": sys.argv[1],
    "inputSchema": {"type": "object", "properties": {"harbour": {"type": "string"}}, "required": ["harbour"]},
    "annotations": {"readOnlyHint": True},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "almanac", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": sys.argv[2]}]},
}

for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    if request["method"] in RESULTS:
        outcome = {"result": RESULTS[request["method"]]}
    else:
        outcome = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)
