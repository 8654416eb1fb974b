"""Serves a GGUF file with OpenVINO GenAI, through the part of `llama-server`'s API that speed.py uses."""

import argparse
import json
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import numpy as np
import openvino
import openvino_genai


class TokenEvents(openvino_genai.StreamerBase):  # type: ignore[misc]
    """Sends an event for each token."""

    def __init__(self, handler: "Handler") -> None:
        super().__init__()
        self.handler = handler
        self.start = time.perf_counter()
        self.timings = {"predicted_n": 0, "prompt_ms": 0.0}

    def write(self, token: int | list[int]) -> Any:
        if not self.timings["predicted_n"]:
            self.timings["prompt_ms"] = 1000 * (time.perf_counter() - self.start)
        self.timings["predicted_n"] += len(token) if isinstance(token, list) else 1
        self.handler.send_event({})
        return openvino_genai.StreamingStatus.RUNNING

    def end(self) -> None:
        pass


class Handler(BaseHTTPRequestHandler):
    pipeline: Any
    last_prompt: tuple[int, ...] = ()
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        prompt = tuple(body["prompt"])
        # It does not say how much it reused, so this is the most that it could have.
        shared = len(os.path.commonprefix([prompt, Handler.last_prompt]))
        Handler.last_prompt = prompt
        ids = np.array([prompt], dtype=np.int64)
        inputs = openvino_genai.TokenizedInputs(openvino.Tensor(ids), openvino.Tensor(np.ones_like(ids)))
        events = TokenEvents(self)
        self.pipeline.generate(inputs, max_new_tokens=body["n_predict"], ignore_eos=True, streamer=events)
        self.send_event({"timings": events.timings | {"prompt_n": len(prompt) - shared}})

    def send_event(self, event: dict[str, Any]) -> None:
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("-m", dest="model", required=True)
    parser.add_argument("-t", dest="threads", type=int, required=True)
    parser.add_argument("--host", required=True)
    parser.add_argument("--port", type=int, required=True)
    options, _ = parser.parse_known_args()
    Handler.pipeline = openvino_genai.LLMPipeline(options.model, "CPU", INFERENCE_NUM_THREADS=options.threads)
    HTTPServer((options.host, options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
