"""Marking the results that lack events which the monitor accepted for their span."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.errors import shown
from streameval.events.times import as_datetime
from streameval.results import Hint, Result
from streameval.stats.advice import with_scales_checked
from streameval.storage.counters import Gap

NEW_WINDOW = (
    "This window is partial: it lacks events that came before it was set up, or before the clock "
    "went back, and that are not kept."
)
DAMAGED_PANE = "This window is partial: a part of it was damaged on disk, and was set aside."
NOT_KEPT = "This result is partial: it is made from kept events, and earlier ones are not kept."
PAST_RETENTION = (
    "This result is partial: days older than retention are dropped. Raise that setting, and those "
    "whose events are kept come back."
)
_REBUILDING = Hint(
    "rebuilding",
    "This model is being rebuilt from its kept events. Until that is done, these results are "
    "partial, and no alert starts or clears.",
)


def partial(results: Sequence[Result], cause: str, start: datetime | None) -> list[Result]:
    """A window and its segments. `start` is where their events truly begin, if that is later."""
    return [_partial(result, Hint("partial", cause), start) for result in results]


def with_gaps(
    results: Sequence[Result], gaps: Sequence[Gap], settings: ModelConfig
) -> list[Result]:
    """A missing event may be the label of any earlier prediction, so a window is partial until all
    of it is newer than the gap."""
    whole, marked = results[0], [*results]
    start, window = whole.start, settings.windows.get(whole.window)
    if window and not window.span and (window.last is None or whole.labelled < window.last):
        start = None  # it reaches back to the model's first event
    for gap in gaps:
        if start is None or start <= as_datetime(gap.last):
            marked = partial(marked, f"This result is partial: {gap}.", None)
    return marked


def stale(results: Sequence[Result], rebuild_error: str | None) -> list[Result]:
    cause = f"This model is due to be rebuilt, so these results are partial, but {rebuild_error}."
    return [
        _partial(result, Hint("partial", cause) if rebuild_error else _REBUILDING, None)
        for result in results
    ]


def with_segments_checked(
    results: Sequence[Result], since: Mapping[str, int], min_per_class: int
) -> list[Result]:
    """Every prediction is in one segment of each field, unless the field is newer than it."""
    whole, *segments = results
    events = Counter[str]()
    for result in segments:
        events[result.segment.field if result.segment else ""] += result.events
    checked = [with_scales_checked(whole, segments, min_per_class)]
    for result in segments:
        if result.segment and events[field := result.segment.field] < whole.events:
            cause = f"This segment is partial: {shown(field)} is not kept for all the events."
            start = as_datetime(since[field]) if field in since else None
            result = _partial(result, Hint("partial", cause), start)
        checked.append(result)
    return checked


def _partial(result: Result, hint: Hint, start: datetime | None) -> Result:
    if start and result.start and result.end:
        start = min(max(start, result.start), result.end)
    else:
        start = result.start
    return replace(result, complete=False, start=start, hints=[hint, *result.hints])
