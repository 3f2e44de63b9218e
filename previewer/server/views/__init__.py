"""Views: checkpoints, the default branch and a deploy's last commit, each in a scratch machine."""

import sys
from functools import partial

from previewer.server.core import Core
from previewer.server.feature import Feature, Worker
from previewer.server.runloop.queue import WorkQueue
from previewer.server.views import api
from previewer.server.views.base import BaseViews
from previewer.server.views.catalog import Views
from previewer.server.views.during_deploy import DeployViews
from previewer.server.views.ended import EndedViews
from previewer.server.views.entrance import Entrance
from previewer.server.views.guard import ViewGuard
from previewer.server.views.leases import Leases
from previewer.server.views.relay import ViewRelay
from previewer.server.views.reserved_pages import ViewPages
from previewer.server.views.rights import Rights
from previewer.server.views.stray_requests import stop_stray_request
from previewer.server.views.worker import ViewWorker


def install(core: Core) -> Feature:
    queue = WorkQueue("view", core.loop, workers=sys.maxsize)
    views = Views(
        settings=core.settings,
        store=core.store,
        gates=core.gates,
        machines=core.machines,
        call_worker=queue.add,
    )
    base_views = BaseViews(
        limits=core.settings.limits,
        store=core.store,
        previews=core.previews,
        backend=core.backend,
        machines=core.machines,
        deploys=core.scratch_deploys,
        deploy_inputs=core.deploy_inputs,
    )
    worker = ViewWorker(
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        gates=core.gates,
        memory=core.memory,
        stopping=core.stopping,
        views=views,
        base_views=base_views,
        revisit=queue.add_at,
    )
    core.hooks.preview_changed.add(views.recheck)
    _join_gateway(core, views)
    return Feature(
        workers=[Worker(queue, worker.reconcile)],
        api=api.routes,
        parts={Views: views},
    )


def _join_gateway(core: Core, views: Views) -> None:
    store, gateway, hooks = core.store, core.gateway, core.gateway.hooks
    leases = Leases(
        settings=core.settings, store=store, sessions=core.identities.preview_sessions, views=views
    )
    rights = Rights(store=store, identities=core.identities)
    entrance = Entrance(
        settings=core.settings,
        store=store,
        vault=core.vault,
        views=views,
        leases=leases,
        handovers=gateway.handovers,
    )
    ended = EndedViews(
        settings=core.settings,
        store=store,
        guard=gateway.guard,
        views=views,
        rights=rights,
        entrance=entrance,
    )
    guard = ViewGuard(
        settings=core.settings,
        store=store,
        hosts=gateway.hosts,
        guard=gateway.guard,
        views=views,
        leases=leases,
        rights=rights,
        ended=ended,
    )
    relay = ViewRelay(
        store=store,
        gates=core.gates,
        forwarder=gateway.forwarder,
        guard=gateway.guard,
        views=views,
        rights=rights,
    )
    pages = ViewPages(
        store=store,
        guard=gateway.guard,
        notices=gateway.notices,
        views=views,
        rights=rights,
        entrance=entrance,
    )
    deploy_views = DeployViews(
        store=store, gates=core.gates, guard=gateway.guard, views=views, relay=relay
    )
    core.hooks.certificate_checks.append(leases.may_have_certificate)
    hooks.view_guards.append(guard.check)
    hooks.interceptors += [
        relay.intercept,
        partial(stop_stray_request, gateway.hosts, leases),
        deploy_views.intercept,
    ]
    hooks.pages.append(pages.find)
    hooks.overview.append(pages.overview)
