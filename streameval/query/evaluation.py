"""A one-off evaluation: the monitor's join, panes and alerts, without its clock or its state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from streameval.config import Config
from streameval.errors import StreamevalError, no_such_model
from streameval.events.batch import NO_TIME, Batch
from streameval.events.outcomes import with_a_label
from streameval.events.row_counts import RowCounts
from streameval.events.sample import Sample
from streameval.events.table import Table
from streameval.events.validate import validate
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import Entered, EntryRules, ModelWriter, enter_unless_too_heavy
from streameval.ingest.receipts import SentRows
from streameval.panes.axes import FIRST
from streameval.panes.changes import NEW
from streameval.panes.periods import Periods
from streameval.panes.series import PartialPanes
from streameval.query.evaluated_model import EvaluatedModel
from streameval.query.predictions import ALL_TIME, Span, within
from streameval.query.spool import Spool
from streameval.results import Report, Result
from streameval.sketch.arrays import Ints, Mask
from streameval.stats.curves import Goals
from streameval.stats.reference import Reference
from streameval.storage.block_store import ScratchBlocks
from streameval.storage.id_entries import HIGH, KIND, UNSCORED, IdExpiry, unmarked
from streameval.storage.id_index import RECENT, IdIndex
from streameval.storage.id_runs import merged
from streameval.windows.results import QueryOptions

Listener = Callable[[Batch, Entered], None]


class Evaluation:
    """The `listeners` hear of each batch, and of what it changed. If `only_joining`, that is all.

    Predictions outside the times `within` are joined, so that their labels find them, and are then
    left out.
    """

    def __init__(
        self,
        config: Config,
        now: int,
        periods: Periods | None = None,
        listeners: Sequence[Listener] = (),
        *,
        only_joining: bool = False,
        within: Span | None = None,
        group: str | None = None,
    ) -> None:
        self.config, self._now, self._periods, self._listeners = config, now, periods, listeners
        self._blocks, self._only_joining = ScratchBlocks(), only_joining
        self._spool = Spool()
        self._has_label_file = self._shared_labels = False
        self._is_bounded, self._span, self._group = bool(within), within or ALL_TIME, group
        self.needs_times = bool(within or (periods and not periods.rows))
        self.left_out = 0
        self.models: dict[str, EvaluatedModel] = {}
        self.rejected: Counter[str] = Counter()
        self.rejected_models: set[str] = set()  # those that a rejected prediction names

    def add(self, table: Table, model: str | None = None) -> RowCounts:
        decoded = validate([table], self.config, self._now, model, self.models)
        for batch in decoded.batches:
            if self.needs_times:
                batch = dated(batch, self.config, decoded.row_counts)
            self.enter(batch, decoded.row_counts)
        self.rejected.update(decoded.row_counts.reasons)
        if not self._has_label_file:
            names = (name for name, _ in decoded.row_counts.rejections)
            self.rejected_models.update(name for name in names if name and name != "default")
        return decoded.row_counts

    def add_labels(self, table: Table) -> RowCounts:
        """Outcomes for the predictions so far. Where they name no model, they are for each."""
        fields, self._has_label_file = self.config.fields, True
        kept = (fields.model, *fields.id_names, fields.label, fields.label_time)
        if fields.has_ids(table.columns):
            table = with_a_label(table, self.config)
        table = replace(
            table,
            columns={field: column for field, column in table.columns.items() if field in kept},
        )
        first, *others = [None] if fields.model in table.columns else self.models
        self._shared_labels |= bool(others)
        counted = self.rejected.copy()
        for name in others:
            self.add(table, name)
        self.rejected = counted  # a bad row is one rejection, however many models it was meant for
        return self.add(table, first)

    def enter(self, batch: Batch, row_counts: RowCounts) -> None:
        if not len(batch):
            return
        model = self.model(batch.model)
        model.timed &= not undated(batch).any()
        calendar = partial(self._period_of, model)
        rules = EntryRules(self.config, model.settings, self.room(), calendar)
        entered = enter_unless_too_heavy(
            [model.writer], batch, Arrival(self._now, backfill=True), rules
        )
        SentRows.of(batch, row_counts).tell(entered.outcomes)
        if self._is_bounded:
            entered = self._in_time(entered)
        for listener in self._listeners:
            listener(batch, entered)
        if model.writer.ids.unwritten >= RECENT:
            model.writer.ids = model.writer.ids.tidied(IdExpiry(FIRST, FIRST))
            self._blocks.sweep(
                {name for other in self.models.values() for name in other.writer.ids.files}
            )
        if not self._only_joining:
            model.add(batch, entered)

    def absorb(self, name: str, folded: PartialPanes, *, timed: bool) -> None:
        model = self.model(name)
        model.timed &= timed
        into = {series.axis.key: series for series in model.series}
        panes = model.writer.absorb(
            folded, EntryRules(self.config, model.settings, self.room()), self._now
        )
        for (key, index), pane in panes.items():
            into[key].add(index, pane, pane.first_taken)

    def model(self, name: str) -> EvaluatedModel:
        if name not in self.models:
            writer = ModelWriter(name, IdIndex(self._blocks))
            settings = self.config.model(name)
            if self._only_joining:
                settings = msgspec.structs.replace(settings, features=())
            self.models[name] = EvaluatedModel(
                writer, settings, self._now, self._spool, self._periods, self._span, self._group
            )
        return self.models[name]

    def room(self) -> int:
        """How many more segment values the limits allow."""
        used = (
            model.writer.segments.named(self.config.segment_fields)
            for model in self.models.values()
        )
        return self.config.limits.segments - sum(used)

    def report(self, *, curves: bool = False, goals: Goals | None = None) -> Report:
        """With curves and cut-offs for the whole of each model and segment, but not by period."""
        results: list[Result] = []
        for _, model in sorted(self.models.items()):
            results += model.results(QueryOptions(curves, goals))
        return Report(results, dict(self.rejected), self.join() if self._has_label_file else None)

    def by_calendar(self, *, curves: bool, goals: Goals | None) -> Report:
        """The same events in the periods that a verdict rests on."""
        zone, options = self.config.timezone, QueryOptions(curves, goals)
        models = (model for _, model in sorted(self.models.items()))
        return Report(
            [result for model in models for result in model.by_calendar(zone, options)], {}
        )

    def join(self) -> dict[str, int]:
        """How ids fared. Those still waiting at the end will never be matched."""
        total: Counter[str] = Counter()
        for model in self.models.values():
            counters, waiting = model.writer.counters, model.writer.waiting(FIRST)
            total.update({key: counters.join[key] for key in ("joined", "corrected", "duplicate")})
            total.update(unlabelled=waiting["prediction"], unmatched=waiting["label"])
        if self._shared_labels:
            total["unmatched"] = self._unpredicted_ids()
        return dict(total)

    def only_model(self, name: str | None, what: str) -> EvaluatedModel:
        """A name can be left out while there is only one."""
        if len(self.models) == 1:
            (name,) = self.models
        if name is None:
            raise StreamevalError(f"{what} is of one model: say which, with --model")
        if name not in self.models:
            raise no_such_model(name, self.models)
        return self.models[name]

    def reference(self, name: str | None, samples: "FeatureSamples") -> Reference:
        model = self.only_model(name, "a reference")
        reference, baselines = model.reference(), samples.of_model[model.writer.name].baselines()
        features = {feature: baselines[feature] for feature in model.settings.features}
        return msgspec.structs.replace(reference, features=features)

    def leave_out(self, features: Collection[str]) -> None:
        """A column that the input lacks altogether is not a feature that has gone missing."""
        if features:
            for model in self.models.values():
                model.leave_out(features)

    def close(self) -> None:
        self._blocks.close()
        self._spool.close()

    def _in_time(self, entered: Entered) -> Entered:
        inside = within(entered.changes.times, self._span)
        self.left_out += int(np.count_nonzero(~inside & (entered.changes.previous == NEW)))
        rows = inside.nonzero()[0]
        return entered._replace(changes=entered.changes.take(rows), rows=entered.rows[rows])

    def _unpredicted_ids(self) -> int:
        """How many ids have a label, and a prediction in no model. Labels went to each model."""
        unmatched = None
        for model in self.models.values():
            runs = model.writer.ids.written(IdExpiry(FIRST, FIRST)).stored.runs
            unscored = [
                entries[HIGH][unmarked(entries[KIND]) == UNSCORED]
                for entries in merged(self._blocks, runs)
            ]
            hashes = np.concatenate([np.zeros(0, np.int64), *unscored])
            unmatched = hashes if unmatched is None else np.intersect1d(unmatched, hashes)
        return 0 if unmatched is None else len(unmatched)

    def _period_of(self, model: EvaluatedModel, times: Ints, predictions: Mask) -> Ints:
        if not (self._periods or self._is_bounded):
            return np.zeros(len(times), np.int64)
        ordinals = model.predictions + (predictions & within(times, self._span)).cumsum() - 1
        model.predictions = int(ordinals[-1]) + 1
        return self._periods.of(times, ordinals) if self._periods else np.zeros_like(ordinals)


class FeatureSamples:
    """Listens for what a reference needs of the features."""

    def __init__(self) -> None:
        self.of_model: defaultdict[str, Sample] = defaultdict(Sample)

    def hear(self, batch: Batch, entered: Entered) -> None:
        new, rows = entered.predictions
        if len(rows):
            predictions = batch.take(rows)
            columns = {**predictions.segments, **predictions.features}
            self.of_model[batch.model].add(new.serials, np.zeros_like(rows), new.weights, columns)


def dated(batch: Batch, config: Config, row_counts: RowCounts) -> Batch:
    """Periods of time reject a prediction that has none."""
    if not (missing := undated(batch)).any():
        return batch
    message = f"there is no {config.fields.timestamp}, which periods of time need"
    lines = batch.lines[missing]
    row_counts.reject(
        "timestamp_invalid", batch.model, len(lines), ((int(line), message) for line in lines)
    )
    return batch.take((~missing).nonzero()[0])


def undated(batch: Batch) -> Mask:
    return np.equal(batch.times, NO_TIME) & ~np.isnan(batch.scores)
