"""The commands that run, feed and watch a monitor: serve, send, report and notify."""

import signal
import time
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from streameval.cli.options import (
    DEFAULT_URL,
    AsOf,
    Beta,
    ConfigFile,
    Csv,
    DefaultModel,
    Every,
    FileFlags,
    FileOptions,
    FirstDay,
    GoalOptions,
    LastDay,
    Listen,
    MetricOptions,
    OnlyModel,
    OutputOptions,
    SaveReference,
    ScoreColumn,
    StateDir,
    Url,
    with_groups,
)
from streameval.errors import StreamevalError, printable


def serve(config: ConfigFile = None, listen: Listen = None, state_dir: StateDir = None) -> None:
    """Run the monitor. SIGHUP or POST /-/reload reloads its configuration."""
    # These wait until the service can act on them; by default either would kill a start-up.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGTERM))

    from streameval import sources
    from streameval.cli.output import start_logging
    from streameval.config.load import DEFAULT_FILE, load
    from streameval.monitor.engine import Engine
    from streameval.server.run import Service
    from streameval.storage import state_file
    from streameval.storage.store import Store

    # Settled now, so that a reload never takes a file that has gone for the defaults.
    config = config or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    read = partial(load, config, listen=listen, state_dir=state_dir and state_dir.absolute())
    settings = read()
    start_logging()
    feeds = sources.build(settings)
    service = Service(settings)
    with closing(Engine(settings, Store(settings.state_dir), time.time)) as engine:
        state_file.announce(settings.state_dir, service.url)
        service.run(engine, read, feeds)


@with_groups
def send(
    file: Annotated[
        str, Argument(metavar="FILE", help="A file of events, or - for standard input.")
    ],
    url: Url = DEFAULT_URL,
    model: DefaultModel = None,
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="At most this many events a second.")
    ] = None,
    backfill: Annotated[
        bool, Option("--backfill", help="This is history: keep it out of count windows.")
    ] = False,
    batch: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What `undo` knows it by.",
            show_default="the file's name and the time",
        ),
    ] = None,
    score: ScoreColumn = None,
    *,
    options: FileOptions,
) -> None:
    """Post a file of predictions, labels or both to a running monitor. Retries count once."""
    from streameval.cli.sender import Sender
    from streameval.connection import Connection

    flags = FileFlags(**vars(options), score=score, model=model)
    Sender(Connection(url), flags, rate, backfill).send(file, batch)


@with_groups
def report(
    url: Url = DEFAULT_URL,
    model: OnlyModel = None,
    window: Annotated[str | None, Option(metavar="NAME", help="Only this window, in full.")] = None,
    start: FirstDay = None,
    end: LastDay = None,
    every: Every = None,
    as_of: AsOf = None,
    exact: Annotated[
        bool, Option("--exact", help="Unbinned values, worked out from the kept events.")
    ] = False,
    threshold: Annotated[
        str | None, Option(metavar="SCORE", help="Another cut-off. By class: news=0.3.")
    ] = None,
    segment: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Split by this kept field; repeat for more.")
    ] = None,
    beta: Beta = None,
    check: Annotated[
        bool,
        Option("--check", help="Exit 1 if an alert or a health check fires, or 3 if unjudged."),
    ] = False,
    save_reference: SaveReference = None,
    *,
    further: MetricOptions,
    wanted: GoalOptions,
    output: OutputOptions,
    csv: Csv = False,
) -> None:
    """Show a running monitor's windows, or its past days."""
    from msgspec import Raw
    from msgspec.structs import replace

    from streameval.cli import output as out
    from streameval.connection import Connection
    from streameval.events.days import moment_of
    from streameval.events.times import as_datetime
    from streameval.panes.periods import Periods
    from streameval.render import gate, terminal
    from streameval.render.background import Background
    from streameval.results import Report

    out.check_choices(output, csv, every)
    out.require_apart([], [output.html, save_reference])
    settings = {"threshold": threshold, "beta": beta, **vars(wanted), **vars(further)}
    fields = {"segment": segment, "protected": settings.pop("protected")}
    given = {name: str(value) for name, value in settings.items() if value is not None}
    asked = {"exact": exact, **fields, "as_of": as_of, "cutoffs": beta is not None, **given}
    in_full = bool(window or start or end or every)
    days = {"from": start, "to": end}
    curves = output.needs_curves if in_full or csv else output.curves or bool(output.html)
    connection = Connection(
        url, timeout=3600 if every or output.html or any(asked.values()) else 60
    )
    if save_reference:
        if not (start and end):
            raise StreamevalError("a reference is made from past days: give --from and --to")
        if as_of:
            raise StreamevalError("a reference is made from the days as they are: drop --as-of")
        if further != MetricOptions():
            raise StreamevalError(
                "a monitor's reference has the model's own points, grades and max_fpr: set them "
                "in its configuration"
            )
        document = connection.call("GET", "/api/v1/reference", Raw, model=model, **days)
        out.save_reference(save_reference, bytes(document) + b"\n")
    place = {"model": model, "window": window, "every": every, **days}
    found: Report = connection.call(
        "GET", "/api/v1/report", Report, curves=curves, **place, **asked
    )
    zone = connection.zone()
    covers = [f"The monitor at {connection.url}. Rejections are those of its whole life."]
    if moment := as_of and as_datetime(moment_of(as_of, zone)):
        covers = [f"The kept events of the monitor at {connection.url}."]
    by_calendar = None
    if (
        (start or every)
        and found.results
        and out.needs_calendar(found, output, csv=csv, check=check)
    ):
        whole = found.results[0]
        # Its totals may end before its periods do, since they leave the immature ones out.
        last = max(filter(None, (result.end for result in found.results)), default=None)
        span = last - whole.start if whole.start and last else timedelta(0)
        periods = Periods.to_judge(span, zone)
        first, stop = (time and f"{time.astimezone(zone):%F}" for time in (whole.start, last))
        same = {"model": model, "from": start or first, "to": end or stop}
        same["every"] = periods.text if periods else None
        by_calendar = connection.call("GET", "/api/v1/report", Report, curves=True, **same, **asked)
    verdict = gate.of_all_periods(found, by_calendar, periodic=bool(every)) if check else None
    background = Background(
        covers,
        zone,
        periodic=bool(every),
        check=verdict,
        by_calendar=by_calendar,
        as_of=moment or None,
    )
    if output.html:
        from streameval.cli.explanation import with_fall_on_monitor  # brings in polars

        background = with_fall_on_monitor(background, found, connection, model, (start, end))
    out.publish(found, output, background, csv=csv)
    if not (csv or output.json) and (found.results or found.rejected):
        tables = (
            terminal.in_full(replace(found, rejected={}), background)
            if in_full
            else terminal.overview(found, zone, segments=bool(segment), graded=bool(further.grades))
        )
        out.show([*terminal.check(verdict), *tables])
    if not found.results:
        out.say("No events have been accepted yet. Send some with `streameval send FILE`.")
    out.conclude(verdict)


def notify(
    test: Annotated[bool, Option("--test", help="Send each receiver a message.")] = False,
    config: ConfigFile = None,
) -> None:
    """List the configured receivers of messages, or try them. Exits 1 if one fails."""
    from streameval.config import load
    from streameval.notify import messages
    from streameval.notify.receivers import receivers

    settings, failed = load(config), False
    if not (found := receivers(settings)):
        raise StreamevalError("there are no receivers: add some under notify in the configuration")
    for receiver in found:
        outcome = f"{receiver.settings.severity} or worse; try it with --test"
        if test:
            failure = receiver.send(messages.trial(settings))
            outcome = f"failed: {failure.cause}" if failure else "sent"
            failed = failed or bool(failure)
        print(printable(f"{receiver.name}: {outcome}"), flush=True)
    if failed:
        raise Exit(1)
