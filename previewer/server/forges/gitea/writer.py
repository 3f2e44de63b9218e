"""What previewer writes to Gitea: comments, reactions and commits' statuses."""

import re
from collections.abc import Mapping

from previewer.common.errors import Unauthorized
from previewer.server.forges.fields import Identified
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.gitea.reader import GiteaReader
from previewer.server.forges.writer import Reaction, Writer
from previewer.server.model import Repository


class GiteaWriter(Writer):
    def __init__(
        self,
        api: Api,
        gitea: GiteaReader,
        hidden_links: re.Pattern[str] | None,
        repository: Repository,
    ) -> None:
        super().__init__(gitea, hidden_links, repository)
        self._api = api
        self._gitea = gitea

    def react(self, comment_id: int, reaction: Reaction) -> None:
        url = self._url(f"/issues/comments/{comment_id}/reactions")
        try:
            self._api.write("POST", url, object, {"content": reaction})
        except Unauthorized as error:
            # A site chooses its reactions. A missing one must not hold up the reply.
            if "not an allowed reaction" not in error.message:
                raise

    def _post_comment(self, number: int, body: str) -> int:
        url = self._url(f"/issues/{number}/comments")
        return self._api.write("POST", url, Identified, {"body": body}).id

    def _patch_comment(self, id: int, body: str) -> None:
        self._api.write("PATCH", self._url(f"/issues/comments/{id}"), Identified, {"body": body})

    def _post_status(self, sha: str, status: Mapping[str, object]) -> None:
        self._api.write("POST", self._url(f"/statuses/{sha}"), Identified, status)

    def _url(self, path: str) -> str:
        return self._gitea.locate(self._repository).path + path
