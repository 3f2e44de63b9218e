"""Reports on itself and its machine as JSON. Listens on loopback only."""

import json
import os
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VERSION = Path("version.txt").read_text()
STARTED = os.urandom(8).hex()
counter = 0


def sql(statement):
    return subprocess.check_output(["bash", "sql.sh", statement], text=True).splitlines()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/notes":
            return self.answer(sql("SELECT body FROM notes"))
        return self.answer(
            {
                "version": VERSION,
                "started": STARTED,
                "counter": counter,
                "time": time.time(),
                "kernel": os.uname().release,
                "hostname": os.uname().nodename,
                "boot": Path("/proc/sys/kernel/random/boot_id").read_text(),
                "host": self.headers["Host"],
                "env": dict(os.environ),
            }
        )

    def do_POST(self):
        global counter
        counter += 1
        self.answer(sql(f"INSERT INTO notes VALUES ('{self.path.removeprefix('/notes/')}')"))

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


print("listening as version", VERSION)
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
