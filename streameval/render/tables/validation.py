"""A result's grades, and the result beside its reference."""

from collections.abc import Sequence
from math import inf, nextafter

from streameval.render import formats, words
from streameval.render.formats import NA, decimal, percent
from streameval.render.tables.grid import Grid, filled, with_key
from streameval.results import Development, DriftBin, FeatureResult, Result
from streameval.stats.measure import ratio
from streameval.stats.metrics import METRICS, psi_reading
from streameval.stats.sameness import told_apart


def development(result: Result, then: Development) -> Grid:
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
    result_grades = result.grades
    misses = [
        ratio(grade.observed or 0, grade.predicted or 0) if grade.events else None
        for grade in result_grades
    ]
    columns: dict[str, list[str]] = {
        "grade": [grade.name for grade in result_grades],
        "share": [percent(grade.share) for grade in result_grades],
        "events": [f"{grade.events:,}" for grade in result_grades],
        "positives": [f"{grade.positives:,}" for grade in result_grades],
        "predicted": [_rate(grade.predicted) for grade in result_grades],
        "observed": [_rate(grade.observed) for grade in result_grades],
        "miss": [NA if miss is None else f"{miss - 1:+z,.0%}" for miss in misses],
        "Jeffreys p": [formats.p_value(grade.p) for grade in result_grades],
        "risk": [grade.risk or "" for grade in result_grades],
    }
    title = f"Grades in {when}" if when else "Grades"
    return filled(f"{title}, predicted against observed", columns, ["events"])


def grade_shifts(result: Result, then: Development) -> Grid:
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
    ends = {edge for part in bins for edge in (part.low, part.high) if edge is not None}
    # The bin of a common score begins at the last number under it.
    common = {low: high + 0.0 for low in ends if (high := nextafter(low, inf)) in ends or not high}
    edges = told_apart((ends - {*common}) | {*common.values()})
    edges |= {low: f"under {edges[high]}" for low, high in common.items()}
    rows = [
        (
            "" if score_bin.low is None else edges[score_bin.low],
            "" if score_bin.high is None else edges[score_bin.high],
            percent(score_bin.reference_share),
            percent(score_bin.share),
            f"{100 * (score_bin.share - score_bin.reference_share):+z.1f}",
            f"{score_bin.psi:.4f}",
        )
        for score_bin in bins
    ]
    headers = ("above", "up to", "reference", when or "now", "change", "part of PSI")
    return Grid(f"Score drift from the reference{when and f', in {when}'}", headers, rows, ())


def of_features(result: Result, when: str = "") -> Grid:
    def order(feature: FeatureResult) -> list[float]:
        return [-(value or 0) for value in feature.metrics.values()]

    features = sorted(result.features, key=order)
    psis = [feature.metrics["feature_psi"] for feature in features]
    levels = {
        alert.feature: alert.severity
        for alert in sorted(result.alerts, key=lambda alert: alert.severity, reverse=True)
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
