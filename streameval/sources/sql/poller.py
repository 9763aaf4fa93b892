"""The SQL source: polls a query, and commits those of its new rows that are events."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from queue import Empty, Full, Queue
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

_WAIT_SECONDS, _PATIENCE_SECONDS = 0.1, 30
_STALLED = (
    f"the database has not answered for {_PATIENCE_SECONDS} seconds: look for a lock on the "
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

        dated, of_nulls = progress_under(self._identity), f"{self._identity}-null"

        def read_undated() -> None:
            pages = self._database.pages_with_no(query, cursor)
            decode = partial(self._decode_undated, engine, stop, dated)
            count = self._read(engine, stop, pages, progress_under(of_nulls), batch, decode)
            self._polls_until_nulls = 1 + count // PAGES_READ_AGAIN

        # Rows with no cursor can only be read whole, so the more they are, the less often.
        if nulls_are_due := not self._polls_until_nulls:
            read_undated()
        undated = progress_under(of_nulls)
        pages = self._database.pages_from(query, cursor, dated.start)
        self._read(engine, stop, pages, dated, batch, partial(self._decode_dated, engine, undated))
        if nulls_are_due and undated.has_given_up:
            read_undated()
        self._polls_until_nulls -= 1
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
        decode: _Decode,
    ) -> int:
        """Commit the new rows of one query, and return the number of its pages."""
        cursor, line, count, has_ids = self._settings.cursor, 1, 0, False
        with closing(self._awaited(engine, stop, pages)) as arriving:
            for page in arriving:
                every_fields = self._group.fields(engine.config)
                place = _cursor_place(page, cursor, every_fields, engine.config)
                has_ids = self._has_ids(page, engine.config)
                config = self._group.reading(engine.config)
                telling = _columns(page, [*wanted(config.with_settings(features=())), cursor])
                ids = _columns(page, [fields.id for fields in every_fields if fields.id])
                rows, moved = progress.take(page, place, telling, ids)
                decoded = Decoded()
                if rows:
                    decoded, also_moved = decode(page._replace(rows=rows), place, line)
                    moved |= also_moved
                if stop.is_set():
                    break
                if moved:
                    self.commit(engine, [Submission(decoded, batch, positions=moved, batch=batch)])
                line, count = line + len(rows), count + 1
        moved = progress.start_afterwards() | (progress.without_the_replaced() if has_ids else {})
        if moved and not stop.is_set():
            self.commit(engine, [Submission(Decoded(), batch, positions=moved)])
        return count

    def _decode_undated(
        self, engine: Engine, stop: Event, dated: Progress, page: "Page", _: int, line: int
    ) -> tuple[Decoded, Positions]:
        """A row with no cursor is older than any with one, so those of its id follow it again."""
        query, cursor = self._settings.query, self._settings.cursor
        paths = wanted(self._group.reading(engine.config))
        sift = partial(_without_incomplete, cursor)
        decoded = self._group.decode(engine, [page.table(paths, line)], sift)
        id_fields = {folded(fields.id) for fields in self._group.fields(engine.config) if fields.id}
        for place, name in enumerate(page.names):
            if folded(name) in id_fields and not dated.is_fresh:
                ids = [row[place] for row in page.rows]
                pages = self._database.pages_among(query, cursor, name, ids)
                tables = [later.table(paths, 1) for later in self._awaited(engine, stop, pages)]
                decoded.add(self._group.decode(engine, tables, _without_unknown_outcomes))
        return decoded, {}

    def _decode_dated(
        self, engine: Engine, undated: Progress, page: "Page", place: int, line: int
    ) -> tuple[Decoded, Positions]:
        """A row with no id that counted before it had its cursor is skipped."""
        config, moved = engine.config, Positions()
        table = page.table(wanted(self._group.reading(config)), line)
        if not (undated.is_fresh or self._has_ids(page, config)):
            shapes = (replace(config, fields=fields) for fields in self._group.fields(config))
            cursor = self._settings.cursor
            complete = np.any(
                [_complete_without_cursor(cursor, table, shape) for shape in shapes], axis=0
            )
            rows = [page.rows[row] for row in np.flatnonzero(complete).tolist()]
            has_counted = np.zeros(len(page.rows), np.bool_)
            has_counted[complete], moved = undated.give_up(page._replace(rows=rows), place)
            table = table.only(~has_counted)
        return self._group.decode(engine, [table], _without_unknown_outcomes), moved

    def _has_ids(self, page: "Page", config: Config) -> bool:
        return all(
            _has_field(page.names, fields.id, config) for fields in self._group.fields(config)
        )

    def _awaited(self, engine: Engine, stop: Event, pages: "Pages") -> "Pages":
        """The pages as they come. The source is down while one is overdue, and goes on waiting.

        They are fetched in a thread, since a driver that waits for its server cannot be stopped.
        """
        queue: Queue[Page | Exception | None] = Queue(1)
        over, asked = Event(), engine.now()
        Thread(target=_fetch_into, args=(queue, pages, over), name="sql", daemon=True).start()
        try:
            while not stop.is_set():
                try:
                    page = queue.get(timeout=_WAIT_SECONDS)
                except Empty:
                    if engine.now() - asked > _PATIENCE_SECONDS * 10**6:
                        self.report(_STALLED)
                    continue
                if page is None:
                    return
                if isinstance(page, Exception):
                    raise page
                if self._problem == _STALLED:
                    self.report(None)
                yield page
                asked = engine.now()
        finally:
            over.set()


def _columns(page: "Page", paths: Sequence[str]) -> list[str]:
    """The names of the columns that hold these fields."""
    return [name for name in page.names if any(leads_to(name, path) for path in paths)]


def _cursor_place(page: "Page", cursor: str, every_fields: Sequence[Fields], config: Config) -> int:
    """Raises if the query can give no event, so that the cursor does not pass its rows."""
    names = [*map(folded, page.names)]
    found = f"It has {shown(', '.join(page.names), 200)}"
    for fields in every_fields:
        scores, labels, ids = (
            _has_field(page.names, field, config)
            for field in (fields.score, fields.label, fields.id)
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


def _has_field(columns: Sequence[str], field: str | None, config: Config) -> bool:
    """Whether the field is among the columns, whole or as one for each class."""
    paths = (field, *undotted(field, config.class_lists)) if field else ()
    return any(leads_to(name, path) for name in columns for path in paths)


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
    if _has_field(table.keys, fields.id, config) or not _has_field(
        table.keys, fields.label, config
    ):
        return has_label | has_score
    return has_label


def _without_incomplete(cursor: str, table: Table, config: Config) -> Table:
    """Of rows whose cursor is null. A note tells of the predictions that have to wait."""
    is_complete = _complete_without_cursor(cursor, table, config)
    if waiting := int((filled(table, config.fields.score, config) & ~is_complete).sum()):
        note = Note("cursor_missing", waiting, f"they have no {cursor}, and count once they do")
        table = dataclasses.replace(table, notes=[*table.notes, note])
    return table.only(is_complete)


def _fetch_into(queue: "Queue[Page | Exception | None]", pages: "Pages", over: Event) -> None:
    """Put each page in the queue, and then None or an error, unless the wait is `over` first."""

    def hand_over(message: "Page | Exception | None") -> bool:
        while not over.is_set():
            with suppress(Full):
                queue.put(message, timeout=_WAIT_SECONDS)
                return True
        return False

    with closing(pages):
        try:
            if all(map(hand_over, pages)):
                hand_over(None)
        except Exception as error:
            hand_over(error)
