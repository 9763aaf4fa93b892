"""A request that has been let in, with the monitor as its caller may see it."""

from dataclasses import dataclass

from starlette.requests import Request

from streameval.config.patterns import Scope
from streameval.events.times import as_datetime
from streameval.monitor.engine import Engine
from streameval.results import Report, Status
from streameval.rules import readings, scoping
from streameval.server.access import Headers
from streameval.server.requests import Query
from streameval.server.scheduler import Scheduler
from streameval.server.tokens import Caller


@dataclass(slots=True)
class Call:
    """The caller has the route's right, and the `model` of the query is one of its own."""

    engine: Engine
    scheduler: Scheduler
    caller: Caller
    request: Request
    headers: Headers
    query: Query
    body: bytes = b""

    @property
    def scope(self) -> Scope:
        return self.caller.scope

    @property
    def report(self) -> Report:
        """Of the latest evaluation, as is the status."""
        return scoping.report(self.scheduler.report, self.scope)

    @property
    def status(self) -> Status:
        return scoping.status(self.scheduler.status, self.scope)

    @property
    def models(self) -> list[str]:
        """Those that are configured, or have had any event."""
        names = {*self.engine.models, *self.engine.config.models, *self.scheduler.status.rejected}
        return sorted(self.scope.among(names))

    def one_model(self, what: str) -> str:
        return self.engine.one_model(self.query.text("model"), what, self.scope)

    def record(self, model: str, kind: str, message: str) -> None:
        """Put what the caller has done on record, unless there are no tokens to tell who it was."""
        if self.caller.name:
            change = readings.entry(model, kind, message, as_datetime(self.engine.now()))
            self.engine.alert_log.record([change], self.caller.name)
