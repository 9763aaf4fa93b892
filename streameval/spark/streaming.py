"""The monitor on a Spark driver, fed by Structured Streaming.

Panes are committed with the ids of their micro-batch and query, so a replay is passed over. Panes
hold no order of events, so a count window takes each micro-batch whole, and may cover that much
more. Ids are not read, so no label can be corrected.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from streameval.config import Config, ModelConfig, load, parse
from streameval.config.durations import microseconds
from streameval.errors import StreamevalError, shown
from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.panes.axes import LABELLED, Axis, DayAxis, window_axis
from streameval.results import Report
from streameval.spark.columns import wanted_columns, without_ids
from streameval.spark.job import Job
from streameval.spark.partition import run
from streameval.storage import state_file
from streameval.storage.record import Record
from streameval.storage.store import Store
from streameval.windows.results import QueryOptions

log = logging.getLogger(__name__)


class StreamMonitor:
    """What `monitor` has started: Spark's `query`, and the server at `url`."""

    def __init__(self, query: StreamingQuery, url: str, engine: Engine, opened: ExitStack) -> None:
        self.query, self.url = query, url
        self._engine, self._opened = engine, opened

    def report(
        self, model: str | None = None, window: str | None = None, *, curves: bool = False
    ) -> Report:
        """The windows as they are now, with every micro-batch that has been committed."""
        return self._engine.report(model, window, QueryOptions(curves))

    def stop(self) -> None:
        """Stop the query and the server, and close the state."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def monitor(
    stream_df: DataFrame,
    config: str | Path | Mapping[str, object],
    *,
    model: str | None = None,
    checkpoint: str | Path | None = None,
    trigger: Mapping[str, Any] | None = None,
) -> StreamMonitor:
    """Merge each micro-batch into a monitor on the driver, and serve it as `streameval serve` does.

    `config` is a file, or a mapping whose state is in memory unless it names a `state_dir`.
    `model` is for rows that name none. `checkpoint` is Spark's, by default inside `state_dir`.
    `trigger` holds the arguments of `DataStreamWriter.trigger`.
    """
    from streameval.server.run import Service  # executors import this module, and never serve

    as_given = parse(config) if isinstance(config, Mapping) else load(config)
    settings = as_given.with_settings(keep_events=timedelta(0))  # the driver sees only panes
    place = (
        None if isinstance(config, Mapping) and "state_dir" not in config else settings.state_dir
    )
    if checkpoint and not place:
        raise StreamevalError("after a restart, a checkpoint skips what it has read: set state_dir")
    if settings.borrowers():
        raise StreamevalError(
            "challenges: a Spark stream has no ids and keeps no events to compare"
        )
    if settings.sources:
        raise StreamevalError("sources: on Spark, read them into the stream and remove this key")
    required = [settings.fields.score, *settings.model(model or "default").segments]
    stream_df, names = wanted_columns(stream_df, without_ids(settings), model, required)
    if not stream_df.isStreaming:
        raise StreamevalError("this DataFrame is no stream: give it to streameval.spark.evaluate")

    service, writer = Service(settings), stream_df.writeStream
    with ExitStack() as opened:
        store = opened.enter_context(closing(Store(place or "memory")))
        _require_no_kept_events(store, as_given)
        engine = opened.enter_context(closing(Engine(settings, store, time.time)))
        while engine.maintain():  # a rebuild that is due needs the events that the first batch ends
            pass
        engine.decode([], model)  # refuses a bad name now, and not in the first micro-batch
        opened.callback(service.start(engine))
        if place:
            state_file.announce(place, service.url)
            writer.option("checkpointLocation", str(checkpoint or f"file:{place.absolute()}/spark"))
        if trigger:
            writer.trigger(**trigger)
        query = writer.foreachBatch(partial(_merge, engine, names, model)).start()
        opened.callback(query.stop)
        return StreamMonitor(query, service.url, engine, opened.pop_all())


def _require_no_kept_events(store: Store, config: Config) -> None:
    """A stream would end the keeping of a model's events, which only its own setting may do."""
    for name, record in store.notes("model", Record).items():
        if record.event_log and config.model(name).kept_for:
            raise StreamevalError(
                f"the model {shown(name)} has kept events, which a Spark stream would delete: "
                "choose another state_dir, or set keep_events: false"
            )


def _merge(engine: Engine, names: list[str], model: str | None, df: DataFrame, batch: int) -> None:
    # Batch ids start again with each new checkpoint, which also brings a new query id.
    position = f"spark {df.sparkSession.sparkContext.getLocalProperty('sql.streaming.queryId')}"
    committed = engine.positions(int, "spark ")
    last = committed.get(position, -1)
    if batch <= last:
        df.write.format("noop").mode("overwrite").save()  # a join upstream must save its state
        return
    if batch > last + 1:
        log.warning("the state lacks the checkpoint's micro-batches %d to %d", last + 1, batch - 1)
    elif committed and not batch:
        log.warning("the checkpoint is new: any event that it reads again will count again")
    commit(engine, df, names, model, {position: batch})


def commit(
    engine: Engine, df: DataFrame, names: list[str], model: str | None, position: dict[str, int]
) -> None:
    config, (known, room) = without_ids(engine.config), engine.segments()
    axes = {
        name: _axes(config.model(name or ""), config)
        for name in (None, *config.models, *config.patterns)
    }
    job = Job(config, names, engine.now(), model, axes, known, max(room, 0))
    while job.unsettled(part := run(df, job)):
        job = job.settled(part)
    rest = Submission(Decoded([], part.row_counts), "spark", positions=position)
    engine.absorb(part.partials, rest)


def _axes(settings: ModelConfig, config: Config) -> list[Axis]:
    windows = (
        LABELLED if window.last else window_axis(window) for window in settings.windows.values()
    )
    days = DayAxis(microseconds(settings.retention), config.timezone)
    return list(dict.fromkeys([Axis(), days, *windows]))
