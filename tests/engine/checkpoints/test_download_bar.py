"""The real Hub client, downloading from a small server that the test runs."""

import gc
import io
import json
import re
import threading
from contextlib import redirect_stderr
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import snapshot_download

from interp.engine.checkpoints import locate

COMMIT = "c" * 40
FILES = ("config.json", "model.safetensors", "tokenizer.json", "chat_template.jinja")


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.body = b"{}"
        if "/tree/" in self.path:
            listing = [{"type": "file", "path": name, "size": 2, "oid": COMMIT} for name in FILES]
            self.body = json.dumps(listing).encode()
        elif self.path.startswith("/api/"):
            self.body = json.dumps({"id": "someone/model", "sha": COMMIT}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(self.body))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", self.path.encode().hex()[-40:])
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = partial(snapshot_download, endpoint=endpoint, cache_dir=tmp_path, token=False)
        monkeypatch.setattr("interp.engine.checkpoints.resolve.snapshot_download", download)
        monkeypatch.setattr("interp.engine.checkpoints.resolve.fetch_by_name", lambda *_: None)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        yield
        server.shutdown()


def test_a_download_draws_one_bar_and_never_draws_it_again(hub, monkeypatch):
    monkeypatch.setattr("interp.engine.checkpoints.download_bar._SECONDS_WITHOUT_A_BAR", 0)
    with redirect_stderr(Terminal()) as terminal:
        assert locate("someone/model").revision == COMMIT
        drawn = terminal.getvalue()
        gc.collect()
    assert set(re.findall(r"\r([^:\r]+):", drawn)) == {"Downloading someone/model"}
    assert drawn.count("\n") == 1
    assert terminal.getvalue() == drawn
