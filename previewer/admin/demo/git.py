"""Bare repositories for the demo's commits, and git's own server for them."""

import os
import subprocess
import time
from collections.abc import Mapping
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import urlencode

from previewer.admin.demo.github_http import Request, Response

# Paths and their new content: text, bytes, a file to copy with its mode, or None to delete.
Files = Mapping[str, str | bytes | Path | None]

_TIMEOUT_SECONDS = 120


def files_in(folder: Path) -> Files:
    return {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and {".git", "__pycache__"}.isdisjoint(path.relative_to(folder).parts)
    }


class BareRepository:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main", "--template=")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return self._run(arguments, stdin, {}).decode().strip()

    def resolve(self, ref: str) -> str | None:
        return self.git("for-each-ref", "--format=%(objectname)", ref) or None

    def commit(self, ref: str, parent: str | None, files: Files, message: str) -> str:
        """Point the ref at a new commit, wherever it pointed before."""
        stream = f"commit {ref}\ncommitter Demo <demo@example.com> {int(time.time())} +0000\n"
        parts = [stream.encode(), _data(message), f"from {parent}\n".encode() if parent else b""]
        for path, content in files.items():
            if content is None:
                parts.append(f"D {path}\n".encode())
                continue
            mode = 755 if isinstance(content, Path) and content.stat().st_mode & 0o100 else 644
            parts += [f"M {mode} inline {path}\n".encode(), _data(content)]
        self.git("fast-import", "--quiet", "--force", stdin=b"".join(parts))
        return self.git("rev-parse", ref)

    def serve(self, request: Request, path: str) -> Response:
        """Answer one request of git's smart HTTP protocol, for `path` inside the repository."""
        cgi = {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "GIT_PROJECT_ROOT": str(self.path),
            "GIT_HTTP_EXPORT_ALL": "1",
        }
        head, _, content = self._run(["http-backend"], request.body, cgi).partition(b"\r\n\r\n")
        headers = dict(BytesHeaderParser().parsebytes(head).items())
        return Response(int(headers.pop("Status", "200").split()[0]), content, headers)

    def _run(
        self, arguments: list[str] | tuple[str, ...], stdin: bytes, env: Mapping[str, str]
    ) -> bytes:
        return subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **env},
            input=stdin,
            capture_output=True,
            # A refused fetch exits non-zero, and its output is still the answer.
            check=arguments[0] != "http-backend",
            timeout=_TIMEOUT_SECONDS,
        ).stdout


def _data(content: str | bytes | Path) -> bytes:
    if isinstance(content, Path):
        content = content.read_bytes()
    data = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(data), data)
