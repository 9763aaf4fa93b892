"""Results as tables of plain text, which the terminal and the page each dress in their own way."""

from streameval.render.tables.comparison import (
    of_challenge,
    pairs,
    segments_side_by_side,
    side_by_side,
)
from streameval.render.tables.explanation import drifted, of_explanation
from streameval.render.tables.grid import Grid
from streameval.render.tables.lines import periods, summary
from streameval.render.tables.models import of_models
from streameval.render.tables.records import batches, changes
from streameval.render.tables.result import asked, of_result
from streameval.render.tables.validation import calibration, drift, grades, of_features

__all__ = [
    "Grid",
    "asked",
    "batches",
    "calibration",
    "changes",
    "drift",
    "drifted",
    "grades",
    "of_challenge",
    "of_explanation",
    "of_features",
    "of_models",
    "of_result",
    "pairs",
    "periods",
    "segments_side_by_side",
    "side_by_side",
    "summary",
]
