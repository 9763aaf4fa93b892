"""The spellings of a whole number that serves as a name: an id, or the value of a segment."""

import re
from decimal import Decimal

_EXACT = 2**53  # a float holds every whole number below this
_MARK_LIST = ".,+'\xa0\u202f"
_MARKS = re.compile(f"[{_MARK_LIST}]")
# 1.000 may be one or a thousand, so it stays text.
_ZERO_DECIMALS = re.compile(r"(?!-?[1-9]\d{0,2}\.000$)(-?(?:0|[1-9]\d*))[.,]0+", re.ASCII)
_THOUSANDS = re.compile(
    r"(-?[1-9]\d{0,2}(?:(?:[,'\xa0\u202f]\d{3})+|(?:\.\d{3}){2,}))(?:[.,]00?)?", re.ASCII
)
# With neither a plus nor a point, as in 12e45, it is more likely hexadecimal.
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](\d{1,30}))?([eE]\+|(?<=[.,\d]{2})E)(\d\d?)", re.ASCII)


def key(text: str) -> str:
    """One spelling for 100000, 100000.0, 100,000 and 1e+05. Any other text is its own key."""
    if not _MARKS.search(text):
        return text
    if number := _THOUSANDS.fullmatch(text):
        return _MARKS.sub("", number[1])
    if number := _ZERO_DECIMALS.fullmatch(text):
        return "0" if number[1] == "-0" else number[1]
    if _SCIENTIFIC.fullmatch(text) and not lacks_digits(text):
        value = Decimal(text.replace(",", "."))
        return str(int(value)) if value == int(value) else text
    return text


def keys(texts: list[str | None]) -> list[str | None]:
    joined = "".join(filter(None, texts))
    if not any(mark in joined for mark in _MARK_LIST):
        return texts
    return [text and key(text) for text in texts]


def lacks_digits(text: str) -> bool:
    """Whether this is a rounded number, such as a spreadsheet's 1.23457E+11 for 123456789012.

    R and Java also write 1e+05 and 1.2E7, but only where that is exact.
    """
    if not (number := _SCIENTIFIC.fullmatch(text)):
        return False
    decimals, mark, exponent = number[1] or "", number[2], int(number[3])
    if abs(float(text.replace(",", "."))) >= _EXACT:
        return True
    if len(decimals) >= exponent or mark == "E":
        return False
    if mark == "e+":
        return len(decimals) >= 5
    # A spreadsheet shortens any number of twelve digits, and others on request.
    return exponent >= 11 or (not decimals.endswith("0") and bool(decimals))
