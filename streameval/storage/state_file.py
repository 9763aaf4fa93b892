"""The state file as a whole: making, vetting and locking it."""

import fcntl
import os
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from streameval.errors import StateInUse, StoreUnavailable, StreamevalError
from streameval.storage.block_store import DAMAGED, FOLDER, BlockFolder, sync

NAME = "state.sqlite"
MARK = "unfinished-backup"
UNKNOWN = "unknown"  # a folder, for the files that the state does not know
VERSION = 3
_SIDE_FILES = ("lock", "acknowledged")
_APPLICATION = int.from_bytes(b"sevl")
_PAGE = 4096
_SQLITE = (3, 32)  # for 32,766 values in a statement

SINCE_FORMAT_1 = (
    """CREATE TABLE batches (
        name TEXT, model TEXT, events INTEGER, first INTEGER, last INTEGER, position INTEGER,
        undone INTEGER, PRIMARY KEY (name, model))""",
    """CREATE TABLE alerts (
        number INTEGER PRIMARY KEY, time INTEGER, model TEXT, open INTEGER, waiting INTEGER,
        content BLOB)""",
    "CREATE INDEX alerts_by_model ON alerts (model, time)",
    "CREATE TABLE points (number INTEGER PRIMARY KEY, model TEXT, name TEXT, content BLOB)",
)
SCHEMA = f"""
PRAGMA page_size = {_PAGE};
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
CREATE TABLE notes (kind TEXT, name TEXT, value BLOB, PRIMARY KEY (kind, name));
CREATE TABLE journal (number INTEGER PRIMARY KEY, model TEXT, changes BLOB, kind TEXT);
CREATE TABLE panes (
    model TEXT, axis TEXT, pane INTEGER, segment INTEGER, content BLOB,
    PRIMARY KEY (model, axis, pane, segment));
CREATE TABLE answers (key TEXT PRIMARY KEY, time INTEGER, answer BLOB);
CREATE INDEX answers_by_time ON answers (time);
{";".join(SINCE_FORMAT_1)};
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


class Claim:
    """A monitor's hold on a state folder. The system lets go of it when the process dies."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._opened: dict[Path, int] = {}
        if (folder / MARK).exists():
            raise StreamevalError(f"{folder} is a backup that was cut short: take it again")
        try:
            _require_no_orphans(folder)
            (folder / FOLDER).mkdir(parents=True, exist_ok=True)
            # The folder is locked, since a file can be deleted. The first release locks the file.
            self._fds = [os.open(folder, os.O_RDONLY)]
            self._fds += (
                os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o666) for name in _SIDE_FILES
            )
        except OSError as error:
            raise StreamevalError(
                f"cannot use the state folder {folder}: {error.strerror}; choose another state_dir"
            ) from None
        try:
            for fd in self._fds[:2]:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.disown()
            raise StateInUse(
                f"another monitor is using {folder}: stop it, or choose another state_dir"
            ) from None
        os.ftruncate(self._fds[1], 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for fd in self._fds[:2]:  # a child that was just forked may hold them open too
            fcntl.flock(fd, fcntl.LOCK_UN)
        self.disown()

    def disown(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def watch(self) -> None:
        """Note the files that SQLite has opened, for `require_present`."""
        path = self._folder / NAME
        self._opened = {file: file.stat().st_ino for file in (path, _log(path)) if file.exists()}

    @property
    def acknowledged(self) -> int:
        """The number of the last commit. SQLite ends its log at any damage, and says nothing."""
        return _acknowledged(self._folder)

    def acknowledge(self, number: int) -> None:
        """Not synced, so after a power cut it may be behind the state, but never ahead."""
        with suppress(OSError):
            os.pwrite(self._fds[2], b"%20d" % number, 0)

    def require_present(self) -> None:
        """SQLite would go on writing to a file that has been deleted."""
        for path, inode in self._opened.items():
            with suppress(OSError):
                if path.stat().st_ino == inode:
                    continue
            raise StoreUnavailable(f"{path} has been removed or replaced: restart the monitor")


def _acknowledged(folder: Path) -> int:
    with suppress(FileNotFoundError, ValueError):
        return int((folder / "acknowledged").read_bytes())
    return 0


def _require_no_orphans(folder: Path) -> None:
    """A new state would know nothing of the folder's files, and would delete them."""
    if not (folder / NAME).exists() and (BlockFolder(folder).names() or _acknowledged(folder)):
        raise StreamevalError(
            f"{folder / NAME} is missing, but the rest of its state is there: put it back or "
            "restore a backup; to start afresh, move the whole folder away"
        )


def announce(folder: Path, url: str) -> None:
    """Leave word of where the holder of the lock listens, for `reset` to find it."""
    with suppress(OSError):  # a full disk must not stop a start
        (folder / "lock").write_text(url)


def has_been_used(folder: Path) -> bool:
    return (folder / "lock").exists()


def holder(folder: Path) -> str:
    with suppress(OSError):
        return (folder / "lock").read_text()
    return ""


def set_aside(path: Path | str) -> list[str]:
    """The files beside a state that were damaged or unknown, and were left for a person to read."""
    if not isinstance(path, Path):
        return []
    patterns = f"{NAME}.*{DAMAGED}", f"{FOLDER}/*{DAMAGED}", f"{UNKNOWN}/*"
    files = (file for pattern in patterns for file in path.parent.glob(pattern))
    return sorted(str(file.relative_to(path.parent)) for file in files)


def create(path: Path) -> None:
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(SCHEMA)
        write_whole(empty, path)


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
    logged, logged_version = _logged(path)
    version = logged_version or version
    unwritten = 1 + (1 << 30) // _PAGE  # SQLite keeps this page for its locks
    absent = range(path.stat().st_size // _PAGE + 1, pages + 1)
    if version <= VERSION and any(page not in logged and page != unwritten for page in absent):
        raise damaged(path, "it is cut short")
    if version > VERSION:
        raise StreamevalError(
            f"{path} has the newer format {version}, and this release reads up to {VERSION}: "
            "upgrade streameval"
        )


def damaged(path: Path | str, cause: str) -> StreamevalError:
    return StreamevalError(
        f"{path} is damaged ({cause}): restore a backup, or move its folder away"
    )


def _log(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def _logged(path: Path) -> tuple[set[int], int | None]:
    """The pages in the write-ahead log, and the format that its last commit to the first page
    gives. A frame with another salt is left from an earlier log."""
    pages, written, committed = set(), None, None
    with suppress(OSError), _log(path).open("rb", buffering=0) as file:
        salt = file.read(32)[16:24]
        while len(frame := file.read(24 + _PAGE)) == 24 + _PAGE and frame[8:16] == salt:
            page, ends_commit, version = struct.unpack_from(">II16x60xI", frame)
            pages.add(page)
            if page == 1:
                written = version
            if ends_commit:
                committed = written
    return pages, committed


def for_a_backup(path: Path) -> sqlite3.Connection:
    """A connection that leaves a running monitor alone. On a full disk there is no room to share
    the state, so it must then have it to itself."""
    for mode, locking in (("ro", "NORMAL"), ("rw", "EXCLUSIVE")):
        db = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True, timeout=2)
        try:
            db.executescript(f"PRAGMA locking_mode = {locking}; SELECT count(*) FROM notes")
        except sqlite3.OperationalError as error:
            db.close()
            cause = error
        else:
            return db
    raise StreamevalError(
        f"cannot read {path} ({cause}): if its disk is full, stop the monitor first"
    )


def write_whole(db: sqlite3.Connection, path: Path) -> None:
    """Under its own name the file is complete or absent, so an empty one is always damage."""
    if _log(path).exists():  # SQLite would apply it to the new file
        raise StreamevalError(f"{_log(path)} is left from another state: move it away too")
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial)) as copy:
            db.backup(copy)
        sync(partial)
        partial.rename(path)
        sync(path.parent)
    except (OSError, sqlite3.Error) as error:
        with suppress(OSError):
            partial.unlink()
        raise StreamevalError(f"cannot write {path}: {error}") from None
