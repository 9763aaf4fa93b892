"""What an erasure asks for, and where that lies among the kept events and the ids."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.config import Config
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import NotKept, StreamevalError, TooLarge, shown, suggestion
from streameval.events import values
from streameval.events.batch import NO_VALUE
from streameval.events.paths import folded
from streameval.ingest.models import Model
from streameval.monitor.erasure import rows
from streameval.results import Erased, Segment
from streameval.sketch.arrays import Ints
from streameval.stats import whole_numbers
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
    positions: list[int] = field(default_factory=list)
    events: int = 0  # of those rows, the ones that were sent to it

    def add(self, positions: list[int], *, events: int) -> None:
        self.positions += positions
        self.events += events

    @property
    def high_hashes(self) -> Ints:
        """By which an index knows its ids, sorted."""
        return np.sort(hashes([*self.ids])[HIGH])


class Search:
    """It reads the models as they were at one commit, and takes no lock. Their files must be
    pinned. A label that one of the `chosen` has passed on to a borrower is found there too."""

    def __init__(
        self,
        request: ErasureRequest,
        chosen: list[str],
        models: Mapping[str, Model],
        config: Config,
    ) -> None:
        self.request, self.chosen, self._models, self._config = request, chosen, models, config
        self._searched = [name for name in chosen if name in models]
        self.borrowers = [
            name
            for name, model in models.items()
            if name not in chosen and not {*chosen}.isdisjoint(model.record.champions)
        ]
        self.found = {name: Found({*request.ids}) for name in (*self._searched, *self.borrowers)}
        self._logs = {
            name: event_log.verified()
            for name in self.found
            if (event_log := models[name].event_log)
        }
        self._contested: set[str] = set()  # the ids that events with another value have too
        self._lacking = self._find_by_value(request.where) if request.where else []
        for name, found in self.found.items():
            if name in self._logs:
                self._locate(name)
                if found.positions and self._logs[name].is_mostly_lost:
                    raise NotKept(
                        "nothing was erased, as most of a model's kept events are lost: copy "
                        "their files back, or reset it"
                    )
            held = models[name].writer.ids.held(found.high_hashes)
            highs = hashes(ids := [*found.ids])[HIGH].tolist()
            found.known.update(
                event_id for event_id, high in zip(ids, highs, strict=True) if high in held
            )

    def is_outdated(self, models: Mapping[str, Model]) -> bool:
        """Whether any event log that it has read has been replaced since, as by a reset."""
        present = (model.event_log for model in models.values() if model.event_log)
        numbers = {event_log.model: event_log.stored.number for event_log in present}
        return any(
            numbers.get(name) != event_log.stored.number for name, event_log in self._logs.items()
        )

    @cached_property
    def ids(self) -> set[str]:
        """All that were asked for, or were found by their value."""
        return {*self.request.ids}.union(*(found.ids for found in self.found.values()))

    @property
    def summary(self) -> Erased:
        found = {name: self.found[name] for name in self._searched}
        known = {event_id for of_model in found.values() for event_id in of_model.known}
        return Erased(
            [name for name, of_model in found.items() if of_model.events or of_model.known],
            sum(of_model.events for of_model in found.values()),
            len(known),
            sorted(self.request.ids - known),
            [*self._remains()],
        )

    def _find_by_value(self, where: Segment) -> list[str]:
        """Find the rows with the value, and so the ids whose other rows go too, such as labels.
        Gives the models that do not keep the field."""
        id_names = self._config.fields.id_names
        fields = {
            name: {*id_names}.union(*(piece.meta.fields for piece in self._logs[name].pieces))
            for name in self._searched
            if name in self._logs
        }
        kept = sorted(set[str]().union(*fields.values()))
        if not (alike := [name for name in kept if folded(name) == folded(where.field)]):
            hint = suggestion(where.field, kept) if kept else "no events are kept"
            raise NotKept(f"the field {shown(where.field)} is not kept, so give the ids; {hint}")
        where = Segment(where.field if where.field in alike else alike[0], where.value)
        self.request, followed = self.request._replace(where=where), set[str]()
        for name in (name for name in fields if where.field in fields[name]):
            ids, positions = rows.with_the_value(self._logs[name], where, id_names)
            self.found[name].add(positions, events=len(positions))
            for relative in self._sharing_labels_ever(name):
                self.found[relative].ids |= ids
                followed.add(relative)
        if where.field not in id_names:
            self._judge_contested(where, [name for name in fields if where.field in fields[name]])
        return [name for name in self._searched if name not in followed]

    def _judge_contested(self, where: Segment, keeping: list[str]) -> None:
        """Take the contested ids off the lists, and find those of their rows that are to go."""
        contested = defaultdict[str, set[str]](set)
        for name in keeping:
            ids = rows.contested(self._logs[name], self.found[name].ids, where)
            self._contested |= ids
            for relative in self._sharing_labels_ever(name):
                contested[relative] |= ids
        originals = set[tuple[str, int]]()
        champions_first = sorted(contested, key=lambda model: any(self._lenders(model)))
        for name in champions_first:
            found, settings = self.found[name], self._config.model(name)
            ids, found.ids = contested[name] & found.ids, found.ids - contested[name]
            if not ids or name not in self._logs:
                continue
            erased = rows.rows_to_erase(self._logs[name], ids, where, settings, originals)
            if name in self.borrowers:
                erased = [
                    row for row in erased if row.is_shared and (row.id, row.arrived) in originals
                ]
            sent = [row for row in erased if not row.is_shared]
            found.add([row.position for row in erased], events=len(sent))
            originals.update((row.id, row.arrived) for row in sent)

    def _locate(self, name: str) -> None:
        """Find the rows with the ids. A borrower loses only what it was passed."""
        found = self.found[name]
        for start, events in rows.stored(self._logs[name], ()) if found.ids else ():
            keys = rows.keys_of(events.batch)
            is_wanted = np.fromiter(map(found.ids.__contains__, keys), np.bool_, len(keys))
            if name in self.borrowers:
                is_wanted &= events.per_row(
                    [origin.shared_by in self.chosen for origin in events.origins]
                )
            wanted = is_wanted.nonzero()[0]
            found.known.update(keys[row] or "" for row in wanted.tolist())
            sent = int(np.count_nonzero(is_wanted & np.logical_not(events.shared)))
            found.add((start + wanted).tolist(), events=sent)

    def _lenders(self, name: str) -> set[str]:
        return {*self._models[name].record.champions} - {name}

    def _sharing_labels_ever(self, name: str) -> set[str]:
        """With those that have had its labels, whatever the settings now say."""
        borrowers = (borrower for borrower in self.borrowers if name in self._lenders(borrower))
        return {*self._sharing_labels_now(name), *borrowers} & self.found.keys()

    def _sharing_labels_now(self, name: str) -> set[str]:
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
        if self._contested:
            yield (
                f"Events with another value share {len(self._contested):,} of the ids. They stay, "
                "and so do those ids."
            )
        relatives = {
            relative for name in self._searched for relative in self._sharing_labels_now(name)
        }
        if others := self.request.scope.among(
            sorted(relatives & self._models.keys() - {*self.chosen})
        ):
            yield f"The events that were sent to {_listed(others)} stay, and may have the same ids."
        yield "Backups and exports that were made before now stay as they are."


def _listed(models: Iterable[str]) -> str:
    return ", ".join(map(shown, models))
