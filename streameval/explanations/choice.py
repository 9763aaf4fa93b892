"""Which columns can serve as fields. One that restates the label or the score would win every
search, and explain nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded, Feature
from streameval.explanations.fields import Field
from streameval.explanations.period import Period
from streameval.sketch.arrays import UNLABELLED, Floats, Ints

_ENOUGH = 200  # values, to tell an id or free text from a category
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?[./-]\d\d?[./-](19|20)\d\d( .*)?")
_ID = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z]I[Dd]")


def is_empty(column: Feature) -> bool:
    return not _present(column).size


def by_values(name: str, column: Feature) -> str | None:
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


def by_outcomes(field: Field, periods: Sequence[Period]) -> str | None:
    """A copy in one period alone is a change, and may be the very thing to find."""
    codes = [period.codes[field.name] for period in periods]
    if min(map(np.min, codes)) == max(map(np.max, codes)):
        return "only one value"
    judged = [period for period in periods if period.can_be_judged]
    if judged and all(_copies_label(field, period) for period in judged):
        return "a near copy of the label"
    if all(_copies_score(field, period) for period in periods):
        return "a near copy of the score"
    return None


def with_hidden_effect(field: Field, column: Feature, period: Period) -> Field:
    """For a broken field most of whose earlier values were too rare for bins of their own."""
    if not (field.fault and isinstance(column, Coded)):
        return field
    others = period.shares(field.name, field.size)[field.names.index(OTHER_VALUE)]
    effect = 1 - _within(period.bands.astype(np.float64), column.codes[period.some])
    return replace(field, hidden_effect=effect) if others > 0.3 else field


def _present(column: Feature) -> np.ndarray:
    """The numbers, or the codes of the texts, that are not missing."""
    if isinstance(column, Coded):
        known = np.array([value != NO_VALUE for value in column.values])
        return np.compress(known[column.codes], column.codes)
    return np.compress(np.isfinite(column), column)


def _copies_label(field: Field, period: Period) -> bool:
    labels, codes = period.labels[period.some], period.codes[field.name][period.some]
    known = labels != UNLABELLED
    return _within(labels[known].astype(np.float64), codes[known].astype(np.int64)) < 0.3


def _copies_score(field: Field, period: Period) -> bool:
    """The score tells its bin: as it does of the same score in points, a grade or a decision."""
    codes, bands = period.codes[field.name][period.some].astype(np.int64), period.bands
    if len(np.unique(bands)) < 20:  # a simple model may well rest on one feature
        return False
    middles = np.bincount(codes, bands) / np.bincount(codes).clip(1)
    few = np.count_nonzero(np.bincount(codes)) <= 3
    return _within(middles[codes], bands) < (0.2 if few else 0.03)


def _within(values: Floats, groups: Ints) -> float:
    """The share of the values' variance that lies within the groups; 1 if they have none."""
    sizes = np.bincount(groups)
    if (spare := len(values) - np.count_nonzero(sizes)) < 10 or (whole := values.var()) < 1e-12:
        return 1.0
    means = np.bincount(groups, values) / sizes.clip(1)
    return float(((values - means[groups]) ** 2).sum() / spare / whole)
