"""What is done alike with the summary of a binary model and that of a model with classes."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from streameval.results import Point, Result
from streameval.sketch.class_summary import ClassSummary, ClassTable
from streameval.sketch.spec import SketchSpec
from streameval.sketch.summary import Summary, SummaryTable
from streameval.stats import trend
from streameval.stats.baseline import Baseline
from streameval.stats.curves import Goals, choose_cutoffs
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.multiclass.result import class_inputs, class_point, measure_classes
from streameval.stats.result import measure
from streameval.stats.scoring import Scoring
from streameval.stats.statistics import Measurement

AnySummary = Summary | ClassSummary
AnyTable = Any  # a SummaryTable or a ClassTable, which takes only its own kind of summary


def new_table(spec: SketchSpec) -> AnyTable:
    return ClassTable(spec) if spec.classes else SummaryTable(spec)


def under(spec: SketchSpec, table: AnyTable) -> AnyTable:
    """The table itself if it has this spec, and otherwise a copy that has."""
    if table.spec == spec:
        return table
    converted = new_table(spec)
    converted.add(table)
    return converted


def measured(
    summary: AnySummary,
    scoring: Scoring,
    baseline: Baseline | None = None,
    measurement: Measurement | None = None,
    *,
    curves: bool | str = False,
    goals: Goals | None = None,
    **options: bool,
) -> Result:
    """`curves` may name the one class that is to have them. `options` are those of MetricInputs."""
    if isinstance(summary, ClassSummary):
        drawn = scoring.classes if curves is True else [curves or ""]
        return measure_classes(summary, scoring, baseline, curves=drawn, goals=goals, **options)
    inputs = MetricInputs(summary, scoring, baseline, measurement, **options)
    result = measure(inputs, with_curves=bool(curves))
    return replace(result, cutoffs=choose_cutoffs(inputs, goals)) if goals else result


def point(summary: AnySummary, scoring: Scoring, time: datetime, of: str | None = None) -> Point:
    """Of the model, or `of` one of its classes."""
    if isinstance(summary, Summary):
        return trend.point(MetricInputs(summary, scoring), time)
    inputs = class_inputs(summary, scoring)
    return trend.point(inputs[scoring.classes.index(of)], time) if of else class_point(inputs, time)
