"""Models against each other."""

from collections.abc import Sequence

from streameval.render import formats, words
from streameval.render.formats import ABOUT, amount, decimal, percent
from streameval.render.tables.grid import Grid, with_key
from streameval.render.tables.result import is_f1
from streameval.results import Challenge, Comparison, Result
from streameval.stats.challenge import BINS
from streameval.stats.measure import ratio
from streameval.stats.metrics import METRICS


def side_by_side(results: Sequence[Result]) -> Grid:
    rows = [
        (metric.title, *(words.metric_value(result, name) for result in results))
        for name, metric in METRICS.items()
        if any(result.metrics.get(name) is not None for result in results)
        and not is_f1(results[0], name)
    ]
    rows.insert(
        1,
        ("  95% interval", *(formats.span(result.intervals.get("roc_auc")) for result in results)),
    )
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


def of_challenge(found: Challenge) -> list[Grid]:
    grids = []
    if found.events:

        def cell(name: str, value: float | None) -> str:
            is_binned = name == "ks" and value is not None and found.events > BINS
            return ABOUT + decimal(value) if is_binned else decimal(value)

        rows = [
            (METRICS[name].title, cell(name, found.champion_metrics[name]), cell(name, value))
            for name, value in found.metrics.items()
        ]
        title = "Side by side, each at its own threshold"
        grids.append(with_key(Grid(title, ("metric", found.champion, found.model), rows)))
    if found.swaps:
        names = {"challenger": f"only {found.model}", "champion": f"only {found.champion}"}
        swaps = [
            (
                names.get(swap.flagged_by, swap.flagged_by),
                amount(events := swap.positives + swap.negatives),
                amount(swap.positives),
                percent(ratio(swap.positives, events)),
            )
            for swap in found.swaps
        ]
        grids.append(Grid("The swap set", ("flagged by", "events", "positives", "rate"), swaps))
    if found.worse_segments:
        gaps = [
            (str(gap.segment), f"{gap.difference:+.3f}", formats.span(gap.interval))
            for gap in found.worse_segments
        ]
        grids.append(
            Grid("Segments in which it is clearly worse", ("segment", "AUC", "interval"), gaps)
        )
    return grids
