"""Which predictions of a challenger and its champion are set against each other."""

from datetime import timedelta

import numpy as np
from msgspec.structs import replace

from streameval.config import Config
from streameval.config.durations import duration_text, microseconds
from streameval.events.batch import NO_TIME, Batch
from streameval.events.times import as_datetime
from streameval.ingest.model_writer import ModelWriter
from streameval.ingest.replay import ReaderReplay
from streameval.panes.axes import FIRST, LAST
from streameval.panes.changes import NO_CHANGES
from streameval.query.predictions import Predictions
from streameval.results import Challenge, Segment
from streameval.sketch.arrays import UNLABELLED, Floats, Ints
from streameval.sketch.groups import common_shares, totals
from streameval.stats import whole_numbers
from streameval.stats.challenge import Arm, Contest
from streameval.stats.sameness import segment_key
from streameval.storage.block_store import BlockStore
from streameval.storage.event_log import EventLog
from streameval.storage.id_entries import HIGH, IdExpiry, hashes
from streameval.storage.id_index import IdIndex

MAX_PREDICTIONS = 20_000_000  # predictions, past which the oldest go
NO_ID = 0

_LATEST = 200  # predictions, which tell a shadow from a canary
_SLICES = [minutes * 60 * 10**6 for minutes in (10, 60, 360, 1440)]


class FollowedModel:
    """A model's predictions from `since` on, kept up with its event log.

    It has its own index of ids, in temporary files.
    """

    def __init__(self, config: Config, name: str, since: int) -> None:
        self.name, self.settings, self._since = name, config.model(name), since
        self._writer = ModelWriter(name, IdIndex(BlockStore()))
        settings = replace(self.settings, features=())
        self._replay = ReaderReplay(self._writer, 0, config, settings, IdExpiry(FIRST, FIRST))
        self.predictions = Predictions(
            "times", "scores", "weights", segments=len(settings.segments), spans=[(since, LAST)]
        )
        self.predictions.extend("ids", np.zeros(0, np.int64))  # half of each id's hash, or NO_ID
        self.is_timed = True  # whether each has had a timestamp of its own
        self.is_complete = True

    def catch_up(self, event_log: EventLog) -> bool:
        """Says whether anything has changed."""
        replay, changed = self._replay, False
        wanted = (piece.meta.start for piece in event_log.pieces if piece.meta.last >= self._since)
        self.is_complete &= not replay.position or replay.position >= event_log.stored.start
        if not self.predictions:
            replay.position = max(replay.position, next(wanted, event_log.stop))
        for events, entered in replay.advance(event_log):
            _, rows = self.predictions.enter(entered)
            batch = events.batch.take(rows)
            self.predictions.extend("ids", _hashed_ids(batch))
            self.is_timed &= bool((batch.times != NO_TIME).all())
            if len(self.predictions) > MAX_PREDICTIONS:
                self.predictions.drop_oldest(MAX_PREDICTIONS // 4)
                self.is_complete = False
            changed |= bool(len(entered.changes.scores))
        self.is_complete &= not self._writer.counters.gap
        return changed

    def segments(self, rows: Ints) -> dict[Segment, Ints]:
        """The places among these rows of each segment's. Values are spelt by their keys."""
        chosen = NO_CHANGES._replace(segments=self.predictions["segments"][rows])
        known, found = self._writer.segments.known, {}
        for number, places in chosen.by_segment(np.arange(len(rows))).items():
            segment = known[number - 1]
            found[Segment(segment.field, segment_key(segment.value))] = places
        return found

    def close(self) -> None:
        self._replay.close()


def _hashed_ids(batch: Batch) -> Ints:
    ids = np.full(len(batch), NO_ID)
    if batch.ids:
        keys = whole_numbers.keys(batch.ids)
        ids[np.array([*map(bool, keys)])] = hashes([*filter(None, keys)])[HIGH]
    return ids


def judge(model: FollowedModel, champion: FollowedModel, until: int) -> Challenge:
    """The verdict on the labelled predictions that were made by `until`."""
    new, old = model.predictions, champion.predictions
    new_rows, old_rows = _pairs(model, champion)
    new_alone = np.delete(np.arange(len(new)), new_rows)
    old_alone = np.delete(np.arange(len(old)), old_rows)
    if is_paired := _is_shadow(new, old, new_rows, new_alone, old_alone):
        arms, times = _on_the_same_events(model, champion, new_rows, old_rows, until)
    else:
        arms, times = _on_split_traffic(model, champion, new_alone, old_alone, until)
    found = Contest(*arms, is_paired, model.settings.tolerance).challenge()
    if not len(times):
        return found
    return replace(found, start=as_datetime(int(times.min())), end=as_datetime(int(times.max())))


def without_the_young(challenge: Challenge, age: timedelta) -> Challenge:
    """A verdict that says which predictions it has left out."""
    left_out = f"Predictions younger than {duration_text(age)} are left out."
    return replace(challenge, message=f"{challenge.message} {left_out}")


def _on_the_same_events(
    model: FollowedModel, champion: FollowedModel, new_rows: Ints, old_rows: Ints, until: int
) -> tuple[tuple[Arm, Arm], Ints]:
    """The arms of a shadow trial, which share the champion's labels, and their times."""
    new, old = model.predictions, champion.predictions
    labels, sent_apart = old["labels"][old_rows], new["labels"][new_rows]
    is_missing = (labels == champion.settings.implied_label) & (sent_apart != UNLABELLED)
    labels = np.where(is_missing, sent_apart, labels)
    chosen = (labels != UNLABELLED) & (old["times"][old_rows] <= until)
    new_rows, old_rows = new_rows[chosen], old_rows[chosen]
    segments = model.segments(new_rows) | champion.segments(old_rows)
    shared = labels[chosen], old["weights"][old_rows], segments
    return (
        Arm(model.name, model.settings, new["scores"][new_rows], *shared),
        Arm(champion.name, champion.settings, old["scores"][old_rows], *shared),
    ), old["times"][old_rows]


def _on_split_traffic(
    model: FollowedModel, champion: FollowedModel, new_rows: Ints, old_rows: Ints, until: int
) -> tuple[tuple[Arm, Arm], Ints]:
    """The arms of a canary, balanced over time, and their times."""
    new, old = model.predictions, champion.predictions
    new_rows, old_rows = (
        rows[(side["times"][rows] <= until) & (side["labels"][rows] != UNLABELLED)]
        for side, rows in ((new, new_rows), (old, old_rows))
    )
    new_balance, old_balance = _balance(new["times"][new_rows], old["times"][old_rows])
    new_rows, old_rows = new_rows[new_balance > 0], old_rows[old_balance > 0]
    return (
        _arm(model, new_rows, new_balance[new_balance > 0]),
        _arm(champion, old_rows, old_balance[old_balance > 0]),
    ), np.append(new["times"][new_rows], old["times"][old_rows])


def _pairs(model: FollowedModel, champion: FollowedModel) -> tuple[Ints, Ints]:
    """The rows of each that have the same id, in the champion's order. Of an id that has been used
    again, those that are nearest in time."""
    new, old = model.predictions, champion.predictions
    ids, times = (np.concatenate([new[name], old[name]]) for name in ("ids", "times"))
    order = ids.argsort()
    same = ids[order[1:]] == ids[order[:-1]]
    same &= ids[order[1:]] != NO_ID
    if (same[1:] & same[:-1]).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        order[tied] = order[tied][np.lexsort([times[order[tied]], ids[order[tied]]])]
    starts = np.flatnonzero(same & ((order[1:] < len(new)) != (order[:-1] < len(new))))
    gaps = np.abs(times[order[starts + 1]] - times[order[starts]])
    touches, is_nearest = starts[1:] == starts[:-1] + 1, np.ones(len(starts), np.bool_)
    is_nearest[:-1] &= ~(touches & (gaps[1:] < gaps[:-1]))
    is_nearest[1:] &= ~(touches & (gaps[:-1] <= gaps[1:]))
    if model.is_timed == champion.is_timed:  # else one's times are those of arrival
        is_nearest &= gaps <= microseconds(champion.settings.id_lifetime)
    one, other = order[starts[is_nearest]], order[starts[is_nearest] + 1]
    partners = np.full(len(old), -1)
    partners[np.maximum(one, other) - len(new)] = np.minimum(one, other)
    champion_rows = np.flatnonzero(partners >= 0)
    return partners[champion_rows], champion_rows


def _is_shadow(
    new: Predictions, old: Predictions, paired: Ints, new_alone: Ints, old_alone: Ints
) -> bool:
    """Whether the champion also scored most of the challenger's latest. Those that it may yet
    score, or that came while it had no traffic of its own, do not count against that."""
    is_due = new["times"][new_alone] <= old["times"].max(initial=FIRST)
    rows = new_alone[is_due | (new["labels"][new_alone] != UNLABELLED)]
    split = rows[_balance(new["times"][rows], old["times"][old_alone])[0] > 0]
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


def _arm(followed: FollowedModel, rows: Ints, balance: Floats) -> Arm:
    scores, labels, weights = (
        followed.predictions[name][rows] for name in ("scores", "labels", "weights")
    )
    segments = followed.segments(rows)
    return Arm(followed.name, followed.settings, scores, labels, weights * balance, segments)
