"""The checks of how events and labels reach a model."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta, tzinfo

from streameval.config import ModelConfig
from streameval.config.durations import duration_text, microseconds
from streameval.errors import shown
from streameval.events.times import as_datetime
from streameval.results import Health
from streameval.stats.metrics import MEASURES
from streameval.storage import rolling_counts
from streameval.storage.counters import BAD_SCORES, SIDES, Counters, Rejected
from streameval.storage.rolling_counts import RollingCounts, Step

CHECKS = ("feed_stale", "labels_stale", "join_failing", "rejections")

_PREDICTIONS, _LABELS = timedelta(hours=1), timedelta(days=2)
_FIRST_PREDICTION, _FIRST_LABEL = timedelta(minutes=15), timedelta(hours=1)
_EARLY = 30 * 60  # seconds by which a label may come before its prediction
_FEWEST = 20
_HOUR, _OVER_A_DAY = 3600, 25 * 3600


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
    down: int
    refused: int
    counters: Counters
    rejected: Rejected
    may_join: bool  # whether predictions wait for labels, and none has yet waited in vain
    levels: Mapping[str, int]

    def moment(self, time: int) -> str:
        return f"{as_datetime(time).astimezone(self.zone):%Y-%m-%d %H:%M %Z}"


def checked(stats: FeedStats) -> Iterator[Health]:
    yield from (check(stats) for check in (_feed_stale, _labels_stale, _join_failing, rejections))


def _feed_stale(stats: FeedStats) -> Health:
    expected, last = stats.settings.expect.predictions, stats.counters.last_prediction
    limit = expected or (_PREDICTIONS if last else _FIRST_PREDICTION)
    return _silence(
        stats, "feed_stale", "prediction", last, last or stats.started, limit, bool(expected)
    )


def _labels_stale(stats: FeedStats) -> Health:
    """A first label is not overdue while its prediction may still be maturing."""
    expected, last = stats.settings.expect.labels, stats.counters.last_label
    needed = any(MEASURES[rule.metric].needs_labels for rule in stats.settings.alerts)
    if not (expected or (needed and (last or not stats.may_join))) or not stats.counters.events:
        return Health(stats.model, "labels_stale")
    delay = max(window.delay for window in stats.settings.windows.values())
    start = last or (stats.counters.first_arrival or stats.started) + microseconds(delay)
    limit = expected or (_LABELS if last else _FIRST_LABEL)
    return _silence(stats, "labels_stale", "label", last, start, limit, bool(expected))


def _silence(
    stats: FeedStats,
    check: str,
    kind: str,
    last: int | None,
    start: int,
    limit: timedelta,
    pages: bool,
) -> Health:
    if stats.levels.get(check):  # neither a restart nor a full disk ends it
        stale = not last or stats.now - start > microseconds(limit)
    else:
        down = min(stats.down, max(stats.started - start, 0))
        stale = stats.now - max(start + down, stats.refused) > microseconds(limit)
    message = (
        f"No {kind} has come since {stats.moment(last)}, and one is expected at least every "
        f"{duration_text(limit)}."
        if last
        else f"No {kind} has ever come."
    )
    message += f" Check the job that sends {kind}s, and the model's name in it."
    if not stale:
        return Health(stats.model, check, limit=limit.total_seconds())
    return Health(stats.model, check, 2 if pages else 1, message, limit=limit.total_seconds())


def _join_failing(stats: FeedStats) -> Health:
    """By the latest labels that have had time to find their predictions, unless newer ones do."""
    if (gap := stats.counters.gap) and gap.last > stats.now:  # ids were lost, as the results say
        return Health(stats.model, "join_failing")
    steps, before = stats.counters.labels_lately, stats.levels.get("join_failing", 0)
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
    if unmatched and before < 2 and prediction and label and _shape(prediction) == _shape(label):
        level = 1
        message += " They may be of predictions from before the monitor began: if so, send those."
    else:
        message += (
            " Check that both feeds write the ids alike, and that they are within label_timeout."
        )
    return Health(stats.model, "join_failing", level, message, share=share, limit=limit)


def _without_repeats(labels: Step, counters: Counters) -> Step:
    """A cumulative file repeats labels whose ids have timed out, and those are no failures."""
    steps = counters.sampled_strays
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
    return scores if scores.level >= max(every.level, 1) else every


def _rejected(
    stats: FeedStats, good: RollingCounts, bad: RollingCounts, kind: str, reasons: Container[str]
) -> Health:
    """Critical by the latest rows, so that a bad nightly file stands until the next."""
    now, before, steps = stats.now // 10**6, stats.levels.get("rejections", 0), [*good, *bad]

    def hour(until: int) -> Step:
        return rolling_counts.total([step for step in steps if step.last > until - _HOUR])

    # Each sample, the level that it can give, and the fewest rejections for that.
    samples = [(hour(now), 1, 10)]
    if bad and bad[-1].last > now - _OVER_A_DAY:
        samples[:0] = [
            (rolling_counts.latest(steps), 2, 10),
            (hour(rolling_counts.total(steps).last), 2, 50),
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
    """With the limit that it has passed. A level ends only a fifth below it, so as not to flap."""
    for level, limit in ((2, 0.5), (1, warning)):
        if share > limit * (0.8 if before >= level else 1):
            return level, limit
    return 0, warning
