"""An OpenAI-compatible server on loopback whose replies a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def choice(content=None, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return {"message": message, "finish_reason": finish_reason}


@contextmanager
def serve(respond):
    """Yield the address and the requests so far. `respond(body)` gives a choice or a status."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**body, "authorization": self.headers["Authorization"]})
            answer = respond(body)
            failed = isinstance(answer, int)
            self.send_response(answer if failed else 200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"error": "no"} if failed else {"choices": [answer]}).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
