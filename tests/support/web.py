"""A web server on loopback that answers as it is told and remembers what it was sent."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Site:
    url: str = ""
    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)
    seen: list = field(default_factory=list)  # the headers and body of each request


def certificate(folder):
    """A self-signed one for 127.0.0.1, with its key."""
    cert, key = folder / "site.crt", folder / "site.key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "1",
    ]
    names = ["-subj", "/CN=site", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@contextmanager
def site(tls=None, **answer):
    told = Site(**answer)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            told.seen.append((self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(told.status)
            for header in (told.headers | {"Content-Length": len(body := told.body.encode())}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        told.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield told
        finally:
            server.shutdown()
