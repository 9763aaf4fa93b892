"""One pass on the cluster: each partition is folded into empty panes, and these merge as a tree."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from streameval.errors import StreamevalError
from streameval.events.batch import NO_VALUE, OTHER_VALUE, Batch
from streameval.events.table import Table
from streameval.events.validate import validate
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import EntryRules, ModelWriter, enter
from streameval.ingest.segments import Segments
from streameval.panes.axes import LAST, Now
from streameval.panes.periods import require_few_periods
from streameval.panes.series import PartialPanes, Series, fold
from streameval.query.evaluation import dated, undated
from streameval.results import Segment
from streameval.sketch.arrays import Ints, Mask
from streameval.spark.columns import tables
from streameval.spark.job import Job, Part
from streameval.storage.block_store import BlockStore
from streameval.storage.id_index import IdIndex

# A refusal travels as a value. Raised, it would be retried and come back inside a Java trace.
Outcome = Part | StreamevalError


def summarise(tables: Iterable[Table], job: Job, partition: int) -> Part:
    work = _Partition(job, partition)
    for table in tables:
        work.add(table)
    return work.finished()


class _Partition:
    def __init__(self, job: Job, number: int) -> None:
        self._job, self._number = job, number
        self._writers: dict[str, ModelWriter] = {}
        self._series: dict[str, list[Series]] = {}
        self._part = Part()

    def add(self, table: Table) -> None:
        job = self._job
        decoded = validate([table], job.config, job.now, job.model, {*job.known, *self._writers})
        for batch in decoded.batches:
            if job.periods and not job.periods.rows:
                batch = dated(batch, job.config, decoded.row_counts)
            if len(batch):
                self._enter(batch)
        self._part.row_counts.add(decoded.row_counts)

    def finished(self) -> Part:
        part = self._part
        for name, writer in self._writers.items():
            counters = writer.counters
            part.sizes[self._number, name] = counters.events
            if not self._job.unsettled(part):
                panes = {
                    (series.axis.key, number): pane
                    for series in self._series[name]
                    for number, pane in series.panes.items()
                }
                has_labels = counters.last_label is not None
                counts = counters.events, counters.ranked, counters.spellings, has_labels
                part.partials[name] = PartialPanes(
                    writer.segments.known, panes, *counts, Counter(counters.passes)
                )
        return part

    def _enter(self, batch: Batch) -> None:
        job, part, name = self._job, self._part, batch.model
        writer = self._writers.get(name) or self._begin(name, int(batch.lines[0]))
        if undated(batch).any():
            part.untimed.add(name)
        had = len(writer.segments.known)
        room = LAST if job.room else 0  # the driver shares out the process's room
        calendar = partial(self._period_of, writer) if job.periods else None
        rules = EntryRules(job.config, job.config.model(name), room, calendar)
        changes = enter([writer], batch, Arrival(job.now), rules).changes
        for order, new in enumerate(writer.segments.known[had:], had):
            part.values.setdefault((name, new.field), {})[new.value] = (self._number, order)
        if not job.unsettled(part):
            if job.periods:
                held = self._series[name][-1].panes
                require_few_periods(len({*held, *np.unique(changes.days).tolist()}))
            fold(changes, self._series[name], job.config.model(name), Now(job.now, 0))

    def _begin(self, name: str, line: int) -> ModelWriter:
        """The two pools are numbered up front, so that every partition numbers alike."""
        job = self._job
        if name not in job.known and name not in job.config.models:
            self._part.models[name] = (self._number, line)
        fields = job.config.model(name).segments
        pools = (Segment(field, value) for field in fields for value in (NO_VALUE, OTHER_VALUE))
        segments = Segments(dict.fromkeys([*job.known.get(name, ()), *pools]))
        self._series[name] = list(
            map(Series, job.axes.get(job.config.key_of(name), job.axes[None]))
        )
        self._writers[name] = ModelWriter(name, IdIndex(BlockStore()), segments=segments)
        return self._writers[name]

    def _period_of(self, writer: ModelWriter, times: Ints, _: Mask) -> Ints:
        assert self._job.periods
        start = self._job.starts.get((self._number, writer.name), 0) + writer.counters.events
        return self._job.periods.of(times, start + np.arange(len(times)))


def run(df: DataFrame, job: Job) -> Part:
    parts = df.mapInArrow(partial(_summarised, job), "part binary").rdd
    merge = partial(_merged, job)
    nothing: Outcome = Part()
    outcome = parts.map(lambda row: pickle.loads(row.part)).treeAggregate(nothing, merge, merge)
    if isinstance(outcome, StreamevalError):
        raise outcome
    return outcome


def _summarised(job: Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    assert task
    outcome: Outcome
    try:
        outcome = summarise(tables(batches, job.names), job, task.partitionId())
    except StreamevalError as error:
        outcome = error
    yield pa.record_batch({"part": [pickle.dumps(outcome)]})


def _merged(job: Job, first: Outcome, other: Outcome) -> Outcome:
    if isinstance(first, StreamevalError):
        return first
    try:
        return other if isinstance(other, StreamevalError) else job.merged(first, other)
    except StreamevalError as error:
        return error
