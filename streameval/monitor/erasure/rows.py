"""The kept rows that have a value in a field, and those that belong with them.

An id is contested if a row with another value has it too, as when an id is used again. The rows of
such an id are judged one by one.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.config import ModelConfig
from streameval.config.durations import microseconds
from streameval.events.batch import NO_VALUE, Batch, Coded
from streameval.events.ids import part_keys, split_ids
from streameval.ingest.join import Arrival, Join
from streameval.results import Segment
from streameval.sketch.arrays import Mask
from streameval.stats import whole_numbers
from streameval.stats.sameness import segment_key
from streameval.storage.event_log import EventLog, chunks
from streameval.storage.events import Events
from streameval.storage.id_index import IdIndex


class Row(NamedTuple):
    """`has_the_value` is None if it has none. A shared label has its original's id and arrival."""

    position: int
    id: str
    arrived: int
    is_shared: bool
    has_the_value: bool | None


def stored(event_log: EventLog, fields: Sequence[str]) -> Iterator[tuple[int, Events]]:
    """Every row, even if it is undone, with the position of the first of each chunk."""
    for chunk in chunks(event_log.pieces):
        yield chunk[0].meta.start, event_log.whole(chunk, fields)


def keys_of(batch: Batch) -> list[str | None]:
    return whole_numbers.keys(batch.ids or [None] * len(batch))


def with_the_value(
    event_log: EventLog, where: Segment, id_names: Sequence[str]
) -> tuple[set[str], list[int]]:
    """The ids of the rows that have it, and the positions of those that have no id."""
    ids, positions = set[str](), list[int]()
    for start, events in stored(event_log, [where.field]):
        if where.field in id_names:
            matches = _has_part(events.batch, where, id_names)
        else:
            matches = _has_value(events.batch, where)
        rows = matches.nonzero()[0]
        keys = keys_of(events.batch.at(rows))
        ids.update(filter(None, keys))
        positions += (start + row for row, key in zip(rows.tolist(), keys, strict=True) if not key)
    return ids, positions


def contested(event_log: EventLog, ids: set[str], where: Segment) -> set[str]:
    """Those of some ids that a row with another value has, unless that row is undone."""
    found = set[str | None]()
    for start, events in stored(event_log, [where.field]) if ids else ():
        differs = _has_any_value(events.batch, where.field) & ~_has_value(events.batch, where)
        rows = np.flatnonzero(differs & event_log.standing(events, start))
        found.update(ids.intersection(keys_of(events.batch.at(rows))))
    return {*filter(None, found)}


def rows_to_erase(
    event_log: EventLog,
    ids: set[str],
    where: Segment,
    settings: ModelConfig,
    erased_originals: Container[tuple[str, int]],
) -> list[Row]:
    """Of the rows with contested ids. One with no value goes with the prediction that it joined,
    and a shared label goes with its original."""
    rows, standing, erased = list[Row](), list[Events](), list[Row]()
    for start, events in stored(event_log, [where.field]):
        is_wanted = np.array([key in ids for key in keys_of(events.batch)], np.bool_)
        stands = event_log.standing(events, start)
        undone = _rows(events, start, is_wanted & ~stands, where)
        erased += (row for row in undone if row.has_the_value is not False)
        rows += _rows(events, start, is_wanted & stands, where)
        bare = replace(events.batch, features={}, classes=None)
        standing.append(Events(bare, events.origins).where(is_wanted & stands))
    if not rows:
        return erased
    for number, row in enumerate(rows):
        if row.is_shared and (row.id, row.arrived) in erased_originals:
            rows[number] = row._replace(has_the_value=True)
    join = _joined(Events.joined(standing), event_log, settings)
    lives = [*zip((row.id for row in rows), join.began.tolist(), strict=True)]
    goes: dict[tuple[str, int], bool] = {}  # by the life of an id
    for life, row, predicts in zip(lives, rows, join.predicts.tolist(), strict=True):
        if row.has_the_value is not None and (predicts or life not in goes):
            goes[life] = row.has_the_value
    for life, row in zip(lives, rows, strict=True):
        if row.has_the_value or (row.has_the_value is None and goes.get(life)):
            erased.append(row)
    return erased


def _rows(events: Events, start: int, chosen: Mask, where: Segment) -> Iterator[Row]:
    batch, origins = events = events.where(chosen)
    if origins:
        values = zip(_has_any_value(batch, where.field), _has_value(batch, where), strict=True)
        yield from map(
            Row,
            (start + chosen.nonzero()[0]).tolist(),
            filter(None, keys_of(batch)),
            events.per_row([origin.arrived for origin in origins]).tolist(),
            events.per_row([bool(origin.shared_by) for origin in origins]).tolist(),
            (bool(is_it) if has_one else None for has_one, is_it in values),
        )


def _joined(events: Events, event_log: EventLog, settings: ModelConfig) -> Join:
    """As they were joined when they came. Other settings do not bear on which rows meet."""
    arrival = Arrival(*events.arrivals(), events.shared, microseconds(settings.join_timeout))
    return Join(events.batch, [IdIndex(event_log.blocks)], arrival, ModelConfig())


def _has_part(batch: Batch, where: Segment, id_names: Sequence[str]) -> Mask:
    """For a field that is the id, or a part of it."""
    parts = split_ids(batch.ids or [None] * len(batch), len(id_names))
    wanted, *texts = part_keys([where.value, *parts[id_names.index(where.field)]])
    return np.array([text == wanted for text in texts], np.bool_)


def _has_any_value(batch: Batch, field: str) -> Mask:
    column = batch.features.get(field, np.full(len(batch), np.nan))
    if isinstance(column, Coded):
        return np.array([text != NO_VALUE for text in column.values], np.bool_)[column.codes]
    return ~np.isnan(column)


def _has_value(batch: Batch, where: Segment) -> Mask:
    column, key = batch.features.get(where.field), segment_key(where.value)
    if isinstance(column, Coded):
        is_same: Mask = np.array([segment_key(text) == key for text in column.values], np.bool_)
        return is_same[column.codes]
    try:
        number = float(key)
    except ValueError:
        number = np.nan
    # A text such as 007 is not the number 7.
    if column is None or Coded.of(np.array([number])).values != [key]:
        return np.zeros(len(batch), np.bool_)
    matches: Mask = column == number
    return matches
