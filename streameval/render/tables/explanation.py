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
        columns = {"segment": [str(Segment(each.field, each.value)) for each in segments]}
        columns["before"] = [decimal(each.before, 3) for each in segments]
        columns["after"] = [decimal(each.after, 3) for each in segments]
        title = f"{METRICS[found.metric].title} by segment"
        grids.append(filled(title, columns | falls_of(segments), ["before", "after"]))
    return grids


def drifted(features: Sequence[FeatureDrift]) -> Grid:
    rows = [
        (
            f.field,
            f"{f.score_shift:.2f}",
            f"{f.psi:.3f}",
            *map(percent, (f.missing_before, f.missing_after)),
        )
        for f in features
    ]
    headers = ("field", "moves the score", "PSI", "missing before", "missing after")
    return Grid("Drift, by how far it moves the score (in standard deviations)", headers, rows)
