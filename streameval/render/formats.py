"""Numbers, times and links as people read them, alike in the terminal and on the page."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from urllib.parse import urlencode

from streameval.stats.sameness import told_apart

NA = "n/a"
ABOUT = "≈"  # before a figure whose digits may differ from the exact ones
_MOST_PLACES = 8


def decimal(value: float | None, places: int = 4) -> str:
    """Small values keep two significant digits, so that they are not taken for zero."""
    if value is None:
        return NA
    return f"{value:#.2g}" if 1e-12 < abs(value) < 10 ** (1 - places) else f"{value:z.{places}f}"


def percent(share: float | None) -> str:
    """Only all is 100%, as only none is 0%."""
    if share is None:
        return NA
    places = 2 if 0 < share < 0.01 else places_apart(100 * share, 100, 1)
    return decimal(100 * share, places) + "%"


def places_apart(first: float, second: float, least: int) -> int:
    """The fewest decimal places, from `least` on, at which two numbers read differently."""
    choices = range(least, _MOST_PLACES + 1)
    return next(
        (places for places in choices if round(first, places) != round(second, places)), least
    )


def amount(weight: float) -> str:
    if weight == int(weight):
        return f"{weight:,.0f}"
    return f"{weight:.3g}" if weight < 1 else f"{weight:,.2f}"


def rate(per_second: float | None) -> str:
    if per_second is None:
        return NA
    return f"{per_second:,.0f}/s" if per_second >= 10 else f"{60 * per_second:.0f}/min"


def score(value: float) -> str:
    """A score or a limit on its own. For a list of them, see `told_apart`."""
    return told_apart([value])[value]


def p_value(p: float | None) -> str:
    return NA if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def cutoff(score: float | None) -> str:
    """In full: a rounded cut-off would not give the counts that stand beside it."""
    return NA if score is None else repr(float(score)).removesuffix(".0")


def span(ends: tuple[float, float] | None, places: int = 3) -> str:
    if not ends:
        return ""
    places = places_apart(*ends, places)
    return f"{ends[0]:z.{places}f} to {ends[1]:z.{places}f}"


def listed(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return separator.join([*names[:most], *more])


def moment(time: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def age(time: datetime, now: datetime) -> str:
    seconds = max((now - time).total_seconds(), 0)
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def between(start: datetime | None, end: datetime | None, zone: tzinfo) -> str:
    return " to ".join(dict.fromkeys(moment(time, zone) for time in (start, end) if time))


def link(**values: str | None) -> str:
    """The query that leads to a view of the page."""
    return "?" + urlencode({key: value for key, value in values.items() if value})
