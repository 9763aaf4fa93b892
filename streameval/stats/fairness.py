"""A screen of how a model treats the groups of a protected field. It is no legal test."""

from collections.abc import Iterator, Sequence
from math import exp, hypot, log
from typing import NamedTuple

from msgspec.structs import replace

from streameval.results import ProtectedGroup, Range, Result
from streameval.stats.intervals import Z, wilson

LEAST_RATIO = 0.8  # the rule of four fifths
_LEAST_SHARE = 0.02  # of the predictions, for a group to be the one that others are held to
_OF_THE_LABELS = ("fpr", "recall", "precision", "prevalence", "calibration_ratio")


class _Passing(NamedTuple):
    rate: float
    interval: Range


def with_protected(
    results: Sequence[Result], fields: Sequence[str], fewest: int, unnamed: Sequence[str]
) -> list[Result]:
    """A model's result and its segments', where the first has the groups of these `fields`.

    A group is of adequate size with the `fewest` predictions, unless its value is `unnamed`.
    """
    whole, *segments = results
    groups = [
        group
        for field in fields
        for group in _groups(
            [
                part
                for part in segments
                if part.segment and part.segment.field == field and part.events
            ],
            max(fewest, _LEAST_SHARE * whole.events),
            unnamed,
        )
    ]
    return [replace(whole, protected=groups), *segments]


def with_all_pass_rates(mature: Result, of_all: Result) -> Result:
    """Totals that leave some periods out, but with every pass rate, since those need no labels."""
    known = {(group.field, group.value): group for group in mature.protected}
    groups = []
    for group in of_all.protected:
        final = known.get((group.field, group.value))
        of_passes = {
            name: ends for name, ends in group.intervals.items() if name not in group.metrics
        }
        metrics = final.metrics if final else dict.fromkeys(group.metrics)
        intervals = {
            name: final.intervals[name] for name in metrics if final and name in final.intervals
        }
        groups.append(replace(group, metrics=metrics, intervals=intervals | of_passes))
    return replace(mature, protected=groups)


def _groups(
    results: Sequence[Result], adequate: float, unnamed: Sequence[str]
) -> Iterator[ProtectedGroup]:
    rated = [(result, _passing(result)) for result in results]
    candidates = [
        (passing, result.segment)
        for result, passing in rated
        if passing and passing.rate and result.segment
        if result.events >= adequate and result.segment.value not in unnamed
    ]
    best, of_the_best = max(candidates, default=(None, None))
    for result, passing in rated:
        assert result.segment
        metrics = {name: result.metrics.get(name) for name in _OF_THE_LABELS}
        recall = metrics["recall"]
        metrics |= {"fnr": None if recall is None else 1 - recall}
        intervals = {name: result.intervals[name] for name in metrics if name in result.intervals}
        ratio = None
        if passing and best:
            ratio, is_best = passing.rate / best.rate, result.segment == of_the_best
            intervals["ratio"] = (1, 1) if is_best else _ratio_interval(passing, best)
        if passing:
            intervals["pass_rate"] = passing.interval
        is_named = result.segment.value not in unnamed
        yield ProtectedGroup(
            field=result.segment.field,
            value=result.segment.value,
            events=result.events,
            pass_rate=passing.rate if passing else None,
            ratio=ratio,
            against=of_the_best.value if of_the_best else None,
            is_adverse=is_named and ratio is not None and intervals["ratio"][1] < LEAST_RATIO,
            metrics=metrics,
            intervals=intervals,
        )


def _passing(result: Result) -> _Passing | None:
    """The share that is not flagged. A special score counts only if a decision came with it."""
    parts = [(code.share, code.flag_rate) for code in result.special if code.flag_rate is not None]
    size = float(sum(code.events for code in result.special if code.flag_rate is not None))
    if (flag_rate := result.metrics.get("flag_rate")) is not None:
        low, high = result.intervals["flag_rate"]
        if not parts:
            return _Passing(1 - flag_rate, (1 - high, 1 - low))
        parts.append((1 - sum(code.share for code in result.special), flag_rate))
        size += Z**2 * (1 - high) * high / (high - flag_rate) ** 2 if high < 1 else result.events
    if not parts:
        return None
    rate = 1 - sum(share * flagged for share, flagged in parts) / sum(share for share, _ in parts)
    return _Passing(rate, wilson(rate, size))


def _ratio_interval(group: _Passing, best: _Passing) -> Range:
    """From the margins of the two rates, which add as squares on the logarithmic scale."""
    (low, high), (best_low, best_high) = group.interval, best.interval
    if not (group.rate and low and best_low):
        return 0, high / (best_low or best.rate)
    down = hypot(log(group.rate / low), log(best_high / best.rate))
    up = hypot(log(high / group.rate), log(best.rate / best_low))
    return group.rate / best.rate / exp(down), group.rate / best.rate * exp(up)
