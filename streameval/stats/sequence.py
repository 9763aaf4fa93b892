"""An interval that holds however often it is looked at, and the verdict that follows from it.

It is the asymptotic confidence sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024).
"""

from math import log, sqrt

from streameval.results import Range, Verdict
from streameval.stats.placements import Difference

LEVEL = 0.05
_TIGHTEST = 2000  # the size at which it is narrowest for its standard error: about three of them
_MOST_GROWTH = 1000


def multiple(size: float, level: float = LEVEL) -> float:
    """The half-width in standard errors."""
    scaled = 8.2 * size / _TIGHTEST
    return sqrt(2 * (1 + 1 / scaled) * log(sqrt(scaled + 1) / level))


def sequence(difference: Difference, level: float = LEVEL) -> Range:
    return difference.within(multiple(difference.size, level))


def verdict(interval: Range, tolerance: float) -> Verdict:
    low, high = interval
    if low > -tolerance:
        return "better" if low > 0 else "no_worse"
    return "worse" if high < -tolerance else "undecided"


def growth(difference: Difference, tolerance: float) -> float | None:
    """How many times the events it would take to decide, if the difference stayed as it is."""
    value, error, size = difference
    factor = 1.0
    while (factor := factor * 1.05) < _MOST_GROWTH:
        later = Difference(value, error / sqrt(factor), size * factor)
        if verdict(sequence(later), tolerance) != "undecided":
            return factor
    return None
