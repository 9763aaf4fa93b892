"""Periods, gains tables and the record of alerts as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from streameval.errors import inert
from streameval.render import words
from streameval.results import Alert, Band, Change, Result
from streameval.stats.metrics import CLASS_METRICS, SHOWN

_PLACE = ("model", "window", "segment", "value")
# So that no released column moves, these come last. The further ones are there if they are set.
_APPENDED = ("flag_rate", "mean_score", "normalized_entropy", "calibration_ratio")
_FURTHER = [name for name, each in SHOWN.items() if each.setting or name in CLASS_METRICS]


def periods_csv(results: Sequence[Result]) -> str:
    counts, rows = ("positives", "negatives", "unlabelled"), _with_classes(results)
    first = [name for name in SHOWN if name not in (*_APPENDED, *_FURTHER)]
    last = [*_APPENDED, *(name for name in _FURTHER if any(name in r.metrics for r in results))]
    return _csv(
        (
            *_PLACE,
            "start",
            "end",
            *counts,
            *first,
            "ks_band",
            "alerts",
            "change_point",
            *last,
            *_class_header(results),
        ),
        (
            (
                *_place(each),
                *(time and time.isoformat() for time in (each.start, each.end)),
                *(getattr(each, count) for count in counts),
                *(each.metrics[name] for name in first),
                each.ks_band,
                "; ".join(_alert(alert) for alert in each.alerts),
                str(each.change_point).lower(),
                *map(each.metrics.get, last),
                *of,
            )
            for each, of in rows
        ),
    )


def gains_csv(results: Sequence[Result]) -> str:
    return _csv(
        (*_PLACE, "decile", *Band.__struct_fields__, *_class_header(results)),
        (
            (*_place(each), number, *msgspec.structs.astuple(band), *of)
            for each, of in _with_classes(results)
            for number, band in enumerate(each.curves.gains if each.curves else (), 1)
        ),
    )


def changes_csv(changes: Iterable[Change]) -> str:
    place = ("time", "model", "window", "segment", "segment_value", "check", "side")
    figures = ("value", "lower", "upper", "limit", "positives", "negatives", "unlabelled")
    return _csv(
        (*place, "previous", "level", *figures, "message", "deliveries", "feature", "class"),
        (
            (
                *(each.time.isoformat(), each.model, each.window),
                *((each.segment.field, each.segment.value) if each.segment else ("", "")),
                *(each.check, each.side, each.previous, words.change(each)),
                *(each.value, *(each.interval or ("", "")), each.limit),
                *(each.positives, each.negatives, each.unlabelled, each.message),
                "; ".join(
                    f"{d.receiver} {d.status}" + (f" {d.time.isoformat()}" if d.time else "")
                    for d in each.deliveries
                ),
                each.feature,
                each.class_name,
            )
            for each in changes
        ),
    )


def _class_header(results: Sequence[Result]) -> list[str]:
    return ["class"] * any(each.classes for each in results)


def _with_classes(results: Sequence[Result]) -> Iterator[tuple[Result, list[str]]]:
    """Each result and then each of its classes, with the cell for that header."""
    blank = [""] * len(_class_header(results))
    for result in results:
        yield result, blank
        yield from ((result.of_class(each.name), [each.name]) for each in result.classes)


def _alert(alert: Alert) -> str:
    return " ".join(filter(None, [alert.metric, alert.about, alert.side, alert.severity]))


def _place(result: Result) -> tuple[str, ...]:
    segment = (result.segment.field, result.segment.value) if result.segment else ("", "")
    return result.model, result.window, *segment


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    return inert(cell) if isinstance(cell, str) else cell
