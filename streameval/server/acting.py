"""The routes by which people follow incidents, mute them and leave notes."""

from typing import TypedDict

from streameval.config.durations import parse_duration
from streameval.errors import Forbidden, StreamevalError, no_such_model, shown
from streameval.events.days import past_moment, time_range
from streameval.events.times import as_datetime
from streameval.results import Change, Incident, Mute
from streameval.rules import readings, scoping
from streameval.server.call import Call

MUTE_TARGET = ("model", "tag", "check")


class Alerts(TypedDict):
    alerts: list[Change]


class Incidents(TypedDict):
    incidents: list[Incident]


class Mutes(TypedDict):
    mutes: list[Mute]


def alerts(call: Call) -> Alerts:
    """List the changes of the record, oldest first."""
    return {"alerts": scoping.changes(call.engine.alert_log.listed(*_asked(call)), call.scope)}


def incidents(call: Call) -> Incidents:
    """List the incidents, oldest first."""
    return {"incidents": call.engine.incidents(*_asked(call), call.scope)}


def _asked(call: Call) -> tuple[str | None, tuple[int, int]]:
    engine, query = call.engine, call.query
    if (model := query.text("model")) and not engine.alert_log.listed(model, last=1):
        _require(call, model)
    return model, time_range(query.text("from"), query.text("to"), engine.config.timezone)


def mutes(call: Call) -> Mutes:
    """List the mutes in force that bear on the caller's models."""
    every, models = call.engine.mutes, call.models
    return {
        "mutes": [
            mute
            for mute in every.active(as_datetime(call.engine.now()))
            if mute.model in call.scope
            or any(every.covers(mute, name, mute.check) for name in models)
        ]
    }


def mute(call: Call) -> Mutes:
    """Mute some alerts for a while."""
    model, tag, check = _target(call)
    if not (duration := call.query.text("for")):
        raise StreamevalError("a mute always expires: say for how long, such as 2h")
    now, reason = as_datetime(call.engine.now()), call.query.text("reason") or ""
    added = Mute(model, tag, check, reason, now, now + parse_duration(duration))
    call.engine.mutes.add(added, call.models, call.caller.name)
    call.scheduler.evaluate()
    return {"mutes": [added]}


def unmute(call: Call) -> Mutes:
    """End a mute."""
    ended = call.engine.mutes.end(*_target(call), as_datetime(call.engine.now()), call.caller.name)
    call.scheduler.evaluate()
    return {"mutes": ended}


def _target(call: Call) -> tuple[str | None, str | None, str | None]:
    """A tag or a check alone could reach any model."""
    model, tag, check = map(call.query.text, MUTE_TARGET)
    if call.scope.patterns and not model:
        raise Forbidden(
            f"this token must name its model too, such as {shown(call.scope.patterns[0])}"
        )
    return model, tag, check


def note(call: Call) -> Change:
    """Put a note on a model's timeline."""
    engine, model, text = call.engine, call.query.text("model"), call.query.text("text")
    if not (model and text):
        raise StreamevalError("a note needs a model and a text")
    _require(call, model)
    time = past_moment(call.query.text("at"), engine.config.timezone, engine.now()) or engine.now()
    engine.alert_log.record([added := readings.entry(model, "note", text, as_datetime(time))])
    return added


def _require(call: Call, model: str) -> None:
    if model not in call.models:
        raise no_such_model(model, call.models)
