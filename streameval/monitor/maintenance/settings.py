"""Bringing the stored models under another configuration."""

import json
import logging
from collections.abc import Iterator, Mapping

from msgspec.structs import asdict

from streameval.config import Config
from streameval.errors import shown
from streameval.events.times import as_datetime
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.results import Change
from streameval.rules import readings
from streameval.storage import grace
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_LONGEST = 400  # characters of a setting, in the record


def apply(context: Context, config: Config) -> dict[str, StoredSettings]:
    """Record it, or raise and change nothing. Gives the former settings of the changed models."""
    now, safe_time, before = context.now(), context.safe_time, context.models.all
    with context.models.transaction() as models:
        for name, model in before.items():
            if model.record.stored_settings != (stored_settings := StoredSettings.of(config, name)):
                models[name] = _changed(model, stored_settings, now, safe_time)
    changed = [name for name, model in before.items() if models[name] is not model]
    for name in changed:
        _tell(before[name], StoredSettings.of(config, name))
    return {name: before[name].record.stored_settings for name in changed}


def restatements(context: Context, former: Mapping[str, StoredSettings]) -> Iterator[Change]:
    """A change for the record for each setting that bears on a model's figures or verdicts."""
    config, now = context.config, as_datetime(context.now())
    for name, old in former.items():
        new, settings = StoredSettings.of(config, name), config.model(name)
        changes: dict[str, object] = {}
        if old.threshold != new.threshold and not settings.classes:
            changes["threshold"] = settings.spec().threshold
        if old.further.get("points") != new.further.get("points") and settings.points:
            changes["points"] = asdict(settings.points)
        for key, value in changes.items():
            written = json.dumps(value).replace('"', "")
            message = f"The setting {key} is now {written}, for earlier predictions too."
            log.warning(
                "model %s: the new %s restates its history. To apply it from today instead, set it "
                "back and add versions: {NAME: {since: %s, %s: %s}}",
                *(shown(name), key, now.astimezone(config.timezone).date(), key, written),
            )
            yield readings.entry(name, "settings", message, now)
        for key, before in old.stated.items():
            if (after := new.stated.get(key, before)) != before:
                then, since = (text.replace('"', "")[:_LONGEST] for text in (before, after))
                message = f"The setting {key} is now {since}. It was {then}."
                yield readings.entry(name, "settings", message, now)


def _changed(model: Model, stored_settings: StoredSettings, now: int, safe_time: int) -> Model:
    record, old = model.record, model.record.stored_settings
    old.require_same_meaning(
        stored_settings, model.name, record.former_labels, all_kept=record.all_kept
    )
    if old.labels not in (stored_settings.labels, *record.former_labels):
        model = model.with_record(former_labels=(*record.former_labels, old.labels))
    former = record.former
    if _shortened(old, stored_settings):
        former = grace.FormerLifetimes(now, grace.lifetimes(old.lifetimes, former, safe_time))
    age = now - (model.writer.counters.first_arrival or 0)
    stale = bool(model.event_log) and (record.stale or old.needs_rebuild(stored_settings, age))
    return model.with_record(
        stored_settings=stored_settings.meaning_of(old), stale=stale, former=former
    )


def _shortened(old: StoredSettings, new: StoredSettings) -> list[str]:
    return [name for name, lifetime in new.lifetimes.items() if lifetime < old.lifetimes[name]]


def _tell(model: Model, new: StoredSettings) -> None:
    old = model.record.stored_settings
    lines = [*old.consequences(new)]
    if not model.record.all_kept:
        lines += (f"not all events are kept, so {limit}" for limit in old.limits(new))
    lines += (
        f"{name} is shortened from {getattr(old, name)} to {getattr(new, name)}: what that cuts "
        "off is deleted only in a day, and comes back if the setting is restored before then"
        for name in _shortened(old, new)
        if getattr(old, name)
    )
    for line in lines:
        log.warning("model %s: %s", shown(model.name), line)
