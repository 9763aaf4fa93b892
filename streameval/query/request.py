"""What a report on a monitor is asked for."""

import dataclasses
from dataclasses import dataclass
from datetime import date

from streameval.errors import StreamevalError
from streameval.panes.periods import Periods
from streameval.windows.results import PLAIN, QueryOptions


@dataclass(frozen=True)
class ReportRequest:
    """`days` run from the first up to, but not including, the second."""

    model: str | None = None
    window: str | None = None
    days: tuple[date, date] | None = None
    options: QueryOptions = PLAIN
    exact: bool = False
    segments: tuple[str, ...] = ()
    periods: Periods | None = None
    group: str | None = None
    record: bool = False  # whether the alerts go on from this report

    def __post_init__(self) -> None:
        if self.window and self.periods:
            raise StreamevalError("periods divide a range of days: give those, and no window")

    @property
    def needs_events(self) -> bool:
        is_finer = self.periods and not self.periods.is_whole_days
        sums_anew = self.options.points or self.options.grades
        return bool(self.exact or self.segments or self.group or is_finer or sums_anew)

    @property
    def of_periods(self) -> QueryOptions:
        """They have no curves and no cut-offs."""
        return dataclasses.replace(self.options, curves=False, goals=None)
