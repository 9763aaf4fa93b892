"""What a champion and its challengers pass to each other, as rows of the other's own.

A challenger gets every label that is sent to its champion. So does any model that names another in
`labels_from`, and the two have the same parts here. When one meets the challenger's score,
the champion gets the bare id back, so that the label is not unmatched. Neither row is an event.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.config import Config, ModelConfig
from streameval.events.batch import NO_TIME, NO_VALUE, Batch, Coded, Feature
from streameval.ingest.join import Arrival, Join
from streameval.ingest.join_loop import AMBIGUOUS
from streameval.sketch.arrays import UNLABELLED, Ints, Labels, Mask
from streameval.storage.id_index import IdIndex


def labels_for_challengers(
    batches: Sequence[Batch], config: Config, index: IdIndex, arrival: Arrival
) -> dict[Batch, list[Batch]]:
    """For each of a champion's batches in one commit, a batch for each challenger. A label that
    the champion is about to reject as ambiguous is not passed on."""
    settings = config.model(batches[0].model)
    together = Batch.joined(
        [replace(batch, segments={}, features=_of_the_label(batch, settings)) for batch in batches]
    )
    if not (labelled := together.labels != UNLABELLED).any():
        return {}
    join = Join(together, [index], arrival, settings)
    labelled &= join.outcomes != AMBIGUOUS
    # A prediction's timestamp goes with its label, to find its like past `label_timeout`.
    # A label on its own has in its place, with a minus, the time at which the champion first had
    # the id. It waits in a challenger only while that id lives, and so never meets its next use.
    births = np.where(join.was_known, -join.began, NO_TIME)
    times = np.where(np.isnan(together.scores), births, together.times)
    ends = np.cumsum([len(batch) for batch in batches[:-1]], dtype=np.int64)
    return {
        batch: [
            rows
            for name in config.borrowers(batch.model)
            for rows in _rows(batch, chosen, batch.labels, timestamps, name, config)
        ]
        for batch, chosen, timestamps in zip(
            batches, np.split(labelled, ends), np.split(times, ends), strict=True
        )
    }


def ids_for_champion(batch: Batch, matched: Mask, config: Config) -> Iterator[Batch]:
    if champion := config.model(batch.model).lender:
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
        nothing, of_the_label = np.full(size, np.nan), _of_the_label(batch.at(rows), settings)
        yield Batch(
            Coded.constant(model, size),
            batch.lines[rows],
            nothing,
            labels[rows],
            np.zeros(size, np.int8),
            times[rows],
            None,
            [ids[row] for row in rows.tolist()],
            dict.fromkeys(settings.segments, Coded.constant(NO_VALUE, size)),
            dict.fromkeys(settings.kept_fields, nothing) | of_the_label,
        )


def _of_the_label(batch: Batch, settings: ModelConfig) -> dict[str, Feature]:
    """The field that goes with a label, if the model has it."""
    name = settings.label_time_field
    return {name: batch.features.get(name, np.full(len(batch), np.nan))} if name else {}
