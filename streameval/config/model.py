"""The settings of one model, with their defaults and what follows from them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, NewType

from msgspec import Meta, Struct, field
from msgspec.structs import asdict, force_setattr, replace

from streameval.results import FeatureResult, Range, Segment, Severity
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, WITHDRAWN, Floats
from streameval.sketch.histogram import MAX_BINS, MIN_BINS, UNBINNED, Split
from streameval.sketch.points import Points
from streameval.sketch.spec import SketchSpec
from streameval.stats.baseline import Baseline
from streameval.stats.features import NO_BINS, Bins, FeatureBaseline, feature_result
from streameval.stats.metrics import FEATURE_METRICS, MEASURES
from streameval.stats.reference import Reference
from streameval.stats.sameness import segment_key
from streameval.stats.scoring import Scoring

Count = Annotated[int, Meta(ge=1, le=2**53)]
Rows = Annotated[int, Meta(ge=MIN_BINS, le=MAX_BINS)]
Share = Annotated[float, Meta(ge=1e-6, le=1)]
Name = Annotated[str, Meta(min_length=1)]
KeepFor = NewType("KeepFor", timedelta)  # `false` is no time at all
MANY_CLASSES = 25
VERSION = "version"  # the segment field that a model with versions gets
_SHORTEST_ID_LIFETIME = timedelta(days=30)  # unless label_timeout asks for less


class Window(Struct, frozen=True):
    """The `last` labelled events, a `span` of time ending `delay` ago, or with neither, all."""

    last: Count | None = None
    span: timedelta | None = None
    delay: timedelta = timedelta(0)


class AlertRule(Struct, frozen=True, kw_only=True):
    metric: str
    window: str
    min: float | None = None
    max: float | None = None
    max_drop: Annotated[float, Meta(gt=0, lt=1)] | None = None
    max_rise: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    margin: Annotated[float, Meta(ge=0)] | None = None
    hold: timedelta = timedelta(hours=24)
    lasting: timedelta = field(default=timedelta(0), name="for")
    severity: Severity | None = None
    segments: bool = False
    classes: bool = False

    def limits(self, usual: float | None) -> tuple[float | None, float | None]:
        """On each side, the stricter of the fixed limit and the one from the reference's value."""
        lows, highs = ([] if limit is None else [limit] for limit in (self.min, self.max))
        if usual is not None:
            lows += [usual - abs(usual) * self.max_drop] if self.max_drop else []
            highs += [usual + abs(usual) * self.max_rise] if self.max_rise else []
        return max(lows, default=None), min(highs, default=None)

    def room(self, low: float | None, high: float | None) -> float:
        """The width of the acceptable range between these limits."""
        least, most = MEASURES[self.metric].range
        return (most if high is None else high) - (least if low is None else low)


MATURED = "matured"  # the window that a model with an outcome_window gets
# By the window that they watch, and by whether the model has classes. Good models of many classes
# pass any upper limit.
_USUAL_ALERTS = {
    (window, has_classes): (
        AlertRule(
            metric="ks",
            window=window,
            min=0.2,
            max=None if has_classes else 0.75,
            classes=has_classes,
        ),
    )
    for window in ("recent", MATURED)
    for has_classes in (False, True)
}


def _matured(outcome_window: timedelta) -> Window:
    """The latest cohort whose labels are final: a third of the wait for them, from 1h to 90d."""
    unit = timedelta(days=1) if outcome_window >= timedelta(days=3) else timedelta(hours=1)
    span = min(max(outcome_window / 3 // unit, 1) * unit, timedelta(days=90))
    return Window(span=span, delay=outcome_window)


class Expect(Struct, frozen=True):
    """The longest that a healthy feed is silent."""

    predictions: timedelta | None = None
    labels: timedelta | None = None


class Decisions(Struct, frozen=True):
    """The values of the field `decision` that make a prediction a positive one."""

    flagged: tuple[Name, ...] = ()
    blocked: tuple[Name, ...] = ()  # these can have no outcome
    holdout: tuple[Name, ...] = ()  # these would have been blocked, but were let through at random


class Version(Struct, frozen=True):
    """When a version took over, and those of its settings that are not the model's."""

    since: datetime | None = None
    threshold: float | None = None
    points: Points | None = None
    holdout_rate: Share | None = None
    reference: Reference | None = None


class ModelConfig(Scoring, frozen=True, kw_only=True):
    bins: Rows = 4096
    segment_bins: Rows = 512
    splits: tuple[Split, ...] = ()  # no key of a configuration: they follow from the scores
    segments: tuple[Name, ...] = ()
    features: tuple[Name, ...] = ()
    protected: tuple[Name, ...] = ()  # these are segments too
    positive: tuple[Name, ...] = ()
    negative: tuple[Name, ...] = ()
    indeterminate: tuple[Name, ...] = ()
    score_range: Range | None = None
    outcome_window: timedelta | None = None
    label_timeout: timedelta | None = None
    missing_label: Literal["ignore", "negative"] = "ignore"
    retention: timedelta = timedelta(days=400)
    keep_events: KeepFor | None = None
    reference: Reference | None = None
    decisions: Decisions | None = None
    holdout_rate: Share | None = None
    versions: dict[str, Version] = field(default_factory=dict)
    # No keys of a model: the Config gives it these three of its `fields`.
    decision_field: str | None = None
    version_field: str | None = None
    label_time_field: str | None = None
    status: Literal["planned", "live", "retired"] = "live"
    challenges: Name | None = None
    labels_from: Name | None = None
    tolerance: Annotated[float, Meta(ge=0, le=0.5)] = 0.01
    expect: Expect = Expect()
    tags: dict[str, Name] = field(default_factory=dict)
    windows: dict[str, Window] = field(
        default_factory=lambda: {
            "recent": Window(last=10_000),
            "1h": Window(span=timedelta(hours=1)),
            "24h": Window(span=timedelta(hours=24)),
            "all": Window(),
        }
    )
    alerts: tuple[AlertRule, ...] = _USUAL_ALERTS["recent", False]

    def __post_init__(self) -> None:
        if further := [name for name in dict.fromkeys(self.protected) if name not in self.segments]:
            force_setattr(self, "segments", (*self.segments, *further))
        if self.outcome_window and MATURED not in self.windows:
            force_setattr(self, "windows", {MATURED: _matured(self.outcome_window), **self.windows})
        if self.is_retired:
            force_setattr(self, "alerts", ())
        elif self.has_usual_alerts:
            watched = MATURED if self.outcome_window else "recent"
            force_setattr(self, "alerts", _USUAL_ALERTS[watched, bool(self.classes)])

    @property
    def is_retired(self) -> bool:
        return self.status == "retired"

    def is_still_planned(self, live_since: int | None) -> bool:
        """`live_since` is when its first prediction came that was no backfill, if one has."""
        return self.status == "planned" and not live_since

    @property
    def has_usual_alerts(self) -> bool:
        """Whether nobody has set any, not even the same."""
        return any(self.alerts is usual for usual in _USUAL_ALERTS.values())

    @property
    def decides(self) -> bool:
        return bool(self.decisions) and not self.what_if

    @property
    def blocks(self) -> bool:
        return bool(self.decisions and self.decisions.blocked)

    @property
    def has_versions(self) -> bool:
        return bool(self.version_field or self.versions)

    @property
    def treats_events(self) -> bool:
        """Whether two predictions with the same score may count differently."""
        return bool(self.decisions) or any(
            version.threshold is not None or version.points for version in self.versions.values()
        )

    def of_version(self, name: str) -> "ModelConfig":
        """The settings in force for the predictions of one version."""
        listed = {segment_key(key).casefold(): version for key, version in self.versions.items()}
        if not (version := listed.get(segment_key(name).casefold())):
            return self
        given = {key: value for key, value in asdict(version).items() if value is not None}
        given.pop("since", None)
        if self.what_if:
            given.pop("threshold", None)
        return replace(self, **given, model_keys=self.further_keys)

    @cached_property
    def segment_names(self) -> tuple[str, ...]:
        """The fields that its results are split by."""
        if self.has_versions and VERSION not in self.segments:
            return *self.segments, VERSION
        return self.segments

    @property
    def lender(self) -> str | None:
        """The model whose labels this one gets too."""
        return self.challenges or self.labels_from

    def spec(self, bins: int = UNBINNED) -> SketchSpec:
        spec = super().spec(bins)
        if not self.treats_events:
            return spec
        has_holdout = bool(self.decisions and self.decisions.holdout)
        return spec._replace(by_treatment=not self.what_if, has_holdout=has_holdout)

    def shared(self, amount: int) -> int:
        """What is left of a default for each class, so that very many cost no more than many."""
        return max(amount * MANY_CLASSES // max(len(self.classes), MANY_CLASSES), min(amount, 2))

    @property
    def implied_label(self) -> int:
        """What a prediction counts as until its label comes."""
        return NEGATIVE if self.implies_negatives else UNLABELLED

    @property
    def implies_negatives(self) -> bool:
        return self.missing_label == "negative"

    @property
    def kept_for(self) -> timedelta:
        return self.retention if self.keep_events is None else self.keep_events

    @property
    def has_early_warning(self) -> bool:
        return bool(self.outcome_window and self.kept_for and not (self.classes or self.is_retired))

    @property
    def id_lifetime(self) -> timedelta:
        """How long an id is remembered: by default, for as long as its event is kept."""
        for_labels = 1.5 * (self.outcome_window or timedelta(0))  # they are sent a while after
        return self.label_timeout or max(self.kept_for, for_labels, _SHORTEST_ID_LIFETIME)

    @property
    def label_delay(self) -> timedelta:
        """The age below which a prediction's label is not to be relied on."""
        return self.outcome_window or max(window.delay for window in self.windows.values())

    @property
    def join_timeout(self) -> timedelta:
        """How long a half of an event may be missing before that is taken as final: a label's
        prediction, or a model's very first label."""
        return self.label_timeout or _SHORTEST_ID_LIFETIME

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """Beside the segments."""
        names = dict.fromkeys(
            [
                *self.features,
                self.amount,
                self.decision_field,
                self.version_field,
                self.label_time_field,
            ]
        )
        return tuple(name for name in names if name and name not in self.segments)

    @property
    def after_the_score(self) -> set[str]:
        """The kept fields that came about after the score, and so cannot explain it."""
        return {*filter(None, (self.label_time_field, self.decision_field))} - {*self.segments}

    @property
    def spellings(self) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        return self.positive, self.negative, self.indeterminate

    def spelling(self, label: int) -> str | int | None:
        """One way to write a label."""
        if label == POSITIVE:
            return self.positive[0] if self.positive else 1
        if label == NEGATIVE:
            return self.negative[0] if self.negative else 0
        return self.indeterminate[0] if label == WITHDRAWN and self.indeterminate else None

    @cached_property
    def sketch_spec(self) -> SketchSpec:
        return self.spec(self.bins)._replace(segment_bins=self.segment_bins, splits=self.splits)

    def unbinned(self) -> "ModelConfig":
        return replace(self, bins=UNBINNED, segment_bins=UNBINNED)

    def baseline(self, segment: Segment | None) -> Baseline | None:
        """A version that the reference does not have is held to the whole of it."""
        if not self.reference:
            return None
        baseline = self.reference.baseline(segment)
        is_version = segment and segment.field == VERSION and self.has_versions
        return self.reference.overall if is_version and not baseline else baseline

    def usual(self, metric: str, part: Segment | str | None) -> float | None:
        """The reference's value for the model, a segment, a feature or a class."""
        baseline: Baseline | FeatureBaseline | None
        if not self.reference:
            return None
        if not isinstance(part, str):
            baseline = self.baseline(part)
        elif metric in FEATURE_METRICS:
            baseline = self.reference.features.get(part)
        else:
            baseline = self.reference.overall.classes.get(part)
        return baseline.value(metric) if baseline else None

    @property
    def feature_bins(self) -> dict[str, Bins]:
        known = self.reference.features if self.reference else {}
        return {name: known.get(name, NO_BINS) for name in self.features}

    def feature_results(self, counts: Mapping[str, Floats], events: int) -> list[FeatureResult]:
        return [
            feature_result(name, counts.get(bins.key(name)), bins, events)
            for name, bins in self.feature_bins.items()
        ]


def directed(settings: dict[str, Any]) -> dict[str, Any]:
    """With the direction that `points` imply, unless one is given beside them."""
    points = settings.get("points")
    return {"higher_is_positive": points.higher_is_positive, **settings} if points else settings
