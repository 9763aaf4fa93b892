"""What is counted of a model, apart from its panes."""

from collections.abc import Sequence

import msgspec

from streameval.errors import shown
from streameval.monitor.storage.ids import Entry

OUTCOMES = ("joined", "corrected", "duplicate", "expired", "unmatched")
SIDES = ("prediction", "label")


class Counters(msgspec.Struct):
    """A model's counters. They are written in the same transaction as what they count."""

    number: int
    events: int = 0
    ranked: int = 0
    remembered: int = 0
    spellings: int = 0
    last_event: int | None = None
    last_prediction: int | None = None
    last_label: int | None = None
    waiting: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(SIDES, 0))
    join: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    waited: dict[str, str] = {}  # of each side, the latest id that had to wait, as it was written
    weighed: int = 0  # predictions, over which `log_weights` is summed
    log_weights: float = 0.0

    def id_examples(self) -> str | None:
        if not all(self.waiting.values()) or len(self.waited) < len(SIDES):
            return None
        prediction, label = (shown(self.waited[side]) for side in SIDES)
        return f"a prediction has the id {prediction}, and a label has {label}"

    def forget(self, entries: Sequence[Entry]) -> None:
        self.remembered -= len(entries)
        for entry in entries:
            if side := entry.waiting:
                self.waiting[side] -= 1
                self.join["expired" if side == "prediction" else "unmatched"] += 1
