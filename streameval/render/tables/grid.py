"""A table of plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from streameval.render.formats import ABOUT, NA

_WORDS = ("band", "alert", "covers", "change", "drift", "risk")


@dataclass(frozen=True)
class Grid:
    """`text` holds the positions of the columns that are words, where the others are numbers.
    The columns that are named in `states` hold verdicts."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text: Sequence[int] = (0,)
    states: Sequence[str] = ("alert",)


def filled(title: str, columns: Mapping[str, Sequence[str]], always: Sequence[str]) -> Grid:
    """Columns that would be empty throughout are left out. The first is of words."""
    kept = {name: cells for name, cells in columns.items() if name in always or {*cells} - {"", NA}}
    text = [index for index, name in enumerate(kept) if name in (next(iter(columns)), *_WORDS)]
    return with_key(Grid(title, list(kept), list(zip(*kept.values(), strict=True)), text))


def with_key(grid: Grid) -> Grid:
    """If any figure is marked as approximate, the title says what the mark means."""
    if any(cell.startswith(ABOUT) for row in grid.rows for cell in row):
        return replace(grid, title=f"{grid.title} ({ABOUT} is approximate, from binned scores)")
    return grid
