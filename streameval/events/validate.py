"""From unchecked columns to batches. A bad event is rejected alone, for its first fault."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streameval.config import Config, Fields
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import StreamevalError, shown
from streameval.events import values
from streameval.events.batch import Batch, Coded
from streameval.events.row_counts import RowCounts
from streameval.events.rows import Rows
from streameval.events.spread import undotted
from streameval.events.table import Table
from streameval.events.values import Invalid
from streameval.sketch.groups import groups


class Stretch(NamedTuple):
    """Some neighbouring rows of a batch."""

    batch: Batch
    start: int
    stop: int

    @classmethod
    def whole(cls, batch: Batch) -> "Stretch":
        return cls(batch, 0, len(batch))

    @property
    def rows(self) -> Batch:
        return self.batch.take(slice(self.start, self.stop))


@dataclass(slots=True)
class Decoded:
    """Valid events, and the account of all the other rows."""

    valid: list[Stretch] = field(default_factory=list)
    row_counts: RowCounts = field(default_factory=RowCounts)

    @property
    def batches(self) -> list[Batch]:
        """The valid events, in batches of one model."""
        return [batch for stretch in self.valid for batch in stretch.rows.by_model()]

    def add(self, other: "Decoded") -> None:
        self.valid += other.valid
        self.row_counts.add(other.row_counts)

    def apart(self, size: int) -> list["Decoded"]:
        """For one-line messages that were decoded together: what each would have given alone.
        Their rows stay where they are."""
        parts = [Decoded() for _ in range(size)]
        for batch in (stretch.rows for stretch in self.valid):
            on_first_lines = replace(batch, lines=np.ones_like(batch.lines))
            for row, line in enumerate(batch.lines.tolist()):
                parts[line - 1].valid.append(Stretch(on_first_lines, row, row + 1))
        for rejection in self.row_counts.examples:
            parts[rejection.line - 1].row_counts.reject(
                rejection.reason, rejection.model, 1, [(1, rejection.message)]
            )
        return parts


def wanted(config: Config) -> tuple[str, ...]:
    """The names of the fields that validation reads."""
    fields, lists = config.fields, config.class_lists
    spread = undotted(fields.score, lists) + undotted(fields.label, lists) if lists else ()
    return tuple(dict.fromkeys([*fields.names, *config.further_fields, *spread]))


def validate(
    tables: Iterable[Table],
    config: Config,
    now: int,
    model: str | None = None,
    known: Collection[str] = (),
    fields: Fields | None = None,
    scope: Scope = EVERYTHING,
) -> Decoded:
    """`model` is for events that name none; `known` are the models that already exist. A source
    may have its own `fields`, and a sender's token a `scope`."""
    decoded, fields = Decoded(), fields or config.fields
    model = model_name(model, config) or (None if fields.model else "default")
    admitted = {*known}
    for table in tables:
        decoded.row_counts.open(table, model if model in scope else None)
        if len(table.lines):
            rows = Rows(table, config, fields, decoded.row_counts)
            rows.models = _models(rows, model or "default", scope)
            decoded.valid += map(Stretch.whole, _batches(rows, rows.models, now, admitted))
    return decoded


def model_name(given: str | None, config: Config) -> str | None:
    """The name that a request or source gives to its events, under the rule for any text."""
    return _name("model", given, config)


def batch_name(given: str | None, config: Config) -> str | None:
    return _name("batch", given, config)


def _name(of: str, given: str | None, config: Config) -> str | None:
    try:
        return values.text(given, config.limits.text_bytes)
    except Invalid as fault:
        raise StreamevalError(fault.message(of, given)) from None


def too_many_models(name: str, config: Config) -> str:
    if config.model(name).is_retired:
        return f"model {shown(name)} is new, but fits a pattern of retired ones: give it a key"
    return (
        f"model {shown(name)} is past the limit of {config.limits.models} models: "
        "retire one, or raise limits.models"
    )


def _models(rows: Rows, default: str, scope: Scope) -> Coded:
    """The model of each row. One outside the scope is rejected before anything of that model could
    show in a message, and it does not count against that model."""
    models = names, codes = rows.texts(rows.fields.model, default)
    if scope.patterns:
        rows.reject(
            np.array([name not in scope for name in names])[codes],
            "model_forbidden",
            lambda row: f"this token may not send events of the model {shown(names[codes[row]])}",
        )
    return models


def _batches(rows: Rows, every_model: Coded, now: int, admitted: set[str]) -> Iterator[Batch]:
    config, (names, codes) = rows.config, every_model
    # Models that share the default settings are validated together, however many they are.
    kinds = Coded.merged([config.key_of(name) or "" for name in names], codes)
    for kind, same in groups(kinds.codes):
        kind_rows = rows.take(same) if len(same) < rows.size else rows
        models = Coded(names, codes[same])
        batch = kind_rows.batch(models, config.model(kinds.values[kind]), now)
        if not admitted.issuperset(names):
            _admit(kind_rows, models, admitted)
        kind_rows.note_missing()
        if len(batch := batch.take(kind_rows.alive.nonzero()[0])):
            yield batch.compact()


def _admit(rows: Rows, models: Coded, admitted: set[str]) -> None:
    """New models get the room that is left, in the order of their first valid events."""
    names, codes = models
    for _, code in sorted((places[0], code) for code, places in groups(codes[rows.alive])):
        if rows.config.has_room_for(names[code], admitted):
            admitted.add(names[code])
    rows.reject(
        np.array([name not in admitted for name in names])[codes],
        "too_many_models",
        lambda row: too_many_models(names[codes[row]], rows.config),
    )
