"""The tables of one result: its metrics, cut-offs, classes and grades, and its reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, nextafter

import numpy as np

from streameval.explanations.explanation import SegmentChange
from streameval.render import formats, words
from streameval.render.formats import NA, amount, decimal, percent
from streameval.render.tables import Grid, filled, is_f1, metric_column, of_segments, with_key
from streameval.results import (
    LEVELS,
    Confusion,
    Curves,
    Cutoff,
    Development,
    DriftBin,
    FeatureResult,
    Result,
    SpecialScore,
)
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import METRICS, SHOWN, psi_reading, ratio
from streameval.stats.multiclass.averages import PER_CLASS, meaning_of, title_of
from streameval.stats.sameness import told_apart

# Each of these makes many metrics undefined at once, and is plain from the counts or from a hint.
_SAID_ELSEWHERE = (
    Need.REFERENCE,
    Need.ALL_PREDICTIONS,
    Need.PROBABILITIES,
    Need.BLOCKED_OUTCOMES,
    Need.LABELS,
    Need.THRESHOLD,
    PER_CLASS,
)
_GOALS = {
    "ks": "best KS",
    "f_beta": "best F-beta",
    "break_even": "break-even",
    "min_recall": "keeps recall",
    "min_precision": "keeps precision",
    "least_cost": "least cost",
}

_PAIRS = 10
_OTHERS = "(others)"


def of_result(
    result: Result,
    segments: Sequence[Result],
    falls: Sequence[SegmentChange] = (),
    *,
    defined: bool = False,
    widest: int = 24,
) -> dict[str, Grid]:
    """Every table that this result has something to put in. Metrics can be `defined` in theirs,
    and a matrix shows at most the `widest` number of classes."""
    grids, curves = {"metrics": _metrics(result, defined)}, result.curves
    if result.classes:
        grids["classes"] = _classes(result)
    if result.matrix and result.labelled:
        grids["matrix"] = _heat_map(result, widest)
        if (pairs := _confused(result)).rows:
            grids["confused"] = pairs
    if (by_class := _class_cutoffs(result)).rows:
        grids["cutoffs"] = by_class
    if result.development and result.development.shifts:
        grids["development"] = _development(result, result.development)
    if result.grades:
        grids["grades"] = grades(result)
    if result.development and result.development.grades:
        grids["grade_shifts"] = _grade_shifts(result, result.development)
    labelled = result.positives or result.negatives
    if result.confusion and curves and labelled:
        grids["confusion"] = _confusion(result.confusion, curves)
    if result.cutoffs and any(result.cutoffs.values()):
        grids["cutoffs"] = _cutoffs(result.cutoffs)
    if curves and curves.gains:
        grids["gains"] = _gains(curves)
    if curves and curves.drift:
        grids["drift"] = drift(curves.drift)
    if result.special:
        grids["special"] = _special(result.special)
    if result.protected:
        grids["protected"] = _protected(result)
    if segments:
        grids["segments"] = of_segments(segments, falls)
    if result.features:
        grids["features"] = of_features(result)
    return grids


def _metrics(result: Result, defined: bool) -> Grid:
    psi = result.metrics["psi"]
    remarks = {"ks": result.ks_band or "", "psi": "" if psi is None else psi_reading(psi)}
    remarks |= {name: "blind to concept change" for name in METRICS if name.startswith("estimated")}
    for name, (low, high) in result.bounds.items():
        if result.metrics[name] is not None and high - low > 1e-9:
            sign = "+" if name == "ks" else "±"
            slack = f"{sign}{high - (result.metrics[name] or 0):.1g} binning"
            remarks[name] = ", ".join(filter(None, [remarks.get(name), slack]))
    rows = [
        (
            title_of(name, result),
            words.metric_value(result, name),
            formats.span(result.intervals.get(name)),
            result.undefined.get(name) or remarks.get(name, ""),
            *([meaning_of(name, result)] if defined else []),
        )
        for name in SHOWN
        if name in result.metrics
        and result.undefined.get(name) not in _SAID_ELSEWHERE
        and not is_f1(result, name)
    ]
    headers = ("metric", "value", "95% interval", "", *(["meaning"] if defined else []))
    return with_key(Grid("Metrics", headers, rows, (0, 3, 4)))


def _confusion(confusion: Confusion, curves: Curves) -> Grid:
    about = "" if confusion.exact else "about "
    tp, fn, fp, tn = (
        about + amount(count) for count in (confusion.tp, confusion.fn, confusion.fp, confusion.tn)
    )
    rows = [
        ("actually positive", f"{tp} TP", f"{fn} FN"),
        ("actually negative", f"{fp} FP", f"{tn} TN"),
    ]
    title = (
        f"Confusion, {'as decided at the time' if confusion.as_decided else 'by the highest score'}"
    )
    if confusion.threshold is not None:
        sign = ">=" if curves.higher_is_positive else "<="
        title = f"Confusion at score {sign} {formats.cutoff(confusion.threshold)}"
    return Grid(title, ("", "predicted positive", "predicted negative"), rows)


def _cutoffs(cutoffs: Mapping[str, Cutoff | None]) -> Grid:
    headers = ["goal", "cut-off", "TP", "FP", "FN", "TN", "prec.", "recall"]
    if "least_cost" in cutoffs:
        headers.append("cost")

    def cells(cutoff: Cutoff | None) -> Iterable[str]:
        if cutoff is None:
            return ["out of reach"] + [""] * (len(headers) - 2)
        counts = map(amount, (cutoff.tp, cutoff.fp, cutoff.fn, cutoff.tn))
        shares = decimal(cutoff.precision, 3), decimal(cutoff.recall, 3)
        cost = [] if cutoff.cost is None else [amount(cutoff.cost)]
        return formats.cutoff(cutoff.threshold), *counts, *shares, *cost

    return Grid(
        "Cut-offs", headers, [(_GOALS[goal], *cells(cutoff)) for goal, cutoff in cutoffs.items()]
    )


def _class_cutoffs(result: Result) -> Grid:
    """Those that were asked for; and where thresholds decide, the best by F-beta."""
    usual = ("ks", "break_even", "f_beta") if result.matrix else ("ks", "break_even")
    grids = {
        class_result.name: _cutoffs(
            {goal: cutoff for goal, cutoff in class_result.cutoffs.items() if goal not in usual}
        )
        for class_result in result.classes
        if class_result.cutoffs and any(class_result.cutoffs.values())
    }
    rows = [(name, *row) for name, grid in grids.items() for row in grid.rows]
    headers = next((grid.headers for grid in grids.values()), ())
    return Grid("Cut-offs of each class against the rest", ("class", *headers), rows, (0, 1))


def _gains(curves: Curves) -> Grid:
    edges = told_apart(edge for band in curves.gains for edge in (band.low, band.high))
    rows = [
        (
            edges[band.low],
            edges[band.high],
            amount(band.positives),
            amount(band.negatives),
            percent(band.positive_rate),
            percent(band.positive_share),
            percent(band.negative_share),
            decimal(band.ks, 3),
            NA if band.lift is None else f"{band.lift:.2f}",
        )
        for band in curves.gains
    ]
    headers = ("from", "to", "pos", "neg", "rate", "cum. pos", "cum. neg", "KS", "lift")
    return Grid("Gains by decile, likeliest positives first", headers, rows, ())


@dataclass(frozen=True)
class HeatMap(Grid):
    """`shares` has each cell's part of its row."""

    shares: Sequence[Sequence[float]] = ()


def _classes(result: Result) -> Grid:
    names, results = zip(*words.classes_worst_first(result), strict=True)
    cells = [row.confusion for row in results]
    metric = partial(metric_column, results)
    columns = {
        "class": names,
        "events": [f"{row.positives:,}" for row in results],
        "threshold": [formats.cutoff(confusion and confusion.threshold) for confusion in cells],
        "flagged": [percent(row.metrics["flag_rate"]) for row in results],
        "prec.": metric("precision"),
        "recall": metric("recall"),
        "F1": metric("f1"),
        "AUC": metric("roc_auc"),
        "KS": metric("ks"),
        "PSI": metric("psi"),
        "alert": [words.verdict(row) for row in results],
    }
    return filled("Classes, worst first", columns, ["events"])


def _confused(result: Result) -> Grid:
    names, matrix = [part.name for part in result.classes], np.array(result.matrix, np.float64)
    wrong = matrix - np.diag(matrix.diagonal())
    pairs = (divmod(cell, len(names)) for cell in (-wrong).argsort(None, "stable")[:_PAIRS])
    rows = [
        (
            names[actual],
            names[predicted],
            amount(wrong[actual, predicted]),
            percent(wrong[actual, predicted] / matrix[actual].sum()),
        )
        for actual, predicted in pairs
        if wrong[actual, predicted]
    ]
    return Grid(
        "Most confused", ("true class", "predicted as", "events", "of its class"), rows, (0, 1)
    )


def _heat_map(result: Result, most: int) -> HeatMap:
    """Past `most` classes, those that take part in the fewest mistakes are pooled."""
    names, matrix = [part.name for part in result.classes], np.array(result.matrix, np.float64)
    title = "Confusion matrix: a row for each true class, and a column for each predicted one"
    if len(names) > most:
        mistakes = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
        kept = np.sort((-mistakes).argsort(kind="stable")[: most - 1])
        pooling = np.eye(len(names))[kept]
        pooling = np.vstack([pooling, 1 - pooling.sum(axis=0)])
        title += f" (the {len(kept)} most confused of {len(names)})"
        names, matrix = [*(names[index] for index in kept), _OTHERS], pooling @ matrix @ pooling.T
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    rows = [(name, *map(amount, row)) for name, row in zip(names, matrix.tolist(), strict=True)]
    return HeatMap(title, ("", *names), rows, shares=shares.tolist())


def _development(result: Result, then: Development) -> Grid:
    rows = [
        (
            METRICS[shift.metric].title,
            decimal(shift.before, 3),
            words.metric_value(result, shift.metric, 3),
            f"{shift.now - shift.before:+z.3f}",
            f"{shift.now / shift.before - 1:+z.0%}" if shift.before > 0 else "",
            formats.p_value(shift.p),
        )
        for shift in then.shifts
    ]
    headers = ("metric", "development", "now", "change", "", "p")
    return with_key(Grid("Development beside now", headers, rows))


def calibration(result: Result) -> Grid:
    rows = [
        (metric.title, words.metric_value(result, name, 3))
        for name, metric in METRICS.items()
        if metric.judges_calibration and result.metrics.get(name) is not None
    ]
    return Grid("Over all events", ("metric", "value"), rows)


def grades(result: Result, when: str = "") -> Grid:
    misses = [
        ratio(grade.observed or 0, grade.predicted or 0) if grade.events else None
        for grade in result.grades
    ]
    columns: dict[str, list[str]] = {
        "grade": [grade.name for grade in result.grades],
        "share": [percent(grade.share) for grade in result.grades],
        "events": [f"{grade.events:,}" for grade in result.grades],
        "positives": [f"{grade.positives:,}" for grade in result.grades],
        "predicted": [_rate(grade.predicted) for grade in result.grades],
        "observed": [_rate(grade.observed) for grade in result.grades],
        "miss": [NA if miss is None else f"{miss - 1:+z,.0%}" for miss in misses],
        "Jeffreys p": [formats.p_value(grade.p) for grade in result.grades],
        "risk": [grade.risk or "" for grade in result.grades],
    }
    title = f"Grades in {when}" if when else "Grades"
    return filled(f"{title}, predicted against observed", columns, ["events"])


def _grade_shifts(result: Result, then: Development) -> Grid:
    rows = [
        (
            now.name,
            *(percent(before.share), percent(now.share)),
            *(_rate(before.observed), _rate(now.observed)),
            formats.p_value(before.p),
        )
        for before, now in zip(then.grades, result.grades, strict=True)
    ]
    headers = ("grade", "share then", "share now", "rate then", "rate now", "p of the rates")
    return Grid("Grades in development and now", headers, rows)


def drift(bins: Sequence[DriftBin], when: str = "") -> Grid:
    ends = {
        edge
        for part in bins
        if not part.special
        for edge in (part.low, part.high)
        if edge is not None
    }
    # The bin of a common score begins at the last number under it.
    common = {low: high + 0.0 for low in ends if (high := nextafter(low, inf)) in ends or not high}
    edges = told_apart((ends - {*common}) | {*common.values()})
    edges |= {low: f"under {edges[high]}" for low, high in common.items()}
    rows = [
        (
            *(
                ("special", formats.cutoff(score_bin.high))
                if score_bin.special
                else ("" if end is None else edges[end] for end in (score_bin.low, score_bin.high))
            ),
            percent(score_bin.reference_share),
            percent(score_bin.share),
            f"{100 * (score_bin.share - score_bin.reference_share):+z.1f}",
            f"{score_bin.psi:.4f}",
        )
        for score_bin in bins
    ]
    headers = ("above", "up to", "reference", when or "now", "change", "part of PSI")
    title = "Score drift from the reference"
    return Grid(f"{title}, in {when}" if when else title, headers, rows, ())


def _special(codes: Sequence[SpecialScore]) -> Grid:
    columns = {
        "score": [formats.cutoff(code.score) for code in codes],
        "predictions": [f"{code.events:,}" for code in codes],
        "share": [percent(code.share) for code in codes],
        "in the reference": [percent(code.reference_share) for code in codes],
        "part of PSI": [decimal(code.psi) for code in codes],
        "positives": [f"{code.positives:,}" for code in codes],
        "negatives": [f"{code.negatives:,}" for code in codes],
        "rate": [_rate(code.positive_rate) for code in codes],
        "95% interval": [" to ".join(map(_rate, code.interval or ())) for code in codes],
    }
    return filled("Special scores, which are counted apart and not ranked", columns, ["rate"])


def _protected(result: Result) -> Grid:
    groups = result.protected

    def share(metric: str) -> list[str]:
        return [percent(group.metrics[metric]) for group in groups]

    columns = {
        "group": [f"{group.field} = {group.value}" for group in groups],
        "predictions": [f"{group.events:,}" for group in groups],
        "pass rate": [percent(group.pass_rate) for group in groups],
        "ratio": [decimal(group.ratio, 2) for group in groups],
        "95% interval": [
            "best"
            if group.value == group.against
            else formats.span(group.intervals.get("ratio"), 2)
            for group in groups
        ],
        "screen": ["adverse" if group.is_adverse else "" for group in groups],
        "FPR": share("fpr"),
        "FNR": share("fnr"),
        "rate": share("prevalence"),
        "calib.": [decimal(group.metrics["calibration_ratio"], 2) for group in groups],
        "outcomes": [words.maturity(result)] * len(groups),
    }
    return filled("Protected groups: a screen, and no legal test", columns, ["pass rate"])


def of_features(result: Result, when: str = "") -> Grid:
    def order(feature: FeatureResult) -> list[float]:
        return [-(value or 0) for value in feature.metrics.values()]

    features = sorted(result.features, key=order)
    psis = [feature.metrics["feature_psi"] for feature in features]
    levels = {
        alert.feature: alert.severity
        for alert in sorted(result.alerts, key=lambda alert: LEVELS.index(alert.severity))
    }
    columns = {
        "feature": [feature.field for feature in features],
        "missing": [percent(feature.metrics["feature_missing"]) for feature in features],
        "PSI": [decimal(psi, 3) for psi in psis],
        "drift": ["" if psi is None else psi_reading(psi) for psi in psis],
        "alert": [levels.get(feature.field, "") for feature in features],
        "covers": [
            "" if feature.complete else f"only {feature.events:,} events" for feature in features
        ],
    }
    return filled(f"Features in {when}" if when else "Features", columns, ["feature", "missing"])


def _rate(share: float | None) -> str:
    return NA if share is None else decimal(100 * share, 2) + "%"
