"""Which rows of a query are events, and which are still to be filled in."""

from collections.abc import Sequence
from dataclasses import replace

from streameval.config import Config
from streameval.events.outcomes import filled, with_a_label
from streameval.events.paths import folded, leads_to
from streameval.events.spread import undotted
from streameval.events.table import Table
from streameval.results import Note
from streameval.sketch.arrays import Mask


def has_field(columns: Sequence[str], field: str | None, config: Config) -> bool:
    """Whether the field is among the columns, whole or as one for each class."""
    paths = (field, *undotted(field, config.class_lists)) if field else ()
    return any(leads_to(name, path) for name in columns for path in paths)


def without_unknown_outcomes(table: Table, config: Config) -> Table:
    has_scores = has_field(table.keys, config.fields.score, config)
    return table if has_scores else with_a_label(table, config)


def complete_without_cursor(cursor: str, table: Table, config: Config) -> Mask:
    """Which rows can count while their cursor is null.

    A prediction cannot if the cursor is its time. With no id it also needs its label, or it would
    count again with it.
    """
    fields = config.fields
    has_label, has_score = filled(table, fields.label, config), filled(table, fields.score, config)
    if folded(fields.timestamp or "") == folded(cursor):
        return has_label & ~has_score
    if has_field(table.keys, fields.id, config) or not has_field(table.keys, fields.label, config):
        return has_label | has_score
    return has_label


def without_incomplete(cursor: str, table: Table, config: Config) -> Table:
    """Of rows whose cursor is null. A note tells of the predictions that have to wait."""
    is_complete = complete_without_cursor(cursor, table, config)
    if waiting := int((filled(table, config.fields.score, config) & ~is_complete).sum()):
        note = Note("cursor_missing", waiting, f"they have no {cursor}, and count once they do")
        table = replace(table, notes=[*table.notes, note])
    return table.only(is_complete)
