"""Several columns of scores for the same events, gathered for a comparison."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np

from streameval.config import Config, ModelConfig
from streameval.config.durations import microseconds
from streameval.events.batch import Batch
from streameval.events.row_counts import RowCounts
from streameval.events.table import Table
from streameval.events.validate import validate
from streameval.ingest.model_writer import Entered
from streameval.ingest.treatments import decisions_of
from streameval.panes.axes import LAST
from streameval.query.evaluation import Evaluation
from streameval.query.pairing import let_through_only, without_the_young
from streameval.query.predictions import Predictions
from streameval.results import Report, Result, Segment
from streameval.sketch.arrays import UNLABELLED, WITHDRAWN, Ints
from streameval.sketch.groups import groups
from streameval.sketch.treatments import BLOCKED, HOLDOUT
from streameval.stats.challenge import Arm, Contest
from streameval.stats.comparison import compare
from streameval.stats.population import Decided
from streameval.stats.sameness import segment_key


class PairedScores:
    """A row counts only if it is good for every model. The paired test keeps all rows in memory.

    The first column goes through `joining`, so labels can follow there, and its ids speak for all.
    """

    def __init__(self, config: Config, models: Mapping[str, ModelConfig], now: int) -> None:
        self._config, self._models, self._now = config, models, now
        self._batches: dict[str, list[Batch]] = {name: [] for name in models}
        self._predictions = Predictions("weights")
        self._new_rows = np.zeros(0, np.int64)  # those of the latest batch that were predictions
        self.joining = Evaluation(config, now, listeners=[self._hear], only_joining=True)

    def add(self, table: Table) -> RowCounts:
        row_counts = RowCounts()
        if batches := self._validated(table, row_counts):
            self._new_rows = self._new_rows[:0]
            self.joining.enter(batches[0], row_counts)
            for name, batch in zip(self._models, batches, strict=True):
                self._batches[name].append(replace(batch, ids=None).take(self._new_rows, name))
        self.joining.rejected.update(row_counts.reasons)
        return row_counts

    @property
    def empty(self) -> bool:
        return not self._predictions

    def report(self, tolerance: float, *, curves: bool) -> Report:
        """The first column is the champion of the others."""
        labels = self._predictions["labels"]
        batches = [Batch.joined(parts) for parts in self._batches.values()]
        first, wait = batches[0], self._config.defaults.outcome_window
        is_young = first.times > (self._now - microseconds(wait) if wait else LAST)
        codes = self._config.defaults.special_scores
        is_special = np.any([np.isin(batch.scores, codes) for batch in batches], axis=0)
        labels = np.where(is_special, np.int8(UNLABELLED), labels)  # so that all rank the same rows
        known = np.flatnonzero((labels != UNLABELLED) & ~is_young)
        weights, decisions = (
            self._predictions["weights"],
            decisions_of(first, self._config.defaults),
        )
        others = decisions != BLOCKED if HOLDOUT in decisions else np.ones(len(first), np.bool_)
        others[known] = others[is_special] = False
        segments = _segments(first, known)
        settings = [*self._models.values()]
        if len({model.higher_is_positive for model in settings}) > 1:
            settings = [*map(_with_its_threshold, settings, batches)]
        champion, *challengers = arms = [
            Arm(
                batch.model,
                model_settings,
                batch.scores[known],
                labels[known],
                weights[known],
                segments,
                (batch.scores[others], weights[others]),
            )
            for batch, model_settings in zip(batches, settings, strict=True)
        ]
        comparison = compare(arms)
        challenges = [
            Contest(challenger, champion, True, tolerance, len(challengers)).challenge().brief()
            for challenger in challengers
        ]
        decided = Decided(
            first.scores, self._predictions["labels"], self._predictions["stands_for"]
        )
        if not decided.covers_blocked:
            challenges = [*map(let_through_only, challenges)]
        if wait and is_young.any():
            challenges = [without_the_young(challenge, wait) for challenge in challenges]
        settled = np.where(labels == UNLABELLED, np.int8(WITHDRAWN), labels)
        results = [
            result
            for batch, model_settings in zip(batches, settings, strict=True)
            for result in self._results(replace(batch, labels=settled), model_settings, curves)
        ]
        join = self.joining.report().join
        return Report(results, dict(self.joining.rejected), join, comparison, challenges=challenges)

    def _validated(self, table: Table, row_counts: RowCounts) -> list[Batch]:
        """A batch for each model, of the rows that are good for all. With no such row, none."""
        batches: list[Batch] = []
        for name, settings in self._models.items():
            fields = msgspec.structs.replace(self._config.fields, score=name)
            config = msgspec.structs.replace(self._config, fields=fields, defaults=settings)
            decoded = validate([table], config, self._now)
            row_counts.add(decoded.row_counts, notes=not batches)
            if not decoded.batches:
                return []
            batches.append(_scored(decoded.batches[0], name, row_counts))
            table = table.take(_rows_at(table.lines, batches[-1].lines))
            table = replace(table, malformed=(), skipped=0)
        return [batch.take(_rows_at(batch.lines, table.lines)) for batch in batches]

    def _hear(self, batch: Batch, entered: Entered) -> None:
        _, self._new_rows = self._predictions.enter(entered)

    def _results(self, batch: Batch, settings: ModelConfig, curves: bool) -> list[Result]:
        bins = max(len(batch), 2)  # the rows are at hand, so the results can be exact
        exact_settings = msgspec.structs.replace(settings, bins=bins, alerts=(), reference=None)
        config = msgspec.structs.replace(self._config, defaults=exact_settings, models={})
        with closing(Evaluation(config, self._now)) as evaluation:
            evaluation.enter(batch, RowCounts())
            return evaluation.report(curves=curves).results


def _scored(batch: Batch, column: str, row_counts: RowCounts) -> Batch:
    """With an id, a row that lacks this score would pass for a label on its own."""
    if len(lines := batch.lines[np.isnan(batch.scores)]):
        examples = ((int(line), f"there is no {column}") for line in lines)
        row_counts.reject("score_missing", batch.model, len(lines), examples)
    return batch.take(np.flatnonzero(~np.isnan(batch.scores)))


def _with_its_threshold(settings: ModelConfig, batch: Batch) -> ModelConfig:
    """Of columns that run in opposite directions, a threshold is for those whose range it is in."""
    fits = (
        settings.threshold is None or batch.scores.min() <= settings.threshold <= batch.scores.max()
    )
    return settings if fits else msgspec.structs.replace(settings, threshold=None)


def _segments(batch: Batch, rows: Ints) -> dict[Segment, Ints]:
    found: dict[Segment, Ints] = {}
    for field, (values, codes) in batch.segments.items():
        firsts: dict[str, int] = {}
        same = np.array(
            [firsts.setdefault(segment_key(value), code) for code, value in enumerate(values)]
        )
        found |= {
            Segment(field, values[code]): places for code, places in groups(same[codes[rows]])
        }
    return found


def _rows_at(lines: Ints, wanted: Ints) -> Ints:
    return np.isin(lines, wanted).nonzero()[0]
