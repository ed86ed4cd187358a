"""Serves JSON on loopback, one request at a time, and prints its port."""

import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

# Takes the method and the path's segments, and the body laid over the query.
# A ValueError is the caller's mistake.
Answer = Callable[[list[str], dict[str, Any]], object]


def serve(answer: Answer) -> None:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked = dict(parse_qsl(url.query)) | json.loads(body or "{}")
            route = [self.command, *url.path.strip("/").split("/")]
            try:
                status, reply = 200, answer(route, asked)
            except ValueError as error:
                status = 404 if "not found" in str(error) else 400
                reply = {"detail": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PUT = do_DELETE = respond

    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
