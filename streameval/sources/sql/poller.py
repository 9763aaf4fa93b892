"""The SQL source."""

from collections.abc import Callable, Sequence
from contextlib import closing
from threading import Event
from typing import TYPE_CHECKING
from zlib import crc32

from streameval.config import Config, Fields
from streameval.config.settings import SqlSource
from streameval.errors import StreamevalError, shown
from streameval.events.outcomes import filled, with_a_label
from streameval.events.paths import folded, leads_to
from streameval.events.spread import undotted
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, wanted
from streameval.monitor.engine import Engine
from streameval.monitor.write.writer import Submission
from streameval.sources.groups import SourceGroup
from streameval.sources.puller import Puller
from streameval.sources.sql.background import until
from streameval.sources.sql.progress import PAGES_READ_AGAIN, Position, Progress

if TYPE_CHECKING:
    from streameval.files.database import Page, Pages

_PATIENCE_SECONDS = 30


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
        self._polls_until_nulls = 0

    def pull(self, engine: Engine, stop: Event) -> None:
        while not stop.is_set():
            self.poll(engine, stop)
            stop.wait(self._settings.every.total_seconds())

    def poll(self, engine: Engine, stop: Event) -> None:
        """Read the new rows, as one batch. Each page commits with its positions."""
        query, cursor = self._settings.query, self._settings.cursor
        began = as_datetime(engine.now())
        time = began.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        batch = f"sql-{self._identity}@{time}"

        def progress_under(name: str) -> Progress:
            prefix = f"{self.prefix}{name}:"
            stored = engine.positions(Position, prefix)
            return Progress(prefix, stored, self._settings.lookback, began)

        # Rows with no cursor can only be read whole, so the more they are, the less often.
        if not self._polls_until_nulls:
            pages = self._database.pages_with_no(query, cursor)
            progress = progress_under(f"{self._identity}-null")
            count = self._read(engine, stop, pages, progress, batch, _without_unfinished_rows)
            self._polls_until_nulls = 1 + count // PAGES_READ_AGAIN
        self._polls_until_nulls -= 1
        progress = progress_under(self._identity)
        pages = self._database.pages(query, cursor, progress.start)
        self._read(engine, stop, pages, progress, batch, _without_unknown_outcomes)
        self.lag = 0
        self.report(None)

    def report(self, problem: str | None) -> None:
        self.lag = None if problem else self.lag
        super().report(problem)

    def _read(
        self,
        engine: Engine,
        stop: Event,
        pages: "Pages",
        progress: Progress,
        batch: str,
        sift: Callable[[Table, Config], Table],
    ) -> int:
        """Commit the new rows of one query, and return the number of its pages."""
        cursor, line, count, has_ids = self._settings.cursor, 1, 0, False
        with closing(self._awaited(engine, stop, pages)) as arriving:
            for page in arriving:
                every_fields = self._group.fields(engine.config)
                place = _cursor_place(page, cursor, every_fields, engine.config)
                has_ids = all(_has(page.names, each.id, engine.config) for each in every_fields)
                config = self._group.reading(engine.config)
                read = (*wanted(config.with_settings(features=())), cursor)
                telling = [n for n in page.names if any(leads_to(n, path) for path in read)]
                ids = [n for n in page.names if any(_has([n], f.id, config) for f in every_fields)]
                rows, moved = progress.take(page, place, telling, ids)
                decoded = Decoded()
                if rows:
                    table = page._replace(rows=rows).table(wanted(config), line)
                    decoded = self._group.decode(engine, [table], sift)
                if moved:
                    self.commit(engine, [Submission(decoded, batch, positions=moved, batch=batch)])
                line, count = line + len(rows), count + 1
        if has_ids and not stop.is_set() and (moved := progress.without_the_replaced()):
            self.commit(engine, [Submission(Decoded(), batch, positions=moved)])
        return count

    def _awaited(self, engine: Engine, stop: Event, pages: "Pages") -> "Pages":
        """The pages as they come. The source is down while one is overdue, and goes on waiting."""
        stalled = (
            f"the database has not answered for {_PATIENCE_SECONDS} seconds: look for a lock on "
            "the query's tables, and give the cursor an index"
        )
        asked = engine.now()

        def report_if_overdue() -> None:
            if engine.now() - asked > _PATIENCE_SECONDS * 10**6:
                self.report(stalled)

        with closing(until(stop, pages, report_if_overdue)) as arriving:
            for page in arriving:
                if self._problem == stalled:
                    self.report(None)
                yield page
                asked = engine.now()


def _cursor_place(page: "Page", cursor: str, every_fields: Sequence[Fields], config: Config) -> int:
    """Raises if the query can give no event, so that the cursor does not pass its rows."""
    names = [*map(folded, page.names)]
    found = f"It has {shown(', '.join(page.names), 200)}"
    for fields in every_fields:
        scores, labels, ids = (
            _has(page.names, field, config) for field in (fields.score, fields.label, fields.id)
        )
        if not (scores or (labels and ids)):
            raise StreamevalError(
                f"the query has no column {shown(fields.score)}, nor {shown(fields.id)} with "
                f"{shown(fields.label)}: name them with `as`, or under fields. {found}"
            )
    if folded(cursor) not in names:
        raise StreamevalError(
            f"the query has no column {shown(cursor)}: select the cursor too. {found}"
        )
    return names.index(folded(cursor))


def _has(columns: Sequence[str], field: str | None, config: Config) -> bool:
    """Whether the field is among the columns, whole or as one for each class."""
    paths = (field, *undotted(field, config.class_lists)) if field else ()
    return any(leads_to(name, path) for name in columns for path in paths)


def _without_unknown_outcomes(table: Table, config: Config) -> Table:
    return table if _has(table.keys, config.fields.score, config) else with_a_label(table, config)


def _without_unfinished_rows(table: Table, config: Config) -> Table:
    """Of rows with no cursor, which may be waiting for their score or their label.

    With no id, a score that was read before its label would count again with it.
    """
    fields = config.fields
    finished = filled(table, fields.label, config)
    if _has(table.keys, fields.id, config) or not _has(table.keys, fields.label, config):
        finished |= filled(table, fields.score, config)
    return table.only(finished)
