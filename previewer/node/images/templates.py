"""Templates: snapshots of each image, booted once in each shape, from which machines are cloned.

A template serves every trust class, so its clones share none of its pages of memory.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from previewer.common.errors import Damaged, Invalid
from previewer.common.protocol import Shape, Snapshot, TemplateEvent
from previewer.common.runtimes import RuntimeName
from previewer.node.images import builder
from previewer.node.images.recipes import Recipe
from previewer.node.locks import Locks
from previewer.node.machines import Machines
from previewer.node.runtimes import Runtime
from previewer.node.runtimes.registry import Registry
from previewer.node.storage.files import digest, unused
from previewer.node.storage.images import Images
from previewer.node.storage.pool import Pool
from previewer.node.storage.snapshots import Snapshots
from previewer.node.tasks import in_daemon_thread

PREFIX = "template-"
HEARTBEAT_SECONDS = 1


@dataclass
class _Job:
    task: asyncio.Task[Snapshot] = field(init=False)
    lines: list[str] = field(default_factory=list)  # appended to from the image's thread


class Templates:
    def __init__(
        self,
        pool: Pool,
        snapshots: Snapshots,
        machines: Machines,
        runtimes: Registry,
        cache_dir: Path,
        recipes: Mapping[str, Recipe],
    ) -> None:
        self._pool = pool
        self._images = Images(pool)
        self._snapshots = snapshots
        self._machines = machines
        self._runtimes = runtimes
        self._cache_dir = cache_dir
        # The recipes are read once, so a template stays current for as long as this node runs.
        self._recipes = recipes
        self._importing = Locks()
        self._jobs: dict[str, _Job] = {}

    async def collect(self) -> None:
        """Remove outdated and unused templates, and the images that nothing needs."""
        runtimes = (self._runtimes.default, *self._runtimes.on_request)
        for snapshot in self._snapshots.all():
            if snapshot.template and (
                snapshot.shape.image not in self._recipes
                or snapshot.id not in (self._id(snapshot.shape, each) for each in runtimes)
                or unused(self._pool.snapshots / snapshot.id)
            ):
                await self._snapshots.remove(snapshot.id)
        await asyncio.to_thread(self._images.collect, {each.id for each in self._recipes.values()})
        await asyncio.to_thread(builder.collect, self._cache_dir, self._recipes.values())

    async def follow(
        self, shape: Shape, wanted: RuntimeName | None
    ) -> AsyncIterator[TemplateEvent]:
        """Yield progress, and then the shape's template. The work goes on if the caller leaves."""
        if shape.image not in self._recipes:
            raise Invalid(
                f"There is no image called {shape.image!r}.",
                f"This server has {', '.join(self._recipes)}. Its operator can add to [images].",
            )
        runtime = self._runtimes.for_new(wanted)
        id = self._id(shape, runtime)
        try:
            snapshot = self._snapshots.find(id)
        except Damaged:
            await self._snapshots.remove(id)
            snapshot = None
        if snapshot is None:
            job = self._jobs.get(id) or self._begin(id, shape, runtime)
            told = 0
            while not job.task.done():
                await asyncio.wait([job.task], timeout=HEARTBEAT_SECONDS)
                news = job.lines[told:]
                told += len(news)
                for line in news or [""]:
                    yield TemplateEvent(progress=line)
            snapshot = job.task.result()
        os.utime(self._pool.snapshots / id)
        yield TemplateEvent(snapshot=snapshot)

    def _id(self, shape: Shape, runtime: Runtime) -> str:
        recipe = self._recipes[shape.image]
        return PREFIX + digest(recipe.id, runtime.compatibility, shape.model_dump())

    def _begin(self, id: str, shape: Shape, runtime: Runtime) -> _Job:
        job = self._jobs[id] = _Job()
        job.task = asyncio.create_task(self._make(id, shape, runtime, job.lines.append))
        job.task.add_done_callback(lambda _: self._jobs.pop(id))
        return job

    async def _make(
        self, id: str, shape: Shape, runtime: Runtime, on_progress: builder.Progress
    ) -> Snapshot:
        self._pool.require_room()
        recipe = self._recipes[shape.image]
        async with self._importing[recipe.id]:
            if not (image := self._images.find(recipe.id)):
                built = await in_daemon_thread(
                    lambda: builder.build(self._cache_dir, on_progress, recipe)
                )
                image = await asyncio.to_thread(self._images.add, recipe.id, built)
        on_progress(f"Booting the guest image with {runtime.name}, once for this size")
        return await self._machines.make_template(id, image, shape, runtime)
