"""A consistent and verified copy of a state, taken beside a running monitor."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from streameval.errors import Damaged, StoreUnavailable, StreamevalError, shown
from streameval.events.days import as_date
from streameval.monitor.migrations import kind_of_rows, present_note
from streameval.storage import state_file
from streameval.storage.blobs import decoded_note, is_intact
from streameval.storage.block_store import FOLDER, BlockFolder, File, sync
from streameval.storage.id_index import StoredIds
from streameval.storage.record import Record

T = TypeVar("T")


def backup(folder: Path, target: Path) -> tuple[Path, list[str]]:
    """Copy a state, and say what damage the copy has from it.

    `target` can then be a state_dir. Until it is whole, a mark in it keeps it from being one.
    """
    if not (folder / state_file.NAME).exists():
        raise StreamevalError(f"there is no state in {folder}: give --state-dir or --config")
    has_a_state = (target / state_file.NAME).exists() or BlockFolder(target).names()
    if has_a_state and not (target / state_file.MARK).exists():
        raise StreamevalError(f"a state already exists in {target}: back up into a new folder")
    state_file.vet(folder / state_file.NAME)
    return target / state_file.NAME, copy_state(folder, target)


def copy_state(folder: Path, target: Path, earlier: Path | None = None) -> list[str]:
    """The files that an `earlier` backup has are shared with it, as hard links.

    A monitor can call this on its own state, since only SQLite opens the state file here. Closing
    that file in any other way would end the locks that the process has on it.
    """
    source, mark = folder / state_file.NAME, target / state_file.MARK
    try:
        target.mkdir(parents=True, exist_ok=True)
        mark.touch()
        sync(target)
        damage = _copy(folder, target, earlier)
        mark.unlink()
        sync(target)
    except OSError as error:
        raise StreamevalError(f"cannot write {target}: {error.strerror}") from None
    except sqlite3.OperationalError as error:
        raise StreamevalError(f"cannot copy {source}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise state_file.damaged(source, str(error)) from None
    return damage


def _copy(folder: Path, target: Path, earlier: Path | None) -> list[str]:
    source, copy = folder / state_file.NAME, target / state_file.NAME
    blocks, new_blocks = BlockFolder(folder), BlockFolder(target)

    def copy_file(file: File) -> None:
        if earlier:
            with suppress(StoreUnavailable, OSError):  # it is new, or the disk has no hard links
                BlockFolder(earlier).verify(file)
                os.link(earlier / FOLDER / file.name, new_blocks.path / file.name)
                return
        blocks.verify(file)
        shutil.copyfile(blocks.path / file.name, new_blocks.path / file.name)
        sync(new_blocks.path / file.name)

    new_blocks.path.mkdir(exist_ok=True)
    new_blocks.sweep(())  # of a backup that was cut short
    with blocks.pinned():
        with closing(state_file.for_a_backup(source)) as db:
            state_file.write_whole(db, copy)
        with closing(sqlite3.connect(copy)) as db, db:
            damage = [*_damaged_rows(db, source), *_copy_files(db, copy_file)]
            # A monitor that starts from the copy then knows that it may lack later events.
            db.execute("REPLACE INTO notes VALUES ('backup', '', 'true')")
            db.execute("DELETE FROM notes WHERE kind = 'backed up'")
    sync(copy)
    sync(new_blocks.path)
    return damage


def _copy_files(db: sqlite3.Connection, copy: Callable[[File], None]) -> Iterator[str]:
    """Gives a line for each file that is damaged."""
    for model, record in _notes(db, "model", Record).items():
        for sealed in record.event_log.files if record.event_log else ():
            try:
                copy(sealed.file)
            except Damaged:
                yield f"in the backup of the model {shown(model)}, {sealed.gap}"
    indexes, owners = _notes(db, "ids", StoredIds), _owners(db)
    runs = {run.file: owners[key] for key in indexes.keys() & owners for run in indexes[key].runs}
    for file, model in runs.items():
        try:
            copy(file)
        except Damaged as error:
            yield f"{error}; kept events can rebuild the ids of the model {shown(model)}"


def _damaged_rows(db: sqlite3.Connection, source: Path) -> Iterator[str]:
    """Gives a line for each that a monitor can do without. Any other damage is refused."""
    if (problem := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise state_file.damaged(source, problem.splitlines()[-1])
    for (kind,) in db.execute("SELECT DISTINCT kind FROM notes").fetchall():
        _notes(db, kind, msgspec.Raw)
    owners = _owners(db)
    (version,) = db.execute("PRAGMA user_version").fetchone()
    commits = f"SELECT model, {kind_of_rows(version)}, 0, changes FROM journal"
    for key, kind, index, content in db.execute(
        f"SELECT model, axis, pane, content FROM panes UNION ALL {commits}"
    ):
        if is_intact(content):
            continue
        model = f"the model {shown(owners.get(key, key))}"
        if kind == "events":
            raise state_file.damaged(source, f"recent events of {model}")
        part = f"the day {as_date(index)}" if kind == "days" else "a window or a commit"
        yield f"{part} of {model} is damaged; kept events can rebuild it"


def _owners(db: sqlite3.Connection) -> dict[str, str]:
    """The model of each generation that is in use."""
    return {
        key: name
        for name, record in _notes(db, "model", Record).items()
        for key in record.generations
    }


def _notes(db: sqlite3.Connection, kind: str, type: type[T]) -> dict[str, T]:
    rows = db.execute("SELECT name, value FROM notes WHERE kind = ?", [kind])
    try:
        return {name: decoded_note(present_note(kind, value), type) for name, value in rows}
    except (Damaged, msgspec.DecodeError) as error:
        raise sqlite3.DatabaseError(error) from None
