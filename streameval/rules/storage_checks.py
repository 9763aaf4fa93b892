"""The checks of what the monitor keeps: that there is room for it, and that none is lost."""

from collections.abc import Sequence

from streameval.config import Config
from streameval.config.durations import microseconds
from streameval.events.days import DAY
from streameval.results import OK, WARNING, Health
from streameval.storage.block_store import Volume
from streameval.storage.event_log import EventLog
from streameval.storage.record import Record

_ENOUGH_FREE, _FREE_SHARE = 5 << 30, 0.2  # a disk with either has room
_JOURNAL_SHARE = 0.75
_TO_CLEAR = 1.1  # a check that fires asks for this much more, so as not to flap
_NEWS_FOR = 7 * DAY


def disk_space(volume: Volume, *, was_firing: bool) -> Health:
    wanted = min(_ENOUGH_FREE, volume.total * _FREE_SHARE)
    if volume.free >= (wanted * _TO_CLEAR if was_firing else wanted):
        return Health(None, "disk_space")
    if volume.free < 1 << 16:
        message = "The disk of the state is full, so events are refused. Free or add space."
    else:
        message = (
            f"The disk of the state has only {_size(volume.free)} free, of {_size(volume.total)}, "
            "and a full one refuses events. Free or add space, or lower limits.journal_bytes."
        )
    return Health(None, "disk_space", WARNING, message)


def _growth(event_logs: Sequence[EventLog], config: Config, now: int) -> float:
    """By what factor the kept events would grow at their pace so far, if none went early."""
    sizes = [event_log.size for event_log in event_logs]
    final = sum(
        size * microseconds(config.model(event_log.model).kept_for) / max(now - event_log.oldest, 1)
        for event_log, size in zip(event_logs, sizes, strict=True)
        if event_log.oldest is not None
    )
    return max(final / max(sum(sizes), 1), 1)


def journal_limit(
    size: int,
    limit: int,
    event_logs: Sequence[EventLog],
    config: Config,
    now: int,
    *,
    was_firing: bool,
) -> Health:
    """It fires before events go early, and for as long as they do."""
    margin = _TO_CLEAR if was_firing else 1
    is_near = size * margin >= _JOURNAL_SHARE * limit
    will_pass = size * margin * _growth(event_logs, config, now) > limit
    # Each trim leaves room for a while. A limit that has been doubled leaves more.
    is_trimming = 2 * size > limit and any(
        event_log.stored.crowded_out > now - microseconds(config.model(event_log.model).kept_for)
        for event_log in event_logs
    )
    if not (will_pass and (is_near or is_trimming)):
        return Health(None, "journal_limit")
    message = (
        f"Kept events and their ids take {_size(size)}, and limits.journal_bytes is "
        f"{_size(limit)}. Past that, the oldest go early: they cannot be undone or audited, and "
        "take no more labels unless label_timeout is set. Raise the limit, or shorten keep_events "
        "or label_timeout."
    )
    return Health(None, "journal_limit", WARNING, message)


def events_lost(model: str, record: Record, now: int) -> Health:
    """It fires for a week, as some losses cannot be made good. Results stay marked for longer."""
    sentences = []
    if record.gap and now - record.gap.last < _NEWS_FOR:
        sentences.append(f"In its results, {record.gap}.")
    lost = record.event_log.lost if record.event_log else []
    if any(now - (sealed.lost_at or 0) < _NEWS_FOR for sealed in lost):
        sentences.append(f"In a rebuild or an audit, {lost[0].gap}. Copy it back from a backup.")
        if len(lost) > 1:
            sentences.append(f"In all, {len(lost):,} files are lost, and the log names them.")
    return Health(model, "events_lost", WARNING if sentences else OK, " ".join(sentences))


def _size(size: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size / 1e3:.0f} kB"
