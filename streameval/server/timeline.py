"""The pages on which people act: the timeline with its mutes and notes, and the batches.

A form answers with a redirection, so that a reload does not send it again.
"""

from datetime import datetime

from starlette.responses import RedirectResponse, Response

from streameval.config.durations import microseconds
from streameval.config.patterns import Scope
from streameval.errors import StreamevalError
from streameval.events.days import time_range
from streameval.events.times import EPOCH, as_datetime
from streameval.monitor.engine import Engine
from streameval.render import formats
from streameval.results import Change, Incident
from streameval.rules import scoping
from streameval.rules.alert_log import LISTED
from streameval.server import acting, kept
from streameval.server.answers import page
from streameval.server.call import Call

_CHANGES = 1000  # of the record, on one page


def entries(
    engine: Engine, model: str | None, times: tuple[int, int], most: int, scope: Scope
) -> tuple[list[Incident | Change], datetime | None]:
    """The incidents of a span of time, with its notes, versions and the like; latest first.

    If the span has over so many changes, they go back only to the time that is given with them.
    """
    changes, since = engine.alert_log.listed(model, times, most), None
    if len(changes) == most:
        since = min(change.time for change in changes)
        times = microseconds(since - EPOCH), times[1]
        changes = engine.alert_log.listed(model, times, LISTED)
    others = [
        change
        for change in scoping.changes(changes, scope)
        if not (change.severity or change.previous)
    ]
    found: list[Incident | Change] = [*engine.incidents(model, times, scope), *others]
    return sorted(found, key=_start)[::-1], since


def _start(entry: Incident | Change) -> datetime:
    return entry.start if isinstance(entry, Incident) else entry.time


def alerts(call: Call) -> Response:
    engine, zone = call.engine, call.engine.config.timezone
    model, start, end, check, number = map(
        call.query.text, ("model", "from", "to", "check", "incident")
    )
    most = LISTED if number else _CHANGES
    listed, earlier = entries(engine, model, time_range(start, end, zone), most, call.scope)
    if number:
        listed = [
            entry for entry in listed if isinstance(entry, Incident) and str(entry.id) == number
        ]
    mutes = acting.mutes(call)["mutes"]
    tags = {f"{name}={value}" for feed in call.status.feeds for name, value in feed.tags.items()}
    values = {
        "model": model,
        "asked": {"from": start, "to": end, "check": check, "incident": number},
        "entries": listed,
        "earlier": earlier
        and formats.link(model=model, **{"from": start, "to": earlier.isoformat()}),
        "mutes": [
            mute for mute in mutes if not model or engine.mutes.covers(mute, model, mute.check)
        ],
        "models": call.models,
        "tags": sorted(tags),
        "zone": zone,
        "now": as_datetime(engine.now()),
    }
    return page("alerts.html", values, call.caller)


def batches(call: Call) -> Response:
    engine, model, batch = call.engine, call.query.text("model"), call.query.text("undo")
    if batch:
        call.caller.require("operate")
    values = {
        "model": model,
        "uploads": [
            upload for upload in engine.batches(call.scope) if model in (None, *upload.models)
        ],
        "batch": batch,
        "preview": engine.undo(batch, dry_run=True, scope=call.scope) if batch else None,
        "zone": engine.config.timezone,
    }
    return page("batches.html", values, call.caller)


def mute(call: Call) -> Response:
    model = acting.mute(call)["mutes"][0].model
    return _to(f"alerts{formats.link(model=model if model in call.models else None)}")


def unmute(call: Call) -> Response:
    acting.unmute(call)
    return _to("alerts")


def note(call: Call) -> Response:
    return _to(f"alerts{formats.link(model=acting.note(call).model)}")


def undo(call: Call) -> Response:
    if not (call.query.text("events") or "").isdecimal():
        raise StreamevalError("choose the batch on the page of batches")
    kept.undo_batch(call)
    return _to("batches")


def _to(address: str) -> Response:
    return RedirectResponse(address, 303)
