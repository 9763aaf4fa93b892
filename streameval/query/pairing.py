"""Which predictions of a challenger and its champion are set against each other."""

from typing import NamedTuple

import numpy as np

from streameval.config.durations import microseconds
from streameval.panes.axes import FIRST
from streameval.query.followed import NO_ID, Followed
from streameval.sketch.arrays import UNLABELLED, Floats, Ints
from streameval.sketch.groups import common_shares, totals
from streameval.stats.challenge import Arm

_LATEST = 200  # predictions, which tell a shadow from a canary
_SLICES = [minutes * 60 * 10**6 for minutes in (10, 60, 360, 1440)]


class Arms(NamedTuple):
    """`span` holds the times of their predictions."""

    model: Arm
    champion: Arm
    is_paired: bool
    span: tuple[int, int] | None


def arms(model: Followed, champion: Followed, until: int) -> Arms:
    """Of the predictions made by `until`."""
    model_rows, champion_rows = _pairs(model, champion)
    alone = (
        np.delete(np.arange(model.size), model_rows),
        np.delete(np.arange(champion.size), champion_rows),
    )
    if _is_shadow(model, champion, model_rows, alone):
        labels, sent_apart = champion.labels[champion_rows], model.labels[model_rows]
        is_missing = (labels == champion.settings.implied_label) & (sent_apart != UNLABELLED)
        labels = np.where(is_missing, sent_apart, labels)
        chosen = (labels != UNLABELLED) & (champion.times[champion_rows] <= until)
        model_rows = model_rows[chosen]
        champion_rows = champion_rows[chosen]
        labels = labels[chosen]
        model_scores, _ = model.scored(model_rows)
        champion_scores, weights = champion.scored(champion_rows)
        segments = model.segments(model_rows) | champion.segments(champion_rows)
        return Arms(
            Arm(model.name, model.settings, model_scores, labels, weights, segments),
            Arm(champion.name, champion.settings, champion_scores, labels, weights, segments),
            True,
            _span(champion.times[champion_rows]),
        )
    model_rows, champion_rows = (
        rows[(followed.times[rows] <= until) & (followed.labels[rows] != UNLABELLED)]
        for followed, rows in zip((model, champion), alone, strict=True)
    )
    model_balance, champion_balance = _balance(
        model.times[model_rows], champion.times[champion_rows]
    )
    model_rows, champion_rows = model_rows[model_balance > 0], champion_rows[champion_balance > 0]
    return Arms(
        _arm(model, model_rows, model_balance[model_balance > 0]),
        _arm(champion, champion_rows, champion_balance[champion_balance > 0]),
        False,
        _span(np.append(model.times[model_rows], champion.times[champion_rows])),
    )


def _pairs(model: Followed, champion: Followed) -> tuple[Ints, Ints]:
    """The rows of each that have the same id, in the champion's order. Of an id that has been used
    again, those that are nearest in time."""
    ids, times = (
        np.concatenate([getattr(followed, name) for followed in (model, champion)])
        for name in ("ids", "times")
    )
    order = ids.argsort()
    same = ids[order[1:]] == ids[order[:-1]]
    same &= ids[order[1:]] != NO_ID
    if (same[1:] & same[:-1]).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        order[tied] = order[tied][np.lexsort([times[order[tied]], ids[order[tied]]])]
    starts = np.flatnonzero(same & ((order[1:] < model.size) != (order[:-1] < model.size)))
    gaps = np.abs(times[order[starts + 1]] - times[order[starts]])
    touches, is_nearest = starts[1:] == starts[:-1] + 1, np.ones(len(starts), np.bool_)
    is_nearest[:-1] &= ~(touches & (gaps[1:] < gaps[:-1]))
    is_nearest[1:] &= ~(touches & (gaps[:-1] <= gaps[1:]))
    if model.is_timed == champion.is_timed:  # else one's times are those of arrival
        is_nearest &= gaps <= microseconds(champion.settings.id_lifetime)
    one, other = order[starts[is_nearest]], order[starts[is_nearest] + 1]
    partners = np.full(champion.size, -1)
    partners[np.maximum(one, other) - model.size] = np.minimum(one, other)
    champion_rows = np.flatnonzero(partners >= 0)
    return partners[champion_rows], champion_rows


def _is_shadow(model: Followed, champion: Followed, paired: Ints, alone: tuple[Ints, Ints]) -> bool:
    """Whether the champion also scored most of the challenger's latest. Those that it may yet
    score, or that came while it had no traffic of its own, do not count against that."""
    model_rows, champion_rows = alone
    is_due = model.times[model_rows] <= champion.times.max(initial=FIRST)
    model_rows = model_rows[is_due | (model.labels[model_rows] != UNLABELLED)]
    split = model_rows[_balance(model.times[model_rows], champion.times[champion_rows])[0] > 0]
    latest = np.sort(np.append(paired, split))[-_LATEST:]
    return bool(2 * np.isin(latest, paired).sum() > len(latest))


def _balance(first: Ints, second: Ints) -> tuple[Floats, Floats]:
    """Weights for two models' times, which give each slice of time the same part in both. So a
    change in the customers favours neither, however the split is raised, lowered or paused.

    The slices are the shortest in which nearly as many meet the other model as in whole days.
    """
    if not (len(first) and len(second)):
        return np.zeros(len(first)), np.zeros(len(second))
    *shorter, daily = (_weights(first // length, second // length) for length in _SLICES)
    enough = 0.9 * np.count_nonzero(daily[0])
    return next((weights for weights in shorter if np.count_nonzero(weights[0]) >= enough), daily)


def _weights(first: Ints, second: Ints) -> tuple[Floats, Floats]:
    """Each event weighs the share of its slice that the other model has."""
    start = min(first.min(), second.min())
    first, second = first - start, second - start
    size = int(max(first.max(), second.max())) + 1
    first_shares, second_shares = common_shares(
        totals(first, None, size), totals(second, None, size)
    )
    return first_shares[first], second_shares[second]


def _arm(followed: Followed, rows: Ints, balance: Floats) -> Arm:
    scores, weights = followed.scored(rows)
    labels, segments = followed.labels[rows], followed.segments(rows)
    return Arm(followed.name, followed.settings, scores, labels, weights * balance, segments)


def _span(times: Ints) -> tuple[int, int] | None:
    return (int(times.min()), int(times.max())) if len(times) else None
