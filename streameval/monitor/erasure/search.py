"""What an erasure asks for, and where that lies among the kept events and the ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.config import Config
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import NotKept, StreamevalError, TooLarge, shown, suggestion
from streameval.events import values
from streameval.events.batch import NO_VALUE, Batch, Coded
from streameval.events.ids import split_ids
from streameval.events.paths import folded
from streameval.ingest.models import Model
from streameval.results import Erased, Segment
from streameval.sketch.arrays import Ints, Mask
from streameval.stats import whole_numbers
from streameval.stats.sameness import segment_key
from streameval.storage.event_log import EventLog, chunks
from streameval.storage.events import Events
from streameval.storage.id_entries import HIGH, hashes

MOST_IDS = 100_000


class ErasureRequest(NamedTuple):
    """The events with some ids, or those where a field has a value. With no `model`, it is of all
    the models in the scope."""

    model: str | None
    ids: frozenset[str]
    where: Segment | None
    scope: Scope = EVERYTHING

    @classmethod
    def of(
        cls,
        model: str | None,
        all_models: bool,
        ids: Sequence[object],
        where: str | None,
        config: Config,
        scope: Scope = EVERYTHING,
    ) -> "ErasureRequest":
        """From what a user gave."""
        if bool(model) == all_models:
            raise StreamevalError("name one model, or else ask for all models")
        if bool(ids) == (where is not None):
            raise StreamevalError("give ids, or else a field with its value")
        if len(ids) > MOST_IDS:
            raise TooLarge(f"there are over {MOST_IDS:,} ids: erase them in parts")
        limit = config.limits.text_bytes
        keys = frozenset(_id_key(event_id, limit) for event_id in ids)
        return cls(model or None, keys, None if where is None else _condition(where, limit), scope)


def _id_key(event_id: object, limit: int) -> str:
    try:
        if text := values.identifier(event_id, limit):
            return whole_numbers.key(text)
    except values.Invalid as fault:
        raise StreamevalError(fault.message("the id", event_id)) from None
    raise StreamevalError(f"{shown(event_id)} stands for a missing id: leave it out")


def _condition(where: str, limit: int) -> Segment:
    name, _, value = (values.feature(part, limit) for part in where.partition("="))
    if not (name and value) or value == NO_VALUE:
        raise StreamevalError(f"where is {shown(where)}: write it like customer=C-1042")
    return Segment(name, value)


@dataclass
class Found:
    """What one model has of it. `known` are the ids that were among its events or in its index."""

    ids: set[str] = field(default_factory=set)
    known: set[str] = field(default_factory=set)
    positions: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    events: int = 0

    @property
    def highs(self) -> Ints:
        """By which an index knows its ids, sorted."""
        return np.sort(hashes([*self.ids])[HIGH])


class Search:
    """It reads the models as they were at one commit, and takes no lock. Their files must be
    pinned. A label that one of the `chosen` has passed on to another model is found there too."""

    def __init__(
        self,
        request: ErasureRequest,
        chosen: list[str],
        models: Mapping[str, Model],
        config: Config,
    ) -> None:
        self.request, self.chosen, self._models, self._config = request, chosen, models, config
        self._searched = [name for name in chosen if name in models]
        self.found = {name: Found({*request.ids}) for name in self._searched}
        self._logs = {
            name: model.event_log.verified()
            for name, model in models.items()
            if model.event_log and {name, *model.record.champions} & self.found.keys()
        }
        self._lacking = self._follow(request.where) if request.where else []
        for name, event_log in self._logs.items():
            self._locate(name, event_log)
        for name in self._searched:
            found = self.found[name]
            held = models[name].writer.ids.held(found.highs)
            highs = hashes(ids := [*found.ids])[HIGH].tolist()
            found.known.update(it for it, high in zip(ids, highs, strict=True) if high in held)
        for name, event_log in self._logs.items():
            if len(self.found[name].positions) and event_log.is_mostly_lost:
                raise NotKept(
                    "nothing was erased, as most of a model's kept events are lost: copy their "
                    "files back, or reset it"
                )

    @property
    def summary(self) -> Erased:
        found = {name: self.found[name] for name in self._searched}
        known = {event_id for of_model in found.values() for event_id in of_model.known}
        return Erased(
            [name for name, of_model in found.items() if of_model.events or of_model.known],
            sum(of_model.events for of_model in found.values()),
            len(known),
            len(self.request.ids - known),
            [*self._remains()],
        )

    def _follow(self, where: Segment) -> list[str]:
        """Find the rows with the value, and so the ids whose other rows go too, such as labels.
        Gives the models that do not keep the field."""
        id_names = self._config.fields.id_names
        fields = {
            name: {field for piece in self._logs[name].pieces for field in piece.meta.fields}
            for name in self._searched
            if name in self._logs
        }
        kept = sorted({*id_names}.union(*fields.values()))
        alike = [name for name in kept if folded(name) == folded(where.field)]
        if not alike:
            raise NotKept(
                f"the field {shown(where.field)} is not kept, so give the ids; "
                f"{suggestion(where.field, kept)}"
            )
        where = Segment(where.field if where.field in alike else alike[0], where.value)
        self.request = self.request._replace(where=where)
        searchable = [name for name in fields if where.field in (*fields[name], *id_names)]
        for name in searchable:
            found, positions, ids = self.found[name], [], set[str]()
            for start, events in _stored(self._logs[name], [where.field]):
                rows = _has_value(events.batch, where, id_names).nonzero()[0]
                keys = whole_numbers.keys(events.batch.at(rows).ids or [None] * len(rows))
                ids.update(filter(None, keys))
                positions.append(start + rows[[not key for key in keys]])
            found.positions = np.concatenate([found.positions, *positions])
            found.events = len(found.positions)  # those with an id are counted with their labels
            for relative in self._family(name) & self.found.keys():
                self.found[relative].ids |= ids
        followed = {relative for name in searchable for relative in self._family(name)}
        return [name for name in self._searched if name not in followed]

    def _locate(self, name: str, event_log: EventLog) -> None:
        """Find the rows with the ids. A model that is not chosen loses only what it was passed."""
        senders = [name] if name in self._searched else self._models[name].record.champions
        ids = {sender: self.found[sender].ids for sender in senders if sender in self._searched}
        found = self.found.setdefault(name, Found())
        positions = [found.positions]
        for start, events in _stored(event_log, ()) if any(ids.values()) else ():
            keys = whole_numbers.keys(events.batch.ids or [None] * len(events.batch))
            for sender, wanted in ids.items():
                is_wanted = np.fromiter(map(wanted.__contains__, keys), np.bool_, len(keys))
                if sender != name:
                    is_wanted &= events.per_row([it.shared_by == sender for it in events.origins])
                rows = is_wanted.nonzero()[0]
                positions.append(start + rows)
                found.known.update(keys[row] or "" for row in rows.tolist())
                found.events += int(np.count_nonzero(is_wanted & np.logical_not(events.shared)))
        found.positions = np.concatenate(positions)

    def _family(self, name: str) -> set[str]:
        """The models that share their labels with this one, and so their ids."""
        lender = self._config.model(name).lender or name
        return {lender, *self._config.borrowers(lender)}

    def _remains(self) -> Iterator[str]:
        if trimmed := [name for name in self._searched if not self._models[name].record.all_kept]:
            unreached = " Only their ids can find them." if self.request.where else ""
            yield (
                f"Some events of {_listed(trimmed)} are not kept. Those stay in the counts, "
                f"without their ids.{unreached}"
            )
        if self.request.where and self._lacking:
            yield (
                f"The field {shown(self.request.where.field)} is not kept for "
                f"{_listed(self._lacking)}, so nothing was found there."
            )
        relatives = {relative for name in self._searched for relative in self._family(name)}
        if others := self.request.scope.among(
            sorted(relatives & self._models.keys() - {*self.chosen})
        ):
            yield f"The events that were sent to {_listed(others)} stay, and may have the same ids."
        yield "Backups and exports that were made before now stay as they are."


def _stored(event_log: EventLog, fields: Sequence[str]) -> Iterator[tuple[int, Events]]:
    """Every row, even if it is undone, with the position of the first of each chunk."""
    for chunk in chunks(event_log.pieces):
        yield chunk[0].meta.start, event_log.whole(chunk, fields)


def _has_value(batch: Batch, where: Segment, id_names: Sequence[str]) -> Mask:
    """The field may also be the id, or a part of it."""
    column, key = batch.features.get(where.field), segment_key(where.value)
    if where.field in id_names:
        parts = split_ids(batch.ids or [None] * len(batch), len(id_names))
        keys, key = parts[id_names.index(where.field)], whole_numbers.key(where.value)
        return np.array([text == key for text in whole_numbers.keys(keys)])
    if isinstance(column, Coded):
        is_same: Mask = np.array([segment_key(text) == key for text in column.values])
        return is_same[column.codes]
    try:
        number = float(key)
    except ValueError:
        number = np.nan
    # A text such as 007 is not the number 7.
    if column is None or Coded.of(np.array([number])).values != [key]:
        return np.zeros(len(batch), np.bool_)
    matches: Mask = column == number
    return matches


def _listed(models: Iterable[str]) -> str:
    return ", ".join(map(shown, models))
