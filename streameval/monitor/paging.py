"""What is to be told and what is not: the incidents that fire, the mutes, and dormant models."""

from msgspec.structs import replace

from streameval.config.durations import microseconds
from streameval.config.patterns import Scope
from streameval.events.times import EPOCH, as_datetime
from streameval.monitor.maintenance.context import Context
from streameval.results import Change, Health, Hint, Incident, Mute, Result, Status
from streameval.rules import scoping
from streameval.rules.alert_log import AlertLog
from streameval.rules.incidents import incidents
from streameval.rules.mutes import Mutes

PLANNED = Hint("planned", "This model is planned, and is quiet until its first prediction.")
_RETIRED = Hint("retired", "This model is retired. It takes its late labels, and raises nothing.")


class Paging:
    def __init__(self, context: Context, log: AlertLog) -> None:
        self._context, self._log = context, log
        stored = context.store.note("mutes", "", list[Mute]) or []
        self.mutes = Mutes(stored, log, lambda: context.config)
        self._names = context.store.note("incidents", "", dict[str, str]) or {}

    def dormancy(self, name: str) -> Hint | None:
        """Why a model raises nothing, if it is retired or has yet to begin."""
        settings, model = self._context.config.model(name), self._context.models.all.get(name)
        if settings.is_still_planned(model.writer.counters.live_since if model else None):
            return PLANNED
        return _RETIRED if settings.is_retired else None

    def incidents(self, model: str | None, times: tuple[int, int], scope: Scope) -> list[Incident]:
        """Those that lasted into a span of time, oldest first. Each is made up of its members in
        the scope alone."""
        first, stop = times
        changes = scoping.changes(self._log.of_incidents(model, first), scope)
        config = self._context.config
        return [
            incident
            for incident in incidents(
                changes, config, lambda change: self._mute_of(change.model, change.check)
            )
            if model in (None, *incident.models)
            and microseconds(incident.start - EPOCH) < stop
            and (not incident.end or microseconds(incident.end - EPOCH) >= first)
        ]

    def marked(self, results: list[Result]) -> list[Result]:
        """The results with the mutes of their alerts, and a hint if their model is dormant."""
        hints = {name: self.dormancy(name) for name in {result.model for result in results}}
        marked = []
        for result in results:
            if result.alerts and self.mutes.all:
                alerts = [
                    replace(alert, muted=self._mute_of(result.model, alert.metric))
                    for alert in result.alerts
                ]
                result = replace(result, alerts=alerts)
            if not result.segment and (hint := hints[result.model]):
                result = replace(result, hints=[hint, *result.hints])
            marked.append(result)
        return marked

    def marked_check(self, check: Health) -> Health:
        if not check.level:
            return check
        return replace(check, muted=self._mute_of(check.model, check.check))

    def with_incidents(self, status: Status) -> Status:
        """The status with what Prometheus needs in order to page by incident."""
        alerts = sorted(self._log.open.values(), key=lambda alert: alert.time)
        places = [
            *((feed.model, None) for feed in status.feeds),
            *((alert.model, alert.check) for alert in alerts),
        ]
        muted = [
            (model, check)
            for model, check in dict.fromkeys(places)
            if self._mute_of(model, check) or (model and self.dormancy(model) == _RETIRED)
        ]
        return replace(status, firing=self._named(alerts), muted=muted)

    def _named(self, alerts: list[Change]) -> list[tuple[str, Change]]:
        """An incident goes by its first model's name, since its number would be a label without
        bounds. The name stays when that model recovers."""
        keys = [repr(alert.incident_key) for alert in alerts]
        names: dict[str, str] = {}
        for key, alert in zip(keys, alerts, strict=True):
            names.setdefault(key, self._names.get(key) or alert.model or alert.check)
        if names != self._names:
            self._names = names
            with self._log.together():
                self._log.put("incidents", "", names)
        return [(names[key], alert) for key, alert in zip(keys, alerts, strict=True)]

    def _mute_of(self, model: str | None, check: str | None) -> Mute | None:
        return self.mutes.of(model, check, as_datetime(self._context.now()))
