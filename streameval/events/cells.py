"""The Column protocol over a polars Series."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streameval.events.table import Values
from streameval.events.times import YEAR_1980, YEAR_2200
from streameval.sketch.arrays import Floats, Ints

_FEW_ROWS = 256  # below this, Python is done before polars has started
_CLOCK = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,9})?"
_OFFSET = r"(Z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])$"
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_800  # within the years that Python has
_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6}


class Cells:
    def __init__(self, series: pl.Series) -> None:
        self._series = _plain(series)

    def numbers(self) -> Floats:
        series = self._series
        if series.dtype == pl.String or series.dtype.is_float() or series.dtype.is_integer():
            return series.cast(pl.Float64, strict=False).to_numpy()
        return np.full(len(series), np.nan)

    def typed_numbers(self) -> Floats | None:
        return self.numbers() if self._series.dtype.is_numeric() else None

    def vectors(self, classes: Sequence[str]) -> Floats:
        series, size = self._series, len(classes)
        if series.dtype == pl.String:
            texts = series.str.replace(r"^\[(.*)\]$", "${1}").str.replace_all(
                ", ", ",", literal=True
            )
            series = texts.str.split(",")
        elif series.dtype == pl.Array:
            series = series.arr.to_list()
        if series.dtype != pl.List:
            return Values(series.to_list()).vectors(classes)
        fits = (series.list.len() == size).fill_null(False)
        vectors = np.full((len(series), size), np.nan)
        if fits.any():
            items = series.filter(fits).list.to_array(size).reshape((-1,))
            vectors[fits.to_numpy()] = Cells(items).numbers().reshape(-1, size)
        return vectors

    def texts(self) -> list[Any] | None:
        return self._series.to_list() if self._series.dtype == pl.String else None

    def epochs(self, zone: ZoneInfo) -> Floats:
        series, numbers = self._series, self.numbers()
        if series.dtype == pl.Datetime:
            return _microseconds(series, zone)
        if series.dtype == pl.String and len(series) > _FEW_ROWS:
            for ending, offset in [("$", ""), (_OFFSET, "%#z")]:
                if np.isnan(numbers).any() and (fits := series.str.contains(_CLOCK + ending)).any():
                    texts = series.set(~fits, None).str.replace(" ", "T", literal=True)
                    moments = texts.str.to_datetime(
                        "%Y-%m-%dT%H:%M:%S%.f" + offset, time_unit="us", strict=False, cache=False
                    )
                    numbers = np.fmax(numbers, _microseconds(moments, zone))
        return numbers

    def distinct(self) -> tuple[Sequence[object], Ints]:
        values, codes = self._distinct()
        if self._series.dtype in (pl.Datetime, pl.Date):
            values = [moment and moment.isoformat() for moment in values]
        return values, codes

    def take(self, rows: Ints) -> "Cells":
        return Cells(self._series.gather(rows))

    def _distinct(self) -> tuple[Sequence[Any], Ints]:
        series = self._series
        if len(series) <= _FEW_ROWS or series.dtype.is_nested():
            return Values(series.to_list()).distinct()
        if series.dtype == pl.String and (quick := _among_the_first(series)):
            return quick
        # Labels have two or three values, and comparing with each is cheaper than hashing.
        if len(few := series.head(_FEW_ROWS).unique(maintain_order=True)) <= 3:
            masks = [series.eq_missing(few[code : code + 1]) for code in range(len(few))]
            if sum(mask.sum() for mask in masks) == len(series):
                codes = np.zeros(len(series), np.uint8)
                for code, mask in enumerate(masks[1:], 1):
                    codes += mask.to_numpy() * np.uint8(code)
                return few.to_list(), codes.astype(np.int64)
        rows = series.to_frame("value")
        values = rows.unique(maintain_order=True).with_row_index("code")
        coded = rows.join(values, "value", "left", nulls_equal=True, maintain_order="left")
        return values["value"].to_list(), coded["code"].to_numpy().astype(np.int64)


def _among_the_first(texts: pl.Series) -> tuple[list[str | None], Ints] | None:
    """The quick way, for a column whose first rows have all its values."""
    first = [*dict.fromkeys(texts.head(_FEW_ROWS).to_list())]
    if len(first) > _FEW_ROWS // 4:
        return None
    names = [text for text in first if text is not None]
    codes = texts.cast(pl.Enum(names), strict=False).to_physical()
    if codes.null_count() > texts.null_count():
        return None
    if not texts.null_count():
        return [*names], codes.to_numpy().astype(np.int64)
    return [*names, None], np.nan_to_num(codes.to_numpy(), nan=len(names)).astype(np.int64)


def _plain(series: pl.Series) -> pl.Series:
    """In a type whose values Python has, and reads as it would from the same table in CSV."""
    kind = series.dtype
    if kind == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)  # 0.7, and not 0.699999988
    if kind.is_float() and kind != pl.Float64:
        texts = pl.Series(series.to_numpy().astype(str))
        return texts.cast(pl.Float64, strict=False).set(series.is_null(), None)
    if isinstance(kind, pl.Datetime):
        zoned = pl.Datetime(kind.time_unit, kind.time_zone and "UTC")
        ticks = series.to_physical()
        if day := _PER_DAY.get(kind.time_unit):
            ticks = ticks.clip(_FIRST_DAY * day, _LAST_DAY * day)
        return ticks.cast(zoned)
    if kind == pl.Date:
        return series.to_physical().clip(_FIRST_DAY, _LAST_DAY).cast(pl.Date)
    if isinstance(kind, pl.Decimal):
        return series.cast(pl.String).str.replace(r"\.0+$", "")  # as an id, 7.000 is not 7
    if isinstance(kind, pl.Categorical | pl.Enum | pl.Null):
        return series.cast(pl.String)
    return series.cast(_timeless(kind)) if kind.is_nested() else series


def _timeless(kind: Any) -> Any:
    """With numbers for the times in a list, since one that is out of range makes polars panic."""
    if isinstance(kind, pl.List):
        return pl.List(_timeless(kind.inner))
    if isinstance(kind, pl.Array):
        return pl.Array(_timeless(kind.inner), kind.size)
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _timeless(field.dtype) for field in kind.fields})
    return pl.Int64 if kind.is_temporal() else kind


def _microseconds(moments: pl.Series, zone: ZoneInfo) -> Floats:
    """NaN where the clocks change, and where the number's size would tell another unit."""
    with suppress(pl.exceptions.PolarsError):
        if moments.dtype == pl.Datetime(moments.dtype.time_unit):  # type: ignore[attr-defined]
            moments = moments.dt.replace_time_zone(zone.key, ambiguous="null", non_existent="null")
        numbers = moments.dt.epoch("us").cast(pl.Float64).to_numpy()
        plain = (numbers >= YEAR_1980 * 1e6) & (numbers < YEAR_2200 * 1e6)
        return np.where(plain, numbers, np.nan)
    return np.full(len(moments), np.nan)
