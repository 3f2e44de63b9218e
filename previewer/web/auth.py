"""Who may use the API: whoever holds the admin token."""

import hmac
import os
import secrets
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from previewer.errors import Unauthorized


def admin_token(path: Path) -> str:
    """The token in the file, which is made on first use."""
    if not path.exists() or not path.read_text().strip():
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{secrets.token_urlsafe(32)}\n")
    return path.read_text().strip()


def require_token(token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        if scheme.lower() != "bearer" or not matches:
            raise Unauthorized(
                "The token is missing or wrong.",
                "Set PREVIEWER_TOKEN to what the file admin-token in the server's state_dir holds.",
            )
        return await handler(request)

    return check
