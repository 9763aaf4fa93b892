"""The named batches, with a row for each model that one reached, if only by shared rows."""

from collections.abc import Mapping
from itertools import compress, groupby
from operator import itemgetter

from streameval.events.times import as_datetime
from streameval.results import Upload
from streameval.storage.event_log import BlockMeta
from streameval.storage.store import Store

LISTED = 1000


def add(store: Store, name: str, model: str, rows: int, now: int, position: int | None) -> None:
    """`position` is that of the first in the event log, or None if they are not kept."""
    store.run("DELETE FROM batches WHERE name = ? AND undone", name)
    sql = """INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT (name, model) DO UPDATE
        SET events = events + excluded.events, last = excluded.last"""
    store.run(sql, name, model, rows, now, now, position)


def lose(store: Store, model: str, before: int) -> None:
    """The model's events before this position are no longer kept."""
    store.run("UPDATE batches SET position = NULL WHERE model = ? AND position < ?", model, before)


def mark_undone(store: Store, name: str) -> None:
    store.run("UPDATE batches SET undone = 1 WHERE name = ?", name)


def forget(store: Store, model: str) -> None:
    store.run("DELETE FROM batches WHERE model = ?", model)


def expire(store: Store, until: int) -> None:
    """A batch is listed for as long as any of it is kept, or came after this time."""
    sql = "SELECT name FROM batches GROUP BY name HAVING max(last) <= ? AND max(position) IS NULL"
    store.run(f"DELETE FROM batches WHERE name IN ({sql})", until)


def reached(store: Store, name: str) -> list[str]:
    return [model for (model,) in store.run("SELECT model FROM batches WHERE name = ?", name)]


def listed(
    store: Store, lost: Mapping[str, list[BlockMeta]], name: str | None = None
) -> list[Upload]:
    """The latest, newest first; or the one of that name. `lost` has each model's lost files."""
    latest = "SELECT name FROM batches GROUP BY name ORDER BY max(last) DESC LIMIT ?"
    sql = f"SELECT * FROM batches WHERE name IN ({'?' if name else latest}) ORDER BY name, model"
    uploads = []
    for batch, rows in groupby(store.run(sql, name or LISTED), itemgetter(0)):
        _, models, events, firsts, lasts, positions, undone = zip(*rows, strict=True)
        times = as_datetime(min(firsts)), as_datetime(max(lasts))
        kept = None not in positions and not any(
            position < meta.stop and last >= meta.first
            for model, position, last in zip(models, positions, lasts, strict=True)
            for meta in lost.get(model, ())
        )
        uploads.append(
            Upload(
                batch,
                [*compress(models, events)],
                sum(events),
                *times,
                kept,
                any(undone),
            )
        )
    return sorted(uploads, key=lambda upload: upload.last, reverse=True)
