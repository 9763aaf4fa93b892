"""Tables of plain text, which the terminal and the page each dress in their own way.

These set several things side by side: windows, periods, segments, models, batches or alerts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from statistics import median

from streameval.errors import printable
from streameval.explanations.explanation import Explanation, FeatureDrift, SegmentChange
from streameval.render import findings, formats, words
from streameval.render.formats import ABOUT, NA, amount, decimal, percent
from streameval.render.pack import Section, overall
from streameval.render.periods import Period
from streameval.results import Challenge, Comparison, Health, Result, Segment, Upload
from streameval.stats.challenge import BINS
from streameval.stats.maturity import left_out_of_totals
from streameval.stats.metrics import METRICS, psi_reading, ratio

_TEXT_COLUMNS = ("band", "alert", "covers", "change", "drift", "risk", "outcomes", "screen")

_ASPECTS = ("Discrimination", "Calibration", "Stability")


@dataclass(frozen=True)
class Grid:
    """A table of plain text.

    `text` holds the positions of the columns that are words, where the others are numbers.
    The columns that are named in `states` hold verdicts.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text: Sequence[int] = (0,)
    states: Sequence[str] = ("alert",)


def filled(title: str, columns: Mapping[str, Sequence[str]], always: Sequence[str]) -> Grid:
    """Columns that would be empty throughout are left out. The first is of words."""
    kept = {name: cells for name, cells in columns.items() if name in always or {*cells} - {"", NA}}
    text = [
        index for index, name in enumerate(kept) if name in (next(iter(columns)), *_TEXT_COLUMNS)
    ]
    return with_key(Grid(title, list(kept), list(zip(*kept.values(), strict=True)), text))


def with_key(grid: Grid) -> Grid:
    """If any figure is marked as approximate, the title says what the mark means."""
    if any(cell.startswith(ABOUT) for row in grid.rows for cell in row):
        return replace(grid, title=f"{grid.title} ({ABOUT} is approximate, from binned scores)")
    return grid


def metric_column(results: Sequence[Result], name: str) -> list[str]:
    """A metric of each result: its value, or its bounds where those are far apart."""
    return [words.doubt(result, name) or words.metric_value(result, name, 3) for result in results]


def summary(
    title: str,
    first: str,
    named: Sequence[tuple[str, Result]],
    more: Mapping[str, list[str]] | None = None,
    *,
    validated: bool = False,
) -> Grid:
    """A row for each result. Those of a model that is `validated` have their positive rate
    and their calibration."""
    results = [result for _, result in named]
    metric = partial(metric_column, results)
    waiting = any(result.unlabelled for result in results)
    shows_calibration = validated or any(map(_watches_calibration, results))
    has_classes = any(result.classes for result in results)
    columns = {
        first: [name for name, _ in named],
        "pos": [f"{result.positives:,}" for result in results if not result.classes],
        "neg": [f"{result.negatives:,}" for result in results if not result.classes],
        "labels": [f"{result.labelled:,}" for result in results if result.classes],
        "blocked": [f"{result.blocked:,}" if result.blocked else "" for result in results],
        "labelled": [percent(result.labelled_share) for result in results if waiting],
        "rate": [percent(result.metrics.get("prevalence")) for result in results if validated],
        "AUC": metric("roc_auc"),
        "KS": metric("ks"),
        **(more or {}),
        "band": ["" if words.doubt(result, "ks") else result.ks_band or "" for result in results],
        "prec.": metric("precision"),
        "recall": metric("recall"),
        "F1": metric("f1") if has_classes else [],
        "accuracy": metric("accuracy") if has_classes else [],
        "at FPR": metric("recall_at_fpr"),
        "amount recall": metric("amount_recall"),
        "group AUC": metric("group_auc"),
        "calib.": metric("calibration_ratio") if shows_calibration else [],
        "PSI": metric("psi"),
        "drift": [_drift(result) for result in results],
        "est. AUC": metric("estimated_roc_auc"),
        "alert": [words.verdict(result) for result in results],
        "covers": ["" if result.complete else "partial" for result in results],
        "outcomes": [words.maturity(result) for result in results],
        "change": ["AUC fell" if result.change_point else "" for result in results],
    }
    if any(words.doubt(result, name) for result in results for name in ("roc_auc", "ks")):
        title += (
            " (a range: many scores share a row, so raise bins or segment_bins, or use --exact)"
        )
    return filled(title, columns, ["AUC", "KS"])


def of_periods(whole: Result, periods: Sequence[Period]) -> Grid:
    results, is_by_rows = [period.result for period in periods], periods[0].is_by_rows
    left_out = left_out_of_totals(results)
    return summary(
        f"By period ({results[0].window}{' rows' if is_by_rows else ''})",
        "rows" if is_by_rows else "from",
        [(period.label, period.result) for period in periods],
        {
            "fell most": [_fell_most(results, place) for place in range(len(results))],
            "in totals": ["left out" if period in left_out else "" for period in results],
        },
        validated=findings.is_validation(whole),
    )


def _fell_most(results: Sequence[Result], place: int) -> str:
    """At a change point, the class whose AUC is furthest below its median in earlier periods."""
    period = results[place]
    if not (period.change_point and period.classes):
        return ""
    past = defaultdict[str, list[float]](list)
    for class_result in (part for result in results[:place] for part in result.classes):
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
    return summary(f"Segments, {order}", "segment", named, _falls_of([fall for _, fall in rows]))


def _falls_of(falls: Sequence[SegmentChange | None]) -> dict[str, list[str]]:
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


def of_models(sheets: Sequence[Section], health: Sequence[Health]) -> Grid:
    """A row for each window of each model."""
    rows = []
    for sheet in sheets:
        whole, colours = sheet.result, {found.aspect: found.colour for found in sheet.findings}
        checks = [check for check in health if check.model == whole.model]
        rows.append(
            (
                whole.model,
                whole.window if whole.complete else f"{whole.window} (partial)",
                words.metric_value(whole, "roc_auc", 3),
                words.metric_value(whole, "ks", 3),
                *(colours.get(aspect, "") for aspect in _ASPECTS),
                overall([sheet], checks).colour,
            )
        )
    states = (*map(str.lower, _ASPECTS), "overall")
    headers = ("model", "window", "AUC", "KS", *states)
    return with_key(Grid("The verdict on each model", headers, rows, (0, 1, 4, 5, 6, 7), states))


def batches(uploads: Sequence[Upload], zone: tzinfo) -> Grid:
    rows = [
        (
            upload.name,
            ", ".join(upload.models),
            f"{upload.events:,}",
            formats.between(upload.first, upload.last, zone),
            "undone" if upload.undone else "kept" if upload.kept else "not all kept",
        )
        for upload in uploads
    ]
    return Grid(
        "Batches, newest first", ("batch", "models", "events", "arrived", ""), rows, (0, 1, 3, 4)
    )


def side_by_side(results: Sequence[Result]) -> Grid:
    rows = [
        (metric.title, *(words.metric_value(result, name) for result in results))
        for name, metric in METRICS.items()
        if any(result.metrics.get(name) is not None for result in results)
        and not is_f1(results[0], name)
    ]
    intervals = (formats.span(result.intervals.get("roc_auc")) for result in results)
    rows.insert(1, ("  95% interval", *intervals))
    return Grid("Metrics", ("metric", *(result.model for result in results)), rows)


def segments_side_by_side(models: Sequence[tuple[Result, Sequence[Result]]]) -> Grid:
    rows = [
        (
            str(same[0].segment),
            f"{same[0].positives:,}",
            f"{same[0].negatives:,}",
            *(decimal(result.metrics["roc_auc"]) for result in same),
        )
        for same in zip(*(segments for _, segments in models), strict=True)
    ]
    return Grid(
        "AUC by segment", ("segment", "pos", "neg", *(whole.model for whole, _ in models)), rows
    )


def pairs(comparison: Comparison) -> Grid:
    rows = [
        (
            f"{pair.first} - {pair.second}",
            f"{pair.auc_difference:+.4f}",
            formats.span(pair.interval, 4),
            decimal(pair.z, 3),
            formats.p_value(pair.p_adjusted),
            pair.roc or "neither",
            pair.pr or "neither",
        )
        for pair in comparison.pairs
    ]
    p_header = "p (Holm)" if len(rows) > 1 else "p"
    headers = ("pair", "AUC", "95% interval", "z", p_header, "ROC encloses", "PR encloses")
    return Grid("Paired DeLong test", headers, rows, (0, 5, 6))


def of_challenge(challenge: Challenge) -> list[Grid]:
    grids = []
    if challenge.events:

        def cell(name: str, value: float | None) -> str:
            is_binned = name == "ks" and value is not None and challenge.events > BINS
            return ABOUT + decimal(value) if is_binned else decimal(value)

        rows = [
            (METRICS[name].title, cell(name, challenge.champion_metrics[name]), cell(name, value))
            for name, value in challenge.metrics.items()
        ]
        title = "Side by side, each at its own threshold"
        grids.append(with_key(Grid(title, ("metric", challenge.champion, challenge.model), rows)))
    if challenge.swaps:
        names = {"challenger": f"only {challenge.model}", "champion": f"only {challenge.champion}"}
        has_unlabelled = any(swap.unlabelled for swap in challenge.swaps)
        swaps = [
            (
                names.get(swap.flagged_by, swap.flagged_by),
                amount(swap.positives + swap.negatives + swap.unlabelled),
                *([amount(swap.unlabelled)] if has_unlabelled else []),
                amount(swap.positives),
                percent(ratio(swap.positives, swap.positives + swap.negatives)),
            )
            for swap in challenge.swaps
        ]
        counts = ("events", "unlabelled") if has_unlabelled else ("events",)
        grids.append(Grid("The swap set", ("flagged by", *counts, "positives", "rate"), swaps))
    if challenge.worse_segments:
        gaps = [
            (str(gap.segment), f"{gap.difference:+.3f}", formats.span(gap.interval))
            for gap in challenge.worse_segments
        ]
        grids.append(
            Grid("Segments in which it is clearly worse", ("segment", "AUC", "interval"), gaps)
        )
    return grids


def is_f1(result: Result, name: str) -> bool:
    return name == "f_beta" and result.metrics[name] == result.metrics["f1"]


def of_explanation(explanation: Explanation, most: int | None = None) -> list[Grid]:
    grids = [drifted(explanation.features[:most])] if explanation.features else []
    if segments := explanation.segments[:most]:
        columns = {"segment": [str(Segment(fall.field, fall.value)) for fall in segments]}
        columns["before"] = [decimal(fall.before, 3) for fall in segments]
        columns["after"] = [decimal(fall.after, 3) for fall in segments]
        title = f"{METRICS[explanation.metric].title} by segment"
        grids.append(filled(title, columns | _falls_of(segments), ["before", "after"]))
    return grids


def drifted(features: Sequence[FeatureDrift]) -> Grid:
    rows = [
        (
            feature.field,
            f"{feature.score_shift:.2f}",
            f"{feature.psi:.3f}",
            *map(percent, (feature.missing_before, feature.missing_after)),
        )
        for feature in features
    ]
    headers = ("field", "moves the score", "PSI", "missing before", "missing after")
    return Grid("Drift, by how far it moves the score (in standard deviations)", headers, rows)
