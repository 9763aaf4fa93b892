"""A reference: the baselines of a model and its segments on data that is trusted."""

from collections.abc import Mapping

import msgspec

from streameval.errors import StreamevalError
from streameval.report import Segment
from streameval.stats.baseline import Baseline, calibration, deciles
from streameval.stats.evidence import Evidence
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.summary import Summary


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    higher_is_positive: bool
    threshold: float | None
    beta: float
    overall: Baseline
    segments: dict[str, dict[str, Baseline]]

    @classmethod
    def of(cls, summaries: Mapping[Segment | None, Summary], scoring: Scoring) -> "Reference":
        if None not in summaries:
            raise StreamevalError("there are no events to make a reference from")
        segments: dict[str, dict[str, Baseline]] = {}
        for segment in sorted(each for each in summaries if each):
            baseline = _baseline(summaries[segment], scoring)
            segments.setdefault(segment.field, {})[segment.value] = baseline
        reference = cls(
            higher_is_positive=scoring.higher_is_positive,
            threshold=scoring.threshold,
            beta=scoring.beta,
            overall=_baseline(summaries[None], scoring),
            segments=segments,
        )
        if problem := reference.misfit(scoring):
            raise StreamevalError(problem)
        return reference

    def baseline(self, segment: Segment | None) -> Baseline | None:
        if segment is None:
            return self.overall
        return self.segments.get(segment.field, {}).get(segment.value)

    def misfit(self, scoring: Scoring) -> str | None:
        """Why this cannot be the reference of a model read in that way."""
        if self.higher_is_positive != scoring.higher_is_positive:
            return (
                f"in the reference {'higher' if self.higher_is_positive else 'lower'} scores are "
                "positive, unlike the model's: save it again with the same score direction"
            )
        fewest, name = min(
            (self.overall.positives, "positives"), (self.overall.negatives, "negatives")
        )
        if fewest < scoring.min_per_class:
            return (
                f"the reference has {fewest} {name}, and min_per_class is "
                f"{scoring.min_per_class}: make it from more labelled events"
            )
        return None

    def same_threshold(self, scoring: Scoring) -> bool:
        own = Scoring(threshold=self.threshold, higher_is_positive=self.higher_is_positive)
        return own.grid(0) == scoring.grid(0) and self.beta == scoring.beta


def _baseline(summary: Summary, scoring: Scoring) -> Baseline:
    result = measure(Evidence(summary, scoring))
    enough = min(result.positives, result.negatives) >= scoring.min_per_class
    edges, shares = deciles(summary.histogram)
    knots, rates = (
        calibration(summary.histogram, scoring.higher_is_positive) if enough else ([], [])
    )
    return Baseline(
        positives=result.positives,
        negatives=result.negatives,
        unlabelled=result.unlabelled,
        metrics={k: v for k, v in result.metrics.items() if enough and v is not None},
        edges=edges,
        shares=shares,
        knots=knots,
        rates=rates,
    )
