"""From a pane to the results of its model and segments, for windows, days, files and audits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.config.model import VERSION
from streameval.errors import StreamevalError
from streameval.events.batch import NO_VALUE, OTHER_VALUE
from streameval.events.times import as_datetime
from streameval.panes.series import Pane
from streameval.results import Hint, Result, Segment
from streameval.sketch.class_summary import AnyTable, with_spec
from streameval.sketch.grades import Grades
from streameval.sketch.histogram import UNBINNED
from streameval.sketch.points import Points
from streameval.sketch.summary import WHOLE, SummaryTable
from streameval.stats.advice import SCALE_METRICS
from streameval.stats.arguments import BETA, MAX_FPR, Limits
from streameval.stats.curves import Goals
from streameval.stats.fairness import with_protected
from streameval.stats.maturity import by_age
from streameval.stats.measuring import measure_only, measured
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.metric_loops import Measurement, measure_table
from streameval.stats.metrics import METRICS, SEGMENT_GAUGES
from streameval.stats.settings import NO_THRESHOLDS, Thresholds

_THRESHOLD = Limits(-1.7e308, 1.7e308, "a finite number")
_BRIEF = {name: METRICS[name] for name in (*SEGMENT_GAUGES, *SCALE_METRICS)}
_CURVES_UP_TO = 64 << 20  # bytes of the summaries of all classes; curves take ten times as much
Numbered = Mapping[int, Segment | None]


def numbered(known: Sequence[Segment], settings: ModelConfig, pane: Pane | None = None) -> Numbered:
    """The whole model, then the segments of its configured fields in alphabetical order. With a
    `pane`, only those that have events in it."""
    shown = sorted(
        (segment, number)
        for number, segment in enumerate(known, 1)
        if segment.field in settings.segment_names and (pane is None or number in pane.summaries)
    )
    return {WHOLE: None} | {number: segment for segment, number in shown}


class Place(NamedTuple):
    """What a result is of. The `hints` are about the model's feed, and not about a segment.

    Its age is taken at the time `now`, which is None if its predictions have no times. Labels are
    known to have been collected up to the time `collected`.
    """

    model: str
    window: str
    start: datetime | None
    end: datetime | None
    hints: list[Hint]
    now: int | None
    collected: int | None

    @classmethod
    def of(
        cls,
        model: str,
        window: str,
        times: tuple[int, int] | None,
        hints: list[Hint],
        now: int | None,
        collected: int | None,
    ) -> Self:
        start, end = map(as_datetime, times) if times else (None, None)
        return cls(model, window, start, end, hints, now, collected)

    def put(self, result: Result, segment: Segment | None) -> Result:
        return replace(
            result,
            model=self.model,
            window=self.window,
            segment=segment,
            start=self.start,
            end=self.end,
            hints=result.hints if segment else result.hints + self.hints,
        )


@dataclass(frozen=True)
class QueryOptions:
    """What is asked of a result beyond the usual."""

    curves: bool | str = False  # it may name the one class that is to have them
    goals: Goals | None = None
    threshold: float | None = None
    beta: float | None = None
    max_fpr: float | None = None
    points: Points | None = None
    grades: Grades | None = None
    thresholds: Thresholds = NO_THRESHOLDS  # of some classes; the others keep theirs
    # Only gauges will show the answer, so a segment needs no other metrics than theirs.
    for_gauges: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        for name, limits in (("threshold", _THRESHOLD), ("beta", BETA), ("max_fpr", MAX_FPR)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, limits.one(value, name))

    @property
    def keeps_settings(self) -> bool:
        return not (self._given or self.thresholds)

    def settings(self, model: ModelConfig) -> ModelConfig:
        settings = replace(model, **self._given)
        if self.threshold is not None:
            settings = replace(settings, thresholds=NO_THRESHOLDS, what_if=True)
        if self.thresholds:
            is_by_name = isinstance(self.thresholds[0][0], str)
            kept = zip(model.classes, model.spec(0).thresholds if is_by_name else (), strict=False)
            settings = replace(settings, thresholds=(*kept, *self.thresholds))
        for _, problem in settings.contradictions():
            raise StreamevalError(problem)
        return settings

    @property
    def _given(self) -> dict[str, object]:
        names = "threshold", "beta", "max_fpr", "points", "grades"
        return {name: option for name in names if (option := getattr(self, name)) is not None}


PLAIN = QueryOptions()


class Measured(NamedTuple):
    """A segment's result, as of this version of its summary."""

    version: int | None
    result: Result
    is_brief: bool


def results_of(
    pane: Pane,
    segments: Numbered,
    settings: ModelConfig,
    place: Place,
    options: QueryOptions = PLAIN,
    *,
    only_labelled: bool = False,
    latest: dict[int, Measured] | None = None,
) -> list[Result]:
    """A result for each of these segments, of which the first is the whole model.

    Those in `latest` that still hold are not measured again, and the others are entered there.
    """
    if latest is None or options != PLAIN:
        latest = {}
    settings = settings if options.keeps_settings else options.settings(settings)
    table = with_spec(settings.sketch_spec, pane.summaries)
    in_force: dict[int, ModelConfig] = {}
    if settings.has_versions:
        segments, in_force = _by_version(table, segments, settings)
    due = [
        number
        for number in segments
        if not (known := latest.get(number))
        or known.version != table.versions.get(number)
        or (known.is_brief and not options.for_gauges)
    ]
    measurements = measure_table(table, due) if due and isinstance(table, SummaryTable) else {}
    for number in due:
        latest[number] = _measured(
            table,
            number,
            segments[number],
            in_force.get(number, settings),
            options,
            measurements.get(number),
            only_labelled,
        )
    results = [place.put(latest[number].result, segment) for number, segment in segments.items()]
    if in_force and not settings.decides:
        results = _with_thresholds(results, [*in_force.values()])
    if settings.outcome_window and place.now is not None:
        newest = as_datetime(pane.last) if pane.times else place.end
        now, collected = as_datetime(place.now), as_datetime(place.collected or 0)
        results = by_age(results, newest, settings.outcome_window, now, collected)
    if settings.protected and not (only_labelled or options.for_gauges):
        unnamed = NO_VALUE, OTHER_VALUE
        results = with_protected(results, settings.protected, settings.min_per_class, unnamed)
    if settings.features and not only_labelled:
        features = settings.feature_results(pane.features, results[0].events)
        results[0] = replace(results[0], features=features)
    return results


def _by_version(
    table: SummaryTable, segments: Numbered, settings: ModelConfig
) -> tuple[Numbered, dict[int, ModelConfig]]:
    """The segments without the versions that have no event here, and the settings of each. A
    version has its own, and all others have those of the version with the most events."""
    versions = {
        number: segment.value
        for number, segment in segments.items()
        if segment and segment.field == VERSION
    }
    shown = {
        number: segment
        for number, segment in segments.items()
        if number in table or number not in versions
    }
    present = [number for number in versions if number in table]
    if not present:
        return shown, {}
    main = max(present, key=lambda number: table[number].events)
    by_version = {number: settings.of_version(versions[number]) for number in present}
    return shown, {number: by_version.get(number, by_version[main]) for number in shown}


def _with_thresholds(results: Sequence[Result], settings: Sequence[ModelConfig]) -> list[Result]:
    """Where all of a result's versions flag at one threshold, its confusion matrix says so."""
    thresholds = [in_force.spec().threshold for in_force in settings]
    marked = []
    for result, threshold in zip(results, thresholds, strict=True):
        is_one_version = result.segment and result.segment.field == VERSION
        if result.confusion and (is_one_version or len({*thresholds}) == 1):
            confusion = replace(result.confusion, threshold=threshold, as_decided=False)
            result = replace(result, confusion=confusion)
        marked.append(result)
    return marked


def _measured(
    table: AnyTable,
    number: int,
    segment: Segment | None,
    settings: ModelConfig,
    options: QueryOptions,
    measurement: Measurement | None,
    only_labelled: bool,
) -> Measured:
    summary, version, baseline = (
        table[number],
        table.versions.get(number),
        settings.baseline(segment),
    )
    if options.for_gauges and segment and not settings.classes:
        inputs = MetricInputs(summary, settings, baseline, measurement, only_labelled=only_labelled)
        return Measured(version, measure_only(inputs, _BRIEF), is_brief=True)
    is_for_every_class = settings.classes and options.curves is True
    are_too_many = is_for_every_class and (segment or summary.size > _CURVES_UP_TO)
    result = measured(
        summary,
        settings,
        baseline,
        measurement,
        curves=not are_too_many and options.curves,
        goals=options.goals,
        unbinned=settings.bins == UNBINNED,
        only_labelled=only_labelled,
    )
    return Measured(version, result, is_brief=False)
