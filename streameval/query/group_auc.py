"""The AUC within each group, such as each user, and its mean."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.errors import StreamevalError
from streameval.events.batch import NO_VALUE, Batch, Coded, taken
from streameval.events.values import is_missing
from streameval.ingest.model_writer import Entered
from streameval.panes.changes import Changes
from streameval.query.predictions import Predictions
from streameval.results import Hint, Result
from streameval.sketch.arrays import UNLABELLED, Ints
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE
from streameval.stats.exact_auc import LabelledScores, within_groups
from streameval.stats.scoring import not_for_classes
from streameval.stats.whole_numbers import key

NO_GROUP = -1


class Grouping:
    """The group of each prediction."""

    def __init__(self, field: str, settings: ModelConfig) -> None:
        if settings.classes:
            raise StreamevalError(not_for_classes("a group AUC"))
        self.field, self._sign = field, 1 if settings.higher_is_positive else -1
        self._numbers = {NO_VALUE: NO_GROUP}
        self._parts = [np.zeros(0, np.int64)]

    def add(self, batch: Batch, rows: Ints) -> None:
        """The rows of the next predictions."""
        column = {**batch.features, **batch.segments}.get(self.field, np.full(len(batch), np.nan))
        values, codes = Coded.of(taken(column, rows))
        known = self._numbers
        numbers = [
            NO_GROUP if is_missing(value) else known.setdefault(key(value), len(known))
            for value in values
        ]
        self._parts.append(np.array(numbers, np.int64)[codes])

    def measured(self, result: Result, predictions: Changes, rows: Ints) -> Result:
        """The result with the group AUC of its `rows`, among all the `predictions` added."""
        if self._parts[1:]:
            self._parts = [np.concatenate(self._parts)]
        (numbers,) = self._parts
        labelled = rows[predictions.labels[rows] != UNLABELLED]
        rows = labelled[numbers[labelled] != NO_GROUP]
        scores = self._sign * predictions.scores[rows]
        events = LabelledScores(scores, predictions.labels[rows], predictions.weights[rows])
        aucs, sizes = within_groups(events, numbers[rows])
        unnamed = ""
        if lacking := len(labelled) - len(rows):
            unnamed = f"; {lacking:,} events have no group, or one over limits.text_bytes"
        if not sizes.any():
            undefined = result.undefined | {"group_auc": "no group has both classes" + unnamed}
            return replace(
                result, metrics=result.metrics | {"group_auc": None}, undefined=undefined
            )
        mean, hints = min(float(np.average(aucs, weights=sizes)), 1.0), result.hints
        if (share := sizes.sum() / predictions.weights[labelled].sum()) < 0.995:
            message = (
                f"Group AUC rests on the {np.count_nonzero(sizes):,} of {len(sizes):,} groups that "
                f"have both classes, which hold {100 * share:.3g}% of the labelled events{unnamed}."
            )
            hints = [*hints, Hint("groups_left_out", message)]
        return replace(result, metrics=result.metrics | {"group_auc": mean}, hints=hints)


class GroupedRows:
    """The predictions of a file, held in memory with their groups."""

    def __init__(self, field: str, settings: ModelConfig) -> None:
        self._grouping = Grouping(field, settings)
        self._predictions = Predictions(
            "scores", "weights", "days", segments=len(settings.segments)
        )

    def hear(self, batch: Batch, entered: Entered) -> None:
        _, rows = self._predictions.enter(entered)
        self._grouping.add(batch, rows)

    def measured(
        self, results: Mapping[int, Result], periods: Collection[int] | None
    ) -> Iterator[Result]:
        """Once all rows are heard: the results of all time or some periods, by segment number."""
        predictions = self._predictions.as_changes()
        if periods is None:
            rows = np.arange(len(predictions.scores))
        else:
            rows = np.concatenate([self._by_period[period] for period in periods])
        members = {WHOLE: rows, **predictions.by_segment(rows)}
        return (
            self._grouping.measured(result, predictions, members[number])
            for number, result in results.items()
        )

    @cached_property
    def _by_period(self) -> dict[int, Ints]:
        return dict(groups(self._predictions["days"]))
