"""Two periods' columns as binned fields, and which of the columns can serve.

One that restates the label or the score would win every search, and explain nothing.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded, Feature, taken
from streameval.events.features import (
    alike,
    as_numbers,
    as_text,
    binned,
    commonest,
    feature_baseline,
    plain,
    text_codes,
    usual_bins,
)
from streameval.events.sample import Sample
from streameval.explanations.explanation import Explained, FeatureDrift, SegmentChange
from streameval.explanations.fields import Field, binning
from streameval.explanations.period import FEWEST, Pair, Period, in_parallel
from streameval.explanations.search import Search
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Codes, Floats, Ints, Labels, Mask
from streameval.sketch.groups import shares
from streameval.stats.exact_auc import auc, class_totals, ks
from streameval.stats.features import MISSING, OTHER, Bins, psi
from streameval.stats.sameness import segment_key

_BATCHES, _SEGMENT_VALUES = 200, 500
_BATCH = ""  # no field has this name

_ENOUGH = 200  # values, to tell an id or free text from a category
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?[./-]\d\d?[./-](19|20)\d\d( .*)?")
_ID = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z]I[Dd]")


@dataclass
class Observed:
    """One period. `sample` is the part of the `whole` that has `columns`, and its `batches` are
    those that the labels came in."""

    whole: Period
    sample: Period
    columns: dict[str, list[Feature]]
    batches: Coded | None

    @classmethod
    def of(
        cls, whole: Period, serials: Ints, fields: Sample, batches: Coded | None, *, is_later: bool
    ) -> "Observed":
        """`serials` and `batches` are of the whole period. `fields` was filled by `strata`."""
        drawn = fields.drawn((2, 3) if is_later else (0, 1), serials)
        rows = serials.searchsorted(drawn.serials)
        sample = Period(whole.scores[rows], whole.labels[rows], drawn.weights)
        came_in = batches and Coded(batches.values, batches.codes[rows])
        return cls(sample if len(rows) == len(serials) else whole, sample, drawn.columns, came_in)


def strata(is_later: Mask, labels: Labels) -> Ints:
    """Each period is sampled apart, and so are its known positives, since they are rare."""
    return np.where(is_later, 2, 0) + np.where(labels == POSITIVE, 1, 0)


class Study:
    """It takes the columns out of both periods, so that each is freed once it is binned.

    `named` fields are used whatever they look like. Segments keep their values as they are written.
    """

    def __init__(
        self, before: Observed, after: Observed, named: Collection[str], segments: Collection[str]
    ) -> None:
        self._codes: tuple[dict[str, Codes], dict[str, Codes]] = {}, {}
        self._weights = before.sample.weights, after.sample.weights
        self._drift: dict[str, tuple[float, float, float]] = {}
        self._segments = {*segments}
        self.pair = Pair(
            replace(before.sample, codes=self._codes[0]),
            replace(after.sample, codes=self._codes[1]),
        )
        names = [*before.columns]

        def prepared(name: str) -> Field | str:
            parts = before.columns.pop(name), after.columns.pop(name)
            return self._field(name, *parts, is_named=name in named or name in segments)

        found = dict(zip(names, in_parallel(prepared, names), strict=True))
        self.fields = [field for field in found.values() if isinstance(field, Field)]
        self.left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
        self.batches = (
            before.batches and after.batches and self._batches(before.batches, after.batches)
        )
        self.search = Search(self.pair, self.fields)

    def features(self) -> list[FeatureDrift]:
        """Those whose drift moves the score most come first."""
        old, new = self.search.effects
        drifts = (
            FeatureDrift(field.name, *self._drift[field.name], old.shift(field.name, new))
            for field in self.fields
        )
        return sorted(drifts, key=lambda drift: -drift.score_shift)

    def segments(self, metric: Explained, *, has_changed: bool) -> list[SegmentChange]:
        """Those with the largest part in the change come first."""
        fields = (field for field in self.fields if field.name in self._segments)
        found = [
            change for field in fields for change in self._of_field(field, metric, has_changed)
        ]
        return sorted(found, key=lambda change: -(change.share or 0))

    def _of_field(
        self, field: Field, metric: Explained, has_changed: bool
    ) -> Iterator[SegmentChange]:
        measure = ks if metric == "ks" else auc
        old, new = (period.table(field.name, field.size) for period in self.pair)
        change = float(measure(new.sum(axis=0)) - measure(old.sum(axis=0)))
        rests = [(table.sum(axis=0) - table).clip(0) for table in (old, new)]
        parts = (1 - (measure(rests[1]) - measure(rests[0])) / (change or 1)).clip(0, 1)
        has_rest = np.hstack([*map(class_totals, rests)]).min(axis=1) > 0
        for place, value in enumerate(field.names):
            if (old[place].any() or new[place].any()) and place != field.size + OTHER:
                periods = (period.where(period.codes[field.name] == place) for period in self.pair)
                was, now = (
                    measured.value
                    if min(period.counts[:2]) >= FEWEST and (measured := period.measured(metric))
                    else None
                    for period in periods
                )
                share = float(parts[place]) if has_changed and has_rest[place] else None
                yield SegmentChange(field.name, value, was, now, share)

    def _field(
        self, name: str, before: Sequence[Feature], after: Sequence[Feature], *, is_named: bool
    ) -> Field | str:
        """Or why it cannot serve."""
        old: Feature
        new: Feature
        if name in self._segments and len(Coded.of(before[0]).values) > _SEGMENT_VALUES:
            self._segments.remove(name)  # such as an amount, which is searched by its ranges
        if name in self._segments:
            old, new = _as_written(before, after)
        elif isinstance(old := plain(before), Coded):
            old, new = alike(old, Coded.joined([*map(as_text, after)]))
        else:
            old, new = alike(old, np.concatenate([*map(as_numbers, after)]))
        if is_empty(old):
            return "no values in the earlier period"
        if not is_named and (reason := unfit_by_values(name, old)):
            return reason
        field, self._codes[0][name], self._codes[1][name] = binning(name, old, new, self._weights)
        if not is_named and (reason := unfit_by_outcomes(field, self.pair)):
            del self._codes[0][name], self._codes[1][name]
            return reason
        rows = self.pair.before.some
        bins = usual_bins(taken(old, rows), self._weights[0][rows])
        was, now = map(_shares, (old, new), self._weights, (bins, bins))
        events = len(self._weights[0]), len(self._weights[1])
        if bins.buckets:  # new codes fill those as evenly as the old, which only a baseline sees
            baseline = feature_baseline([old], self._weights[0])
            drift = baseline.psi(_shares(new, self._weights[1], baseline), events[1])
        else:
            drift = psi(was, now, events)
        self._drift[name] = drift, float(was[MISSING]), float(now[MISSING])
        return with_hidden_effect(field, old, self.pair.before)

    def _batches(self, old: Coded, new: Coded) -> Field | None:
        if not (names := commonest(new, self._weights[1], _BATCHES, 1e-4)):
            return None
        for codes, column in zip(self._codes, (old, new), strict=True):
            codes[_BATCH] = text_codes(column, Bins(values=names))
        return Field(_BATCH, [*names, OTHER_VALUE, NO_VALUE])


def _as_written(before: Sequence[Feature], after: Sequence[Feature]) -> tuple[Coded, Coded]:
    """The spellings of a number are one value, under the first of them."""
    first: dict[str, str] = {}

    def respelt(part: Coded) -> Coded:
        return Coded(
            [first.setdefault(segment_key(text), text) for text in part.values], part.codes
        )

    old, new = (
        Coded.joined([respelt(Coded.of(part)) for part in parts]) for parts in (before, after)
    )
    return old, new


def _shares(column: Feature, weights: Floats, bins: Bins) -> Floats:
    codes = text_codes(column, bins) if isinstance(column, Coded) else binned(column, bins)
    return shares(codes, weights, bins.size)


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


def unfit_by_outcomes(field: Field, periods: Sequence[Period]) -> str | None:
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
