"""What the driver tells its executors, and what they tell it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

from streameval.config import Config
from streameval.events.row_counts import RowCounts
from streameval.ingest.segments import Segments
from streameval.panes.axes import Axis
from streameval.panes.periods import Periods, require_few_periods
from streameval.panes.series import PartialPanes
from streameval.results import Segment
from streameval.sketch.crowding import finer_splits

Place = tuple[int, int]  # a partition, and an order within it


@dataclass(slots=True)
class Part:
    """What some partitions hold. `models` and `values` say where each new name first came."""

    partials: dict[str, PartialPanes] = field(default_factory=dict)
    row_counts: RowCounts = field(default_factory=RowCounts)
    untimed: set[str] = field(default_factory=set)
    sizes: dict[tuple[int, str], int] = field(default_factory=dict)  # by partition and model
    models: dict[str, Place] = field(default_factory=dict)
    values: dict[tuple[str, str], dict[str, Place]] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One pass over a DataFrame.

    Under the limits, models and segment values are served in their order of arrival, which no
    executor sees. A pass that meets such a choice only lists candidates, and another follows.
    """

    config: Config
    names: Sequence[str]  # the field that each column is
    now: int
    model: str | None
    axes: Mapping[str | None, Sequence[Axis]]  # of each configured model, and of any other
    known: Mapping[str, Sequence[Segment]]
    room: int  # how many more segment values the process may take on
    periods: Periods | None = None
    starts: Mapping[tuple[int, str], int] = field(default_factory=dict)  # like `Part.sizes`
    final: bool = False

    @property
    def counts_rows(self) -> bool:
        return bool(self.periods and self.periods.rows)

    @property
    def model_room(self) -> int:
        return self.config.limits.models - self.config.counted(self.known)

    def unsettled(self, part: Part) -> bool:
        """Whether it takes another pass to fold these rows."""
        return not self.final and (self._crowded(part) or bool(part.values) or self.counts_rows)

    def merged(self, part: Part, other: Part) -> Part:
        """Keeps no more candidates than could be admitted. Changes `part`."""
        part.row_counts.add(other.row_counts)
        part.untimed |= other.untimed
        part.sizes |= other.sizes
        part.models = _earliest(part.models, other.models, self.model_room)
        for (name, column), values in other.values.items():
            held, most = part.values.get((name, column), {}), self.config.limits.segment_values
            part.values[name, column] = _earliest(held, values, most)
        admitted = {*part.models, *self.known, *self.config.models}
        part.values = {key: values for key, values in part.values.items() if key[0] in admitted}
        if self.unsettled(part):
            part.partials.clear()
            return part
        for name, partial in other.partials.items():
            if (held_panes := part.partials.setdefault(name, partial)) is not partial:
                held_panes.add(partial)
            if self.periods:
                require_few_periods(len(held_panes.panes) - 1)
        return part

    def settled(self, part: Part) -> "Job":
        """The next pass: the earliest candidates are known, and each partition has its start."""
        known: dict[str, list[Segment]] = {name: [] for name in part.models}
        known |= {name: list(segments) for name, segments in self.known.items()}
        if self._crowded(part):  # some partitions turned these models away, and their values too
            return replace(self, known=known)
        candidates = []
        for (name, column), values in part.values.items():
            had = Segments(self.known.get(name, ())).named([column])
            first = _earliest(values, {}, self.config.limits.segment_values - had)
            candidates += [(place, name, Segment(column, value)) for value, place in first.items()]
        for _, name, segment in sorted(candidates)[: self.room]:
            known.setdefault(name, []).append(segment)
        starts, total = {}, Counter[str]()
        for (partition, name), size in sorted(part.sizes.items()):
            starts[partition, name] = total[name]
            total[name] += size
        return replace(self, known=known, room=0, starts=starts, final=True)

    def refined(self, part: Part) -> "Job | None":
        """Another pass with finer rows where the scores crowd, or None if they do not."""
        tables = [pane.summaries for held in part.partials.values() for pane in held.panes.values()]
        splits = finer_splits(self.config.defaults.splits, tables)
        if splits == self.config.defaults.splits:
            return None
        return replace(self, config=self.config.with_settings(splits=splits))

    def _crowded(self, part: Part) -> bool:
        return 0 < self.model_room <= len(part.models)


def _earliest(first: dict[str, Place], other: dict[str, Place], most: int) -> dict[str, Place]:
    places = first | {name: min(place, first.get(name, place)) for name, place in other.items()}
    return dict(sorted(places.items(), key=itemgetter(1))[: max(most, 0)])
