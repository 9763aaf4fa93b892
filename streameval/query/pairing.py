"""Which predictions of a challenger and its champion are set against each other.

A canary's split is taken to be random. If it gets other customers, the difference is partly theirs.
With no holdout, each model of a canary is judged on the cases that it let through, and those
differ. A shadow then says nothing of the cases that the champion blocked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streameval.config import Config, ModelConfig
from streameval.config.durations import duration_text, microseconds
from streameval.events.batch import NO_TIME, Batch
from streameval.events.times import as_datetime
from streameval.ingest.model_writer import Entered, ModelWriter
from streameval.ingest.replay import ReaderReplay
from streameval.panes.axes import FIRST, LAST
from streameval.panes.changes import NO_CHANGES, Changes, by_segment
from streameval.query.predictions import Predictions, ranked
from streameval.results import Challenge, Segment
from streameval.sketch.arrays import UNLABELLED, Floats, Ints, Mask
from streameval.sketch.groups import common_shares, totals
from streameval.sketch.treatments import BLOCKED, DECISION, FLAGGED, HOLDOUT, UNDECIDED
from streameval.stats import whole_numbers
from streameval.stats.challenge import Arm, Contest
from streameval.stats.early_gate import Traffic, early_gate
from streameval.stats.metrics import ratio
from streameval.stats.population import SAME_POPULATION, Decided, comparable
from streameval.stats.sameness import segment_key
from streameval.storage.block_store import BlockStore
from streameval.storage.event_log import EventLog
from streameval.storage.id_entries import HIGH, IdExpiry, hashes
from streameval.storage.id_index import IdIndex

MAX_PREDICTIONS = 20_000_000  # predictions, past which the oldest go
NO_ID = 0

_LATEST = 200  # predictions, which tell a shadow from a canary
_SIDE_BY_SIDE = 0.5  # of either version's predictions, for the two to be taken for a canary
_SLICES = [minutes * 60 * 10**6 for minutes in (10, 60, 360, 1440)]


class TrialPredictions:
    """A model's predictions from `since` on, with all that a verdict needs of them.

    The `writer` numbers their segments. Their `weights` are those for metrics that use labels.
    """

    def __init__(self, writer: ModelWriter, settings: ModelConfig, since: int = FIRST) -> None:
        self.name, self.settings, self._writer = writer.name, settings, writer
        self.predictions = Predictions(
            "times",
            "scores",
            "weights",
            segments=len(settings.segment_names),
            spans=[(since, LAST)],
        )
        self.is_timed = True  # whether each has had a timestamp of its own
        self._extend(NO_CHANGES, np.zeros(0, np.int64))

    def enter(self, batch: Batch, entered: Entered) -> None:
        new, rows = self.predictions.enter(ranked(entered, self.settings))
        self._extend(new, _hashed_ids(batch := batch.take(rows)))
        self.is_timed &= bool((batch.times != NO_TIME).all())

    def segments(self, rows: Ints, *, with_versions: bool = False) -> dict[Segment, Ints]:
        """The places among these rows of each segment's. Values are spelt by their keys."""
        known, found = self._writer.segments.known, {}
        for number, places in by_segment(self.predictions["segments"][rows]).items():
            segment = known[number - 1]
            if with_versions or segment.field in self.settings.segments:
                found[Segment(segment.field, segment_key(segment.value))] = places
        return found

    def _extend(self, new: Changes, ids: Ints) -> None:
        self.predictions.extend("ids", ids)  # half of each id's hash, or NO_ID
        self.predictions.extend("sent_weights", new.weights.astype(np.float32))
        self.predictions.extend("decisions", new.every_treatment[:, DECISION].astype(np.int8))


class FollowedModel(TrialPredictions):
    """One that is kept up with its event log. It has its own index of ids, in temporary files."""

    def __init__(self, config: Config, name: str, since: int) -> None:
        super().__init__(ModelWriter(name, IdIndex(BlockStore())), config.model(name), since)
        settings, self._since = replace(self.settings, features=()), since
        self._replay = ReaderReplay(self._writer, 0, config, settings, IdExpiry(FIRST, FIRST))
        self.is_complete = True

    def catch_up(self, event_log: EventLog) -> bool:
        """Says whether anything has changed."""
        replay, changed = self._replay, False
        wanted = (piece.meta.start for piece in event_log.pieces if piece.meta.last >= self._since)
        self.is_complete &= not replay.position or replay.position >= event_log.stored.start
        if not self.predictions:
            replay.position = max(replay.position, next(wanted, event_log.stop))
        for events, entered in replay.advance(event_log):
            self.enter(events.batch, entered)
            if len(self.predictions) > MAX_PREDICTIONS:
                self.predictions.drop_oldest(MAX_PREDICTIONS // 4)
                self.is_complete = False
            changed |= bool(len(entered.changes.scores))
        self.is_complete &= not self._writer.counters.gap
        return changed

    def close(self) -> None:
        self._replay.close()


@dataclass(frozen=True)
class Side:
    """Some `rows` of a model's predictions, which stand for it or for one of its versions."""

    name: str
    settings: ModelConfig
    held: TrialPredictions
    rows: Ints

    def __getitem__(self, column: str) -> NDArray[Any]:
        values: NDArray[Any] = self.held.predictions[column][self.rows]
        return values

    def where(self, chosen: Mask) -> "Side":
        return Side(self.name, self.settings, self.held, self.rows[chosen])

    @property
    def at_its_threshold(self) -> ModelConfig:
        return replace(self.settings, what_if=True)

    @property
    def decided(self) -> Decided:
        return self.held.predictions.decided(self.rows, self.settings.higher_is_positive)

    def as_decided(self) -> dict[str, float | None]:
        """Its precision and recall, if decisions and not its threshold say what was flagged."""
        if not self.settings.decides:
            return {}
        if not self.decided.covers_blocked:
            return {"precision": None, "recall": None}
        cells = 2 * self["labels"].astype(np.int64) + (self["decisions"] >= FLAGGED)
        _, fp, fn, tp, _, _ = totals(cells, self["weights"], 6).tolist()
        return {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn)}

    def traffic(self, balance: Floats | float = 1) -> Traffic:
        settings, scores, flagged = self.settings, self["scores"], None
        if settings.threshold is not None or settings.treats_events:
            decided = self["decisions"]
            flagged = np.where(
                decided == UNDECIDED, settings.spec().flags(scores), decided >= FLAGGED
            )
        return Traffic(settings, scores, self["sent_weights"].astype(np.float64) * balance, flagged)


def _hashed_ids(batch: Batch) -> Ints:
    ids = np.full(len(batch), NO_ID)
    if batch.ids:
        keys = whole_numbers.keys(batch.ids)
        ids[np.array([*map(bool, keys)])] = hashes([*filter(None, keys)])[HIGH]
    return ids


def judge(model: FollowedModel, champion: FollowedModel, until: int) -> Challenge:
    """The verdict on the labelled predictions that were made by `until`, and the early gate."""
    new, old = model.predictions, champion.predictions
    new_rows, old_rows = _pairs(model, champion)
    new_alone = np.delete(np.arange(len(new)), new_rows)
    old_alone = np.delete(np.arange(len(old)), old_rows)

    def sides(*rows: Ints) -> Iterator[Side]:
        for held, chosen in zip((model, champion), rows, strict=True):
            yield Side(held.name, held.settings, held, chosen)

    if _is_shadow(new, old, new_rows, new_alone, old_alone):
        new_side, old_side = sides(new_rows, old_rows)
        return _judge_paired(new_side, old_side, until)
    new_side, old_side = sides(new_alone, old_alone)
    return judge_apart(new_side, old_side, until)


def judge_apart(
    model: Side,
    champion: Side,
    until: int,
    *,
    may_follow: bool = False,
) -> Challenge:
    """The verdict of a canary, balanced over time. If one `may_follow` the other, as versions do,
    and they hardly ran side by side, each is taken whole."""
    sides, caveat = (model, champion), ""
    balances = _balance(model["times"], champion["times"])
    if may_follow and max(np.count_nonzero(part) / len(part) for part in balances) < _SIDE_BY_SIDE:
        caveat = " They hardly ran at the same time, so the customers may differ too."
        balances = np.ones(len(model.rows)), np.ones(len(champion.rows))
    gate = early_gate(
        *(
            side.where(part > 0).traffic(part[part > 0])
            for side, part in zip(sides, balances, strict=True)
        )
    )
    due = [side.where(side["times"] <= until) for side in sides]
    alike = comparable([side.decided for side in due])
    new, old = (
        side.where(chosen & (side["labels"] != UNLABELLED))
        for side, chosen in zip(due, alike, strict=True)
    )
    balances = np.ones(len(new.rows)), np.ones(len(old.rows))
    if not caveat:
        balances = _balance(new["times"], old["times"])
    new, old = new.where(balances[0] > 0), old.where(balances[1] > 0)
    arms = (_arm(side, part[part > 0]) for side, part in zip((new, old), balances, strict=True))
    found = Contest(next(arms), next(arms), False, model.settings.tolerance).challenge()
    if not all(side.decided.covers_blocked for side in due):
        caveat += f" {SAME_POPULATION}"
    found = replace(
        found,
        early_gate=gate,
        message=found.message + caveat,
        metrics=found.metrics | due[0].as_decided(),
        champion_metrics=found.champion_metrics | due[1].as_decided(),
    )
    return _with_span(found, np.append(new["times"], old["times"]))


def _judge_paired(model: Side, champion: Side, until: int) -> Challenge:
    """The verdict of a shadow trial, in which both have the champion's labels and weights."""
    labels, sent_apart, decisions = champion["labels"], model["labels"], champion["decisions"]
    is_missing = (labels == champion.settings.implied_label) & (sent_apart != UNLABELLED)
    labels = np.where(is_missing & (decisions != BLOCKED), sent_apart, labels)
    chosen = (labels != UNLABELLED) & (champion["times"] <= until)
    others = ~chosen & (decisions != BLOCKED) if HOLDOUT in decisions else ~chosen
    new, old, weights = model.where(chosen), champion.where(chosen), champion["weights"]
    shared = (
        labels[chosen],
        weights[chosen],
        new.held.segments(new.rows) | old.held.segments(old.rows),
    )
    new_arm, old_arm = (
        Arm(
            side.name,
            side.at_its_threshold,
            side["scores"][chosen],
            *shared,
            (side["scores"][others], weights[others]),
        )
        for side in (model, champion)
    )
    found = Contest(new_arm, old_arm, True, model.settings.tolerance).challenge()
    found = replace(found, early_gate=early_gate(model.traffic(), champion.traffic()))
    found = _with_span(found, old["times"])
    return found if champion.decided.covers_blocked else let_through_only(found)


def _with_span(found: Challenge, times: Ints) -> Challenge:
    """With the span of its labelled predictions."""
    if not len(times):
        return found
    return replace(found, start=as_datetime(int(times.min())), end=as_datetime(int(times.max())))


def let_through_only(found: Challenge) -> Challenge:
    """A verdict on events of which some were blocked, with no holdout to stand for those."""
    unknown = {"precision": None, "recall": None}
    return replace(
        found,
        metrics=found.metrics | unknown,
        champion_metrics=found.champion_metrics | unknown,
        message=f"{found.message} This covers only the events that were let through.",
    )


def without_the_young(challenge: Challenge, age: timedelta) -> Challenge:
    """A verdict that says which predictions it has left out."""
    left_out = f"Predictions younger than {duration_text(age)} are left out."
    return replace(challenge, message=f"{challenge.message} {left_out}")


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


def _arm(side: Side, balance: Floats) -> Arm:
    columns = side["scores"], side["labels"], side["weights"] * balance
    return Arm(side.name, side.at_its_threshold, *columns, side.held.segments(side.rows))
