"""A mock chat endpoint on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def completion(content):
    return 200, {"choices": [{"message": {"role": "assistant", "content": content}}]}


@contextmanager
def serve(respond):
    """`respond(request)` gives a status, a body and perhaps headers; or None to hang up."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(
                path=self.path, headers=self.headers, body=json.loads(sent or "null")
            )
            requests.append(request)
            if response := respond(request):
                with suppress(ConnectionError):
                    self.send(*response)

        def do_GET(self):
            self.do_POST()

        def send(self, status, body, headers=()):
            self.send_response(status)
            for header in dict(headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{server.server_port}/v1", requests=requests
            )
        finally:
            server.shutdown()
