"""The AUC within each group, such as each user, and its mean."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.errors import StreamevalError
from streameval.events.batch import NO_VALUE, Batch, Coded, taken
from streameval.events.values import is_missing
from streameval.panes.changes import Changes, by_segment
from streameval.results import Hint, Result, Segment
from streameval.sketch.arrays import UNLABELLED, Ints
from streameval.stats.exact_auc import LabelledScores, within_groups
from streameval.stats.scoring import not_for_classes
from streameval.stats.whole_numbers import key

NO_GROUP = -1


class GroupAuc:
    """Remembers the group of each prediction, and adds the group AUC to results."""

    def __init__(self, field: str, settings: ModelConfig) -> None:
        if settings.classes:
            raise StreamevalError(not_for_classes("a group AUC"))
        self.field, self._sign = field, 1 if settings.higher_is_positive else -1
        self._special = settings.special_scores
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

    def added(
        self, results: Iterable[Result], known: Sequence[Segment], predictions: Changes, rows: Ints
    ) -> list[Result]:
        """The results with their group AUC. They are of some `rows` among all the `predictions`
        that were added, whose segments are those `known`."""
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        members: dict[Segment | None, Ints] = {None: rows}
        for number, places in by_segment(predictions.segments[rows]).items():
            members[known[number - 1]] = rows[places]
        return [
            self._added(result, predictions, members.get(result.segment, rows[:0]))
            for result in results
        ]

    def _added(self, result: Result, predictions: Changes, rows: Ints) -> Result:
        (numbers,) = self._parts
        rows = rows[~np.isin(predictions.scores[rows], self._special)]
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
