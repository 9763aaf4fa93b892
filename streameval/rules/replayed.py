"""A series of periods with its change points, and its alerts as they would have gone."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streameval.config import ModelConfig
from streameval.panes.periods import Periods
from streameval.results import Result
from streameval.rules.alert_state import AlertReplay
from streameval.stats.maturity import is_immature, with_maturity
from streameval.stats.metrics import METRICS
from streameval.stats.trend import point_of, with_change_points

# Those that look at one class at a time, and so hold when one class is labelled sooner.
_WITHIN_CLASSES = (
    *("roc_auc", "gini", "ks", "group_auc", "recall", "recall_at_fpr", "amount_recall"),
    *("specificity", "fpr", "balanced_accuracy"),
)
_NEED_MATURE_LABELS = [
    name for name, metric in METRICS.items() if metric.needs_labels and name not in _WITHIN_CLASSES
]


def replayed(
    series: Sequence[Sequence[Result]], periods: Periods, settings: ModelConfig
) -> Iterator[Result]:
    """Each period has a result for the whole model, and then one for each segment."""
    replay = AlertReplay(settings)
    wholes = with_maturity([whole for whole, *_ in series], settings.min_per_class)
    marks = with_change_points([*map(point_of, wholes)], settings.min_per_class)
    for whole, (_, *segments), mark in zip(wholes, series, marks, strict=True):
        withheld = dict.fromkeys(_NEED_MATURE_LABELS) if is_immature(whole) else {}
        for result in (replace(whole, change_point=mark.change_point), *segments):
            judged = replay.judged(
                replace(result, window=periods.text, metrics=result.metrics | withheld),
                None if periods.rows else mark.time,
            )
            yield replace(judged, metrics=result.metrics)
