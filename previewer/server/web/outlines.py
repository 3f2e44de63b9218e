"""What the API shows of a private preview to a reader who may not open it. Pure.

An outline has what the pull request's comment says too, and nothing that a guest has written.
"""

from previewer.server.web.presenter import CommandJson, DeployJson, MergeJson, PreviewJson

WITHHELD = "The details are private. A collaborator can read them with `previewer logs`."


def outline_of_preview(view: PreviewJson) -> PreviewJson:
    return {
        **view,
        "blocked": (),
        "error": withheld(view["error"]),
        "notice": None,
        "merge": view["merge"] and outline_of_merge(view["merge"]),
        "deploy": view["deploy"] and outline_of_deploy(view["deploy"]),
    }


def outline_of_deploy(view: DeployJson) -> DeployJson:
    # An upload's migrations are on no code host.
    return {**view, "error": withheld(view["error"]), "risks": [], "rewind": None}


def outline_of_merge(view: MergeJson) -> MergeJson:
    note = "The details are private. A collaborator can read them with `previewer show`."
    return {**view, "error": view["error"] and note}


def outline_of_command(view: CommandJson) -> CommandJson:
    return {**view, "error": withheld(view["error"])}


def withheld(error: str | None) -> str | None:
    """Replace an error's text with a note that the details are private."""
    return error and f"It failed. {WITHHELD}"
