"""From summaries to results, doing no measurement twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.errors import StreamevalError
from streameval.events.times import as_datetime
from streameval.panes.summaries import WHOLE, Summaries, spec
from streameval.results import Hint, Result, Segment
from streameval.sketch.grades import Grades
from streameval.sketch.histogram import UNBINNED
from streameval.sketch.points import Points
from streameval.sketch.summary import Summary
from streameval.stats.arguments import BETA, MAX_FPR, Limits
from streameval.stats.cutoffs import Goals
from streameval.stats.either import AnySummary, measured, merged
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.metrics import METRICS, SEGMENT_GAUGES
from streameval.stats.result import measure_only
from streameval.stats.scales import SCALE_METRICS
from streameval.stats.settings import NO_THRESHOLDS, Thresholds

_THRESHOLD = Limits(-1.7e308, 1.7e308, "a finite number")
_BRIEF = {name: METRICS[name] for name in (*SEGMENT_GAUGES, *SCALE_METRICS)}
_CURVES_UP_TO = 64 << 20  # bytes of the summaries of all classes; curves take ten times as much


def numbered(known: Sequence[Segment], settings: ModelConfig) -> list[tuple[int, Segment | None]]:
    """The whole model, then the segments of its configured fields in alphabetical order."""
    shown = sorted(
        (segment, number)
        for number, segment in enumerate(known, 1)
        if segment.field in settings.segments
    )
    return [(WHOLE, None), *((number, segment) for segment, number in shown)]


class Place(NamedTuple):
    """What a result is of. The `hints` are about the model's feed, and not about a segment."""

    model: str
    window: str
    start: datetime | None
    end: datetime | None
    hints: list[Hint]

    @classmethod
    def of(cls, model: str, window: str, times: tuple[int, int] | None, hints: list[Hint]) -> Self:
        start, end = map(as_datetime, times) if times else (None, None)
        return cls(model, window, start, end, hints)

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
    # Only gauges will show the answer, so a segment that no alert watches needs nothing else.
    for_gauges: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        for name, limits in (("threshold", _THRESHOLD), ("beta", BETA), ("max_fpr", MAX_FPR)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, limits.one(value, name))

    @property
    def is_plain(self) -> bool:
        return self == PLAIN

    @property
    def keeps_settings(self) -> bool:
        return not (self._given or self.thresholds)

    def settings(self, model: ModelConfig) -> ModelConfig:
        settings = replace(model, **self._given)
        if self.threshold is not None:
            settings = replace(settings, thresholds=NO_THRESHOLDS)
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

    def answer(
        self,
        settings: ModelConfig,
        summary: AnySummary,
        segment: Segment | None,
        *,
        only_labelled: bool = False,
    ) -> Result:
        if not self.keeps_settings:
            settings = self.settings(settings)
            summary = merged(spec(settings, bool(segment)), [summary])
        is_for_every_class = settings.classes and self.curves is True
        are_too_many = is_for_every_class and (segment or summary.size > _CURVES_UP_TO)
        return measured(
            summary,
            settings,
            settings.baseline(segment),
            curves=not are_too_many and self.curves,
            goals=self.goals,
            unbinned=settings.bins == UNBINNED,
            only_labelled=only_labelled,
        )


PLAIN = QueryOptions()


class _Latest(NamedTuple):
    summary: AnySummary | None
    result: Result
    is_brief: bool


class WindowCache:
    """Summaries are immutable, so the same object always has the same result."""

    def __init__(self, settings: ModelConfig, window: str) -> None:
        self._settings, self._only_labelled = settings, bool(settings.windows[window].last)
        self._judges_segments = any(
            rule.segments and rule.window == window for rule in settings.alerts
        )
        self._latest: dict[int, _Latest] = {}

    def result(
        self, total: Summaries, number: int, segment: Segment | None, options: QueryOptions
    ) -> Result:
        settings, held, latest = self._settings, total.get(number), self._latest.get(number)
        is_plain = options.is_plain
        is_brief = options.for_gauges and bool(segment) and not self._judges_segments
        if is_plain and latest and latest.summary is held and (is_brief or not latest.is_brief):
            return latest.result
        summary = merged(spec(settings, number), [held] if held else [])
        if is_brief and isinstance(summary, Summary):
            baseline = settings.baseline(segment)
            inputs = MetricInputs(summary, settings, baseline, only_labelled=self._only_labelled)
            result = measure_only(inputs, _BRIEF)
        else:
            result = options.answer(settings, summary, segment, only_labelled=self._only_labelled)
        if is_plain:
            self._latest[number] = _Latest(held, result, is_brief)
        return result
