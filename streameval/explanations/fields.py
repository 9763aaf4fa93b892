"""A field's bins for the search, and what its values alone show to be broken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from streameval.errors import quoted
from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded, Feature
from streameval.events.features import as_numbers, binned, commonest, text_codes
from streameval.explanations.period import some_rows
from streameval.sketch.arrays import Codes, Floats, Mask
from streameval.sketch.groups import shares
from streameval.stats.features import MISSING, OTHER, Bins, quantiles
from streameval.stats.sameness import told_apart

_SHARES = np.array([0.001, *np.arange(1, 20) / 20, 0.999])
_EIGHTHS = np.arange(1, 8) / 8
_VALUES, _NEW_VALUES = 60, 8
_NOTICEABLE = 0.01  # the least share of events that a fault must have gained
_WHOLLY = 0.95


class Fault(NamedTuple):
    """`bins` hold the broken values, unless all values are. `detail` is a value or a factor."""

    kind: Literal["missing", "stuck", "unseen", "range", "units"]
    bins: list[int]
    detail: str = ""


@dataclass(frozen=True)
class Field:
    """The first bins of a numeric field are ranges, each with the highest value that it had."""

    name: str
    names: Sequence[str]
    highs: Sequence[float] = ()
    is_discrete: bool = False
    fault: Fault | None = None
    hidden_effect: float = 0  # on the score's variance, of values that are too many for bins

    @property
    def size(self) -> int:
        return len(self.names)

    def runs(self) -> Mask:
        """A line for each bin alone, and then for each run of ranges."""
        places, (first, last) = np.arange(self.size), np.triu_indices(len(self.highs), 1)
        return np.vstack(
            [places == places[:, None], (places >= first[:, None]) & (places <= last[:, None])]
        )

    def value(self, chosen: Mask) -> str:
        """Some bins in words: a value, a few of them, or a range."""
        bins = chosen.nonzero()[0].tolist()
        if len(bins) == 1 or bins[-1] >= len(self.highs) or bins[-1] - bins[0] >= len(bins):
            return ", ".join(self.names[place] for place in bins)
        if self.is_discrete:
            return f"{self.names[bins[0]]} to {self.names[bins[-1]]}"
        return _range(self.highs, told_apart(self.highs), bins[0], bins[-1])


class Binning(NamedTuple):
    field: Field
    before: Codes
    after: Codes


def binning(name: str, before: Feature, after: Feature, weights: tuple[Floats, Floats]) -> Binning:
    """Both columns are plain, and of one kind."""
    if isinstance(before, Coded):
        return _of_text(name, before, Coded.of(after), weights)
    return _of_numbers(name, before, as_numbers(after), weights)


def _of_text(name: str, before: Coded, after: Coded, weights: tuple[Floats, Floats]) -> Binning:
    old = commonest(before, weights[0], _VALUES, 0.001)
    new = [value for value in commonest(after, weights[1], _VALUES, 0.005) if value not in old]
    values = (*old, *new[:_NEW_VALUES])
    bins = Bins(values=values)
    codes = [text_codes(column, bins) for column in (before, after)]
    seen = {before.values[code] for code in np.unique(before.codes).tolist()}
    is_new = np.array([value not in seen for value in after.values])[after.codes]
    once = np.count_nonzero(np.bincount(before.codes) == 1) / len(before.codes)
    names = [*values, OTHER_VALUE, NO_VALUE]
    is_other = is_new & (codes[1] == bins.size + OTHER)
    # As many new values as came only once before are to be expected (Good and Turing).
    if np.average(is_other, weights=weights[1]) > 2 * once + _NOTICEABLE:
        codes[1][is_other] = len(names)
        names.append("(new values)")
    counts = _Counts(codes, weights, len(names))
    unseen = [
        place
        for place in range(len(names))
        if counts.is_new(place) and place != bins.size + MISSING
    ]
    detail = ", ".join(quoted(names[place]) for place in unseen[:3] if place < len(values))
    top = int(counts.after[: max(len(values), 1)].argmax())
    faults = [Fault("missing", [bins.size + MISSING]), Fault("unseen", unseen, detail)]
    if counts.after[top] >= _WHOLLY:
        faults.append(Fault("stuck", [top], quoted(names[top])))
    return Binning(Field(name, names, fault=counts.worst(faults)), *codes)


def _of_numbers(
    name: str, before: Floats, after: Floats, weights: tuple[Floats, Floats]
) -> Binning:
    (old, old_weights), (new, _) = map(_some_numbers, (before, after), weights)
    distinct = np.unique(old)
    is_discrete = 0 < len(distinct) <= min(_VALUES, len(old) // 20)
    highs = distinct if is_discrete else np.append(quantiles(old, old_weights, _SHARES), np.inf)
    bins = Bins(edges=tuple(highs[:-1].tolist()))
    codes = [binned(column, bins) for column in (before, after)]
    unseen = np.setdiff1d(new, distinct)[:3].tolist() if is_discrete else []
    stuck = _stuck_value(old, new, is_discrete)
    texts = told_apart([*highs.tolist(), *unseen, *([] if stuck is None else [stuck])])
    if is_discrete:
        names = [texts[high] for high in highs.tolist()]
    else:
        names = [_range(highs.tolist(), texts, place, place) for place in range(len(highs))]
    names += [OTHER_VALUE, NO_VALUE]
    other, missing = bins.size + OTHER, bins.size + MISSING
    listed = ", ".join(texts[value] for value in unseen)
    faults = [Fault("missing", [missing]), Fault("unseen", [other], listed)]
    if is_discrete:
        for column_codes, column in zip(codes, (before, after), strict=True):
            column_codes[
                np.isfinite(column) & (highs.take(column_codes, mode="clip") != column)
            ] = other
    if stuck is not None:
        for column_codes, column in zip(codes, (before, after), strict=True):
            column_codes[column == stuck] = len(names)
        faults.append(Fault("stuck", [len(names)], texts[stuck]))
        names.append(texts[stuck])
    counts = _Counts(codes, weights, len(names))
    if len(highs) > 10 and not is_discrete:
        ends = (0, 1), (len(highs) - 1, len(highs) - 2)
        # A true drift fills the bin next to an end as well.
        apart = [end for end, near in ends if counts.gain(end) > 2 * max(counts.gain(near), 0.005)]
        faults.append(Fault("range", apart))
    fault = counts.worst(faults)
    if (factor := _factor(old, new)) and not (fault and fault.kind in ("missing", "stuck")):
        fault = Fault("units", [], f"{float(f'{factor:.2g}'):.15g}")
    if fault and fault.kind in ("units", "range", "unseen"):
        far = np.isin(codes[1], [other] if is_discrete else [0, len(highs) - 1]) & np.isfinite(
            after
        )
        first, names = len(names), [*names, *_subdivided(after, far, codes[1], len(names))]
        fault = fault._replace(bins=fault.bins and [*fault.bins, *range(first, len(names))])
    return Binning(Field(name, names, highs.tolist(), is_discrete, fault), *codes)


def _subdivided(column: Floats, chosen: Mask, codes: Codes, first: int) -> list[str]:
    """Gives values far from the earlier ones their own bins, so that their effect shows."""
    if not len(values := column[chosen]):
        return []
    edges = quantiles(some := values[some_rows(len(values))], np.ones(len(some)), _EIGHTHS)
    codes[chosen] = first + edges.searchsorted(values)
    ends = [float(end) for end in (values.min(), *edges, values.max())]
    texts = told_apart(ends)
    return [f"{texts[low]} to {texts[high]}" for low, high in pairwise(ends)]


def _some_numbers(column: Floats, weights: Floats) -> tuple[Floats, Floats]:
    rows = some_rows(len(column))
    known = np.isfinite(column[rows])
    return column[rows][known], weights[rows][known]


def _stuck_value(old: Floats, new: Floats, is_discrete: bool) -> float | None:
    """Where values repeat by nature, one that merely grows may be a change of mix."""
    if not (len(old) and len(new)):
        return None
    values, counts = np.unique(new, return_counts=True)
    order = counts.argsort()[:-6:-1]
    were = np.array([np.mean(old == value) for value in values[order]])
    best = int((counts[order] / len(new) - were).argmax())
    share, was = counts[order[best]] / len(new), were[best]
    stands_out = share > 1.5 * was
    if is_discrete:
        stands_out = share >= _WHOLLY or (not was and share > 0.9 * np.mean(~np.isin(new, old)))
    grew = _grew(was, share, len(old), len(new))
    return float(values[order[best]]) if stands_out and grew else None


def _factor(old: Floats, new: Floats) -> float | None:
    """By which all values are multiplied, if that is by far more than any population moves."""
    old, new = (np.abs(numbers[numbers != 0]) for numbers in (old, new))
    if min(len(old), len(new)) < 20:
        return None
    with np.errstate(over="ignore", under="ignore"):
        ratios = np.quantile(new, [0.25, 0.5, 0.75]) / np.quantile(old, [0.25, 0.5, 0.75])
    alike = ratios.max() / 1.3 < ratios.min()
    return float(ratios[1]) if alike and not 1 / 1.8 < ratios[1] < 1.8 else None


def _range(highs: Sequence[float], texts: Mapping[float, str], first: int, last: int) -> str:
    low = f"above {texts[highs[first - 1]]}" if first else ""
    high = f"up to {texts[highs[last]]}" if last < len(highs) - 1 else ""
    return " and ".join(filter(None, [low, high])) or "any number"


def _grew(was: float, share: float, before: int, after: int) -> bool:
    pooled = (was * before + share * after) / (before + after)
    error = sqrt(max(pooled * (1 - pooled), 0) * (1 / before + 1 / after))
    return share - was > max(_NOTICEABLE, 5 * error)


class _Counts:
    def __init__(self, codes: Sequence[Codes], weights: Sequence[Floats], size: int) -> None:
        self._events = [len(period_codes) for period_codes in codes]
        self.before, self.after = map(shares, codes, weights, (size, size))

    def gain(self, bins: int | list[int]) -> float:
        return float(np.sum(self.after[bins] - self.before[bins]))

    def is_new(self, place: int) -> bool:
        return bool(self.after[place] > 0 and self.before[place] == 0)

    def worst(self, faults: Sequence[Fault]) -> Fault | None:
        """Of those that have clearly grown."""
        held = [(self.before[fault.bins].sum(), self.after[fault.bins].sum()) for fault in faults]
        grown = [
            fault
            for fault, fault_shares in zip(faults, held, strict=True)
            if _grew(*fault_shares, *self._events)
        ]
        return max(grown, key=lambda fault: self.gain(fault.bins), default=None)
