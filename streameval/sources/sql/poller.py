"""The SQL source."""

import logging
from collections.abc import Generator, Sequence
from contextlib import closing
from threading import Event
from typing import TYPE_CHECKING
from zlib import crc32

from streameval.config import Config, Fields
from streameval.config.settings import SqlSource
from streameval.errors import StreamevalError, shown
from streameval.events.outcomes import with_a_label
from streameval.events.paths import folded, leads_to
from streameval.events.spread import undotted
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, wanted
from streameval.monitor.days import DAY
from streameval.monitor.engine import Engine
from streameval.monitor.write.writer import Submission
from streameval.sources.groups import SourceGroup
from streameval.sources.puller import Puller
from streameval.sources.sql.background import until
from streameval.sources.sql.progress import Position, Progress

if TYPE_CHECKING:
    from streameval.files.database import Page


def identity(settings: SqlSource) -> str:
    """What its position is kept under. Another address or password repeats nothing."""
    return f"{crc32(' '.join([settings.cursor, *settings.query.split()]).encode()):08x}"


class Poller(Puller):
    unit = "row"

    def __init__(self, group: SourceGroup[SqlSource]) -> None:
        from streameval.files.database import Database  # brings in polars

        self._group, self._settings = group, (settings := group.first)
        self._database, self._identity = Database(settings.url, "url"), identity(settings)
        title = f"{self._database.name}/{self._identity}"
        super().__init__("sql", title, settings.model, self._database.secrets)
        self._nulls_due = 0

    def pull(self, engine: Engine, stop: Event) -> None:
        while not stop.is_set():
            self.poll(engine, stop)
            stop.wait(self._settings.every.total_seconds())

    def poll(self, engine: Engine, stop: Event) -> None:
        """One query, whose new rows are one batch. Each page commits with its positions."""
        settings, prefix, now = self._settings, f"{self.prefix}{self._identity}:", engine.now()
        progress = Progress(prefix, engine.positions(Position, prefix), settings.lookback)
        began = as_datetime(now).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        batch, line, has_ids = f"sql-{self._identity}@{began}", 1, False
        with closing(until(stop, self._pages(progress.start, now))) as pages:
            for page in pages:
                every_fields = self._group.fields(engine.config)
                place = _cursor_place(page, settings.cursor, every_fields, engine.config)
                has_ids = all(_has(page, each.id) for each in every_fields)
                config = self._group.reading(engine.config)
                read = wanted(config.with_settings(features=()))
                telling = [
                    n for n in page.names if any(leads_to(n, p) for p in (*read, settings.cursor))
                ]
                rows, moved = progress.take(page, place, telling, as_datetime(engine.now()))
                if rows:
                    table = page._replace(rows=rows).table(wanted(config), line)
                    decoded = self._group.decode(engine, [table], _without_unknown_outcomes)
                    self.commit(engine, [Submission(decoded, batch, positions=moved, batch=batch)])
                    line += len(rows)
        # Without ids, a table that is emptied and loaded again would count twice.
        if has_ids and not stop.is_set() and (moved := progress.without_the_gone()):
            self.commit(engine, [Submission(Decoded(), batch, positions=moved)])
        self.lag = 0
        self.report(None)

    def report(self, problem: str | None) -> None:
        self.lag = None if problem else self.lag
        super().report(problem)

    def _pages(self, start: object, now: int) -> Generator["Page", None, None]:
        query, cursor = self._settings.query, self._settings.cursor
        yield from self._database.pages(query, cursor, start)
        if now >= self._nulls_due:
            self._nulls_due = now + DAY
            if nulls := self._database.nulls(query, cursor):
                self.say(logging.WARNING, f"{nulls:,} rows have no {cursor}, and are not read")


def _cursor_place(page: "Page", cursor: str, every_fields: Sequence[Fields], config: Config) -> int:
    """Raises if the query can give no event, so that the cursor does not pass its rows."""
    names = [*map(folded, page.names)]
    found = f"It has {shown(', '.join(page.names), 200)}"
    for fields in every_fields:
        scores, labels = (
            any(_has(page, each) for each in (name, *undotted(name, config.class_lists)))
            for name in (fields.score, fields.label)
        )
        if not (scores or (labels and _has(page, fields.id))):
            raise StreamevalError(
                f"the query has no column {shown(fields.score)}, nor {shown(fields.id)} with "
                f"{shown(fields.label)}: name them with `as`, or under fields. {found}"
            )
    if folded(cursor) not in names:
        raise StreamevalError(
            f"the query has no column {shown(cursor)}: select the cursor too. {found}"
        )
    return names.index(folded(cursor))


def _has(page: "Page", path: str | None) -> bool:
    return any(path and leads_to(name, path) for name in page.names)


def _without_unknown_outcomes(table: Table, config: Config) -> Table:
    has_scores = any(leads_to(name, config.fields.score) for name in table.keys)
    return table if has_scores else with_a_label(table, config)
