"""Vintages as tables and as curves."""

from collections.abc import Sequence
from datetime import timedelta, tzinfo

import numpy as np

from streameval.config.durations import parse_duration
from streameval.render import figures, formats
from streameval.render.figures import Figure
from streameval.render.periods import names_of
from streameval.render.tables import Grid
from streameval.results import AtAge, Cohort, Vintages

TITLES = {"positive_rate": "Cumulative positive rate", "roc_auc": "ROC AUC", "ks": "KS"}
_NEWEST = 4  # cohorts, that get a line each


def basis(found: Vintages, zone: tzinfo) -> str:
    return (
        f"Each cohort has the labels that were known by each age, up to "
        f"{formats.moment(found.until, zone)}. A prediction counts as negative until it turns "
        "positive, so compare cohorts only at the same age. ± gives the longer side of the "
        "95% interval."
    )


def tables(found: Vintages, cohorts: Sequence[Cohort], zone: tzinfo) -> list[Grid]:
    """One for each metric, of the cohorts of the whole model or of a segment."""
    named = [*zip(_names(found, cohorts, zone), cohorts, strict=True)]
    where = f", {cohorts[0].segment}" if cohorts[0].segment else ""
    return [
        Grid(
            f"{title} by age{where}",
            ("cohort", "predictions", *found.ages),
            [
                (name, f"{cohort.predictions:,}", *(_cell(age, metric) for age in cohort.ages))
                for name, cohort in named
            ],
        )
        for metric, title in TITLES.items()
    ]


def curves(found: Vintages, cohorts: Sequence[Cohort], zone: tzinfo) -> list[Figure]:
    """The newest cohorts against the band of the older ones. None if no cohort has a positive."""
    named = [
        (name, cohort)
        for name, cohort in zip(_names(found, cohorts, zone), cohorts, strict=True)
        if any(age and age.positives for age in cohort.ages)
    ]
    if not named:
        return []
    grown = max(
        (place + 1 for place, (_, cohort) in enumerate(named) if cohort.ages[-1]), default=0
    )
    first_new = min(grown, len(named) - 1) or max(len(named) - _NEWEST, 0)
    older, count = [cohort for _, cohort in named[:first_new]], min(_NEWEST, len(named) - first_new)
    places = np.linspace(len(named) - 1, first_new, count).round().astype(int).tolist()
    days = [parse_duration(age) / timedelta(days=1) for age in found.ages]
    return [
        figures.by_age(
            f"{TITLES[metric]} by age",
            dict(zip(days, found.ages, strict=True)),
            [_values(cohort, metric) for cohort in older],
            {named[place][0]: _values(named[place][1], metric) for place in places},
            ".2~%" if metric == "positive_rate" else ".3~f",
        )
        for metric in ("positive_rate", "roc_auc")
    ]


def _values(cohort: Cohort, metric: str) -> list[float | None]:
    return [age.metrics[metric] if age else None for age in cohort.ages]


def _names(found: Vintages, cohorts: Sequence[Cohort], zone: tzinfo) -> list[str]:
    names = names_of([(cohort.start, cohort.end) for cohort in cohorts], found.every, zone)
    return [
        name if cohort.complete else f"{name} (partial)"
        for name, cohort in zip(names, cohorts, strict=True)
    ]


def _cell(age: AtAge | None, metric: str) -> str:
    if not age:
        return ""
    if (value := age.metrics[metric]) is None:
        return formats.NA
    margin = max((abs(end - value) for end in age.intervals.get(metric, ())), default=None)
    if metric == "positive_rate":
        return f"{formats.decimal(100 * value, 2)}% ±{formats.decimal(100 * (margin or 0), 2)}"
    return f"{value:.3f}" + ("" if margin is None else f" ±{margin:.3f}")
