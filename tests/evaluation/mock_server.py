"""An OpenAI-compatible server on loopback whose replies a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def choice(content=None, finish_reason="stop", usage=None, **fields):
    message = {"role": "assistant", "content": content, **fields}
    return {"message": message, "finish_reason": finish_reason, "usage": usage}


@contextmanager
def serve(respond, owner=None):
    """Yield the address and the requests so far.

    `respond(body)` gives a choice, a status, or the message of a refusal. `owner` is what the list
    of models says, where "library" is Ollama's.
    """
    requests = []
    pages = {"/v1/models": {"data": [{"owned_by": owner}]}} if owner else {}
    if owner == "library":
        pages["/"] = "Ollama is running"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200 if self.path in pages else 404, pages.get(self.path))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**body, "authorization": self.headers["Authorization"]})
            answer = respond(body)
            if isinstance(answer, int):
                self.send(answer, {"error": "no"})
            elif isinstance(answer, str):
                self.send(400, {"error": {"message": answer}})
            else:
                first = {key: value for key, value in answer.items() if key != "usage"}
                self.send(200, {"choices": [first], "usage": answer.get("usage")})

        def send(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
