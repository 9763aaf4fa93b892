"""Periods, gains tables, vintages and the record of alerts as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from streameval.errors import inert
from streameval.render import vintages, words
from streameval.results import Alert, Band, Change, Result, Vintages
from streameval.stats.metrics import CLASS_METRICS, SHOWN

_PLACE = ("model", "window", "segment", "value")
# So that no released column moves, these come last. The further ones are there if they are set.
_APPENDED = ("flag_rate", "mean_score", "normalized_entropy", "calibration_ratio")
_FURTHER = [name for name, metric in SHOWN.items() if metric.setting or name in CLASS_METRICS]


def periods_csv(results: Sequence[Result]) -> str:
    counts = "positives", "negatives", "unlabelled"
    first = [name for name in SHOWN if name not in (*_APPENDED, *_FURTHER)]
    further = [name for name in _FURTHER if any(name in result.metrics for result in results)]
    last = [*_APPENDED, *further]
    header = (*_PLACE, "start", "end", *counts, *first, "ks_band", "alerts", "change_point", *last)
    rows = (
        (
            *_place(result),
            *(time and time.isoformat() for time in (result.start, result.end)),
            *(getattr(result, count) for count in counts),
            *(result.metrics[name] for name in first),
            result.ks_band,
            "; ".join(_alert(alert) for alert in result.alerts),
            str(result.change_point).lower(),
            *map(result.metrics.get, last),
            *class_cell,
        )
        for result, class_cell in _with_classes(results)
    )
    return _csv((*header, *_class_header(results)), rows)


def gains_csv(results: Sequence[Result]) -> str:
    return _csv(
        (*_PLACE, "decile", *Band.__struct_fields__, *_class_header(results)),
        (
            (*_place(result), number, *msgspec.structs.astuple(band), *class_cell)
            for result, class_cell in _with_classes(results)
            for number, band in enumerate(result.curves.gains if result.curves else (), 1)
        ),
    )


def vintages_csv(found: Vintages) -> str:
    """A row for each cohort and age. Its figures are empty if the age is blank."""
    ends = [f"{name}{end}" for name in vintages.TITLES for end in ("", "_lower", "_upper")]
    place = ("model", "segment", "value", "start", "end", "complete", "predictions", "blocked")
    rows = []
    for cohort in found.cohorts:
        segment = (cohort.segment.field, cohort.segment.value) if cohort.segment else ("", "")
        times = cohort.start.isoformat(), cohort.end.isoformat(), str(cohort.complete).lower()
        for name, age in zip(found.ages, cohort.ages, strict=True):
            figures: list[object] = (
                [age.positives, age.negatives] if age else [""] * (2 + len(ends))
            )
            for metric in vintages.TITLES if age else ():
                assert age
                figures += age.metrics[metric], *age.intervals.get(metric, ("", ""))
            counts = cohort.predictions, cohort.blocked
            rows.append([found.model, *segment, *times, *counts, name, *figures])
    return _csv((*place, "age", "positives", "negatives", *ends), rows)


def changes_csv(changes: Iterable[Change]) -> str:
    place = ("time", "model", "window", "segment", "segment_value", "check", "side")
    figures = ("value", "lower", "upper", "limit", "positives", "negatives", "unlabelled")
    return _csv(
        (*place, "previous", "level", *figures, "message", "deliveries", "feature", "class"),
        (
            (
                *(change.time.isoformat(), *_place(change)),
                *(change.check, change.side, change.previous, words.change(change)),
                *(change.value, *(change.interval or ("", "")), change.limit),
                *(change.positives, change.negatives, change.unlabelled, change.message),
                "; ".join(
                    f"{delivery.receiver} {delivery.status}"
                    + (f" {delivery.time.isoformat()}" if delivery.time else "")
                    for delivery in change.deliveries
                ),
                change.feature,
                change.class_name,
            )
            for change in changes
        ),
    )


def _class_header(results: Sequence[Result]) -> list[str]:
    return ["class"] if any(result.classes for result in results) else []


def _with_classes(results: Sequence[Result]) -> Iterator[tuple[Result, list[str]]]:
    """Each result and then each of its classes, with the cell for that header."""
    blank = [""] * len(_class_header(results))
    for result in results:
        yield result, blank
        for part in result.classes:
            yield result.of_class(part.name), [part.name]


def _alert(alert: Alert) -> str:
    return " ".join(filter(None, [alert.metric, alert.about, alert.side, alert.severity]))


def _place(row: Result | Change) -> tuple[str | None, ...]:
    segment = (row.segment.field, row.segment.value) if row.segment else ("", "")
    return row.model, row.window, *segment


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    return inert(cell) if isinstance(cell, str) else cell
