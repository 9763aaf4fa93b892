"""A feature's column as numbers or as text, and in bins."""

import re
from collections.abc import Sequence
from math import inf, isfinite, nan

import numpy as np
from msgspec.structs import asdict, replace

from streameval.events.batch import NO_VALUE, Coded, Feature
from streameval.events.values import is_missing
from streameval.sketch.arrays import Codes, Floats, Mask
from streameval.sketch.groups import shares, totals
from streameval.stats.features import (
    FEWEST_PICKED,
    MISSING,
    OTHER,
    Bins,
    FeatureBaseline,
    quantiles,
    slot,
)
from streameval.stats.sameness import FLAGS, cuts, snapped, with_common_values
from streameval.stats.whole_numbers import key

TEXT = inf  # among numbers, a value that is neither a number nor missing
# Text that means no more than its number: not 007, nor an id too long for a float.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_MOSTLY = 0.8
_MOST_SNAPPED = 200
_BUCKETS, _BLOCK = 10, 1 << 15
_SLOTS_PER_VALUE, _MOST_SLOTS = 32, 1 << 16  # a new value passes for seen once in 32 times
_DECILES = np.arange(1, 10) / 10
_VALUES, _RAREST = 30, 0.005  # the values of text that get a bin of their own in a reference


def as_numbers(column: Feature) -> Floats:
    """With NaN for what is missing, 1 for true, and TEXT for what is no number."""
    if not isinstance(column, Coded):
        return column
    return np.array([*map(_number, column.values)], np.float64)[column.codes]


def as_text(column: Feature) -> Coded:
    """With one spelling for each number, and NO_VALUE for every marker of a missing value."""
    values, codes = Coded.of(column)
    return Coded.merged([*map(_spelling, values)], codes)


def plain(parts: Sequence[Feature]) -> Feature:
    """One column: of numbers if most of its values are, and otherwise of text. True is text."""
    numbers = np.concatenate([*map(as_numbers, parts)])
    present = np.count_nonzero(numbers == numbers)
    numeric = np.count_nonzero(np.isfinite(numbers)) - sum(map(_flags, parts))
    return numbers if numeric >= _MOSTLY * present else Coded.joined([*map(as_text, parts)])


def alike(earlier: Feature, column: Feature) -> Feature:
    """A plain column, with one spelling for each value that repeats in an earlier one."""
    if isinstance(earlier, Coded):
        known = _different(commonest(earlier, np.ones(len(earlier.codes)), _MOST_SNAPPED, 1e-9))
        return _respelt(Coded.of(column), known)
    some = earlier[:: len(earlier) // _BLOCK + 1]
    values, counts = np.unique(some[np.isfinite(some)], return_counts=True)
    repeated = values[counts > max(len(some) / _MOST_SNAPPED, 1)]
    return snapped(as_numbers(column), values if len(values) <= _MOST_SNAPPED else repeated)


def text_codes(text: Coded, bins: Bins) -> Codes:
    """The bins of values that are spelt as they are to be counted."""
    places = {value: place for place, value in enumerate(bins.values or ())}
    places[NO_VALUE] = bins.size + MISSING
    found = [places[name] if name in places else bins.place_of_rare(name) for name in text.values]
    return np.array(found, np.uint8)[text.codes]


def binned(column: Feature, bins: Bins) -> Codes:
    if bins.values is not None:
        return text_codes(_respelt(as_text(column), bins.values), bins)
    numbers = as_numbers(column)
    codes = np.zeros(len(numbers), np.uint8)
    # With so few edges this is several times as fast as a search, while a block stays in the cache.
    for start in range(0, len(numbers), _BLOCK):
        block, block_codes = numbers[start : start + _BLOCK], codes[start : start + _BLOCK]
        for cut in cuts(bins.edges).tolist():
            block_codes += (block > cut).view(np.uint8)
    if len(odd := np.flatnonzero(~np.isfinite(numbers))):
        codes[odd] = bins.size + np.where(np.isnan(numbers[odd]), MISSING, OTHER)
    return codes


def usual_bins(column: Feature, weights: Floats) -> Bins:
    """Of a plain column: the deciles and common values of numbers; or the commonest values of text,
    or of a flag."""
    if not isinstance(column, Coded):
        known = np.isfinite(column)
        values, places, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        if not 0 < len(values) < len(_DECILES):
            held = totals(places, weights[known], 0)
            deciles = quantiles(values, held, _DECILES).tolist()
            return Bins(edges=with_common_values(deciles, values, values, counts, held))
        column = as_text(column)
    column = _respelt(column, _different(commonest(column, weights, _VALUES, _RAREST)))
    picked = commonest(column, weights, _VALUES, _RAREST)
    held, squares = (totals(column.codes, weights**power, len(column.values)) for power in (1, 2))
    if np.count_nonzero(held) > _VALUES:
        is_sure = held**2 >= FEWEST_PICKED * squares
        picked = tuple(value for value in picked if is_sure[column.values.index(value)])
    bins = Bins(values=picked)
    others = weights[text_codes(column, bins) == bins.size + OTHER].sum() / weights.sum()
    return Bins(values=picked, buckets=_BUCKETS if others > 0.1 else 0)


def commonest(column: Coded, weights: Floats, most: int, rarest: float) -> tuple[str, ...]:
    held = shares(column.codes, weights, len(column.values))
    common = [
        (-held[code], column.values[code]) for code in np.flatnonzero(held >= rarest).tolist()
    ]
    return tuple(value for _, value in sorted(common) if value != NO_VALUE)[:most]


def feature_baseline(parts: Sequence[Feature], weights: Floats) -> FeatureBaseline:
    """What a reference holds of a feature, from the trusted events."""
    bins = usual_bins(column := plain(parts), weights)
    held = shares(codes := binned(column, bins), weights, bins.size)
    baseline = FeatureBaseline(**asdict(bins), shares=tuple(held.tolist()), events=len(weights))
    if not bins.buckets:
        return baseline
    is_rare = (codes >= len(bins.values or ())) & (codes != bins.size + MISSING)
    text = as_text(column)
    seen, is_single = _seen(Coded(text.values, text.codes[is_rare]))
    if is_single.mean() > 0.5:  # as with ids, where new values are the rule
        return baseline
    # As many new values are to be expected as came only once (Good and Turing).
    unseen_share = float(weights[is_rare][is_single].sum() / weights.sum())
    return replace(baseline, seen=seen, unseen_share=unseen_share)


def _seen(text: Coded) -> tuple[bytes, Mask]:
    """The bits of `Bins.seen` for this text, and whether each event is alone in its slot."""
    used, places = np.unique(text.codes, return_inverse=True)
    size = min(_SLOTS_PER_VALUE * len(used), _MOST_SLOTS)
    slots = np.array([slot(text.values[code], size) for code in used.tolist()])[places]
    counts = np.bincount(slots, minlength=size)
    return np.packbits(counts > 0, bitorder="little").tobytes(), counts[slots] == 1


def _respelt(column: Coded, known: Sequence[str]) -> Coded:
    """With each other spelling of a known number replaced by the known one."""
    spellings = {number: text for text in known if isfinite(number := _number(text))}
    others = [*{*column.values} - {*known}]
    if not (spellings and others):
        return column
    numbers = snapped(np.array([*map(_number, others)], np.float64), np.sort([*spellings]))
    same = {
        text: spellings.get(number, text)
        for text, number in zip(others, numbers.tolist(), strict=True)
    }
    return Coded.merged([same.get(text, text) for text in column.values], column.codes)


def _different(texts: Sequence[str]) -> list[str]:
    """Without the later spellings of any number."""
    numbers = np.array([*map(_number, texts)], np.float64)
    numbers = snapped(numbers, np.unique(numbers[np.isfinite(numbers)]))
    firsts: dict[float | str, str] = {}
    for text, number in zip(texts, numbers.tolist(), strict=True):
        firsts.setdefault(number if isfinite(number) else text, text)
    return [*firsts.values()]


def _flags(column: Feature) -> int:
    """How many of its values are true or false."""
    if not isinstance(column, Coded):
        return 0
    is_flag = np.array([text.lower() in FLAGS for text in column.values], np.bool_)
    return int(is_flag[column.codes].sum())


def _number(text: str) -> float:
    if _NUMBER.fullmatch(text):
        return number if isfinite(number := float(text)) else nan
    if (flag := FLAGS.get(text.lower())) is not None:
        return float(flag)
    is_infinite = text.lower().lstrip("+-") in ("inf", "infinity")
    return nan if text == NO_VALUE or is_missing(text) or is_infinite else TEXT


def _spelling(text: str) -> str:
    if text.lower() in FLAGS:
        return text.lower()
    if (number := _number(text := key(text))) == TEXT:
        return text
    return NO_VALUE if number != number else repr(number).removesuffix(".0")
