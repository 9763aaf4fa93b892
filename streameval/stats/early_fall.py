"""Whether young predictions fare worse than older ones did at the same age.

A *look* takes the predictions of some length of time, with the labels that were known at its end.
Today's look is set against earlier ones of that length. Each ends just after labels came, so it
does not matter whether those come singly or in files. Several lengths are tried, as a short one
shows a sharp fall soonest, and a long one a slight fall.

Labels that begin to come sooner than they used to look like a higher rate, and a delay of only the
obvious cases looks like a lower AUC. A fall that lasts becomes the usual and is no longer told, but
by then the mature results show it.
"""

from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np

from streameval.sketch.arrays import POSITIVE, Floats, Ints
from streameval.sketch.groups import groups, totals
from streameval.stats.ageing import MOST_UNDATED, Aged
from streameval.stats.population import Decided

_DAY = 86400 * 10**6
WINDOWS_READ = 6  # outcome windows of predictions, which is as far back as any look goes
_LENGTHS = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 5 / 8, 1)  # of the looks, in outcome windows
_AGES = 8  # parts of a look, within which predictions count as equally old
_MIDDLES = (np.arange(_AGES) + 0.5) / _AGES
_FEWEST_LOOKS, _MOST_LOOKS = 2, 24  # earlier ones
_FEWEST_POSITIVES = 10  # that a look must have, and be expected to have
_FALSE_ALARMS = 0.005  # a year
_OVERLAP = 6  # in simulations, so many times fewer than if each length raised its own
_SLIGHT_RISE, _SLIGHT_DROP = 1.1, 0.015  # of the positive rate and of AUC, which are no fall
_STEPS = 64  # in an outcome window, or more if that makes each a day
_BETWEEN_FILES = 35  # steps, at most
_SMALLEST_BLOCK = 500  # predictions, among which each positive is ranked


class Fall(NamedTuple):
    """The predictions from `since` to `until`, against what the `earlier` looks lead one to expect.

    Each of those is given by the time at which it ends, newest first.
    """

    since: int
    until: int
    earlier: list[int]
    positives: int
    rate: float
    usual_rate: float
    roc_auc: float
    usual_roc_auc: float
    has_risen: bool
    has_fallen: bool


class _Sums(NamedTuple):
    """For each look and each age in it: the weight of its predictions, and sums over its positives.

    A positive's `miss` is the share of all predictions that outrank it, and its `probit` is the
    same on the normal scale, where a test of the mean has the most power.
    """

    predictions: Floats
    positives: Floats
    weight: Floats
    squared_weight: Floats
    miss: Floats
    probit: Floats
    squared_probit: Floats

    def of(self, looks: Ints | slice) -> "_Sums":
        return _Sums._make(sums[looks] for sums in self)


class EarlyLooks:
    """Predictions in the order of their times, of which all are held from the time `start`.

    `versions` numbers the version of each, whose scores may be on a scale of their own.
    """

    def __init__(
        self, aged: Aged, outcome_window: int, start: int, versions: Ints | None = None
    ) -> None:
        from scipy.special import ndtri

        self._window, self._step = outcome_window, min(outcome_window // _STEPS, _DAY)
        order = aged.times.argsort(kind="stable")
        order = order[aged.times[order] >= start]
        self._times = aged.times[order]
        weights, misses = np.zeros(len(aged.times)), np.zeros(len(aged.times), np.float32)
        for rows in self._population(aged, order, versions):
            weights[rows] = aged.weights[rows]
            misses[rows] = _misses(aged.risks[rows], weights[rows])
        self._weight_before = before = np.zeros(len(order) + 1)
        np.take(weights, order, out=before[1:], mode="clip")  # in place, as these are many
        np.cumsum(before, out=before)
        spells = aged.spells
        places = np.flatnonzero((spells.labels == POSITIVE) & (weights[spells.rows] > 0))
        self._spells = spells.take(places[aged.times[spells.rows[places]].argsort(kind="stable")])
        rows = self._spells.rows
        self._made, self._weights, self._misses = aged.times[rows], weights[rows], misses[rows]
        self._probits = ndtri(self._misses.clip(1e-4, 1 - 1e-4))
        self._ends = _ends_of_looks(np.sort(self._spells.since), self._step)

    def fall(self, now: int, *, was_firing: bool = False) -> Fall | None:
        """The clearest one, if there is any. One that was firing stands on half the evidence."""
        clearest, found = 1.0, None
        needed = _errors_needed(self._window) / (2 if was_firing else 1)
        for share in _LENGTHS:
            steps = round(share * self._window / self._step)
            if self._step == _DAY and steps > 5:  # so that all looks hold the same weekdays
                steps = 7 * round(steps / 7)
            if len(ends := self._ends_up_to(now, steps)) <= _FEWEST_LOOKS:
                continue
            evidence, fall = self._judged(ends, steps * self._step, needed)
            if evidence > clearest:
                clearest, found = evidence, fall
        return found

    def _population(self, aged: Aged, order: Ints, versions: Ints | None) -> list[Ints]:
        """The predictions that can be compared, in blocks of neighbours in time."""
        if not len(order):
            return []
        steps = int(self._times[-1] - self._times[0]) // self._step
        blocks = np.array_split(order, max(min(steps // 2, len(order) // _SMALLEST_BLOCK), 1))
        if versions is not None:
            blocks = [rows[part] for rows in blocks for _, part in groups(versions[rows])]
        labels = np.zeros(len(aged.times), np.int8)
        if Decided(aged.risks, labels, aged.stands_for).covers_blocked:
            return [rows[aged.stands_for[rows] > 0] for rows in blocks]
        decided = [
            Decided(aged.risks[rows], labels[rows], aged.stands_for[rows]) for rows in blocks
        ]
        # The tightest cut-off, but for brief spells in which nearly all was blocked.
        share = 1 - float(np.quantile([block.is_withheld.mean() for block in decided], 0.9))
        return [rows[block.least_risky(share)] for rows, block in zip(blocks, decided, strict=True)]

    def _ends_up_to(self, now: int, steps: int) -> Ints:
        """The end of the latest look of this length, and those of the looks before it."""
        ends, length, limit = list[int](), steps * self._step, now
        while len(ends) <= _MOST_LOOKS and (place := self._ends.searchsorted(limit, "right")):
            end = int(self._ends[place - 1])
            if end - length < self._times[0] - self._step:
                break
            ends.append(end)
            limit = (end // self._step - steps + 1) * self._step - 1
        return np.array(ends, np.int64)

    def _sums(self, ends: Ints, length: int) -> tuple[_Sums, Ints]:
        """Those of the looks that end at these times, and how many positives each may lack."""
        edges = ends[:, None] - length * np.arange(_AGES + 1) // _AGES
        predictions = -np.diff(self._weight_before[self._times.searchsorted(edges, "right")])
        firsts, stops = self._made.searchsorted(edges[:, [-1, 0]].T, "right")
        places = np.concatenate([*map(np.arange, firsts, stops)])
        looks = np.arange(len(ends)).repeat(stops - firsts)
        spells, end = self._spells, ends[looks]
        is_later = spells.since[places] > end
        undated = np.bincount(looks[is_later & ~spells.dated[places]], minlength=len(ends))
        is_known = ~is_later & (end < spells.until[places])
        places, looks, end = places[is_known], looks[is_known], end[is_known]
        ages = np.minimum((end - self._made[places]) * _AGES // length, _AGES - 1)
        weights, probits, cells = self._weights[places], self._probits[places], looks * _AGES + ages
        factors = 1, weights, self._misses[places], probits, probits**2
        sums = (
            totals(cells, column, predictions.size).reshape(predictions.shape)
            for column in (None, *(weights * factor for factor in factors))
        )
        return _Sums(predictions, *sums), undated

    def _judged(self, ends: Ints, length: int, needed: float) -> tuple[float, Fall | None]:
        """The first look against the others: its evidence, in units of what is `needed`."""
        sums, undated = self._sums(ends, length)
        is_sound = undated <= MOST_UNDATED * sums.positives.sum(axis=1)
        is_sound &= sums.predictions.sum(axis=1) > 0
        if not is_sound[0] or is_sound[1:].sum() < _FEWEST_LOOKS:
            return 0, None
        earlier = _without_falls(sums, np.flatnonzero(is_sound)[1:])
        usual = _Usual(sums.of(earlier))
        young = sums.of(slice(1))
        young = _Sums._make(np.where(usual.has_age, column, 0) for column in young)
        seen = usual.beside(young)
        if min(young.positives.sum(), seen.expected[0] / usual.unit) < _FEWEST_POSITIVES:
            return 0, None
        rate_spread, rank_spread = usual.spreads()
        rise = float(seen.rise(_SLIGHT_RISE)[0]) / (needed * rate_spread)
        drop = float(seen.drop[0]) / (needed * rank_spread)
        if drop > 1:
            if_slower = usual.beside(young, usual.pace_of(young))
            drop = min(drop, float(if_slower.drop[0]) / (needed * rank_spread))
        if seen.roc_auc[0] > seen.usual_roc_auc[0] - _SLIGHT_DROP:
            drop = 0
        if max(rise, drop) <= 1:
            return 0, None
        ages = usual.ages_that_differ(young, by_rate=rise > drop)
        young = _Sums._make(np.where(np.arange(_AGES) < ages, column, 0) for column in young)
        seen, predictions = usual.beside(young), float(young.predictions.sum())
        fall = Fall(
            since=int(ends[0]) - length * ages // _AGES,
            until=int(ends[0]),
            earlier=ends[earlier].tolist(),
            positives=int(young.positives.sum()),
            rate=float(seen.weight[0]) / predictions,
            usual_rate=float(seen.expected[0]) / predictions,
            roc_auc=float(seen.roc_auc[0]),
            usual_roc_auc=float(seen.usual_roc_auc[0]),
            has_risen=rise > 1,
            has_fallen=drop > 1,
        )
        return max(rise, drop), fall


class _Beside(NamedTuple):
    """For each of some looks, what it has beside what is usual for its predictions' ages.

    `unit` is the weight of a positive, and `doubt` the factor by which the uncertainty of the usual
    adds to a variance. `drop` is by how many standard errors its positives are ranked lower.
    """

    weight: Floats
    expected: Floats
    unit: Floats
    doubt: Floats
    roc_auc: Floats
    usual_roc_auc: Floats
    drop: Floats

    def rise(self, slight: float = 1) -> Floats:
        """By how many standard errors it has more positives than so many times the usual."""
        roots = np.sqrt(self.weight) - np.sqrt(slight * self.expected)
        errors: Floats = 2 * roots / np.sqrt(self.unit * self.doubt)
        return errors


class _Usual:
    """What some looks together lead one to expect at each age."""

    def __init__(self, looks: _Sums) -> None:
        self._looks, by_age = looks, _Sums._make(sums.sum(axis=0) for sums in looks)
        self.has_age = by_age.predictions > 0
        self._weight = max(float(by_age.weight.sum()), 1e-300)
        self.unit = max(float(by_age.squared_weight.sum()) / self._weight, 1e-150)
        miss, probit, square = (float(sums.sum()) / self._weight for sums in by_age[-3:])
        self._variance = max(square - probit**2, 0.01)
        self._rates = by_age.weight / np.maximum(by_age.predictions, 1e-300)
        # An age with no positives takes the mean of all.
        self._misses = (by_age.miss + self.unit * miss) / (by_age.weight + self.unit)
        self._probits = (by_age.probit + self.unit * probit) / (by_age.weight + self.unit)

    def beside(self, looks: _Sums, pace: float = 1) -> _Beside:
        """With labels that come at this `pace`, as a share of the usual."""
        predictions, _, weight, squares, misses, probits, squared = (sums.sum(1) for sums in looks)
        usual_misses, usual_probits = (
            looks.weight @ np.interp(pace * _MIDDLES, _MIDDLES, by_age)
            for by_age in (self._misses, self._probits)
        )
        expected, held = looks.predictions @ self._rates, np.maximum(weight, self.unit)
        unit, doubt = np.maximum(squares / held, self.unit), 1 + expected / self._weight
        # Few positives that happen to be ranked alike must not pass for a small error.
        variance = np.maximum(squared / held - (probits / held) ** 2, self._variance)
        drop = (probits - usual_probits) / np.sqrt(variance * doubt * unit * held)
        rate, usual_rate = (np.minimum(part / predictions, 0.999) for part in (weight, expected))
        # Of all the predictions that outrank a positive, half of the positives are no mistake.
        roc_auc = 1 - (misses / held - rate / 2) / (1 - rate)
        usual_auc = 1 - (usual_misses / held - usual_rate / 2) / (1 - usual_rate)
        return _Beside(weight, expected, unit, doubt, roc_auc, usual_auc, drop)

    def pace_of(self, look: _Sums) -> float:
        """How much slower labels would have to come, for a look to have as few positives."""
        paces, ages = np.linspace(0, 1, 21), np.append(0, _MIDDLES)
        rates = np.interp(np.outer(paces, _MIDDLES), ages, np.append(0, self._rates))
        expected = np.maximum.accumulate(rates @ look.predictions[0])
        return float(np.interp(look.weight.sum(), expected, paces))

    def spreads(self) -> tuple[float, float]:
        """How much more than by chance these looks differ, in their rates and in their ranks."""
        seen, others = self.beside(self._looks), len(self._looks.weight) - 1
        by_chance = sqrt(2 / others)  # the standard error of a variance of 1
        rate, rank = (
            sqrt(max(float((errors**2 * seen.doubt).sum()) / others - by_chance, 1))
            for errors in (seen.rise(), seen.drop)
        )
        return rate, rank

    def ages_that_differ(self, look: _Sums, *, by_rate: bool) -> int:
        """How many of a look's ages, from the youngest, differ most clearly."""
        firsts = _Sums._make(np.tril(sums.repeat(_AGES, axis=0)) for sums in look)
        places = np.flatnonzero(firsts.weight.sum(axis=1) > 0)
        seen = self.beside(firsts.of(places))
        return int(places[np.argmax(seen.rise() if by_rate else seen.drop)]) + 1


def _without_falls(sums: _Sums, looks: Ints) -> Ints:
    """Those that are not far worse than most, so that a past fall does not hide the next."""
    seen, is_usual = _Usual(sums.of(looks)).beside(sums.of(looks)), np.ones(len(looks), np.bool_)
    if len(looks) <= _FEWEST_LOOKS + 1:
        return looks
    for errors in (seen.rise(), seen.drop):
        excess = errors - np.median(errors)
        is_usual &= excess < 4 * max(1.5 * float(np.median(np.abs(excess))), 1)
    return looks[is_usual] if is_usual.sum() > _FEWEST_LOOKS else looks


def _misses(risks: Floats, weights: Floats) -> Floats:
    """For each prediction, the share of the weight that outranks it. Ties count half."""
    _, levels = np.unique(-risks, return_inverse=True)
    by_level = np.bincount(levels, weights)
    above: Floats = by_level.cumsum() - by_level / 2
    return above[levels] / max(float(weights.sum()), 1e-300)


def _ends_of_looks(label_times: Ints, step: int) -> Ints:
    """The last time of a label in each step. Where files of labels come now and then beside a
    trickle, only the steps with a file count, since knowledge lags between them."""
    steps, firsts, counts = np.unique(label_times // step, return_index=True, return_counts=True)
    bounds = steps.searchsorted([steps - _BETWEEN_FILES, steps + _BETWEEN_FILES])
    before = np.append(0, counts.cumsum())
    spans = np.minimum(steps + _BETWEEN_FILES, steps[-1:] + 1)
    spans -= np.maximum(steps - _BETWEEN_FILES, steps[:1])
    is_file = counts > 4 * (before[bounds[1]] - before[bounds[0]]) / spans + 10
    files, lags = steps[is_file], np.zeros(len(steps), np.bool_)
    gaps = np.diff(files)
    recurs = (gaps > 2) & (gaps <= _BETWEEN_FILES)
    for file in np.union1d(files[:-1][recurs], files[1:][recurs]):
        lags |= (steps > file) & (steps <= file + _BETWEEN_FILES)
    ends: Ints = label_times[firsts + counts - 1][is_file | ~lags]
    return ends


def _errors_needed(outcome_window: int) -> float:
    """The standard errors that chance passes so seldom, though it is tried again and again.

    In a time T, a moving sum passes z about T / length * z * phi(z) times.
    """
    tries = sum(max(365 * _DAY / (share * outcome_window), 1) for share in _LENGTHS) / _OVERLAP
    errors = 4.0
    for _ in range(3):
        errors = sqrt(2 * log(errors / sqrt(2 * pi) * tries / _FALSE_ALARMS))
    return errors
