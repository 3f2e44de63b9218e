"""A single-page shop whose service worker answers every page from its cache.

Its API is on a second host, and takes a token from localStorage. Its account page takes a cookie,
which only that page's path gets.
"""

import json
import os
import secrets
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

URL, API = os.environ["PREVIEW_URL"], os.environ["PREVIEW_URL_API"]
VALUES = {"api": API, "backwards": API[::-1], "version": Path("version.txt").read_text()}
FILES = {name: Path(name).read_text() for name in ("index.html", "app.js", "sw.js")}
names, carts = {}, {}


class Handler(BaseHTTPRequestHandler):
    def do_OPTIONS(self):
        self.answer("", {"Access-Control-Allow-Headers": "authorization, content-type"})

    def do_GET(self):
        if self.path == "/api/cart":
            return self.cart()
        if self.path.startswith("/magic/"):
            return self.answer("", self.session(self.path[7:]) | {"Location": "/account"}, 303)
        if self.path.startswith("/account"):
            cookie = SimpleCookie(self.headers["Cookie"]).get("account")
            name = names.get(cookie and cookie.value, "nobody")
            return self.answer(f"<h1>Account of {name}</h1>", {"Content-Type": "text/html"})
        file = self.path[1:] if self.path[1:] in FILES else "index.html"
        kind = "text/html" if file == "index.html" else "text/javascript"
        return self.answer(Template(FILES[file]).safe_substitute(VALUES), {"Content-Type": kind})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        if self.path == "/login":
            return self.answer("", self.session(dict(parse_qsl(body))["name"]))
        if self.path == "/api/login":
            names[token := secrets.token_hex()] = json.loads(body)["name"]
            return self.answer(json.dumps({"token": token}), {})
        carts.setdefault(self.name(), []).append(body)
        return self.cart()

    def name(self):
        return names.get((self.headers["Authorization"] or "").removeprefix("Bearer "), "nobody")

    def cart(self):
        self.answer(json.dumps({"name": self.name(), "items": carts.get(self.name(), [])}), {})

    def session(self, name):
        names[id := secrets.token_hex()] = name
        return {"Set-Cookie": f"account={id}; Path=/account; HttpOnly; SameSite=Strict"}

    def answer(self, text, headers, status=200):
        self.send_response(status)
        for name, value in (headers | {"Access-Control-Allow-Origin": URL}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
