"""A gate for a rollout that needs no labels: does a model flag and score like its champion?"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from streameval.results import EarlyGate, GateVerdict
from streameval.sketch.arrays import Floats, Mask
from streameval.sketch.groups import shares
from streameval.stats.features import psi_parts, quantiles
from streameval.stats.scoring import Scoring

FLAG_FACTOR, MOST_PSI = 1.25, 0.25
_Z = 3.3  # standard errors, since the gate is looked at again and again
_CHANCE_PSI = 27.9  # chi-squared with nine degrees stays below this 999 times in 1,000
_SAMPLE = 100_000  # of the champion's scores, for their deciles


class Traffic(NamedTuple):
    """A model's predictions, labelled or not. Nothing is `flagged` unless something says how."""

    scoring: Scoring
    scores: Floats
    weights: Floats
    flagged: Mask | None

    @property
    def size(self) -> float:
        """The effective number of predictions."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    @property
    def risks(self) -> Floats:
        """The scores as chances if points say how, and in any case rising with the risk."""
        if self.scoring.points:
            return self.scoring.points.probabilities(self.scores)
        return self.scores if self.scoring.higher_is_positive else -self.scores


def early_gate(model: Traffic, champion: Traffic) -> EarlyGate:
    if not (len(model.scores) and len(champion.scores)):
        return EarlyGate(verdict="undecided", message="The early gate has no predictions of both.")
    rates, psi = _flag_rates(model, champion), _drift(model, champion)
    verdicts, figures = list[GateVerdict](), []
    if rates:
        verdicts.append(_on_flags(rates, (model.size, champion.size)))
        figures.append(f"it flags {rates[0]:.2%} against {rates[1]:.2%}")
    if psi is not None:
        by_chance = sqrt(_CHANCE_PSI * (1 / model.size + 1 / champion.size))
        verdicts.append(_within(sqrt(psi), by_chance, sqrt(MOST_PSI)))
        figures.append(f"the PSI between their scores is {psi:.3f}")
    verdict: GateVerdict = "pass" if {*verdicts} == {"pass"} else "undecided"
    if "fail" in verdicts:
        verdict = "fail"
    outcome = {"pass": "passes", "fail": "fails", "undecided": "is undecided"}[verdict]
    reason = ", and ".join(figures) or "their scores are on different scales, so set thresholds"
    return EarlyGate(
        verdict=verdict,
        message=f"The early gate {outcome}: {reason}.",
        flag_rate=rates[0] if rates else None,
        champion_flag_rate=rates[1] if rates else None,
        psi=psi,
    )


def _flag_rates(model: Traffic, champion: Traffic) -> tuple[float, float] | None:
    if model.flagged is None or champion.flagged is None:
        return None
    return (
        float(np.average(model.flagged, weights=model.weights)),
        float(np.average(champion.flagged, weights=champion.weights)),
    )


def _on_flags(rates: tuple[float, float], sizes: tuple[float, float]) -> GateVerdict:
    """By the logarithm of the ratio of the rates, with half a flag more on each side."""
    flags = [rate * size + 0.5 for rate, size in zip(rates, sizes, strict=True)]
    variance = sum(1 / count - 1 / (size + 1) for count, size in zip(flags, sizes, strict=True))
    log_ratio = log(flags[0] / (sizes[0] + 1)) - log(flags[1] / (sizes[1] + 1))
    return _within(abs(log_ratio), _Z * sqrt(variance), log(FLAG_FACTOR))


def _within(size: float, doubt: float, limit: float) -> GateVerdict:
    if size - doubt > limit:
        return "fail"
    return "pass" if size + doubt < limit else "undecided"


def _drift(model: Traffic, champion: Traffic) -> float | None:
    """PSI over the champion's deciles, unless the settings say that the scales differ."""
    scales = {
        (bool(side.scoring.points), side.scoring.higher_is_positive) for side in (model, champion)
    }
    are_chances = all(
        side.scoring.points or side.scoring.higher_is_positive for side in (model, champion)
    )
    if len(scales) > 1 and not are_chances:
        return None
    sample = slice(None, None, len(champion.scores) // _SAMPLE + 1)
    edges = quantiles(champion.risks[sample], champion.weights[sample], np.arange(1, 10) / 10)
    before, after = (
        shares(edges.searchsorted(side.risks), side.weights, len(edges) + 1)
        for side in (champion, model)
    )
    return float(psi_parts(before, after, (champion.size, model.size)).sum())
