"""What is stored of an id, so that a late label finds its prediction."""

import msgspec

from streameval.monitor.changes import UNRANKED
from streameval.stats.arrays import UNLABELLED


class Entry(msgspec.Struct, array_like=True, gc=False):
    """What is remembered of an id: its label, and where its prediction was counted.

    It is stored as an array, and the schema finds `label` and `rank` by their positions.
    """

    label: int = UNLABELLED
    score: float | None = None
    weight: float = 1.0
    time: int = 0
    day: int = 0
    serial: int = 0
    rank: int = UNRANKED
    segments: list[int] = []

    @property
    def waiting(self) -> str | None:
        return "label" if self.score is None else "prediction" if self.label == UNLABELLED else None
