"""The fields of an explanation."""

from collections.abc import Sequence

from streameval.explanations.explanation import Explanation, FeatureDrift
from streameval.render.formats import decimal, percent
from streameval.render.tables.grid import Grid, filled
from streameval.render.tables.lines import falls_of
from streameval.results import Segment
from streameval.stats.metrics import METRICS


def of_explanation(found: Explanation, most: int | None = None) -> list[Grid]:
    grids = [drifted(found.features[:most])] if found.features else []
    if segments := found.segments[:most]:
        columns = {"segment": [str(Segment(fall.field, fall.value)) for fall in segments]}
        columns["before"] = [decimal(fall.before, 3) for fall in segments]
        columns["after"] = [decimal(fall.after, 3) for fall in segments]
        title = f"{METRICS[found.metric].title} by segment"
        grids.append(filled(title, columns | falls_of(segments), ["before", "after"]))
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
