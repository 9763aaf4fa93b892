"""Everything kept about a set of events, and a table of that for the segments of a model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise, starmap
from typing import NamedTuple

import numpy as np

from streameval.sketch import treatments
from streameval.sketch.amounts import amount_sums
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.binning import COUNTS
from streameval.sketch.class_rows import ClassRows
from streameval.sketch.grades import grade_sums
from streameval.sketch.histogram import (
    EMPTY,
    LEAST_WEIGHT,
    Histogram,
    Histograms,
    edges_of,
    or_ones,
)
from streameval.sketch.spec import SketchSpec
from streameval.sketch.special import LINES, special_sums
from streameval.sketch.sums import CELL_COUNTS, CELL_WEIGHTS, FLAGGED, LOSSES, SCORES, SUMS, add_up

WHOLE = 0  # the segment number of the model as a whole
_VERSIONS = count(1)


class Postings(NamedTuple):
    """Events to count. A label moves as the old event with a sign of -1 and the new one with +1."""

    scores: Floats
    labels: Labels
    weights: Floats | None = None
    signs: Floats | None = None
    amounts: Floats | None = None
    treatments: Floats | None = None
    classes: ClassRows | None = None

    def take(self, rows: Ints | slice) -> "Postings":
        *columns, classes = self
        taken = (None if column is None else column[rows] for column in columns)  # type: ignore[index]
        return Postings._make([*taken, classes and classes.take(rows)])


class Summary(NamedTuple):
    """A histogram, with the sums of `sums.py`.

    `further` has the sums that only some settings ask for, by the `keys` of a SketchSpec. It
    lacks those that any of its events were summed up without.

    Blocked predictions have no outcome and are not in here, and a holdout weighs more for them.
    Once there have been any, `traffic` holds every prediction with its own weight.
    """

    histogram: Histogram
    sums: Floats
    threshold: float | None  # None if the cells follow each prediction's treatment
    exact: bool = True  # whether the cells are the true ones for this threshold
    further: Mapping[str, Floats] = {}
    traffic: "Summary | None" = None

    @classmethod
    def of(
        cls, spec: SketchSpec, scores: Floats, labels: Labels, weights: Floats | None = None
    ) -> "Summary":
        table = SummaryTable(spec)
        table.fold(Postings(scores, labels, weights))
        return table[WHOLE]

    @property
    def events(self) -> int:
        return int((self.traffic or self).histogram.counts.sum())

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return self.histogram.rows.nbytes

    @property
    def cells(self) -> list[float]:
        """The weights of tn, fp, fn and tp, without the rounding residue of moved labels."""
        sums = self.sums.tolist()
        counts, weights = sums[CELL_COUNTS:CELL_WEIGHTS], sums[CELL_WEIGHTS : CELL_WEIGHTS + 4]
        if not self.exact:
            # A label that leaves a straddling row may be taken from the wrong cell of its class.
            # A cell that this empties or overdraws hands its balance to the other.
            for cell, other in enumerate((1, 0, 3, 2)):
                total = sums[CELL_WEIGHTS + cell] + sums[CELL_WEIGHTS + other]
                other_count = sums[CELL_COUNTS + other]
                weights[cell] = min(weights[cell], total) if other_count > 0 else total
                counts[cell] += min(other_count, 0)
        return [
            max(weight, LEAST_WEIGHT) if events > 0 else 0.0
            for events, weight in zip(counts, weights, strict=True)
        ]

    def at_threshold(self, spec: SketchSpec) -> "Summary":
        """The same events with their cells read from the histogram, if the threshold differs."""
        if spec.by_treatment or spec.threshold == self.threshold:
            return self
        rows = self.histogram
        flagged = spec.flags(rows.middle)
        sums = self.sums.copy()
        for first, mass in ((CELL_COUNTS, rows.counts), (CELL_WEIGHTS, rows.weights)):
            sums[first : first + 4] = np.ravel([np.bincount(flagged, line, 2) for line in mass[:2]])
        sums[FLAGGED] = rows.weights[:, flagged].sum()
        straddles = spec.flags(rows.low) != spec.flags(rows.high)
        exact = not rows.counts[:, straddles].any()
        return self._replace(sums=sums, threshold=spec.threshold, exact=exact)

    def as_traffic(self) -> "Summary":
        """Its own traffic, or else that of a summary in which no prediction was withheld."""
        if self.traffic:
            return self.traffic
        rows, sums = self.histogram.rows.copy(), np.zeros(SUMS)
        for first in range(COUNTS, rows.shape[1], 3):
            rows[:, first + UNLABELLED] = rows[:, first : first + 3].sum(axis=1)
            rows[:, first : first + UNLABELLED] = 0
        sums[[FLAGGED, SCORES]] = self.sums[[FLAGGED, SCORES]]
        return self._replace(histogram=self.histogram._replace(rows=rows), sums=sums)


class SummaryTable:
    """The summaries of a model's segments, by their numbers. It is updated in place.

    Each segment that has events has a slot in `histograms` and `sums`. Its number in `versions` is
    new whenever it has changed, so that a reader can tell whether an earlier result still holds.
    """

    __slots__ = (
        "_further",
        "_inexact",
        "_traffic",
        "histograms",
        "slots",
        "spec",
        "sums",
        "versions",
    )

    def __init__(self, spec: SketchSpec) -> None:
        self.spec, self.histograms = spec, Histograms(edges_of(spec.splits))
        self.sums = np.zeros((0, SUMS))
        self.slots: dict[int, int] = {}
        self.versions: dict[int, int] = {}
        self._inexact: set[int] = set()
        self._further: dict[int, Mapping[str, Floats]] = {}
        self._traffic: SummaryTable | None = None

    def __iter__(self) -> Iterator[int]:
        return iter(self.slots)

    def __contains__(self, segment: int) -> bool:
        return segment in self.slots

    def __getitem__(self, segment: int) -> Summary:
        """A view, which holds only until the table is next changed."""
        if (slot := self.slots.get(segment)) is None:
            return Summary(EMPTY, np.zeros(SUMS), self.spec.only_threshold)
        return Summary(
            self.histograms[slot],
            self.sums[slot],
            self.spec.only_threshold,
            segment not in self._inexact,
            self._further.get(segment, {}),
            self._traffic[segment] if self._traffic else None,
        )

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return self.histograms.rows.nbytes + (self._traffic.size if self._traffic else 0)

    def fold(
        self, events: Postings, sizes: Mapping[int, int] | None = None, flagged: Mask | None = None
    ) -> None:
        """Count events, which lie by segment in runs of these `sizes`, or are all of the whole.

        Those that are `flagged` follow by default from their treatments, or else the threshold.
        """
        if not len(events.scores):
            return
        sizes = sizes or {WHOLE: len(events.scores)}
        if self.spec.special and (is_special := np.isin(events.scores, self.spec.special)).any():
            self._fold_special(*_only(is_special, events, sizes))
            events, sizes = _only(~is_special, events, sizes)
        treated = events.treatments
        if flagged is None:
            flagged = self.spec.flags(events.scores)
            if treated is not None and self.spec.by_treatment:
                flagged = treatments.flagged(treated, flagged)
        if treated is not None and treatments.any_withheld(treated):
            as_sent = events._replace(labels=treatments.traffic_labels(treated))
            self._with_traffic()._fold(as_sent, sizes, flagged)
            events, sizes, flagged = _with_outcomes(events, treated, sizes, flagged)
        elif self._traffic:
            as_sent = events._replace(labels=np.full_like(events.labels, UNLABELLED))
            self._traffic._fold(as_sent, sizes, flagged)
        self._fold(events, sizes, flagged)

    def _fold(self, events: Postings, sizes: Mapping[int, int], flagged: Mask) -> None:
        scores, labels, flagged = map(np.ascontiguousarray, (events.scores, events.labels, flagged))
        weights, signs, spec = events.weights, events.signs, self.spec
        is_plain = weights is None and signs is None
        bounds = np.array([0, *sizes.values()]).cumsum()
        if spec.keys or self._further:
            for segment, run in zip(sizes, starmap(slice, pairwise(bounds.tolist())), strict=True):
                self._add_further(segment, _further(spec, events.take(run), flagged[run]))
        slots = self._changing([*sizes])
        self.histograms.fold(slots, bounds, scores, labels, weights, signs)
        weights, signs = or_ones(weights), or_ones(signs)
        add_up(self.sums, slots, bounds, scores, labels, flagged, weights, signs, is_plain)

    def _fold_special(self, events: Postings, sizes: Mapping[int, int]) -> None:
        """Such events are in no sum but their own."""
        spec, first = self.spec, 0
        for segment, size in sizes.items():
            part, first = events.take(slice(first, first + size)), first + size
            further = _further(spec, part.take(slice(0)), np.zeros(0, np.bool_))
            treated = treatments.untreated(size) if part.treatments is None else part.treatments
            columns = part.labels, or_ones(part.weights)[:size], or_ones(part.signs)[:size], treated
            further[spec.keys["special"]] = special_sums(spec.special, part.scores, *columns)
            self._add_further(segment, further)
        self._changing([*sizes])

    def _with_traffic(self) -> "SummaryTable":
        """The table of traffic, which begins with all the predictions so far."""
        if not self._traffic:
            traffic = SummaryTable(self.spec)
            traffic.add_summaries({segment: self[segment].as_traffic() for segment in self})
            self._traffic = traffic
        return self._traffic

    def add(self, other: "SummaryTable") -> None:
        """Merge in another table. One that was made under another spec is first brought to this."""
        if other.spec != self.spec or self._traffic or other._traffic:
            return self.add_summaries({segment: other[segment] for segment in other})
        return self._add([*other], other.histograms, other.sums, other._inexact, other._further)

    def add_summaries(self, summaries: Mapping[int, Summary]) -> None:
        held = {
            segment: summary.at_threshold(self.spec)
            for segment, summary in summaries.items()
            if len((summary.traffic or summary).histogram.rows)
            or self.spec.keys.get("special") in summary.further
        }
        if self._traffic or any(summary.traffic for summary in held.values()):
            traffic = {segment: summary.as_traffic() for segment, summary in held.items()}
            self._with_traffic().add_summaries(traffic)
        self._add(
            [*held],
            Histograms.of([summary.histogram for summary in held.values()]),
            np.array([summary.sums for summary in held.values()]).reshape(-1, SUMS),
            {segment for segment, summary in held.items() if not summary.exact},
            {segment: summary.further for segment, summary in held.items() if summary.further},
        )

    def _add(
        self,
        segments: Sequence[int],
        histograms: Histograms,
        sums: Floats,
        inexact: set[int],
        further: Mapping[int, Mapping[str, Floats]],
    ) -> None:
        if further or self._further:
            for segment in segments:
                self._add_further(segment, further.get(segment, {}))
        slots = self._changing(segments)
        self.histograms.add(slots, histograms)
        self.sums[slots] += sums
        self._inexact |= inexact

    def _add_further(self, segment: int, further: Mapping[str, Floats]) -> None:
        if segment in self.slots:
            held = self._further.get(segment, {})
            further = {key: held[key] + sums for key, sums in further.items() if key in held}
        self._further[segment] = further

    def _changing(self, segments: Sequence[int]) -> Ints:
        """The slots of these segments, which get a new version."""
        if new := [segment for segment in segments if segment not in self.slots]:
            self.slots.update(zip(new, count(len(self.slots))))
            spec = self.spec
            self.histograms.extend([spec.segment_bins if segment else spec.bins for segment in new])
            self.sums = np.concatenate([self.sums, np.zeros((len(new), SUMS))])
        self.versions.update(dict.fromkeys(segments, next(_VERSIONS)))
        return np.array([self.slots[segment] for segment in segments], np.int64)


def _with_outcomes(
    events: Postings, treated: Floats, sizes: Mapping[int, int], flagged: Mask
) -> tuple[Postings, dict[int, int], Mask]:
    """The events that can have an outcome, weighted to stand for all, with their runs and flags."""
    is_seen = treated[:, treatments.DECISION] != treatments.BLOCKED
    weights = treatments.outcome_weights(treated, or_ones(events.weights)[: len(treated)])
    events = events._replace(weights=None if (weights == 1).all() else weights)
    return *_only(is_seen, events, sizes), flagged[is_seen]


def _only(
    chosen: Mask, events: Postings, sizes: Mapping[int, int]
) -> tuple[Postings, dict[int, int]]:
    """Some of the events, with the sizes of their runs."""
    rows = chosen.nonzero()[0]
    bounds = rows.searchsorted(np.array([0, *sizes.values()]).cumsum())
    return events.take(rows), dict(zip(sizes, np.diff(bounds).tolist(), strict=True))


def _further(spec: SketchSpec, events: Postings, flagged: Mask) -> dict[str, Floats]:
    scores, labels, size = events.scores, events.labels, len(events.scores)
    further, keys = {}, spec.keys
    weights, signs = or_ones(events.weights)[:size], or_ones(events.signs)[:size]
    chances = spec.points.probabilities(scores) if spec.points else scores.clip(0, 1)
    if events.treatments is not None:
        by_version = events.treatments[:, treatments.CHANCE]
        chances = np.where(by_version > 0, by_version, chances)
    if spec.points:
        sums, bounds = np.zeros((1, SUMS)), np.array([0, size])
        add_up(sums, bounds[:1], bounds, chances, labels.copy(), flagged, weights, signs, False)
        further[keys["points"]] = sums[0, LOSSES]
    if spec.edges:
        grades = spec.grades(scores), len(spec.edges) + 1
        further[keys["grades"]] = grade_sums(*grades, labels, chances, weights, signs)
    if spec.amount and events.amounts is not None:
        columns = events.amounts, flagged, weights, signs
        further[keys["amount"]] = amount_sums(*(column[labels == POSITIVE] for column in columns))
    if spec.has_holdout and events.treatments is not None:
        is_holdout = events.treatments[:, treatments.DECISION] == treatments.HOLDOUT
        further[keys["holdout"]] = np.array([signs[is_holdout & (labels != UNLABELLED)].sum()])
    if spec.special:
        further[keys["special"]] = np.zeros(LINES * len(spec.special))
    return further
