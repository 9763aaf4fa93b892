"""What is drawn beside a cause: a few bars, before and after."""

import numpy as np

from streameval.explanations.explanation import Bar, Evidence
from streameval.explanations.fields import Field
from streameval.explanations.labels import by_band
from streameval.explanations.period import Pair
from streameval.sketch.arrays import POSITIVE, UNLABELLED, Floats, Mask
from streameval.sketch.groups import totals

_BARS = 8


def shares_by_field(field: Field, pair: Pair) -> Evidence:
    old, new = (period.shares(field.name, field.size) for period in pair)
    bars = [
        Bar(_short(field, group), float(old[group].sum()), float(new[group].sum()))
        for group in _groups(field, pair)
    ]
    return Evidence(f"Share of events by {_drawn(field, pair)}", True, bars)


def rates_by_field(field: Field, pair: Pair) -> Evidence:
    groups, rates = _groups(field, pair), []
    for period in pair.judged:
        cells = np.multiply(period.codes[field.name], 3, dtype=np.intp) + period.labels
        counts = np.array(groups) @ totals(cells, period.weights, 3 * field.size).reshape(-1, 3)
        rates.append(_rates(counts.T))
    bars = [*map(Bar, (_short(field, group) for group in groups), *rates)]
    return Evidence(f"Positive rate by {_drawn(field, pair)}", True, bars)


def rates_by_score(pair: Pair) -> Evidence | None:
    if not pair.can_be_judged:
        return None
    rates = [*map(_rates, by_band(pair, np.arange(1, 5) / 5))]
    names = [f"band {number}" for number in range(1, len(rates[0]) + 1)]
    title = "Positive rate by band of score, from the least likely"
    return Evidence(title, True, [*map(Bar, names, *rates)])


def _rates(by_label: Floats) -> list[float | None]:
    counts = zip(
        by_label[POSITIVE].tolist(), by_label[:UNLABELLED].sum(axis=0).tolist(), strict=True
    )
    return [positives / labelled if labelled else None for positives, labelled in counts]


def _groups(field: Field, pair: Pair) -> list[Mask]:
    """Few enough to draw: about five ranges, and the other bins that have changed most."""
    old, new = (period.shares(field.name, field.size) for period in pair)
    places = np.arange(field.size)
    ranges = len(field.highs) if len(field.highs) > _BARS else 0
    fifths = (5 * (old.cumsum() - old / 2) / max(old[:ranges].sum(), 1e-9)).astype(int).clip(max=4)
    groups = [(fifths == fifth) & (places < ranges) for fifth in np.unique(fifths[:ranges])]
    others = [
        place
        for place in (-np.abs(new - old)).argsort()
        if place >= ranges and old[place] + new[place] > 0.002
    ]
    return groups + [places == place for place in sorted(others[: _BARS - len(groups)])]


def _drawn(field: Field, pair: Pair) -> str:
    """The field's name, and a word on it if the bars leave out some of the events."""
    held = np.any(_groups(field, pair), axis=0)
    left_out = max(period.shares(field.name, field.size)[~held].sum() for period in pair)
    return f"{field.name}, for the values that changed most" if left_out > 0.01 else field.name


def _short(field: Field, bins: Mask) -> str:
    value = field.value(bins)
    if field.highs and " and up to " in value:
        return value.removeprefix("above ").replace(" and up to ", " to ")
    return value
