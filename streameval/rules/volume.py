"""The health check `volume`: a model's traffic against what is usual for the time of day and week.

Predictions are counted by their arrival, in slots of ten minutes. What is usual is the lowest of
several slots, so that traffic which comes in bursts, or not at all, raises nothing.
"""

from collections import deque
from copy import copy
from datetime import timedelta, tzinfo
from statistics import median_low

import msgspec
import numpy as np

from streameval.config.durations import microseconds
from streameval.events.times import EPOCH, as_datetime
from streameval.results import CRITICAL, WARNING, Health
from streameval.rules.limits import is_past

MINUTE = 60 * 10**6
_SLOT, _WEEKS = 10, 3  # minutes; and weeks that are remembered
_SLOTS = _WEEKS * 7 * 144 + 20
_UNKNOWN = -1  # in a slot that the monitor did not see whole
_SHARE, _MARGIN = 0.25, 0.25  # of the usual traffic
_FEWEST = 50  # predictions that must be usual, for their absence to be no chance
_NEW_LEVEL = 24 * 60  # minutes after which a collapse is taken for the way things now are


class StoredVolume(msgspec.Struct, frozen=True):
    """The counts of the slots up to `last`, and the minute since which the check has fired."""

    last: int
    counts: bytes
    firing_since: int | None = None


class Volume:
    """Of one model."""

    def __init__(self, stored: StoredVolume | None = None) -> None:
        self._counts = np.full(_SLOTS, _UNKNOWN, "<i4")
        self._last, self._firing_since = (stored.last, stored.firing_since) if stored else (0, None)
        if stored:
            self._counts[:] = np.frombuffer(stored.counts, "<i4")
        self._totals: deque[int] = deque(maxlen=6 * _SLOT + 1)  # as each recent minute began
        self._minute = 0
        self._usual_now: tuple[int, bool] | None = None  # as it was worked out in this slot

    @property
    def stored(self) -> StoredVolume:
        return StoredVolume(self._last, self._counts.tobytes(), self._firing_since)

    def copy(self) -> "Volume":
        """For a look that must leave the check as it is."""
        other = copy(self)
        other._counts = self._counts.copy()
        return other

    def advance(self, minute: int, total: int) -> None:
        """There had been `total` predictions when this minute began, and no more since the last."""
        is_continuous = 0 <= minute - self._minute <= _SLOTS * _SLOT
        if not (self._totals and is_continuous) or total < self._totals[-1]:  # as after an undo
            self._totals.clear()
            self._minute = minute - 1
        for passed in range(self._minute + 1, minute + 1):
            self._totals.append(total)
            if passed % _SLOT == 0:
                count = self._recent(_SLOT)
                self._record(passed // _SLOT - 1, _UNKNOWN if count is None else count)
        self._minute = minute

    def interrupt(self) -> None:
        """The monitor has refused events, so the last minutes say nothing of the senders."""
        self._totals.clear()

    def check(self, model: str, zone: tzinfo, before: Health | None) -> Health | None:
        """None while too little is usual. A check that fires stands until it can be judged."""
        was_firing = bool(before and before.level)
        if not was_firing:
            self._firing_since = None
        elif self._firing_since is None:  # the monitor was killed before it could save that
            self._firing_since = self._minute
        elif self._minute - self._firing_since >= _NEW_LEVEL:
            self._counts[: 1 - _NEW_LEVEL // _SLOT] = _UNKNOWN
            self._firing_since = self._usual_now = None
            return None
        usual, is_seasonal = self._usual_now = self._usual_now or self._usual(zone)
        slots = next((slots for slots in (1, 3, 6) if slots * usual >= _FEWEST), None)
        if not slots or (count := self._recent(slots * _SLOT)) is None:
            is_still_silent = slots or not self._recent(_SLOT)
            return before if was_firing and is_still_silent else None
        share = count / (slots * usual)
        if not is_past(share, "low", _SHARE, _MARGIN, was_past=was_firing):
            self._firing_since = None
            return Health(model, "volume", share=share, limit=_SHARE)
        if not was_firing:
            self._firing_since = self._minute
        usually = "are usual at this time" if is_seasonal else "came just before"
        message = (
            f"Only {count:,} predictions came in the last {slots * _SLOT} minutes, where at least "
            f"{slots * usual:,} {usually}. Check the services that call the model, and its sender."
        )
        level = CRITICAL if is_seasonal else WARNING
        return Health(model, "volume", level, message, share=share, limit=_SHARE)

    def _recent(self, minutes: int) -> int | None:
        if len(self._totals) <= minutes:
            return None
        return self._totals[-1] - self._totals[-1 - minutes]

    def _record(self, slot: int, count: int) -> None:
        if step := min(max(slot - self._last, 0), _SLOTS):
            self._counts = np.append(self._counts[step:], np.full(step, _UNKNOWN, "<i4"))
        self._counts[-1], self._last = min(count, 2**31 - 1), slot
        self._usual_now = None

    def _usual(self, zone: tzinfo) -> tuple[int, bool]:
        """The least that a slot has at this time, and whether any earlier day says so.

        One of three weeks may have had an outage or a holiday. In a model's first week, traffic
        must be far below that of every earlier day, and that of the hour before the fall.
        """
        if weeks := self._on_earlier_days(zone, range(7, 7 * _WEEKS + 1, 7)):
            return median_low(weeks), True
        days = self._on_earlier_days(zone, range(1, 7))
        return min([self._before_the_fall(), *days]), bool(days)

    def _before_the_fall(self) -> int:
        """The lowest slot of an hour, leaving out the one in which a fall may have begun."""
        since = (self._minute - (self._firing_since or self._minute)) // _SLOT
        settled = self._counts[: -since - (2 if self._firing_since else 1)]
        hour = settled[settled != _UNKNOWN][-6:]
        return int(hour.min()) if len(hour) >= 2 else 0

    def _on_earlier_days(self, zone: tzinfo, days: range) -> list[int]:
        """The lowest slot near this time, on each of these days that was seen.

        Near the opening or closing of the day's business nothing is usual, since those may move
        by an hour with summer time in another zone.
        """
        now, lowest = as_datetime(self._minute * MINUTE).astimezone(zone), []
        for ago in days:
            then = microseconds(now - timedelta(days=ago) - EPOCH) // MINUTE // _SLOT
            place = _SLOTS - 1 - (self._last - then)
            near, wider = self._counts[place - 2 : place + 2], self._counts[place - 8 : place + 8]
            if len(near := near[near != _UNKNOWN]):
                is_steady = wider[wider != _UNKNOWN].min() > near.min() / 10
                lowest.append(int(near.min()) if is_steady else 0)
        return lowest
