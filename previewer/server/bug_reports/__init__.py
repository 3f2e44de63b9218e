"""Reviewers' bug reports, each with their screen and a checkpoint of the machine behind it."""

from functools import partial

from previewer.server.bug_reports import api, page
from previewer.server.bug_reports.capture import PATH, Capture
from previewer.server.bug_reports.opt_in_bar import add_bar, switch_bar
from previewer.server.bug_reports.posts import BugReportPosts
from previewer.server.bug_reports.screen import Screens
from previewer.server.bug_reports.service import BugReports
from previewer.server.core import Core
from previewer.server.feature import COLLECTION, Feature, Timer, Worker
from previewer.server.runloop.queue import WorkQueue


def install(core: Core) -> Feature:
    screens = Screens(core.vault)
    reports = BugReports(store=core.store, vault=core.vault, previews=core.previews)
    _join_gateway(core, screens)
    workers, timers = [], [Timer(COLLECTION, reports.drop_unused_sessions)]
    if core.forge:
        posts = BugReportPosts(settings=core.settings, store=core.store, forge=core.forge)
        queue = WorkQueue("bug_report", core.loop, workers=2)
        core.hooks.pull_request_changed.add(queue.add)
        workers.append(Worker(queue, posts.sync))
        timers.append(Timer(core.settings.sweep_interval, partial(posts.find_unposted, queue.add)))
    return Feature(
        workers=workers,
        timers=timers,
        api=api.routes,
        open_pages=page.open_routes,
        parts={BugReports: reports, Screens: screens},
    )


def _join_gateway(core: Core, screens: Screens) -> None:
    hooks = core.gateway.hooks
    capture = Capture(
        settings=core.settings, store=core.store, guard=core.gateway.guard, screens=screens
    )
    hooks.overview.append(capture.overview)
    hooks.pages += [capture.find, switch_bar]
    hooks.forms[PATH] = capture.finish
    hooks.interceptors.append(capture.intercept)
    hooks.editors.append(add_bar)
