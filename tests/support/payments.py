"""A stand-in for an API that takes a key. It notes each request that it hears."""

import base64
import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler


def payments(heard, keys):
    proceed = threading.Semaphore(0)

    class Payments(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def do_GET(self):
            given = self.headers["Authorization"] or self.headers["X-Api-Key"] or ""
            if given.startswith("Basic "):
                given = base64.b64decode(given[6:]).decode()
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            heard.append((self.headers["Host"], f"{self.path} {self.headers} {given} {body}"))
            if self.path.startswith("/careless/"):
                return self.be_careless(self.path.removeprefix("/careless/"), given, body)
            if not any(key in given for key in keys):
                return self.answer(401, "who?", {"WWW-Authenticate": 'Basic realm="api"'})
            if self.path == "/moved":
                return self.answer(307, "", {"Location": "https://tenant.test/"})
            if self.path == "/v1/balance":
                return self.answer(200, '{"status": "paid"}', {})
            if self.path == "/echo":
                return self.answer(200, f"{self.headers} {given}", {"X-Echo": given})
            time.sleep(0.02 if self.path == "/slow" else 0)
            refs = f"{'a' * 40}\trefs/heads/paid\n"
            return self.answer(200, refs if "/info/refs" in self.path else "paid", {})

        do_POST = do_GET

        def be_careless(self, how, given, body):
            """Return the caller's text or its key, in each way that could give the key away."""
            if how == "reflect":
                return self.stream([body, "."], lambda: None)
            if how == "events":
                events = [f"data: {each}\n\n" for each in range(3)]
                return self.stream(events, lambda: proceed.acquire(timeout=60))
            if how == "next":
                proceed.release()
            if how == "gzip":
                packed = gzip.compress(given.encode()).decode("latin-1")
                return self.answer(200, packed, {"Content-Encoding": "gzip"})
            if extent := self.headers["Range"]:
                first, last = map(int, extent.removeprefix("bytes=").split("-"))
                part = {"Content-Range": f"bytes {first}-{last}/{len(given)}"}
                return self.answer(206, given[first : last + 1], part)
            texts = {"cut": given[:44], "json": json.dumps(given).replace("/", "\\/")}
            return self.answer(200, texts.get(how, given), {})

        def stream(self, pieces, wait):
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for piece in pieces:
                self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())
                self.wfile.flush()
                if wait() is False:
                    raise ConnectionError("The client never had the last piece.")
            self.wfile.write(b"0\r\n\r\n")

        def answer(self, status, text, headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(text)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode("latin-1"))

        def log_message(self, *_):
            pass

    return Payments
