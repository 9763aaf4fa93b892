"""The rows of an evaluation, held in memory for the AUC within groups."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from streameval.config import ModelConfig
from streameval.events.batch import Batch
from streameval.ingest.model_writer import Entered
from streameval.panes.summaries import WHOLE
from streameval.query.grouping import Grouping
from streameval.query.predictions import Predictions
from streameval.results import Result
from streameval.sketch.arrays import Ints
from streameval.sketch.groups import groups


class GroupedRows:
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
