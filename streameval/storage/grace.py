"""A day's grace for what a shorter setting or a leap of the clock would delete."""

import logging
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from streameval.errors import StoreUnavailable
from streameval.events.days import DAY
from streameval.events.times import as_datetime
from streameval.storage.store import Store

log = logging.getLogger(__name__)


class FormerLifetimes(Struct, frozen=True):
    """How long things were kept before some settings were shortened."""

    since: int
    lifetimes: dict[str, int]


def lifetimes(
    present: dict[str, int], former: FormerLifetimes | None, safe_time: int
) -> dict[str, int]:
    if former and safe_time < former.since + DAY:
        return {name: max(lifetime, former.lifetimes[name]) for name, lifetime in present.items()}
    return present


def for_days(
    present: dict[str, int], former: FormerLifetimes | None, now: int, safe_time: int
) -> int:
    """How much longer than their retention a model's days are held."""
    longer = lifetimes(present, former, safe_time)["retention"] - present["retention"]
    return longer + now - safe_time


class _Seen(Struct, frozen=True):
    time: int
    leap: tuple[int, int] | None = None  # the times before and after it
    outage: tuple[int, int] | None = None  # its length and its end, until sources have caught up
    turned_back: bool = False


def last_ran(store: Store, now: int, last_event: int | None) -> int:
    """When the monitor was last known to run. It notes the time only once a minute."""
    times = [seen.time for seen in store.notes("clock", _Seen).values()]
    if last_event and last_event <= now:
        times.append(last_event)
    return max(times, default=now)


class Clock:
    """Remembers when the monitor last ran. A long stop looks like a leap, which does no harm."""

    def __init__(self, store: Store, now: int, last_event: int | None, *, sources: bool) -> None:
        self._store = store
        seen = store.note("clock", "", _Seen) or _Seen(last_event or now)
        self.down = max(now - last_ran(store, now, last_event), 0)
        down = self.down + (seen.outage[0] if seen.outage else 0)
        self._seen = replace(seen, outage=(down, now) if sources else None)
        self.save(now)

    def safe_time(self, now: int) -> int:
        """The time by which to delete. Not to be asked inside a transaction."""
        if abs(now - self._seen.time) > DAY:
            self.save(now)
        before, after = self._seen.leap or (now, now)
        return min(before, now) if now < after + DAY else now

    def outage(self, now: int) -> int:
        """How much longer ids are remembered, since their labels may wait in a source."""
        length, end = self._seen.outage or (0, 0)
        return length if now < end + DAY else 0

    def caught_up(self) -> None:
        self._seen = replace(self._seen, outage=None)

    def has_turned_back(self) -> bool:
        """Since this was last asked."""
        if turned := self._seen.turned_back:
            with self._store.lock:
                self._seen = replace(self._seen, turned_back=False)
        return turned

    def save(self, now: int) -> None:
        with self._store.lock:
            seen = self._seen
            if now - seen.time > DAY:
                self._seen = seen = replace(seen, leap=(seen.time, now))
                log.warning(
                    "the clock is %.0f days past %s, when the monitor last ran: what is now too "
                    "old is deleted only in a day, and comes back if the clock is set right",
                    (now - seen.time) / DAY,
                    f"{as_datetime(seen.time):%Y-%m-%dT%H:%MZ}",
                )
            elif seen.time - now > DAY:
                self._seen = replace(seen, leap=None, turned_back=True)
            self._seen = replace(self._seen, time=now)
            with suppress(StoreUnavailable), self._store.transaction():
                self._store.put("clock", "", self._seen)
