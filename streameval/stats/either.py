"""What is done alike with the summary of a binary model and that of a model with classes."""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

from msgspec.structs import replace

from streameval.results import Point, Result
from streameval.sketch.class_summary import ClassSummary
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary
from streameval.stats import trend
from streameval.stats.baseline import Baseline
from streameval.stats.cutoffs import Goals, choose_cutoffs
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.multiclass.result import class_inputs, class_point, measure_classes
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring

AnySummary = Summary | ClassSummary


def merged(spec: SketchSpec, parts: Sequence[AnySummary]) -> AnySummary:
    if spec.classes:
        return ClassSummary.merged(spec, cast(Sequence[ClassSummary], parts))
    return Summary.merged(spec, cast(Sequence[Summary], parts))


def measured(
    summary: AnySummary,
    scoring: Scoring,
    baseline: Baseline | None = None,
    *,
    curves: bool | str = False,
    goals: Goals | None = None,
    **options: bool,
) -> Result:
    """`curves` may name the one class that is to have them. `options` are those of MetricInputs."""
    if isinstance(summary, ClassSummary):
        drawn = scoring.classes if curves is True else [curves or ""]
        return measure_classes(summary, scoring, baseline, curves=drawn, goals=goals, **options)
    inputs = MetricInputs(summary, scoring, baseline, **options)
    result = measure(inputs, with_curves=bool(curves))
    return replace(result, cutoffs=choose_cutoffs(inputs, goals)) if goals else result


def point(summary: AnySummary, scoring: Scoring, time: datetime, of: str | None = None) -> Point:
    """Of the model, or `of` one of its classes."""
    if isinstance(summary, Summary):
        return trend.point(MetricInputs(summary, scoring), time)
    inputs = class_inputs(summary, scoring)
    return trend.point(inputs[scoring.classes.index(of)], time) if of else class_point(inputs, time)
