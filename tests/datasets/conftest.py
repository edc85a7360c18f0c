import http.server
import threading
import zlib

import pytest
from requests.adapters import HTTPAdapter

from graphrec.datasets import Amazon, MovieLens, downloads


class Publisher(http.server.BaseHTTPRequestHandler):
    """Serves ``server.files``. Each request suffers the next of ``server.faults``."""

    def do_GET(self):
        server, span = self.server, self.headers["Range"]
        server.requests.append((self.path, span))
        fault = server.faults.pop(0) if server.faults else None
        if (content := server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        if isinstance(fault, int):
            return self.send_error(fault)
        if callable(fault):
            content = fault(content)
        version, start = f'"{zlib.crc32(content)}"', 0
        if span and fault != "no ranges" and self.headers["If-Range"] in (None, version):
            start = int(span.removeprefix("bytes=").removesuffix("-"))
            if start >= len(content):
                return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", version)
        self.send_header("Content-Length", str(len(content) - start))
        if fault == "page":
            self.send_header("Content-Type", "text/html; charset=utf-8")
        if self.path.endswith(".gz"):
            self.send_header("Content-Encoding", "gzip")  # As some servers label packed files.
        self.end_headers()
        self.wfile.write(content[start:][: {"cut": 10, "silent": 0}.get(fault)])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the publishers, on loopback. A request to anywhere else fails the test."""
    served = http.server.HTTPServer(("127.0.0.1", 0), Publisher)
    served.files, served.requests, served.faults = {}, [], []
    served.url = f"http://127.0.0.1:{served.server_port}"

    def send(adapter, request, original=HTTPAdapter.send, **options):
        if not request.url.startswith(f"{served.url}/"):
            pytest.fail(f"A test asked for {request.url}.")
        return original(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send)
    monkeypatch.setattr(MovieLens, "url", served.url)
    monkeypatch.setattr(MovieLens, "mirror", f"{served.url}/mirror")
    monkeypatch.setattr(Amazon, "urls", dict.fromkeys(Amazon.urls, served.url))
    monkeypatch.setattr(downloads, "BACKOFF", 0)
    threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()
