"""The dates that the command line gives for a preview's expiry and for its data's deletion."""

from datetime import datetime, timedelta
from types import SimpleNamespace

from previewer.cli import previews
from previewer.cli.output import local_time, print_preview
from previewer.server.web.presenter import Presenter
from tests.service.previews.test_privacy import upload


def test_an_uploads_expiry_and_deletion_are_said_while_it_runs(world, monkeypatch, capsys):
    present = Presenter(world.settings, world.store, world.server.gates, world.server.link_paths)
    shown = present.preview(world.preview(upload(world)))
    expiry = shown["expires_at"]
    deletion = (datetime.fromisoformat(expiry) + timedelta(days=14)).isoformat()
    monkeypatch.setattr(previews, "connect", lambda: SimpleNamespace(get=lambda path: [shown]))
    for command in (lambda: print_preview(shown, False), previews.ls):
        command()
        printed = capsys.readouterr().out
        assert all(local_time(each)[:10] in printed for each in (expiry, deletion))
