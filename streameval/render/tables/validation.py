"""A result's grades, and the result beside its reference."""

from collections.abc import Sequence
from math import inf, nextafter

from streameval.render import formats, words
from streameval.render.formats import NA, decimal, percent
from streameval.render.tables.grid import Grid, filled, with_key
from streameval.results import Development, DriftBin, FeatureResult, Result
from streameval.stats.digits import told_apart
from streameval.stats.measure import ratio
from streameval.stats.metrics import METRICS, psi_reading


def development(result: Result, then: Development) -> Grid:
    rows = [
        (
            METRICS[each.metric].title,
            decimal(each.before, 3),
            words.metric_value(result, each.metric, 3),
            f"{each.now - each.before:+z.3f}",
            f"{each.now / each.before - 1:+z.0%}" if each.before > 0 else "",
            formats.p_value(each.p),
        )
        for each in then.shifts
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
    own = result.grades
    misses = [
        ratio(each.observed or 0, each.predicted or 0) if each.events else None for each in own
    ]
    columns: dict[str, list[str]] = {
        "grade": [each.name for each in own],
        "share": [percent(each.share) for each in own],
        "events": [f"{each.events:,}" for each in own],
        "positives": [f"{each.positives:,}" for each in own],
        "predicted": [_rate(each.predicted) for each in own],
        "observed": [_rate(each.observed) for each in own],
        "miss": [NA if each is None else f"{each - 1:+z,.0%}" for each in misses],
        "Jeffreys p": [formats.p_value(each.p) for each in own],
        "risk": [grade.risk or "" for grade in own],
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
            "" if each.low is None else edges[each.low],
            "" if each.high is None else edges[each.high],
            percent(each.reference_share),
            percent(each.share),
            f"{100 * (each.share - each.reference_share):+z.1f}",
            f"{each.psi:.4f}",
        )
        for each in bins
    ]
    headers = ("above", "up to", "reference", when or "now", "change", "part of PSI")
    return Grid(f"Score drift from the reference{when and f', in {when}'}", headers, rows, ())


def of_features(result: Result, when: str = "") -> Grid:
    def order(each: FeatureResult) -> list[float]:
        return [-(value or 0) for value in each.metrics.values()]

    features = sorted(result.features, key=order)
    psis = [each.metrics["feature_psi"] for each in features]
    levels = {
        each.feature: each.severity
        for each in sorted(result.alerts, key=lambda a: a.severity, reverse=True)
    }
    columns = {
        "feature": [each.field for each in features],
        "missing": [percent(each.metrics["feature_missing"]) for each in features],
        "PSI": [decimal(each, 3) for each in psis],
        "drift": ["" if each is None else psi_reading(each) for each in psis],
        "alert": [levels.get(each.field, "") for each in features],
        "covers": ["" if each.complete else f"only {each.events:,} events" for each in features],
    }
    return filled(f"Features in {when}" if when else "Features", columns, ["feature", "missing"])


def _rate(share: float | None) -> str:
    return NA if share is None else decimal(100 * share, 2) + "%"
