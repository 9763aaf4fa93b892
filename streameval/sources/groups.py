"""Sources that share a reader, each with its own `fields` and its own rows, by `where`.

The positions do not depend on those two settings, so a change applies only to new rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace as changed
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from streameval.config import Config, Fields
from streameval.config.settings import SourceSettings
from streameval.errors import shown
from streameval.events.table import Table
from streameval.events.validate import Decoded
from streameval.monitor.engine import Engine
from streameval.results import Note
from streameval.sketch.arrays import Mask
from streameval.stats.labels import label_text

S = TypeVar("S", bound=SourceSettings)


class SourceGroup(Generic[S]):
    """A row belongs to the first source that matches it, and is skipped if none does."""

    def __init__(self, sources: Sequence[S]) -> None:
        self.first, self._sources = sources[0], sources
        self._reading: tuple[Config, Config] | None = None

    def reading(self, config: Config) -> Config:
        """What a reader goes by: the first source's fields, and the others' as further text."""
        if not (self._reading and self._reading[0] is config):
            fields, *others = self.fields(config)
            names = [name for source in self._sources for name in source.where]
            names += (name for other in others for name in other.names)
            segments = tuple(dict.fromkeys([*config.segment_fields, *names]))
            self._reading = config, replace(config, fields=fields).with_settings(segments=segments)
        return self._reading[1]

    def fields(self, config: Config) -> list[Fields]:
        return [_fields(source, config) for source in self._sources]

    def decode(
        self,
        engine: Engine,
        tables: Iterable[Table],
        sift: Callable[[Table, Config], Table] | None = None,
    ) -> Decoded:
        """`sift` may skip further rows of each source."""
        decoded = Decoded()
        for source, table in (part for whole in tables for part in self._parts(whole)):
            fields = _fields(source, engine.config)
            rows = sift(table, replace(engine.config, fields=fields)) if sift else table
            decoded.add(engine.decode([rows], source.model, fields))
        return decoded

    def _parts(self, table: Table) -> Iterator[tuple[S, Table]]:
        if not self.first.where:
            yield self.first, table
            return
        left = np.ones(len(table.lines), np.bool_)
        rows = changed(table, malformed=(), skipped=0, notes=())
        for source in self._sources:
            taken = left & _matching(table, source)
            left &= ~taken
            yield source, rows.take(taken.nonzero()[0])
        notes = [*table.notes]
        absent = [name for name in self.first.where if name not in table.columns]
        if absent and left.any():
            message = f"they have no {shown(absent[0])}, which `where` asks for, and are skipped"
            notes.append(Note("where_missing", int(left.sum()), message))
        skipped = table.skipped + int(left.sum())
        yield self.first, Table(malformed=table.malformed, skipped=skipped, notes=notes)


def _fields(source: SourceSettings, config: Config) -> Fields:
    return replace(config.fields, **source.fields)


def _matching(table: Table, source: SourceSettings) -> Mask:
    rows = np.ones(len(table.lines), np.bool_)
    for name, values in source.where.items():
        if name not in table.columns:
            return np.zeros_like(rows)
        wanted, (found, codes) = {*map(_spelt, values)}, table.columns[name].distinct()
        is_wanted = [value is not None and _spelt(value) in wanted for value in found]
        rows &= np.array(is_wanted, np.bool_)[codes]
    return rows


def _spelt(value: object) -> str:
    """As a label, in any letter case. SQLite and MySQL have 1 for true."""
    return {"true": "1", "false": "0"}.get(text := label_text(value), text)
