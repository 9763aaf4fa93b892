"""Whether labels are immature. With an `outcome_window`, the age of the predictions says so.

Without one it is a guess, that many labels are still to come and one class has come sooner. More
labels must be missing than usually are, the missing ones must be enough to account for a rate of
positives that is off, and the scores of the unlabelled predictions must fit that better than they
fit a fair sample with another rate.

So a high rate of positives is never enough. The guess errs if the rate has truly risen by just the
factor by which labels are missing. It also needs the predictions that have no label yet, since
nothing else shows that any are missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import hypot, inf, log, sqrt
from statistics import fmean

from msgspec.structs import replace

from streameval.errors import number_of
from streameval.results import Hint, Range, Result, UnlabelledScores
from streameval.stats.baseline import Baseline
from streameval.stats.intervals import wilson
from streameval.stats.metric_inputs import MetricInputs

MATURE = 0.9  # with less than this part of their labels, predictions may be no fair sample
SLIGHT_MISS = 1.1  # a predicted rate within this factor of the observed is good enough
IMMATURE, LAGGING = "immature_labels", "lagging_labels"
# The hints that would mislead until the labels are final.
_OF_FINAL = ("miscalibrated", "majority", "leakage", "rare_positives")
_USUAL_SHIFT = 0.7  # the standard deviation of the log odds by which a true rate may move
_COINCIDENCE = 1.35  # the log of the odds against one class having its usual count by chance
_EVIDENCE = 1.5  # the log of the odds by which immaturity must be the likelier


@dataclass(frozen=True)
class _Sample:
    """Some predictions, and the rate of positives among those that are labelled: as `observed`,
    and as `predicted` if the scores are probabilities.

    Those `refused` lie beyond every labelled score, and play no part. `separation` is the AUC less
    a half, and `tilt` is the same for the other `unlabelled` against the labelled.
    """

    labelled: int
    unlabelled: int
    observed: float
    predicted: float | None
    separation: float | None = None
    tilt: float = 0
    refused: int = 0

    @property
    def share(self) -> float:
        return self.labelled / (self.labelled + self.unlabelled)

    @property
    def share_of_all(self) -> float:
        return self.labelled / (self.labelled + self.unlabelled + self.refused)

    @property
    def share_interval(self) -> Range:
        return wilson(self.share, self.labelled + self.unlabelled)

    @property
    def observed_interval(self) -> Range:
        return wilson(self.observed, self.labelled)

    @property
    def tilt_error(self) -> float:
        """The standard error of Mann and Whitney's statistic."""
        return sqrt((1 / self.labelled + 1 / self.unlabelled) / 12)


def by_age(
    results: Sequence[Result],
    newest: datetime | None,
    outcome_window: timedelta,
    now: datetime,
    collected: datetime,
) -> list[Result]:
    """A model's results with its segments', marked by the time of their `newest` prediction.

    Outcomes that became final after labels were last `collected` may not have been sent yet.
    """
    mature_at = newest and newest + outcome_window
    is_mature = not mature_at or mature_at <= now
    whole, day = results[0], time_format(outcome_window)
    marked = [
        replace(_without_hint(result), mature=is_mature, mature_at=mature_at) for result in results
    ]
    if not is_mature:
        message = (
            f"These outcomes are not final until {mature_at:{day}}, so the metrics that use labels "
            f"are not judged. Predictions made before {now - outcome_window:{day}} are mature."
        )
    elif mature_at and collected < mature_at and _lacks_negatives(whole):
        message = (
            f"These outcomes were due by {mature_at:{day}}, but {whole.unlabelled:,} have not been "
            "sent, and the others are no fair sample. The metrics that use labels are not judged "
            "until they have come."
        )
    elif newest and _lags(whole, newest, collected - outcome_window):
        lagging = Hint(
            LAGGING,
            f"Labels run up to {collected:{day}}, so later predictions than those of "
            f"{collected - outcome_window:{day}} lack their negatives. The positive rate reads too "
            "high, and calibration and precision are not judged until those have come.",
        )
        return [_with_doubt(result, lagging) for result in marked]
    else:
        return marked
    return [_with_doubt(result, Hint(IMMATURE, message)) for result in marked]


def _with_doubt(result: Result, doubt: Hint) -> Result:
    kept = (hint for hint in result.hints if hint.code not in _OF_FINAL)
    return replace(result, hints=[*kept, doubt])


def _lags(result: Result, newest: datetime, final_until: datetime) -> bool:
    """Whether the predictions whose final labels have not been collected are enough to move the
    positive rate, and so many labels are indeed missing. Those are not of riskier predictions, as
    they would be if cases were refused."""
    if not (result.start and result.positives and (waiting := result.unlabelled_scores)):
        return False
    late, in_time = newest - final_until, final_until - result.start
    missing = result.unlabelled - waiting.beyond
    slight = SLIGHT_MISS - 1
    return late > slight * in_time and missing > slight * result.labelled and waiting.auc < 0.55


def time_format(outcome_window: timedelta) -> str:
    """How a message writes a time: the day is enough where outcomes take a week or more."""
    return "%Y-%m-%d" if outcome_window.days >= 7 else "%Y-%m-%d %H:%M %Z"


def _lacks_negatives(result: Result) -> bool:
    """Whether many labels are missing, and those predictions look safer than the others."""
    if not (result.positives and (waiting := result.unlabelled_scores)):
        return False
    are_many = result.unlabelled - waiting.beyond > result.labelled / 2
    return not result.negatives or (are_many and waiting.auc < 0.5) or is_immature(result)


def is_final(result: Result) -> bool:
    """False if an outcome window says that its labels are not final, or have yet to be sent."""
    return result.mature is None or not is_immature(result)


def unlabelled_scores(inputs: MetricInputs) -> UnlabelledScores | None:
    """How the unlabelled predictions rank among the labelled, if there are both."""
    if not (inputs.unlabelled and inputs.positives + inputs.negatives):
        return None
    statistics = inputs.statistics
    return UnlabelledScores(int(statistics.unlabelled_beyond), statistics.unlabelled_auc)


def immaturity(result: Result, baseline: Baseline | None, min_per_class: int) -> Hint | None:
    """The hint, if a result's labels look immature beside its reference, or else by themselves."""
    if result.labelled < min_per_class or not result.unlabelled_scores:
        return None
    sample = _pooled([result])
    if baseline and (usual := _of_reference(baseline)):
        against = f", against {usual.share_of_all:.0%} in the reference"
        return _hint(sample, against) if _is_immature(sample, usual) else None
    return _hint(sample, "") if _positives_came_first(sample) else None


def with_maturity(periods: Sequence[Result], min_per_class: int) -> list[Result]:
    """A model's periods, of which those have the hint that look immature beside the others."""
    if any(period.mature is not None for period in periods):
        return [*periods]
    judged = [_without_hint(period) for period in periods]
    begun = [period for period in periods if period.labelled]
    if not begun or begun[0].classes:
        return judged
    shares = {
        place: _pooled([period]).share_interval
        for place, period in enumerate(periods)
        if period.labelled
    }
    best = max(low for low, _ in shares.values())
    short = [place for place, (_, high) in shares.items() if high < best]
    usual = _pooled([periods[place] for place in shares.keys() - {*short}])
    for places in _pools(periods, short, min_per_class):
        sample = _pooled([periods[place] for place in places])
        if _is_immature(sample, usual):
            for place in places:
                against = f", against {usual.share_of_all:.0%} in other periods"
                hint = _hint(_pooled([periods[place]]), against)
                judged[place] = replace(judged[place], hints=[*judged[place].hints, hint])
    return judged


def is_immature(result: Result) -> bool:
    return result.mature is False or any(hint.code == IMMATURE for hint in result.hints)


def left_out_of_totals(periods: Sequence[Result]) -> list[Result]:
    """The periods with immature labels, unless that is all of them."""
    immature = [period for period in periods if is_immature(period)]
    return immature if len(immature) < len(periods) else []


def with_periods(
    totals: Sequence[Result], series: Sequence[Result], baseline: Baseline | None
) -> list[Result]:
    """The totals over all periods but the immature, with a hint that says so, and then the series.

    Periods that have no label at all do not make the labels of the others immature.
    """
    total, *segments = totals
    periods = [result for result in series if not result.segment]
    begun = [period for period in periods if period.labelled and not is_immature(period)]
    usual = _of_reference(baseline) if baseline else None
    usual_share = usual.share if usual else 1
    if begun and is_immature(total) and _pooled(begun).share >= MATURE * usual_share:
        total = _without_hint(total)
    if left_out := left_out_of_totals(periods):
        count = number_of(len(left_out), "period")
        events = sum(period.events for period in left_out)
        text = f"The totals leave out the {events:,} predictions of {count} with immature labels."
        total = replace(total, hints=[*total.hints, Hint("periods_left_out", text)])
    return [total, *segments, *series]


def _is_immature(sample: _Sample, usual: _Sample) -> bool:
    expected = usual.observed
    if sample.predicted and usual.predicted:
        expected *= sample.predicted / usual.predicted
    if not _could_account_for(sample, usual, expected):
        return False
    evidence = _evidence_of_rate(sample, usual, expected)
    return evidence + _evidence_of_scores(sample, usual, expected) > _EVIDENCE


def _evidence_of_rate(sample: _Sample, usual: _Sample, expected: float) -> float:
    """The log of how much likelier the observed rate is if the labels are immature than if not.

    A true rate seldom moves far. And it would be a coincidence if it moved just so far that one
    class had its usual count among the labels, as it does when only the other is late.
    """
    shift = _log_odds(sample.observed, sample.labelled) - _log_odds(expected, usual.labelled)
    come, (low, high) = sample.share / usual.share, sample.observed_interval
    all_have_come = come * low <= expected <= come * high
    all_have_come |= come * (1 - high) <= 1 - expected <= come * (1 - low)
    return (shift / _USUAL_SHIFT) ** 2 / 2 + (_COINCIDENCE if all_have_come else 0)


def _could_account_for(sample: _Sample, usual: _Sample, expected: float) -> bool:
    """Whether labels are clearly missing, and the rate is clearly not the `expected` one but could
    become it once they have come."""
    low, high = sample.observed_interval
    is_near = expected / SLIGHT_MISS <= sample.observed <= expected * SLIGHT_MISS
    usual_low, usual_high = usual.observed_interval
    doubt = hypot(high - low, usual_high - usual_low) / 2
    is_clearly_off = not is_near and abs(sample.observed - expected) > doubt
    if not is_clearly_off or sample.share_interval[1] >= usual.share_interval[0]:
        return False
    come = sample.share / usual.share
    return come * low <= expected <= come * high + 1 - come


def _evidence_of_scores(sample: _Sample, usual: _Sample, expected: float) -> float:
    """The log of how much likelier the sample's tilt is if its labels are immature than if not.

    Some predictions may never get a label, as declined offers do, and those have the usual tilt.
    The others are late. They tilt by as much as their rate of positives differs from the observed.
    """
    come = sample.share / usual.share
    late = (usual.share - sample.share) / (1 - sample.share)  # as a share of the unlabelled
    separation = (usual.separation if sample.separation is None else sample.separation) or 0

    def tilt_at(rate_of_late: float) -> float:
        final_rate = come * sample.observed + (1 - come) * rate_of_late
        rate = late * rate_of_late + (1 - late) * final_rate
        return (1 - late) * usual.tilt + (rate - sample.observed) * separation

    least, most = sorted([tilt_at(0), tilt_at(1)])
    doubt = 3 * sample.tilt_error + (most - least) / 4
    if not least - doubt <= sample.tilt <= most + doubt:
        return -inf  # no class looks like that, so the scores decide who gets a label
    needed = min(max((expected - come * sample.observed) / (1 - come), 0), 1)
    misses = (sample.tilt - tilt_at(sample.observed)) ** 2 - (sample.tilt - tilt_at(needed)) ** 2
    return misses / (2 * sample.tilt_error**2)


def _positives_came_first(sample: _Sample) -> bool:
    """With nothing to say how many labels are due, the scores must show it: the unlabelled look
    like negatives. If they look safer even than those, they were chosen by their scores."""
    if not (sample.predicted and sample.separation) or sample.share >= MATURE:
        return False
    doubt, of_negatives = 2 * sample.tilt_error, -sample.observed * sample.separation
    all_labelled = _Sample(sample.labelled + sample.unlabelled, 0, sample.predicted, None)
    return (
        sample.predicted < sample.observed
        and of_negatives - 1.5 * doubt <= sample.tilt < -doubt
        and _is_immature(sample, all_labelled)
    )


def _log_odds(rate: float, events: int) -> float:
    """With half an event more of each class, so that it is finite."""
    positives = min(rate, 1) * events
    return log((positives + 0.5) / (events - positives + 0.5))


def _pools(periods: Sequence[Result], places: Sequence[int], fewest: int) -> Iterator[list[int]]:
    """Those `places`, with neighbours together until they hold the `fewest` of each class."""
    pool: list[int] = []
    positives = negatives = 0
    for place, following in zip(places, [*places[1:], None], strict=False):
        pool.append(place)
        positives += periods[place].positives
        negatives += periods[place].negatives
        is_last = following is None or any(p.labelled for p in periods[place + 1 : following])
        if min(positives, negatives) >= fewest or is_last:
            yield pool
            pool, positives, negatives = [], 0, 0


def _pooled(results: Sequence[Result]) -> _Sample:
    """Several results as one sample. They must each have some labels."""
    rates, predicted, separations, tilts, refused = [], [], [], [], 0
    for result in results:
        rate, size = result.metrics["prevalence"] or 0, result.labelled
        rates.append((rate, size))
        if ratio := result.metrics["calibration_ratio"]:
            predicted.append((ratio * rate, size))
        if (auc := result.metrics["roc_auc"]) is not None:
            separations.append((auc - 0.5, result.positives * result.negatives / size))
        if scores := result.unlabelled_scores:
            refused += scores.beyond
            if due := result.unlabelled - scores.beyond:
                tilts.append((scores.auc - 0.5, size * due / (size + due)))
    return _Sample(
        labelled=sum(result.labelled for result in results),
        unlabelled=sum(result.unlabelled for result in results) - refused,
        observed=_mean(rates) or 0,
        predicted=_mean(predicted),
        separation=_mean(separations),
        tilt=_mean(tilts) or 0,
        refused=refused,
    )


def _mean(weighted: Sequence[tuple[float, float]]) -> float | None:
    return fmean(*zip(*weighted, strict=True)) if weighted else None


def _of_reference(baseline: Baseline) -> _Sample | None:
    labelled = baseline.positives + baseline.negatives
    if not (labelled and (observed := baseline.value("prevalence"))):
        return None
    ratio, auc = baseline.value("calibration_ratio"), baseline.value("roc_auc")
    scores = baseline.unlabelled_scores or UnlabelledScores(0, 0.5)
    return _Sample(
        labelled=labelled,
        unlabelled=baseline.unlabelled - scores.beyond,
        observed=observed,
        predicted=ratio * observed if ratio else None,
        separation=None if auc is None else auc - 0.5,
        tilt=scores.auc - 0.5,
        refused=scores.beyond,
    )


def _hint(sample: _Sample, against: str) -> Hint:
    return Hint(
        IMMATURE,
        f"The labels look immature: only {sample.share_of_all:.0%} of the predictions have "
        f"one{against}, and {sample.observed:.1%} of those are positive. Until the rest have come, "
        "the metrics that need labels may mislead.",
    )


def _without_hint(result: Result) -> Result:
    return replace(result, hints=[hint for hint in result.hints if hint.code != IMMATURE])
