"""Commands for guest images."""

from typing import Annotated

import typer

from previewer.cli.options import Config, need_root
from previewer.cli.output import say
from previewer.common.errors import Invalid
from previewer.common.guest import BROWSER_IMAGE

app = typer.Typer()
image = typer.Typer(help="Build the guest images.", no_args_is_help=True)
app.add_typer(image, name="image")


@image.command()
def build(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="By default, all but the browser's."),
    ] = None,
    config: Config = None,
) -> None:
    """Build each guest image that is not cached. Needs root."""
    from previewer.common.config.settings import load_settings
    from previewer.node.images.builder import build
    from previewer.node.images.recipes import find_recipes

    settings = load_settings(config)
    need_root("Building an image")
    recipes = find_recipes(settings.images, settings.mirrors)
    if unknown := [name for name in names or () if name not in recipes]:
        raise Invalid(f"There is no image called {unknown[0]!r}.", f"Name {' or '.join(recipes)}.")
    for name in names or [each for each in recipes if each != BROWSER_IMAGE]:
        build(settings.cache_dir, say, recipes[name])
        say(f"The image {name} is ready in {settings.cache_dir}.")
