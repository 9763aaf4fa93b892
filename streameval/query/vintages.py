"""Vintages: each cohort of predictions, as it stood at several ages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from streameval.config import Config, ModelConfig
from streameval.config.durations import duration_text, microseconds, parse_duration
from streameval.config.model import VERSION
from streameval.errors import NotKept, StreamevalError, shown
from streameval.events.batch import Batch
from streameval.events.times import EPOCH, as_datetime
from streameval.ingest.model_writer import Entered, ModelWriter
from streameval.monitor.engine import Engine
from streameval.panes.changes import by_segment
from streameval.panes.periods import Periods
from streameval.query.label_history import LabelHistory
from streameval.query.predictions import ALL_TIME, KeptEvents, Span
from streameval.results import AtAge, Cohort, Hint, Segment, Vintages
from streameval.rules.health import EARLY_FALL
from streameval.sketch.arrays import POSITIVE, Ints
from streameval.sketch.groups import groups
from streameval.stats.ageing import Aged, at_ages
from streameval.stats.early_fall import WINDOWS_READ, EarlyLooks, Fall
from streameval.stats.maturity import time_format
from streameval.stats.population import Decided
from streameval.stats.scoring import not_for_classes

MAX_AGES, MAX_CELLS = 60, 20_000
_USUAL_AGES = [
    *map(parse_duration, ("1m", "5m", "15m", "30m", "1h", "3h", "6h", "12h", "1d", "3d")),
    *(timedelta(days) for days in (7, 14, 30, 60, 90, 120, 180, 270, 365, 548, 730, 1095, 1825)),
]
_USUAL_COHORTS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 31, "quarter": 92}  # in days
_MOST_COHORTS = 48  # by default


@dataclass(frozen=True)
class VintageRequest:
    """Of the predictions made in `span`. With no cohorts or no ages, those follow from the data."""

    every: Periods | None = None
    ages: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    span: Span = ALL_TIME
    as_of: int | None = None
    warns: bool = True  # whether an early fall is to be among the hints

    @classmethod
    def of(
        cls,
        zone: ZoneInfo,
        every: str | None,
        ages: Sequence[str],
        segments: Sequence[str] = (),
        span: Span = ALL_TIME,
        as_of: int | None = None,
    ) -> "VintageRequest":
        """From what a user gave. Each of the `ages` may list several, with commas."""
        periods = Periods.parse(every, zone) if every else None
        if periods and periods.rows:
            raise StreamevalError("a cohort is a period of time: give week, month or quarter")
        names = [name.strip() for listed in ages for name in listed.split(",") if name.strip()]
        by_length = {parse_duration(name): name for name in names}
        if len(by_length) > MAX_AGES:
            raise StreamevalError(f"give at most {MAX_AGES} ages")
        in_order = tuple(name for _, name in sorted(by_length.items()))
        return cls(periods, in_order, tuple(dict.fromkeys(segments)), span, as_of)


def kept_vintages(engine: Engine, model: str | None, request: VintageRequest) -> Vintages:
    """From a monitor's kept events."""
    name, config = engine.one_model(model, "a table of vintages"), engine.config
    settings = config.model(name)
    fields = tuple(
        field for field in request.segments if not (field == VERSION and settings.has_versions)
    )
    settings = replace(settings, segments=fields, features=())
    with engine.kept(name) as kept:
        events = KeptEvents(kept, config, settings, request.as_of)
        events.require(fields)
        history = kept_history(events, request.span, with_segments=bool(request.segments))
    now, known = request.as_of or engine.now(), events.writer.segments.known
    found = vintages(name, history, known, settings, request, config.timezone, now)
    return with_losses(found, events)


def with_losses(found: Vintages, events: KeptEvents) -> Vintages:
    """With a mark on the cohorts that may lack events."""
    gaps, cohorts = events.gaps, []
    for cohort in found.cohorts:
        span = microseconds(cohort.start - EPOCH), microseconds(cohort.end - EPOCH)
        is_partial = events.is_trimmed(span) or any(span[0] <= gap.last for gap in gaps)
        cohorts.append(replace(cohort, complete=not is_partial))
    return replace(found, cohorts=cohorts)


class FileVintages:
    """Listens to an Evaluation. A label in a file has no time but its own."""

    def __init__(self, config: Config, request: VintageRequest, now: int) -> None:
        self._config, self._request, self._now = config, request, now
        self._histories: dict[str, LabelHistory] = {}

    def hear(self, batch: Batch, entered: Entered) -> None:
        if not (history := self._histories.get(batch.model)):
            settings, with_segments = self._config.model(batch.model), bool(self._request.segments)
            history = new_history(settings, self._request.span, with_segments=with_segments)
            self._histories[batch.model] = history
        history.enter(batch, entered, self._now, is_backfill=True)

    def vintages(self, writer: ModelWriter) -> Vintages:
        name, request, zone = writer.name, self._request, self._config.timezone
        history, settings = self._histories[name], self._config.model(name)
        now = request.as_of or self._now
        return vintages(name, history, writer.segments.known, settings, request, zone, now)


def kept_history(
    events: KeptEvents,
    span: Span,
    *,
    with_segments: bool = False,
    between_chunks: Callable[[], None] = lambda: None,
) -> LabelHistory:
    history = new_history(events.settings, span, with_segments=with_segments)
    for chunk, entered in events.replay():
        between_chunks()
        if chunk.origins:
            arrived = chunk.per_row([origin.arrived for origin in chunk.origins])
            is_backfill = chunk.per_row([origin.backfill for origin in chunk.origins])
            history.enter(chunk.batch, entered, arrived, is_backfill)
    return history


def new_history(settings: ModelConfig, span: Span, *, with_segments: bool) -> LabelHistory:
    if settings.classes:
        raise StreamevalError(not_for_classes("vintages"))
    holds_segments = with_segments or settings.has_versions
    return LabelHistory(settings, span, len(settings.segment_names) if holds_segments else 0)


def vintages(
    model: str,
    history: LabelHistory,
    known: Sequence[Segment],
    settings: ModelConfig,
    request: VintageRequest,
    zone: ZoneInfo,
    now: int,
) -> Vintages:
    """`known` are the model's segments, by their numbers from 1."""
    if not history.predictions:
        raise NotKept(f"there is no prediction of {shown(model)} in that time")
    aged = history.aged()
    until, oldest = history.until(aged, now), settings.outcome_window or _longest_wait(aged)
    ages = {name: microseconds(parse_duration(name)) for name in request.ages or _ages(oldest)}
    every = request.every or _cohorts(aged.times, oldest, zone)
    warnings = []
    if request.warns and settings.outcome_window:
        window, versions = microseconds(settings.outcome_window), history.versions(known)
        if fall := EarlyLooks(aged, window, until - WINDOWS_READ * window, versions).fall(until):
            warnings.append(Hint(EARLY_FALL, warning_of(fall, settings, zone)))
    members = [*_members(history, known, request, every.of(aged.times, aged.times))]
    if len(members) * len(ages) > MAX_CELLS:
        raise StreamevalError(
            f"that makes over {MAX_CELLS:,} figures: give longer cohorts, or fewer ages or segments"
        )
    cohorts, undated = [], 0
    for segment, period, rows in members:
        seen = aged.take(rows[aged.stands_for[rows] > 0])
        cells: list[AtAge | None] = (
            [*at_ages(seen, ages, until)] if len(seen.times) else [None for _ in ages]
        )
        reached = [
            age for age in ages.values() if len(seen.times) and seen.times.max() + age <= until
        ]
        undated += not segment and None in cells[: len(reached)]
        start, end = map(as_datetime, every.edges(period, request.span))
        blocked = len(rows) - len(seen.times)
        cohorts.append(
            Cohort(
                start=start,
                end=end,
                segment=segment,
                predictions=len(rows),
                blocked=blocked,
                ages=cells,
            )
        )
    decided = Decided(aged.risks, history.predictions["labels"], aged.stands_for)
    return Vintages(
        model=model,
        every=every.text,
        ages=[*ages],
        until=as_datetime(until),
        cohorts=cohorts,
        hints=[*warnings, *_hints(aged, decided, undated, is_cut_off=until < now)],
    )


def _members(
    history: LabelHistory, known: Sequence[Segment], request: VintageRequest, periods: Ints
) -> Iterator[tuple[Segment | None, int, Ints]]:
    """Each cohort's segment, period and rows."""
    yield from ((None, period, rows) for period, rows in groups(periods))
    if request.segments:
        by_number = by_segment(history.predictions["segments"])
        for segment, number in sorted((known[number - 1], number) for number in by_number):
            if segment.field in request.segments:
                rows = np.sort(by_number[number])
                yield from ((segment, period, rows[part]) for period, part in groups(periods[rows]))


def _longest_wait(aged: Aged) -> timedelta:
    """The usual age by which nearly every positive has come."""
    waits = (aged.spells.since - aged.times[aged.spells.rows])[aged.spells.dated]
    wait = timedelta(microseconds=int(np.quantile(waits, 0.99))) if len(waits) else timedelta(90)
    return next((age for age in _USUAL_AGES if age >= wait), _USUAL_AGES[-1])


def _ages(oldest: timedelta) -> list[str]:
    younger = [age for age in _USUAL_AGES if oldest / 20 <= age <= 0.9 * oldest]
    return [*map(duration_text, [*younger, oldest])]


def _cohorts(times: Ints, oldest: timedelta, zone: ZoneInfo) -> Periods:
    """The shortest that are not too many, nor short beside the wait for a label."""
    span = timedelta(microseconds=int(times.max() - times.min()))
    least = max(oldest / 13, span / _MOST_COHORTS)
    names = (name for name, days in _USUAL_COHORTS.items() if timedelta(days) >= least)
    return Periods.parse(next(names, "year"), zone)


def _hints(aged: Aged, decided: Decided, undated: int, *, is_cut_off: bool) -> Iterator[Hint]:
    if undated:
        labels = int(((aged.spells.labels == POSITIVE) & ~aged.spells.dated).sum())
        yield Hint(
            "undated_labels",
            f"{labels:,} positive labels came as history, with no time of their own, so they "
            f"cannot be aged. That leaves blanks in {undated:,} cohorts. Give the time at which "
            "each became known, with fields.label_time or --label-time.",
        )
    if is_cut_off:
        yield Hint("labels_end", "An age that a cohort reached only after the last label is blank.")
    if not decided.covers_blocked:
        yield Hint(
            "let_through",
            "The figures cover only the events let through, so they also move with the cut-off.",
        )


def warning_of(fall: Fall, settings: ModelConfig, zone: ZoneInfo) -> str:
    assert settings.outcome_window
    form = time_format(settings.outcome_window)
    findings = []
    if fall.has_fallen:
        findings.append(
            f"ROC AUC is {fall.roc_auc:.3f} against {fall.usual_roc_auc:.3f}, which is "
            f"{fall.usual_roc_auc - fall.roc_auc:.3f} lower"
        )
    if fall.has_risen:
        findings.append(
            f"the positive rate is {100 * fall.rate:.3g}% against {100 * fall.usual_rate:.3g}%, "
            f"which is {fall.rate / fall.usual_rate:.2f} times as high"
        )
    return (
        f"The cohorts since {as_datetime(fall.since).astimezone(zone):{form}} fare worse than "
        f"older ones did at the same age: {', and '.join(findings)}. That rests on "
        f"{fall.positives:,} positives so far, and outcomes are final after "
        f"{duration_text(settings.outcome_window)}."
    )
