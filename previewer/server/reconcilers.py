"""The workers and timers that keep previews, builders and the node as the database wants them.

They are installed like a feature, but the server is nothing without them.
"""

from datetime import timedelta
from functools import partial

from previewer.server.bases.worker import BaseWorker
from previewer.server.core import Core
from previewer.server.deploy.deployer import Deployer
from previewer.server.feature import (
    COLLECTION,
    MACHINE_SWEEP,
    SECOND_CHANCE,
    Feature,
    Timer,
    Worker,
)
from previewer.server.machines.connection import fleet_jobs
from previewer.server.previews.actions import ActionRunner
from previewer.server.previews.adoption import Adoption
from previewer.server.previews.commands import CommandRunner
from previewer.server.previews.deploys import DeployRunner
from previewer.server.previews.dump_wait import DumpWait
from previewer.server.previews.freezing import Freezing
from previewer.server.previews.lifecycle import Lifecycle
from previewer.server.previews.observer import Observer
from previewer.server.previews.outages import Outages
from previewer.server.previews.reconciler import Reconciler
from previewer.server.previews.shelving import Shelving
from previewer.server.previews.sweep import Sweep
from previewer.server.previews.teardown import Teardown
from previewer.server.previews.uptime import Uptime

MEMORY_WATCH = timedelta(seconds=2)
FLEET_WATCH = timedelta(seconds=3)
HEARTBEAT = timedelta(minutes=1)


def install(core: Core) -> Feature:
    queues = core.dispatcher
    uptime = Uptime(store=core.store, previews=core.previews, backend=core.backend)
    deployer = Deployer(
        limits=core.settings.limits,
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        boundary=core.boundary,
        firewall=core.firewall,
        memory=core.memory,
        guests=core.guests,
        mirrors=core.mirrors,
        logs=core.logs,
        deploy_inputs=core.deploy_inputs,
        spares=core.spares,
    )
    builder = BaseWorker(
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        slots=core.slots,
        bases=core.bases,
        logs=core.logs,
        deploy_inputs=core.deploy_inputs,
        stopping=core.stopping,
        deployer=deployer,
        queue=queues.builders,
        call_preview=queues.previews.add,
    )
    sweep = Sweep(
        deploy_inputs=core.deploy_inputs,
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        firewall=core.firewall,
        memory=core.memory,
        gates=core.gates,
        hooks=core.hooks,
        call_worker=queues.notify,
        call_firewall=core.firewall_queue.add,
    )
    return Feature(
        on_start=[core.default_branches.read_all, partial(_queue_everything, core)],
        workers=[
            Worker(queues.previews, _reconciler(core, deployer, uptime).reconcile),
            Worker(queues.builders, builder.reconcile),
            Worker(queues.leftovers, core.machines.remove_leftover),
            Worker(core.firewall_queue, core.firewall.apply),
        ],
        timers=[
            Timer(MACHINE_SWEEP, sweep.run),
            Timer(MACHINE_SWEEP, core.waiting.make_room),
            Timer(HEARTBEAT, uptime.watch),
            Timer(MEMORY_WATCH, sweep.watch_memory),
            Timer(SECOND_CHANCE, queues.previews.add_given_up),
            Timer(SECOND_CHANCE, queues.builders.add_given_up),
            Timer(COLLECTION, core.bases.collect),
            *(Timer(FLEET_WATCH, job) for job in fleet_jobs(core.backend, core.store, queues)),
        ],
    )


def _queue_everything(core: Core) -> None:
    for id in core.store.previews.ids(gone=False):
        core.dispatcher.previews.add(id)
    for id in core.store.builders.ids(gone=False):
        core.dispatcher.builders.add(id)


def _reconciler(core: Core, deployer: Deployer, uptime: Uptime) -> Reconciler:
    lifecycle = Lifecycle(
        settings=core.settings,
        store=core.store,
        previews=core.previews,
        backend=core.backend,
        machines=core.machines,
        processes=core.processes,
        gates=core.gates,
        memory=core.memory,
        firewall=core.firewall,
        stopping=core.stopping,
    )
    outages = Outages(
        settings=core.settings,
        store=core.store,
        previews=core.previews,
        backend=core.backend,
        machines=core.machines,
        gates=core.gates,
        memory=core.memory,
        waiting=core.waiting,
        lifecycle=lifecycle,
    )
    observer = Observer(
        settings=core.settings,
        store=core.store,
        previews=core.previews,
        gates=core.gates,
        memory=core.memory,
        firewall=core.firewall,
        boundary=core.boundary,
        deploy_inputs=core.deploy_inputs,
        waiting=core.waiting,
        uptime=uptime,
    )
    return Reconciler(
        store=core.store,
        backend=core.backend,
        machines=core.machines,
        bases=core.bases,
        dump_wait=DumpWait(previews=core.previews, deploy_inputs=core.deploy_inputs),
        stopping=core.stopping,
        observer=observer,
        actions=_actions(core, deployer, lifecycle, outages),
        outages=outages,
        lifecycle=lifecycle,
        revisit=core.dispatcher.previews.add_at,
    )


def _actions(
    core: Core, deployer: Deployer, lifecycle: Lifecycle, outages: Outages
) -> ActionRunner:
    return ActionRunner(
        previews=core.previews,
        backend=core.backend,
        machines=core.machines,
        gates=core.gates,
        firewall=core.firewall,
        waiting=core.waiting,
        deploy_inputs=core.deploy_inputs,
        lifecycle=lifecycle,
        outages=outages,
        deploys=DeployRunner(
            settings=core.settings,
            store=core.store,
            previews=core.previews,
            backend=core.backend,
            machines=core.machines,
            bases=core.bases,
            hooks=core.hooks,
            stopping=core.stopping,
            deployer=deployer,
            deploy_inputs=core.deploy_inputs,
            lifecycle=lifecycle,
        ),
        commands=CommandRunner(
            store=core.store,
            previews=core.previews,
            backend=core.backend,
            machines=core.machines,
            boundary=core.boundary,
            hooks=core.hooks,
            lifecycle=lifecycle,
        ),
        shelving=Shelving(
            store=core.store,
            previews=core.previews,
            machines=core.machines,
            gates=core.gates,
            lifecycle=lifecycle,
        ),
        teardown=Teardown(
            store=core.store,
            previews=core.previews,
            backend=core.backend,
            machines=core.machines,
            gates=core.gates,
            logs=core.logs,
        ),
        freezing=Freezing(
            limits=core.settings.limits,
            store=core.store,
            previews=core.previews,
            backend=core.backend,
            gates=core.gates,
            mirrors=core.mirrors,
            lifecycle=lifecycle,
        ),
        adoption=Adoption(
            store=core.store,
            previews=core.previews,
            machines=core.machines,
            guests=core.guests,
            deployer=deployer,
            lifecycle=lifecycle,
        ),
    )
