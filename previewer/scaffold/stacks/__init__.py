"""The kinds of project that `init` knows. Each is one file, with a function `inspect`."""

from collections.abc import Callable

from previewer.scaffold.app import App
from previewer.scaffold.folder import Folder
from previewer.scaffold.stacks import (
    compose,
    dockerfile,
    go,
    java,
    javascript,
    php,
    python,
    ruby,
    static,
)

# It gives None for a folder that is not of its kind.
Stack = Callable[[Folder], App | None]

# Among equal ranks the first wins. JavaScript is late, as it often only builds another's assets.
STACKS: dict[str, Stack] = {
    "ruby": ruby.inspect,
    "php": php.inspect,
    "python": python.inspect,
    "go": go.inspect,
    "java": java.inspect,
    "compose": compose.inspect,
    "dockerfile": dockerfile.inspect,
    "static": static.inspect,
    "javascript": javascript.inspect,
}
