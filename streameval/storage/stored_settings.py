"""The settings that a model's stored data was made under, and what changing them does."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Literal

import msgspec

from streameval.config import Config, ModelConfig
from streameval.config.durations import duration_text, microseconds, parse_duration
from streameval.errors import StreamevalError, shown
from streameval.panes.axes import Axis, window_axis
from streameval.sketch.arrays import NEGATIVE, POSITIVE
from streameval.sketch.spec import Further
from streameval.stats.labels import DEFAULT_LABELS, label_text
from streameval.stats.reference import Reference

Spellings = dict[str, int]  # the class of each label; "*" stands for every other

_MEANING = ("higher_is_positive", "missing_label")
_STATED = (
    *_MEANING,
    *("positive", "negative", "indeterminate", "score_range", "special_scores", "outcome_window"),
    *("decisions", "holdout_rate", "versions", "grades", "max_fpr", "beta", "min_per_class"),
    *("segments", "protected", "reference", "alerts"),
)


class StoredSettings(msgspec.Struct, frozen=True):
    higher_is_positive: bool
    missing_label: Literal["ignore", "negative"]
    labels: Spellings
    axes: dict[str, str]  # the key of each, and the name of a window on it
    segments: tuple[str, ...]
    threshold: float | None
    bins: tuple[int, int]
    retention: str
    timezone: str
    label_timeout: str | None = None  # format 1 did not record it
    keep_events: str = "0d"
    indeterminate: tuple[str, ...] = ()
    features: dict[str, str] = {}  # the key of each one's bins
    further: dict[Further, str] = {}  # the keys of the further sums
    classes: tuple[str, ...] = ()
    multilabel: bool = False
    thresholds: tuple[float, ...] = ()
    treatments: str = ""  # all the settings from which decisions and versions follow
    by_treatment: bool = False
    stated: dict[str, str] = {}  # the other settings whose changes go into the record

    @classmethod
    def of(cls, config: Config, model: str) -> "StoredSettings":
        settings = config.model(model)
        classes = enumerate((settings.negative, settings.positive))
        labels = {label_text(text): label for label, texts in classes for text in texts}
        axes = {window_axis(window).key: name for name, window in settings.windows.items()}
        return cls(
            settings.higher_is_positive,
            settings.missing_label,
            labels or DEFAULT_LABELS,
            axes | {Axis().key: "all"},
            settings.segments,
            settings.threshold,
            (settings.bins, settings.segment_bins),
            duration_text(settings.retention),
            config.timezone.key,
            duration_text(settings.id_lifetime),
            duration_text(settings.kept_for),
            settings.indeterminate,
            {name: bins.key(name) for name, bins in settings.feature_bins.items()},
            settings.spec(0).keys,
            settings.classes,
            settings.multilabel,
            settings.spec(0).thresholds,
            _treatments(settings),
            settings.treats_events,
            _stated(settings),
        )

    @property
    def lifetimes(self) -> dict[str, int]:
        """The settings by which things are deleted."""
        names = ("label_timeout", "retention", "keep_events")
        return {name: _microseconds(getattr(self, name) or "100y") for name in names}

    def meaning_of(self, other: "StoredSettings") -> "StoredSettings":
        """These settings, but reading scores and missing labels as another does."""
        return msgspec.structs.replace(self, **{name: getattr(other, name) for name in _MEANING})

    def applied(self, settings: ModelConfig) -> ModelConfig:
        """Until a rebuild is done, what is stored keeps its meaning."""
        stored = {name: getattr(self, name) for name in _MEANING}
        same = all(getattr(settings, name) == value for name, value in stored.items())
        return settings if same else msgspec.structs.replace(settings, **stored, reference=None)

    def require_same_meaning(
        self,
        new: "StoredSettings",
        model: str,
        former_labels: Sequence[Spellings],
        *,
        all_kept: bool,
    ) -> None:
        """Refuse settings under which the stored data would mean something else.

        Kept events hold the class of a label, and not how it was written. So no spelling may
        change its class, be it from the present settings or from any that the model has had.
        """
        changed = [
            f"{name} has changed for the model {shown(model)}, from {_written(getattr(self, name))}"
            for name in ("classes", "multilabel")
            if getattr(self, name) != getattr(new, name)
        ]
        if self.classes and not new.classes:
            known = _written(self.classes)
            changed = [f"the model {shown(model)} is no longer given its classes, {known}"]
        changed += [
            f"{name} has changed for the model {shown(model)}, and not all its events are kept"
            for name in _MEANING
            if getattr(self, name) != getattr(new, name) and not all_kept
        ]
        changed += [
            f"the class of the label {shown(text)} has changed for the model {shown(model)}"
            for labels in (self.labels, *former_labels)
            for text in labels | new.labels
            if {_class_of(text, labels), _class_of(text, new.labels)} == {NEGATIVE, POSITIVE}
        ]
        if changed:
            raise StreamevalError(
                f"{changed[0]}, so its stored data would be misread: change it back, or run "
                f"`streameval reset --model {shown(model)}`"
            )

    def needs_rebuild(self, new: "StoredSettings", age: int) -> bool:
        """`age` is the time since the model's first event arrived."""
        others = (*_MEANING, "threshold", "thresholds", "bins", "timezone", "treatments")
        before, after = self.lifetimes, new.lifetimes
        return (
            any(getattr(self, name) != getattr(new, name) for name in others)
            or not (new.axes.keys() <= self.axes.keys() and {*new.segments} <= {*self.segments})
            or after["retention"] > before["retention"]
            or min(after["label_timeout"], age + 1) > before["label_timeout"]
            or self.further.get("special") != new.further.get("special")
            or bool(self._binned_anew(new) or self._summed_anew(new))
        )

    def consequences(self, new: "StoredSettings") -> Iterator[str]:
        """For all events."""
        for key in sorted(self.axes.keys() - new.axes.keys()):
            yield f"the former window {shown(self.axes[key])} is dropped; the daily history stays"
        for name in sorted({*self.segments} - {*new.segments}):
            yield f"the segments of {shown(name)} are no longer counted"
        if self.indeterminate != new.indeterminate:
            yield "indeterminate has changed: earlier labels stay as they were read"

    def limits(self, new: "StoredSettings") -> Iterator[str]:
        """For the events that are not kept."""
        for key in sorted(new.axes.keys() - self.axes.keys()):
            yield f"the window {shown(new.axes[key])} is new or changed, and lacks them"
        for name in sorted({*new.segments} - {*self.segments}):
            yield f"the segments of {shown(name)} lack them"
        for name in self._binned_anew(new):
            yield f"the counts of the feature {shown(name)} lack them"
        for name in self._summed_anew(new):
            yield f"the metrics of the setting {name} are undefined wherever those events count"
        if (self.threshold, self.thresholds) != (new.threshold, new.thresholds):
            yield (
                "they stay flagged as they were"
                if new.by_treatment
                else "their confusion counts at the new threshold come from the histograms"
            )
        if self.treatments != new.treatments:
            yield "they keep the decisions and versions that they were counted with"
        if self.bins != new.bins:
            yield "they keep the coarser of the old and the new bins"
        if self.timezone != new.timezone:
            yield f"they keep their days in {self.timezone}"

    def _binned_anew(self, new: "StoredSettings") -> list[str]:
        """The features that have been kept, and are now to be counted in other bins."""
        kept = {*self.features, *self.segments}
        return [
            name
            for name, key in new.features.items()
            if name in kept and self.features.get(name) != key
        ]

    def _summed_anew(self, new: "StoredSettings") -> list[str]:
        return [name for name, key in new.further.items() if self.further.get(name) != key]


def _stated(settings: ModelConfig) -> dict[str, str]:
    def plain(value: object) -> object:
        if isinstance(value, Reference):
            overall = value.overall
            return f"{overall.name or 'one'} of {overall.positives + overall.negatives} labels"
        if isinstance(value, timedelta):
            return duration_text(value)
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.fields(value)
            given = (field for field in fields if getattr(value, field.name) != field.default)
            return {field.encode_name: plain(getattr(value, field.name)) for field in given}
        if isinstance(value, dict):
            return {key: plain(member) for key, member in value.items()}
        return [*map(plain, value)] if isinstance(value, tuple) else value

    return {
        name: json.dumps(plain(getattr(settings, name)), ensure_ascii=False, default=str)
        for name in _STATED
    }


def _treatments(settings: ModelConfig) -> str:
    if not (settings.decisions or settings.has_versions):
        return ""
    versions = {
        name: msgspec.structs.replace(version, reference=None)
        for name, version in settings.versions.items()
    }
    fields = settings.decision_field, settings.version_field
    given = *fields, settings.decisions, settings.holdout_rate, versions
    return msgspec.json.encode(given, order="sorted").decode()


def _class_of(text: str, labels: Spellings) -> int | None:
    return labels.get(text, labels.get("*"))


def _written(setting: object) -> str:
    return json.dumps(setting, ensure_ascii=False)


@lru_cache(256)
def _microseconds(duration: str) -> int:
    return microseconds(parse_duration(duration))
