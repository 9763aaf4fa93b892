"""A field's bins, and what its values alone show to be broken.

Numbers are cut into about 20 ranges of the earlier period, and text into its commonest values. So a
text with hundreds of values is searched only by those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from streameval.errors import quoted
from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded, Feature, taken
from streameval.events.features import binned, commonest, text_codes
from streameval.explanations.period import Pair, some_rows
from streameval.explanations.units import factor_of, offset_of, partial_factor
from streameval.sketch.arrays import Codes, Floats, Ints, Mask
from streameval.sketch.groups import shares
from streameval.stats.features import MISSING, OTHER, Bins, quantiles
from streameval.stats.sameness import told_apart

NEW_VALUES = "(new values)"
_SHARES = np.array([0.001, *np.arange(1, 20) / 20, 0.999])
_EIGHTHS = np.arange(1, 8) / 8
_VALUES, _NEW_VALUES = 60, 12
_NOTICEABLE = 0.01  # the least share of events that a fault must have gained
_FEWEST = 4.5  # and the least number of them
_WHOLLY = 0.95

Origin = Literal["version", "batch", "label batch"]


class Fault(NamedTuple):
    """`bins` hold the broken values, unless all values are. `detail` is a value, an amount, or
    the name of the field that it is swapped with.

    One that is not plain may as well be a change of the population: a common value that has only
    `grown`, or an offset that leaves the values within their range.
    """

    kind: Literal[
        "missing",
        "stuck",
        "grown",
        "respelt",
        "unseen",
        "text",
        "range",
        "units",
        "offset",
        "swapped",
    ]
    bins: list[int]
    detail: str = ""
    is_unnatural: bool = True  # whether no new season or market would bring such values
    is_plain: bool = True
    share: float | None = None  # of the events, if the broken values lie among the sound ones


@dataclass(frozen=True, eq=False)
class Field:
    """The first bins of a numeric field are ranges, each with the highest value that it had.

    A field with an `origin` says where a prediction or its label came from, and is no input.
    """

    name: str
    names: Sequence[str]
    highs: Sequence[float] = ()
    is_discrete: bool = False
    fault: Fault | None = None
    origin: Origin | None = None

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def is_plainly_broken(self) -> bool:
        return bool(self.fault and self.fault.is_plain)

    @property
    def faulty(self) -> Mask:
        """The bins of its broken values."""
        return np.isin(np.arange(self.size), self.fault.bins if self.fault else [])

    def gain(self, pair: Pair) -> float:
        """By how much the share of those bins has grown."""
        was, now = (period.shares(self.name, self.size)[self.faulty].sum() for period in pair)
        return float(now - was)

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


def has_grown(was: float, share: float, before: float, after: float) -> bool:
    """Whether a share has clearly grown, between so many earlier and later events."""
    pooled = (was * before + share * after) / (before + after)
    error = sqrt(max(pooled * (1 - pooled), 0) * (1 / before + 1 / after))
    return bool(share - was > max(_NOTICEABLE, 4.5 * error, _FEWEST / after))


class Binner(NamedTuple):
    """Makes fields of columns. Each event has a weight, and some rows are of each period."""

    weights: Floats
    before: Ints
    after: Ints

    def field(self, name: str, column: Feature) -> tuple[Field, Codes]:
        """A plain column's field, and the bin of each of its values."""
        if isinstance(column, Coded):
            return self._of_text(name, column)
        return self._of_numbers(name, column)

    def _commonest(self, column: Coded, rows: Ints, rarest: float) -> tuple[str, ...]:
        return commonest(Coded.of(taken(column, rows)), self.weights[rows], _VALUES, rarest)

    def _of_text(self, name: str, column: Coded) -> tuple[Field, Codes]:
        old = self._commonest(column, self.before, 0.001)
        new = [value for value in self._commonest(column, self.after, 0.005) if value not in old]
        values = (*old, *new[:_NEW_VALUES])
        codes, names = text_codes(column, Bins(values=values)), [*values, OTHER_VALUE, NO_VALUE]
        other, missing = len(names) + OTHER, len(names) + MISSING
        earlier = np.bincount(column.codes[self.before], minlength=len(column.values))
        is_new = (earlier[column.codes] == 0) & (codes == other)
        # As many new values as came only once before are to be expected (Good and Turing).
        expected = np.count_nonzero(earlier == 1) / len(self.before)
        later = np.average(is_new[self.after], weights=self.weights[self.after])
        if later > 2 * expected + _NOTICEABLE:
            codes[is_new] = len(names)
            names.append(NEW_VALUES)
        was, now = self._shares(codes, len(names))
        is_unseen = now > 10 * was  # the earlier period may end a little after a fault began
        is_unseen[[other, missing]] = False
        faults = [Fault("missing", [missing]), _new_text(names, is_unseen, was, now)]
        if values:
            top = int((now - was)[: len(values)].argmax())
            faults.append(_stuck(top, quoted(names[top]), was, now, is_new_value=False))
        return Field(name, names, fault=self._worst(faults, was, now)), codes

    def _of_numbers(self, name: str, column: Floats) -> tuple[Field, Codes]:
        (old, weights), (new, _) = (self.known(column, rows) for rows in (self.before, self.after))
        distinct, counts = np.unique(old, return_counts=True)
        is_discrete = 0 < len(distinct) <= min(_VALUES, len(old) // 20)
        highs = distinct if is_discrete else np.append(quantiles(old, weights, _SHARES), np.inf)
        codes = binned(column, bins := Bins(edges=tuple(highs[:-1].tolist())))
        other, missing = bins.size + OTHER, bins.size + MISSING
        unseen = np.setdiff1d(new, distinct)[:3].tolist() if is_discrete else []
        grown = _grown_value(old, new)
        texts = told_apart([*highs.tolist(), *unseen, *([] if grown is None else [grown])])
        if is_discrete:
            names = [texts[high] for high in highs.tolist()]
            codes[np.isfinite(column) & (highs.take(codes, mode="clip") != column)] = other
        else:
            names = [_range(highs.tolist(), texts, place, place) for place in range(len(highs))]
        names += [OTHER_VALUE, NO_VALUE]
        ranges = codes.copy()  # before a value that has grown gets a bin of its own
        if grown is not None and not (is_discrete and grown in distinct):
            codes[column == grown] = len(names)
            names.append(texts[grown])
        was, now = self._shares(codes, len(names))
        faults = [Fault("missing", [missing])]
        if grown is not None:
            place = int(codes[(column == grown).argmax()])
            faults.append(_stuck(place, texts[grown], was, now, is_new_value=True))
        listed = ", ".join(texts[value] for value in unseen)
        if not unseen:
            faults.append(Fault("text", [other]))
        elif now[other] > 3 * np.count_nonzero(counts == 1) / max(len(old), 1) + _NOTICEABLE:
            faults.append(Fault("unseen", [other], listed, is_unnatural=False))
        if len(highs) > 4 and not is_discrete:
            gains, ends = now - was, [(0, 1), (len(highs) - 1, len(highs) - 2)]
            # A true drift fills the bin next to an end as well.
            apart = [
                end
                for end, near in ends
                if was[end] < 0.01 and (gains[end] > 2 * gains[near] or gains[end] > 0.05)
            ]
            faults.append(Fault("range", apart, is_unnatural=False))
        fault = self._worst(faults, was, now)
        is_constant = len(new) > 0 and new.min() == new.max()
        may_be_scaled = not is_constant and (not is_discrete or now[was == 0].sum() > _NOTICEABLE)
        if may_be_scaled and (part := partial_factor(old, new)):
            far = self._worst(
                [known for known in faults if known.kind in ("range", "unseen")], was, now
            )
            detail = _two_digits(part.factor)
            fault = Fault(
                "units", far.bins if far else [], detail, is_unnatural=False, share=part.share
            )
        elif may_be_scaled and (factor := factor_of(old, new)):
            fault = Fault("units", [], _two_digits(factor), is_unnatural=not 1 / 5 < factor < 5)
        elif not (fault and fault.kind == "missing") and (offset := offset_of(old, new)):
            detail = _two_digits(offset, sign="+")
            fault = Fault("offset", [], detail, is_unnatural=False, is_plain=bool(fault))
        if fault and fault.kind in ("units", "offset", "range", "unseen"):
            is_far = np.isin(ranges, [other] if is_discrete else [0, len(highs) - 1])
            is_far &= np.isfinite(column) & (was[codes] < 0.01)
            first, names = len(names), [*names, *_subdivided(column, is_far, codes, len(names))]
            fault = fault._replace(bins=fault.bins and [*fault.bins, *range(first, len(names))])
        return Field(name, names, highs.tolist(), is_discrete, fault), codes

    def known(self, column: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """Some of the numbers in these rows, with their weights."""
        rows = rows[some_rows(len(rows))]
        rows = rows[np.isfinite(column[rows])]
        return column[rows], self.weights[rows]

    def _shares(self, codes: Codes, size: int) -> list[Floats]:
        return [shares(codes[rows], self.weights[rows], size) for rows in (self.before, self.after)]

    def _worst(self, faults: Sequence[Fault], was: Floats, now: Floats) -> Fault | None:
        """Of those that have clearly grown and are most of the field's move. The first wins a tie.

        A field that had one value and now has more may as well have been mended.
        """
        sizes, moved = (len(self.before), len(self.after)), np.abs(now - was).sum() / 2
        gains = [float((now - was)[fault.bins].sum()) for fault in faults]
        grown = [
            (gain, fault)
            for gain, fault in zip(gains, faults, strict=True)
            if has_grown(was[fault.bins].sum(), now[fault.bins].sum(), *sizes)
            and (gain > 0.6 * moved or now[fault.bins].sum() > 20 * was[fault.bins].sum())
            and (fault.kind == "missing" or was.max() < 1)
        ]
        return max(grown, key=lambda pair: pair[0])[1] if grown else None


def _two_digits(number: float, sign: str = "") -> str:
    """Rounded to two digits that count, and written out in full, such as 1200."""
    return f"{float(f'{number:.2g}'):{sign}.15g}"


def _stuck(place: int, text: str, was: Floats, now: Floats, *, is_new_value: bool) -> Fault:
    """With `is_new_value`, one that was rare and is now common is stuck too. Unless that is 0, it
    may be the value of a new group, such as the tax rate of a new town."""
    has_leapt = is_new_value and was[place] < 0.06 and now[place] > 6 * was[place]
    if now[place] >= _WHOLLY:
        return Fault("stuck", [place], text)
    if has_leapt:
        return Fault("stuck", [place], text, is_unnatural=text == "0")
    return Fault("grown", [place], text, is_plain=False)


def _new_text(names: Sequence[str], is_unseen: Mask, was: Floats, now: Floats) -> Fault:
    """The unseen values, each with the value that it has replaced if they all have one."""
    unseen = sorted(is_unseen.nonzero()[0].tolist(), key=lambda place: -now[place])
    named = [place for place in unseen if names[place] != NEW_VALUES and now[place] >= 0.005][:3]
    pairs = [*_spellings(names, named, was, now)]
    if not named or len(pairs) < len(named):
        listed = ", ".join(quoted(names[place]) for place in named)
        return Fault("unseen", unseen, listed, is_unnatural=False)
    listed = ", ".join(f"{quoted(new)} for {quoted(old)}" for new, old in pairs)
    are_alike = all(_letters(new) == _letters(old) for new, old in pairs)
    return Fault("respelt", unseen, listed, is_unnatural=are_alike)


def _spellings(
    names: Sequence[str], unseen: Sequence[int], was: Floats, now: Floats
) -> Iterator[tuple[str, str]]:
    """Each new value with the old one that has the same letters, or else lost as many events,
    and far more than a new group would take from every value."""
    losses = was - now
    lost = [place for place in np.flatnonzero(losses > 0).tolist() if names[place] != NO_VALUE]
    for place in unseen:
        gain, letters = -losses[place], _letters(names[place])
        same = [old for old in lost if _letters(names[old]) == letters]
        near = [old for old in lost if abs(losses[old] - gain) < 0.3 * gain]
        near = [old for old in near if losses[old] > 0.35 * was[old]]
        if fitting := same or near:
            old = min(fitting, key=lambda old: abs(losses[old] - gain))
            lost.remove(old)
            yield names[place], names[old]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _subdivided(column: Floats, chosen: Mask, codes: Codes, first: int) -> list[str]:
    """Gives values far from the earlier ones their own bins, so that their effect shows."""
    if not len(values := column[chosen]):
        return []
    edges = quantiles(some := values[some_rows(len(values))], np.ones(len(some)), _EIGHTHS)
    codes[chosen] = first + edges.searchsorted(values)
    ends = [float(end) for end in (values.min(), *edges, values.max())]
    texts = told_apart(ends)
    return [f"{texts[low]} to {texts[high]}" for low, high in pairwise(ends)]


def _grown_value(old: Floats, new: Floats) -> float | None:
    """The single value whose share has grown most, if that is beyond chance."""
    if not (len(old) and len(new)):
        return None
    values, counts = np.unique(new, return_counts=True)
    order = counts.argsort()[:-6:-1]
    were, are = (
        np.array([np.mean(old == value) for value in values[order]]),
        counts[order] / len(new),
    )
    best = int((are - were).argmax())
    return (
        float(values[order[best]]) if has_grown(were[best], are[best], len(old), len(new)) else None
    )


def _range(highs: Sequence[float], texts: Mapping[float, str], first: int, last: int) -> str:
    low = f"above {texts[highs[first - 1]]}" if first else ""
    high = f"up to {texts[highs[last]]}" if last < len(highs) - 1 else ""
    return " and ".join(filter(None, [low, high])) or "any number"
