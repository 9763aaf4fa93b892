"""Rounding numbers for people, so that those which differ still read differently."""

from collections.abc import Iterable
from itertools import pairwise

_USUAL_DIGITS = 4


def told_apart(values: Iterable[float]) -> dict[float, str]:
    """Each number as text, with four significant digits or as many more as set it apart from the
    others, and from 1."""
    digits = dict.fromkeys(sorted({*values, 1.0}), _USUAL_DIGITS)
    while True:
        texts = {value: _rounded(value, count) for value, count in digits.items()}
        blurred = {
            value
            for low, high in pairwise(texts)
            if float(texts[low]) >= float(texts[high])
            for value in (low, high)
        }
        if not blurred:
            return texts
        for value in blurred:
            digits[value] += 1


def _rounded(value: float, digits: int) -> str:
    """The digits before the point are all kept."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:z.{digits}g}"
