"""The tables of one result."""

from collections.abc import Iterable, Mapping, Sequence

from streameval.explanations.explanation import SegmentChange
from streameval.render import formats, words
from streameval.render.formats import NA, amount, decimal, percent
from streameval.render.tables.classes import confused, heat_map, of_classes
from streameval.render.tables.grid import Grid, with_key
from streameval.render.tables.lines import of_segments
from streameval.render.tables.validation import (
    development,
    drift,
    grade_shifts,
    grades,
    of_features,
)
from streameval.results import Confusion, Curves, Cutoff, Result
from streameval.stats.metric_inputs import Need
from streameval.stats.metrics import METRICS, SHOWN, psi_reading
from streameval.stats.multiclass.averages import PER_CLASS, meaning_of, title_of
from streameval.stats.sameness import told_apart

# Each of these makes many metrics undefined at once, and is plain from the counts or from a hint.
_SAID_ELSEWHERE = (
    Need.REFERENCE,
    Need.ALL_PREDICTIONS,
    Need.PROBABILITIES,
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
        grids["classes"] = of_classes(result)
    if result.matrix and result.labelled:
        grids["matrix"] = heat_map(result, widest)
        grids |= {"confused": pairs} if (pairs := confused(result)).rows else {}
    if (by_class := _class_cutoffs(result)).rows:
        grids["cutoffs"] = by_class
    if result.development and result.development.shifts:
        grids["development"] = development(result, result.development)
    if result.grades:
        grids["grades"] = grades(result)
    if result.development and result.development.grades:
        grids["grade_shifts"] = grade_shifts(result, result.development)
    labelled = result.positives or result.negatives
    if result.confusion and curves and labelled:
        grids["confusion"] = _confusion(result.confusion, curves)
    if result.cutoffs and any(result.cutoffs.values()):
        grids["cutoffs"] = _cutoffs(result.cutoffs)
    if curves and curves.gains:
        grids["gains"] = _gains(curves)
    if curves and curves.drift:
        grids["drift"] = drift(curves.drift)
    if segments:
        grids["segments"] = of_segments(segments, falls)
    if result.features:
        grids["features"] = of_features(result)
    return grids


def asked(result: Result, segments: Sequence[Result], *, graded: bool) -> list[Grid]:
    """The tables of what a report was asked for, beyond a line for each window."""
    grids = [_cutoffs(result.cutoffs)] if result.cutoffs and any(result.cutoffs.values()) else []
    grids += [by_class] if (by_class := _class_cutoffs(result)).rows else []
    grids += [grades(result)] if graded and result.grades else []
    return [*grids, of_segments(segments)] if segments else grids


def is_f1(result: Result, name: str) -> bool:
    return name == "f_beta" and result.metrics[name] == result.metrics["f1"]


def _metrics(result: Result, defined: bool) -> Grid:
    psi = result.metrics["psi"]
    remarks = {"ks": result.ks_band or "", "psi": "" if psi is None else psi_reading(psi)}
    remarks |= {name: "blind to concept change" for name in METRICS if name.startswith("estimated")}
    for name, (low, high) in result.bounds.items():
        if high - low > 1e-9:
            slack = (
                f"{'+' if name == 'ks' else '±'}{high - (result.metrics[name] or 0):.1g} binning"
            )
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
    rows = [
        (
            "actually positive",
            f"{about}{amount(confusion.tp)} TP",
            f"{about}{amount(confusion.fn)} FN",
        ),
        (
            "actually negative",
            f"{about}{amount(confusion.fp)} FP",
            f"{about}{amount(confusion.tn)} TN",
        ),
    ]
    title = f"Confusion at score {'>=' if curves.higher_is_positive else '<='} "
    headers = ("", "predicted positive", "predicted negative")
    title = (
        "Confusion, by the highest score"
        if confusion.threshold is None
        else title + formats.cutoff(confusion.threshold)
    )
    return Grid(title, headers, rows)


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
