"""Which predictions the metrics that use labels are of, where some were blocked."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from streameval.results import Hint, Holdout
from streameval.sketch.arrays import UNLABELLED, Floats, Labels, Mask

SAME_POPULATION = (
    "No holdout stands for the blocked events, so each side is cut to the share of its least risky "
    "predictions that both let through."
)
_CLEARLY = 2.25  # 4.5 standard errors of the root of a Poisson count
_MOST_LABELS = 0.8  # of those due, with which a holdout is still a fair sample


def holdout_fault(holdout: Holdout) -> Hint | None:
    """Why a holdout cannot stand for the blocked predictions, if it cannot."""
    due = holdout.events * holdout.withheld / holdout.stands_for if holdout.events else 0
    if abs(sqrt(holdout.events) - sqrt(due)) >= _CLEARLY:
        return Hint(
            "holdout_rate",
            f"The holdout has {holdout.events:,.0f} events, where holdout_rate would give about "
            f"{due:,.0f}, so it cannot stand for the blocked ones. Mend the rate, or give the "
            "version in which it changed.",
        )
    are_fewer = sqrt(holdout.labels_due) - sqrt(holdout.labelled) >= _CLEARLY
    if are_fewer and holdout.labelled < _MOST_LABELS * holdout.labels_due:
        return Hint(
            "holdout_unlabelled",
            f"Only {holdout.labelled:,.0f} of the holdout's {holdout.events:,.0f} events have a "
            "label, far fewer than other events, so it cannot stand for the blocked ones. Send "
            "their labels too.",
        )
    return None


class Decided(NamedTuple):
    """Some predictions. Each `stands_for` so many: none if it was blocked, and more than one if it
    is a holdout. Higher `risks` are likelier positives."""

    risks: Floats
    labels: Labels
    stands_for: Floats

    @property
    def is_withheld(self) -> Mask:
        withheld: Mask = self.stands_for != 1
        return withheld

    @property
    def covers_blocked(self) -> bool:
        """Whether none was blocked, or a holdout stands for those."""
        is_holdout, withheld = self.stands_for > 1, int(self.is_withheld.sum())
        if not (events := int(is_holdout.sum())):
            return not withheld
        is_labelled = self.labels != UNLABELLED
        holdout = Holdout(
            events,
            withheld,
            float(self.stands_for[is_holdout].sum(dtype=np.float64)),
            int(is_labelled[is_holdout].sum()),
            events * float(is_labelled[self.stands_for > 0].mean()),
        )
        return not holdout_fault(holdout)

    def least_risky(self, share: float) -> Mask:
        """Of those that were let through by right, up to this share of all."""
        passed = np.flatnonzero(~self.is_withheld)
        order = passed[self.risks[passed].argsort(kind="stable")]
        is_chosen = np.zeros(len(self.risks), np.bool_)
        is_chosen[order[: round(share * len(self.risks))]] = True
        return is_chosen


def comparable(sides: Sequence[Decided]) -> list[Mask]:
    """The predictions of each side that can be set against the other's.

    AUC is lower in a narrower range of scores. So unless holdouts make up for what was blocked,
    the tightest cut-off is applied to all.
    """
    if all(side.covers_blocked for side in sides):
        return [side.stands_for > 0 for side in sides]
    share = min(1 - float(side.is_withheld.mean()) for side in sides if len(side.risks))
    return [side.least_risky(share) for side in sides]
