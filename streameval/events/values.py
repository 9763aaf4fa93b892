"""The rule for each field, one plain value at a time. A bad value raises Invalid."""

import re
import unicodedata
from collections.abc import Collection, Sized
from contextlib import suppress
from decimal import Decimal
from math import isfinite, nan
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

from streameval.errors import shown
from streameval.events import times
from streameval.events.batch import NO_TIME
from streameval.sketch.amounts import MAX_AMOUNT
from streameval.sketch.arrays import (
    LABELLED,
    MAX_WEIGHT,
    MIN_WEIGHT,
    NEGATIVE,
    POSITIVE,
    UNLABELLED,
    WITHDRAWN,
)
from streameval.stats.labels import DEFAULT_LABELS, label_text
from streameval.stats.multiclass.spellings import ClassReader, Unfit
from streameval.stats.whole_numbers import lacks_digits

REASONS = {  # each with its mend
    "malformed": "Send valid JSON, NDJSON or CSV, with one event in each row.",
    "score_missing": "Send a score, or an id with a label. The setting fields names all three.",
    "score_not_finite": (
        "Send each score as a number or, with classes, as one for each. NaN often comes from a "
        "missing input."
    ),
    "score_out_of_range": "Mend the scores, or widen the setting score_range.",
    "label_unknown": "Name the label in the setting positive, negative, indeterminate or classes.",
    "timestamp_invalid": "Write times like 2026-03-01T09:30:00Z.",
    "timestamp_in_future": "Check the sender's clock, and the setting timezone.",
    "weight_invalid": "Send a weight above 0, or none.",
    "amount_invalid": "Send an amount of 0 or more, or none.",
    "text_invalid": "Send names and ids as plain text, within limits.text_bytes.",
    "id_reused": "Give each prediction an id of its own, such as its account and date together.",
    "too_many_models": "Check the model's name, retire a model, or raise limits.models.",
    "model_forbidden": "Check the model's name, or add it to the models of the sender's token.",
}

# What R, pandas, SAS, databases and spreadsheets write where they have no value.
_MARKERS = {
    *("", "na", "<na>", "nan", "-nan", "nat", "n/a", "null", "\\n"),
    *(f".{letter}" for letter in ("", *"_abcdefghijklmnopqrstuvwxyz")),
    *("#n/a", "#na", "#nv", "#n/b", "#n/d", "#i/t", "#yok", "#\u043d/\u0434"),
}
_SHEET_ERROR = re.compile(r"#[^\s#]{2,20}[!?]")  # such as #REF!, in any language
_NO_ID = _MARKERS | {"none", "-"}  # as a label, each of these may name a class
_PLAIN_IN_ID = bytes({*range(ord("!"), ord("~") + 1)} - {*b"+#"})
ROUNDED_ID = "has lost digits by being saved as a number: export the ids as text"


class Invalid(Exception):
    """`problem` follows the field's name and value in the message. It may quote the {field}."""

    def __init__(self, reason: str, problem: str) -> None:
        self.reason, self.problem = reason, problem

    def message(self, field: str, value: object) -> str:
        whose = f", {shown(value)}," if isinstance(value, list | dict) else f" {shown(value)}"
        return f"{field}{whose} {self.problem.replace('{field}', field)}"


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return (word := value.strip().lower()) in _MARKERS or bool(_SHEET_ERROR.fullmatch(word))
    return value is None or (isinstance(value, float) and value != value)


def score(value: object) -> float:
    """NaN for an absent one. A marker is a fault here, since the model has failed to score."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return nan
    if isfinite(number := _number(value)):
        return number
    if isinstance(value, dict) and len(value) > 2 and all(str(key).isdecimal() for key in value):
        problem = 'looks like a whole column: write an object for each row (orient="records")'
    elif path := _path_to_a_number(value):
        problem = (
            f"is not one number: name the score by its path, such as {{field}}{path}, or name "
            "the model's classes"
        )
    elif isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        problem = "is not one number: give one, or name the model's classes"
    else:
        problem = "is not a finite number: give one like 0.83 or 620"
    raise Invalid("score_not_finite", problem)


def class_scores(value: object, reader: ClassReader) -> list[float]:
    """All are NaN for an absent value."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return [nan] * len(reader.names)
    try:
        return reader.scores(value)
    except Unfit as problem:
        raise Invalid("score_not_finite", str(problem)) from None


def class_label(
    value: object, reader: ClassReader, indeterminate: Collection[str]
) -> tuple[int, tuple[int, ...]]:
    """Its code, and the places of its classes."""
    if isinstance(value, str | Real | Decimal | None) and not _huge(value):
        if (place := reader.place(value)) is not None:
            return LABELLED, (place,)
        if value is not None and label_text(value) in indeterminate:
            return WITHDRAWN, ()
        if is_missing(value):
            return UNLABELLED, ()
    try:
        return LABELLED, reader.label(value)
    except Unfit as problem:
        raise Invalid("label_unknown", str(problem)) from None


def weight(value: object) -> float:
    """NaN for a missing one."""
    if is_missing(value):
        return nan
    if not MIN_WEIGHT <= (number := _number(value)) <= MAX_WEIGHT:
        problem = f"is not a weight: give a number above 0 ({MIN_WEIGHT} to {MAX_WEIGHT})"
        raise Invalid("weight_invalid", problem)
    return number


def amount(value: object) -> float:
    """NaN for a missing one."""
    if is_missing(value):
        return nan
    if not 0 <= (number := _number(value)) <= MAX_AMOUNT:
        problem = f"is not an amount: give a plain number from 0 to {MAX_AMOUNT:g}"
        raise Invalid("amount_invalid", problem)
    return number


class LabelRule:
    def __init__(
        self, positive: tuple[str, ...], negative: tuple[str, ...], indeterminate: tuple[str, ...]
    ) -> None:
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
        withdrawn = dict.fromkeys(map(label_text, indeterminate), WITHDRAWN)
        self._known = (self._known or DEFAULT_LABELS) | withdrawn

    def __call__(self, value: object) -> int:
        is_plain = isinstance(value, str | Real | Decimal) and not _huge(value)
        if is_plain and (label := self._known.get(label_text(value))) is not None:
            return label
        if is_missing(value):
            return UNLABELLED
        if is_plain and self._rest_is_negative:
            return NEGATIVE
        raise Invalid("label_unknown", self._problem)


def text(value: Any, limit: int) -> str | None:
    """A model, id or segment value, without outer spaces and in one Unicode normal form."""
    if type(value) is str and value.isascii() and len(value) <= limit and "\0" not in value:
        return value.strip() or None
    if not isinstance(value, str):
        if is_missing(value):
            return None
        if isinstance(value, Sized) or _huge(value):
            raise Invalid("text_invalid", "is not text or a number: give one plain value")
        if isinstance(value, bool):
            return label_text(value)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
    name = unicodedata.normalize("NFC", str(value).strip()[: 4 * limit + 1])
    if re.search("[\0\ud800-\udfff]", name):
        raise Invalid("text_invalid", "holds a NUL or is not valid Unicode: send clean UTF-8")
    if len(name.encode()) > limit:
        raise Invalid(
            "text_invalid", f"is over {limit} bytes: shorten it or raise limits.text_bytes"
        )
    return name or None


def feature(value: object, limit: int) -> str | None:
    """As a segment would read it, but a bad one is missing."""
    try:
        return text(value, limit)
    except Invalid:
        return None


def identifier(value: object, limit: int) -> str | None:
    if (name := text(value, limit)) is None or (len(name) < 8 and name.lower() in _NO_ID):
        return None
    if name[0] == "#" and is_missing(name):
        return None
    if ("+" in name and lacks_digits(name)) or (isinstance(value, float) and abs(value) >= 2**53):
        raise Invalid("text_invalid", ROUNDED_ID)
    return name


def are_plain_ids(ids: list[Any], limit: int) -> bool:
    """The quick way to know that `identifier` would leave each of these as it is."""
    try:
        joined = ",".join(ids)
    except TypeError:
        return False
    if not joined.isascii() or joined.encode().translate(None, _PLAIN_IN_ID):
        return False
    sizes = {*map(len, ids)}
    return max(sizes) <= limit and (min(sizes) >= 8 or _NO_ID.isdisjoint(map(str.lower, ids)))


def timestamp(value: object, zone: ZoneInfo) -> int:
    """Microseconds since 1970. A time with no zone is in `zone`."""
    if is_missing(value):
        return NO_TIME
    if (moment := times.parse(value)) is None:
        raise Invalid(
            "timestamp_invalid",
            "is not a time: give ISO 8601 like 2026-03-01T09:30:00Z, or epoch s, ms, µs or ns",
        )
    return times.as_microseconds(moment, zone)


def time_as_text(value: object, zone: ZoneInfo) -> str | None:
    """One spelling for a time that is part of an id."""
    time = timestamp(value, zone)
    return None if time == NO_TIME else times.as_datetime(time).isoformat()


def _path_to_a_number(value: object) -> str | None:
    """Into a list or an object. Of two probabilities, the second is the positive class's."""
    path = ""
    while value and isinstance(value, list | dict) and len(path) < 100:
        step = next(reversed(value)) if isinstance(value, dict) else min(len(value) - 1, 1)
        path, value = f"{path}.{step}", value[step]
    return path if isfinite(_number(value)) and path.isprintable() and len(path) < 100 else None


def _huge(value: object) -> bool:
    """Python refuses to write out an integer of thousands of digits."""
    return isinstance(value, int) and value.bit_length() > 4096


def _number(value: object) -> float:
    if isinstance(value, str | Real | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return nan
