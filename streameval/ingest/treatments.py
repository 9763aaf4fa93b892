"""Each prediction's version and treatment, from its fields and its model's settings."""

from zoneinfo import ZoneInfo

import numpy as np

from streameval.config import ModelConfig
from streameval.config.model import Decisions
from streameval.events.batch import NO_VALUE, Batch, Coded
from streameval.events.times import as_microseconds
from streameval.sketch.arrays import Floats, Ints
from streameval.sketch.treatments import (
    BLOCKED,
    CHANCE,
    DECISION,
    FLAGGED,
    HOLDOUT,
    HOLDOUT_RATE,
    PASSED,
    UNDECIDED,
    untreated,
)
from streameval.stats.labels import label_text


def decisions_of(batch: Batch, settings: ModelConfig) -> Ints:
    """The code of each row's decision. With no value, a row is UNDECIDED."""
    values, codes = decision_column(batch, settings)
    return np.array([decision_code(value, settings.decisions) for value in values])[codes]


def decision_column(batch: Batch, settings: ModelConfig) -> Coded:
    return _texts(batch, settings.decision_field if settings.decisions else None)


def decision_code(value: str, decisions: Decisions | None) -> int:
    if value == NO_VALUE or not decisions:
        return UNDECIDED
    listed = {FLAGGED: decisions.flagged, BLOCKED: decisions.blocked, HOLDOUT: decisions.holdout}
    for code, spellings in listed.items():
        if label_text(value) in map(label_text, spellings):
            return code
    return PASSED


def versions_of(batch: Batch, times: Ints, settings: ModelConfig, zone: ZoneInfo) -> Coded:
    """Each row's own version, or else the latest whose `since` had passed at its time."""
    values, codes = _texts(batch, settings.version_field)
    dated = sorted(
        (as_microseconds(version.since, zone), name)
        for name, version in settings.versions.items()
        if version.since
    )
    begun = np.searchsorted([since for since, _ in dated], times, "right")
    is_unnamed = np.array([value == NO_VALUE for value in values])[codes]
    names = [*values, NO_VALUE, *(name for _, name in dated)]
    return Coded.merged(names, np.where(is_unnamed, len(values) + begun, codes))


def treatments_of(batch: Batch, versions: Coded | None, settings: ModelConfig) -> Floats | None:
    """None for a model whose predictions are all read alike.

    Where no decision came, the threshold in force decides here, so that a late label finds its
    prediction in the same cell whatever the settings then are.
    """
    if not settings.treats_events:
        return None
    treatments, decisions = untreated(len(batch)), decisions_of(batch, settings)
    names, codes = versions or Coded.constant(NO_VALUE, len(batch))
    for code, name in enumerate(names):
        rows, in_force = (codes == code).nonzero()[0], settings.of_version(name)
        by_threshold = np.where(in_force.spec().flags(batch.scores[rows]), FLAGGED, PASSED)
        decided = decisions[rows]
        treatments[rows, DECISION] = np.where(decided == UNDECIDED, by_threshold, decided)
        treatments[rows[decided == HOLDOUT], HOLDOUT_RATE] = in_force.holdout_rate or 1
        if in_force.points and in_force.points != settings.points:
            treatments[rows, CHANCE] = in_force.points.probabilities(batch.scores[rows])
    return treatments


def _texts(batch: Batch, field: str | None) -> Coded:
    column = batch.field(field) if field else None
    return Coded.constant(NO_VALUE, len(batch)) if column is None else Coded.of(column)
