"""Predictions with the times at which their labels were known, and their metrics at an age."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streameval.results import AtAge
from streameval.sketch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Ints, Labels, Mask
from streameval.sketch.histogram import MAX_BINS
from streameval.sketch.summary import WHOLE, Postings, SummaryTable
from streameval.stats.intervals import share_interval
from streameval.stats.measuring import measure_only
from streameval.stats.metric_inputs import MetricInputs
from streameval.stats.metrics import METRICS
from streameval.stats.scoring import Scoring

NEVER = 2**62  # a time that does not come
MOST_UNDATED = 0.01  # of the positives, that may be of unknown age
_RANKING = {name: METRICS[name] for name in ("roc_auc", "ks")}
_MOST_LEVELS = 1 << 15  # scores of positives that are told apart, in one cohort


class Spells(NamedTuple):
    """The times for which predictions were positive, or had their label withdrawn.

    Each is of one of the `rows`, from `since` and `until` another label replaced it. A label that
    is not `dated` was known by `since`, but may have been known at any time before.
    """

    rows: Ints
    labels: Labels
    since: Ints
    until: Ints
    dated: Mask

    @classmethod
    def of(cls, rows: Ints, labels: Labels, times: Ints, dated: Mask) -> "Spells":
        """From labels in their order of arrival. Of two with the same time, the later stands."""
        order = np.lexsort([times, rows])
        rows, labels = rows[order], labels[order]
        is_news = np.ones(len(rows), np.bool_)
        is_news[1:] = (rows[1:] != rows[:-1]) | (labels[1:] != labels[:-1])
        rows, labels, order = rows[is_news], labels[is_news], order[is_news]
        since, until = times[order], np.full(len(rows), NEVER)
        is_replaced = np.flatnonzero(rows[1:] == rows[:-1])
        until[is_replaced] = since[is_replaced + 1]
        spells = cls(rows, labels, since, until, dated[order])
        return spells.take(np.flatnonzero((labels != NEGATIVE) & (since < until)))

    def take(self, places: Ints) -> "Spells":
        return Spells._make(column[places] for column in self)


class Aged(NamedTuple):
    """Predictions with the `spells` of their labels. Higher `risks` are likelier positives, and
    each prediction `stands_for` so many as in `population.Decided`."""

    times: Ints
    risks: Floats
    weights: Floats
    stands_for: Floats
    spells: Spells

    def take(self, rows: Ints) -> "Aged":
        """The rows must ascend."""
        if not len(rows):
            return Aged._make([*(column[:0] for column in self[:-1]), self.spells.take(rows)])
        first, stop = self.spells.rows.searchsorted([rows[0], rows[-1] + 1])
        spells = self.spells.take(np.arange(first, stop))
        places = rows.searchsorted(spells.rows)
        spells = spells._replace(rows=places).take(np.flatnonzero(rows[places] == spells.rows))
        return Aged._make([*(column[rows] for column in self[:-1]), spells])

    def labels_by(self, times: Ints | int) -> Labels:
        """Each prediction's label at a time, or at its own. With none yet, it is a negative."""
        spells, labels = self.spells, np.full(len(self.times), NEGATIVE, np.int8)
        when = times if isinstance(times, int) else times[spells.rows]
        holds = (spells.since <= when) & (when < spells.until)
        labels[spells.rows[holds]] = spells.labels[holds]
        return np.minimum(labels, np.int8(UNLABELLED))


def at_ages(cohort: Aged, ages: Mapping[str, int], until: int) -> Iterator[AtAge | None]:
    """A cohort at each age, given that its labels run `until` a time. None of it is blocked."""
    spells, spec = cohort.spells, Scoring().spec(MAX_BINS)
    eventful = cohort.take(rows := np.unique(spells.rows))
    levels = _levels(cohort.risks, eventful.risks)
    weights = None if (cohort.weights == 1).all() else cohort.weights
    # Most predictions are negatives at every age, and are summed up only once.
    events = Postings(levels, np.full(len(levels), NEGATIVE, np.int8), weights)
    (always_negative := SummaryTable(spec)).fold(
        events.take(np.delete(np.arange(len(levels)), rows))
    )
    may_be_sooner = (spells.labels == POSITIVE) & ~spells.dated
    undated_ages = (spells.since - cohort.times[spells.rows])[may_be_sooner]
    newest = int(cohort.times.max())
    for name, age in ages.items():
        labels = eventful.labels_by(eventful.times + age)
        are_in_doubt = (undated_ages > age).sum() > MOST_UNDATED * (labels == POSITIVE).sum()
        if newest + age > until or are_in_doubt:
            yield None
            continue
        (table := SummaryTable(spec)).add(always_negative)
        table.fold(events.take(rows)._replace(labels=labels))
        yield _measured(name, MetricInputs(table[WHOLE], Scoring()))


def _levels(risks: Floats, of_positives: Floats) -> Floats:
    """Scores in the same order, with one value for all that lie between two positives'."""
    knots = np.unique(of_positives)
    knots = np.append(knots[:: len(knots) // _MOST_LEVELS + 1], np.inf)
    places = knots.searchsorted(risks)
    return np.where(knots[places] == risks, places + 0.5, places)


def _measured(age: str, inputs: MetricInputs) -> AtAge:
    ranking, cells = measure_only(inputs, _RANKING), inputs.labelled.cut(1, 1)
    rate = (inputs.tp + inputs.fn) / inputs.total if inputs.total else None
    intervals = {} if rate is None else {"positive_rate": share_interval(rate, cells.tp, cells.fp)}
    return AtAge(
        age=age,
        positives=inputs.positives,
        negatives=inputs.negatives,
        metrics={"positive_rate": rate, **ranking.metrics},
        intervals=intervals | ranking.intervals,
    )
