"""What a committee reads first: one overall result, in the colours of the findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import msgspec

from streameval.explanations.explanation import SegmentChange
from streameval.render import findings, formats, periods
from streameval.render.background import Background
from streameval.render.figures import Figure
from streameval.render.findings import COLOURS, NO_VERDICT, Assessment
from streameval.render.periods import Period
from streameval.results import LEVELS, WARNING, Change, Health, Report, Result
from streameval.rules.health import CHECKS, EARLY_FALL
from streameval.stats.maturity import IMMATURE, LAGGING

# The hints that qualify a verdict. The others are advice to whoever runs the monitor.
_CAVEATS = (
    *("too_few", IMMATURE, "periods_left_out", "let_through", "partial", "rebuilding", "stale"),
    *("leakage", LAGGING),
)
# A scorecard ranks and prices risk. It is not there to call each case right.
_OF_A_CLASSIFIER = (
    *("average_precision", "break_even", "precision", "recall", "f1", "f_beta", "specificity"),
    *("npv", "fpr", "accuracy", "majority_accuracy", "balanced_accuracy", "mcc"),
    *("log_loss", "normalized_entropy", "estimated_precision", "estimated_recall"),
)
_AS_COLOURS = {
    **dict(zip(("ok", "warning", "critical"), COLOURS, strict=True)),
    **dict.fromkeys(("stale", "pending"), NO_VERDICT),
}


@dataclass(frozen=True)
class Section:
    """One result with all that is shown beside it. Its findings rest on the periods that are
    `judged`, whichever `periods` the reader has asked to see."""

    result: Result
    segments: Sequence[Result] = ()
    trends: Sequence[Figure] = ()
    periods: Sequence[Period] = ()
    falls: Sequence[SegmentChange] = ()
    class_name: str | None = None  # if the result is that of one class against the rest
    judged: Sequence[Period] = ()
    firing: Sequence[Change] = ()  # the alerts on the model's windows now

    @property
    def findings(self) -> list[Assessment]:
        return findings.of(self.result, self.judged, self.segments, self.firing)

    def hints(self, *, caveats: bool) -> list[str]:
        """Those that qualify the verdict, or else the others."""
        others = [hint.code for hint in self.result.hints if (hint.code in _CAVEATS) != caveats]
        return findings.hints(self.result, self.judged, [*others, *findings.NEEDLESS_HINTS])


def sections(report: Report, background: Background) -> list[Section]:
    """One for each window, or for each model if its other windows are periods."""
    zone, by_calendar = background.zone, background.by_calendar
    found = [Section(whole, segments) for whole, segments in report.by_window()]
    if background.periodic:
        found = [
            Section(
                *whole,
                periods=periods.named(rest, zone),
                firing=[alert for alert in background.firing if alert.model == model],
            )
            for model, (whole, *rest) in report.by_model().items()
        ]
    return [_judged(section, by_calendar, zone) for section in found] if by_calendar else found


def _judged(section: Section, by_calendar: Report, zone: tzinfo) -> Section:
    """Where other periods are left out of its totals, it takes the calendar's totals too."""
    (whole, segments), *rest = by_calendar.by_model()[section.result.model]
    if (whole.events, whole.hints) != (section.result.events, section.result.hints):
        section = replace(section, result=whole, segments=segments)
    return replace(section, judged=periods.named(rest, zone))


def is_scorecard(result: Result) -> bool:
    curves = result.curves
    return bool(curves and (curves.points or (result.grades and not curves.higher_is_positive)))


def for_a_scorecard(section: Section) -> Section:
    """Without the metrics of a classifier, but for those that an alert watches."""
    if not is_scorecard(section.result):
        return section
    needless = {*_OF_A_CLASSIFIER} - {check.metric for check in section.result.checks}

    def trimmed(result: Result) -> Result:
        metrics = {name: value for name, value in result.metrics.items() if name not in needless}
        return msgspec.structs.replace(result, metrics=metrics, cutoffs=None)

    return replace(
        section,
        result=trimmed(section.result),
        segments=[*map(trimmed, section.segments)],
        periods=[replace(period, result=trimmed(period.result)) for period in section.periods],
    )


def with_early_falls(report: Report, background: Background) -> Report:
    """A fall that a model's vintages show counts as a failing check, as it does on a monitor."""
    known = {check.model for check in report.health if check.check == EARLY_FALL}
    falls = [
        Health(model, EARLY_FALL, WARNING, hint.message)
        for model, found in background.vintages_of.items()
        for hint in found.hints
        if hint.code == EARLY_FALL and model not in known
    ]
    return msgspec.structs.replace(report, health=[*report.health, *falls])


def colour(level: str) -> str:
    """The level of an alert, in the words of the findings."""
    return _AS_COLOURS.get(level, level)


def overall(sheets: Sequence[Section], health: Sequence[Health], check: str = "") -> Assessment:
    """The worst of all the findings, the checks of health, and the level of `--check`."""
    named = [
        (finding.aspect.lower(), finding.colour) for sheet in sheets for finding in sheet.findings
    ]
    named += [(CHECKS[state.check].title, COLOURS[state.level]) for state in health if state.level]
    named += [("the alerts", colour(check))] if check in LEVELS else []

    def of(wanted: str) -> str:
        return formats.listed([*dict.fromkeys(name for name, got in named if got == wanted)], 5)

    worst = next((wanted for wanted in ("red", "amber") if of(wanted)), None)
    if not worst:
        worst = "green" if ("discrimination", "green") in named else NO_VERDICT
    sentences = [
        f"{wanted.capitalize()}: {of(wanted)}."
        for wanted in (*COLOURS[::-1], NO_VERDICT)
        if of(wanted)
    ]
    return Assessment("Overall", worst, " ".join(sentences) or "There are no events to judge.")
