"""A message board with sessions in memory, forms, a cached script, a strict policy and a socket."""

import base64
import hashlib
import os
import secrets
import sqlite3
import time
import urllib.request
from contextlib import closing
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

VERSION = Path("version.txt").read_text()
PAGE = """<!doctype html><title>Board</title><h1>{user} sees: {posts}</h1>
<p id="script"></p><p id="socket"></p><p id="api"></p>
<form method="post" action="/login"><input name="name" aria-label="Name"></form>
<form method="post" action="/post"><input name="body" aria-label="Post"></form>
<a href="/other">Other page</a><script src="/app.js"></script>"""
SCRIPT = f"""
const show = (id, text) => document.getElementById(id).textContent = text;
show("script", "script {VERSION}");
const socket = new WebSocket(location.origin.replace("http", "ws"));
socket.onmessage = (event) => show("socket", event.data);
socket.onerror = () => show("socket", "no socket");
fetch("{os.environ["PREVIEW_URL_API"]}/version", {{ credentials: "include" }})
  .then((response) => response.text()).then((text) => show("api", `api ${{text}}`));
"""
sessions = {}


def sql(statement, *values):
    with closing(sqlite3.connect("board.db")) as database, database:
        return [row[0] for row in database.execute(statement, values)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            return self.open_socket(key)
        if self.path == "/app.js":
            return self.answer(SCRIPT, {"Cache-Control": "max-age=86400, immutable"})
        if self.path == "/version":
            origin = {"Access-Control-Allow-Origin": os.environ["PREVIEW_URL"]}
            return self.answer(VERSION, origin | {"Access-Control-Allow-Credentials": "true"})
        if self.path.startswith("/fetch/"):
            try:
                return self.answer(urllib.request.urlopen(self.path[7:]).read().decode(), {})
            except OSError as error:
                return self.answer(f"unreachable: {error}", {})
        if self.path == "/confirm":
            sql("INSERT INTO posts VALUES ('confirmed')")
            return self.answer("", {"Location": "/"}, 303)
        cookies = SimpleCookie(self.headers["Cookie"])
        session, seen = cookies.get("session"), cookies.get("seen")
        user, posts = sessions.get(session and session.value, "Nobody"), sql("SELECT * FROM posts")
        policy = {"Content-Security-Policy": "default-src 'self'; connect-src *"}
        page = PAGE.format(user=user, posts=" ".join(posts) or "nothing")
        cookie = {} if seen and seen.value == VERSION else {"Set-Cookie": f"seen={VERSION}"}
        return self.answer(page, policy | cookie | {"Content-Type": "text/html"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        headers = {"Location": "/"}
        if self.path == "/login":
            sessions[id := secrets.token_hex()] = form["name"]
            headers["Set-Cookie"] = f"session={id}; HttpOnly; Max-Age=86400"
        else:
            sql("INSERT INTO posts VALUES (?)", form["body"])
            time.sleep(60 if form["body"] == "slow" else 0)
        self.answer("", headers, 303)

    def open_socket(self, key):
        digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        accept = {"Sec-WebSocket-Accept": base64.b64encode(digest).decode()}
        self.answer(None, accept | {"Connection": "Upgrade", "Upgrade": "websocket"}, 101)
        text = f"socket {VERSION}".encode()
        self.wfile.write(bytes([0x81, len(text)]) + text)
        self.close_connection = True
        self.rfile.read(1)

    def answer(self, text, headers, status=200):
        self.send_response(status)
        for name, value in (
            headers | ({} if text is None else {"Content-Length": len(text)})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((text or "").encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
