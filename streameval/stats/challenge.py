"""A challenger against its champion: on the same events, or each on its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import log, sqrt
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from streameval.errors import printable, quoted
from streameval.results import Challenge, Look, Range, Result, Segment, SegmentGap, Swap, Verdict
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Ints, Labels
from streameval.sketch.groups import totals
from streameval.sketch.summary import Summary
from streameval.stats.exact_auc import Difference, LabelledScores, paired, unpaired
from streameval.stats.measuring import measure
from streameval.stats.metric_inputs import MetricInputs, whole_if_so
from streameval.stats.scoring import Scoring

_BESIDE = ("roc_auc", "ks", "precision", "recall")
BINS = 4096  # of the curves and the KS that stand beside a verdict
_LOOKS = 40

LEVEL = 0.05
_TIGHTEST = 2000  # the size at which it is narrowest for its standard error: about three of them
_MOST_GROWTH = 1000


@dataclass(frozen=True, eq=False)
class Arm:
    """A model's labelled events, oldest first. `segments` has the rows of each.

    For a swap set, `unlabelled` has the scores and the weights of its other predictions.
    """

    name: str
    scoring: Scoring
    scores: Floats
    labels: Labels
    weights: Floats
    segments: Mapping[Segment, Ints] = field(default_factory=dict)
    unlabelled: tuple[Floats, Floats] = (np.zeros(0), np.zeros(0))

    @cached_property
    def events(self) -> LabelledScores:
        scores = self.scores if self.scoring.higher_is_positive else -self.scores
        return LabelledScores(scores, self.labels, self.weights)

    @cached_property
    def exact(self) -> MetricInputs:
        """What its metrics are computed from, with no binning."""
        summary = Summary.of(Scoring().spec(), self.events.scores, self.labels, self.weights)
        return MetricInputs(summary, Scoring())

    @cached_property
    def result(self) -> Result:
        """Its result from a histogram, but with the exact AUC."""
        weights = None if (self.weights == 1).all() else self.weights
        summary = Summary.of(self.scoring.spec(BINS), self.scores, self.labels, weights)
        result = measure(MetricInputs(summary, self.scoring), with_curves=True)
        if self.events.fewest:
            result.metrics["roc_auc"] = self.events.auc
        return replace(result, model=self.name)

    @property
    def looks_reversed(self) -> bool:
        return any(hint.code == "reversed" for hint in self.result.hints)


@dataclass(frozen=True)
class Contest:
    """Judges a model against its champion by the difference of their AUCs.

    A monitor looks at the verdict again and again, so its interval is a confidence sequence. A
    file is looked at once, and `judged_together` then says how many challengers share that look.
    """

    model: Arm
    champion: Arm
    is_paired: bool
    tolerance: float
    judged_together: int | None = None

    def challenge(self) -> Challenge:
        model, champion = self.model, self.champion
        events = len(model.scores) if self.is_paired else len(model.scores) + len(champion.scores)
        found = Challenge(
            model=model.name,
            champion=champion.name,
            paired=self.is_paired,
            events=events,
            tolerance=self.tolerance,
            metrics={name: model.result.metrics[name] for name in _BESIDE},
            champion_metrics={name: champion.result.metrics[name] for name in _BESIDE},
            results=[champion.result, model.result],
            swaps=self._swaps(),
        )
        fewest, least = min(model.events.fewest, champion.events.fewest), self._least
        if fewest < least:
            needed = _rounded(events * (least / fewest - 1)) if fewest else None
            message = f"There is no verdict until each has {least} positives and {least} negatives."
            return replace(found, needed=needed, message=message)
        difference = self._difference(model.events, champion.events)
        interval = self._interval(difference, LEVEL)
        is_sequential = not self.judged_together
        is_doubtful = champion.looks_reversed or (model.looks_reversed and not is_sequential)
        outcome: Verdict = "undecided" if is_doubtful else verdict(interval, self.tolerance)
        is_waiting = outcome == "undecided" and is_sequential and not is_doubtful
        factor = _growth_to_decide(difference, self.tolerance) if is_waiting else None
        found = replace(
            found,
            difference=difference.value,
            standard_error=difference.error,
            interval=interval,
            verdict=outcome,
            needed=_rounded(events * (factor - 1)) if factor else None,
            worse_segments=[*self._worse_segments()],
            trend=[*self._trend(difference, events)] if is_sequential else [],
        )
        return replace(found, message=" ".join(self._sentences(found, difference, is_waiting)))

    @property
    def _least(self) -> int:
        return max(self.model.scoring.min_per_class, 2)

    def _difference(self, model: LabelledScores, champion: LabelledScores) -> Difference:
        return (paired if self.is_paired else unpaired)(model, champion)

    def _interval(self, difference: Difference, level: float) -> Range:
        if not self.judged_together:
            return sequence(difference, level)
        return difference.within(NormalDist().inv_cdf(1 - level / self.judged_together / 2))

    def _worse_segments(self) -> Iterator[SegmentGap]:
        shared = sorted(self.model.segments.keys() & self.champion.segments.keys())
        for segment in shared:
            model, champion = (
                arm.events.take(arm.segments[segment]) for arm in (self.model, self.champion)
            )
            if min(model.fewest, champion.fewest) >= self._least:
                difference = self._difference(model, champion)
                interval = self._interval(difference, LEVEL / len(shared))
                if verdict(interval, self.tolerance) == "worse":
                    yield SegmentGap(segment, difference.value, interval)

    def _swaps(self) -> list[Swap]:
        """The events by which of the two flags them."""
        arms = self.model, self.champion
        if not (self.is_paired and all(arm.result.confusion for arm in arms)):
            return []
        by_model, by_champion = (
            arm.scoring.spec().flags(np.append(arm.scores, arm.unlabelled[0])) for arm in arms
        )
        _, others = self.champion.unlabelled
        labels = np.append(self.model.labels, np.full(len(others), UNLABELLED))
        cells = np.ravel_multi_index((by_model, by_champion, labels), (2, 2, 3))
        sums = totals(cells, np.append(self.model.weights, others), 12).reshape(4, 3)[::-1]
        names = ("both", "challenger", "champion", "neither")
        return [
            Swap(name, *map(whole_if_so, (positives, negatives, unlabelled)))
            for name, (negatives, positives, unlabelled) in zip(names, sums.tolist(), strict=True)
        ]

    def _trend(self, last: Difference, events: int) -> Iterator[Look]:
        """The interval on the first so many events, to first order in their placements."""
        model, champion = self.model.events, self.champion.events
        sides = [(model, model.placements), (champion, -champion.placements)]
        if self.is_paired:
            sides = [(model, sides[0][1] + sides[1][1])]
        shares = np.geomspace(self._least / min(model.fewest, champion.fewest), 1, _LOOKS)
        drifts = sum(_running_drift(side, values, shares) for side, values in sides)
        for share, drift in zip(shares.tolist(), np.asarray(drifts).tolist(), strict=True):
            then = Difference(last.value + drift, last.error / share**0.5, last.size * share)
            yield Look(round(share * events), then.value, sequence(then))

    def _sentences(
        self, found: Challenge, difference: Difference, is_waiting: bool
    ) -> Iterator[str]:
        model, champion = printable(found.model), printable(found.champion)
        tolerance, together = self.tolerance, self.judged_together
        yield {
            "better": f"{model} is better than {champion}.",
            "no_worse": f"{model} is no worse than {champion}, to within {tolerance:g}.",
            "worse": f"{model} is worse than {champion}, by more than {tolerance:g}.",
            "undecided": f"{model} against {champion} is undecided.",
        }[found.verdict]
        low, high = found.interval or (0, 0)
        yield (
            f"Its ROC AUC differs by {found.difference:+z.4f} (95% interval {low:+z.4f} to "
            f"{high:+z.4f}), on {found.events:,} labelled events "
            + ("that both scored." if found.paired else "that were split between them.")
        )
        wider = "That interval is wider than the paired test's, to allow for"
        if together and found.interval == difference.within(0):  # it has its least width
            yield f"{wider} rare failures, which so few events may not have shown yet."
        elif together and together > 1:
            yield f"{wider} a verdict on {together} challengers at once."
        for arm in (self.champion, self.model):
            if arm.looks_reversed:
                yield f"The scores of {printable(arm.name)} look reversed: check their direction."
        if found.needed:
            yield f"If that holds, about {found.needed:,} more are needed."
        elif is_waiting:
            yield "That is so near the tolerance that more events may never decide it."
        for gap in found.worse_segments[:3]:
            where = f"{printable(gap.segment.field)} is {quoted(gap.segment.value)}"
            yield f"It is clearly worse where {where} ({gap.difference:+.3f})."


def _running_drift(events: LabelledScores, values: Floats, shares: Floats) -> Floats:
    """How far the mean of the values was from its last, on each first share of each class."""
    drift, centred = np.zeros(len(shares)), events.weights * (values - events.mean(values))
    for in_class in (events.labels == POSITIVE, events.labels != POSITIVE):
        count = np.count_nonzero(in_class)
        ends = np.ceil(shares * count).astype(np.int64).clip(1, count) - 1
        drift += centred[in_class].cumsum()[ends] / events.weights[in_class].cumsum()[ends]
    return drift


def _rounded(events: float) -> int:
    return max(int(float(f"{events:.2g}")), 1)


def sequence(difference: Difference, level: float = LEVEL) -> Range:
    """An interval that holds however often it is looked at: the asymptotic confidence sequence of
    Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024).

    It is about three times as wide as an ordinary one at 50 events of the rarer class, and about
    1.6 times from 500 on.
    """
    scaled = 8.2 * difference.size / _TIGHTEST
    return difference.within(sqrt(2 * (1 + 1 / scaled) * log(sqrt(scaled + 1) / level)))


def verdict(interval: Range, tolerance: float) -> Verdict:
    low, high = interval
    if low > -tolerance:
        return "better" if low > 0 else "no_worse"
    return "worse" if high < -tolerance else "undecided"


def _growth_to_decide(difference: Difference, tolerance: float) -> float | None:
    """How many times the events it would take to decide, if the difference stayed as it is."""
    value, error, size = difference
    factor = 1.0
    while (factor := factor * 1.05) < _MOST_GROWTH:
        later = Difference(value, error / sqrt(factor), size * factor)
        if verdict(sequence(later), tolerance) != "undecided":
            return factor
    return None
