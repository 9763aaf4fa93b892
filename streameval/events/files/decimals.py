"""Numbers with decimal commas or thousands separators, respelled as Python reads them."""

from collections.abc import Iterable

import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.stats.arrays import Ints

_OTHER = {".": ",", ",": "."}
_GAPS = " '\u00a0\u202f\u2019"
_LEAD = "[1-9][0-9]{0,2}"


def either_way(mark: str) -> str:
    """1,234 may be above a thousand or below two."""
    return rf"^[+-]?{_LEAD}[{mark}][0-9]{{3}}$"


def _written_with(mark: str) -> str:
    """A number in which `mark`, if it is there, comes before the decimals."""
    whole = rf"([0-9]*|{_LEAD}([{_OTHER[mark]}{_GAPS}][0-9]{{3}})+)"
    return rf"^[+-]?{whole}([{mark}][0-9]+)?([eE][+-]?[0-9]+)?$"


class Decimals:
    """The decimal marks that one file has shown.

    `usual` is the mark to assume when the numbers do not tell.
    """

    def __init__(self, usual: str = ".") -> None:
        self._usual = usual
        self._seen: set[str] = set()

    @property
    def points_only(self) -> bool:
        return self._seen == {"."}

    def respelled(self, columns: dict[str, pl.Series], lines: Ints) -> dict[str, pl.Series]:
        """All of a block's columns at once, since one may settle another."""
        odd = {
            name: texts.str.strip_chars().str.replace("\u2212", "-", literal=True)
            for name, texts in columns.items()
            if texts.cast(pl.Float64, strict=False).null_count() > texts.null_count()
        }
        self._learn(".", (columns | odd).values())
        self._learn(",", odd.values())
        plain = columns if self._meaning(".") != "." else {}
        return {name: self._respell(name, texts, lines) for name, texts in (plain | odd).items()}

    def _learn(self, mark: str, columns: Iterable[pl.Series]) -> None:
        for texts in columns:
            if mark not in self._seen:
                marked = texts.filter(texts.str.contains(mark, literal=True))
                fitting = marked.filter(marked.str.contains(_written_with(mark)))
                if not fitting.str.contains(either_way(mark)).all():
                    self._seen.add(mark)

    def _meaning(self, mark: str) -> str | None:
        """The decimal mark under which to read a number that could go either way."""
        if len(self._seen) == 1:
            return next(iter(self._seen))
        return mark if mark == self._usual else None

    def _respell(self, name: str, texts: pl.Series, lines: Ints) -> pl.Series:
        fits = {mark: texts.str.contains(_written_with(mark)) for mark in _OTHER}
        for mark in _OTHER:
            doubtful = texts.str.contains(either_way(mark))
            if meaning := self._meaning(mark):
                fits[_OTHER[meaning]] &= ~doubtful
            elif doubtful.any():
                row = doubtful.arg_true()[0]
                plain = texts[row].replace(mark, "")
                raise StreamevalError(
                    f"line {lines[row]}: {shown(name)} is {shown(texts[row])}, which may have "
                    f"decimals or thousands: write all such numbers like {texts[row]}0 or {plain}"
                )
        for mark, rows in fits.items():
            if rows.any():
                bare = texts.str.replace_all(f"[{_OTHER[mark]}{_GAPS}]", "")
                texts = bare.str.replace(",", ".", literal=True).zip_with(rows, texts)
        return texts
