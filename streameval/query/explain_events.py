"""Gathers what an explanation needs of a model's predictions, from files or from kept events.

A label that arrived before its prediction is not traced to its batch, and with
`missing_label: negative` none is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sqrt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streameval.config import ModelConfig
from streameval.errors import NotFound, NotKept, StreamevalError, shown, suggestion
from streameval.events.batch import NO_VALUE, Batch, Coded, Feature
from streameval.events.paths import folded
from streameval.events.sample import Sample
from streameval.explanations.explain import Context, explanation
from streameval.explanations.explanation import Explanation
from streameval.explanations.fields import Origin
from streameval.explanations.period import Pair, Period, some_rows
from streameval.explanations.study import AFTER, BEFORE, BETWEEN, Observed
from streameval.explanations.yardstick import Yardstick
from streameval.ingest.model_writer import Entered
from streameval.ingest.treatments import versions_of
from streameval.panes.changes import Changes
from streameval.query.predictions import ALL_TIME, Predictions, Span, ranked
from streameval.sketch import treatments
from streameval.sketch.arrays import UNLABELLED, Ints, Labels
from streameval.sketch.class_rows import against_the_rest
from streameval.stats.metric_inputs import Need
from streameval.stats.sameness import segment_key

# The columns that say where an event came from, whatever the settings are.
_ORIGINS: dict[str, Origin] = {"batch": "batch", "version": "version", "model_version": "version"}


class Gathered:
    """Of a model with classes, it is of one class `against` another, or against all the others. If
    none is named, the scores of all are held until one is chosen."""

    def __init__(
        self,
        settings: ModelConfig,
        zone: ZoneInfo,
        class_name: str | None = None,
        against: str | None = None,
        spans: Sequence[Span] = (ALL_TIME,),
    ) -> None:
        self.settings, self._zone = settings, zone
        self.predictions = Predictions("scores", "weights", "times", "ranks", spans=spans)
        self.place, self._against = (
            None if name is None else settings.place_of(name) for name in (class_name, against)
        )
        if against is not None and self.place in (None, self._against):
            raise StreamevalError("to set two classes against each other, name two different ones")
        self._held = [*range(len(settings.classes))] if self.place is None else [self.place]
        self._names: dict[Origin, dict[str, int]] = {}
        self._further: list[str] = []

    @property
    def class_name(self) -> str | None:
        return None if self.place is None else self.settings.classes[self.place]

    def enter(
        self, batch: Batch, entered: Entered, batches: Coded | None = None
    ) -> tuple[Changes, Ints]:
        """Gives the predictions that it adds, and their rows. Each row came in one of `batches`."""
        settings, of_labels = self.settings, {}
        # If only positives are reported, any batch of them looks wrong, and an undo hides a fault.
        if batches and settings.implied_label == UNLABELLED:
            named = Coded([*batches.values, NO_VALUE], batches.codes.copy())
            named.codes[batch.labels == UNLABELLED] = len(batches.values)
            of_labels["label batch"] = self._numbered("label batch", named)
        new, rows = self.predictions.enter(ranked(entered, settings), **of_labels)
        origins: dict[Origin, Coded] = {}
        if batches:
            origins["batch"] = Coded(batches.values, batches.codes[rows])
        if settings.has_versions:
            origins["version"] = versions_of(batch.take(rows), new.times, settings, self._zone)
        for origin, column in origins.items():
            self.predictions.extend(origin, self._numbered(origin, column))
        columns = dict(self._columns(new))
        for name, values in columns.items():
            self.predictions.extend(name, values)
        self._further = [name for name in columns if name != "class scores"]
        return new, rows

    def fields(self, batch: Batch) -> dict[str, Feature]:
        """The columns to look in."""
        settings, columns = self.settings, {**batch.segments, **batch.features}
        skipped = settings.after_the_score | {settings.version_field} - {*settings.segments}
        return {name: column for name, column in columns.items() if name not in skipped}

    def of_version(self, name: str) -> Ints:
        if not self.settings.has_versions:
            raise StreamevalError(
                "the model has no versions: set fields.version, or give --version"
            )
        known = {segment_key(text): code for text, code in self._names.get("version", {}).items()}
        if (code := known.get(segment_key(name))) is None:
            raise NotFound(f"there is no version {shown(name)}; {suggestion(name, known)}")
        return np.flatnonzero(self.predictions["version"] == code)

    def labels(self, rows: Ints) -> Labels:
        labels: Labels = self.predictions["labels"][rows]
        if self.place is None:
            return labels
        truth = self.predictions.truth(rows, len(self.settings.classes))
        return against_the_rest(labels, truth[:, self.place])

    def period(self, rows: Ints) -> Period:
        held, settings = self.predictions, self.settings
        scores, stands_for = held["scores"][rows], held["stands_for"][rows].astype(np.float64)
        columns = {name: held[name][rows] for name in ("times", *self._further)}
        if self.place is not None:
            scores = held["class scores"][rows, self._held.index(self.place)]
            truth = held.truth(rows, len(settings.classes))
            if self._against is not None:
                stands_for *= truth[:, self.place] | truth[:, self._against]
            if not settings.multilabel:
                columns |= {
                    "true": truth.argmax(axis=1),
                    "flagged": columns["predicted"] == self.place,
                }
        weights = held["weights"][rows] / stands_for.clip(min=1)
        risks = scores if settings.higher_is_positive else -scores
        is_plain = bool((stands_for == 1).all())
        return Period(risks, self.labels(rows), weights, None if is_plain else stands_for, columns)

    def yardstick(self, metric: str) -> Yardstick:
        settings, baseline = self.settings, self.settings.baseline(None)
        if self.place is None:
            return Yardstick(metric, settings, baseline)
        baseline = baseline.classes.get(settings.classes[self.place]) if baseline else None
        return Yardstick(metric, settings.of_classes[self.place], baseline)

    def choose_class(self, before: Ints, after: Ints, metric: str) -> None:
        """Unless one is named, take the class in which the metric has changed most surely."""
        if self.place is not None or not self.settings.classes:
            return
        is_overall = metric == "accuracy" and not self.settings.multilabel
        before, after = (rows[some_rows(len(rows))] for rows in (before, after))

        def change(place: int) -> float:
            self.place = place
            pair = Pair(self.period(before), self.period(after))
            yardstick = self.yardstick("recall" if is_overall else metric).with_a_baseline(
                pair.before
            )
            step, positives = abs(yardstick.change(pair) or 0), pair.after.counts[1]
            return step * (positives if is_overall else sqrt(positives + 1))

        self.place = max(self._held, key=change)

    def explanation(
        self,
        periods: tuple[Ints, Ints, Ints],
        sample: Sample,
        metric: str,
        context: Context,
        *,
        has_times: bool = True,
    ) -> Explanation:
        """`periods` are the rows before, between and after."""
        held, settings, yardstick = self.predictions, self.settings, self.yardstick(metric)
        rows, sides = sides_of(periods)
        events = self.period(rows)
        ends = periods[BEFORE], periods[AFTER]
        comparable, notes = held.comparable(ends, settings.higher_is_positive)
        if notes and Need.BLOCKED_OUTCOMES in yardstick.metric.needs:
            raise NotKept(f"{metric} cannot be explained, since {Need.BLOCKED_OUTCOMES}")
        if events.stands_for is not None:
            is_comparable = np.isin(rows, np.concatenate(comparable)) | (sides == BETWEEN)
            events = replace(events, stands_for=events.stands_for * is_comparable)
        if not has_times:
            columns = {name: column for name, column in events.columns.items() if name != "times"}
            events = replace(events, columns=columns)
        origins = {
            origin: Coded([*names], held[origin][rows]) for origin, names in self._names.items()
        }
        classes = () if settings.multilabel else settings.classes
        context = replace(
            context,
            notes=[
                *context.notes,
                *(notes if yardstick.metric.needs_labels else ()),
                *self._notes(),
            ],
            zone=self._zone,
            segments=settings.segments,
            class_name=self.class_name,
        )
        observed = Observed(events, held["serials"][rows], sides, sample, origins, classes)
        return explanation(observed, yardstick, context)

    def enter_origins(self, columns: dict[str, Feature]) -> None:
        """Take the columns of a file that name a batch or a version out of its fields."""
        for name in [*columns]:
            origin = _ORIGINS.get(folded(name))
            if not origin or name in self.settings.segments:
                continue
            if origin == "version" and self.settings.has_versions:
                continue
            column = Coded.of(columns.pop(name))
            kinds: list[Origin] = ["label batch", "batch"] if origin == "batch" else [origin]
            for kind in kinds:
                self.predictions.extend(kind, self._numbered(kind, column))

    def _notes(self) -> Iterator[str]:
        if self._against is not None:
            names = self.class_name, self.settings.classes[self._against]
            yield "Only the events of the classes {} and {} count.".format(*map(shown, names))

    def _numbered(self, origin: Origin, column: Coded) -> Ints:
        known = self._names.setdefault(origin, {NO_VALUE: 0})
        numbers = [known.setdefault(name, len(known)) for name in column.values]
        return np.array(numbers, np.int64)[column.codes]

    def _columns(self, new: Changes) -> Iterator[tuple[str, NDArray[Any]]]:
        settings = self.settings
        if settings.classes:
            scores = new.classes.scores if new.classes else np.zeros((0, len(settings.classes)))
            yield "class scores", scores[:, self._held]
            if not settings.multilabel:
                yield "predicted", scores.argmax(axis=1).astype(np.int32)
        if settings.treats_events:
            by_threshold = settings.spec().flags(new.scores)
            yield "flagged", treatments.flagged(new.every_treatment, by_threshold)
            yield "chances", new.every_treatment[:, treatments.CHANCE]
        if settings.amount:
            yield "amounts", new.every_amount


def sides_of(periods: tuple[Ints, Ints, Ints]) -> tuple[Ints, Ints]:
    """The rows before, between and after in their own order, and the side that each is on."""
    rows = np.concatenate(periods)
    order = rows.argsort(kind="stable")
    return rows[order], np.repeat([BEFORE, BETWEEN, AFTER], [*map(len, periods)])[order]
