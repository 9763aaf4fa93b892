"""The state file as a whole: making, vetting, locking and copying it."""

import fcntl
import os
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from streameval.errors import StateInUse, StreamevalError

NAME = "state.sqlite"
VERSION = 2
_APPLICATION = int.from_bytes(b"sevl")
_PAGE = 4096
_SQLITE = (3, 32)  # for iif; upserts need 3.24, and row values 3.15

SCHEMA = f"""
PRAGMA page_size = {_PAGE};
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
CREATE TABLE notes (kind TEXT, name TEXT, value TEXT, PRIMARY KEY (kind, name));
CREATE TABLE journal (number INTEGER PRIMARY KEY, model TEXT, changes BLOB);
CREATE TABLE panes (
    model TEXT, axis TEXT, pane INTEGER, segment INTEGER, content BLOB,
    PRIMARY KEY (model, axis, pane, segment));
CREATE TABLE ids (
    number INTEGER PRIMARY KEY, model INTEGER, id TEXT, arrived INTEGER, entry TEXT,
    UNIQUE (model, id));
CREATE INDEX ids_by_arrival ON ids (model, arrived);
-- Late labels come in any order. In rows this small, a batch of them rewrites far fewer pages.
CREATE TABLE labels (number INTEGER PRIMARY KEY, label INTEGER, rank INTEGER);
CREATE TRIGGER forget_label AFTER DELETE ON ids
    BEGIN DELETE FROM labels WHERE number = old.number; END;
CREATE VIEW entries AS SELECT model, id, arrived,
    iif(label IS NULL, entry, json_replace(entry, '$[0]', label, '$[6]', rank)) AS entry
    FROM ids LEFT JOIN labels USING (number);
CREATE TABLE answers (key TEXT PRIMARY KEY, time INTEGER, answer TEXT);
CREATE INDEX answers_by_time ON answers (time);
"""


def require_sqlite() -> None:
    """Otherwise a start would succeed, and every event with an id fail."""
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.OperationalError):
        db.execute("SELECT json_quote(1)")  # a build may leave JSON out
        if sqlite3.sqlite_version_info >= _SQLITE:
            return
    raise StreamevalError(
        f"streameval needs SQLite {_SQLITE[0]}.{_SQLITE[1]} or later with its JSON functions, and "
        f"this Python's SQLite {sqlite3.sqlite_version} falls short: use a Python with a newer one"
    )


def lock(folder: Path) -> IO[bytes]:
    """Held for as long as the file is open; the system lets go when the process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / "lock").open("ab", buffering=0)
    except OSError as error:
        raise StreamevalError(
            f"cannot use the state folder {folder}: {error.strerror}; choose another state_dir"
        ) from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise StateInUse(
            f"another monitor is using {folder}: stop it, or choose another state_dir"
        ) from None
    file.truncate(0)
    return file


def unlock(file: IO[bytes]) -> None:
    """Closing is not enough while a child that was just forked still has the file open."""
    fcntl.flock(file, fcntl.LOCK_UN)


def announce(folder: Path, url: str) -> None:
    """Leave word of where the holder of the lock listens, for `reset` to find it."""
    with suppress(OSError):  # a full disk must not stop a start
        (folder / "lock").write_text(url)


def holder(folder: Path) -> str:
    return (folder / "lock").read_text()


def create(path: Path) -> None:
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(SCHEMA)
        _write_whole(empty, path)


def vet(path: Path) -> None:
    """Refuse a file that is not wholly ours before SQLite gets to write to it."""
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except OSError as error:
        raise StreamevalError(f"cannot read {path}: {error.strerror}") from None
    if len(header) < 100:
        raise damaged(path, "it is cut short")
    pages, version, application = struct.unpack(">28xI28xI4xI28x", header)
    if not header.startswith(b"SQLite format 3\0") or application != _APPLICATION:
        raise StreamevalError(f"{path} is not streameval's state: choose another state_dir")
    # A crash in SQLite's own checkpoint leaves the file short, with the rest still in the log.
    # The log is read first, because beside a running monitor pages move from it to the file.
    logged = _logged_pages(path)
    unwritten = 1 + (1 << 30) // _PAGE  # SQLite keeps this page for its locks
    absent = range(path.stat().st_size // _PAGE + 1, pages + 1)
    if version <= VERSION and any(page not in logged and page != unwritten for page in absent):
        raise damaged(path, "it is cut short")
    if logged:
        try:
            with closing(_read_only(path)) as db:
                version = db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise damaged(path, str(error)) from None
    if version > VERSION:
        raise StreamevalError(
            f"{path} has the newer format {version}, and this release reads up to {VERSION}: "
            "upgrade streameval"
        )


def damaged(path: Path | str, cause: str) -> StreamevalError:
    return StreamevalError(
        f"{path} is damaged ({cause}): restore a backup, or move its folder away"
    )


def backup(folder: Path, target: Path) -> Path:
    """A consistent copy, taken beside a running monitor. `target` can then be a state_dir."""
    source, copy = folder / NAME, target / NAME
    if not source.exists():
        raise StreamevalError(f"there is no state in {folder}: give --state-dir or --config")
    if copy.exists():
        raise StreamevalError(f"{copy} already exists: back up into a new folder")
    vet(source)
    with closing(_read_only(source)) as db:
        _write_whole(db, copy)
    return copy


def _log(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def _logged_pages(path: Path) -> set[int]:
    """The pages in the write-ahead log. A frame with another salt is left from an earlier log."""
    pages = set()
    with suppress(OSError), _log(path).open("rb", buffering=0) as log:
        salt = log.read(32)[16:24]
        while len(frame := log.read(24 + _PAGE)) == 24 + _PAGE and frame[8:16] == salt:
            pages.add(int.from_bytes(frame[:4]))
    return pages


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def _write_whole(db: sqlite3.Connection, path: Path) -> None:
    """Under its own name the file is complete or absent, so an empty one is always damage."""
    if _log(path).exists():  # SQLite would apply it to the new file
        raise StreamevalError(f"{_log(path)} is left from another state: move it away too")
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial)) as copy:
            db.backup(copy)
        partial.rename(path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except (OSError, sqlite3.Error) as error:
        with suppress(OSError):
            partial.unlink()
        raise StreamevalError(f"cannot write {path}: {error}") from None
