"""Whether labels are immature: many are still to come, and one class has come sooner.

A rate of positives that is off says nothing of that by itself. More labels must be missing than
usually are, the missing ones must be enough to account for the rate, and the scores of the
unlabelled predictions must not speak against it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import fmean

from msgspec.structs import replace

from streameval.results import Hint, Range, Result
from streameval.stats.baseline import Baseline
from streameval.stats.intervals import wilson
from streameval.stats.metric_inputs import MetricInputs

MATURE = 0.9  # with less than this part of the usual labels, they may be no fair sample
SLIGHT_MISS = 1.1  # a predicted rate within this factor of the observed is good enough
IMMATURE = "immature_labels"
_RANK_SPREAD = sqrt(1 / 12)  # the standard deviation of ranks from 0 to 1
_DOUBT = 2  # standard errors


@dataclass(frozen=True)
class _Sample:
    """The share of some predictions that is labelled, and the rate of positives among those:
    as `observed`, and as `predicted` if the scores are probabilities."""

    share: float
    labelled: int
    observed: float
    predicted: float | None
    implied: Range | None = None  # the rate among the unlabelled, going by their scores


def implied_prevalence(e: MetricInputs) -> Range | None:
    """The rate of positives that would give the unlabelled predictions their mean rank, which lies
    so far along the way from that of the negatives to that of the positives."""
    labelled = e.positives + e.negatives
    if not (e.positives and e.negatives) or labelled >= MATURE * (labelled + e.unlabelled):
        return None
    weights = e.rows.weights
    totals, of_rows = weights.sum(axis=1), weights.sum(axis=0)
    if not totals.all():
        return None
    ranks = (of_rows.cumsum() - of_rows / 2) / of_rows.sum()
    negative, positive, unlabelled = (weights @ ranks / totals).tolist()
    if abs(gap := positive - negative) < 1e-9:
        return None
    rate = (unlabelled - negative) / gap
    part, (positives, negatives) = min(max(rate, 0), 1), e.sizes
    variance = 1 / e.unlabelled + part**2 / positives + (1 - part) ** 2 / negatives
    reach = _DOUBT * _RANK_SPREAD * sqrt(variance) / abs(gap)
    return rate - reach, rate + reach


def immaturity(result: Result, baseline: Baseline | None, min_per_class: int) -> Hint | None:
    """The hint, if a result's labels look immature beside its reference, or else by themselves."""
    if result.labelled < min_per_class or result.labelled >= MATURE * result.events:
        return None
    sample = _pooled([result])
    if baseline and (usual := _of_reference(baseline)):
        against = f", against {usual.share:.0%} in the reference"
        return _hint(sample, against) if _is_immature(sample, usual) else None
    return _hint(sample, "") if _positives_came_first(sample) else None


def with_maturity(periods: Sequence[Result], min_per_class: int) -> list[Result]:
    """A model's periods, of which those have the hint that look immature beside the others."""
    judged = [_without_hint(period) for period in periods]
    begun = [period for period in periods if period.labelled]
    if not begun or begun[0].classes:
        return judged
    best = max(_share_interval(period)[0] for period in begun)
    short = [
        place
        for place, period in enumerate(periods)
        if period.labelled and _share_interval(period)[1] < MATURE * best
    ]
    is_short = set(short)
    usual = _pooled([p for place, p in enumerate(periods) if p.labelled and place not in is_short])
    for places in _pools(periods, short, min_per_class):
        sample = _pooled([periods[place] for place in places])
        if _is_immature(sample, usual):
            for place in places:
                against = f", against {usual.share:.0%} in other periods"
                hint = _hint(_pooled([periods[place]]), against)
                judged[place] = replace(judged[place], hints=[*judged[place].hints, hint])
    return judged


def is_immature(result: Result) -> bool:
    return any(hint.code == IMMATURE for hint in result.hints)


def as_total(total: Result, periods: Sequence[Result], baseline: Baseline | None) -> Result:
    """The result over all periods but the immature, with a hint that says so. Periods that have no
    label at all do not make the labels of the others immature."""
    begun = [period for period in periods if period.labelled and not is_immature(period)]
    usual = _of_reference(baseline) if baseline else None
    if (
        begun
        and is_immature(total)
        and _pooled(begun).share >= MATURE * (usual.share if usual else 1)
    ):
        total = _without_hint(total)
    if not (left_out := [period for period in periods if is_immature(period)]):
        return total
    count = "1 period" if len(left_out) == 1 else f"{len(left_out):,} periods"
    events = sum(period.events for period in left_out)
    message = f"The totals leave out the {events:,} predictions of {count} with immature labels."
    return replace(total, hints=[*total.hints, Hint("periods_left_out", message)])


def _is_immature(sample: _Sample, usual: _Sample) -> bool:
    expected = usual.observed
    if sample.predicted and usual.predicted:
        expected *= sample.predicted / usual.predicted
    come = sample.share / usual.share
    if not _could_account_for(sample, come, expected):
        return False
    # Predictions that never get a label, such as refused loans, have scores of their own kind.
    if not sample.implied or usual.share < MATURE:
        return True
    low, high = sample.implied
    needed = (expected - come * sample.observed) / (1 - come)  # of the labels still to come
    middle = (low + high) / 2
    return low <= needed <= high or abs(middle - needed) < abs(middle - sample.observed)


def _positives_came_first(sample: _Sample) -> bool:
    """With nothing to say how many labels are due, the scores must show it: the unlabelled look
    like negatives. If they look safer even than those, they were chosen by their scores."""
    if not (sample.predicted and sample.implied):
        return False
    low, high = sample.implied
    return (
        sample.predicted < sample.observed
        and -(high - low) / 4 <= high < sample.observed
        and _is_immature(sample, _Sample(1, sample.labelled, sample.predicted, sample.predicted))
    )


def _could_account_for(sample: _Sample, come: float, expected: float) -> bool:
    """Whether the rate is clearly not the `expected` one, but could become it once all labels are
    there, of which the share `come` is."""
    low, high = wilson(sample.observed, sample.labelled)
    is_near = expected / SLIGHT_MISS <= sample.observed <= expected * SLIGHT_MISS
    if come >= MATURE or is_near or low <= expected <= high:
        return False
    return come * low <= expected <= come * high + 1 - come


def _pools(periods: Sequence[Result], places: Sequence[int], fewest: int) -> Iterator[list[int]]:
    """Those `places`, with neighbours together until they hold the `fewest` of each class."""
    pool: list[int] = []
    positives = negatives = 0
    for place in places:
        pool.append(place)
        positives += periods[place].positives
        negatives += periods[place].negatives
        if min(positives, negatives) >= fewest or place == places[-1]:
            yield pool
            pool, positives, negatives = [], 0, 0


def _pooled(results: Sequence[Result]) -> _Sample:
    """Of results that each have some labels."""
    sizes = [result.labelled for result in results]
    rates = [result.metrics["prevalence"] or 0 for result in results]
    predicted = [
        (ratio * rate, size)
        for result, rate, size in zip(results, rates, sizes, strict=True)
        if (ratio := result.metrics["calibration_ratio"])
    ]
    return _Sample(
        share=sum(sizes) / sum(result.events for result in results),
        labelled=sum(sizes),
        observed=fmean(rates, sizes),
        predicted=fmean(*zip(*predicted, strict=True)) if predicted else None,
        implied=_pooled_implied(results),
    )


def _pooled_implied(results: Sequence[Result]) -> Range | None:
    known = [(r.unlabelled, *r.implied_prevalence) for r in results if r.implied_prevalence]
    if not (total := sum(size for size, _, _ in known)):
        return None
    middle = sum(size * (low + high) / 2 for size, low, high in known) / total
    reach = hypot(*(size * (high - low) / 2 for size, low, high in known)) / total
    return middle - reach, middle + reach


def _of_reference(baseline: Baseline) -> _Sample | None:
    labelled = baseline.positives + baseline.negatives
    if not (labelled and (observed := baseline.value("prevalence"))):
        return None
    ratio = baseline.value("calibration_ratio")
    predicted = ratio * observed if ratio else None
    return _Sample(labelled / (labelled + baseline.unlabelled), labelled, observed, predicted)


def _share_interval(result: Result) -> Range:
    return wilson(result.labelled / result.events, result.events)


def _hint(sample: _Sample, against: str) -> Hint:
    return Hint(
        IMMATURE,
        f"The labels look immature: only {sample.share:.0%} of the predictions have one{against}, "
        f"and {sample.observed:.1%} of those are positive. Until the rest have come, the metrics "
        "that need labels may mislead.",
    )


def _without_hint(result: Result) -> Result:
    return replace(result, hints=[hint for hint in result.hints if hint.code != IMMATURE])
