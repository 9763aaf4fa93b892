"""Dates that put the year last, or follow a given format, respelled as ISO 8601."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.events import times
from streameval.readers.options import ReadOptions, Respelled
from streameval.results import Note

EXCEL = "excel"  # the format of serial dates

_DATE = r"^\s*([0-9]{1,2})([/.-])([0-9]{1,2})[/.-]([0-9]{4}|[0-9]{2})(?:[ T,]|$)"
_YEAR_LAST = re.compile(_DATE + " *(.*)", re.DOTALL)
_CLOCK = re.compile(r"\d\d?(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?\s*(.*)", re.IGNORECASE)
_EXCEL_START = datetime(1899, 12, 30)


class Dates:
    """The order of day and month in one file, settled once by the first dates that show it."""

    def __init__(self, reading: ReadOptions) -> None:
        self.day_first: bool | None = None
        self.format, self._is_file = reading.time_format, reading.way == "file"
        if self.format and self.format != EXCEL:
            try:
                example = datetime(2026, 3, 1, tzinfo=UTC).strftime(self.format)
                datetime.strptime(example, self.format)
            except (ValueError, re.error):
                raise StreamevalError(
                    f"--time-format {shown(self.format)} is not a strptime format: "
                    f"give one like '%d/%m/%Y %H:%M', or {EXCEL}"
                ) from None

    def respelled(self, column: pl.Series) -> Respelled:
        """What is no such date is left for validation to judge."""
        if self.format and (column.dtype == pl.String or column.dtype.is_numeric()):
            return Respelled(_as_iso(column.cast(pl.String), self._formatted), [])
        if column.dtype != pl.String or not column.str.contains(_DATE).any():
            return Respelled(column, [])
        first, mark, second, year = column.str.extract_groups(_DATE).struct.unnest()
        first, second, short = first.cast(pl.Int8), second.cast(pl.Int8), year.str.len_bytes() == 2
        day_first, month_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
        either = (first != second) & (first <= 12) & (second <= 12)
        notes = []
        if self.day_first is None:
            by_day, by_month = day_first & (first <= 31), month_first & (second <= 31)
            if (by_day & short).sum() < by_month.sum():  # 26/03/15 may be year first
                by_month &= ~short | (mark != ".")
            else:
                by_month &= ~short
            shows = {"day": by_day & ~short, "month": by_month}
            notes = self._settle(column, shows, int(either.sum()))
        if self.day_first is None and ((mark == ".") & ~short).sum() > 1:
            self.day_first = True  # nobody puts the month first with dots

        if self.day_first is None:
            parts = "day, the month or the year" if short.any() else "day or the month"
            doubtful, problem = (either & (mark != ".")) | short, f"may have the {parts} first"
        elif self.day_first:
            doubtful, problem = month_first | short, "is not day, month and year, unlike other rows"
        else:
            doubtful, problem = day_first, "has the day first, unlike other rows"
        if (doubtful := doubtful.fill_null(False)).any():
            problem += f": {self._mend(column.filter(doubtful)[0])}"
        dates = column.zip_with(doubtful, _as_iso(column, self._year_last))
        return Respelled(dates, notes, doubtful, problem, ambiguous=self.day_first is None)

    def _settle(self, column: pl.Series, shows: dict[str, pl.Series], others: int) -> list[Note]:
        """Take the order that most dates show, or else the first. Warn if a few decide for many."""
        rows = {order: showing.arg_true() for order, showing in shows.items() if showing.any()}
        if not rows:
            return []
        order = max(rows, key=lambda order: (len(rows[order]), -rows[order][0]))
        self.day_first = order == "day"
        message = f"read with the {order} first, like {shown(column[rows[order][0]])}"
        return [Note("date_order", others, message)] if others > 10 * len(rows[order]) else []

    def _formatted(self, text: str) -> datetime:
        if self.format == EXCEL:
            return _EXCEL_START + timedelta(
                milliseconds=round(float(text.replace(",", ".")) * 864e5)
            )
        return datetime.strptime(text, self.format or "")

    def _year_last(self, text: str) -> datetime | None:
        if not (date := _YEAR_LAST.fullmatch(text)):
            return None
        first, _, second, year, clock = date.groups()
        month, day = (first, second) if self.day_first is False else (second, first)
        return times.parse(f"{times.with_century(year)}/{month}/{day} {clock}")

    def _mend(self, text: str) -> str:
        """For a file, the formats that a date like this one may have."""
        if not (self._is_file and (date := _YEAR_LAST.match(text.strip()))):
            return "write it like 2026-03-01T09:30:00Z"
        mark, year, rest = date.group(2, 4, 5)
        year, tail = "%y" if len(year) == 2 else "%Y", ""
        if clock := _CLOCK.fullmatch(rest):
            seconds = ":%S" if clock[1].count(":") == 2 else ""
            if "." in clock[1]:
                seconds += ".%f"
            tail += f" %I:%M{seconds} %p" if clock[2] else f" %H:%M{seconds}"
            if clock[3]:
                tail += " %z" if rest.endswith(" " + clock[3]) else "%z"
        orders = [f"%d-%m-{year}", f"%m-%d-{year}"]
        if year == "%y":
            orders.append("%y-%m-%d")
        formats = " or ".join(f"'{order.replace('-', mark)}{tail}'" for order in orders)
        return f"give --time-format, such as {formats}"


def _as_iso(texts: pl.Series, parse: Callable[[str], datetime | None]) -> pl.Series:
    """Parses each distinct text once."""
    spellings = {}
    for text in texts.drop_nulls().unique():
        with suppress(ValueError, OverflowError):
            if moment := parse(text.strip()):
                spellings[text] = moment.isoformat()
    return texts.replace(spellings) if spellings else texts
