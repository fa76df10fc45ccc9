"""llama.cpp's server as a peer for generation, with every prompt in one request."""

import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import torch
from tenacity import Retrying, stop_after_delay, wait_fixed

Prompts = list[list[int]]

_CONTEXT_OF_A_SLOT = 512


@contextmanager
def serving(gguf: Path, slots: int) -> Iterator[Callable[[Prompts, int], Prompts]]:
    """Start a server with empty caches, and yield a function that generates greedily on it."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    flags = {
        "--model": gguf,
        "--port": port,
        "--threads": torch.get_num_threads(),
        "--parallel": slots,
        "--ctx-size": slots * _CONTEXT_OF_A_SLOT,
    }
    command = ["llama-server", "--log-disable", *(str(x) for flag in flags.items() for x in flag)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=1200, trust_env=False)

    def generate(prompts: Prompts, limit: int) -> Prompts:
        body = {"prompt": prompts, "n_predict": limit, "temperature": 0, "return_tokens": True}
        replies = client.post("/completion", json=body).raise_for_status().json()
        in_order = sorted(replies, key=lambda reply: reply["index"])
        return [r["tokens"][:-1] if r["stop_type"] == "eos" else r["tokens"] for r in in_order]

    with subprocess.Popen(command) as server, client:
        try:
            for attempt in Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.5)):
                with attempt:
                    client.get("/health").raise_for_status()
            yield generate
        finally:
            server.terminate()
