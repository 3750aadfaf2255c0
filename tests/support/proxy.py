"""A proxy on loopback in front of the test control plane, for the faults that a real server cannot be made to show."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int
    body: bytes | dict
    cut_short: bool = False


@contextmanager
def proxy(plane, interfere=lambda path: None):
    """Yields a kubeconfig and the requests seen. `interfere` may return an Answer in place of the server's."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.command, self.path))
            if not (answer := interfere(self.path)):
                real = plane.request("GET", self.path)
                answer = Answer(real.status, real.data)
            body = json.dumps(answer.body).encode() if isinstance(answer.body, dict) else answer.body
            self.send_response(answer.status)
            self.send_header("Content-Length", str(len(body) + answer.cut_short))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield plane.kubeconfig(server=f"http://127.0.0.1:{server.server_port}"), seen
        finally:
            server.shutdown()
