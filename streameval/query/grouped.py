"""The rows of an evaluation, held in memory for the AUC within groups."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from streameval.events.batch import Batch
from streameval.ingest.model_writer import Entered
from streameval.panes.changes import Changes
from streameval.query.grouping import Grouping
from streameval.query.labels import LatestLabels
from streameval.results import Result
from streameval.sketch.arrays import Ints
from streameval.sketch.groups import groups
from streameval.sketch.summary import WHOLE


class GroupedRows:
    def __init__(self, grouping: Grouping) -> None:
        self._grouping, self._labels, self._parts = grouping, LatestLabels(), list[Changes]()

    def hear(self, batch: Batch, entered: Entered) -> None:
        new, rows = entered.predictions
        self._labels.add(entered.changes)
        self._grouping.add(batch, rows)
        self._parts.append(new._replace(features={}))

    def measured(
        self, results: Mapping[int, Result], periods: Collection[int] | None
    ) -> Iterator[Result]:
        """Once all rows are heard: the results of all time or some periods, by segment number."""
        predictions = self._predictions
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
    def _predictions(self) -> Changes:
        joined, self._parts = Changes.joined(self._parts), []
        return joined._replace(labels=self._labels.by_serial()[joined.serials])

    @cached_property
    def _by_period(self) -> dict[int, Ints]:
        return dict(groups(self._predictions.days))
