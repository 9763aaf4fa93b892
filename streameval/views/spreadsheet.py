"""Periods and gains tables as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

import msgspec

from streameval.errors import inert
from streameval.report import Band, Result
from streameval.stats.metrics import METRICS

_PLACE = ("model", "window", "segment", "value")


def periods_csv(results: Iterable[Result]) -> str:
    counts = ("positives", "negatives", "unlabelled")
    header = (*_PLACE, "start", "end", *counts, *METRICS, "ks_band", "alerts", "change_point")
    return _csv(
        header,
        (
            (
                *_place(each),
                *(time and time.isoformat() for time in (each.start, each.end)),
                *(getattr(each, count) for count in counts),
                *each.metrics.values(),
                each.ks_band,
                "; ".join(f"{a.metric} {a.side} {a.severity}" for a in each.alerts),
                str(each.change_point).lower(),
            )
            for each in results
        ),
    )


def gains_csv(results: Iterable[Result]) -> str:
    return _csv(
        (*_PLACE, "decile", *Band.__struct_fields__),
        (
            (*_place(each), number, *msgspec.structs.astuple(band))
            for each in results
            for number, band in enumerate(each.curves.gains if each.curves else (), 1)
        ),
    )


def _place(result: Result) -> tuple[str, ...]:
    segment = (result.segment.field, result.segment.value) if result.segment else ("", "")
    return result.model, result.window, *segment


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    return inert(cell) if isinstance(cell, str) else cell
