"""One pass on the cluster: a summary of each partition, merged as a tree."""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from streameval.errors import StreamevalError
from streameval.spark.columns import tables
from streameval.spark.job import Job, Part
from streameval.spark.partition import summarise

# A refusal travels as a value. Raised, it would be retried and come back inside a Java trace.
Outcome = Part | StreamevalError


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
