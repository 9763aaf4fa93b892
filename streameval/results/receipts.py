"""What became of the rows that were sent."""

from datetime import datetime

from streameval.results.result import Value


class Rejection(Value, frozen=True):
    """`model` is None for a row that could not be read far enough to tell."""

    line: int
    reason: str
    message: str
    model: str | None = None


class Note(Value, frozen=True):
    """Something to know about rows that were not rejected."""

    code: str
    rows: int
    message: str
    model: str | None = None

    def __str__(self) -> str:
        if not self.rows:
            return self.message
        return f"{self.rows:,} {'row' if self.rows == 1 else 'rows'}: {self.message}"


class Receipt(Value, frozen=True):
    """What became of rows handed over together: each is accepted, a duplicate, rejected or skipped.

    Of the accepted, some have `joined` or `corrected` an earlier event, or are `waiting` for one.
    """

    accepted: int
    duplicates: int
    rejected: int
    errors: list[Rejection]
    skipped: int = 0
    joined: int = 0
    corrected: int = 0
    waiting: int = 0
    warnings: list[Note] = []


class RecentRejection(Value, frozen=True):
    time: datetime
    source: str
    line: int
    reason: str
    message: str
    model: str | None = None


class RejectionGroup(Value, frozen=True):
    """All the rejections of a model for one reason, with the latest and what to do about them."""

    model: str
    reason: str
    count: int
    example: RecentRejection | None
    mend: str


class Upload(Value, frozen=True):
    """The events that were posted under one batch name. `first` and `last` are times of arrival."""

    name: str
    models: list[str]
    events: int
    first: datetime
    last: datetime
    kept: bool  # whether all of them still are
    undone: bool


class Undone(Value, frozen=True):
    """What an undo takes back, and whether the results have yet to show it."""

    models: list[str]
    events: int
    predictions: int
    labels: int
    first: datetime | None
    last: datetime | None
    rebuilding: bool = False


class Erased(Value, frozen=True):
    """What an erasure finds: kept `events`, with so many different `ids`, in some `models`.

    `unknown` has the ids that were asked for in vain. `remains` says what it cannot reach.
    """

    models: list[str]
    events: int
    ids: int
    unknown: list[str]
    remains: list[str]


class Exported(Value, frozen=True):
    """Not `complete` if some predictions of the span are no longer kept."""

    rows: int
    complete: bool
