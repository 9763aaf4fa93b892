"""What follows from blocked predictions, whose outcomes are never seen."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streameval.results import Hint
from streameval.sketch.arrays import NEGATIVE, POSITIVE, Floats
from streameval.sketch.groups import totals
from streameval.sketch.histogram import Histogram
from streameval.sketch.summary import Summary
from streameval.stats.baseline import Baseline, Outcomes
from streameval.stats.metric_inputs import MetricInputs, Need
from streameval.stats.metrics import METRICS
from streameval.stats.scoring import Scoring

LOOKS_BLOCKED = Hint(
    "flagged_unlabelled",
    "Flagged events almost never get a label, as if they were blocked. Recall, precision and the "
    "other metrics at the threshold then mislead, and are not judged. Say what was decided, with "
    "fields.decision and decisions, or with --decision and --blocked.",
)
_BANDS = 50
_FEWEST_DUE = 20  # labels, for their absence to mean something
# The metrics that change with the population, whatever the threshold.
_OF_THE_POPULATION = (
    *("gini", "ks", "average_precision", "break_even", "prevalence", "majority_accuracy"),
    *("brier", "log_loss", "normalized_entropy"),
)


def hints(inputs: MetricInputs) -> Iterator[Hint]:
    if inputs.holdout_fault:
        yield inputs.holdout_fault
    elif not inputs.covers_blocked:
        blocked = f"{inputs.blocked:,} were blocked" if inputs.blocked else "Others are blocked"
        message = f"The metrics that use labels cover only the events let through. {blocked}"
        yield Hint("let_through", f"{message}, and recall and precision would need a holdout.")
    elif looks_blocked(inputs):
        yield LOOKS_BLOCKED


def looks_blocked(inputs: MetricInputs) -> bool:
    """Whether a model that is told of no decisions gets hardly any label for what it flags."""
    if inputs.scoring.decides or inputs.scoring.blocks or Need.THRESHOLD in inputs.unmet:
        return False
    if inputs.scoring.implies_negatives:
        return _positives_stop_at_the_threshold(inputs)
    s = inputs.statistics
    if not (inputs.unlabelled and 0 < s.flag_rate < 1):
        return False
    weight = s.n + s.p + s.u
    of_flagged = (inputs.tp + inputs.fp) / (weight * s.flag_rate)
    of_passed = (inputs.tn + inputs.fn) / (weight * (1 - s.flag_rate))
    labels_due = of_passed * s.flag_rate * inputs.summary.events
    return labels_due >= _FEWEST_DUE and of_flagged < of_passed / 10


def _positives_stop_at_the_threshold(inputs: MetricInputs) -> bool:
    """With no label taken for a negative one, positives grow commoner up to the threshold, and are
    then far rarer than among as many events just short of it."""
    if not (flagged := inputs.tp + inputs.fp) or not inputs.positives:
        return False
    cutoffs = inputs.cutoffs
    up_to = float(np.interp(2 * flagged, cutoffs.tp + cutoffs.fp, cutoffs.tp))
    just_short, prevalence = up_to - inputs.tp, cutoffs.p / inputs.total
    are_enough = just_short / cutoffs.p * inputs.positives >= _FEWEST_DUE
    return are_enough and just_short > 2 * prevalence * flagged and inputs.tp < just_short / 4


def outcomes(inputs: MetricInputs) -> Outcomes:
    """The labelled events in bands of scores, each with about as much of the two classes."""
    rows = inputs.rows
    negatives, positives = rows.weights[[NEGATIVE, POSITIVE]]
    shares = (negatives / negatives.sum() + positives / positives.sum()) / 2
    held = shares.nonzero()[0]
    reached = shares[held].cumsum() - shares[held] / 2
    _, starts = np.unique((reached * _BANDS).astype(np.int64), return_index=True)
    edges = np.append(rows.low[held][starts], rows.high[held[-1]])
    negatives, positives = negatives[held], positives[held]
    weights = np.add.reduceat(negatives + positives, starts)
    shares_of_band = (negatives + positives) / weights.repeat(np.diff(starts, append=len(held)))
    return Outcomes(
        edges.tolist(),
        np.add.reduceat(shares_of_band * rows.middle[held], starts).tolist(),
        np.add.reduceat(negatives, starts).tolist(),
        np.add.reduceat(positives, starts).tolist(),
        _let_through(inputs, edges).tolist(),
    )


def on_the_same_population(then: Baseline, inputs: MetricInputs) -> Baseline:
    """The reference as it would read if it had let through only what is let through now.

    Each metric moves by the factor that it does in the reference's bands of scores.
    """
    if inputs.covers_blocked or not (then.knots and len(inputs.rows.rows)):
        return then
    if not (then.outcomes or inputs.blocked):  # a count window gives no traffic to go by
        unknown = ("roc_auc", *_OF_THE_POPULATION)
        return replace(
            then,
            metrics={name: value for name, value in then.metrics.items() if name not in unknown},
        )
    bands = then.outcomes or _likely_outcomes(then, inputs)
    kept = _let_through(inputs, np.array(bands.edges)) / np.maximum(bands.let_through, 1e-9)
    whole, part = (_metrics(bands, shares, inputs.scoring) for shares in (1, np.minimum(kept, 1)))
    metrics = then.metrics | {
        name: then.metrics[name] * value / whole[name]
        for name, value in part.items()
        if name in then.metrics and whole.get(name)
    }
    if "gini" in metrics:
        metrics["roc_auc"] = (1 + metrics["gini"]) / 2
    return replace(then, metrics=metrics)


def _let_through(inputs: MetricInputs, edges: Floats) -> Floats:
    """The share of the predictions in each band that can have an outcome. A band with none is
    taken to be like its neighbours."""
    if inputs.covers_blocked:
        return np.ones(len(edges) - 1)
    if not inputs.blocked:  # a count window has none, but shows how far the others reach
        widths, s = np.maximum(np.diff(edges), 1e-300), inputs.statistics
        if inputs.scoring.higher_is_positive:
            return np.clip((s.highest - edges[:-1]) / widths, 0, 1)
        return np.clip((edges[1:] - s.lowest) / widths, 0, 1)
    let_through, sent = (_by_band(rows, edges) for rows in (inputs.rows, inputs.traffic.rows))
    if not len(known := sent.nonzero()[0]):
        return np.ones(len(sent))
    return np.interp(np.arange(len(sent)), known, np.minimum(let_through[known] / sent[known], 1))


def _by_band(rows: Histogram, edges: Floats) -> Floats:
    inside = (rows.middle >= edges[0]) & (rows.middle <= edges[-1])
    bands = edges[1:-1].searchsorted(rows.middle[inside], "right")
    return totals(bands, rows.weights.sum(axis=0)[inside], len(edges) - 1)


def _likely_outcomes(then: Baseline, inputs: MetricInputs) -> Outcomes:
    """For a reference that was saved without them: today's traffic, under its calibration."""
    rows = inputs.traffic.rows
    edges = np.unique(
        np.clip([*rows.low[:: len(rows.low) // 500 + 1], np.inf], *then.labelled_range)
    )
    edges = edges if len(edges) > 1 else edges.repeat(2)
    weights, scores = _by_band(rows, edges), edges[:-1] / 2 + edges[1:] / 2
    rates = np.interp(scores, then.knots, then.rates)
    columns = edges, scores, weights * (1 - rates), weights * rates, np.ones(len(scores))
    return Outcomes(*(column.tolist() for column in columns))


def _metrics(bands: Outcomes, shares: Floats | float, scoring: Scoring) -> dict[str, float]:
    """Of these shares of the bands, or none if they leave only one class."""
    weights = np.multiply([bands.negatives, bands.positives], shares)
    if not weights.any(axis=1).all():
        return {}
    labels, places = weights.nonzero()
    plain = Scoring(higher_is_positive=scoring.higher_is_positive, points=scoring.points)
    events = np.array(bands.scores)[places], labels.astype(np.int8), weights[labels, places]
    inputs = MetricInputs(Summary.of(plain.spec(), *events), plain)
    return {name: METRICS[name].value(inputs) or 0 for name in _OF_THE_POPULATION}
