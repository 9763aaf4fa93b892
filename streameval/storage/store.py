"""Every read and write of the state file. One connection serves all threads, under `lock`."""

import ctypes
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from threading import RLock
from typing import Any, Literal, TypeVar

import msgspec

from streameval.errors import Damaged, StoreUnavailable
from streameval.storage import state_file
from streameval.storage.blobs import decoded_note, encoded_note, is_intact
from streameval.storage.block_store import BlockFolder, BlockStore

T = TypeVar("T")
log = logging.getLogger(__name__)

# Small values, kept as JSON: a generation's under its key, and a model's under its name.
GenerationNote = Literal["tally", "segments", "ids", "days", "windows"]
ModelNote = Literal["model", "alerts", "rejected", "verdict", "versions", "volume"]
MonitorNote = Literal[
    "rejections",
    "position",
    "clock",
    "number",
    "layout",
    "told",
    "backup",
    "backed up",
    "gap",
    "monitor",
    "mutes",
    "incidents",
]
Note = GenerationNote | ModelNote | MonitorNote
# Recent rows, which are deleted once a checkpoint, a run or a sealed file holds the same.
Kind = Literal["changes", "ids", "events"]

_VALUES = 30_000  # in one statement; SQLite 3.32 takes 32,766
_ROOM = 1 << 17  # bytes, for the file that SQLite shares


class Store:
    def __init__(self, place: Path | Literal["memory"]) -> None:
        state_file.require_sqlite()
        self.lock = RLock()
        self.failure: str | None = None  # of the latest write
        self.path: Path | str = "the state"
        self._claim: state_file.Claim | None = None
        self.number = self._saved_number = 0  # of the latest row or generation
        self._rows: dict[str, list[Sequence[object]]] = {}
        with ExitStack() as opened:
            if isinstance(place, Path):
                self._claim = opened.enter_context(state_file.Claim(place))
                self.path = path = place / state_file.NAME
                (state_file.vet if path.exists() else state_file.create)(path)
            self.blocks = BlockFolder(place) if isinstance(place, Path) else BlockStore()
            self._connect()
            opened.callback(lambda: self._db.close())
            if self.version == state_file.VERSION:
                self.resume()
            self._opened = opened.pop_all()

    def close(self) -> None:
        with self.lock:  # SQLite crashes if it is closed under another thread's query
            self._opened.close()

    def resume(self) -> None:
        """Go on from the last commit. For an older format, the migration calls this."""
        self.number = self._saved_number = self.note("number", "", int) or 0
        self.blocks.commit = self.number
        self.lacks_commits = bool(self._claim and self._claim.acknowledged > self.number)

    def _connect(self) -> None:
        """A full disk has no room for the file through which SQLite shares its log with a backup.
        The state is then opened for this process alone, until there is room again."""
        self._is_exclusive = False
        with self.translated():
            if not self._claim:
                self._db = _connection(":memory:", state_file.SCHEMA)
                return
            try:
                self._db = _connection(self.path, _DURABLE)
            except sqlite3.OperationalError:
                self._db = _connection(self.path, "PRAGMA locking_mode = EXCLUSIVE;" + _DURABLE)
                self._is_exclusive = True
            self._claim.watch()

    def disown(self) -> None:
        """In a forked child: leave the folder to the parent. The store must not be used again."""
        assert self._claim
        self._claim.disown()
        # Never collected, even at exit: SQLite would close with a stale view, and delete the log.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on disk afterwards, or none of it."""
        with self.lock:
            try:
                if self._is_exclusive and (disk := self.blocks.disk()) and disk.free > _ROOM:
                    self.require_present()
                    self._db.close()
                    self._connect()
                self.run("BEGIN")
                written = self._db.total_changes
                yield
                if self.number != self._saved_number:
                    self.put("number", "", self.number)
                self.require_present()
                self.run("COMMIT")
            except BaseException as error:
                self.failure = str(error) if isinstance(error, StoreUnavailable) else self.failure
                self._rows.clear()
                with suppress(sqlite3.Error):
                    self._db.rollback()
                raise
            self.failure = None if self._db.total_changes > written else self.failure
            if self._claim and self.number != self._saved_number:
                self._claim.acknowledge(self.number)
            self._saved_number = self.blocks.commit = self.number

    def require_present(self) -> None:
        if self._claim:
            self._claim.require_present()

    def require_sound_keys(self) -> None:
        """No checksum covers a row's key. But SQLite holds it twice, and the two must agree."""
        for table, key in (("notes", "kind, name"), ("panes", "model, axis, pane, segment")):
            keys = f"SELECT rowid, {key} FROM {table}"
            index = f"sqlite_autoindex_{table}_1"
            if self.run(f"SELECT 1 FROM ({keys} NOT INDEXED EXCEPT {keys} INDEXED BY {index})"):
                raise Damaged(state_file.damaged(self.path, f"a key of its {table} is wrong"))

    def next_number(self) -> int:
        with self.lock:
            self.number += 1
            return self.number

    def new_key(self) -> str:
        """For a generation. Format 1 used the model's name, which never starts with a space."""
        return f" {self.next_number()}"

    @property
    def version(self) -> int:
        return int(self.run("PRAGMA user_version")[0][0])

    def put(self, kind: Note, name: str, value: object) -> None:
        self.replace("notes", (kind, name, encoded_note(value)))

    def note(self, kind: Note, name: str, type: type[T]) -> T | None:
        sql = "SELECT CAST(value AS BLOB) FROM notes WHERE kind = ? AND name = ?"
        rows = self.run(sql, kind, name)
        with self.translated():
            return decoded_note(rows[0][0], type) if rows else None

    def notes(self, kind: Note, type: type[T]) -> dict[str, T]:
        """All of a kind, by their names."""
        rows = self.run("SELECT name, CAST(value AS BLOB) FROM notes WHERE kind = ?", kind)
        with self.translated():
            return {name: decoded_note(value, type) for name, value in rows}

    def intact(self, table: str, type: type[T], rows: Iterable[tuple[int, bytes]]) -> dict[int, T]:
        """Decode numbered rows of the alerts or the points. They are history, which nothing can
        make again, so a damaged one is left out."""
        found = {}
        for number, content in rows:
            try:
                found[number] = decoded_note(content, type)
            except Damaged:
                log.error(
                    "row %d of the %s in %s is damaged, and is left out", number, table, self.path
                )
        return found

    def names(self, kind: Note) -> set[str]:
        return {name for (name,) in self.run("SELECT name FROM notes WHERE kind = ?", kind)}

    def damaged_names(self, kind: Note) -> set[str]:
        sql = "SELECT name, CAST(value AS BLOB) FROM notes WHERE kind = ?"
        return {name for name, value in self.run(sql, kind) if not is_intact(value)}

    def keep_a_copy(self) -> None:
        """Copy the state file beside itself, before something damaged in it is given up."""
        copy = Path(f"{self.path}.{self.number}.damaged")
        with self.lock:
            state_file.write_whole(self._db, copy)
        log.error("%s is damaged, and a copy of it as it was is kept as %s", self.path, copy.name)

    def drop(self, kind: Note, name: str) -> None:
        self.run("DELETE FROM notes WHERE kind = ? AND name = ?", kind, name)

    def append(self, kind: Kind, owner: str, content: bytes) -> int:
        """Inside a transaction. Gives the row's number. Events belong to a model, and the other
        kinds to a generation."""
        self.number += 1
        self.replace("journal", (self.number, owner, content, kind))
        return self.number

    def recent(self, kind: Kind) -> list[tuple[int, str, bytes]]:
        return self.run(
            "SELECT number, model, changes FROM journal WHERE kind = ? ORDER BY 1", kind
        )

    def drop_recent(self, kind: Kind, owner: str, first: int) -> None:
        """Delete an owner's rows, from the one with this number on."""
        sql = "DELETE FROM journal WHERE kind = ? AND model = ? AND number >= ?"
        self.run(sql, kind, owner, first)

    def delete_recent(self, numbers: Iterable[int]) -> None:
        self.delete("journal", numbers)

    def delete(self, table: str, numbers: Iterable[int]) -> None:
        sql = f"DELETE FROM {table} WHERE number IN (SELECT value FROM json_each(?))"
        self.run(sql, msgspec.json.encode([*numbers]).decode())

    def scrub(self) -> None:
        """Deleted rows are overwritten in the file, but linger in SQLite's log until this."""
        with suppress(StoreUnavailable):
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def rewrite(self) -> None:
        """Write the file anew, and empty the log. SQLite overwrites what is deleted, but not every
        copy that it left behind when it moved a row between pages."""
        with self.lock:
            self.run("VACUUM")
            ((is_busy, _, _),) = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_busy:
            raise StoreUnavailable(f"another program is reading {self.path}")

    def replace(self, table: str, row: Sequence[object]) -> None:
        """Inside a transaction. Rows go to SQLite together, before the next statement: for each
        one alone, the thread would give up the GIL and queue for it behind an evaluation."""
        self._rows.setdefault(table, []).append(row)

    def run(self, sql: str, *values: object) -> list[Any]:
        with self.lock:
            try:
                while self._rows:
                    self._write(*self._rows.popitem())
                return self._db.execute(sql, values).fetchall()
            except sqlite3.Error:
                with self.translated():
                    raise

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Errors of SQLite, and of decoding what it held, as errors that name the file."""
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise StoreUnavailable(f"cannot use {self.path}: {error}") from None
        except (sqlite3.DatabaseError, ValueError) as error:
            if isinstance(error, StoreUnavailable) and str(self.path) in str(error):
                raise
            raise Damaged(state_file.damaged(self.path, str(error))) from None

    def _write(self, table: str, rows: list[Sequence[object]]) -> None:
        step, marks = _VALUES // len(rows[0]), f"({','.join('?' * len(rows[0]))})"
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            sql = f"REPLACE INTO {table} VALUES {','.join([marks] * len(some))}"
            self._db.execute(sql, [*chain.from_iterable(some)])


def _connection(target: Path | str, script: str) -> sqlite3.Connection:
    db = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
    try:
        db.executescript(script + _TUNING + "SELECT count(*) FROM sqlite_master;")
    except BaseException:
        db.close()
        raise
    return db


# Without fullfsync, a sync on macOS stops at the drive's cache.
_DURABLE = "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
_TUNING = """
PRAGMA cache_size = -16384;
PRAGMA wal_autocheckpoint = 4096;
PRAGMA journal_size_limit = 33554432;
PRAGMA secure_delete = ON;
"""
