"""Charts, as Plotly's own JSON.

Plotly reads some HTML in its labels, so no user's text enters a figure: names stand in the legend,
which the template writes. A colour is the name of a CSS variable, which page.js looks up.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import cycle, groupby
from math import ceil, floor, log10
from typing import Any

import numpy as np

from streameval.errors import printable
from streameval.render.formats import decimal, percent, score
from streameval.render.words import metric_value
from streameval.results import Challenge, Check, Curves, Point, Result
from streameval.sketch.arrays import Floats, Ints
from streameval.stats.sameness import told_apart

Json = dict[str, Any]

_DRAWN = 400  # points of a curve
_BARS = 40
_UNIT = [-0.02, 1.02]
SERIES = ("--one", "--two", "--three", "--four", "--five", "--six")
_MARKS = {
    "critical": ("--critical", "circle", "●"),
    "warning": ("--warning", "triangle-up", "▲"),
    "recovered": ("--ok", "square", "■"),
    "ended": ("--muted", "x", "✕"),
    "version": ("--three", "diamond", "◆"),
    "settings": ("--muted", "star", "★"),
    "undo": ("--muted", "triangle-left", "◀"),
    "note": ("--four", "triangle-right", "▶"),
}
_DASHES = {
    "solid": "none",
    "dash": "7 4",
    "dot": "2 3",
    "dashdot": "7 3 2 3",
    "longdash": "12 4",
    "longdashdot": "12 3 2 3",
}
_TICKS = 6  # on a logarithmic axis
_LETTERS = 72  # that fit side by side under a trend in the report


@dataclass(frozen=True)
class Figure:
    """`kind` tells page.js where the slider's mark goes. With no traces, `note` says why."""

    kind: str
    title: str
    note: str
    traces: list[Json] = field(default_factory=list)
    layout: Json = field(default_factory=dict)
    legend: Sequence[tuple[str, str]] = ()  # names with their colours

    def dashes(self, colour: str) -> str:
        """Those of its line in this colour, for a key that can be told apart in black and white."""
        lines = (trace["line"] for trace in self.traces if "lines" in trace["mode"])
        drawn = (line for line in lines if line["color"] == colour and line["width"])
        return _DASHES[next((line.get("dash") for line in drawn), None) or "solid"]


def of_result(result: Result) -> list[Figure]:
    curves = result.curves
    if not curves or not curves.gap:
        return []
    rows, axis = thinned(curves), _score_axis(curves)
    return [
        _ks(result, curves, rows, axis),
        _distribution(curves, axis),
        roc([result]),
        *([precision_recall([result])] if "average_precision" in result.metrics else []),
        _calibration(result, curves),
    ]


def of_challenge(challenge: Challenge) -> list[Figure]:
    if not challenge.trend:
        return []
    return [_narrowing(challenge), roc(challenge.results), precision_recall(challenge.results)]


def thinned(curves: Curves) -> Ints:
    """Rows at even steps along the ROC curve, which always include the ends and the KS point."""
    along = np.add(curves.tpr, curves.fpr)
    steps = along.searchsorted(np.linspace(0, 2, _DRAWN)).clip(max=len(along) - 1)
    return np.union1d(steps, [0, len(along) - 1, _ks_row(curves)])


def roc(results: Sequence[Result]) -> Figure:
    traces = [_guide([0, 1], [0, 1])]
    for index, curves in enumerate(result.curves for result in results if result.curves):
        rows = thinned(curves)
        fpr, tpr = (np.append(0, np.take(rate, rows)) for rate in (curves.fpr, curves.tpr))
        traces.append(_series(fpr, tpr, index, "FPR %{x:.3f}, TPR %{y:.3f}"))
    layout = _axes("False positive rate", "True positive rate", range=_UNIT)
    note = f"AUC {_listed(results, 'roc_auc')}. The diagonal is chance."
    kind = "roc" if len(results) == 1 else "rocs"  # the slider's mark is of one model
    return Figure(kind, "ROC curve", note, traces, layout, _names(results))


def precision_recall(results: Sequence[Result]) -> Figure:
    prevalence = results[0].metrics["prevalence"]
    traces = [_guide([0, 1], [prevalence] * 2)]
    for index, result in enumerate(results):
        if curves := result.curves:
            rows = thinned(curves)
            recall = np.append(0, np.take(curves.tpr, rows))
            precision = np.take(curves.precision, np.append(rows[0], rows))
            hover = "recall %{x:.3f}, precision %{y:.3f}"
            traces.append(_series(recall, precision, index, hover, shape="vh"))
            even = [result.metrics["break_even"]]
            traces.append(_dots(even, even, SERIES[index % 6], "break-even %{x:.3f}", "diamond"))
    note = (
        f"Average precision {_listed(results, 'average_precision')}; "
        f"break-even (◆) {_listed(results, 'break_even')}. "
        f"The level line is the prevalence, {percent(prevalence)}."
    )
    layout = _axes("Recall", "Precision", range=_UNIT)
    kind = "pr" if len(results) == 1 else "prs"
    return Figure(kind, "Precision and recall", note, traces, layout, _names(results))


def _hover_text(text: str) -> str:
    """Plotly reads tags and entities in it, and no quotes."""
    lines = textwrap.wrap(printable(text), 50, max_lines=4, placeholder="…")
    return "".join(f"<br>{escape(line, quote=False)}" for line in lines)


def trend(
    title: str,
    x: Sequence[str],
    points: Sequence[Point],
    check: Check | None,
    marks: Sequence[tuple[str, str, str]] = (),
    names: Sequence[str] = (),
) -> Figure:
    """`x` are times or row numbers, which the product itself has written, as are their `names`.
    Each of the `marks` is a time, the level that an alert then took or a milestone, and a text."""
    ks, auc = [point.ks for point in points], [point.roc_auc for point in points]
    traces = []
    for defined, run in groupby(zip(x, points, strict=True), lambda at: at[1].ks is not None):
        if defined:
            times, intervals = zip(*((at, point.ks_interval) for at, point in run), strict=True)
            traces.append(_band(times, intervals))
    mode = {"mode": "lines+markers" if len(points) < 60 or None in ks else "lines"}
    traces.append(_line(x, ks, "--one", "%{x}<br>KS %{y:.3f}") | mode)
    traces.append(_line(x, auc, "--three", "%{x}<br>AUC %{y:.3f}", dash="dash") | mode)
    legend = [("KS, with its 95% interval", "--one"), ("AUC", "--three")]
    layout = _axes("", "", nticks=0, **(_named_ticks(x, points, names) if names else {}))
    if falls := [index for index, point in enumerate(points) if point.change_point]:
        when, level = [x[index] for index in falls], [auc[index] for index in falls]
        traces.append(_dots(when, level, "--two", "AUC fell here", "triangle-down", size=14))
        legend.append(("▼ change point", "--two"))
    for state, (colour, symbol, sign) in _MARKS.items():
        if chosen := [(time, text) for time, level, text in marks if level == state]:
            moments, texts = zip(*chosen, strict=True)
            dots = _dots(
                [*moments], [0.03] * len(moments), colour, f"%{{x}}<br>{state}%{{text}}", symbol
            )
            traces.append(dots | {"text": [*map(_hover_text, texts)]})
            legend.append((f"{sign} {state}", colour))
    if check:
        low, high = check.min or 0, 1 if check.max is None else check.max
        band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high}
        layout["shapes"] = [band | {"fillcolor": "--range", "layer": "below", "line": {"width": 0}}]
        legend.append((f"acceptable KS, {score(low)} to {score(high)}", "--range-strong"))
    return Figure("trend", title, "", traces, layout, legend)


def by_age(
    title: str,
    ages: Mapping[float, str],
    older: Sequence[Sequence[float | None]],
    newest: Mapping[str, Sequence[float | None]],
    form: str,
) -> Figure:
    """A line for each of the `newest` cohorts, in the range of the `older` ones at each age."""
    traces, legend = [], []
    at_each = (
        [value for value in values if value is not None] for values in zip(*older, strict=True)
    )
    ranges = {
        age: (min(values), max(values))
        for age, values in zip(ages, at_each, strict=False)
        if values
    }
    if ranges:
        traces.append(_band([*ranges], [*ranges.values()], "--range-strong"))
        legend.append((f"the range of {len(older):,} older cohorts", "--range-strong"))
    for index, (name, values) in enumerate(newest.items()):
        line = _series([*ages], values, index, f"%{{y:{form}}}")
        traces.append(line | {"mode": "lines+markers"})
        legend.append((name, SERIES[index]))
    shown, room = list[float](), max(ages) / 8
    for age in ages:
        shown += [age] if not shown or age - shown[-1] > room else []
    ticks = {"tickvals": shown, "ticktext": [ages[age] for age in shown]}
    layout = _axes("Age", "", range=[0, 1.05 * max(ages)], tickangle=0, **ticks)
    layout["yaxis"] |= {"range": None, "tickformat": form}
    return Figure("vintages", title, "", traces, layout, legend)


def _named_ticks(x: Sequence[str], points: Sequence[Point], names: Sequence[str]) -> Json:
    """Ticks for as many periods as leave room between their names, however unevenly they lie."""
    room = (points[-1].time - points[0].time) * (max(map(len, names)) + 2) / _LETTERS
    chosen = [0]
    for place, point in enumerate(points):
        if point.time - points[chosen[-1]].time > room:
            chosen.append(place)
    return {
        "tickvals": [x[place] for place in chosen],
        "ticktext": [names[place] for place in chosen],
    }


def _log_axis(low: float, high: float) -> Json:
    """A logarithmic axis for over a factor of ten. Plotly's own ticks between the powers of ten
    are bare digits, so there they are written in full."""
    decades = range(floor(log10(low)), ceil(log10(high)) + 1)
    axis = {"type": "log", "exponentformat": "power"}
    if high / low > 1000:
        return axis | {"dtick": ceil(len(decades) / (_TICKS + 1))}
    ticks: list[float] = []
    for steps in ((1, 2, 5), (1, 3), (1,)):
        rounds = (float(f"{step}e{decade}") for decade in decades for step in steps)
        if len(ticks := [tick for tick in rounds if low <= tick <= high]) < _TICKS:
            break
    return axis | {"tickvals": ticks, "ticktext": [f"{tick:,.12g}" for tick in ticks]}


def _narrowing(challenge: Challenge) -> Figure:
    events = [look.events for look in challenge.trend]
    middle = [look.difference for look in challenge.trend]
    intervals = [look.interval for look in challenge.trend]
    low, high = zip(*intervals, strict=True)
    traces = [
        _band(events, intervals),
        _guide([events[0], events[-1]], [0, 0]),
        _line(
            [events[0], events[-1]], [-challenge.tolerance] * 2, "--two", None, width=1, dash="dash"
        ),
        _line(events, middle, "--one", "%{x} events: %{y:+.4f}"),
    ]
    axis = _log_axis(events[0], events[-1]) if events[-1] > 10 * events[0] else {"nticks": 5}
    layout = _axes("Labelled events", "Difference in AUC", **axis)
    reach = max(4 * (high[-1] - low[-1]), 1e-4)
    ends = (
        min(max(min(low), middle[-1] - reach), -challenge.tolerance),
        max(min(max(high), middle[-1] + reach), 0),
    )
    layout["yaxis"]["range"] = [ends[0] - reach / 20, ends[1] + reach / 20]
    legend = [("challenger less champion", "--one"), ("tolerance", "--two")]
    return Figure(
        "gap", "The narrowing interval", "Earlier looks are approximate.", traces, layout, legend
    )


def _ks(result: Result, curves: Curves, rows: Ints, axis: Json) -> Figure:
    x, row = np.take(curves.threshold, rows), _ks_row(curves)
    traces = [
        _line(x, np.take(rate, rows), colour, f"score %{{x:.8~g}}, {name} %{{y:.3f}}", dash=dash)
        for name, rate, colour, dash in (
            ("TPR", curves.tpr, "--two", "solid"),
            ("FPR", curves.fpr, "--one", "dash"),
        )
    ]
    note = "No cut-off flags positives more often than negatives."
    if (best := result.metrics["ks_threshold"]) is not None:
        gap = _line([best] * 2, [curves.fpr[row], curves.tpr[row]], "--text", None, width=3)
        traces.append(gap)
        near = told_apart([best, curves.threshold[0], curves.threshold[-1]])[best]
        note = f"The widest gap is {metric_value(result, 'ks', 3)}, near {near}."
    legend = [("positives (TPR)", "--two"), ("negatives (FPR)", "--one")]
    layout = _axes("Threshold", "Share flagged", **axis)
    return Figure("ks", "KS chart", note, traces, layout, legend)


def _distribution(curves: Curves, axis: Json) -> Figure:
    is_log = axis.get("type") == "log"
    scores = np.log10(curves.threshold) if is_log else np.array(curves.threshold)
    low, high = axis["range"]
    edges = np.linspace(low, high, _BARS + 1)
    traces = []
    for rate, colour, dash in ((curves.fpr, "--one", "dash"), (curves.tpr, "--two", "solid")):
        shares = np.histogram(scores.clip(low, high), edges, weights=np.diff(rate, prepend=0))[0]
        x, y = 10**edges if is_log else edges, np.append(shares, shares[-1])
        steps = _line(x, y, colour, "from %{x:.8~g}: %{y:.1%}", shape="hv", dash=dash, width=1.5)
        traces.append(steps | {"fill": "tozeroy", "fillcolor": f"{colour}-faint"})
    layout = _axes("Score", "Share of the class", **axis)
    layout["yaxis"] |= {"range": None, "tickformat": ".1~%", "rangemode": "tozero"}
    note = "Less overlap is better separation."
    legend = [("positives", "--two"), ("negatives", "--one")]
    return Figure("scores", "Scores by class", note, traces, layout, legend)


def _calibration(result: Result, curves: Curves) -> Figure:
    if not curves.calibration:
        return Figure("calibration", "Calibration", f"n/a: {result.undefined['brier']}.")
    x = [decile.mean_score for decile in curves.calibration]
    y = [decile.positive_rate for decile in curves.calibration]
    top = min(1.1 * max(*x, *y), 1.02)
    line = _line(x, y, "--one", "predicted %{x:.3g}, observed %{y:.3g}") | {"mode": "lines+markers"}
    layout = _axes("Predicted rate of a decile", "Observed rate", range=[-top / 50, top])
    layout["yaxis"]["range"] = layout["xaxis"]["range"]
    brier = decimal(result.metrics["brier"])
    note = f"Brier score {brier}. Above the diagonal, the scores understate risk."
    return Figure("calibration", "Calibration", note, [_guide([0, 1], [0, 1]), line], layout)


def _score_axis(curves: Curves) -> Json:
    """Spans all but the far tails of both classes; logarithmic if most scores would huddle at 0."""
    along = np.add(curves.tpr, curves.fpr)
    rows = along.searchsorted([0.002, 1.998]).clip(max=len(along) - 1)
    low, high = sorted(curves.threshold[row] for row in rows)
    weights = np.add(curves.tp, curves.fp)
    median = curves.threshold[int(weights.searchsorted(weights[-1] / 2))]
    is_log = min(curves.threshold) > 0 and median < high / 20
    if is_log:
        axis = _log_axis(low, high)
    else:
        axis = {"exponentformat": "none" if 1e-3 < abs(high) < 1e9 else "e"}
        if high - low < abs(high) / 100 or not 0.01 < abs(high) < 1e5:
            axis["nticks"] = 4  # their labels are long
    low, high = np.clip(np.log10([low, high]) if is_log else [low, high], -1e300, 1e300).tolist()
    pad = max((high - low) / 50, abs(high) * 1e-12) if high > low else max(abs(high) / 10, 0.1)
    return axis | {"range": [low - pad, high + pad]}


def _ks_row(curves: Curves) -> int:
    return int(np.argmax(np.round(curves.gap, 13)))


def _axes(x_title: str, y_title: str, **xaxis: object) -> Json:
    return {
        "xaxis": {"title": {"text": x_title}, "nticks": 7, **xaxis},
        "yaxis": {"title": {"text": y_title}, "range": _UNIT, "nticks": 7},
    }


def _line(
    x: Sequence[Any] | Floats,
    y: Sequence[Any] | Floats,
    colour: str,
    hover: str | None,
    **line: Any,
) -> Json:
    x, y = (axis.tolist() if isinstance(axis, np.ndarray) else axis for axis in (x, y))
    tip = {"hovertemplate": f"{hover}<extra></extra>"} if hover else {"hoverinfo": "skip"}
    return {"x": x, "y": y, "mode": "lines", "line": {"color": colour, "width": 2, **line}, **tip}


def _band(
    x: Sequence[Any], intervals: Sequence[tuple[float, float]], colour: str = "--one-faint"
) -> Json:
    """The area between the two ends of an interval at each x."""
    low, high = zip(*intervals, strict=True)
    outline = _line([*x, *x[::-1]], high + low[::-1], "--one", None, width=0)
    return outline | {"fill": "toself", "fillcolor": colour}


def _series(
    x: Sequence[Any] | Floats, y: Sequence[Any] | Floats, index: int, hover: str, **line: Any
) -> Json:
    return _line(x, y, SERIES[index % 6], hover, dash=[*_DASHES][index % 6], **line)


def _guide(x: Sequence[Any], y: Sequence[Any]) -> Json:
    return _line(x, y, "--muted", None, width=1, dash="dot")


def _dots(
    x: Sequence[Any], y: Sequence[Any], colour: str, hover: str, symbol: str, size: int = 10
) -> Json:
    marker = {"color": colour, "symbol": symbol, "size": size}
    return _line(x, y, colour, hover) | {"mode": "markers", "marker": marker}


def _listed(results: Sequence[Result], metric: str) -> str:
    return ", ".join(metric_value(result, metric, 3) for result in results)


def _names(results: Sequence[Result]) -> list[tuple[str, str]]:
    return [*zip((result.model for result in results), cycle(SERIES))] if len(results) > 1 else []
