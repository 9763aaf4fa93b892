"""Dates that put the year last, or follow a given format, respelled as ISO 8601."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from streameval.errors import StreamevalError, shown
from streameval.stats.arrays import Ints

_DATE = r"^\s*([0-9]{1,2})([/.-])([0-9]{1,2})[/.-]([0-9]{4}|[0-9]{2})(?:[ T,]|$)"
_YEAR_LAST = re.compile(_DATE + " *(.*)")
_CLOCK = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?:([AP])M)?\s*(.*)", re.IGNORECASE)


class Dates:
    """The order of day and month that one file has shown."""

    def __init__(self, time_format: str | None) -> None:
        self._format = time_format
        self._day_first: bool | None = None
        if time_format:
            try:
                datetime.strptime(
                    datetime(2026, 3, 1, tzinfo=UTC).strftime(time_format), time_format
                )
            except (ValueError, re.error):
                raise StreamevalError(
                    f"--time-format {shown(time_format)} is not a strptime format: "
                    "give one like '%d/%m/%Y %H:%M'"
                ) from None

    def learn(self, name: str, texts: pl.Series, lines: Ints) -> None:
        """Settle the order from a block, or refuse the first date that could go either way."""
        if self._format or not texts.str.contains(_DATE).any():
            return
        first, mark, second, year = texts.str.extract_groups(_DATE).struct.unnest()
        first, second = first.cast(pl.Int8), second.cast(pl.Int8)
        shows = {
            True: first.is_between(13, 31) & (second <= 12),
            False: second.is_between(13, 31) & (first <= 12),
        }
        if self._day_first is None:
            if orders := [order for order, rows in shows.items() if rows.any()]:
                self._day_first = min(orders, key=lambda order: shows[order].arg_true()[0])
            elif (mark == ".").any():  # nobody puts the month first with dots
                self._day_first = True
        if self._day_first is False:
            doubtful, problem = shows[True], "has the day first, unlike other rows"
        elif (doubtful := year.str.len_bytes() == 2).any():
            problem = "may have the day, the month or the year first"
        elif self._day_first:
            doubtful, problem = shows[False], "has the month first, unlike other rows"
        else:
            doubtful = (first != second) & (first <= 12) & (second <= 12)
            problem = "may have the day or the month first"
        if doubtful.any():
            row = doubtful.arg_true()[0]
            raise StreamevalError(
                f"line {lines[row]}: {shown(name)} is {shown(texts[row])}, which {problem}: "
                f"give --time-format, such as {_formats(texts[row].strip())}"
            )

    def iso(self, text: str) -> str:
        """A text that is no such date is left for validation to judge."""
        with suppress(ValueError):
            if self._format:
                return datetime.strptime(text, self._format).isoformat()
            if date := _YEAR_LAST.fullmatch(text):
                first, _, second, year, rest = date.groups()
                day, month = (first, second) if self._day_first else (second, first)
                century = "" if len(year) == 4 else "20" if year < "69" else "19"
                spelling = f"{century}{year}-{month:0>2}-{day:0>2}T{_clock(rest or '0:00')}"
                return datetime.fromisoformat(spelling).isoformat()
        return text


def _clock(text: str) -> str:
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError(text)
    hour, rest, half, zone = clock.groups("")
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (half in "Pp"))
    return f"{hour:0>2}{rest}" + re.sub("^(UTC|GMT)$", "Z", zone.upper())


def _formats(text: str) -> str:
    """The two formats that a date like this one may have."""
    date = _YEAR_LAST.match(text)
    mark, year, rest = date.group(2, 4, 5) if date else ("/", "", "")
    tail = "%y" if len(year) == 2 else "%Y"
    if clock := _CLOCK.fullmatch(rest):
        seconds = ":%S" * (clock[2].count(":") - 1) + ".%f" * ("." in clock[2])
        tail += f" %I:%M{seconds} %p" if clock[3] else f" %H:%M{seconds}"
        tail += " " * rest.endswith(" " + clock[4]) + "%z" if clock[4] else ""
    return f"'%d{mark}%m{mark}{tail}' or '%m{mark}%d{mark}{tail}'"
