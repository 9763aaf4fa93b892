"""The rule for each field, one value at a time. A bad value raises Invalid."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import isfinite, nan
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from streameval.errors import shown
from streameval.events.batch import NO_TIME
from streameval.stats.arrays import MAX_WEIGHT, MIN_WEIGHT, NEGATIVE, POSITIVE, UNLABELLED
from streameval.stats.labels import DEFAULT_LABELS, label_text

REASONS = (
    "malformed",
    "score_missing",
    "score_not_finite",
    "score_out_of_range",
    "label_unknown",
    "timestamp_invalid",
    "timestamp_in_future",
    "weight_invalid",
    "text_invalid",
    "too_many_models",
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_1980 = 315_532_800  # from here on, a number's size tells seconds from ms, µs and ns
_MICROSECOND = timedelta(microseconds=1)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(.*))?")


class Invalid(Exception):
    """`problem` follows the field's name and value in the message."""

    def __init__(self, reason: str, problem: str) -> None:
        self.reason, self.problem = reason, problem

    def message(self, field: str, value: object) -> str:
        return f"{field} {shown(value)} {self.problem}"


def score(value: object) -> float:
    """NaN for an absent one."""
    if _absent(value):
        return nan
    if not isfinite(number := _number(value)):
        raise Invalid("score_not_finite", "is not a finite number: give one like 0.83 or 620")
    return number


def weight(value: object) -> float:
    number = 1.0 if _absent(value) else _number(value)
    if not MIN_WEIGHT <= number <= MAX_WEIGHT:
        problem = f"is not a weight: give a number above 0 ({MIN_WEIGHT} to {MAX_WEIGHT})"
        raise Invalid("weight_invalid", problem)
    return number


class LabelRule:
    def __init__(self, positive: tuple[str, ...], negative: tuple[str, ...]) -> None:
        self._rest_is_negative = "*" in negative
        self._known = {
            **dict.fromkeys(map(label_text, negative), NEGATIVE),
            **dict.fromkeys(map(label_text, positive), POSITIVE),
        }
        self._problem = (
            f"is neither positive ({', '.join(positive)}) nor negative ({', '.join(negative)}): "
            "add it to one of those settings"
            if self._known
            else "is not 1, true, yes, 0, -1, false or no: name your labels in the settings "
            "positive and negative"
        )
        self._known = self._known or DEFAULT_LABELS

    def __call__(self, value: object) -> int:
        if _absent(value) or _null(value):
            return UNLABELLED
        if isinstance(value, str | Real | Decimal | np.bool_) and not _huge(value):
            label = self._known.get(label_text(value), NEGATIVE if self._rest_is_negative else None)
            if label is not None:
                return label
        raise Invalid("label_unknown", self._problem)


def text(value: Any, limit: int) -> str | None:
    """A model, id or segment value, without outer spaces and in one Unicode normal form."""
    if type(value) is str and value.isascii() and len(value) <= limit and "\0" not in value:
        return value.strip() or None
    if value is None or _null(value):
        return None
    if isinstance(value, bool | np.bool_):
        return label_text(value)
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    if isinstance(value, dict | list | tuple | bytes | np.ndarray) or _huge(value):
        raise Invalid("text_invalid", "is not text or a number: give one plain value")
    name = unicodedata.normalize("NFC", str(value).strip()[: 4 * limit + 1])
    if re.search("[\0\ud800-\udfff]", name):
        raise Invalid("text_invalid", "holds a NUL or is not valid Unicode: send clean UTF-8")
    if len(name.encode()) > limit:
        raise Invalid(
            "text_invalid", f"is over {limit} bytes: shorten it or raise limits.text_bytes"
        )
    return name or None


def timestamp(value: object, zone: ZoneInfo) -> int:
    """Microseconds since 1970. A time with no zone is in `zone`."""
    if _absent(value) or _null(value):
        return NO_TIME
    moment = _moment(value)
    if moment is None and YEAR_1980 <= (number := _number(value)) < YEAR_1980 * 1e12:
        return int(epoch_microseconds(np.array([number]))[0])
    if moment is None or not 1900 <= moment.year < 9999:
        raise Invalid(
            "timestamp_invalid",
            "is not a time: give ISO 8601 like 2026-03-01T09:30:00Z, or epoch s, ms, µs or ns",
        )
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH) // _MICROSECOND


def epoch_microseconds(numbers: Any) -> Any:
    units = np.searchsorted([YEAR_1980 * 1e3, YEAR_1980 * 1e6, YEAR_1980 * 1e9], numbers, "right")
    return (numbers * np.array([1e6, 1e3, 1, 1e-3])[units]).round().astype(np.int64)


def as_datetime(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def _moment(value: Any) -> datetime | None:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        return value
    if not isinstance(value, str | date | Real) or _huge(value):
        return None
    spelling = str(value).strip()
    if spelling.replace(".", "", 1).isdigit():
        # Of bare numbers only 20260301 is a date; fromisoformat would also misread some epochs.
        spelling = spelling.removesuffix(".0")
        if len(spelling) != 8:
            return None
    with suppress(ValueError):
        return datetime.fromisoformat(spelling)
    if parts := _YEAR_FIRST.fullmatch(re.sub(" *(UTC|GMT|Z)$", "Z", spelling[:64].upper())):
        year, month, day, hour, rest = parts.groups("")
        with suppress(ValueError):
            rest = rest.replace(" ", "")
            return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
    return None


def _absent(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _null(value: Any) -> bool:
    """NaN, NaT and NA, which are how numpy and pandas write that a value is not known."""
    try:
        return not isinstance(value, np.ndarray) and bool(value != value)
    except TypeError:  # NA refuses to be true or false
        return True


def _huge(value: object) -> bool:
    """Python refuses to write out an integer of thousands of digits."""
    return isinstance(value, int) and value.bit_length() > 4096


def _number(value: object) -> float:
    if isinstance(value, str | Real | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return nan
