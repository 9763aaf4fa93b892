"""The kept predictions of a model, each with the label that it has now."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from streameval.config import Config, ModelConfig
from streameval.errors import NotKept, shown
from streameval.events.batch import NO_VALUE, Coded, Feature
from streameval.ingest.model_writer import Entered
from streameval.ingest.replay import ReaderReplay
from streameval.monitor.engine import Kept
from streameval.panes.axes import LAST
from streameval.panes.changes import UNRANKED, Changes
from streameval.sketch.arrays import UNLABELLED, Ints, Mask
from streameval.sketch.class_rows import as_truth, as_words, words_for
from streameval.storage.counters import Gap
from streameval.storage.events import Events
from streameval.storage.id_entries import IdExpiry

NO_PREDICTION = -1


class Joined:
    """`labels` and `ranks` have a place for each kept row, and are final after `replay`.

    With the place `of` a class, all is as for a binary model of that class against the rest.
    """

    def __init__(
        self, kept: Kept, config: Config, settings: ModelConfig, of: int | None = None
    ) -> None:
        if not (event_log := kept.model.event_log):
            raise NotKept(
                f"the events of {shown(kept.model.name)} are not kept, and this needs them: "
                "see the setting keep_events"
            )
        self.event_log, self._config, self._settings = event_log.verified(), config, settings
        self._restored = kept.model.record.gap
        self.writer = kept.base.copy()
        self.unkept, self._first = kept.base.counters.extent, kept.base.counters.rows
        self.labels = np.full(event_log.stop - event_log.stored.start, NO_PREDICTION, np.int8)
        self.ranks = np.zeros(len(self.labels), np.int64)
        self._of, self._classes = of, len(settings.classes) if of is None else 0
        self._truth = np.zeros((len(self.labels), words_for(self._classes)), np.int64)
        self._labelled_by = np.zeros(len(self.labels), np.int64)
        self._batch_codes: dict[str | None, int] = {None: 0}
        self._positions = {
            0: event_log.stored.start
        }  # in the event log, of the places that begin lots

    @property
    def fields(self) -> list[str]:
        """Those that are kept of any of the events."""
        return [*{name: None for piece in self.event_log.pieces for name in piece.meta.fields}]

    @property
    def gaps(self) -> list[Gap]:
        """After `replay`, the times of arrival from which events may be missing."""
        return [*filter(None, (self._restored, self.writer.counters.gap))]

    @property
    def batches(self) -> Coded:
        """The batch that gave each row its present label. One that came before its prediction has
        none."""
        return Coded([name or NO_VALUE for name in self._batch_codes], self._labelled_by)

    def replay(self, fields: Collection[str] | None = ()) -> Iterator[tuple[Events, Changes, Ints]]:
        """Each lot of events, the predictions that it brings, and their rows in it."""
        start, horizon = self.event_log.stored.start, IdExpiry(LAST, LAST)
        replay = ReaderReplay(self.writer, start, self._config, self._settings, horizon)
        with closing(replay):
            for events, entered in replay.advance(self.event_log, fields=fields):
                if self._of is not None and entered.changes.classes:
                    entered = entered._replace(changes=entered.changes.of_class(self._of))
                self._note(events, entered)
                self._positions[self.writer.counters.rows - self._first] = replay.position
                yield events, *entered.predictions

    def columns(self, places: Ints) -> Iterator[tuple[int, dict[str, Feature]]]:
        """After `replay`, the kept fields at these ascending places: how many, and their values."""
        place = max(start for start in self._positions if start <= places[0])
        for _, events in self.event_log.read(None, self._positions[place]):
            first, stop = places.searchsorted([place, place + len(events.batch)])
            if first < stop:
                batch = replace(events.batch, ids=None).take(places[first:stop] - place)
                yield int(stop - first), batch.features
            if stop == len(places):
                return
            place += len(events.batch)

    def final(self, predictions: Changes) -> Changes:
        places = self.places(predictions)
        if classes := predictions.classes:
            predictions = predictions._replace(classes=classes._replace(truth=self.truth(places)))
        return predictions._replace(labels=self.labels[places], ranks=self.ranks[places])

    def truth(self, places: Ints) -> Mask:
        return as_truth(self._truth[places], self._classes)

    def places(self, changes: Changes) -> Ints:
        return changes.serials - self._first

    def _note(self, events: Events, entered: Entered) -> None:
        """The last change of each prediction stands. Those of the base are none of ours."""
        changes, known = entered.changes, self._batch_codes
        places, rows = np.unique(self.places(changes)[::-1], return_index=True)
        places, rows = places[places >= 0], len(changes.labels) - 1 - rows[places >= 0]
        self.labels[places] = labels = changes.labels[rows]
        self.ranks[places] = np.where(labels != UNLABELLED, changes.ranks[rows], UNRANKED)
        if changes.classes:
            self._truth[places] = as_words(changes.classes.truth[rows])
        if len(sources := entered.rows[rows]):
            codes = events.each(
                [known.setdefault(origin.batch, len(known)) for origin in events.origins]
            )
            self._labelled_by[places] = (codes * (events.batch.labels != UNLABELLED))[sources]
