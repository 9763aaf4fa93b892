"""The verdict between two versions of one model, each on its own predictions."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.config.model import VERSION
from streameval.errors import NotFound, NotKept, StreamevalError, shown, suggestion
from streameval.monitor.engine import Engine
from streameval.panes.axes import FIRST, LAST
from streameval.query.pairing import (
    FollowedModel,
    Side,
    TrialPredictions,
    judge_apart,
    without_the_young,
)
from streameval.results import Challenge, Segment
from streameval.stats.sameness import segment_key


def read_versions(versions: str | Sequence[object]) -> tuple[str, str]:
    text = versions if isinstance(versions, str) else ",".join(map(str, versions))
    names = [name.strip() for name in text.split(",")]
    if len({*filter(None, names)}) != 2 or len(names) != 2:
        raise StreamevalError(f"versions is {shown(text)}: give two, the champion first, as v1,v2")
    return names[0], names[1]


def compare_kept(engine: Engine, model: str | None, versions: tuple[str, str]) -> Challenge:
    """From a monitor's kept events."""
    name = engine.one_model(model, "a comparison of versions")
    with engine.kept(name) as kept, closing(FollowedModel(engine.config, name, FIRST)) as followed:
        if not kept.model.event_log:
            raise NotKept(f"the events of {shown(name)} are not kept: see the setting keep_events")
        followed.catch_up(kept.model.event_log.verified())
        found = compare_versions(followed, versions, engine.now())
    spans, trimmed = kept.model.writer.counters.versions, kept.base.counters.extent
    first = min((spans[version][0] for version in versions if version in spans), default=LAST)
    if followed.is_complete and not (trimmed and trimmed.last >= first):
        return found
    message = f"{found.message} This is partial: some of the events are not kept."
    return replace(found, complete=False, message=message)


def compare_versions(held: TrialPredictions, versions: tuple[str, str], now: int) -> Challenge:
    """The first of the `versions` is the champion.

    `now` is LAST if the predictions have no times, and so no age.
    """
    if not held.settings.has_versions:
        raise StreamevalError(
            f"the model {shown(held.name)} has no versions: set fields.version, or give --version"
        )
    by_segment = held.segments(np.arange(len(held.predictions)), with_versions=True)
    known = [segment.value for segment in by_segment if segment.field == VERSION]
    sides = []
    for name in versions:
        if (rows := by_segment.get(Segment(VERSION, segment_key(name)))) is None:
            raise NotFound(f"there is no version {shown(name)}; {suggestion(name, known)}")
        sides.append(Side(name, held.settings.of_version(name), held, np.sort(rows)))
    delay = held.settings.label_delay
    until = now - microseconds(delay) if delay and now < LAST else LAST
    found = judge_apart(sides[1], sides[0], until, may_follow=True)
    return without_the_young(found, delay) if until < LAST else found
