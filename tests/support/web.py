"""A small HTTP server on loopback, for the services that the daemon calls."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    target: str  # path and query, as sent
    path: str
    query: dict
    headers: object
    body: bytes


class WebServer:
    """Subclasses define answer(request): (status, body[, headers]), or None to hang up."""

    def __init__(self, tls=None):
        """tls is an ssl.SSLContext."""
        self.closing = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with contextlib.suppress(OSError):
                    owner._serve(self)

            def do_POST(self):
                self.do_GET()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, request):
        raise NotImplementedError

    def _serve(self, handler):
        parts = urlsplit(handler.path)
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(parts.query))
        answer = self.answer(Request(handler.path, parts.path, query, handler.headers, body))
        if answer is None:
            return
        status, content, *headers = answer
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        handler.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(data)

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
