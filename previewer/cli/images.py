"""Commands for guest images."""

import typer

from previewer.cli.options import Config, need_root
from previewer.cli.output import say

app = typer.Typer()
image = typer.Typer(help="Guest images.", no_args_is_help=True)
app.add_typer(image, name="image")


@image.command()
def build(config: Config = None) -> None:
    """Build each guest image that is not cached. Needs root."""
    from previewer.config.settings import load_settings
    from previewer.node.images.builder import build
    from previewer.node.images.recipes import find_recipes

    settings = load_settings(config)
    need_root("Building an image")
    for name, recipe in find_recipes(settings.images).items():
        build(settings.cache_dir, say, recipe)
        typer.echo(f"The image {name} is ready in {settings.cache_dir}.", err=True)
