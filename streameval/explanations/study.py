"""The events of two periods, with a sample of their columns as binned fields."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.events.batch import NO_VALUE, OTHER_VALUE, Coded, Feature, taken
from streameval.events.features import (
    alike,
    as_numbers,
    as_text,
    binned,
    commonest,
    feature_baseline,
    plain,
    text_codes,
    usual_bins,
)
from streameval.events.sample import Sample
from streameval.explanations.fields import Binner, Field, Origin
from streameval.explanations.fitness import is_empty, unfit_by_outcomes, unfit_by_values
from streameval.explanations.period import Pair, Period, in_parallel, some_rows
from streameval.explanations.swaps import Numbers, swaps
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Codes, Floats, Ints, Labels
from streameval.sketch.groups import shares
from streameval.stats.features import MISSING, Bins, psi
from streameval.stats.sameness import segment_key

BEFORE, BETWEEN, AFTER = range(3)  # the events between the periods only tell when a fault began
SAMPLED = 160_000  # events whose fields are looked at
_ORIGINS, _SEGMENT_VALUES = 200, 500


@dataclass(frozen=True)
class Observed:
    """Predictions in the order of their `serials`, each on one of the three `sides`.

    `sample` has the columns of some, and was filled by `strata`. `origins` say where each came
    from. With one label for each event, `classes` names those in the column `true`.
    """

    events: Period
    serials: Ints
    sides: Ints
    sample: Sample
    origins: Mapping[Origin, Coded]
    classes: Sequence[str] = ()


def strata(sides: Ints, labels: Labels) -> Ints:
    """Each side is sampled apart, and so are its known positives, since they are rare."""
    return 2 * sides + np.where(labels == POSITIVE, 1, 0)


class Study:
    """`timeline` has the sampled events of all three sides, and `pair` those of the two periods.

    `named` fields are used whatever they look like. Segments keep their values as they are written.
    """

    def __init__(
        self, observed: Observed, named: Collection[str], segments: Collection[str]
    ) -> None:
        drawn = observed.sample.drawn(observed.serials)
        rows = observed.serials.searchsorted(drawn.serials)
        self._codes: dict[str, Codes] = {}
        self.timeline = replace(
            observed.events.take(rows), weights=drawn.weights, codes=self._codes
        )
        before, after = (np.flatnonzero(observed.sides[rows] == side) for side in (BEFORE, AFTER))
        self.pair = Pair(self.timeline.take(before), self.timeline.take(after))
        self._binner = Binner(drawn.weights, before, after)
        self.segments = {*segments}
        self.drift: dict[str, tuple[float, float, float]] = {}  # PSI, and the shares missing
        self._numbers: dict[str, Numbers] = {}

        def prepared(name: str) -> Field | str:
            return self._field(name, drawn.columns.pop(name), name in named or name in segments)

        names = [*drawn.columns]
        found = dict(zip(names, in_parallel(prepared, names), strict=True))
        swapped = dict(
            swaps({name: self._numbers[name] for name in names if name in self._numbers})
        )
        self.fields = [
            replace(field, fault=swapped.get(field.name, field.fault))
            for field in found.values()
            if isinstance(field, Field)
        ]
        self.left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
        self.origins = {
            origin: field
            for origin, column in observed.origins.items()
            if (field := self._origin(origin, Coded(column.values, column.codes[rows])))
        }
        self.truth = self._truth(observed.classes)

    def _field(self, name: str, parts: Sequence[Feature], is_named: bool) -> Field | str:
        """Or why it cannot serve."""
        before, column = self._binner.before, self._column(name, parts)
        earlier = taken(column, before[some_rows(len(before))])
        if is_empty(taken(column, before)):
            return "no values in the earlier period"
        if not is_named and (reason := unfit_by_values(name, earlier)):
            return reason
        field, self._codes[name] = self._binner.field(name, column)
        if not is_named and (reason := unfit_by_outcomes(name, self.pair)):
            return reason
        self.drift[name] = self._drift(column)
        if not isinstance(column, Coded):
            old, new = (
                self._binner.known(column, rows)[0] for rows in (before, self._binner.after)
            )
            self._numbers[name] = np.sort(old), np.sort(new)
        return field

    def _column(self, name: str, parts: Sequence[Feature]) -> Feature:
        """Of numbers or of text, as it was in the earlier period."""
        if name in self.segments and len(Coded.of(parts[0]).values) > _SEGMENT_VALUES:
            self.segments.remove(name)  # such as an amount, which is searched by its ranges
        if name in self.segments:
            return _as_written(parts)
        column: Feature = np.concatenate([*map(as_numbers, parts)])
        if any(isinstance(part, Coded) for part in parts):
            column = Coded.joined([*map(Coded.of, parts)])
        if isinstance(earlier := plain([taken(column, self._binner.before)]), Coded):
            return alike(earlier, as_text(column))
        return alike(earlier, as_numbers(column))

    def _drift(self, column: Feature) -> tuple[float, float, float]:
        weights, before, after = self._binner
        some = before[some_rows(len(before))]
        bins = usual_bins(taken(column, some), weights[some])
        was, now = (_shares(taken(column, rows), weights[rows], bins) for rows in (before, after))
        if bins.buckets:  # new codes fill those as evenly as the old, which only a baseline sees
            baseline = feature_baseline([taken(column, before)], weights[before])
            drift = baseline.psi(
                _shares(taken(column, after), weights[after], baseline), len(after)
            )
        else:
            drift = psi(was, now, (len(before), len(after)))
        return drift, float(was[MISSING]), float(now[MISSING])

    def _origin(self, origin: Origin, column: Coded) -> Field | None:
        weights, _, after = self._binner
        later = Coded(column.values, column.codes[after])
        if not (names := commonest(later, weights[after], _ORIGINS, 1e-4)):
            return None
        name = f" {origin}"  # no column's name begins with a space
        self._codes[name] = text_codes(column, Bins(values=names))
        return Field(name, [*names, OTHER_VALUE, NO_VALUE], origin=origin)

    def _truth(self, classes: Sequence[str]) -> Field:
        events, name = self.timeline, " truth"
        if not classes:
            self._codes[name] = events.labels.view(np.uint8)
            return Field(name, ["negative", "positive", NO_VALUE])
        names = [*classes[:_ORIGINS], OTHER_VALUE, NO_VALUE]
        known = events.columns["true"].clip(max=len(names) - 2)
        codes = np.where(events.labels == UNLABELLED, len(names) - 1, known)
        self._codes[name] = codes.astype(np.uint8)
        return Field(name, names)


def _as_written(parts: Sequence[Feature]) -> Coded:
    """The spellings of a number are one value, under the first of them."""
    first: dict[str, str] = {}
    values, codes = Coded.joined([*map(Coded.of, parts)])
    spelt = [first.setdefault(segment_key(text), text) for text in values]
    return Coded.merged(spelt, codes)


def _shares(column: Feature, weights: Floats, bins: Bins) -> Floats:
    codes = text_codes(column, bins) if isinstance(column, Coded) else binned(column, bins)
    return shares(codes, weights, bins.size)
