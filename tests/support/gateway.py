"""A server on loopback that stands in front of a Prometheus, and can refuse or spoil requests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx


class Request(NamedTuple):
    path: str
    asked: dict
    headers: dict


@contextmanager
def gateway(answer, upstream=None, tls=None):
    """Yield its URL. `answer` returns a status, a body and any headers; or None to pass it on."""
    http = httpx.Client(trust_env=False, timeout=60)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            url, body = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
            )
            asked = dict(parse_qsl(url.query or body.decode()))
            if not (reply := answer(Request(url.path, asked, dict(self.headers)))):
                passed = http.get(upstream + url.path, params=asked)
                reply = passed.status_code, passed.text
            status, content, *headers = reply
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            self.send_response(status)
            for name, value in [("Content-Length", len(data)), *headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with http, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
