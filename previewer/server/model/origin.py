"""An origin names the git mirror that holds a preview's commits, and so its bases.

`github-ID` is a repository's own, `upload-ID-LOGIN` holds one person's uploads of that repository,
and `upload-PROJECT` holds the admin's uploads of a project that is no served repository's.
A limited token's uploads are apart from its maker's, under the same name with `+TOKEN_ID`.

A token needs its own mirror, since a pack can name any object of a mirror as a tree, a parent or a
delta's base.
"""

# Databases and mirrors have this prefix, whichever the code host is.
REPOSITORY_ORIGIN = "github-"
UPLOAD_ORIGIN = "upload-"
# These two origins hold nobody's commits.
EMPTY_ORIGIN = "empty"
ORPHAN_ORIGIN = "orphan"
# No code host's login begins with an underscore.
ADMIN_UPLOADER = "_admin"


def upload_origin(repository_id: str, uploader: str) -> str:
    return f"{UPLOAD_ORIGIN}{repository_id}-{uploader.lower()}"


def token_origin(origin: str, token_id: str) -> str:
    return f"{origin}+{token_id}"


def makers_origin(origin: str) -> str:
    """Return the origin of a token's maker's uploads. Any other origin is returned as it is."""
    return origin.partition("+")[0]


def uploader_of(origin: str) -> str | None:
    """Return the uploader in lower case, or None unless the origin is a repository's uploads."""
    parts = makers_origin(origin).split("-", 2)
    return parts[2] if origin.startswith(UPLOAD_ORIGIN) and len(parts) == 3 else None


def repository_id_of(origin: str) -> str | None:
    if origin.startswith(REPOSITORY_ORIGIN):
        return origin.removeprefix(REPOSITORY_ORIGIN)
    return origin.split("-")[1] if uploader_of(origin) else None


def source_of(origin: str) -> str:
    """Return the origin whose default branch and secrets apply to this one."""
    repository_id = repository_id_of(origin)
    return REPOSITORY_ORIGIN + repository_id if repository_id else makers_origin(origin)
