"""Serving the bucket of the service `s3` on the app's own host as if it had a host of its own."""

import re

from aiohttp import web

from previewer.common.config.services import BUCKET_PATH
from previewer.common.proxy.editing import Answer, Editor
from previewer.common.proxy.exchange import target_of
from previewer.server.gateway.visit import Visit

# A browser runs no script in these, and Chromium shows no PDF in a sandbox.
_PASSIVE_TYPE = re.compile(r"(application/pdf|(audio|video)/[\w.-]+)\s*(;[^,]*)?")


class _FromBucket(Editor):
    def __init__(self, request: web.BaseRequest) -> None:
        self._origin = request.headers.get("Origin")
        self._asked_headers = request.headers.get("Access-Control-Request-Headers", "")
        self._is_post = request.method == "POST"

    def target(self, target: str) -> str:
        # Garage answers a form with this path and the key, and puts no slash between them.
        return f"{target}/" if self._is_post and target == BUCKET_PATH else target

    def response(self, answer: Answer) -> None:
        # An uploaded page must not act with the app's origin, and with its visitor's logins.
        answer.replace_header("X-Content-Type-Options", "nosniff")
        if not _PASSIVE_TYPE.fullmatch(answer.header("content-type")):
            answer.fields.append(("Content-Security-Policy", "sandbox"))
        # A page on another of a private preview's hosts has to send its cookie, and a browser then
        # refuses "*". The guard has already turned away the pages of other sites.
        if self._origin and answer.header("access-control-allow-origin") == "*":
            answer.replace_header("Access-Control-Allow-Origin", self._origin)
            answer.replace_header("Access-Control-Allow-Credentials", "true")
            answer.replace_header("Access-Control-Allow-Headers", self._asked_headers)
            answer.fields.append(("Vary", "Origin"))


def serve_bucket(visit: Visit) -> Editor | None:
    """Return the editor for the bucket's answers, if the request is for the bucket."""
    path = target_of(visit.request).partition("?")[0]
    if not f"{path}/".startswith(f"{BUCKET_PATH}/"):
        return None
    # A deploy may add the service while this request waits, so the release is not asked.
    return _FromBucket(visit.request)
