"""One model of a one-off evaluation: folds its changes into panes, and reads those as results."""

from collections.abc import Collection, Sequence
from contextlib import closing
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.events.batch import Batch
from streameval.events.times import as_datetime
from streameval.ingest.model_writer import Entered, ModelWriter
from streameval.panes.axes import Axis, Now
from streameval.panes.changes import Changes
from streameval.panes.periods import Periods, require_few_periods
from streameval.panes.series import Pane, Series, fold
from streameval.query.group_auc import GroupAuc
from streameval.query.predictions import Predictions, Span
from streameval.query.spool import Spool
from streameval.results import Result
from streameval.rules.alert_state import AlertReplay, replayed
from streameval.sketch.arrays import Ints
from streameval.sketch.crowding import finer_splits
from streameval.sketch.groups import groups
from streameval.sketch.histogram import UNBINNED
from streameval.stats.advice import with_scales_checked
from streameval.stats.fairness import with_all_pass_rates
from streameval.stats.maturity import is_immature, left_out_of_totals, with_periods
from streameval.stats.reference import Reference, require_mature
from streameval.windows.results import PLAIN, Place, QueryOptions, numbered, results_of


class EvaluatedModel:
    """`span` holds the times that are evaluated, and cuts the first and the last period short.

    For the AUC within each value of the field `group`, all predictions are held in memory.
    """

    def __init__(
        self,
        writer: ModelWriter,
        settings: ModelConfig,
        now: int,
        spool: Spool,
        periods: Periods | None,
        span: Span,
        group: str | None,
    ) -> None:
        self.writer, self.settings = writer, settings
        self.predictions = 0
        self.timed = True  # whether every prediction so far has had a timestamp
        self._now, self._spool, self._periods, self._span = Now(now, 0), spool, periods, span
        self._whole, self._by_period = Series(Axis()), Series(periods or Axis())
        self.series = [self._whole, self._by_period] if periods else [self._whole]
        self._unfolded: list[Changes] = []
        self._folded_rows = 0
        self._group_auc = GroupAuc(group, settings) if group else None
        self._held = Predictions("scores", "weights", "days", segments=len(settings.segment_names))
        self._rows_by_period: dict[int, Ints] = {}

    def add(self, batch: Batch, entered: Entered) -> None:
        if self._group_auc:
            _, rows = self._held.enter(entered)
            self._group_auc.add(batch, rows)
        if len(entered.changes.scores):
            self._unfolded.append(entered.changes)
        # Unbinned summaries grow with the rows, so each fold waits for as many as came before.
        wait = self._folded_rows if self.settings.bins == UNBINNED else 0
        if sum(len(changes.scores) for changes in self._unfolded) > wait:
            self._fold()

    def leave_out(self, features: Collection[str]) -> None:
        self._fold()
        kept = tuple(name for name in self.settings.features if name not in features)
        self.settings = replace(self.settings, features=kept)

    def results(self, options: QueryOptions) -> list[Result]:
        """The totals, and then those of each period, with the alerts replayed over them."""
        self._finish()
        if not self._whole.panes:
            return []
        series = self._period_results()
        pane, periods = self._mature(series)
        totals = self._measure(pane, periods, self._times_held(pane), options)
        if self.settings.protected and pane is not (everything := self._whole.panes[0]):
            of_all, *_ = self._measure(everything, periods, None, PLAIN)
            totals[0] = with_all_pass_rates(totals[0], of_all)
        replay = AlertReplay(self.settings, all_time=True)
        return with_periods([*map(replay.judged, totals)], series, self.settings.baseline(None))

    def by_calendar(self, zone: ZoneInfo, options: QueryOptions) -> list[Result]:
        """The same results, but with the periods that a verdict rests on."""
        self._finish()
        times = self._times_held(self._whole.panes[0]) if self._whole.panes else None
        periods = times and Periods.to_judge(timedelta(microseconds=times[1] - times[0]), zone)
        if periods == self._periods or not self._spool.is_whole:
            return self.results(options)
        now, span = self._now.time, self._span
        with closing(Spool()) as spool:
            other = EvaluatedModel(
                self.writer, self.settings, now, spool, periods or None, span, None
            )
            other.timed = self.timed
            for changes in self._spool.changes(self.writer.name):
                days = periods.of(changes.times, changes.times) if periods else changes.days
                other._unfolded.append(changes._replace(days=days))
                other._fold()
            return other.results(options)

    def reference(self) -> Reference:
        """Of the events that the totals are of. It has no features."""
        self._finish()
        pane, periods = self._mature(self._period_results())
        if pane.times:
            require_mature(self._measure(pane, periods, None, PLAIN)[0])
        segments = numbered(self.writer.segments.known, self.settings, pane)
        summaries = {segment: pane.summaries[number] for number, segment in segments.items()}
        reference = Reference.of(summaries, self.settings)
        if times := self._times_held(pane):
            return reference.with_overall(start=as_datetime(times[0]), end=as_datetime(times[1]))
        return reference

    def _fold(self) -> None:
        if not self._unfolded:
            return
        changes, self._unfolded = Changes.joined(self._unfolded), []
        self._folded_rows += len(changes.scores)
        if self._periods:
            require_few_periods(len({*self._by_period.panes, *np.unique(changes.days).tolist()}))
        fold(changes, self.series, self.settings, self._now)
        self._spool.add(self.writer.name, changes)

    def _finish(self) -> None:
        """Fold what is left. Where the scores crowd, fold everything again into finer rows."""
        self._fold()
        self._rows_by_period = dict(groups(self._held["days"])) if self._held else {}
        while self._folded_rows and self._spool.is_whole and self.settings.bins != UNBINNED:
            tables = [pane.summaries for series in self.series for pane in series.panes.values()]
            if (splits := finer_splits(self.settings.splits, tables)) == self.settings.splits:
                break
            self.settings = replace(self.settings, splits=splits)
            for series in self.series:
                series.panes.clear()
            for changes in self._spool.changes(self.writer.name):
                fold(changes, self.series, self.settings, self._now)

    def _period_results(self) -> list[Result]:
        if not (periods := self._periods):
            return []
        measured = []
        for index, pane in sorted(self._by_period.panes.items()):
            times = self._times_held(pane) if periods.rows else periods.edges(index, self._span)
            measured.append(self._measure(pane, [index], times, PLAIN))
        return [*replayed(measured, periods, self.settings)]

    def _mature(self, series: Sequence[Result]) -> tuple[Pane, list[int]]:
        """All but the periods whose labels look immature: as one pane, and by their indices."""
        panes = self._by_period.panes
        wholes = [result for result in series if not result.segment]
        left_out = left_out_of_totals(wholes)
        paired = zip(sorted(panes), wholes, strict=True)
        mature = [index for index, whole in paired if not (left_out and is_immature(whole))]
        if len(mature) == len(panes) and self._whole.panes:
            return self._whole.panes[0], mature
        return Pane.merged(self.settings.sketch_spec, (panes[index] for index in mature)), mature

    def _measure(
        self, pane: Pane, periods: Sequence[int], times: Span | None, options: QueryOptions
    ) -> list[Result]:
        """The results of a pane, which holds these `periods` if there are any."""
        now = self._now.time if self.timed else None
        _, last_prediction = self.writer.counters.span or (None, None)  # the file is no older
        collected = self.writer.counters.last_label_time or last_prediction
        place = Place.of(self.writer.name, "all", times, self.writer.hints, now, collected)
        segments = numbered(self.writer.segments.known, self.settings, pane)
        results = results_of(pane, segments, self.settings, place, options)
        if self._group_auc:
            if self._periods:
                rows = np.concatenate([self._rows_by_period[index] for index in periods])
            else:
                rows = np.arange(len(self._held))
            results = self._group_auc.added(
                results, self.writer.segments.known, self._held.as_changes(), rows
            )
        whole, *others = results
        return [with_scales_checked(whole, others, self.settings.min_per_class), *others]

    def _times_held(self, pane: Pane) -> Span | None:
        return pane.times if self.timed else None
