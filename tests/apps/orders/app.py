"""An order book whose pages are full of what a review must not take for a change: clocks, tokens,
random text, its own host name and commit, animations, a late font and a late script.
"""

import json
import os
import random
import secrets
import sqlite3
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STARTED = time.strftime("%H:%M:%S")
BALL = """<canvas id=c width=300 height=40></canvas><script>(function draw(t) {
const g = c.getContext("2d"); g.clearRect(0, 0, 300, 40); g.fillRect(t / 3 % 280, 10, 20, 20);
requestAnimationFrame(draw); })(0)</script>"""
PAGE = """<!doctype html><title>{title}</title><link rel=stylesheet href=/style.css>
<nav><a href=/>Home</a> <a href=/about#team>About</a> <a href=/orders>Orders</a>
<a href=/logout>Leave</a> <a href=/orders/1/delete>Drop</a></nav><h1>{title}</h1>{body}
<footer>{host} runs {sha} since {started}. Rendered in {ms} ms</footer>"""


def sql(statement, *values):
    with sqlite3.connect("data.db") as database:
        return database.execute(statement, values).fetchall()


def home():
    words = " ".join(random.choices(["red", "green", "blue", "tall", "round", "old"], k=12))
    return f"""<p>Welcome to the order book. It is {time.time():.0f} now.</p>
<div class=spinner></div>
<p>Your code is {secrets.token_urlsafe(24)}</p><p>Free delivery on Mondays.</p>{BALL}
<p>{" ".join(secrets.token_hex(2) + each for each in words.split())}</p>"""


def orders():
    rows = sql("SELECT id, item, made FROM orders")
    links = (
        f"<li><a href=/orders/{id}>{item}</a>, {time.time() - made:.0f} seconds ago"
        for id, item, made in rows
    )
    return f"<ul>{''.join(links)}</ul>"


def order(id):
    return f"<p>One {sql('SELECT item FROM orders WHERE id = ?', id)[0][0]}.</p>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            self.route(self.path)
        except Exception as error:
            self.answer(repr(error), 500)

    def route(self, path):
        session = self.headers.get("Cookie", "").removeprefix("session=")
        if path in ("/style.css", "/app.js"):
            self.answer(Path(path[1:]).read_text(), kind=f"text/{path.rpartition('.')[2]}")
        elif path == "/late-font":
            time.sleep(random.random() / 2)
            self.answer("")
        elif path == "/api/me":
            known = sql("SELECT 1 FROM sessions WHERE id = ?", self.headers["Authorization"])
            self.answer('{"name": "Admin"}', 200 if known else 401)
        elif path == "/":
            self.page("Home", home())
        elif path == "/about":
            self.page("About", "<p>We are open from 9:00 on weekdays.</p>")
        elif path == "/app":
            self.page("App", "<p id=me></p><p id=tick>Tick 0</p><script src=/app.js></script>")
        elif path == "/login":
            self.page("Log in", f"<input value={secrets.token_hex(16)}>")
        elif not path.startswith(("/orders", "/logout")):
            self.answer("No such page", 404)
        elif not sql("SELECT 1 FROM sessions WHERE id = ?", session):
            self.answer("", 302, Location="/login")
        elif path.endswith(("/logout", "/delete")):
            sql("DELETE FROM sessions")
            self.answer("Done")
        else:
            self.page("Orders", orders() if path == "/orders" else order(path.split("/")[2]))

    def page(self, title, body):
        facts = {"host": self.headers["Host"], "sha": os.environ["PREVIEW_SHA"][:8]}
        ms = random.randint(1, 3)
        self.answer(PAGE.format(title=title, body=body, started=STARTED, ms=ms, **facts))

    def answer(self, text, status=200, kind="text/html", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


if sys.argv[1:] == ["seed"]:
    for _ in range(8):
        sql("INSERT INTO orders VALUES (NULL, ?, ?)", f"item {random.randrange(999)}", time.time())
elif sys.argv[1:] == ["log-in"]:
    sql("INSERT INTO sessions VALUES (?, ?)", id := secrets.token_hex(16), time.time())
    print(json.dumps({"cookies": {"session": id}, "storage": {"token": id}}))
else:
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
