"""How events and labels are reaching a model, and what is kept of them."""

from datetime import datetime

from streameval.events.times import as_datetime
from streameval.ingest.writer import Writer
from streameval.results import Feed
from streameval.storage.counters import OUTCOMES, SIDES
from streameval.windows.model_windows import ModelWindows


def feed(windows: ModelWindows, writer: Writer, now: int) -> Feed:
    tags = windows.settings.tags
    if not (model := writer.models.all.get(windows.name)):
        nothing = dict.fromkeys(SIDES, 0), dict.fromkeys(OUTCOMES, 0)
        return Feed(windows.name, 0, *nothing, None, None, None, None, tags=tags)
    timed_out, counters = writer.expiry(model, now).timed_out, model.writer.counters
    join, event_log = model.totals(timed_out), model.event_log
    falls = [
        point.time
        for point in windows.panes.history.settled(windows.now(now))
        if point.change_point
    ]
    event, prediction, label = counters.last_event, counters.last_prediction, counters.last_label
    return Feed(
        windows.name,
        join.pop("events"),
        model.writer.waiting(timed_out),
        join,
        _time(event),
        _time(prediction),
        _time(label),
        last_change_point=falls[-1] if falls else None,
        rebuilding=windows.snapshot.record.stale,
        kept_bytes=event_log.size if event_log else 0,
        oldest_kept=_time(event_log.oldest if event_log else None),
        newest_prediction=_time(counters.span[1] if counters.span else None),
        tags=tags,
    )


def _time(time: int | None) -> datetime | None:
    return None if time is None else as_datetime(time)
