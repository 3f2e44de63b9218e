"""A single-page app and its API. It believes every origin, so only the gateway protects it."""

import base64
import hashlib
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = f"""<!doctype html><button>Vote</button> <output></output><script>
const call = async (method) => {{
  const options = {{ method, credentials: "include", headers: {{ "X-App": "1" }} }};
  const response = await fetch("{os.environ["PREVIEW_URL_API"]}/votes", options);
  document.querySelector("output").value = await response.text();
}};
document.querySelector("button").onclick = () => call("POST");
call("GET");
</script>"""
votes = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
            upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
            return self.answer(
                101, "", upgrade | {"Sec-WebSocket-Accept": base64.b64encode(digest).decode()}
            )
        text = {"/votes": f"{votes} votes", "/headers": str(self.headers)}.get(self.path, PAGE)
        cors = {
            "Access-Control-Allow-Origin": self.headers["Origin"],
            "Access-Control-Allow-Credentials": "true",
        }
        return self.answer(
            200, text, cors | {"Content-Type": "text/html", "Content-Length": len(text)}
        )

    def do_POST(self):
        global votes
        votes += 1
        self.do_GET()

    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
