"""The health checks: how events and labels reach a model, and that what is kept has room and
is not lost.

Silence is measured from when events arrive, and not from their timestamps.
"""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from typing import NamedTuple

from streameval.config import Config, ModelConfig
from streameval.config.durations import duration_text, microseconds
from streameval.errors import shown
from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.results import CRITICAL, OK, WARNING, Health
from streameval.rules.limits import is_past
from streameval.stats.metrics import MEASURES
from streameval.storage import rolling_counts
from streameval.storage.block_store import DiskSpace
from streameval.storage.counters import BAD_SCORES, SIDES, Counters, Rejected
from streameval.storage.event_log import EventLog
from streameval.storage.record import Record
from streameval.storage.rolling_counts import RollingCounts, Step


class Wording(NamedTuple):
    """What a check is called while it fails, what is said when it ends, and the feed it is of."""

    title: str
    recovery: str
    feed: str | None = None


EARLY_FALL = "early_fall"  # query/early_warning.py works it out
CHECKS = {
    "feed_stale": Wording(
        "predictions stopped", "Predictions are no longer overdue.", "predictions"
    ),
    "volume": Wording(
        "traffic collapsed", "Traffic is no longer far below the usual.", "predictions"
    ),
    "labels_stale": Wording("labels stopped", "Labels are no longer overdue.", "labels"),
    "join_failing": Wording(
        "labels do not match predictions",
        "Labels are no longer failing to find their predictions.",
        "labels",
    ),
    EARLY_FALL: Wording(
        "young cohorts fare worse",
        "The young cohorts no longer fare clearly worse than older ones did at the same age.",
    ),
    "rejections": Wording(
        "events rejected",
        "Events are no longer being rejected in numbers.",
    ),
    "state_not_writable": Wording(
        "state not writable",
        "It can write its state again, and accepts events.",
    ),
    "source_down": Wording("a source cannot be read", "It has no source that it cannot read."),
    "events_lost": Wording(
        "events lost", "No loss of events has been found for a week, or it has been made good."
    ),
    "disk_space": Wording("disk filling", "The disk has room again."),
    "journal_limit": Wording(
        "kept events near their limit", "The kept events are no longer about to pass their limit."
    ),
}
FEED_CHECKS = ("feed_stale", "labels_stale", "join_failing", "rejections")

# The longest silences, unless `expect` gives them.
_PREDICTIONS, _LABELS = timedelta(hours=1), timedelta(days=2)
_FIRST_PREDICTION, _FIRST_LABEL = timedelta(minutes=15), timedelta(hours=1)
_MONTHLY = timedelta(days=45)
_EARLY = 30 * 60  # seconds by which a label may come before its prediction
_FEWEST = 20
_HOUR, _OVER_A_DAY = 3600, 25 * 3600

_ENOUGH_FREE, _FREE_SHARE = 5 << 30, 0.2  # a disk with either has room
_JOURNAL_SHARE = 0.75
_SHARE_MARGIN, _SIZE_MARGIN = 0.2, 0.1  # of a limit, by which a check must be clear of it to end
_NEWS_FOR = 7 * DAY
# The part of a check's message that quotes single events, and what stands there without it.
_QUOTES = {
    "join_failing": (r" A prediction has the id .*\.(?= They may be| Check that both)", ""),
    "rejections": (r"(, the latest for \w+): .*", r"\1."),
}


def unquoted(check: str, message: str) -> str:
    """A check's message without the ids and values of single events."""
    if check not in _QUOTES:
        return message
    return re.sub(*_QUOTES[check], message, flags=re.DOTALL)


@dataclass(frozen=True)
class FeedStats:
    """What is known of a model's feeds. `levels` are those of the checks so far.

    No silence is counted from before `refused`, when the monitor itself last turned events away,
    nor the time for which it was `down` before it started.
    """

    model: str
    settings: ModelConfig
    zone: tzinfo
    now: int
    started: int
    known_since: int  # when the model was first configured or seen, since the start
    down: int
    refused: int
    counters: Counters
    rejected: Rejected
    may_join: bool  # whether predictions wait for labels, and none has yet waited in vain
    levels: Mapping[str, int]


def of_feeds(stats: FeedStats) -> list[Health]:
    return [_feed_stale(stats), _labels_stale(stats), _join_failing(stats), rejections(stats)]


def _feed_stale(stats: FeedStats) -> Health:
    expected, last = stats.settings.expect.predictions, stats.counters.last_prediction
    limit = expected or _PREDICTIONS
    if not last:  # a model is configured before it is deployed
        limit = max(expected or _FIRST_PREDICTION, _FIRST_PREDICTION)
    start = last or stats.known_since
    return _silence(stats, "feed_stale", "prediction", last, start, limit, bool(expected))


def _labels_stale(stats: FeedStats) -> Health:
    """Unless `expect` says so, a first label is not overdue while it may still be maturing."""
    expected, last = stats.settings.expect.labels, stats.counters.last_label
    needed = any(MEASURES[rule.metric].needs_labels for rule in stats.settings.alerts)
    if not (expected or (needed and (last or not stats.may_join))) or not stats.counters.events:
        return Health(stats.model, "labels_stale")
    delay = timedelta(0) if expected else stats.settings.label_delay
    start = last or (stats.counters.first_arrival or stats.started) + microseconds(delay)
    if stats.settings.status == "planned":  # its history may have been loaded long before it began
        start = max(start, stats.counters.live_since or 0)
    # Outcomes that take months often come in a file each month.
    between_files = min(stats.settings.outcome_window or timedelta(0), _MONTHLY)
    limit = expected or max(_LABELS if last else _FIRST_LABEL, between_files)
    return _silence(stats, "labels_stale", "label", last, start, limit, bool(expected))


def _silence(
    stats: FeedStats,
    check: str,
    kind: str,
    last: int | None,
    start: int,
    limit: timedelta,
    is_expected: bool,
) -> Health:
    """Fails if nothing has come for `limit` since `start`. Only an expected feed is critical."""
    if stats.levels.get(check):  # neither a restart nor a full disk ends it
        stale = not last or stats.now - start > microseconds(limit)
    else:
        down = min(stats.down, max(stats.started - start, 0))
        stale = stats.now - max(start + down, stats.refused) > microseconds(limit)
    if not stale:
        return Health(stats.model, check, limit=limit.total_seconds())
    message = f"No {kind} has ever come."
    if last:
        message = (
            f"No {kind} has come since {as_datetime(last).astimezone(stats.zone):%Y-%m-%d %H:%M %Z}"
            f", and one is expected at least every {duration_text(limit)}."
        )
    message += f" Check the job that sends {kind}s, and the model's name in it."
    if check == "feed_stale":
        status = "retired" if last else "planned"
        message += f" If none is due, give the model status: {status}."
    level = CRITICAL if is_expected else WARNING
    return Health(stats.model, check, level, message, limit=limit.total_seconds())


def _join_failing(stats: FeedStats) -> Health:
    """By the latest labels that have had time to find their predictions, unless newer ones do."""
    if (gap := stats.counters.gap) and gap.last > stats.now:  # ids were lost, as the results say
        return Health(stats.model, "join_failing")
    steps, before = stats.counters.labels_lately, stats.levels.get("join_failing", OK)
    due = rolling_counts.latest(
        [step for step in steps if step.last <= stats.now // 10**6 - _EARLY]
    )
    due, newest = (
        _without_repeats(step, stats.counters) for step in (due, rolling_counts.latest(steps))
    )
    if due.rows < _FEWEST:
        return Health(stats.model, "join_failing")
    share = due.bad / due.rows
    level, limit = _level(min(share, newest.bad / max(newest.rows, 1)), before, warning=0.25)
    if not level:
        return Health(stats.model, "join_failing", share=share, limit=limit)
    prediction, label = (stats.counters.waited.get(side) for side in SIDES)
    message = f"{due.bad:,} of {due.rows:,} recent labels found no prediction with their id."
    if prediction and label:
        message += f" A prediction has the id {shown(prediction)}, and a label has {shown(label)}."
    unmatched = stats.counters.join["joined"] < max(_FEWEST, sum(step.bad for step in steps) / 4)
    are_alike = prediction and label and _shape(prediction) == _shape(label)
    if unmatched and are_alike and before < CRITICAL:
        level = WARNING
        message += " They may be of predictions from before the monitor began: if so, send those."
    else:
        message += (
            " Check that both feeds write the ids alike, and that they are within label_timeout."
        )
    return Health(stats.model, "join_failing", level, message, share=share, limit=limit)


def _without_repeats(labels: Step, counters: Counters) -> Step:
    """A cumulative file repeats labels whose ids have timed out, and those are no failures."""
    steps = counters.sampled_unmatched
    sample = rolling_counts.total(
        [step for step in steps if step.last >= labels.first and step.first <= labels.last]
    )
    repeats = round(labels.bad * (1 - sample.bad / sample.rows)) if sample.rows else 0
    return Step(labels.first, labels.last, labels.rows - repeats, labels.bad - repeats)


def _shape(id: str) -> tuple[object, ...]:
    if len(id) < 16:
        return (re.sub(r"\d+", "#", id),)
    return re.sub(r"[^\W_]", "#", id), id.islower(), id.isupper()


def rejections(stats: FeedStats) -> Health:
    """Bad scores are also held against the scores alone: labels that go on would hide half."""
    if not stats.rejected.lately:
        return Health(stats.model, "rejections")
    every = _rejected(
        stats, stats.counters.rows_lately, stats.rejected.lately, "events", stats.rejected.examples
    )
    scores = _rejected(
        stats, stats.counters.scores_lately, stats.rejected.scores_lately, "scores", BAD_SCORES
    )
    return scores if scores.level >= max(every.level, WARNING) else every


def _rejected(
    stats: FeedStats, good: RollingCounts, bad: RollingCounts, kind: str, reasons: Container[str]
) -> Health:
    """Critical by the latest rows, so that a bad nightly file stands until the next."""
    now, before, steps = stats.now // 10**6, stats.levels.get("rejections", OK), [*good, *bad]

    def hour(until: int) -> Step:
        return rolling_counts.total([step for step in steps if step.last > until - _HOUR])

    # Each sample, the level that it can give, and the fewest rejections for that.
    samples = [(hour(now), WARNING, 10)]
    if bad and bad[-1].last > now - _OVER_A_DAY:
        samples[:0] = [
            (rolling_counts.latest(steps), CRITICAL, 10),
            (hour(rolling_counts.total(steps).last), CRITICAL, 50),
        ]
    for seen, least, fewest in samples:
        share = seen.bad / max(seen.rows, 1)
        level, limit = _level(share, before, warning=0.01)
        if level >= least and seen.bad >= (fewest / 2 if before >= least else fewest):
            examples = (
                rejection for why, rejection in stats.rejected.examples.items() if why in reasons
            )
            example = max(
                examples,
                key=lambda rejection: (rejection.time, stats.rejected.counts[rejection.reason]),
                default=None,
            )
            cause = f", the latest for {example.reason}: {example.message}" if example else ""
            message = f"{seen.bad:,} of {seen.rows:,} recent {kind} were rejected{cause}."
            return Health(stats.model, "rejections", least, message, share=share, limit=limit)
    return Health(stats.model, "rejections", share=share, limit=limit)


def _level(share: float, before: int, *, warning: float) -> tuple[int, float]:
    """A share's level, and the limit for it."""
    for level, limit in ((CRITICAL, 0.5), (WARNING, warning)):
        if is_past(share, "high", limit, _SHARE_MARGIN * limit, was_past=before >= level):
            return level, limit
    return OK, warning


def disk_space(disk: DiskSpace, *, was_firing: bool) -> Health:
    wanted = min(_ENOUGH_FREE, disk.total * _FREE_SHARE)
    if not is_past(disk.free, "low", wanted, _SIZE_MARGIN * wanted, was_past=was_firing):
        return Health(None, "disk_space")
    if disk.free < 1 << 16:
        message = "The disk of the state is full, so events are refused. Free or add space."
    else:
        message = (
            f"The disk of the state has only {_size(disk.free)} free, of {_size(disk.total)}, "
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
    near, final_size = _JOURNAL_SHARE * limit, size * _growth(event_logs, config, now)
    is_near = is_past(size, "high", near, _SIZE_MARGIN * near, was_past=was_firing)
    will_pass = is_past(final_size, "high", limit, _SIZE_MARGIN * limit, was_past=was_firing)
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


def state_not_writable(failure: str | None) -> Health:
    if not failure:
        return Health(None, "state_not_writable")
    message = f"It cannot write its state, so events are refused. Is the disk full? ({failure})"
    return Health(None, "state_not_writable", CRITICAL, message)


def source_down(sources: Sequence[str]) -> Health:
    if not sources:
        return Health(None, "source_down")
    names = ", ".join(shown(name, 200) for name in sources)
    message = f"It cannot read {names}, so its numbers lack those events. Its log gives the cause."
    return Health(None, "source_down", WARNING, message)


def _size(size: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size / 1e3:.0f} kB"
