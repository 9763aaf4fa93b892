"""The verdict of a validation: discrimination, calibration and stability, each with its reason."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streameval.errors import quoted
from streameval.render import formats, words
from streameval.render.formats import percent
from streameval.render.periods import Period, episodes, last_fall, left_out
from streameval.results import CRITICAL, LEVELS, OK, WARNING, GradeResult, Result, Risk
from streameval.sketch.grades import LEVEL, failing_together
from streameval.stats.intervals import chance
from streameval.stats.maturity import IMMATURE, SLIGHT_MISS
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import MEASURES, psi_reading

Reason = tuple[int | None, str]  # a level, or None if it is only a remark

COLOURS = ("green", "amber", "red")  # of the levels
DROPS = (0.1, 0.2)  # of Gini, as shares of its value in development
MISSES = (SLIGHT_MISS, 1.25)  # the larger over the smaller of predicted and observed
# The factor and the level past which a grade's miss counts. To overstate risk is the lesser fault.
_GRADE_LIMITS: dict[Risk, tuple[float, float]] = {
    "understated": (MISSES[0], LEVEL),
    "overstated": (MISSES[1], 0.01),
}
# The hints that a validation leaves out. Its findings repeat one. And accuracy is no better than
# guessing for nearly every model of a rare class.
NEEDLESS_HINTS = ("miscalibrated", "majority")
_LISTED = 6
_READINGS = ("stable", "drifting", "shifted")
_DOUBTS = {
    "too_few": "There are too few labelled events.",
    IMMATURE: "The labels look immature.",
}
_FEWEST = 100  # predictions, for a PSI to be judged
_CHANCE_PSI = 21.7  # 99% of samples have less PSI times events: chi-squared with nine degrees


@dataclass(frozen=True)
class Assessment:
    """`colour` is `not judged` if nothing could be."""

    aspect: str
    colour: str
    reason: str


def is_validation(result: Result) -> bool:
    """Whether its settings show that more than its ranking is of interest."""
    return bool(result.development or result.grades or (result.curves and result.curves.points))


def hints(result: Result, periods: Sequence[Period], without: Sequence[str] = ()) -> list[str]:
    """The messages of a result's hints, where the periods that it leaves out have their names."""
    return [
        left_out(periods) if hint.code == "periods_left_out" else hint.message
        for hint in result.hints
        if hint.code not in without
    ]


def of(result: Result, periods: Sequence[Period]) -> list[Assessment]:
    aspects = [discrimination, calibration, stability]
    if result.classes:
        aspects.remove(calibration)
    return [assess(result, periods) for assess in aspects]


def discrimination(result: Result, periods: Sequence[Period]) -> Assessment:
    reasons = [*_gini(result), *_in_the_latest(_gini, periods)]
    level = CRITICAL if words.has_hint(result, "reversed") else None
    reasons.append((level, words.headline(result)))
    if fall := last_fall(periods):
        reasons.append((WARNING, f"AUC fell in {fall.name}."))
    return _assessment("Discrimination", reasons, result, periods)


def calibration(result: Result, periods: Sequence[Period]) -> Assessment:
    reasons = [*_overall(result), *_graded(result), *_in_the_latest(_calibrated, periods)]
    if not reasons:
        why = result.undefined["calibration_ratio"]
        mend = " For a scorecard, give its points (--points)." if "probabilities" in why else ""
        reasons = [(None, f"{why.capitalize()}.{mend}")]
    elif not result.grades:
        read = "" if result.curves and result.curves.points else "reads them as probabilities, and "
        reasons.append((None, f"That {read}tests only their mean: grades would test each level."))
    return _assessment("Calibration", reasons, result, periods)


def stability(result: Result, periods: Sequence[Period]) -> Assessment:
    if (psi := result.metrics["psi"]) is None:
        why = Need.ALL_PREDICTIONS if result.development and result.events else None
        reasons: list[Reason] = [(None, f"{(why or result.undefined['psi']).capitalize()}.")]
    else:
        level = _drift(psi, result.events)
        few = ", on too few predictions to judge" if level is None else ""
        reasons = [(level, f"The PSI of the scores is {psi:.3f}{few}.")]
    if result.classes and psi is not None:
        most = max(result.classes, key=lambda class_result: class_result.metrics["psi"] or 0)
        class_psi = most.metrics["psi"] or 0
        reasons.append(
            (_drift(class_psi, most.events), f"For {quoted(most.name)} it is {class_psi:.3f}.")
        )
    if drifted := drifting_period(periods):
        psi = drifted.result.metrics["psi"] or 0
        if drifted is _latest_with_psi(periods):
            sentence = f"{_opening(drifted)} they are {psi_reading(psi)}: PSI {psi:.3f}."
            reasons.append((_score_drift(drifted), sentence))
        else:
            sentence = f"In {drifted.name} it was {psi:.3f}, and it has been stable since."
            reasons.append((None, sentence))
    moved = drifting_features(periods)
    reasons += _features(moved.result, f" in {moved.name}") if moved else _features(result)
    return _assessment("Stability", reasons, result, periods)


def drifting_period(periods: Sequence[Period]) -> Period | None:
    """The last one whose scores have drifted."""
    return next(filter(_score_drift, reversed(periods)), None)


def drifting_features(periods: Sequence[Period]) -> Period | None:
    """The latest period, if a feature has drifted in it."""
    latest = _latest_with_psi(periods)
    return latest if latest and any(_features(latest.result)) else None


def misgraded_period(periods: Sequence[Period]) -> Period | None:
    """The latest period that can be judged, if grades clearly miss in it."""
    latest = _latest_with_labels(periods)
    return latest if latest and any(_graded_period(latest.result)) else None


def _score_drift(period: Period) -> int | None:
    psi = period.result.metrics["psi"]
    return None if psi is None else _drift(psi, period.result.events)


def _latest_with_psi(periods: Sequence[Period]) -> Period | None:
    return next((period for period in reversed(periods) if _score_drift(period) is not None), None)


def _latest_with_labels(periods: Sequence[Period]) -> Period | None:
    """Of two or more periods, the last whose labels are enough and mature."""
    for period in reversed(periods if len(periods) > 1 else []):
        if period.result.labelled and not words.has_hint(period.result, *_DOUBTS):
            return period
    return None


def _opening(period: Period) -> str:
    return f"In {period.name}, the latest period{'' if period.is_last else ' that can be judged'},"


def _in_the_latest(
    judge: Callable[[Result], Iterator[Reason]], periods: Sequence[Period]
) -> Iterator[Reason]:
    """What is amiss in the last period with mature labels, since a mean over all can hide that."""
    if not (latest := _latest_with_labels(periods)):
        return
    if amiss := [(level, sentence) for level, sentence in judge(latest.result) if level]:
        text = " ".join(sentence for _, sentence in amiss)
        text = re.sub("^(The|Risk) ", lambda word: word[0].lower(), text)
        yield max(level for level, _ in amiss), f"{_opening(latest)} {text}"


def _gini(result: Result) -> Iterator[Reason]:
    shifts = result.development.shifts if result.development else []
    for shift in (shift for shift in shifts if shift.metric == "gini" and shift.before > 0):
        drop = 1 - shift.now / shift.before
        yield (
            _level(drop, DROPS, shift.p < LEVEL),
            f"Gini is {shift.now:.3f}, against {shift.before:.3f} in development: "
            f"{abs(drop):.0%} {'lower' if drop > 0 else 'higher'} ({chance(shift.p)}).",
        )


def _level(size: float, limits: Sequence[float], is_sure: bool) -> int:
    """How many of these rising limits it passes; one fewer if chance could explain it."""
    passed = bisect_left(limits, size)
    return passed if is_sure else max(passed - 1, OK)


def _drift(psi: float, events: int) -> int | None:
    """The level of a PSI, or None if it rests on too few predictions."""
    level = _READINGS.index(psi_reading(psi))
    return level if (psi * events > _CHANCE_PSI or not level) and events >= _FEWEST else None


def _overall(result: Result) -> Iterator[Reason]:
    ratio, observed = result.metrics["calibration_ratio"], result.metrics["prevalence"]
    if ratio is not None and observed:
        low, high = result.intervals.get("calibration_ratio", (0, 0))
        miss = max(ratio, 1 / ratio) if ratio else float("inf")
        yield (
            _level(miss, MISSES, not low <= 1 <= high),
            "The scores predict "
            f"{percent(ratio * observed)} positives, against {percent(observed)} observed: a "
            f"ratio of {ratio:.2f} ({formats.span((low, high), 2)}).",
        )


def _graded(result: Result) -> Iterator[Reason]:
    if not (tested := [grade for grade in result.grades if grade.p is not None]):
        return
    reasons = [reason for risk in _GRADE_LIMITS for reason in _misstating(tested, risk)]
    clear = [(level, sentence) for level, sentence in reasons if level]
    yield from (
        clear or reasons or [(OK, f"None of the {len(tested)} grades fails the Jeffreys test.")]
    )


def _misstating(tested: Sequence[GradeResult], risk: Risk) -> Iterator[Reason]:
    clear = _clear_misses(tested, risk)
    if failing := [grade for grade in tested if grade.risk == risk or grade in clear]:
        worst = min(clear or failing, key=lambda grade: _p(grade, risk))
        verb = risk.removesuffix("d") + ("s" if len(failing) == 1 else "")
        sentence = (
            f"By the Jeffreys test, {len(failing)} of {len(tested)} grades {verb} risk: "
            f"{_rates(worst)} ({chance(_p(worst, risk))})."
        )
        beyond_chance = [grade for grade in clear if _p(grade, risk) < LEVEL / len(tested)]
        if len(beyond_chance) > max(len(tested) / 3, 1):
            yield CRITICAL, sentence
        elif clear:
            yield WARNING, sentence
        else:
            yield OK, f"{sentence} That is slight, or within chance for so many grades."


def _calibrated(period: Result) -> Iterator[Reason]:
    yield from _overall(period)
    yield from _graded_period(period)


def _graded_period(period: Result) -> Iterator[Reason]:
    """The grades of a single period are amber at worst: only their mean can make it red."""
    tested = [grade for grade in period.grades if grade.p is not None]
    for risk in _GRADE_LIMITS:
        if clear := _clear_misses(tested, risk, looks=2):
            failing = [grade for grade in tested if grade.risk == risk or grade in clear]
            listed = formats.listed([*map(_rates, failing)], _LISTED, "; ")
            yield WARNING, f"Risk is {risk} in {len(failing)} of {len(tested)} grades: {listed}."


def _clear_misses(tested: Sequence[GradeResult], risk: Risk, looks: int = 1) -> list[GradeResult]:
    """The grades whose miss is neither slight nor within chance, alone or with their neighbours.
    The level of the test is shared among so many `looks` at the same grades."""
    factor, level = _GRADE_LIMITS[risk]
    clear = []
    for place in failing_together([_p(grade, risk) for grade in tested], level / looks):
        observed, predicted = tested[place].observed or 0, tested[place].predicted or 0
        larger, smaller = (observed, predicted) if risk == "understated" else (predicted, observed)
        if larger > factor * smaller:
            clear.append(tested[place])
    return clear


def _p(grade: GradeResult, risk: Risk) -> float:
    assert grade.p is not None
    return grade.p if risk == "understated" else 1 - grade.p


def _rates(grade: GradeResult) -> str:
    return (
        f"{quoted(grade.name)} has {percent(grade.observed)} positives, against "
        f"{percent(grade.predicted)} predicted"
    )


def _features(result: Result, when: str = "") -> Iterator[Reason]:
    """A drifting feature is amber at worst: only the scores show that it matters."""
    psis = [
        (feature.metrics["feature_psi"] or 0, feature.field, feature.events)
        for feature in result.features
    ]
    moved = [
        f"{quoted(name)} ({psi:.2f})"
        for psi, name, events in sorted(psis)[::-1]
        if _drift(psi, events)
    ]
    if moved:
        listed = formats.listed(moved, 3)
        yield WARNING, f"By their PSI, these features have drifted{when}: {listed}."


def _aspect(metric: str) -> str:
    if not MEASURES[metric].needs_labels:
        return "Stability"
    return "Calibration" if MEASURES[metric].judges_calibration else "Discrimination"


def _alerts(aspect: str, result: Result, periods: Sequence[Period]) -> Iterator[Reason]:
    """Those of the whole model. Each has a sentence of its own elsewhere."""
    alerts = result.alerts + [
        episode.alert
        for episode in episodes(periods)
        if episode.is_current and not episode.result.segment
    ]
    if firing := [alert for alert in alerts if _aspect(alert.metric) == aspect]:
        titles = ", ".join(dict.fromkeys(MEASURES[alert.metric].title for alert in firing))
        yield max(LEVELS.index(alert.severity) for alert in firing), f"An alert fires on {titles}."
    elif any(check.evaluable and _aspect(check.metric) == aspect for check in result.checks):
        yield OK, ""


def _assessment(
    aspect: str, reasons: list[Reason], result: Result, periods: Sequence[Period]
) -> Assessment:
    """The colour is that of the worst reason or alert, unless it rests on labels in doubt."""
    reasons = [*reasons, *_alerts(aspect, result, periods)]
    doubts = [doubt for code, doubt in _DOUBTS.items() if words.has_hint(result, code)]
    if doubts and aspect != "Stability":
        reasons = [(None, doubts[0]), *((None, sentence) for _, sentence in reasons)]
    levels = [level for level, _ in reasons if level is not None]
    reason = " ".join(sentence for _, sentence in reasons if sentence)
    return Assessment(aspect, COLOURS[max(levels)] if levels else "not judged", reason)
