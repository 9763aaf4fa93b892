"""Cohorts of predictions, each measured at several ages."""

from datetime import datetime

from streameval.results.result import Hint, Range, Segment, Value


class AtAge(Value, frozen=True, kw_only=True):
    """A cohort with the labels that were known by an age. Its `negatives` are all the predictions
    that had not turned positive by then. The metrics are positive_rate, roc_auc and ks."""

    age: str
    positives: int
    negatives: int
    metrics: dict[str, float | None]
    intervals: dict[str, Range]


class Cohort(Value, frozen=True, kw_only=True):
    """The predictions of one period. `ages` has None for each that it has not reached, or that its
    labels cannot be dated to."""

    start: datetime
    end: datetime
    segment: Segment | None = None
    complete: bool = True
    predictions: int
    blocked: int = 0
    ages: list[AtAge | None]


class Vintages(Value, frozen=True, kw_only=True):
    """A model's cohorts, oldest first, and then those of each segment. Labels run to `until`."""

    model: str
    every: str
    ages: list[str]
    until: datetime
    cohorts: list[Cohort]
    hints: list[Hint] = []

    def by_segment(self) -> dict[Segment | None, list[Cohort]]:
        grouped: dict[Segment | None, list[Cohort]] = {}
        for cohort in self.cohorts:
            grouped.setdefault(cohort.segment, []).append(cohort)
        return grouped
