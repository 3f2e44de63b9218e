"""Which cgroup each machine has.

A running machine can get another id, and a cgroup of v2 cannot be renamed. So each start gets a
cgroup with a new name, which is kept in the machine's folder for the next node.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from previewer.node.sandbox.cgroups import Cgroup

# It is not synced, as it means something only until the host restarts.
NAME_FILE = "cgroup"


class MachineCgroups:
    def __init__(self, parent: Cgroup, machines: Path) -> None:
        self._parent = parent
        self._machines = machines
        existing = parent.children()
        self._names = {
            folder.name: name
            for folder in machines.glob("*")
            # Release 0.2 named a cgroup by its machine's id.
            for name in (folder.name, _name_in(folder))
            if name in existing
        }

    def __contains__(self, id: str) -> bool:
        return id in self._names

    def __getitem__(self, id: str) -> Cgroup:
        return self._parent.child(self._names.get(id, id))

    def renew(self, id: str) -> Cgroup:
        """Return a new cgroup for a machine whose last one has been destroyed."""
        name = f"{id}_{secrets.token_hex(4)}"
        (self._machines / id / NAME_FILE).write_text(name)
        self._names[id] = name
        return self[id]

    def hand_over(self, source: str, id: str) -> None:
        """Give one machine's cgroup to the id that has got its folder."""
        self._names[id] = self._names.pop(source)

    async def destroy(self, id: str) -> None:
        await self[id].destroy()
        self._names.pop(id, None)

    def strays(self) -> list[Cgroup]:
        """Return the cgroups whose machines' folders were removed or replaced."""
        names = self._parent.children() - set(self._names.values())
        return [self._parent.child(name) for name in names]


def _name_in(folder: Path) -> str:
    with suppress(OSError, UnicodeError):
        return (folder / NAME_FILE).read_text()
    return ""
