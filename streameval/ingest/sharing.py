"""What a champion and its challengers pass to each other, as rows of the other's own.

A challenger gets every label that is sent to its champion. When one meets the challenger's score,
the champion gets the bare id back, so that the label is no stray. Neither row counts as an event.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.config import Config
from streameval.events.batch import NO_TIME, NO_VALUE, Batch, Coded
from streameval.ingest.id_generations import Arrival, births
from streameval.ingest.join import Join
from streameval.sketch.arrays import UNLABELLED, Ints, Labels, Mask
from streameval.stats import whole_numbers
from streameval.storage.id_entries import hashes
from streameval.storage.id_index import IdIndex


def labels_for_challengers(
    batches: Sequence[Batch], config: Config, index: IdIndex, arrival: Arrival
) -> dict[Batch, list[Batch]]:
    """For each of a champion's batches in one commit, a batch for each challenger. A label that
    the champion is about to reject as ambiguous is not passed on."""
    together = Batch.joined([replace(batch, segments={}, features={}) for batch in batches])
    if not (labelled := together.labels != UNLABELLED).any():
        return {}
    if any(together.ids or ()):
        labelled &= ~Join(together, index, arrival).ambiguous
    masks = np.split(labelled, np.cumsum([len(batch) for batch in batches[:-1]], dtype=np.int64))
    return {
        batch: [*_labels(batch, chosen, config, index, arrival.timed_out)]
        for batch, chosen in zip(batches, masks, strict=True)
    }


def _labels(
    batch: Batch, labelled: Mask, config: Config, index: IdIndex, timed_out: int
) -> Iterator[Batch]:
    """A prediction's timestamp goes with its label, to find its like past `label_timeout`.

    A label on its own has in its place, with a minus, the time at which the champion first had the
    id. It waits in a challenger only while that id lives, and so never meets the id's next use.
    """
    assert batch.ids
    alone = np.isnan(batch.scores)
    times = np.where(alone, NO_TIME, batch.times)
    if len(rows := (alone & labelled).nonzero()[0]):
        keys = whole_numbers.keys([batch.ids[row] for row in rows.tolist()])
        born = births(index, hashes([*filter(None, keys)]), timed_out)
        times[rows[born != NO_TIME]] = -born[born != NO_TIME]
    for name in config.challengers(batch.model):
        yield from _rows(batch, labelled, batch.labels, times, name, config)


def ids_for_champion(batch: Batch, matched: Mask, config: Config) -> Iterator[Batch]:
    if champion := config.model(batch.model).challenges:
        labels, times = np.full(len(batch), UNLABELLED, np.int8), np.full(len(batch), NO_TIME)
        yield from _rows(batch, matched, labels, times, champion, config)


def _rows(
    batch: Batch, chosen: Mask, labels: Labels, times: Ints, model: str, config: Config
) -> Iterator[Batch]:
    """They have the other model's fields, empty, so that they can be kept beside its own rows."""
    if not (ids := batch.ids):
        return
    settings, rows = config.model(model), np.flatnonzero(chosen & np.array([*map(bool, ids)]))
    if size := len(rows):
        nothing = np.full(size, np.nan)
        yield Batch(
            model,
            batch.lines[rows],
            nothing,
            labels[rows],
            np.zeros(size, np.int8),
            times[rows],
            None,
            [ids[row] for row in rows.tolist()],
            dict.fromkeys(settings.segments, Coded([NO_VALUE], np.zeros(size, np.int64))),
            dict.fromkeys(settings.kept_fields, nothing),
        )
