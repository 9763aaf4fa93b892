"""How often the check `volume` cries wolf, and how soon it tells of a collapse.

Traffic is simulated by the minute, with daily and weekly cycles in a zone that has summer time.
Each day has a level of its own, and the level also wanders within the day.
"""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from streameval.rules.volume import Volume

ZONE, DAY = ZoneInfo("Europe/Berlin"), 1440
FIRST = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp()) // 60


def shop(hours, weekdays):
    """A night has a tenth of the evening's traffic."""
    return (1 + 0.82 * np.cos((hours - 18) / 24 * 2 * np.pi)) * np.where(weekdays > 4, 1.3, 0.88)


def office(hours, weekdays):
    """Almost nothing outside opening hours, and a dip for lunch."""
    is_open = (weekdays < 5) & (hours >= 8) & (hours < 18)
    return np.where(is_open, np.where((hours >= 12) & (hours < 13), 1.5, 3.4), 0.02)


def quiet_weekends(hours, weekdays):
    return (1 + 0.6 * np.cos((hours - 14) / 24 * 2 * np.pi)) * np.where(weekdays > 4, 0.2, 1.32)


def hourly_batches(hours, weekdays):
    return np.where(hours % 1 < 0.05, 20.0, 0)


def nightly_batch(hours, weekdays):
    return np.where((hours >= 2) & (hours < 2.75) & (weekdays < 5), 45.0, 0)


SHAPES = (shop, office, quiet_weekends, hourly_batches, nightly_batch)


@cache
def _calendar(days):
    times = pd.to_datetime(FIRST + np.arange(days * DAY), unit="m", utc=True).tz_convert(ZONE)
    return (times.hour + times.minute / 60).to_numpy(), times.day_of_week.to_numpy()


def rates(shape, per_second, days, chance):
    """The predictions to be expected in each minute."""
    daily = np.repeat(chance.normal(0, 0.15, days), DAY)
    wandering = lfilter([0.15 * np.sqrt(1 - 0.98**2)], [1, -0.98], chance.normal(size=days * DAY))
    return 60 * per_second * shape(*_calendar(days)) * np.exp(daily + wandering)


def alarms(counts):
    """The minutes at which the check begins to fire."""
    volume, found = Volume(), []
    for minute, total in enumerate(np.cumsum(counts).tolist(), 1):
        volume.advance(FIRST + minute, total)
        _, fall = volume.check("model", ZONE, None)
        if fall and not volume.fall:
            found.append(minute)
        volume.fall = fall
    return found


def delay(shape, seed, days):
    """The minutes until a fall of 90% is told, at a time when 5 a second or more are usual."""
    chance = np.random.default_rng(seed)
    expected, usual = rates(shape, 5, days + 8, chance), shape(*_calendar(days + 8))
    lasting = np.flatnonzero((usual[:-60] >= 1) & (usual[60:] >= 1))
    start = chance.choice(lasting[(lasting >= days * DAY) & (lasting < (days + 7) * DAY)])
    expected[start:] /= 10
    told = [it - start for it in alarms(chance.poisson(expected[: start + 60])) if it > start]
    return told[0] if told else np.inf


def run():
    for shape in SHAPES:
        found = []
        for seed, per_second in enumerate((0.05, 0.5, 5, 50)):
            chance = np.random.default_rng(seed)
            found += alarms(chance.poisson(rates(shape, per_second, 365, chance)))
        early = sum(minute < 7 * DAY for minute in found)
        yield f"{shape.__name__}: {len(found)} false alarms in 4 model-years, {early} in week 1"
    for shape in SHAPES[:3]:
        for days in (0, 21):
            delays = np.array([delay(shape, seed, days) for seed in range(40)])
            yield (
                f"{shape.__name__}, in week {days // 7 + 1}: {np.sum(delays <= 15)} of 40 falls "
                f"told within 15 minutes, half within {np.median(delays):.0f}"
            )
