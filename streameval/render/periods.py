"""A series of periods in words: their names, and what their alerts did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from streameval.panes.periods import Periods
from streameval.render import formats, words
from streameval.results import Alert, Check, Result, Severity
from streameval.rules.readings import check_title
from streameval.stats.maturity import is_immature

Series = Sequence[tuple[Result, Sequence[Result]]]  # each period with its segments
_LISTED = 4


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


def names(results: Sequence[Result], zone: tzinfo) -> list[str]:
    every = Periods.parse(results[0].window, ZoneInfo("UTC"))
    if size := every.rows:
        return [
            f"{index * size + 1:,}-{index * size + period.events:,}"
            for index, period in enumerate(results)
        ]
    spans = [
        (period.start.astimezone(zone), period.end.astimezone(zone))
        for period in results
        if period.start and period.end
    ]
    if every.months:
        return [_of_months(*span, every.months) for span in spans]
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


def named(series: Series, zone: tzinfo) -> list[tuple[str, Result]]:
    """The whole model's periods, by names that can stand in a sentence."""
    wholes = [whole for whole, _ in series]
    unit = "rows " if wholes and is_by_rows(wholes[0]) else ""
    found = names(wholes, zone) if wholes else []
    return [(unit + name, period) for name, period in zip(found, wholes, strict=True)]


def fall(series: Series) -> int | None:
    """The place of the period in which the last fall began."""
    marked = (place for place, (whole, _) in enumerate(series) if whole.change_point)
    return max(marked, default=None)


def left_out(series: Series, zone: tzinfo) -> str:
    """A sentence on the periods whose labels look immature, if there are any."""
    immature = [(name, period) for name, period in named(series, zone) if is_immature(period)]
    if not immature:
        return ""
    (first, _), (last, _) = immature[0], immature[-1]
    labelled = sum(period.labelled for _, period in immature)
    events = sum(period.events for _, period in immature)
    if len(immature) == 1:
        which = f"{first} is"
    elif len(immature) <= _LISTED:
        which = f"{', '.join(name for name, _ in immature[:-1])} and {last} are"
    else:
        which = f"{len(immature):,} periods from {first} to {last} are"
    return (
        f"{which[0].upper()}{which[1:]} left out of the totals, since the labels look immature: "
        f"only {labelled:,} of {events:,} predictions have one."
    )


def is_by_rows(period: Result) -> bool:
    return period.window.strip().isdecimal()


def replay(series: Series) -> str:
    """What the alerts would have done over these periods."""
    verdicts = Counter(words.verdict(whole) for whole, _ in series)
    in_segments = sum(any(segment.alerts for segment in segments) for _, segments in series)
    parts = [f"{count:,} {name or 'with no alert set'}" for name, count in verdicts.most_common()]
    if in_segments:
        parts.append(f"{in_segments:,} with an alert in a segment")
    return f"Of {len(series):,} period{'s' if len(series) > 1 else ''}: {', '.join(parts)}."


def episodes(series: Series, zone: tzinfo) -> list[Episode]:
    """One for each alert that ever fired, with the current ones first."""
    judged: dict[object, list[tuple[str, Result, Check]]] = {}
    wholes = named(series, zone)
    for (name, whole), (_, segments) in zip(wholes, series, strict=True):
        for result in (whole, *segments):
            for check in (check for check in result.checks if check.evaluable):
                about = result.segment, check.metric, check.about
                judged.setdefault(about, []).append((name, result, check))
    found = filter(None, (_latest(steps, wholes[-1][0]) for steps in judged.values()))
    return sorted(found, key=lambda episode: not episode.is_current)


def _latest(steps: Sequence[tuple[str, Result, Check]], final: str) -> Episode | None:
    sides = [
        next((alert.side for alert in result.alerts_of(check)), None) for _, result, check in steps
    ]
    if not (firing := [place for place, side in enumerate(sides) if side]):
        return None
    last = firing[-1]
    run = len([*takewhile(lambda side: side == sides[last], sides[last::-1])])
    name, result, check = steps[last]
    alert, is_current = result.alerts_of(check)[0], last == len(steps) - 1
    when = f"from {steps[last - run + 1][0]} to {name}" if run > 1 else f"in {name}"
    value = formats.decimal(result.part(alert).metrics[alert.metric], 3)
    sentence = (
        f"{check_title(result, check)} {'is' if is_current else 'was'} too {alert.side} {when}"
        + (f" for {result.segment}" if result.segment else "")
        + f": {'last ' if run > 1 else ''}{value}, against a limit of "
        f"{formats.score(dict(check.limits)[alert.side])}."
    )
    if not is_current:
        sentence += f" It has been in range since {steps[last + 1][0]}."
    elif name != final:
        sentence += " Later periods have too little data to clear it."
    if earlier := len(firing) - run:
        noun = "periods" if earlier > 1 else "period"
        sentence += f" It was also out of range in {earlier:,} earlier {noun}."
    return Episode(result, alert, is_current, sentence)
