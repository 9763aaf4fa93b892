"""Tables with a line for each window, period or segment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from statistics import median

from streameval.errors import printable
from streameval.explanations.explanation import SegmentChange
from streameval.render import words
from streameval.render.findings import is_validation
from streameval.render.formats import percent
from streameval.render.periods import is_by_rows, names
from streameval.render.tables.grid import Grid, filled
from streameval.results import Result, Segment
from streameval.stats.maturity import is_immature
from streameval.stats.metrics import psi_reading


def summary(
    title: str,
    first: str,
    named: Sequence[tuple[str, Result]],
    more: Mapping[str, list[str]] | None = None,
    *,
    validated: bool = False,
) -> Grid:
    """A line for each result. Those of a model that is `validated` have their calibration."""
    results = [result for _, result in named]

    def metric(name: str) -> list[str]:
        return [words.doubt(row, name) or words.metric_value(row, name, 3) for row in results]

    waiting = any(result.unlabelled for result in results)
    has_classes = any(result.classes for result in results)
    columns = {
        first: [name for name, _ in named],
        "pos": [f"{result.positives:,}" for result in results if not result.classes],
        "neg": [f"{result.negatives:,}" for result in results if not result.classes],
        "labels": [f"{result.labelled:,}" for result in results if result.classes],
        "labelled": [percent(result.labelled_share) for result in results if waiting],
        "AUC": metric("roc_auc"),
        "KS": metric("ks"),
        **(more or {}),
        "band": ["" if words.doubt(result, "ks") else result.ks_band or "" for result in results],
        "prec.": metric("precision"),
        "recall": metric("recall"),
        "F1": metric("f1") if has_classes else [],
        "accuracy": metric("accuracy") if has_classes else [],
        "at FPR": metric("recall_at_fpr"),
        "of money": metric("amount_recall"),
        "group AUC": metric("group_auc"),
        "calib.": metric("calibration_ratio")
        if validated or any(map(_watches_calibration, results))
        else [],
        "PSI": metric("psi"),
        "drift": [_drift(result) for result in results],
        "est. AUC": metric("estimated_roc_auc"),
        "alert": [words.verdict(result) for result in results],
        "covers": ["" if result.complete else "partial" for result in results],
        "change": ["AUC fell" if result.change_point else "" for result in results],
    }
    if any(words.doubt(result, name) for result in results for name in ("roc_auc", "ks")):
        title += (
            " (a range: many scores share a row, so raise bins or segment_bins, or use --exact)"
        )
    return filled(title, columns, ["AUC", "KS"])


def periods(whole: Result, results: Sequence[Result], zone: tzinfo) -> Grid:
    first = "rows" if is_by_rows(results[0]) else "from"
    named = list(zip(names(results, zone), results, strict=True))
    return summary(
        f"By period ({results[0].window}{' rows' if first == 'rows' else ''})",
        first,
        named,
        {
            "fell most": [_fell_most(results, place) for place in range(len(results))],
            "in totals": ["left out" if is_immature(period) else "" for period in results],
        },
        validated=is_validation(whole),
    )


def _fell_most(results: Sequence[Result], place: int) -> str:
    """At a change point, the class whose AUC is furthest below its median in earlier periods."""
    period = results[place]
    if not (period.change_point and period.classes):
        return ""
    past = defaultdict[str, list[float]](list)
    for class_result in (
        class_result for result in results[:place] for class_result in result.classes or ()
    ):
        if (auc := class_result.metrics["roc_auc"]) is not None:
            past[class_result.name].append(auc)
    changes = [
        (auc - median(past[class_result.name]), class_result.name)
        for class_result in period.classes
        if (auc := class_result.metrics["roc_auc"]) is not None and past[class_result.name]
    ]
    change, name = min(changes, default=(0, ""))
    return f"{printable(name)} {change:+.3f}" if change < 0 else ""


def of_segments(segments: Sequence[Result], falls: Sequence[SegmentChange] = ()) -> Grid:
    known: dict[Segment | None, SegmentChange] = {
        Segment(fall.field, fall.value): fall for fall in falls
    }
    rows = [(result, known.get(result.segment)) for result in words.worst_first(segments)]
    rows.sort(key=lambda row: -((row[1] and row[1].share) or 0))
    order = "by their part in the change" if any(fall.share for fall in falls) else "worst first"
    named = [(str(result.segment), result) for result, _ in rows]
    return summary(f"Segments, {order}", "segment", named, falls_of([fall for _, fall in rows]))


def falls_of(falls: Sequence[SegmentChange | None]) -> dict[str, list[str]]:
    def change(fall: SegmentChange | None) -> str:
        if not fall or fall.before is None or fall.after is None:
            return ""
        return f"{fall.after - fall.before:+z.3f}"

    shares = [f"{fall.share:.0%}" if fall and fall.share is not None else "" for fall in falls]
    return {"changed by": [*map(change, falls)], "gone without it": shares}


def _drift(result: Result) -> str:
    reading = psi_reading(result.metrics["psi"] or 0)
    return "" if reading == "stable" else reading


def _watches_calibration(result: Result) -> bool:
    return bool(result.grades) or any(
        check.metric == "calibration_ratio" for check in result.checks
    )
