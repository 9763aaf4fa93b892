"""How many rows have come lately, and how many of them were bad, in steps of a few minutes."""

from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

STEP = 300  # seconds, as are all the times here

_STEPS, _OLD = 14, 7
_STRETCH = 600
_FEWEST, _PLENTY = 50, 1000


class Step(Struct, frozen=True, array_like=True, gc=False):
    first: int
    last: int
    rows: int
    bad: int


RollingCounts = tuple[Step, ...]


def added(steps: RollingCounts, time: int, rows: int, bad: int = 0) -> RollingCounts:
    """A slow feed's older steps are merged and not dropped, so that there is enough to judge by."""
    if not steps or time < steps[-1].first - STEP:  # a clock that went back starts afresh
        return (Step(time, time, rows, bad),)
    first, last, had_rows, had_bad = astuple(steps[-1])
    if time // STEP <= first // STEP:
        return (
            *steps[:-1],
            Step(min(first, time), max(last, time), had_rows + rows, had_bad + bad),
        )
    new = Step(time, time, rows, bad)
    if len(steps) < _STEPS or total(steps[1:_OLD]).rows >= _enough(steps):
        return (*steps[1 - _STEPS :], new)
    at = min(range(_OLD - 1), key=lambda index: steps[index].rows + steps[index + 1].rows)
    return (*steps[:at], total(steps[at : at + 2]), *steps[at + 2 :], new)


def amended(steps: RollingCounts, time: int, bad: int) -> RollingCounts:
    """Some rows that came at this time have turned out bad or, if negative, good."""
    at = bisect_right(steps, time, key=lambda step: step.first) - 1
    if at < 0 or time > steps[at].last:
        return steps
    return (*steps[:at], replace(steps[at], bad=steps[at].bad + bad), *steps[at + 1 :])


def total(steps: Sequence[Step]) -> Step:
    firsts, lasts, rows, bad = zip(*map(astuple, steps or [Step(0, 0, 0, 0)]), strict=True)
    return Step(min(firsts), max(lasts), sum(rows), sum(bad))


def _enough(steps: Sequence[Step]) -> int:
    """Rows to judge by: so many that a trickle does not outvote the batch beside it."""
    return min(max([_FEWEST, *(step.rows // 10 for step in steps)]), _PLENTY)


def latest(steps: Sequence[Step]) -> Step:
    """The last ten minutes in which any came, and as much more as makes enough."""
    rows = _enough(steps)
    chosen: list[Step] = []
    for step in sorted(steps, key=lambda step: step.last, reverse=True):
        if chosen and total(chosen).rows >= rows and step.last < chosen[0].last - _STRETCH:
            break
        chosen.append(step)
    return total(chosen)
