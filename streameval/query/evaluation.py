"""A one-off evaluation: the monitor's join, panes and alerts, without its clock or its state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from streameval.config import Config
from streameval.errors import NotFound, StreamevalError, shown, suggestion
from streameval.events.batch import NO_TIME, Batch
from streameval.events.outcomes import with_a_label
from streameval.events.row_counts import RowCounts
from streameval.events.sample import Sample
from streameval.events.table import Table
from streameval.events.times import as_datetime
from streameval.events.validate import validate
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import Entered, ModelWriter, Rules, admit
from streameval.ingest.receipts import SentRows
from streameval.panes.axes import FIRST, LAST, Axis, Now
from streameval.panes.changes import NEW, Changes
from streameval.panes.periods import Periods, require_few_periods
from streameval.panes.series import PartialPanes, Series, fold
from streameval.query.evaluated_model import Model, held_times, model_results, pane_of_totals
from streameval.query.group_auc import GroupedRows
from streameval.query.spool import Spool
from streameval.results import Report, Result
from streameval.sketch.arrays import Ints, Mask
from streameval.sketch.crowding import finer_splits
from streameval.sketch.histogram import UNBINNED
from streameval.stats.curves import Goals
from streameval.stats.reference import Reference
from streameval.storage.block_store import ScratchBlocks
from streameval.storage.id_entries import HIGH, KIND, UNSCORED, IdExpiry, unmarked
from streameval.storage.id_index import RECENT, IdIndex
from streameval.storage.id_runs import merged
from streameval.windows.results import QueryOptions, numbered

Listener = Callable[[Batch, Entered], None]


class Evaluation:
    """A `listener` hears of each batch, and of what it changed. If `only_joining`, that is all.

    Predictions outside the times `within` are joined, so that their labels find them, and are then
    left out.
    """

    def __init__(
        self,
        config: Config,
        now: int,
        periods: Periods | None = None,
        listener: Listener | None = None,
        *,
        only_joining: bool = False,
        within: tuple[int, int] | None = None,
        group: str | None = None,
    ) -> None:
        self.config, self._now, self._periods, self._listener = config, now, periods, listener
        self._blocks, self._only_joining = ScratchBlocks(), only_joining
        self._spool = Spool()
        self._joining = self._shared_labels = False
        self._within, self._group = within, group
        self.needs_times = bool(within or (periods and not periods.rows))
        self.left_out = 0
        self.models: dict[str, Model] = {}
        self.rejected: Counter[str] = Counter()
        self.rejected_models: set[str] = set()  # those that a rejected prediction names

    def add(self, table: Table, model: str | None = None) -> RowCounts:
        decoded = validate([table], self.config, self._now, model, self.models)
        for batch in decoded.batches:
            dated_batch = (
                dated(batch, self.config, decoded.row_counts) if self.needs_times else batch
            )
            self.enter(dated_batch, decoded.row_counts)
        self.rejected.update(decoded.row_counts.reasons)
        if not self._joining:
            names = (name for name, _ in decoded.row_counts.rejections)
            self.rejected_models.update(name for name in names if name and name != "default")
        return decoded.row_counts

    def add_labels(self, table: Table) -> RowCounts:
        """Outcomes for the predictions so far. Where they name no model, they are for each."""
        fields, self._joining = self.config.fields, True
        kept = (fields.model, fields.id, fields.label)
        if fields.id in table.columns:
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
        rules = Rules(self.config, model.settings, self.room(), calendar)
        entered = admit([model.writer], batch, Arrival(self._now, backfill=True), rules)
        SentRows.of(batch, row_counts).tell(entered.outcomes)
        if self._within:
            entered = self._in_time(entered)
        if model.grouped:
            model.grouped.hear(batch, entered)
        if self._listener:
            self._listener(batch, entered)
        if model.writer.ids.unwritten >= RECENT:
            model.writer.ids = model.writer.ids.tidied(IdExpiry(FIRST, FIRST))
            self._blocks.sweep(
                {name for other in self.models.values() for name in other.writer.ids.files}
            )
        if len(entered.changes.scores) and not self._only_joining:
            model.unfolded.append(entered.changes)
        # Unbinned summaries grow with the rows, so each fold waits for as many as came before.
        wait = model.folded if model.settings.bins == UNBINNED else 0
        if sum(len(changes.scores) for changes in model.unfolded) > wait:
            self._fold(model)

    def absorb(self, name: str, folded: PartialPanes, *, timed: bool) -> None:
        model = self.model(name)
        model.timed &= timed
        into = {series.axis.key: series for series in (model.whole, model.periods) if series}
        panes = model.writer.absorb(
            folded, Rules(self.config, model.settings, self.room()), self._now
        )
        for (key, index), pane in panes.items():
            into[key].add(index, pane)

    def model(self, name: str) -> Model:
        if name not in self.models:
            writer = ModelWriter(name, IdIndex(self._blocks))
            periods = Series(self._periods) if self._periods else None
            settings = self.config.model(name)
            if self._only_joining:
                settings = msgspec.structs.replace(settings, features=())
            grouped = GroupedRows(self._group, settings) if self._group else None
            self.models[name] = Model(writer, settings, Series(Axis()), periods, grouped)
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
            self._finish(model)
            within = self._within or (FIRST, LAST)
            results += model_results(model, QueryOptions(curves, goals), self._periods, within)
        return Report(results, dict(self.rejected), self.join() if self._joining else None)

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

    def reference(self, name: str | None, samples: "FeatureSamples") -> Reference:
        if len(self.models) == 1:
            (name,) = self.models
        if name is None:
            raise StreamevalError("a reference is of one model: say which, with --model")
        if name not in self.models:
            raise NotFound(f"there is no model {shown(name)}; {suggestion(name, self.models)}")
        self._finish(model := self.models[name])
        pane = pane_of_totals(model, self._periods, self._within or (FIRST, LAST))
        segments = numbered(model.writer.segments.known, model.settings, pane)
        summaries = {segment: pane.summaries[number] for number, segment in segments.items()}
        made = Reference.of(summaries, model.settings)
        if times := held_times(pane, model):
            made = made.noting(start=as_datetime(times[0]), end=as_datetime(times[1]))
        found = samples.of_model[name].baselines()
        return msgspec.structs.replace(
            made, features={feature: found[feature] for feature in model.settings.features}
        )

    def leave_out(self, features: Collection[str]) -> None:
        """A column that the input lacks altogether is not a feature that has gone missing."""
        for model in self.models.values() if features else ():
            self._fold(model)
            kept = tuple(name for name in model.settings.features if name not in features)
            model.settings = msgspec.structs.replace(model.settings, features=kept)

    def close(self) -> None:
        self._blocks.close()
        self._spool.close()

    def _fold(self, model: Model) -> None:
        if not model.unfolded:
            return
        changes, into = Changes.joined(model.unfolded), [model.whole]
        model.unfolded, model.folded = [], model.folded + len(changes.scores)
        if model.periods:
            require_few_periods(len({*model.periods.panes, *np.unique(changes.days).tolist()}))
            into.append(model.periods)
        fold(changes, into, model.settings, Now(self._now, 0))
        if model.settings.bins != UNBINNED:
            self._spool.add(model.writer.name, changes)

    def _finish(self, model: Model) -> None:
        """Fold what is left. Where the scores crowd, fold everything again into finer rows."""
        self._fold(model)
        while model.folded and self._spool.is_whole:
            held = [series for series in (model.whole, model.periods) if series]
            tables = [pane.summaries for series in held for pane in series.panes.values()]
            if (splits := finer_splits(model.settings.splits, tables)) == model.settings.splits:
                break
            model.settings = msgspec.structs.replace(model.settings, splits=splits)
            for series in held:
                series.panes.clear()
            for changes in self._spool.changes(model.writer.name):
                fold(changes, held, model.settings, Now(self._now, 0))

    def _is_within(self, times: Ints) -> Mask:
        first, stop = self._within or (FIRST, LAST)
        return (times >= first) & (times < stop)

    def _in_time(self, entered: Entered) -> Entered:
        inside = self._is_within(entered.changes.times)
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

    def _period_of(self, model: Model, times: Ints, predictions: Mask) -> Ints:
        if not (self._periods or self._within):
            return np.zeros(len(times), np.int64)
        ordinals = model.predictions + (predictions & self._is_within(times)).cumsum() - 1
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
