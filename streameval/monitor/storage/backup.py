"""A consistent and verified copy of a state, taken beside a running monitor."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from streameval.errors import Damaged, StreamevalError, shown
from streameval.monitor.days import as_date
from streameval.monitor.storage import state_file
from streameval.monitor.storage.blobs import decoded
from streameval.monitor.storage.ids import StoredIds
from streameval.monitor.storage.record import Record
from streameval.monitor.storage.shelf import File, Folder, sync

T = TypeVar("T")


def backup(folder: Path, target: Path) -> Path:
    """`target` can then be a state_dir. Until it is whole, a mark in it keeps it from being one."""
    source, copy, mark = (
        folder / state_file.NAME,
        target / state_file.NAME,
        target / state_file.MARK,
    )
    if not source.exists():
        raise StreamevalError(f"there is no state in {folder}: give --state-dir or --config")
    if copy.exists() and not mark.exists():
        raise StreamevalError(f"{copy} already exists: back up into a new folder")
    state_file.vet(source)
    try:
        target.mkdir(parents=True, exist_ok=True)
        mark.touch()
        sync(target)
        _copy(Folder(folder), source, Folder(target), copy)
        mark.unlink()
        sync(target)
    except OSError as error:
        raise StreamevalError(f"cannot write {target}: {error.strerror}") from None
    except sqlite3.DatabaseError as error:
        raise state_file.damaged(source, str(error)) from None
    return copy


def _copy(shelf: Folder, source: Path, new_shelf: Folder, copy: Path) -> None:
    with shelf.pinned():
        with closing(state_file.read_only(source)) as db:
            state_file.write_whole(db, copy)
        with closing(sqlite3.connect(copy)) as db:
            _verify(db, source)
            files = {*_files(db)}
        new_shelf.path.mkdir(exist_ok=True)
        for file in files:
            shelf.verify(file)
            shutil.copyfile(shelf.path / file.name, new_shelf.path / file.name)
            sync(new_shelf.path / file.name)
    new_shelf.sweep([file.name for file in files])  # of a backup that was cut short
    sync(new_shelf.path)


def _files(db: sqlite3.Connection) -> Iterator[File]:
    for record in _notes(db, "model", Record).values():
        yield from (each.file for each in (record.journal.files if record.journal else ()))
    indexes = _notes(db, "ids", StoredIds)
    for key in indexes.keys() & _owners(db).keys():
        yield from (run.file for run in indexes[key].runs)


def _verify(db: sqlite3.Connection, source: Path) -> None:
    if (problem := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise state_file.damaged(source, problem.splitlines()[-1])
    owners = _owners(db)
    blobs = "SELECT model, axis, pane, content FROM panes UNION ALL SELECT model, '', 0, changes"
    for key, axis, index, content in db.execute(f"{blobs} FROM journal"):
        with suppress(Damaged):
            decoded(content, msgspec.Raw)
            continue
        part = f"the day {as_date(index)}" if axis == "days" else "a window" if axis else "a commit"
        raise state_file.damaged(source, f"{part} of the model {shown(owners.get(key, key))}")


def _owners(db: sqlite3.Connection) -> dict[str, str]:
    """The model of each build that is in use."""
    return {key: name for name, each in _notes(db, "model", Record).items() for key in each.builds}


def _notes(db: sqlite3.Connection, kind: str, type: type[T]) -> dict[str, T]:
    rows = db.execute("SELECT name, value FROM notes WHERE kind = ?", [kind])
    try:
        return {name: msgspec.json.decode(value, type=type) for name, value in rows}
    except msgspec.DecodeError as error:
        raise sqlite3.DatabaseError(error) from None
