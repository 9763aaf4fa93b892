"""The one verdict of the alerts in a report: what it opens with, and what `--check` exits with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streameval.errors import shown
from streameval.render import formats, words
from streameval.render.periods import Series
from streameval.render.situation import with_alerts
from streameval.results import Health, Report, Result
from streameval.rules.readings import check_title

# A check passes while an alert is only pending, and is undecided if no alert is set.
_WORST_FIRST = ("critical", "warning", "stale", "no verdict", "", "pending", "ok")
_STATUSES = {"critical": 1, "warning": 1, "stale": 3, "no verdict": 3, "": 3, "pending": 0, "ok": 0}
_OUTCOMES = {0: "The check passed.", 1: "The check failed.", 3: "The check is undecided."}
_LISTED = 5


@dataclass(frozen=True)
class Verdict:
    """`level` is one of those of `words.verdict`."""

    level: str
    reason: str

    @property
    def status(self) -> int:
        """0 only if all was judged and nothing fires; 1 if something does; else 3."""
        return _STATUSES[self.level]


def of_report(report: Report, *, periodic: bool, expected: Iterable[str] = ()) -> Verdict:
    """That of the worst model. An `expected` model that has no result could not be judged."""
    models = report.by_model()
    verdicts = {}
    checked = (check.model for check in report.health if check.model)
    for name in sorted({*models, *expected, *checked}):
        windows = models.get(name, [])
        if windows and len(models) > 1 and words.has_hint(windows[0][0], "planned", "retired"):
            continue
        health = [check for check in report.health if check.model == name]
        if periodic:
            verdicts[name] = of_model(windows[:1], windows[1:], health)
        else:
            verdicts[name] = of_model(windows, [], health)
    if not verdicts:
        return Verdict("no verdict", f"{_OUTCOMES[3]} There are no events to judge.")
    worst = _worst(verdicts.values())
    if not worst.status:
        return Verdict(worst.level, f"{_OUTCOMES[0]} {worst.reason}")
    reasons = [
        verdict.reason if len(verdicts) == 1 else f"{shown(name)}: {verdict.reason}"
        for name, verdict in verdicts.items()
        if verdict.status == worst.status
    ]
    if more := reasons[_LISTED:]:
        reasons[_LISTED:] = [f"That holds for {len(more):,} more, too."]
    return Verdict(worst.level or "no verdict", " ".join([_OUTCOMES[worst.status], *reasons]))


def of_all_periods(
    report: Report, by_calendar: Report | None, *, periodic: bool, expected: Iterable[str] = ()
) -> Verdict:
    """Totals with young outcomes cannot be judged, but an alert on their mature part fails."""
    verdict = of_report(report, periodic=periodic, expected=expected)
    if verdict.status != _STATUSES["no verdict"] or not by_calendar:
        return verdict
    totals = [
        part for (whole, parts), *_ in by_calendar.by_model().values() for part in (whole, *parts)
    ]
    of_the_mature = of_report(Report(totals, {}), periodic=False)
    return of_the_mature if of_the_mature.status == _STATUSES["warning"] else verdict


def of_model(windows: Series, periods: Series, health: Sequence[Health]) -> Verdict:
    """An alert counts wherever it fires, in a segment or a period too. But only the model's
    windows must have data enough, since a segment may be small and the last period young."""
    failing = [Verdict(check.severity, check.message) for check in health if check.severity]
    if firing := _firing(windows, periods):
        return _worst([firing, *failing])
    if not windows:
        return _worst([Verdict("no verdict", "It has no events to judge."), *failing])
    watched = [_quiet(whole, is_named=len(windows) > 1) for whole, _ in windows if whole.checks]
    return _worst([*(watched or [Verdict("", "No alert is set that could judge it.")]), *failing])


def _firing(windows: Series, periods: Series) -> Verdict | None:
    overall = with_alerts(windows)
    if not (alerting := [*overall, *with_alerts(periods)]):
        return None
    titles = dict.fromkeys(
        check_title(result, check)
        for result in alerting
        for check in result.checks
        if result.alerts_of(check)
    )
    reason = f"An alert fires on {formats.listed([*titles], _LISTED)}"
    if all(result.segment for result in alerting):
        segments = dict.fromkeys(str(result.segment) for result in alerting)
        reason += f" for {formats.listed([*segments], _LISTED)}"
    if not overall:
        count = len([period for period in periods if with_alerts([period])])
        reason += f" in {count:,} of {len(periods):,} periods"
    return _worst(Verdict(words.verdict(result), f"{reason}.") for result in alerting)


def _quiet(whole: Result, *, is_named: bool) -> Verdict:
    """Of a window in which no alert fires."""
    if (level := words.verdict(whole)) == "ok":
        return Verdict(level, "No alert fires.")
    place = f"Window {shown(whole.window)}: " if is_named else ""
    return Verdict(level, place + words.standing(whole))


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.level))
