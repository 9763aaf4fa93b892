"""What has become of some rows. Each is accepted, a duplicate, rejected or skipped."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice

from msgspec.structs import replace

from streameval.events.table import Table
from streameval.results import Note, Receipt, Rejection

EXAMPLES_PER_REASON = 100
_MAX_NOTES = 100


@dataclass(slots=True)
class RowCounts:
    """Of the accepted rows, some have `joined` or `corrected` an earlier one, or are `waiting`."""

    accepted: int = 0
    duplicates: int = 0
    skipped: int = 0
    joined: int = 0
    corrected: int = 0
    waiting: int = 0
    rejections: dict[tuple[str | None, str], int] = field(default_factory=dict)  # model, reason
    _examples: dict[str, list[Rejection]] = field(default_factory=dict)
    _notes: dict[tuple[str, str | None], Note] = field(default_factory=dict)

    @property
    def rejected(self) -> int:
        return sum(self.rejections.values())

    @property
    def rows(self) -> int:
        return self.accepted + self.duplicates + self.rejected + self.skipped

    @property
    def reasons(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for (_, reason), count in self.rejections.items():
            counts[reason] = counts.get(reason, 0) + count
        return counts

    @property
    def examples(self) -> list[Rejection]:
        """The first rejections of each reason."""
        return sorted(
            chain.from_iterable(self._examples.values()), key=lambda rejection: rejection.line
        )

    @property
    def notes(self) -> list[Note]:
        return list(self._notes.values())

    def reject(
        self, reason: str, model: str | None, count: int, examples: Iterable[tuple[int, str]]
    ) -> None:
        """`examples` is read only as far as needed, so it may build its messages lazily."""
        self.rejections[model, reason] = self.rejections.get((model, reason), 0) + count
        self._keep(reason, (Rejection(line, reason, text, model) for line, text in examples))

    def note(self, note: Note) -> None:
        """The first message of a kind stands for all the rows of that kind."""
        if earlier := self._notes.get(kind := (note.code, note.model)):
            self._notes[kind] = replace(earlier, rows=earlier.rows + note.rows)
        elif len(self._notes) < _MAX_NOTES:
            self._notes[kind] = note

    def drop_notes(self, code: str, models: Container[str | None] | None = None) -> None:
        """Those of these models, or of all."""
        for kind in [kind for kind in self._notes if kind[0] == code]:
            if models is None or kind[1] in models:
                del self._notes[kind]

    def open(self, table: Table, model: str | None) -> None:
        """Enter what a decoder has already decided of a table's rows."""
        self.skipped += table.skipped
        if table.malformed:
            self.reject("malformed", model, len(table.malformed), table.malformed)
        for note in table.notes:
            self.note(note)

    def copy(self) -> "RowCounts":
        counts = self.accepted, self.duplicates, self.skipped
        examples = {reason: kept[:] for reason, kept in self._examples.items()}
        further = self.rejections.copy(), examples, self._notes.copy()
        return RowCounts(*counts, self.joined, self.corrected, self.waiting, *further)

    def add(self, other: "RowCounts", *, notes: bool = True) -> None:
        self.add_counts(other)
        for kind, count in other.rejections.items():
            self.rejections[kind] = self.rejections.get(kind, 0) + count
        for reason, examples in other._examples.items():
            self._keep(reason, examples)
        for note in other._notes.values() if notes else ():
            self.note(note)

    def add_counts(self, other: "RowCounts | Receipt") -> None:
        """All but the rejections."""
        self.accepted += other.accepted
        self.duplicates += other.duplicates
        self.skipped += other.skipped
        self.joined += other.joined
        self.corrected += other.corrected
        self.waiting += other.waiting

    def receipt(self) -> Receipt:
        rejected, examples = (self.rejected, self.examples) if self.rejections else (0, [])
        counts = self.skipped, self.joined, self.corrected, self.waiting
        return Receipt(self.accepted, self.duplicates, rejected, examples, *counts, self.notes)

    def _keep(self, reason: str, examples: Iterable[Rejection]) -> None:
        kept = self._examples.setdefault(reason, [])
        kept += islice(examples, EXAMPLES_PER_REASON - len(kept))
