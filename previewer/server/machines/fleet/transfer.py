"""Copying from one node to another. Only what the other lacks is read, the image included."""

from contextlib import suppress

from previewer.common.errors import Damaged, Invalid, PreviewerError, Unavailable
from previewer.common.protocol import Export, Import, Keep
from previewer.server.machines.client import NodeClient
from previewer.server.model import new_id


def send_snapshot(source: NodeClient, id: str, target: NodeClient) -> None:
    _send(source, Keep(source=id, name=f"snapshots/{id}"), target)


def send_machine(source: NodeClient, id: str, target: NodeClient, id_there: str) -> None:
    """Copy a machine, which must not be running, to the target under the id `id_there`."""
    _send(source, Keep(source=id, name=f"machines/{id_there}", at_rest=True), target)


def _send(source: NodeClient, keep: Keep, target: NodeClient) -> None:
    hold = new_id()
    try:
        source.keep(hold, keep)
        has = target.inventory()
        images = [f"images/{each}" for each in source.hold(hold).images if each not in has.images]
        items = [*images, keep.name]
        archive = source.export(hold, Export(items=items, has=has, compress=True))
        target.receive(Import(items=items, compressed=True), archive)
    except Invalid as error:
        faults = source.hold(hold).faults
        if fault := faults.get(keep.name):
            message = f"{keep.name} cannot be copied from its node. {fault}"
            raise Damaged(message, "Mend its files there, or remove it.") from error
        reason = " ".join(faults.values()) or error.message
        raise Unavailable(
            f"A transfer between nodes failed. {reason}", "It will be tried again."
        ) from error
    finally:
        with suppress(PreviewerError):
            source.release(hold)
