"""The health check `volume`: a model's traffic against what is usual for the time of day and week.

Predictions are counted by their arrival, in slots of ten minutes. What is usual is the lowest of
several slots, so that traffic which comes in bursts, or not at all, raises nothing.

History sent with `backfill` is left out. On a model's first day, a collapse cannot be told from the
close of business, so the check only warns. An outage in a model's first week hides one at the same
time of the next week.
"""

from collections import deque
from datetime import timedelta, tzinfo
from statistics import median_high, median_low
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.config.durations import microseconds
from streameval.events.times import EPOCH, as_datetime
from streameval.results import CRITICAL, WARNING, Health

MINUTE = 60 * 10**6
_SLOT, _WEEKS = 10, 3  # minutes; and weeks that are remembered
_SLOTS = _WEEKS * 7 * 144 + 20
_LOOKS = (1, 3, 6)  # slots that are counted together, in the order of trying
_UNKNOWN = -1  # in a slot that the monitor did not see whole
_FALLEN, _RECOVERED = 0.25, 0.5  # shares of the usual traffic
_FEWEST = 50  # predictions that must be usual, for their absence to be no chance
_LET_GO = 24 * 60  # minutes after which a fall no longer fires
_RELEARNT = 7 * 24 * 60  # and after which what came before it is forgotten


class Usual(NamedTuple):
    """At least so many `predictions` in so many `slots`, and whether an earlier day says so."""

    predictions: int
    slots: int
    is_seasonal: bool


class Fall(NamedTuple):
    """The minute at which the check fired, and what was usual then."""

    since: int
    usual: Usual


class StoredVolume(msgspec.Struct, frozen=True):
    """The counts of the slots up to `last`."""

    last: int
    counts: bytes
    fall: Fall | None = None


class _Day(NamedTuple):
    """The lowest slot near a time on an earlier day, and the highest within 80 minutes of it."""

    low: int
    high: int


class Volume:
    """Of one model."""

    def __init__(self, stored: StoredVolume | None = None) -> None:
        self._counts = np.full(_SLOTS, _UNKNOWN, "<i4")
        self._last, self.fall = (stored.last, stored.fall) if stored else (0, None)
        if stored:
            self._counts[:] = np.frombuffer(stored.counts, "<i4")
        self._totals: deque[int] = deque(maxlen=_LOOKS[-1] * _SLOT + 1)  # as each minute began
        self._minute = 0
        self._known: tuple[list[_Day], Usual | None] | None = None  # as worked out in this slot

    @property
    def stored(self) -> StoredVolume:
        return StoredVolume(self._last, self._counts.tobytes(), self.fall)

    def advance(self, minute: int, total: int) -> None:
        """There had been `total` predictions when this minute began, and no more since the last."""
        is_continuous = 0 <= minute - self._minute <= _SLOTS * _SLOT
        if not (self._totals and is_continuous) or total < self._totals[-1]:  # as after an undo
            self._totals.clear()
            self._minute = minute - 1
        for passed in range(self._minute + 1, minute + 1):
            self._totals.append(total)
            if passed % _SLOT == 0:
                count = self._recent(1)
                self._record(passed // _SLOT - 1, _UNKNOWN if count is None else count)
        self._minute = minute
        if self.fall and minute - self.fall.since >= _RELEARNT:
            self._counts[: 1 - _RELEARNT // _SLOT] = _UNKNOWN
            self.fall = self._known = None

    def interrupt(self) -> None:
        """The monitor has refused events, so the last minutes say nothing of the senders."""
        self._totals.clear()

    def check(
        self, model: str, zone: tzinfo, before: Health | None
    ) -> tuple[Health | None, Fall | None]:
        """The check, and the fall for the caller to keep. There is no check while too little is
        usual. One that fires stands as it was `before` until it can be judged."""
        if not self._known:
            weeks = self._earlier(zone, range(7, 7 * _WEEKS + 1, 7))
            days = weeks or self._earlier(zone, range(1, 7))
            self._known = days, self._usual(days, weekly=bool(weeks))
        (days, usual_now), fall = self._known, self.fall
        usual = fall.usual if fall else usual_now
        if not usual or (count := self._recent(usual.slots)) is None:
            return before if fall else None, fall
        enough = _FALLEN * usual.predictions
        if fall:  # a quiet hour lowers the bar, but a night's silence is no recovery
            busiest = median_low(day.high for day in days) * usual.slots if days else np.inf
            enough = _RECOVERED * min(usual.predictions, max(busiest, _FEWEST))
        share = count / usual.predictions
        if count >= enough:
            return Health(model, "volume", share=share, limit=_FALLEN), None
        if fall and self._minute - fall.since >= _LET_GO:
            return None, fall
        usually = "are usual at this time" if usual.is_seasonal else "came just before"
        if fall and self._minute - fall.since > _SLOT:
            usually = "were usual when it began"
        message = (
            f"Only {count:,} predictions came in the last {usual.slots * _SLOT} minutes, where at "
            f"least {usual.predictions:,} {usually}. Check the services that call the model, and "
            "its sender."
        )
        level = CRITICAL if usual.is_seasonal else WARNING
        check = Health(model, "volume", level, message, share=share, limit=_FALLEN)
        return check, fall or Fall(self._minute, usual)

    def _recent(self, slots: int) -> int | None:
        if len(self._totals) <= slots * _SLOT:
            return None
        return self._totals[-1] - self._totals[-1 - slots * _SLOT]

    def _record(self, slot: int, count: int) -> None:
        if step := min(max(slot - self._last, 0), _SLOTS):
            self._counts = np.append(self._counts[step:], np.full(step, _UNKNOWN, "<i4"))
        self._counts[-1], self._last, self._known = min(count, 2**31 - 1), slot, None

    def _usual(self, days: list[_Day], *, weekly: bool) -> Usual | None:
        """The same weekday settles it. Other days, or one week against another that may have had an
        outage, count only as far as the traffic just before bears them out."""
        lows = [day.low for day in days]
        for slots in _LOOKS:
            settled = self._counts[:-slots]
            hour = settled[settled != _UNKNOWN][-6:].tolist()
            # Only an earlier day can show that a dip in that hour was no pause between bursts.
            if len(hour) < 2:
                per_slot = 0
            elif days:
                per_slot = min(median_low(hour), median_high(lows))
            else:
                per_slot = min(hour)
            if weekly:
                per_slot = max(per_slot, median_low(lows))
            if per_slot * slots >= _FEWEST:
                return Usual(per_slot * slots, slots, bool(days))
        return None

    def _earlier(self, zone: tzinfo, days_ago: range) -> list[_Day]:
        """This time of day, on each of these days that was seen.

        Near the opening or closing of the day's business nothing is usual, since those may move
        by an hour with summer time in another zone.
        """
        now, days = as_datetime(self._minute * MINUTE).astimezone(zone), []
        for ago in days_ago:
            then = microseconds(now - timedelta(days=ago) - EPOCH) // MINUTE // _SLOT
            place = _SLOTS - 1 - (self._last - then)
            near, wider = self._counts[place - 2 : place + 2], self._counts[place - 8 : place + 8]
            if len(near := near[near != _UNKNOWN]):
                is_steady = wider[wider != _UNKNOWN].min() > near.min() / 10
                days.append(_Day(int(near.min()) if is_steady else 0, int(wider.max())))
        return days
