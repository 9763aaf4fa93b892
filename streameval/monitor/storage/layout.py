"""The settings that a model's stored data was made under, and what changing them does."""

from collections.abc import Iterator

import msgspec

from streameval.config import Config
from streameval.config.durations import duration_text
from streameval.errors import StreamevalError, shown
from streameval.monitor.axes import Axis, window_axis
from streameval.stats.arrays import NEGATIVE, POSITIVE
from streameval.stats.labels import DEFAULT_LABELS, label_text


class Layout(msgspec.Struct, frozen=True):
    higher_is_positive: bool
    missing_label: str
    labels: dict[str, int]
    axes: dict[str, str]  # the key of each, and the name of a window on it
    segments: tuple[str, ...]
    threshold: float | None
    bins: tuple[int, int]
    retention: str
    timezone: str

    @classmethod
    def of(cls, config: Config, model: str) -> "Layout":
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
        )

    def require_same_meaning(self, new: "Layout", model: str) -> None:
        changed = [
            name
            for name in ("higher_is_positive", "missing_label")
            if getattr(self, name) != getattr(new, name)
        ]
        changed += [
            f"the class of the label {shown(text)}"
            for text in self.labels | new.labels
            if {self._class_of(text), new._class_of(text)} == {NEGATIVE, POSITIVE}
        ]
        if changed:
            raise StreamevalError(
                f"{changed[0]} has changed for the model {shown(model)}, which would misread its "
                f"stored data: change it back, or run `streameval reset --model {shown(model)}`"
            )

    def _class_of(self, text: str) -> int | None:
        return self.labels.get(text, self.labels.get("*"))

    def consequences(self, new: "Layout") -> Iterator[str]:
        for key in sorted(new.axes.keys() - self.axes.keys()):
            yield f"the window {shown(new.axes[key])} is new or changed, and starts empty"
        for key in sorted(self.axes.keys() - new.axes.keys()):
            yield f"the former window {shown(self.axes[key])} is dropped; the daily history stays"
        for name in sorted({*new.segments} - {*self.segments}):
            yield f"the segments of {shown(name)} count only predictions from now on"
        for name in sorted({*self.segments} - {*new.segments}):
            yield f"the segments of {shown(name)} are no longer counted; their past is kept"
        if self.threshold != new.threshold:
            yield "the threshold has changed: earlier confusion counts now come from the histograms"
        if self.bins != new.bins:
            yield "bins have changed: earlier events keep the coarser of the two resolutions"
        if self.retention != new.retention:
            yield f"retention has changed: days older than {new.retention} are dropped"
        if self.timezone != new.timezone:
            yield f"timezone has changed: earlier predictions keep their days in {self.timezone}"
