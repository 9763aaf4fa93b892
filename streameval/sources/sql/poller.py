"""The SQL source: polls a query, and commits those of its new rows that are events."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from streameval.config import Config, Fields
from streameval.config.settings import SqlSource
from streameval.errors import StreamevalError, shown
from streameval.events.outcomes import filled, with_a_label
from streameval.events.paths import folded, leads_to
from streameval.events.spread import undotted
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import Decoded, wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.results import Note
from streameval.sketch.arrays import Mask
from streameval.sources.groups import SourceGroup
from streameval.sources.source import ResumableSource
from streameval.sources.sql.progress import PAGES_READ_AGAIN, Position, Positions, Progress

if TYPE_CHECKING:
    from streameval.readers.database import Page, Pages

_WAIT_SECONDS, _STALLED_SECONDS = 0.1, 30
_STALLED = (
    f"the database has not answered for {_STALLED_SECONDS} seconds: look for a lock on the "
    "query's tables, and give the cursor an index"
)

# From the new rows of a page, the place of their cursor and the number of their first line, to
# their events and any further positions.
_Decode = Callable[["Page", int, int], tuple[Decoded, Positions]]


def identity(settings: SqlSource) -> str:
    """What its position is kept under. Another address or password repeats nothing."""
    return f"{crc32(' '.join([settings.cursor, *settings.query.split()]).encode()):08x}"


class Poller(ResumableSource):
    unit = "row"

    def __init__(self, group: SourceGroup[SqlSource]) -> None:
        from streameval.readers.database import Database  # needs SQLAlchemy, and brings in polars

        self.group, self.settings = group, (settings := group.first)
        self.database, self.identity = Database(settings.url, "url"), identity(settings)
        title = f"{self.database.name}/{self.identity}"
        super().__init__("sql", title, settings.model, self.database.secrets)
        self._polls_until_nulls = 0

    def pull(self, engine: Engine, stop: Event) -> None:
        while not stop.is_set():
            self.poll(engine, stop)
            stop.wait(self.settings.every.total_seconds())

    def poll(self, engine: Engine, stop: Event) -> None:
        """Read the new rows, as one batch. Each page commits with its positions."""
        poll = _Poll(self, engine, stop)
        # Rows with no cursor can only be read whole, so the more they are, the less often.
        if nulls_are_due := not self._polls_until_nulls:
            self._polls_until_nulls = 1 + poll.read_nulls() // PAGES_READ_AGAIN
        some_got_a_cursor = poll.read_by_cursor()
        if nulls_are_due and some_got_a_cursor:
            self._polls_until_nulls = 1 + poll.read_nulls() // PAGES_READ_AGAIN
        self._polls_until_nulls -= 1
        self.lag = 0
        self.report(None)

    def report(self, problem: str | None) -> None:
        self.lag = None if problem else self.lag
        super().report(problem)


class _Poll:
    """One pass over a query. Rows with a cursor and rows whose cursor is null are read apart."""

    def __init__(self, source: Poller, engine: Engine, stop: Event) -> None:
        self._source, self._engine, self._stop = source, engine, stop
        self._database, self._group = source.database, source.group
        self._query, self._cursor = source.settings.query, source.settings.cursor
        self._began = as_datetime(engine.now())
        time = self._began.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._batch = f"sql-{source.identity}@{time}"
        self._by_cursor = self._progress("")

    def read_nulls(self) -> int:
        """Commit the new rows whose cursor is null, and return the number of pages."""
        pages = self._database.pages_with_no(self._query, self._cursor)
        return self._read(pages, self._progress("-null"), self._decode_nulls)

    def read_by_cursor(self) -> bool:
        """Commit the new rows that have a cursor, and say whether any had counted without one."""
        nulls = self._progress("-null")
        pages = self._database.pages_from(self._query, self._cursor, self._by_cursor.start)
        self._read(pages, self._by_cursor, partial(self._decode_by_cursor, nulls))
        return nulls.has_handed_over

    def _progress(self, suffix: str) -> Progress:
        prefix = f"{self._source.prefix}{self._source.identity}{suffix}:"
        stored = self._engine.positions(Position, prefix)
        return Progress(prefix, stored, self._source.settings.lookback, self._began)

    def _read(self, pages: "Pages", progress: Progress, decode: _Decode) -> int:
        """Commit the new rows of one query, and return the number of its pages."""
        engine, batch, line, count, has_ids = self._engine, self._batch, 1, 0, False
        with closing(self._awaited(pages)) as arriving:
            for page in arriving:
                every_fields = self._group.fields(engine.config)
                place = _cursor_place(page, self._cursor, every_fields, engine.config)
                has_ids = self._has_ids(page, engine.config)
                config = self._group.reading(engine.config).with_settings(features=())
                hashed = _columns(page, [*wanted(config), self._cursor])
                ids = _columns(page, [name for fields in every_fields for name in fields.id_names])
                rows, moved = progress.take(page, place, hashed, ids)
                decoded = Decoded()
                if rows:
                    decoded, also_moved = decode(page._replace(rows=rows), place, line)
                    moved |= also_moved
                if self._stop.is_set():
                    break
                if moved:
                    submission = Submission(decoded, batch, positions=moved, batch=batch)
                    self._source.commit(engine, [submission])
                line, count = line + len(rows), count + 1
        moved = progress.start_afterwards() | (progress.without_the_replaced() if has_ids else {})
        if moved and not self._stop.is_set():
            self._source.commit(engine, [Submission(Decoded(), batch, positions=moved)])
        return count

    def _decode_nulls(self, page: "Page", _: int, line: int) -> tuple[Decoded, Positions]:
        """A row with no cursor is older than any with one, so those of its id follow it again."""
        engine, cursor = self._engine, self._cursor
        paths = wanted(self._group.reading(engine.config))
        sift = partial(_without_incomplete, cursor)
        decoded = self._group.decode(engine, [page.table(paths, line)], sift)
        id_fields = {
            folded(fields.id[0]) for fields in self._group.fields(engine.config) if fields.id
        }
        for place, name in enumerate(page.names):
            if folded(name) in id_fields and not self._by_cursor.is_fresh:
                ids = [row[place] for row in page.rows]
                pages = self._database.pages_among(self._query, cursor, name, ids)
                tables = [later.table(paths, 1) for later in self._awaited(pages)]
                decoded.add(self._group.decode(engine, tables, _without_unknown_outcomes))
        return decoded, {}

    def _decode_by_cursor(
        self, nulls: Progress, page: "Page", place: int, line: int
    ) -> tuple[Decoded, Positions]:
        """A row with no id that counted before it had its cursor is skipped."""
        config, moved = self._engine.config, Positions()
        table = page.table(wanted(self._group.reading(config)), line)
        if not (nulls.is_fresh or self._has_ids(page, config)):
            shapes = (replace(config, fields=fields) for fields in self._group.fields(config))
            complete = np.any(
                [_complete_without_cursor(self._cursor, table, shape) for shape in shapes], axis=0
            )
            rows = [page.rows[row] for row in np.flatnonzero(complete).tolist()]
            has_counted = np.zeros(len(page.rows), np.bool_)
            has_counted[complete], moved = nulls.hand_over(page._replace(rows=rows), place)
            table = table.only(~has_counted)
        return self._group.decode(self._engine, [table], _without_unknown_outcomes), moved

    def _has_ids(self, page: "Page", config: Config) -> bool:
        return all(_has_id(page.names, fields, config) for fields in self._group.fields(config))

    def _awaited(self, pages: "Pages") -> "Pages":
        """The pages as they come. The source is down while one is overdue, and goes on waiting.

        They are fetched in a thread, since a driver that waits for its server cannot be stopped.
        """
        wants_more = SimpleQueue[bool]()
        fetched: SimpleQueue[Page | Exception | None] = SimpleQueue()

        def fetch() -> None:
            with closing(pages):
                try:
                    while wants_more.get():
                        fetched.put(next(pages, None))
                except Exception as error:
                    fetched.put(error)

        asked = self._engine.now()
        Thread(target=fetch, name="sql", daemon=True).start()
        wants_more.put(True)
        try:
            while not self._stop.is_set():
                try:
                    page = fetched.get(timeout=_WAIT_SECONDS)
                except Empty:
                    if self._engine.now() - asked > _STALLED_SECONDS * 10**6:
                        self._source.report(_STALLED)
                    continue
                if page is None:
                    return
                if isinstance(page, Exception):
                    raise page
                if self._source.problem == _STALLED:
                    self._source.report(None)
                wants_more.put(True)  # the next is fetched while this one is committed
                yield page
                asked = self._engine.now()
        finally:
            wants_more.put(False)


def _columns(page: "Page", paths: Sequence[str]) -> list[str]:
    """The names of the columns that hold these fields."""
    return [name for name in page.names if any(leads_to(name, path) for path in paths)]


def _cursor_place(page: "Page", cursor: str, every_fields: Sequence[Fields], config: Config) -> int:
    """Raises if the query can give no event, so that the cursor does not pass its rows."""
    names = [*map(folded, page.names)]
    found = f"It has {shown(', '.join(page.names), 200)}"
    for fields in every_fields:
        scores, labels = (
            _has_field(page.names, name, config) for name in (fields.score, fields.label)
        )
        if not (scores or (labels and _has_id(page.names, fields, config))):
            raise StreamevalError(
                f"the query has no column {shown(fields.score)}, nor {shown(fields.id_title)} with "
                f"{shown(fields.label)}: name them with `as`, or under fields. {found}"
            )
    if folded(cursor) not in names:
        raise StreamevalError(
            f"the query has no column {shown(cursor)}: select the cursor too. {found}"
        )
    return names.index(folded(cursor))


def _has_field(columns: Sequence[str], field: str | None, config: Config) -> bool:
    """Whether the field is among the columns, whole or as one for each class."""
    paths = (field, *undotted(field, config.class_lists)) if field else ()
    return any(leads_to(name, path) for name in columns for path in paths)


def _has_id(columns: Sequence[str], fields: Fields, config: Config) -> bool:
    return bool(fields.id) and all(_has_field(columns, name, config) for name in fields.id_names)


def _without_unknown_outcomes(table: Table, config: Config) -> Table:
    has_scores = _has_field(table.keys, config.fields.score, config)
    return table if has_scores else with_a_label(table, config)


def _complete_without_cursor(cursor: str, table: Table, config: Config) -> Mask:
    """Which rows can count while their cursor is null.

    A prediction cannot if the cursor is its time. With no id it also needs its label, or it would
    count again with it.
    """
    fields = config.fields
    has_label, has_score = filled(table, fields.label, config), filled(table, fields.score, config)
    if folded(fields.timestamp or "") == folded(cursor):
        return has_label & ~has_score
    has_ids = _has_id(table.keys, fields, config)
    if has_ids or not _has_field(table.keys, fields.label, config):
        return has_label | has_score
    return has_label


def _without_incomplete(cursor: str, table: Table, config: Config) -> Table:
    """Of rows whose cursor is null. A note tells of the predictions that have to wait."""
    is_complete = _complete_without_cursor(cursor, table, config)
    if waiting := int((filled(table, config.fields.score, config) & ~is_complete).sum()):
        note = Note("cursor_missing", waiting, f"they have no {cursor}, and count once they do")
        table = dataclasses.replace(table, notes=[*table.notes, note])
    return table.only(is_complete)
