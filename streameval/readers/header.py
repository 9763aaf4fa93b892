"""Which row is the header, and which character separates its cells."""

import re
from collections.abc import Sequence
from itertools import islice
from math import inf
from statistics import median_low
from typing import NamedTuple

from streameval.events.paths import folded
from streameval.events.values import is_missing
from streameval.readers.options import ReadOptions
from streameval.readers.streams import records

HEADER_ROWS = 200  # how far down the header may be
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)? ?%?")
ROW_NAMES = "(row names)"  # R's write.table gives them no header

_SEP_LINE = re.compile(r'"?sep=([,;\t|: ])"?[,;\t]*[\r\n]+', re.IGNORECASE)
_R_HEADER = re.compile(r'"[^"]*"( "[^"]*")+\s*')
_FRACTION = re.compile(r"0?[.,]\d+")
_LABEL = re.compile(r"-?\d([.,]0*)?|[^\W\d].*")
_NAME = re.compile(r"[^\W\d][\w .()/%-]*")

Rows = Sequence[Sequence[str]]


class Likeness(NamedTuple):
    """How like a header a row is. The first that differs decides."""

    required: int  # how many of these names it has
    main: int  # of the score and the label
    heads_numbers: bool
    fits: bool  # whether it is all text, and as wide as the table
    wanted: int
    width: int


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    end: int = 0  # the lines up to and including it
    above: int = 0  # the records before it
    titles: int = 0  # those of them that are not blank
    certain: bool = True  # whether it is safe to go on without seeing more lines


def find_header(lines: Sequence[str], reading: ReadOptions) -> Header | None:
    """The likeliest header and delimiter in the first lines of a file."""
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    if given := reading.delimiter or (declared and declared[1]):
        delimiters = [given]
    else:
        delimiters = [mark for mark in ",;\t|" if any(mark in line for line in lines)] or [","]
        delimiters += [" "] if any(map(_R_HEADER.fullmatch, lines)) else []
    found = []
    for delimiter in delimiters:
        top = list(islice(records(lines, delimiter), HEADER_ROWS))
        after_sep_line = top[1:] if declared else top
        filled = [record for record in after_sep_line if "".join(record.cells or ()).strip()]
        if rows := [[*map(_name, record.cells or ())] for record in filled]:
            likeness, place = best_header(rows, reading)
            names, below, record = rows[place], rows[place + 1 :], filled[place]
            if below and _has_row_names(names, below, lines[filled[place + 1].start], reading):
                names = [ROW_NAMES, *names]
            plain = likeness.main == 2 or likeness.heads_numbers or likeness.wanted > 1
            certain = plain and bool(below)
            above = top.index(record)
            with_open_quotes = sum(line.cells is None for line in top[:above])
            titles = place + with_open_quotes
            header = Header(delimiter, names, record.end, above, titles, certain)
            earliness = -record.end if likeness.main == 2 and likeness.heads_numbers else -inf
            found.append(((earliness, likeness, len(names)), header))
    return max(found, key=lambda candidate: candidate[0])[1] if found else None


def are_names(cells: Sequence[str]) -> bool:
    """Whether a row could be a header, whatever it names."""
    names = [cell.strip() for cell in cells]
    plain = all(_NAME.fullmatch(name) and not is_missing(name) for name in names)
    return plain and len(set(names)) == len(names) > 1


def _name(cell: str) -> str:
    """Bytes that were not text cannot be stored with a log's position."""
    return cell.strip().encode(errors="replace").decode()


def best_header(rows: Rows, reading: ReadOptions) -> tuple[Likeness, int]:
    """How like a header the likeliest of these rows is, and which it is. None may be empty."""
    required, wanted = set(map(folded, reading.required)), set(map(folded, reading.roles))
    width = median_low(map(len, rows[len(rows) // 2 :]))
    numeric = [any(map(NUMBER.fullmatch, row)) for row in rows]
    found = []
    for place, row in enumerate(rows):
        if place and numeric[place] and numeric[place - 1]:
            continue
        names = set(map(folded, filter(None, row)))
        fits = len(names) > 1 and abs(len(row) - width) <= 1 and not numeric[place]
        likeness = Likeness(
            required=len(names & required),
            main=len(names & reading.main),
            heads_numbers=fits and any(numeric[place + 1 : place + 2]),
            fits=fits,
            wanted=len(names & wanted),
            width=min(len(names), width) if fits else 0,
        )
        found.append((likeness, place))
        enough = names >= required or (fits and numeric[place + 1 : place + 3] == [True, True])
        if enough and likeness.main and likeness.wanted > 1 and not numeric[place]:
            break  # any later header is that of later rows
    return max(found, key=lambda candidate: candidate[0])


def _has_row_names(names: list[str], rows: Rows, first_line: str, reading: ReadOptions) -> bool:
    """A bare 0,83 also makes a cell too many, and so does a delimiter at the end of each row."""
    wide = [row for row in rows if len(row) == len(names) + 1]
    if 2 * len(wide) <= len(rows):
        return False
    quoted = first_line.startswith('"')
    counted = 2 * sum(row[0] == str(number) for number, row in enumerate(rows, 1)) > len(rows)
    if 2 * sum(bool(row[-1]) for row in wide) > len(wide):
        distinct = len({row[0] for row in wide}) == len(wide) > 1
        return [counted, quoted, distinct].count(True) > 1
    without = _plausibility(names, wide, reading)
    with_them = _plausibility([ROW_NAMES, *names], wide, reading)
    return with_them > without or (with_them == without and quoted and counted)


def _plausibility(names: list[str], rows: Rows, reading: ReadOptions) -> tuple[int, bool]:
    """How many of the score and the label hold what they should under these names, and whether
    the scores are fractions."""

    def mostly(kind: re.Pattern[str], cells: Sequence[str]) -> bool:
        return 2 * len([*filter(kind.fullmatch, cells)]) > len(rows)

    columns = dict(zip(map(folded, names), zip(*rows, strict=True), strict=False))
    scores, labels = (columns.get(folded(name), ()) for name in reading.score_and_label)
    return [mostly(NUMBER, scores), mostly(_LABEL, labels)].count(True), mostly(_FRACTION, scores)
