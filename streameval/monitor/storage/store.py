"""Every read and write of the state. Callers take turns: one connection serves all threads."""

import ctypes
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import msgspec

from streameval.errors import StoreUnavailable
from streameval.monitor.changes import Changes, Packed
from streameval.monitor.panes import Pane
from streameval.monitor.storage import state_file
from streameval.monitor.storage.ids import Entry
from streameval.report import Receipt
from streameval.stats.stored import StoredSummary

T = TypeVar("T")

# Small values, kept as JSON. All but the last two are named after a model.
Note = Literal[
    "tally", "segments", "layout", "alerts", "days", "rejected", "rejections", "position"
]
_MODEL_NOTES: tuple[Note, ...] = get_args(Note)[:-2]

_StoredPane = tuple[int, int, int, StoredSummary]


class Store:
    def __init__(self, place: Path | Literal["memory", "scratch"]) -> None:
        """A folder; or nothing lasting, in memory or in a file that goes when it is closed."""
        state_file.require_sqlite()
        self.writable = True
        self.path: Path | str = "the state"
        with ExitStack() as opened:
            if isinstance(place, Path):
                self._lock = opened.enter_context(state_file.lock(place))
                opened.callback(state_file.unlock, self._lock)
                self.path = path = place / state_file.NAME
                (state_file.vet if path.exists() else state_file.create)(path)
                target, script = str(path), "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            else:
                target, script = ":memory:" if place == "memory" else "", state_file.SCHEMA
            with self._translated():
                self._db = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
                opened.callback(self._db.close)
                self._db.executescript(script + _TUNING)
            self.close = opened.pop_all().close

    def disown(self) -> None:
        """In a forked child: leave the folder to the parent. The store must not be used again."""
        self._lock.close()
        # Never collected, even at exit: SQLite would close with a stale view, and delete the log.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on disk afterwards, or none of it."""
        try:
            self._run("BEGIN")
            written = self._db.total_changes
            yield
            self._run("COMMIT")
        except BaseException as error:
            self.writable &= not isinstance(error, StoreUnavailable)
            with suppress(sqlite3.Error):
                self._db.rollback()
            raise
        self.writable |= self._db.total_changes > written

    @property
    def version(self) -> int:
        return int(self._run("PRAGMA user_version")[0][0])

    def mark_upgraded(self) -> None:
        self._run(f"PRAGMA user_version = {state_file.VERSION}")

    def put(self, kind: Note, name: str, value: object) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?, ?)", kind, name, _json(value))

    def notes(self, kind: Note, type: type[T]) -> dict[str, T]:
        rows = self._run("SELECT name, value FROM notes WHERE kind = ?", kind)
        with self._translated():
            return {name: msgspec.json.decode(value, type=type) for name, value in rows}

    def drop(self, kind: Note, name: str) -> None:
        self._run("DELETE FROM notes WHERE kind = ? AND name = ?", kind, name)

    def forget(self, model: str, number: int | None) -> None:
        for kind in _MODEL_NOTES:
            self.drop(kind, model)
        self._run("DELETE FROM journal WHERE model = ?", model)
        self._run("DELETE FROM panes WHERE model = ?", model)
        self._run("DELETE FROM ids WHERE model = ?", number)

    def append(self, model: str, changes: Changes) -> int:
        """Add to the journal, and say how many bytes that took."""
        blob = _seal(changes.packed())
        self._run("INSERT INTO journal (model, changes) VALUES (?, ?)", model, blob)
        return len(blob)

    def journal(self) -> Iterator[tuple[str, Changes]]:
        with self._translated():
            for model, blob in self._db.execute(
                "SELECT model, changes FROM journal ORDER BY number"
            ):
                yield model, Changes.unpacked(_unseal(blob, Packed))

    def clear_journal(self) -> None:
        self._run("DELETE FROM journal")

    def put_pane(self, model: str, axis: str, index: int, pane: Pane, segments: set[int]) -> None:
        for segment in segments:
            summary = StoredSummary.of(pane.summaries[segment])
            content = _seal((pane.born, pane.first, pane.last, summary))
            sql = "REPLACE INTO panes VALUES (?, ?, ?, ?, ?)"
            self._run(sql, model, axis, index, segment, content)

    def pane(self, model: str, axis: str, index: int) -> Pane | None:
        """Its times are those stored with segment 0, which every change touches."""
        sql = "SELECT segment, content FROM panes WHERE (model, axis, pane) = (?, ?, ?) ORDER BY 1"
        pane = None
        with self._translated():
            for segment, content in self._run(sql, model, axis, index):
                born, first, last, summary = _unseal(content, _StoredPane)
                pane = pane or Pane(born, first, last)
                pane.summaries[segment] = summary.summary()
        return pane

    def pane_indices(self, model: str, axis: str) -> list[int]:
        sql = "SELECT DISTINCT pane FROM panes WHERE (model, axis) = (?, ?)"
        return [index for (index,) in self._run(sql, model, axis)]

    def drop_panes(self, model: str, axis: str, before: int) -> None:
        self._run(
            "DELETE FROM panes WHERE (model, axis) = (?, ?) AND pane < ?", model, axis, before
        )

    # Ids pass to and from SQLite as one JSON text. Row by row, the thread would give up the GIL
    # for each, and queue for it behind a running evaluation.

    def recall(self, model: int, ids: Iterable[str | None]) -> list[tuple[str, int, Entry]]:
        """The id, time of arrival and entry of those that are remembered."""
        sql = f"""SELECT {_as_json_array("json_quote(id) || ',' || arrived || ',' || entry")}
            FROM entries WHERE model = ? AND id IN (SELECT value FROM json_each(?))"""
        found = self._run(sql, model, _json(ids))[0][0] or "[]"
        with self._translated():
            return msgspec.json.decode(found, type=list[tuple[str, int, Entry]])

    def remember(self, model: int, entries: dict[str, Entry], now: int) -> None:
        sql = """INSERT INTO ids SELECT NULL, ?, key, ?, value FROM json_each(?) WHERE true
            ON CONFLICT (model, id) DO UPDATE SET entry = excluded.entry"""
        self._run(sql, model, now, _json(entries))

    def relabel(self, model: int, entries: dict[str, Entry]) -> None:
        """For remembered predictions, of which only the label and rank can change."""
        sql = """REPLACE INTO labels
            SELECT number, json_extract(value, '$[0]'), json_extract(value, '$[1]')
            FROM json_each(?) AS given CROSS JOIN ids ON ids.model = ? AND ids.id = given.key"""
        self._run(
            sql, _json({key: (each.label, each.rank) for key, each in entries.items()}), model
        )

    def oldest_ids(self, model: int, until: int, most: int) -> list[tuple[str, Entry]]:
        sql = f"""SELECT {_as_json_array("json_quote(id) || ',' || entry")} FROM
            (SELECT id, entry FROM entries WHERE model = ? AND arrived <= ? LIMIT ?)"""
        found = self._run(sql, model, until, most)[0][0] or "[]"
        with self._translated():
            return msgspec.json.decode(found, type=list[tuple[str, Entry]])

    def unpredicted_ids(self) -> int:
        """How many ids have a label, and a prediction in no model."""
        sql = "SELECT id FROM ids GROUP BY id HAVING max(json_extract(entry, '$[1]')) IS NULL"
        return int(self._run(f"SELECT count(*) FROM ({sql})")[0][0])

    def ids_with_marks(self, model: int) -> list[str]:
        """Those that start like a number and hold more than digits, in their order of arrival."""
        sql = """SELECT id FROM ids WHERE model = ? AND id GLOB '[0-9-]*[^0-9a-zA-Z-]*'
            ORDER BY number"""
        return [name for (name,) in self._run(sql, model)]

    def rename_ids(self, model: int, names: dict[str, str]) -> None:
        for old, new in names.items():
            self._run("UPDATE ids SET id = ? WHERE (model, id) = (?, ?)", new, model, old)

    def drop_ids(self, model: int, ids: list[str]) -> None:
        sql = "DELETE FROM ids WHERE model = ? AND id IN (SELECT value FROM json_each(?))"
        self._run(sql, model, _json(ids))

    def answer(self, key: str, since: int) -> tuple[str, Receipt] | None:
        """The digest of the body that came with this key, and what it was told."""
        rows = self._run("SELECT answer FROM answers WHERE key = ? AND time > ?", key, since)
        with self._translated():
            return msgspec.json.decode(rows[0][0], type=tuple[str, Receipt]) if rows else None

    def put_answer(self, key: str, digest: str, receipt: Receipt, now: int) -> None:
        self._run("REPLACE INTO answers VALUES (?, ?, ?)", key, now, _json((digest, receipt)))

    def drop_answers(self, until: int, most: int) -> int:
        before = self._db.total_changes
        oldest = "SELECT rowid FROM answers WHERE time <= ? LIMIT ?"
        self._run(f"DELETE FROM answers WHERE rowid IN ({oldest})", until, most)
        return self._db.total_changes - before

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error:
            with self._translated():
                raise

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable:
            raise
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise StoreUnavailable(f"cannot use {self.path}: {error}") from None
        except (sqlite3.DatabaseError, ValueError) as error:
            raise StoreUnavailable(state_file.damaged(self.path, str(error))) from None


_TUNING = """
PRAGMA cache_size = -131072;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA journal_size_limit = 134217728;
PRAGMA secure_delete = OFF;
"""


def _as_json_array(items: str) -> str:
    return f"'[[' || group_concat({items}, '],[') || ']]'"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _seal(value: object) -> bytes:
    """SQLite checks its own structure but not the content of a blob."""
    data = msgspec.msgpack.encode(value)
    return data + zlib.crc32(data).to_bytes(4)


def _unseal(blob: bytes, kind: Any) -> Any:
    data = memoryview(blob)[:-4]
    if zlib.crc32(data).to_bytes(4) != blob[-4:]:
        raise msgspec.DecodeError("a checksum does not match")
    return msgspec.msgpack.decode(data, type=kind)
