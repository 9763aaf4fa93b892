"""Predictions with the group of each, such as its user, for the AUC within groups."""

import numpy as np

from streameval.config import ModelConfig
from streameval.errors import StreamevalError
from streameval.events.batch import NO_VALUE, Batch, Coded, taken
from streameval.events.values import is_missing
from streameval.panes.changes import Changes
from streameval.results import Result
from streameval.sketch.arrays import Ints
from streameval.stats.group_auc import NO_GROUP, with_group_auc
from streameval.stats.scoring import not_for_classes
from streameval.stats.whole_numbers import key


class Grouping:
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
        """`predictions` are all that were added, and `rows` are those of the result."""
        if self._parts[1:]:
            self._parts = [np.concatenate(self._parts)]
        columns = predictions.labels[rows], predictions.weights[rows], self._parts[0][rows]
        return with_group_auc(result, self._sign * predictions.scores[rows], *columns)
