"""The tables of a model with classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.render import formats, words
from streameval.render.formats import amount, percent
from streameval.render.tables.grid import Grid, filled
from streameval.results import Result

_PAIRS = 10
_OTHERS = "(others)"


@dataclass(frozen=True)
class HeatMap(Grid):
    """`shares` has each cell's part of its row."""

    shares: Sequence[Sequence[float]] = ()


def of_classes(result: Result) -> Grid:
    names, results = zip(*words.classes_worst_first(result), strict=True)
    cells = [row.confusion for row in results]

    def metric(name: str) -> list[str]:
        return [words.doubt(row, name) or words.metric_value(row, name, 3) for row in results]

    columns = {
        "class": names,
        "events": [f"{row.positives:,}" for row in results],
        "threshold": [formats.cutoff(confusion and confusion.threshold) for confusion in cells],
        "flagged": [percent(row.metrics["flag_rate"]) for row in results],
        "prec.": metric("precision"),
        "recall": metric("recall"),
        "F1": metric("f1"),
        "AUC": metric("roc_auc"),
        "KS": metric("ks"),
        "PSI": metric("psi"),
        "alert": [words.verdict(row) for row in results],
    }
    return filled("Classes, worst first", columns, ["events"])


def confused(result: Result) -> Grid:
    names, matrix = [part.name for part in result.classes], np.array(result.matrix, np.float64)
    wrong = matrix - np.diag(matrix.diagonal())
    pairs = (divmod(cell, len(names)) for cell in (-wrong).argsort(None, "stable")[:_PAIRS])
    rows = [
        (
            names[actual],
            names[predicted],
            amount(wrong[actual, predicted]),
            percent(wrong[actual, predicted] / matrix[actual].sum()),
        )
        for actual, predicted in pairs
        if wrong[actual, predicted]
    ]
    return Grid(
        "Most confused", ("true class", "predicted as", "events", "of its class"), rows, (0, 1)
    )


def heat_map(result: Result, most: int) -> HeatMap:
    """Past `most` classes, those that take part in the fewest mistakes are pooled."""
    names, matrix = [part.name for part in result.classes], np.array(result.matrix, np.float64)
    title = "Confusion matrix: a row for each true class, and a column for each predicted one"
    if len(names) > most:
        mistakes = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
        kept = np.sort((-mistakes).argsort(kind="stable")[: most - 1])
        pooling = np.eye(len(names))[kept]
        pooling = np.vstack([pooling, 1 - pooling.sum(axis=0)])
        title += f" (the {len(kept)} most confused of {len(names)})"
        names, matrix = [*(names[index] for index in kept), _OTHERS], pooling @ matrix @ pooling.T
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    rows = [(name, *map(amount, row)) for name, row in zip(names, matrix.tolist(), strict=True)]
    return HeatMap(title, ("", *names), rows, shares=shares.tolist())
