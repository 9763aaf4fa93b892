"""Which columns can serve. One that restates the label or the score would explain nothing.

An input that decides the score all alone is taken for a copy of it, unless it is named as a
feature. A column that is known only after the outcome, or is another model's score, may pass.
"""

import re

import numpy as np

from streameval.events.batch import NO_VALUE, Coded, Feature
from streameval.explanations.period import Pair, Period
from streameval.sketch.arrays import UNLABELLED, Floats, Ints

_ENOUGH = 200  # values, to tell an id or free text from a category
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?[./-]\d\d?[./-](19|20)\d\d( .*)?")
_ID = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z]I[Dd]")


def is_empty(column: Feature) -> bool:
    return not _present(column).size


def unfit_by_values(name: str, column: Feature) -> str | None:
    """Why a plain column cannot serve, whatever the scores and labels are."""
    present = _present(column)[:100_000]
    distinct, counts = np.unique(present, return_counts=True)
    mostly_once = len(present) >= _ENOUGH and np.count_nonzero(counts == 1) > len(present) / 2
    if isinstance(column, Coded):
        texts = [column.values[code] for code in distinct[:_ENOUGH].tolist()]
        if texts and all(map(_DATE.fullmatch, texts)):
            return "a time"
        is_prose = sum(" " in text for text in texts) > len(texts) / 2
        return ("free text" if is_prose else "an id") if mostly_once else None
    if not mostly_once or (present != np.floor(present)).any():
        return None
    # Amounts of so narrow a range would repeat by chance, and would not come in order.
    is_dense = distinct[-1] - distinct[0] < len(present) ** 2 / 20
    is_counted = len(distinct) == len(present) and (is_dense or (present == distinct).all())
    return "an id" if is_counted or _ID.fullmatch(name) else None


def unfit_by_outcomes(name: str, pair: Pair) -> str | None:
    """A copy in one period alone is a change, and may be the very thing to find."""
    codes = [period.codes[name] for period in pair]
    if min(map(np.min, codes)) == max(map(np.max, codes)):
        return "only one value"
    judged = [period for period in pair if period.can_be_judged]
    if judged and all(_copies_label(name, period.some) for period in judged):
        return "a near copy of the label"
    if all(_copies_score(name, period.some) for period in pair):
        return "a near copy of the score"
    return None


def _present(column: Feature) -> np.ndarray:
    """The numbers, or the codes of the texts, that are not missing."""
    if isinstance(column, Coded):
        known = np.array([value != NO_VALUE for value in column.values])
        return np.compress(known[column.codes], column.codes)
    return np.compress(np.isfinite(column), column)


def _copies_label(name: str, period: Period) -> bool:
    """It tells the label, and far better than the score does."""
    known = period.labels != UNLABELLED
    labels = period.labels[known].astype(np.float64)
    if (left := _within(labels, period.codes[name][known].astype(np.int64))) >= 0.3:
        return False
    ranks = period.once(_order).argsort()
    return left < _within(labels, ranks[known] * 50 // len(period)) / 2


def _copies_score(name: str, period: Period) -> bool:
    """The score alone tells its bin, as it does of the same score in points, a grade or a decision.

    Even the strongest input leaves the other inputs some say, or else leaves gaps in the scores.
    """
    order = period.once(_order)
    scores, codes = period.scores[order], period.codes[name][order]
    steps, bins = np.diff(scores), np.count_nonzero(np.bincount(codes))
    # Where scores were rounded, equal ones may lie on both sides of an edge.
    edges = np.flatnonzero((codes[1:] != codes[:-1]) & (steps > 0))
    if bins < 2 or np.count_nonzero(steps) < 20 or len(edges) > 2 * bins + len(period) / 500:
        return False
    # Where most scores are tied, as a forest's can be, few edges say nothing.
    distinct, ties = np.unique(scores, return_inverse=True)
    if len(distinct) < len(scores) / 2 and _within(codes.astype(np.float64), ties) > 0.25:
        return False
    if bins > 5:
        return True
    places = distinct.searchsorted(scores[edges])
    around = distinct.take(places + 6, mode="clip") - distinct.take(places - 5, mode="clip")
    return not (steps[edges] > 0.7 * around).any()


def _order(period: Period) -> Ints:
    return period.scores.argsort(kind="stable")


def _within(values: Floats, groups: Ints) -> float:
    """The share of the values' variance that lies within the groups; 1 if they have none."""
    sizes = np.bincount(groups)
    if (spare := len(values) - np.count_nonzero(sizes)) < 10 or (whole := values.var()) < 1e-12:
        return 1.0
    means = np.bincount(groups, values) / sizes.clip(1)
    return float(((values - means[groups]) ** 2).sum() / spare / whole)
