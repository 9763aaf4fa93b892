"""A Report in the terminal: a line for each window, or one result in full."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from streameval.errors import printable
from streameval.report import Confusion, Curves, Report, Result
from streameval.stats.evidence import Need
from streameval.stats.metrics import METRICS, psi_reading
from streameval.views import words
from streameval.views.words import amount, decimal, percent

Shown = Iterator[RenderableType]

_STYLES = {
    **dict.fromkeys(["critical", "none", "shifted"], "bold red"),
    **dict.fromkeys(["warning", "marginal", "suspicious", "drifting"], "yellow"),
    **dict.fromkeys(["ok", "fair", "good", "excellent", "stable"], "green"),
    **dict.fromkeys(["no verdict", words.NA], "dim"),
}


def overview(report: Report) -> Shown:
    for model, own in groupby(report.results, lambda result: result.model):
        results = list(own)
        yield heading(model)
        yield result_table("window", [(r.window, r) for r in results if not r.segment])
        yield from alerts(results)
        by_message: dict[str, list[str]] = {}
        for result in results:
            for hint in () if result.segment else result.hints:
                by_message.setdefault(hint.message, []).append(result.window)
        for message, windows in by_message.items():
            yield note("note", f"{', '.join(windows)}: {message}", "cyan")
        if any(result.segment for result in results):
            yield Text("  Segments are in each window's details: add --window.", "dim")
        yield Text()
    yield from rejected(report.rejected)


def in_full(report: Report) -> Shown:
    for result, segments in report.by_window():
        yield from details(result, segments)
        yield Text()
    yield from rejected(report.rejected)


def details(result: Result, segments: Sequence[Result]) -> Shown:
    yield heading(f"{result.model} · {result.window}", words.coverage(result))
    yield Text(
        f"  {result.positives:,} positives, {result.negatives:,} negatives, "
        f"{result.unlabelled:,} unlabelled ({percent(result.labelled_share)} labelled)"
    )
    yield from alerts([result, *segments])
    yield from (note("note", hint.message, "cyan") for hint in result.hints)
    yield from section("Metrics", _metrics(result))
    if result.confusion and result.curves:
        sign = ">=" if result.curves.higher_is_positive else "<="
        title = f"Confusion at score {sign} {words.cutoff(result.confusion.threshold)}"
        yield from section(title, _confusion(result.confusion))
    if result.curves and result.curves.gains:
        yield from section("Gains by decile, likeliest positives first", _gains(result.curves))
    if result.curves and result.curves.drift:
        yield from section("Score drift from the reference", _drift(result.curves))
    if segments:
        rows = [(str(each.segment), each) for each in words.worst_first(segments)]
        yield from section("Segments, worst first", result_table("segment", rows))


def result_table(title: str, named: Sequence[tuple[str, Result]]) -> Table:
    """Columns that would be empty throughout are left out."""
    results = [result for _, result in named]
    columns: dict[str, list[str]] = {
        title: [name for name, _ in named],
        "pos": [f"{r.positives:,}" for r in results],
        "neg": [f"{r.negatives:,}" for r in results],
        "labelled": [percent(r.labelled_share) for r in results],
        "AUC": [decimal(r.metrics["roc_auc"], 3) for r in results],
        "KS": [decimal(r.metrics["ks"], 3) for r in results],
        "band": [r.ks_band or "" for r in results],
        "prec.": [decimal(r.metrics["precision"], 3) for r in results],
        "recall": [decimal(r.metrics["recall"], 3) for r in results],
        "PSI": [decimal(r.metrics["psi"], 3) for r in results],
        "est. AUC": [decimal(r.metrics["estimated_roc_auc"], 3) for r in results],
        "alert": [words.verdict(r) for r in results],
        "change": ["AUC fell" if r.change_point else "" for r in results],
    }
    if not any(r.unlabelled for r in results):
        del columns["labelled"], columns["est. AUC"]
    kept = {
        name: cells
        for name, cells in columns.items()
        if name in (title, "AUC", "KS") or set(cells) - {"", words.NA}
    }
    return table(kept, zip(*kept.values(), strict=True), left=(title, "band", "alert", "change"))


def alerts(results: Iterable[Result]) -> Shown:
    for result in results:
        for alert in result.alerts:
            sentence = f"{words.place(result)}: {words.alert_sentence(result, alert)}"
            yield note(alert.severity, sentence, _STYLES[alert.severity])


def rejected(counts: Mapping[str, int]) -> Shown:
    if counts:
        parts = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        yield Text(printable(f"Rejected events: {parts}"), "yellow")


def heading(title: str, aside: str = "") -> Text:
    return Text.assemble((printable(title), "bold"), (f"  {aside}" if aside else "", "dim"))


def section(title: str, content: RenderableType) -> Shown:
    yield from (Text(), heading(title), content)


def note(label: str, message: str, style: str) -> Table:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_row(Text(label, style), Text(printable(message)))
    return grid


def table(headers: Iterable[str], rows: Iterable[Iterable[str]], left: Sequence[str] = ()) -> Table:
    """Cells are plain text, never markup; they fold and are never cut."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), header_style="dim")
    for index, header in enumerate(headers):
        made.add_column(
            Text(" " * (not index) + printable(header)),
            justify="left" if header in left else "right",
            overflow="fold",
        )
    for first, *cells in rows:
        styled = (Text(printable(cell), _STYLES.get(cell, "")) for cell in cells)
        made.add_row(Text(" " + printable(first)), *styled)
    return made


def _metrics(result: Result) -> Table:
    psi = result.metrics["psi"]
    remarks = {"ks": result.ks_band or "", "psi": "" if psi is None else psi_reading(psi)}
    for name, (low, high) in result.bounds.items():
        if high - low > 1e-9:
            slack = (
                f"binning {'+' if name == 'ks' else '±'}{high - (result.metrics[name] or 0):.1g}"
            )
            remarks[name] = ", ".join(filter(None, [remarks.get(name), slack]))
    rows = []
    for name, metric in METRICS.items():
        reason = result.undefined.get(name)
        is_f1 = name == "f_beta" and result.metrics[name] == result.metrics["f1"]
        if reason != Need.REFERENCE.value and not is_f1:
            blind = "assumes scores keep their meaning" if name.startswith("estimated") else ""
            interval = words.span(result.intervals.get(name))
            remark = reason or remarks.get(name, blind)
            rows.append((metric.title, words.metric_value(result, name), interval, remark))
    return table(("metric", "value", "95% interval", ""), rows, left=("metric", ""))


def _confusion(c: Confusion) -> Table:
    about = "" if c.exact else "about "
    rows = [
        ("actually positive", f"{about}{amount(c.tp)} TP", f"{about}{amount(c.fn)} FN"),
        ("actually negative", f"{about}{amount(c.fp)} FP", f"{about}{amount(c.tn)} TN"),
    ]
    return table(("", "predicted positive", "predicted negative"), rows, left=("",))


def _gains(curves: Curves) -> Table:
    rows = (
        (
            f"{band.low:.4g}",
            f"{band.high:.4g}",
            amount(band.positives),
            amount(band.negatives),
            percent(band.positive_rate),
            percent(band.positive_share),
            percent(band.negative_share),
            decimal(band.ks, 3),
            decimal(band.lift, 2),
        )
        for band in curves.gains
    )
    return table(("from", "to", "pos", "neg", "rate", "cum. pos", "cum. neg", "KS", "lift"), rows)


def _drift(curves: Curves) -> Table:
    rows = (
        (
            "" if each.low is None else f"{each.low:.4g}",
            "" if each.high is None else f"{each.high:.4g}",
            percent(each.reference_share),
            percent(each.share),
            f"{each.psi:.4f}",
        )
        for each in curves.drift
    )
    return table(("above", "up to", "reference", "now", "part of PSI"), rows)
