"""How events and labels are reaching a model, and what is kept of them."""

from datetime import datetime

from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.ingest.writer import Writer
from streameval.results import Feed
from streameval.storage.counters import OUTCOMES, SIDES, Counters
from streameval.windows.model_windows import ModelWindows

_LIVE_VERSIONS = 10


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
        versions={name: as_datetime(first) for name, (first, _) in counters.versions.items()},
        retired_versions=_retired(counters),
    )


def _retired(counters: Counters) -> list[str]:
    """The versions with no prediction in the model's last week, and all but the latest few."""
    ends = {name: last for name, (_, last) in counters.versions.items()}
    names = sorted(ends, key=ends.__getitem__, reverse=True)
    return [
        name
        for place, name in enumerate(names)
        if place >= _LIVE_VERSIONS or ends[name] < ends[names[0]] - 7 * DAY
    ]


def _time(time: int | None) -> datetime | None:
    return None if time is None else as_datetime(time)
