"""Numbers with decimal commas, thousands separators or a percent sign, as Python reads them."""

from collections import Counter
from typing import NamedTuple

import polars as pl

from streameval.events.values import is_missing
from streameval.readers.options import ReadOptions, Respelled
from streameval.results import Note

_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}
_GAPS = " '\u00a0\u202f\u2019"
_LEAD = "[1-9][0-9]{0,2}"

_HEAD = 256


class _Spelling(NamedTuple):
    """The cells of a column that are numbers if a mark is the decimal one."""

    fits: pl.Series
    clear: pl.Series  # those that are none under the other mark
    either: pl.Series  # those like 1,234, in which the mark may also part thousands


class Decimals:
    """The decimal mark of one file: given, or settled once by the first cells that agree on it.

    Until then each cell is read alone, and one like 1.234 only if its mark is the `usual` one.
    """

    def __init__(self, reading: ReadOptions, usual: str) -> None:
        self.mark: str | None = reading.decimal
        self._reading, self._usual = reading, usual
        self._clear, self._either = Counter[str](), Counter[str]()

    @property
    def assumed_mark(self) -> str:
        return self.mark or self._usual

    def respelled(self, columns: dict[str, pl.Series]) -> dict[str, Respelled]:
        """All of a block's columns at once, since one may settle another."""
        mark = self.assumed_mark
        plain = {
            name: Respelled(numbers, [])
            for name, column in columns.items()
            if (numbers := _plain(column, mark)) is not None
        }
        if len(plain) == len(columns):
            if columns and not self.mark:
                if doubts := self._thousands(columns):
                    return doubts
                marked = (column.str.contains(mark, literal=True) for column in columns.values())
                self._either[mark] += max(int(cells.sum()) for cells in marked)
                self._settle()
            return plain
        texts = {
            name: column.str.strip_chars().str.replace("\u2212", "-", literal=True)
            for name, column in columns.items()
        }
        spellings = {name: _spellings(column) for name, column in texts.items()}
        if not self.mark:
            for candidate in _OTHER:
                under_it = [by_mark[candidate] for by_mark in spellings.values()]
                self._clear[candidate] += max(int(cells.clear.sum()) for cells in under_it)
                self._either[candidate] += max(int(cells.either.sum()) for cells in under_it)
            self._settle()
        return {name: self._respell(texts[name], spellings[name]) for name in texts}

    def _thousands(self, columns: dict[str, pl.Series]) -> dict[str, Respelled]:
        """A column like 950, 980 and 1.050 must not settle the mark by being the usual one."""
        marked = {name: _among_hundreds(column, self._usual) for name, column in columns.items()}
        if all(doubtful is None for doubtful in marked.values()):
            return {}
        return {
            name: Respelled(column, [], marked[name], self._ambiguity, ambiguous=True)
            if marked[name] is not None
            else Respelled(_bare(column, self._usual), [])
            for name, column in columns.items()
        }

    @property
    def _ambiguity(self) -> str:
        setting = self._reading.setting("decimal")
        return f"may have decimals or thousands: name the decimal mark with {setting}"

    def _settle(self) -> None:
        """No one row settles it, nor do a few among many that read the other way."""
        clear, either = self._clear, self._either
        for mark in sorted(_OTHER, key=lambda mark: -clear[mark]):
            votes, other = clear[mark] + either[mark], _OTHER[mark]
            enough = votes >= max(2, 10 * clear[other]) and 2 * votes > either[other]
            if enough and (clear[mark] or mark == self._usual):
                self.mark = mark
                return

    def _respell(self, texts: pl.Series, spellings: dict[str, _Spelling]) -> Respelled:
        mark = self.assumed_mark
        spelling, other = spellings[mark], spellings[_OTHER[mark]]
        setting, notes = self._reading.setting("decimal"), []
        if not self.mark:
            numbers = _bare(texts, _OTHER[mark]).zip_with(other.clear, texts)
            numbers = _bare(texts, mark).zip_with(spelling.fits & ~other.either, numbers)
            return Respelled(numbers, [], other.either, self._ambiguity, ambiguous=True)
        if not self._reading.decimal and (count := int(other.either.sum())):
            example = texts.filter(other.either)[0]
            message = (
                f"{example} is read as {example.replace(_OTHER[mark], '')}, since other numbers "
                f"have a decimal {_NAMES[mark]}: if that is wrong, give {setting}"
            )
            notes.append(Note("thousands", count, message))
        problem = (
            f"has a decimal {_NAMES[_OTHER[mark]]}, where the mark is the {_NAMES[mark]}: "
            f"write all numbers alike, or change it with {setting}"
        )
        return Respelled(
            _bare(texts, mark).zip_with(spelling.fits, texts), notes, other.clear, problem
        )


def _plain(texts: pl.Series, mark: str) -> pl.Series | None:
    """The quick way, for a column of numbers that have nothing in them but this mark."""
    if mark == ",":
        if texts.str.contains(".", literal=True).any():
            return None
        texts = texts.str.replace(",", ".", literal=True)
    numbers = texts.cast(pl.Float64, strict=False)
    return texts if numbers.null_count() == texts.null_count() else None


def _among_hundreds(texts: pl.Series, mark: str) -> pl.Series | None:
    """The cells like 1.050, if no other has the mark and the others are mostly in the hundreds."""
    marked = texts.str.contains(mark, literal=True).fill_null(False)
    if not marked.any() or marked.all():
        return None
    grouped = texts.filter(marked).str.contains(rf"^-?[1-9][0-9]?[{mark}][0-9]{{3}}$").all()
    hundreds = texts.filter(~marked).drop_nulls().str.contains("^-?[1-9][0-9]{2}$")
    return marked if grouped and 2 * hundreds.sum() > len(hundreds) else None


def _spellings(texts: pl.Series) -> dict[str, _Spelling]:
    fits = {}
    for mark, other in _OTHER.items():
        whole = rf"([0-9]*|{_LEAD}([{other}{_GAPS}][0-9]{{3}})+)"
        pattern = rf"^[+-]?{whole}([{mark}][0-9]+)?([eE][+-]?[0-9]+|\s?%)?$"
        fits[mark] = texts.str.contains(pattern).fill_null(False)
    both = fits["."] & fits[","]
    return {
        mark: _Spelling(
            fits[mark], fits[mark] & ~both, both & texts.str.contains(mark, literal=True)
        )
        for mark in _OTHER
    }


def _bare(texts: pl.Series, mark: str) -> pl.Series:
    bare = texts.str.replace_all(f"[{_OTHER[mark]}{_GAPS}]", "")
    return bare.str.replace(",", ".", literal=True).str.replace("([0-9])%", "${1}e-2")


class Features:
    """Reads the text of a feature's cells as numbers, unless it says more than they would."""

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
        numbers, mark = cells.cast(pl.Float64, strict=False), self._decimals.assumed_mark
        is_plain = numbers.null_count() == cells.null_count() and mark == "."
        if not is_plain:
            # A feature may be text, so it has no say in the mark, and only its numbers are respelt.
            cells = cells.str.strip_chars()
            cells = _bare(cells, mark).zip_with(_spellings(cells)[mark].fits, cells)
            numbers = cells.cast(pl.Float64, strict=False)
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
        if is_plain and len(first) == _HEAD:
            self.plain.add(name)
        return numbers
