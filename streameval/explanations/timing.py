"""When a cause began, to the precision that the events allow, and what else happened then."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from math import sqrt
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streameval.errors import quoted
from streameval.events.batch import NO_VALUE
from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.explanations.explanation import Cause
from streameval.explanations.period import FEWEST, Period
from streameval.explanations.search import Finding
from streameval.explanations.study import Observed, Study
from streameval.explanations.symptoms import Symptom
from streameval.sketch.arrays import Floats, Ints
from streameval.sketch.groups import totals

_MINUTE = 60 * 10**6
_MOST_ALIKE = 2  # more batches than this at one time are no news
_PLAUSIBLE, _CLEAR = 4, 8  # differences of log-likelihood
_SURE, _PART = 6, 0.1  # standard errors and the share of a step, that show it to have begun before


class Onset(NamedTuple):
    """It began at about `time`, and plausibly after `earliest` and by `latest`. If later events
    are clearly free of it, it `ended` at about that time. One that `grew` was milder at first."""

    time: int
    earliest: int
    latest: int
    ended: int | None
    grew: bool


class Happening(NamedTuple):
    time: int
    text: str


@dataclass(frozen=True)
class Timing:
    """`happenings` are those that the events do not show, such as a change of settings."""

    study: Study
    observed: Observed
    happenings: Sequence[Happening]
    zone: tzinfo
    now: int | None
    has_young_labels: bool

    def dated(self, cause: Cause, finding: Finding) -> Cause:
        if cause.field == "batch" or not (began := self._onset(finding)):  # its name says when
            return cause
        others = [*self._around(began, cause)]
        is_by_day = all(self._local(moment).time() == time() for moment in began[:3])
        width = began.latest - began.earliest
        is_sharp = width <= (DAY + 60 * _MINUTE if is_by_day else 3 * _MINUTE)

        def text(moment: int) -> str:
            local = self._local(moment)
            if is_by_day or width > DAY:
                return f"{local:%Y-%m-%d}"
            is_today = self.now is not None and local.date() == self._local(self.now).date()
            return f"{local:%H:%M}" if is_today else f"{local:%Y-%m-%d %H:%M}"

        start = text(began.time) if is_sharp else f"about {text(began.time)}"
        when = f"from {start} to {text(began.ended)}" if began.ended else f"since {start}"
        summary = f"{cause.summary.removesuffix('.')}, {when}."
        sentences = [summary, cause.grounds]
        if not is_sharp:
            between = f"It began between {text(began.earliest)} and {text(began.latest)}"
            sentences.append(f"{between}, and then grew." if began.grew else f"{between}.")
        if others:
            sentences.append(f"At that time: {' '.join(others)}")
        return replace(
            cause,
            summary=summary,
            message=" ".join(filter(None, sentences)),
            since=as_datetime(began.time),
            between=(as_datetime(began.earliest), as_datetime(began.latest)),
            coincides=others,
        )

    def _local(self, moment: int) -> datetime:
        return as_datetime(moment).astimezone(self.zone)

    def _onset(self, finding: Finding) -> Onset | None:
        """None unless the one period follows the other in time."""
        timeline, place = self.study.timeline, finding.place
        if not finding.symptom or "times" not in timeline.columns:
            return None
        if self.has_young_labels and finding.symptom.needs_labels:
            return None  # they follow each prediction's age more than any change
        before, after = (period.columns["times"] for period in self.study.pair)
        if np.quantile(before, 0.8) >= (first_later := int(np.quantile(after, 0.2))):
            return None
        if place and not place.parts[0].field.origin:
            timeline = timeline.where(place.holds(timeline))
        began = onset(timeline, first_later, finding.symptom)
        # What was over before the later period began is not what changed it.
        return None if began and began.ended and began.ended < after.min() else began

    def _around(self, began: Onset, cause: Cause) -> Iterator[str]:
        earliest, latest = began.earliest - _MINUTE, began.latest + _MINUTE
        times = self.observed.events.columns["times"]
        for origin, (names, codes) in self.observed.origins.items():
            firsts = np.full(len(names), latest + 1)
            np.minimum.at(firsts, codes, times)
            is_then = (firsts >= earliest) & (firsts <= latest) & (firsts > times.min())
            new = [name for name in np.compress(is_then, names).tolist() if name != NO_VALUE]
            if origin != "label batch" and len(new) <= _MOST_ALIKE and cause.field != origin:
                yield from (f"The {origin} {quoted(name)} began." for name in new)
        yield from (text for moment, text in self.happenings if earliest <= moment <= latest)


def onset(timeline: Period, first_later: int, symptom: Symptom) -> Onset | None:
    """The stretch of events, in order of time, that is least like the rest (a CUSUM).

    The events from the time `first_later` on give a first idea of what the symptom looks like.
    """
    cells, weights = symptom.cells(timeline)
    rows = np.flatnonzero(weights > 0)
    rows = rows[timeline.columns["times"][rows].argsort(kind="stable")]
    times, cells, weights = timeline.columns["times"][rows], cells[rows], weights[rows]
    if not len(rows):
        return None
    weights = weights * weights.sum() / (weights @ weights)
    # Events of one instant are in no order, so a stretch begins and ends only between instants.
    bounds = np.flatnonzero(np.r_[True, times[1:] != times[:-1], True])
    start, stop = int(times.searchsorted(first_later)), len(times)
    for _ in range(3):
        sound = _log_shares(cells[:start], weights[:start], symptom)
        faulty = _log_shares(cells[start:stop], weights[start:stop], symptom)
        signs = (faulty - sound)[cells]
        evidence = np.append(0, (weights * signs).cumsum())[bounds]
        last = int((evidence - np.minimum.accumulate(evidence)).argmax())
        if evidence[last] - evidence[-1] < _CLEAR:
            last = len(bounds) - 1
        first = int(evidence[: max(last, 1)].argmin())
        start, stop = int(bounds[first]), int(bounds[last])
    if not start or evidence[last] - evidence[first] < _PLAUSIBLE:
        return None
    plausible = bounds[:last][evidence[:last] < evidence[first] + _PLAUSIBLE]
    earliest, latest = times[max(plausible[0] - 1, 0)], times[plausible[-1]]
    ended = int(times[stop - 1]) if stop < len(times) else None
    usual = np.average(signs[:start], weights=weights[:start])
    step = float(np.average(signs[start:stop], weights=weights[start:stop]) - usual)
    grew = False
    while milder := _milder_start(signs[:start], weights[:start], bounds, step):
        # What grows steadily shows only after a while, so it may be as much older again.
        earliest = max(times[milder] - (times[start] - times[milder]), times[0])
        start, latest, grew = milder, times[(milder + start) // 2], True
    return Onset(int(times[start]), int(earliest), int(latest), ended, grew)


def _milder_start(signs: Floats, weights: Floats, bounds: Ints, step: float) -> int | None:
    """From where on the events before a step clearly have some of it already, if they do. Each
    event's sign is the higher the more it speaks for the fault."""
    places = bounds[(bounds > 0) & (bounds <= len(signs) - FEWEST)]
    centred = signs - np.average(signs, weights=weights)
    spread = sqrt(np.average(centred**2, weights=weights))
    if not (len(places) and spread):
        return None
    before, total = weights.cumsum()[places - 1], weights.sum()
    sizes = before * (total - before) / total
    rises = -(weights * centred).cumsum()[places - 1] / sizes
    errors = rises * np.sqrt(sizes) / spread
    best = int(errors.argmax())
    return int(places[best]) if errors[best] > _SURE and rises[best] > _PART * step else None


def _log_shares(cells: Ints, weights: Floats, symptom: Symptom) -> Floats:
    """Of each outcome within its stratum."""
    counts = totals(cells, weights, symptom.strata * symptom.outcomes) + 0.5
    counts = counts.reshape(symptom.strata, symptom.outcomes)
    shares: Floats = np.log(counts / counts.sum(axis=1, keepdims=True))
    return shares.ravel()
