"""An executor's work: one partition's rows, validated and folded into empty panes."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial

import numpy as np

from streameval.events.batch import NO_VALUE, Batch
from streameval.events.table import Table
from streameval.events.validate import validate
from streameval.monitor.axes import LAST, Now
from streameval.monitor.join import Tally
from streameval.monitor.ledger import Ledger
from streameval.monitor.panes import Digest, Series, fold
from streameval.monitor.segments import OTHER, Segments
from streameval.monitor.store import Store
from streameval.offline.evaluation import dated, require_few_periods, undated
from streameval.report import Segment
from streameval.spark.job import Job, Part
from streameval.stats.arrays import Ints, Mask


def summarise(tables: Iterable[Table], job: Job, partition: int) -> Part:
    with closing(Store("memory")) as store:  # for ledgers, which meet no id to keep in it
        work = _Partition(job, partition, store)
        for table in tables:
            work.add(table)
        return work.finished()


class _Partition:
    def __init__(self, job: Job, number: int, store: Store) -> None:
        self._job, self._number, self._store = job, number, store
        self._ledgers: dict[str, Ledger] = {}
        self._series: dict[str, list[Series]] = {}
        self._part = Part()

    def add(self, table: Table) -> None:
        job = self._job
        decoded = validate([table], job.config, job.now, job.model, {*job.known, *self._ledgers})
        for batch in decoded.batches:
            if len(batch := dated(batch, job.periods, job.config, decoded.account)):
                self._enter(batch)
        self._part.account.add(decoded.account)

    def finished(self) -> Part:
        part = self._part
        for name, ledger in self._ledgers.items():
            tally = ledger.tally
            part.sizes[self._number, name] = tally.events
            if not self._job.unsettled(part):
                series = self._series[name]
                panes = {(s.axis.key, i): pane for s in series for i, pane in s.panes.items()}
                counts = tally.events, tally.ranked, tally.spellings, tally.last_label is not None
                part.digests[name] = Digest(ledger.segments.known, panes, *counts)
        return part

    def _enter(self, batch: Batch) -> None:
        job, part, name = self._job, self._part, batch.model
        ledger = self._ledgers.get(name) or self._begin(name, int(batch.lines[0]))
        if undated(batch).any():
            part.untimed.add(name)
        had = len(ledger.segments.known)
        changes, _ = ledger.enter(
            batch,
            job.config,
            job.now,
            backfill=False,
            room=LAST if job.room else 0,  # the driver shares out the process's room
            calendar=partial(self._period_of, ledger) if job.periods else None,
        )
        for order, new in enumerate(ledger.segments.known[had:], had):
            part.values.setdefault((name, new.field), {})[new.value] = (self._number, order)
        if not job.unsettled(part):
            if job.periods:
                held = self._series[name][-1].panes
                require_few_periods(len({*held, *np.unique(changes.days).tolist()}))
            fold(changes, self._series[name], job.config.model(name), Now(job.now, 0))

    def _begin(self, name: str, line: int) -> Ledger:
        """The two pools are numbered up front, so that every partition numbers alike."""
        job = self._job
        if name not in job.known and name not in job.config.models:
            self._part.models[name] = (self._number, line)
        fields = job.config.model(name).segments
        pools = (Segment(field, value) for field in fields for value in (NO_VALUE, OTHER))
        segments = Segments(dict.fromkeys([*job.known.get(name, ()), *pools]))
        self._series[name] = list(map(Series, job.axes.get(name, job.axes[None])))
        self._ledgers[name] = Ledger(name, Tally(0), self._store, segments)
        return self._ledgers[name]

    def _period_of(self, ledger: Ledger, times: Ints, _: Mask) -> Ints:
        assert self._job.periods
        start = self._job.starts.get((self._number, ledger.name), 0) + ledger.tally.events
        return self._job.periods.of(times, start + np.arange(len(times)))
