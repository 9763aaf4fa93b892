"""A table under validation: each field is read, and a bad row is rejected for its first fault."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from streameval.config import Config, Fields, ModelConfig
from streameval.errors import shown
from streameval.events import values
from streameval.events.batch import NO_TIME, NO_VALUE, SPELLINGS, Batch, Coded, Feature
from streameval.events.ids import joined_ids
from streameval.events.row_counts import RowCounts
from streameval.events.spread import gathered
from streameval.events.table import Column, Table
from streameval.events.times import as_datetime, epoch_microseconds
from streameval.events.values import Invalid, LabelRule
from streameval.results import Note
from streameval.sketch.amounts import MAX_AMOUNT
from streameval.sketch.arrays import MAX_WEIGHT, MIN_WEIGHT, UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.groups import groups
from streameval.stats.labels import label_text
from streameval.stats.multiclass.spellings import ClassReader, class_reader

T = TypeVar("T")
A = TypeVar("A", Floats, Ints)

_CLOCK_SKEW = 3600 * 10**6
_label_rule = lru_cache(256)(LabelRule)


class Rows:
    """A table under validation, and which of its rows are still good."""

    def __init__(self, table: Table, config: Config, fields: Fields, row_counts: RowCounts) -> None:
        self.table, self.config, self.fields, self.row_counts = table, config, fields, row_counts
        self.size = len(table.lines)
        self.alive = np.ones(self.size, np.bool_)
        self.models: Coded | None = None  # until they have been read
        self._missing: list[tuple[str, str, Mask]] = []

    def take(self, rows: Ints) -> "Rows":
        part = Rows(self.table.take(rows), self.config, self.fields, self.row_counts)
        part.alive = self.alive[rows]
        part.models = self.models and Coded(self.models.values, self.models.codes[rows])
        return part

    def reject(self, bad: Mask, reason: str, message: Callable[[int], str]) -> None:
        if not len(rows := (bad & self.alive).nonzero()[0]):
            return
        self.alive[rows] = False
        names, codes = self.models or Coded.constant("", self.size)
        for code, places in groups(codes[rows]):
            examples = ((int(self.table.lines[row]), message(int(row))) for row in rows[places])
            self.row_counts.reject(reason, names[code] or None, len(places), examples)

    def note_missing(self) -> None:
        """Tell of the markers for a missing value in the rows that count."""
        for code, message, rows in self._missing:
            if count := int(np.count_nonzero(rows & self.alive)):
                self.row_counts.note(Note(code, count, message))

    def batch(self, models: Coded, settings: ModelConfig, now: int) -> Batch:
        fields = self.fields
        reader = class_reader(settings.classes, settings.multilabel) if settings.classes else None
        if reader:
            vectors = self._class_scores(reader, settings)
            labels, truth = self._class_labels(reader, settings)
            scores, spellings = vectors.max(axis=1), np.zeros_like(labels)
            classes = ClassRows(vectors, truth)
        else:
            scores, (labels, spellings), classes = (
                self._scores(settings),
                self._labels(settings),
                None,
            )
        ids = self.ids()

        # A label on its own takes its time, weight and segments from its prediction.
        predicts = scores == scores
        if not predicts.all():
            named = np.array([event_id is not None for event_id in ids]) if ids else False
            self.reject(
                ~predicts & ~(named & (labels != UNLABELLED)),
                "score_missing",
                lambda _: (
                    f"there is no {fields.score}: give one, or both {fields.id_title} and "
                    f"{fields.label}; the setting fields renames them"
                ),
            )
        times, weights = self._prediction_times(now, predicts), self._weights(predicts)
        segments = {name: self.texts(name, NO_VALUE, predicts) for name in settings.segments}
        features: dict[str, Feature] = {}
        for name in settings.kept_fields:
            if name == settings.label_time_field:
                features[name] = self._label_times(now, labels != UNLABELLED)
            else:
                features[name] = self._feature(name, settings, predicts)
        columns = scores, labels, spellings, times, weights, ids, segments, features
        return Batch(models, self.table.lines, *columns, classes, reader)

    def _feature(self, name: str, settings: ModelConfig, where: Mask) -> Feature:
        """A field with a role is kept under its top-level name, whatever a source calls it."""
        if name == settings.decision_field:
            return self.texts(self.fields.decision, NO_VALUE, where)
        if name == settings.version_field:
            return self.texts(self.fields.version, NO_VALUE, where)
        is_amount = name == settings.amount
        field = self.fields.amount if is_amount else name
        if not field or (column := self._column(field, where)) is None:
            return np.full(self.size, np.nan)
        if not is_amount:
            return feature(column, self.config.limits.text_bytes)
        amounts = column.numbers()
        plain = (amounts >= 0) & (amounts <= MAX_AMOUNT)
        amounts = np.where(plain, amounts, np.nan)
        return self._mend(field, amounts, where & ~plain, values.amount, np.nan)

    def texts(self, field: str | None, missing: str, where: Mask | None = None) -> Coded:
        if field is None or field not in self.table.columns:
            return Coded.constant(missing, self.size)
        rule = partial(values.text, limit=self.config.limits.text_bytes)
        distinct, codes = self._read(field, rule, None, where)
        return Coded.merged([text or missing for text in distinct], codes)

    def _column(self, field: str | None, where: Mask | None = None) -> Column | None:
        """Rejects the rows that its reader has found at fault."""
        if field and (fault := self.table.faults.get(field)):
            self.reject(
                fault.rows if where is None else fault.rows & where,
                fault.invalid.reason,
                lambda row: fault.invalid.message(field, self.table.cell(field, row)),
            )
        return self.table.columns.get(field or "")

    def _scores(self, settings: ModelConfig) -> Floats:
        field = self.fields.score
        if (column := self._column(field)) is None:
            return np.full(self.size, np.nan)
        scores = column.numbers()
        scores = self._mend(field, scores, ~np.isfinite(scores), values.score, np.nan)
        self._check_range(scores, settings)
        return scores

    def _class_scores(self, reader: ClassReader, settings: ModelConfig) -> Floats:
        field, absent = self.fields.score, [np.nan] * len(reader.names)
        self.table = gathered(self.table, field, reader.names, partly=True)
        if (column := self._column(field)) is None:
            return np.full((self.size, len(absent)), np.nan)
        scores, rule = column.vectors(reader.names), partial(values.class_scores, reader=reader)
        scores = self._mend(field, scores, ~np.isfinite(np.abs(scores).max(axis=1)), rule, absent)
        for extreme in (np.min, np.max) if settings.score_range else ():
            self._check_range(extreme(scores, axis=1), settings)
        return scores

    def _check_range(self, scores: Floats, settings: ModelConfig) -> None:
        if settings.score_range:
            low, high = settings.score_range
            self.reject(
                ((scores < low) | (scores > high)) & ~np.isin(scores, settings.special_scores),
                "score_out_of_range",
                lambda row: (
                    f"{self.fields.score} {scores[row]} is outside score_range "
                    f"[{low:g}, {high:g}]: mend the score, or widen the range"
                ),
            )

    def _class_labels(self, reader: ClassReader, settings: ModelConfig) -> tuple[Labels, Mask]:
        field, size = self.fields.label, len(reader.names)
        self.table = gathered(self.table, field, reader.names)
        if field not in self.table.columns:
            return np.full(self.size, UNLABELLED, np.int8), np.zeros((self.size, size), np.bool_)
        withdrawn = {*map(label_text, settings.indeterminate)}
        rule = partial(values.class_label, reader=reader, indeterminate=withdrawn)
        distinct, codes = self._read(field, rule, (UNLABELLED, tuple[int, ...]()))
        truth = np.zeros((len(distinct), size), np.bool_)
        rows = [row for row, (_, places) in enumerate(distinct) for _ in places]
        truth[rows, [place for _, places in distinct for place in places]] = True
        return np.array([label for label, _ in distinct], np.int8)[codes], truth[codes]

    def _labels(self, settings: ModelConfig) -> tuple[Labels, Labels]:
        field = self.fields.label
        if field not in self.table.columns:
            return np.full(self.size, UNLABELLED, np.int8), np.zeros(self.size, np.int8)
        rule = _label_rule(*settings.spellings)
        watched = {} if settings.negative else SPELLINGS

        def read(value: object) -> tuple[int, int]:
            label = rule(value)
            return label, 0 if label else watched.get(label_text(value), 0)

        distinct, codes = self._read(field, read, (UNLABELLED, 0))
        labels, spellings = np.array(distinct, np.int8).T
        return labels.take(codes), spellings.take(codes)

    def ids(self) -> list[str | None] | None:
        if not self.fields.has_ids(self.table.columns):
            return None
        parts = [*map(self._id_part, self.fields.id_names)]
        return parts[0] if len(parts) == 1 else joined_ids(parts)

    def _id_part(self, field: str) -> list[str | None]:
        column, limit = self._column(field), self.config.limits.text_bytes
        assert column
        rule: Callable[[object], str | None] = partial(values.identifier, limit=limit)
        if field == self.fields.timestamp:  # however it is spelt
            rule = partial(values.time_as_text, zone=self.config.timezone)
        elif (ids := column.texts()) and values.are_plain_ids(ids, limit):
            return ids
        distinct, codes = self._read(field, rule, None)
        if None in distinct:
            unnamed = np.array([event_id is None for event_id in distinct])[codes]
            self._watch(field, "id_missing", "no label can join them", unnamed)
        return [distinct[code] for code in codes.tolist()]

    def _prediction_times(self, now: int, where: Mask) -> Ints:
        times = self._times(field := self.fields.timestamp, now, where)
        if field and field in self.table.columns:
            missing = where & (times == NO_TIME)
            self._watch(field, "timestamp_missing", "they have no time of their own", missing)
        return times

    def _label_times(self, now: int, where: Mask) -> Floats:
        """In microseconds, which a float holds exactly, or else NaN."""
        times = self._times(self.fields.label_time, now, where)
        return np.where(where & (times != NO_TIME), times, np.nan)

    def _times(self, field: str | None, now: int, where: Mask) -> Ints:
        zone = self.config.timezone
        if field is None or (column := self._column(field, where)) is None:
            return np.full(self.size, NO_TIME)
        epochs = epoch_microseconds(column.epochs(zone))
        plain = epochs == epochs
        times = np.where(plain, epochs, 0).astype(np.int64)
        times = self._mend(field, times, where & ~plain, partial(values.timestamp, zone=zone), 0)
        self.reject(
            where & (times > now + _CLOCK_SKEW),
            "timestamp_in_future",
            lambda row: (
                f"{field} {shown(self.table.cell(field, row))} is over an hour ahead of "
                f"{as_datetime(now):%Y-%m-%dT%H:%MZ}: check its clock and its time zone"
            ),
        )
        clamped: Ints = np.minimum(times, now)
        return clamped

    def _weights(self, where: Mask) -> Floats | None:
        field = self.fields.weight
        if field is None or (column := self._column(field, where)) is None:
            return None
        weights = column.numbers()
        plain = (weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT)
        weights = self._mend(field, np.where(plain, weights, 1), where & ~plain, values.weight, 1.0)
        self._watch(field, "weight_missing", "each has a weight of 1", weights != weights)
        weights[weights != weights] = 1
        return None if (weights == 1).all() else weights

    def _watch(self, field: str, code: str, consequence: str, missing: Mask) -> None:
        """A key that is absent or null is the sender's own choice, and needs no note."""
        if len(rows := missing.nonzero()[0]):
            raw, codes = self.table.columns[field].take(rows).distinct()
            marked = np.zeros(self.size, np.bool_)
            marked[rows] = np.array([value is not None for value in raw])[codes]
            self._missing.append((code, f"{field} is missing, so {consequence}", marked))

    def _mend(
        self, field: str, column: A, doubtful: Mask, rule: Callable[[object], T], instead: T
    ) -> A:
        """Put the rule's own answer in the rows that the fast path could not settle."""
        rows = doubtful.nonzero()[0]
        if len(rows):
            distinct, codes = self._read(field, rule, instead, rows=rows)
            column = column.copy()
            column[rows] = np.array(distinct, column.dtype)[codes]
        return column

    def _read(
        self,
        field: str,
        rule: Callable[[object], T],
        instead: T,
        where: Mask | None = None,
        rows: Ints | None = None,
    ) -> tuple[list[T], Ints]:
        """Apply a rule once to each distinct value, and reject the rows of those that break it."""
        column: Column = self.table.columns[field]
        raw, codes = (column if rows is None else column.take(rows)).distinct()
        results, faults = [], {}
        for code, value in enumerate(raw):
            try:
                results.append(rule(value))
            except Invalid as fault:
                results.append(instead)
                faults[code] = fault.with_traceback(None)
        if faults:
            by_row = np.full(self.size, -1)
            by_row[slice(None) if rows is None else rows] = codes
            bad = np.isin(by_row, list(faults))
            self.reject(
                bad if where is None else bad & where,
                next(iter(faults.values())).reason,
                lambda row: faults[by_row[row]].message(field, raw[by_row[row]]),
            )
        return results, codes


def feature(column: Column, limit: int) -> Feature:
    if (numbers := column.typed_numbers()) is not None:
        if not (huge := np.abs(numbers) >= 2**53).any():
            return numbers
        if np.isinf(numbers[huge]).all():
            return np.where(huge, np.nan, numbers)
    raw, codes = column.distinct()
    return Coded([values.feature(value, limit) or NO_VALUE for value in raw], codes)
