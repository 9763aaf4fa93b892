"""A series of periods in words: their names, and what their alerts did."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from streameval.errors import number_of
from streameval.panes.periods import Periods
from streameval.render import formats, words
from streameval.results import Alert, Check, Result, Severity
from streameval.rules.readings import check_title
from streameval.stats.maturity import is_immature, left_out_of_totals

Series = Sequence[tuple[Result, Sequence[Result]]]  # each period with its segments
_LISTED = 4


@dataclass(frozen=True)
class Period:
    """One period of a series. Its `label` heads a row of a table, or a tick of an axis."""

    label: str
    result: Result
    segments: Sequence[Result]
    is_last: bool

    @property
    def is_by_rows(self) -> bool:
        return self.result.window.strip().isdecimal()

    @property
    def name(self) -> str:
        """As it can stand in a sentence."""
        return f"rows {self.label}" if self.is_by_rows else self.label


@dataclass(frozen=True)
class Episode:
    """The latest run of periods in which an alert fired. It is current if no later period was
    judged."""

    result: Result
    alert: Alert
    is_current: bool
    sentence: str

    @property
    def level(self) -> Severity | str:
        return self.alert.severity if self.is_current else "past"


def named(series: Series, zone: tzinfo) -> list[Period]:
    """The periods of a series, with their names in this time zone."""
    labels = _labels([whole for whole, _ in series], zone) if series else []
    return [
        Period(label, whole, segments, whole is series[-1][0])
        for label, (whole, segments) in zip(labels, series, strict=True)
    ]


def _labels(results: Sequence[Result], zone: tzinfo) -> list[str]:
    every = Periods.parse(results[0].window, ZoneInfo("UTC"))
    if size := every.rows:
        return [
            f"{index * size + 1:,}-{index * size + period.events:,}"
            for index, period in enumerate(results)
        ]
    spans = [(period.start, period.end) for period in results if period.start and period.end]
    return names_of(spans, every.text, zone)


def names_of(spans: Sequence[tuple[datetime, datetime]], every: str, zone: tzinfo) -> list[str]:
    """Of periods of time, from their starts and ends."""
    spans = [(start.astimezone(zone), end.astimezone(zone)) for start, end in spans]
    if months := Periods.parse(every, ZoneInfo("UTC")).months:
        return [_of_months(*span, months) for span in spans]
    starts = [start for start, _ in spans]
    found = [f"{start:%Y-%m-%d %H:%M:%S}" for start in starts]
    for suffix in (":00", " 00:00"):
        if all(name.endswith(suffix) for name in found):
            found = [name.removesuffix(suffix) for name in found]
    return found


def _of_months(start: datetime, end: datetime, months: int) -> str:
    names = {3: f"{start:%Y} Q{(start.month + 2) // 3}", 12: f"{start:%Y}"}
    length = 12 * (end.year - start.year) + end.month - start.month
    is_whole = start.day == end.day == 1 and length == months
    return names.get(months, f"{start:%Y-%m}") + ("" if is_whole else " (part)")


def last_fall(periods: Sequence[Period]) -> Period | None:
    """The period in which the last fall of AUC began."""
    return next((period for period in reversed(periods) if period.result.change_point), None)


def left_out(periods: Sequence[Period]) -> str:
    """A sentence on the periods whose labels look immature, if there are any."""
    if not left_out_of_totals([period.result for period in periods]):
        return ""
    immature = [period for period in periods if is_immature(period.result)]
    first, last = immature[0].name, immature[-1].name
    labelled = sum(period.result.labelled for period in immature)
    events = sum(period.result.events - period.result.blocked for period in immature)
    if len(immature) == 1:
        which = f"{first} is"
    elif len(immature) <= _LISTED:
        which = f"{', '.join(period.name for period in immature[:-1])} and {last} are"
    else:
        which = f"{len(immature):,} periods from {first} to {last} are"
    reason = f"the labels look immature: only {labelled:,} of {events:,} predictions have one"
    if immature[0].result.mature is not None:
        reason = "the outcomes are not final"
    return f"{which[0].upper()}{which[1:]} left out of the totals, since {reason}."


def replay(periods: Sequence[Period], worded: Callable[[str], str] = str) -> str:
    """What the alerts would have done over these periods."""
    verdicts = Counter(worded(words.verdict(period.result)) for period in periods)
    in_segments = [period for period in periods if any(part.alerts for part in period.segments)]
    parts = [f"{count:,} {name or 'with no alert set'}" for name, count in verdicts.most_common()]
    if in_segments:
        parts.append(f"{len(in_segments):,} with an alert in a segment")
    return f"Of {number_of(len(periods), 'period')}: {', '.join(parts)}."


def episodes(periods: Sequence[Period]) -> list[Episode]:
    """One for each alert that ever fired, with the current ones first."""
    judged: dict[object, list[tuple[Period, Result, Check]]] = {}
    for period in periods:
        for result in (period.result, *period.segments):
            for check in (check for check in result.checks if check.evaluable):
                about = result.segment, check.metric, check.about
                judged.setdefault(about, []).append((period, result, check))
    found = filter(None, map(_latest_episode, judged.values()))
    return sorted(found, key=lambda episode: not episode.is_current)


def _latest_episode(steps: Sequence[tuple[Period, Result, Check]]) -> Episode | None:
    sides = [
        next((alert.side for alert in result.alerts_of(check)), None) for _, result, check in steps
    ]
    if not (firing := [place for place, side in enumerate(sides) if side]):
        return None
    last = firing[-1]
    run = len([*takewhile(lambda side: side == sides[last], sides[last::-1])])
    period, result, check = steps[last]
    alert, is_current = result.alerts_of(check)[0], last == len(steps) - 1
    when = (
        f"from {steps[last - run + 1][0].name} to {period.name}" if run > 1 else f"in {period.name}"
    )
    value = formats.decimal(result.part(alert).metrics[alert.metric], 3)
    sentence = (
        f"{check_title(result, check)} {'is' if is_current else 'was'} too {alert.side} {when}"
        + (f" for {result.segment}" if result.segment else "")
        + f": {'last ' if run > 1 else ''}{value}, against a limit of "
        f"{formats.score(dict(check.limits)[alert.side])}."
    )
    if not is_current:
        sentence += f" It has been in range since {steps[last + 1][0].name}."
    elif not period.is_last:
        sentence += " Later periods have too little data to clear it."
    if earlier := len(firing) - run:
        sentence += f" It was also out of range in {number_of(earlier, 'earlier period')}."
    return Episode(result, alert, is_current, sentence)
