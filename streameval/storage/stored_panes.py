"""The table of panes, with a row for each segment of each."""

import json
from collections.abc import Iterable, Iterator
from typing import get_args

import numpy as np
from msgspec import Struct

from streameval.panes.axes import LAST
from streameval.panes.series import Pane
from streameval.sketch.class_summary import ClassSummary, new_table
from streameval.sketch.spec import SketchSpec
from streameval.sketch.stored import StoredClasses, StoredSummary
from streameval.sketch.summary import WHOLE
from streameval.storage.blobs import decoded, encoded
from streameval.storage.store import GenerationNote, Store

Row = tuple[str, str, int, int, bytes]  # a generation, an axis, a pane, a segment and its content

_ONE = "(model, axis, pane) = (?, ?, ?)"


class _Content(Struct, array_like=True):
    first_taken: int
    first: int
    last: int
    summary: StoredSummary | None
    features: dict[str, bytes] = {}  # only with the whole model
    classes: StoredClasses | None = None  # in place of the summary


def rows(key: str, axis: str, index: int, pane: Pane, segments: Iterable[int]) -> Iterator[Row]:
    for segment in segments:
        content = _Content(pane.first_taken, pane.first, pane.last, None)
        if isinstance(summary := pane.summaries[segment], ClassSummary):
            content.classes = StoredClasses.of(summary)
        else:
            content.summary = StoredSummary.of(summary)
        if segment == WHOLE:
            content.features = {
                feature: counts.astype("<f8").tobytes() for feature, counts in pane.features.items()
            }
        yield key, axis, index, segment, encoded(content)


def read(
    store: Store, key: str, axis: str, index: int, spec: SketchSpec, only: int | None = None
) -> Pane | None:
    """With all its segments or `only` one, brought to this spec. Its times are those stored with
    the first, and every change touches the whole model's."""
    sql = f"SELECT segment, content FROM panes WHERE {_ONE} AND segment BETWEEN ? AND ? ORDER BY 1"
    found = store.run(sql, key, axis, index, only or WHOLE, LAST if only is None else only)
    pane, summaries = None, {}
    with store.translated():
        for segment, content in found:
            row = decoded(content, _Content)
            features = {key: np.frombuffer(counts, "<f8") for key, counts in row.features.items()}
            pane = pane or Pane(new_table(spec), row.first_taken, row.first, row.last, features)
            summaries[segment] = (row.classes or row.summary).summary(spec)
    if pane:
        pane.summaries.add_summaries(summaries)
    return pane


def places(store: Store, key: str) -> list[tuple[str, int]]:
    """The axis and index of each pane of a generation."""
    return store.run("SELECT DISTINCT axis, pane FROM panes WHERE model = ?", key)


def drop(store: Store, key: str, ranges: Iterable[tuple[str, range]]) -> None:
    """The panes with these indices on these axes."""
    sql = """DELETE FROM panes WHERE rowid IN (SELECT panes.rowid FROM json_each(?) CROSS JOIN panes
        ON model = ? AND axis = json_extract(value, '$[0]')
        AND pane >= json_extract(value, '$[1]') AND pane < json_extract(value, '$[2]'))"""
    store.run(sql, json.dumps([(axis, span.start, span.stop) for axis, span in ranges]), key)


def copy(store: Store, key: str, new_key: str, axis: str, index: int) -> None:
    sql = f"INSERT INTO panes SELECT ?, axis, pane, segment, content FROM panes WHERE {_ONE}"
    store.run(sql, new_key, key, axis, index)


def copy_notes(store: Store, key: str, new_key: str) -> None:
    for kind in get_args(GenerationNote):
        sql = "REPLACE INTO notes SELECT kind, ?, value FROM notes WHERE (kind, name) = (?, ?)"
        store.run(sql, new_key, kind, key)


def drop_some(store: Store, key: str) -> None:
    """One short step of deleting a generation. Its notes, by which it is found, go last."""
    if some := store.run("SELECT rowid FROM panes WHERE model = ? LIMIT 200", key):
        store.run(f"DELETE FROM panes WHERE rowid IN ({','.join(str(row) for (row,) in some)})")
        return
    store.run("DELETE FROM journal WHERE model = ? AND kind != 'events'", key)
    for kind in get_args(GenerationNote):
        store.drop(kind, key)
