"""What looks like a mistake in the way that a model's events are written."""

from streameval.errors import shown
from streameval.events.batch import SPELLINGS
from streameval.ingest.segments import Segments
from streameval.results import Hint
from streameval.storage.counters import Counters

MIXED_NEGATIVES = (
    "Both 0 and -1 have come as labels, and both count as negative. If -1 means unknown, "
    "name it in the setting indeterminate, or send null for it."
)
_NO_PREDICTIONS = (
    "Labels have come for this model, but no row has had a score. Unless its predictions are "
    "still to be read, check the model's name, and that the setting fields.score names the scores."
)
_SIMILAR_SEGMENTS = "These segments differ only in how they are written, but count apart"


def mixes_negatives(counters: Counters) -> bool:
    return counters.spellings == sum(SPELLINGS.values())


def feed_hints(counters: Counters, segments: Segments) -> list[Hint]:
    hints = [Hint("mixed_negatives", MIXED_NEGATIVES)] if mixes_negatives(counters) else []
    if counters.events and not counters.last_prediction:
        hints.append(Hint("no_predictions", _NO_PREDICTIONS))
    if alike := segments.alike:
        pairs = "; ".join(f"{a.field} {shown(a.value)} and {shown(b.value)}" for a, b in alike[:3])
        more = ", and more" if alike[3:] else ""
        hints.append(Hint("similar_segments", f"{_SIMILAR_SEGMENTS}: {pairs}{more}."))
    return hints
