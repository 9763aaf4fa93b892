"""What is counted of a model, apart from its panes and ids."""

from collections.abc import Iterable

import msgspec

from streameval.events.times import as_datetime
from streameval.panes.axes import Extent
from streameval.results import RecentRejection
from streameval.storage.rolling_counts import RollingCounts

OUTCOMES = ("joined", "corrected", "duplicate", "expired", "unmatched")
SIDES = ("prediction", "label")
BAD_SCORES = ("score_not_finite", "score_out_of_range")


class Rejected(msgspec.Struct, frozen=True):
    """A model's rejections, by reason."""

    counts: dict[str, int] = {}
    examples: dict[str, RecentRejection] = {}
    lately: RollingCounts = ()
    scores_lately: RollingCounts = ()  # those for a bad score


class Gap(msgspec.Struct, frozen=True):
    """Events that arrived within this time may be missing."""

    first: int
    last: int
    cause: str

    def merged_with(self, earlier: "Gap | None") -> "Gap":
        """The two as one."""
        if not earlier:
            return self
        return Gap(min(self.first, earlier.first), max(self.last, earlier.last), self.cause)

    def __str__(self) -> str:
        first, last = (
            f"{as_datetime(time):%Y-%m-%dT%H:%M:%SZ}" for time in (self.first, self.last)
        )
        return f"events that arrived from {first} to {last} may be missing, as {self.cause}"


class Counters(msgspec.Struct):
    """They are written in the same transaction as what they count."""

    rows: int = 0  # with the duplicates, so that each row has a serial of its own
    events: int = 0
    ranked: int = 0
    spellings: int = 0
    last_arrival: int | None = None  # of any row
    last_event: int | None = None
    last_prediction: int | None = None
    last_label: int | None = None
    span: tuple[int, int] | None = None  # of the predictions' times
    since: dict[str, int] = {}  # for each segment field, the time of its first prediction
    join: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    waited: dict[str, str] = {}  # of each side, the latest id that had to wait, as it was written
    weighed: int = 0  # predictions, over which `log_weights` is summed
    log_weights: float = 0.0
    first_arrival: int | None = None
    rows_lately: RollingCounts = ()
    scores_lately: RollingCounts = ()
    labels_lately: RollingCounts = ()  # those that came apart from a score; the bad have found none
    label_sample: bytes = b""  # the lowest hashes of all the ids that have had a label
    # Those of the sample's labels that have no prediction. The bad are new.
    sampled_unmatched: RollingCounts = msgspec.field(default=(), name="sampled_strays")
    versions: dict[str, tuple[int, int]] = {}  # the span of the times of each
    passes: dict[str, int] = {}  # the predictions with each decision that is not listed
    live_predictions: int = 0  # those that did not come as history
    live_since: int | None = None  # the arrival of the first of them
    last_history: int | None = None  # the arrival of the latest backfill, or old prediction
    gap: Gap | None = None  # of the lost files that this generation was made without
    last_label_time: int | None = None  # the latest time at which a label says that it was known

    @property
    def labels_until(self) -> int | None:
        """The time up to which outcomes have been collected."""
        return self.last_label_time or self.last_label

    @property
    def extent(self) -> Extent | None:
        return Extent(*self.span, self.ranked) if self.span else None

    def cover(self, first: int, last: int, fields: Iterable[str]) -> None:
        """Note predictions between these times, with these segment fields."""
        known = self.span or (first, last)
        self.span = min(first, known[0]), max(last, known[1])
        for name in fields:
            self.since[name] = min(first, self.since.get(name, first))

    def cover_version(self, name: str, first: int, last: int) -> None:
        known = self.versions.get(name, (first, last))
        self.versions = self.versions | {name: (min(first, known[0]), max(last, known[1]))}

    def copy(self) -> "Counters":
        new = msgspec.structs.replace(self)
        new.since, new.join, new.waited = self.since.copy(), self.join.copy(), self.waited.copy()
        return new
