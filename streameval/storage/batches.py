"""The named batches, with a row for each model that one reached, if only by shared rows."""

import json
from collections.abc import Iterable, Mapping
from itertools import compress, groupby
from operator import itemgetter

from streameval.events.times import as_datetime
from streameval.results import Upload
from streameval.storage.event_log import BlockMeta
from streameval.storage.store import Store

LISTED = 1000


def add(store: Store, name: str, model: str, rows: int, now: int, position: int | None) -> None:
    """`position` is that of the first in the event log, or None if they are not kept."""
    store.run("DELETE FROM batches WHERE name = ? AND model = ? AND undone", name, model)
    sql = """INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT (name, model) DO UPDATE
        SET events = events + excluded.events, last = excluded.last"""
    store.run(sql, name, model, rows, now, now, position)


def lose(store: Store, model: str, before: int) -> None:
    """The model's events before this position are no longer kept."""
    store.run("UPDATE batches SET position = NULL WHERE model = ? AND position < ?", model, before)


def mark_undone(store: Store, name: str, models: Iterable[str]) -> None:
    for model in models:
        store.run("UPDATE batches SET undone = 1 WHERE name = ? AND model = ?", name, model)


def forget(store: Store, model: str) -> None:
    store.run("DELETE FROM batches WHERE model = ?", model)


def expire(store: Store, until: int) -> None:
    """A batch is listed for as long as any of it is kept, or came after this time."""
    sql = "SELECT name FROM batches GROUP BY name HAVING max(last) <= ? AND max(position) IS NULL"
    store.run(f"DELETE FROM batches WHERE name IN ({sql})", until)


def reached(store: Store, name: str) -> dict[str, bool]:
    """Its models, and whether it has been undone in each."""
    return dict(store.run("SELECT model, undone FROM batches WHERE name = ?", name))


def listed(
    store: Store, lost: Mapping[str, list[BlockMeta]], name: str | None = None
) -> list[Upload]:
    """The latest, newest first; or the one of that name. They are only of the models in `lost`,
    which has the lost files of each. Of one that is partly undone, they are of the rest."""
    ours = "WITH ours AS (SELECT * FROM batches WHERE model IN (SELECT value FROM json_each(?)))"
    latest = (
        "SELECT name FROM ours GROUP BY name HAVING sum(events) ORDER BY max(last) DESC LIMIT ?"
    )
    sql = f"{ours} SELECT * FROM ours WHERE name IN ({'?' if name else latest}) ORDER BY 1, 2"
    uploads = []
    for batch, group in groupby(store.run(sql, json.dumps([*lost]), name or LISTED), itemgetter(0)):
        rows = [*group]
        if any(events and not undone for _, _, events, *_, undone in rows):
            rows = [row for row in rows if not row[-1]]
        _, models, events, firsts, lasts, positions, undone = zip(*rows, strict=True)
        times = as_datetime(min(firsts)), as_datetime(max(lasts))
        kept = None not in positions and not any(
            position < meta.stop and last >= meta.first
            for model, position, last in zip(models, positions, lasts, strict=True)
            for meta in lost[model]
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
    uploads = [upload for upload in uploads if upload.events]
    return sorted(uploads, key=lambda upload: upload.last, reverse=True)
