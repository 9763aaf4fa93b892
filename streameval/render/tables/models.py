"""The table that opens a report on several models."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

from streameval.render import findings, gate, periods, words
from streameval.render.tables.grid import Grid, with_key
from streameval.results import Health, Result

_ASPECTS = ("Discrimination", "Calibration", "Stability")


def of_models(
    windows: Iterable[tuple[Result, Sequence[Result], periods.Series]],
    health: Sequence[Health],
    zone: tzinfo,
) -> Grid:
    """A line for each window of each model, which comes with its segments and its periods."""
    rows = []
    for whole, segments, series in windows:
        colours = {found.aspect: found.colour for found in findings.of(whole, series, zone)}
        failing = [check for check in health if check.level and check.model == whole.model]
        rows.append(
            (
                whole.model,
                whole.window if whole.complete else f"{whole.window} (partial)",
                words.metric_value(whole, "roc_auc", 3),
                words.metric_value(whole, "ks", 3),
                *(colours.get(aspect, "") for aspect in _ASPECTS),
                gate.of_model([(whole, segments)], series, failing).level,
            )
        )
    states = (*map(str.lower, _ASPECTS), "alert")
    headers = ("model", "window", "AUC", "KS", *states)
    return with_key(Grid("The verdict on each model", headers, rows, (0, 1, 4, 5, 6, 7), states))
