"""A reference from a monitor's past days. The bins of its features need the kept events."""

import logging
from datetime import date

import numpy as np
from msgspec.structs import replace

from streameval.errors import shown
from streameval.events.sample import Sample
from streameval.monitor.engine import Engine
from streameval.query.predictions import KeptEvents, span_of_days, within
from streameval.stats.reference import Reference

log = logging.getLogger(__name__)


def reference(engine: Engine, model: str | None, start: date, end: date) -> Reference:
    """A feature is left out unless it is kept for every prediction of these days."""
    name, config = engine.one_model(model, "a reference"), engine.config
    made = engine.reference(name, start, end)
    if made.doubt:
        log.warning("model %s: %s", shown(name), made.doubt)
    if not (features := config.model(name).features):
        return made
    sample, whole, events = Sample(), made.overall, 0
    with engine.kept(name) as kept:
        if kept.model.event_log:
            settings = replace(config.model(name), segments=(), features=())
            span = span_of_days((start, end), config.timezone)
            for chunk, entered in KeptEvents(kept, config, settings).replay(features):
                new, rows = entered.predictions
                if len(chosen := np.flatnonzero(within(new.times, span))):
                    columns, strata = chunk.batch.take(rows[chosen]).features, np.zeros_like(chosen)
                    sample.add(new.serials[chosen], strata, new.weights[chosen], columns)
                    events += len(chosen)
    every = (whole.positives + whole.negatives + whole.unlabelled) // (len(whole.classes) or 1)
    found = sample.baselines() if events >= every else {}
    if lacking := [feature for feature in features if feature not in found]:
        message = "model %s: the reference lacks the features %s, which are not kept for those days"
        log.warning(message, shown(name), ", ".join(map(shown, lacking)))
    return replace(made, features=found)
