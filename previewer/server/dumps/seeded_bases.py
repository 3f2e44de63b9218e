"""Having the bases of a masked dump's repositories follow it."""

from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.server.bases.catalog import Bases
from previewer.server.machines.claims import discard_step_snapshots
from previewer.server.model import Builder
from previewer.server.store import Store
from previewer.server.store.masked_dumps import MaskedDump


@dataclass(frozen=True, kw_only=True)
class SeededBases:
    settings: Settings
    store: Store
    bases: Bases

    def drop(self, dump: MaskedDump) -> None:
        """Delete the bases and step snapshots that may hold what the present rules hide."""
        for builder in self._builders(dump):
            self.bases.drop_seeded(builder.origin)
            discard_step_snapshots(self.store, builder.id, "the dump's mask file has changed")

    def rebuild(self, dump: MaskedDump) -> None:
        for builder in self._builders(dump):
            self.bases.rebuild(builder)

    def _builders(self, dump: MaskedDump) -> list[Builder]:
        def uses_it(builder: Builder) -> bool:
            repository = self.store.repository_of(builder.origin)
            named = repository and self.settings.dump_for(repository.full_name)
            return bool(named and (named.file, named.mask) == (dump.source, dump.mask))

        return list(filter(uses_it, self.store.builders.all(isolated=False, removed_at=None)))
