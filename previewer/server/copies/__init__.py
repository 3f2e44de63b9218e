"""Test copies: scratch machines with URLs of their own, for the length of a test run."""

import sys
from functools import partial

from previewer.server.copies import api
from previewer.server.copies.catalog import Copies
from previewer.server.copies.fresh import FreshData
from previewer.server.copies.guard import CopyGuard
from previewer.server.copies.names import CopyNames
from previewer.server.copies.relay import CopyRelay
from previewer.server.copies.service import CopyService
from previewer.server.copies.snapshots import Snapshots
from previewer.server.copies.stray_requests import stop_stray_request
from previewer.server.copies.worker import CopyWorker
from previewer.server.core import Core
from previewer.server.feature import Feature, Worker
from previewer.server.runloop.queue import WorkQueue


def install(core: Core) -> Feature:
    store, gateway = core.store, core.gateway
    queue = WorkQueue("copy", core.loop, workers=sys.maxsize)
    copies = Copies(machines=core.machines, call_worker=queue.add)
    names = CopyNames(
        settings=core.settings,
        store=store,
        sessions=core.identities.preview_sessions,
        copies=copies,
    )
    snapshots = Snapshots(store=store, previews=core.previews, backend=core.backend, copies=copies)
    service = CopyService(
        store=store, previews=core.previews, copies=copies, names=names, snapshots=snapshots
    )
    fresh = FreshData(
        settings=core.settings,
        deploys=core.scratch_deploys,
        deploy_inputs=core.deploy_inputs,
    )
    worker = CopyWorker(
        store=store,
        backend=core.backend,
        machines=core.machines,
        gates=core.gates,
        memory=core.memory,
        deploy_inputs=core.deploy_inputs,
        stopping=core.stopping,
        copies=copies,
        snapshots=snapshots,
        fresh=fresh,
        revisit=queue.add_at,
    )
    guard = CopyGuard(
        store=store,
        hosts=gateway.hosts,
        guard=gateway.guard,
        handovers=gateway.handovers,
        identities=core.identities,
        copies=copies,
    )
    relay = CopyRelay(gates=core.gates, forwarder=gateway.forwarder, guard=guard)
    core.hooks.commands["test"] = snapshots.capture_preview
    core.hooks.preview_changed.add(copies.recheck)
    core.hooks.certificate_checks.append(names.may_have_certificate)
    # A copy's host has the form of a view's, so these come before those of views.
    gateway.hooks.view_guards.insert(0, guard.check)
    gateway.hooks.interceptors[:0] = [
        relay.intercept,
        partial(stop_stray_request, gateway.hosts, copies),
    ]
    return Feature(
        on_start=[snapshots.release_all],
        workers=[Worker(queue, worker.reconcile)],
        api=api.routes,
        parts={Copies: copies, CopyService: service},
    )
