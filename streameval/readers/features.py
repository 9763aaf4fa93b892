"""The text of a feature's cells as numbers, unless it says more than they would."""

import polars as pl

from streameval.events.values import is_missing
from streameval.readers.decimals import Decimals

_HEAD = 256


class Features:
    def __init__(self, decimals: Decimals) -> None:
        self._decimals = decimals
        self.plain: set[str] = set()  # those that have shown themselves to be nothing but numbers

    def read(self, name: str, cells: pl.Series) -> pl.Series:
        """007 stays text, and so does 1.10 among few values, since it may become a segment."""
        head = [text for text in cells.head(_HEAD).to_list() if text]
        if head and not any(
            text[-1].isdigit() or text[-1] in " %" or is_missing(text) for text in {*head}
        ):
            return cells
        numbers = cells.cast(pl.Float64, strict=False)
        is_plain = numbers.null_count() == cells.null_count() and self._decimals.has_point
        if not is_plain:
            numbers = (cells := self._decimals.feature(cells)).cast(pl.Float64, strict=False)
            others = cells.filter(numbers.is_null())
            if not all(
                all(map(is_missing, sample.unique())) for sample in (others.head(_HEAD), others)
            ):
                return cells
        first = [number for number in numbers.head(_HEAD).to_list() if number is not None]
        if all(number.is_integer() for number in first):
            if cells.str.contains("^[+-]?0[0-9]|[0-9]{16}").any():
                return cells
        elif not len({*first}) > len(first) / 4 > 20:
            return cells
        self.plain |= {name} if is_plain and len(first) == _HEAD else set()
        return numbers
