"""Whether a field's later numbers are its earlier ones in other units."""

from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import Floats

_MIDDLE = (0.1, 0.25, 0.5, 0.75, 0.9)  # quantiles that a few odd values leave alone
_STEP, _FURTHEST = 0.02, 14  # in natural logarithms, so up to a factor of a million


class PartialFactor(NamedTuple):
    factor: float
    share: float


def factor_of(old: Floats, new: Floats) -> float | None:
    """By which all values are multiplied, if that is by far more than any population moves."""
    old, new = (np.abs(numbers[numbers != 0]) for numbers in (old, new))
    if min(len(old), len(new)) < 20:
        return None
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        quartiles = [np.log(np.quantile(numbers, _MIDDLE)) for numbers in (old, new)]
        logs = quartiles[1] - quartiles[0]
        middle = float(np.median(logs))
        if abs(middle) > np.log(8):  # some of the earlier events may have had the fault too
            logs = logs[1:-1]
        if np.ptp(logs) >= max(0.3, abs(middle) / 3) or abs(middle) <= 0.6:
            return None
        # An offset makes all values larger too, but leaves their spread as it was.
        old_spread, new_spread = (np.ptp(np.exp(values[1:-1])) for values in quartiles)
        if old_spread and abs(np.log(new_spread / old_spread)) < abs(middle) / 3:
            return None
        return float(np.exp(middle))


def offset_of(old: Floats, new: Floats) -> float | None:
    """What has been added to all values, if their spread is as it was."""
    if min(len(old), len(new)) < 20:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.quantile(new, _MIDDLE) - np.quantile(old, _MIDDLE)
        middle = float(np.median(steps))
        return middle if np.ptp(steps) < abs(middle) / 4 and np.ptp(new) else None


def partial_factor(old: Floats, new: Floats) -> PartialFactor | None:
    """By which some of the values are multiplied, as when one sender has changed its units.

    On a logarithmic scale, the later distribution is then a blend of the earlier one and a shifted
    copy of it. That must fit far better than no change, and than a shift of all values.
    """
    old, new = (np.log(np.abs(numbers[numbers != 0])) for numbers in (old, new))
    if min(len(old), len(new)) < 50:
        return None
    low, high = np.quantile(old, [0.001, 0.999])
    if high - low > 2 * _FURTHEST:
        return None
    edges = np.arange(low - _FURTHEST, high + _FURTHEST, _STEP) - _STEP / 3
    was, now = (np.sort(logs).searchsorted(edges) / len(logs) for logs in (old, new))
    if np.abs(move := now - was).max() < 3 * np.sqrt(1 / len(old) + 1 / len(new)):
        return None
    reach = round(_FURTHEST / _STEP)
    padded, shifts = np.pad(was, reach, "edge"), np.arange(reach, -reach - 1, -1) * _STEP
    # For each shift of all values: its move times the one that is seen, and times itself.
    along = np.correlate(padded, move) - was @ move
    sizes = np.correlate(padded**2, np.ones_like(was)) - 2 * np.correlate(padded, was) + was @ was
    shares = (along / sizes.clip(1e-6)).clip(0, 1)
    misfits = move @ move - 2 * shares * along + shares**2 * sizes
    best, of_all = int(misfits.argmin()), (move @ move - 2 * along + sizes).min()
    factor, share = float(np.exp(shifts[best])), float(shares[best])
    # The copy must keep its shape, but for chance and for the rounding of the shift to a step.
    tolerance = (0.1 * share**2 + 6 / len(old) + 6 / len(new)) * (was @ (1 - was))
    tolerance += share**2 * (np.diff(was) ** 2).sum()
    if 1 / 5 < factor < 5 or share > 0.9 or misfits[best] > min(of_all / 20, tolerance):
        return None
    return PartialFactor(factor, share)
