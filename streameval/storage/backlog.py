"""The rows of changes that the windows have yet to take. The store holds the same."""

from collections import deque
from collections.abc import Iterable, Iterator

Row = tuple[int, str, bytes]  # its number, its generation and its content


class Backlog:
    """One thread may add while another takes."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows, self._added, self._taken = deque[Row](), 0, 0
        self.add(rows)

    @property
    def size(self) -> int:
        return self._added - self._taken

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._added += len(row[2])
            self._rows.append(row)

    def take(self, until: int) -> Iterator[Row]:
        while self._rows and self._rows[0][0] <= until:
            self._taken += len(self._rows[0][2])
            yield self._rows.popleft()
