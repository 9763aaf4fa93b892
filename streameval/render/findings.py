"""The verdict of a validation: discrimination, calibration and stability, each with its reason."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streameval.errors import quoted
from streameval.render import formats, words
from streameval.render.formats import percent
from streameval.render.periods import Period, episodes, last_fall, left_out
from streameval.results import (
    CRITICAL,
    LEVELS,
    OK,
    WARNING,
    Change,
    GradeResult,
    ProtectedGroup,
    Result,
    Risk,
    Segment,
    Severity,
)
from streameval.sketch.grades import LEVEL, failing_together
from streameval.stats.fairness import LEAST_RATIO
from streameval.stats.intervals import chance
from streameval.stats.maturity import IMMATURE, LAGGING, SLIGHT_MISS, is_final
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import MEASURES, psi_reading

Reason = tuple[int | None, str]  # a level, or None if it is only a remark

COLOURS = ("green", "amber", "red")  # of the levels
NO_VERDICT = "no verdict"
PROTECTED = "Protected groups"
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
_ON_OTHER_METRICS = ("majority", "rare_positives")  # than those in a table of windows
_ON_LABELS = ("too_few", IMMATURE, "let_through")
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
    """`colour` is NO_VERDICT if nothing could be judged."""

    aspect: str
    colour: str
    reason: str


def hints_by_window(windows: Sequence[Result]) -> Iterator[tuple[str, str]]:
    """For a table of a model's windows: each piece of advice once, with the first window that it
    applies to. Advice on labels is given only where an alert needs those, if any does."""
    judged = [
        any(MEASURES[check.metric].needs_labels for check in window.checks) for window in windows
    ]
    given = [*_ON_OTHER_METRICS]
    for window, is_judged in zip(windows, judged, strict=True):
        needless = _ON_LABELS if any(judged) and not is_judged else ()
        for hint in window.hints:
            if hint.code not in (*given, *needless):
                given.append(hint.code)
                yield window.window, hint.message


def is_validation(result: Result) -> bool:
    """Whether its settings show that more than its ranking is of interest."""
    has_points = result.curves and result.curves.points
    return bool(result.development or result.grades or has_points or result.protected)


def hints(result: Result, periods: Sequence[Period], without: Sequence[str] = ()) -> list[str]:
    """The messages of a result's hints, where the periods that it leaves out have their names."""
    return [
        left_out(periods) if hint.code == "periods_left_out" else hint.message
        for hint in result.hints
        if hint.code not in without
    ]


def of(
    result: Result,
    periods: Sequence[Period],
    segments: Sequence[Result] = (),
    firing: Sequence[Change] = (),
) -> list[Assessment]:
    """An alert colours its finding, wherever it fires. That may be on a monitor's windows, where
    it is `firing` now."""
    alerts = [
        *(
            (part.segment, a.metric, a.severity)
            for part in (result, *segments)
            for a in part.alerts
        ),
        *(
            (now.result.segment, now.alert.metric, now.alert.severity)
            for now in episodes(periods)
            if now.is_current
        ),
        *((change.segment, change.check, change.severity) for change in firing),
    ]
    aspects = {
        "Discrimination": _discrimination,
        "Calibration": _calibration,
        "Stability": _stability,
    }
    if result.classes:
        del aspects["Calibration"]
    found = [
        _assessment(aspect, reasons(result, periods), _alerts(aspect, alerts, result), result)
        for aspect, reasons in aspects.items()
    ]
    return [*found, _of_protected(result.protected, periods)] if result.protected else found


def _discrimination(result: Result, periods: Sequence[Period]) -> list[Reason]:
    reasons = [*_gini(result), *_in_the_latest(_gini, periods)]
    reasons.append((None, words.headline(result)))
    if words.has_hint(result, "reversed"):
        reasons.append((CRITICAL, "The scores look reversed."))
    if fall := last_fall(periods):
        reasons.append((WARNING, f"AUC fell in {fall.name}."))
    return reasons


def _calibration(result: Result, periods: Sequence[Period]) -> list[Reason]:
    reasons = [*_overall(result), *_graded(result), *_in_the_latest(_calibrated, periods)]
    if not reasons:
        why = result.undefined["calibration_ratio"]
        mend = (
            " No scale of points is set that would make them so." if "probabilities" in why else ""
        )
        reasons = [(None, f"{why.capitalize()}.{mend}")]
    elif not result.grades:
        read = "" if result.curves and result.curves.points else "reads them as probabilities, and "
        reasons.append((None, f"That {read}tests only their mean: grades would test each level."))
    return reasons


def _stability(result: Result, periods: Sequence[Period]) -> list[Reason]:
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
    return reasons


def _of_protected(groups: Sequence[ProtectedGroup], periods: Sequence[Period]) -> Assessment:
    """It is amber at worst, since a ratio alone does not show that anyone is treated unfairly."""
    rated = [(group.ratio, group) for group in groups if group.ratio is not None]
    if not rated:
        reason = "No pass rates can be compared, for want of a threshold, decisions or predictions."
        return Assessment(PROTECTED, NO_VERDICT, reason)
    adverse = [group for group in groups if group.is_adverse]
    _, lowest = min(rated, key=lambda pair: pair[0])
    sentences = []
    for period in periods[-1:] if not adverse else ():
        if adverse := [group for group in period.result.protected if group.is_adverse]:
            sentences.append(f"Over all, no ratio is clearly low, but {period.name} differs.")
    sentences += [
        f"Where {group.field} is {quoted(group.value)}, {percent(group.pass_rate)} pass: "
        f"{group.ratio:.2f} ({formats.span(group.intervals['ratio'], 2)}) of the rate for "
        f"{quoted(group.against or '')}."
        for group in adverse[:_LISTED] or [lowest]
    ]
    outcome = f"{len(adverse):,} ratios are" if adverse[1:] else "That is"
    sentences.append(f"{outcome if adverse else 'No ratio is'} clearly under {LEAST_RATIO}.")
    reason = " ".join([*sentences, "This is a screen, and no legal test."])
    return Assessment(PROTECTED, COLOURS[WARNING if adverse else OK], reason)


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
        if period.result.labelled and not words.has_hint(period.result, LAGGING, *_DOUBTS):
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
    The level of the test is shared among so many `looks` at the same grades.

    Neighbours are tested together because safe grades have few defaults each.
    """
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


def _alerts(
    aspect: str, alerts: Sequence[tuple[Segment | None, str, Severity | None]], result: Result
) -> list[Reason]:
    """Of their segments, metrics and severities. Each has a sentence of its own elsewhere."""
    if firing := [alert for alert in alerts if _aspect(alert[1]) == aspect]:
        places, metrics, severities = zip(*firing, strict=True)
        titles = ", ".join(dict.fromkeys(MEASURES[metric].title for metric in metrics))
        if all(places):
            titles += f" for {formats.listed([*dict.fromkeys(map(str, places))], 3)}"
        level = max(map(LEVELS.index, severities))
        return [(level, f"An alert fires on {titles}.")]
    watched = (check for check in result.checks if check.evaluable)
    nouns = (MEASURES[check.metric].noun for check in watched if _aspect(check.metric) == aspect)
    titles = ", ".join(dict.fromkeys(nouns))
    return [(OK, f"No alert fires on {titles}.")] if titles else []


def _assessment(
    aspect: str, reasons: list[Reason], alerts: list[Reason], result: Result
) -> Assessment:
    """The colour is that of the worst reason or alert. With labels in doubt, only an alert that
    fires all the same gives one."""
    doubts = [doubt for code, doubt in _DOUBTS.items() if words.has_hint(result, code)]
    if aspect == "Calibration" and words.has_hint(result, LAGGING):
        doubts.append("The latest labels have not come yet.")
    if doubts and aspect != "Stability":
        doubt = doubts[0] if is_final(result) else "The outcomes are not final."
        # One class is known sooner, so the rates of calibration would only alarm.
        is_skewed = aspect == "Calibration" and words.has_hint(result, IMMATURE, LAGGING)
        reasons = [(None, doubt), *((None, sentence) for _, sentence in reasons if not is_skewed)]
        alerts = [(level, sentence) for level, sentence in alerts if level]
    levels = [level for level, _ in (*reasons, *alerts) if level is not None]
    reason = " ".join(sentence for _, sentence in (*reasons, *alerts) if sentence)
    return Assessment(aspect, COLOURS[max(levels)] if levels else NO_VERDICT, reason)
