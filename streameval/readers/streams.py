"""From an open file to blocks of whole lines, and from lines to records, a piece at a time."""

import codecs
import csv
import io
import re
import select
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import chain
from typing import AnyStr, NamedTuple

from streameval.errors import StreamevalError, shown
from streameval.readers.options import Findings, ReadOptions

BLOCK = 4 << 20
MAX_LINE = 4 << 20
_PIPE_WAIT = 0.1  # seconds that what has come down a pipe waits for more

CELL_LINES = 100
_RECORD_LINES = 1000

csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))


def chunks(file: io.FileIO, findings: Findings) -> Iterator[bytes]:
    """Full blocks from a disk. From a pipe, what has arrived, then an empty piece for a pause."""
    while piece := file.read(BLOCK):
        pieces, size, deadline = [piece], len(piece), time.monotonic() + _PIPE_WAIT
        while piece and size < BLOCK and (left := deadline - time.monotonic()) > 0:
            if select.select([file], [], [], left)[0]:
                pieces.append(piece := file.read(BLOCK - size))
                size += len(piece)
        findings.position += size
        yield b"".join(pieces)
        if not piece:  # a terminal says only once that it has ended
            return
        if size < BLOCK:
            yield b""


def peek(
    pieces: Iterator[AnyStr], head: AnyStr, enough: Callable[[AnyStr], object]
) -> tuple[AnyStr, Iterator[AnyStr]]:
    """The start of a stream, and the whole stream again."""
    for piece in pieces:
        head += piece
        if enough(head) or len(head) > MAX_LINE:
            break
    return head, chain([head], pieces)


def gunzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(31)
    try:
        for piece in pieces:
            if not piece:
                yield piece
            while piece := piece.lstrip(b"\0") if member.eof else piece:
                if member.eof:
                    member = zlib.decompressobj(31)
                yield from filter(None, [member.decompress(piece, BLOCK)])
                piece = member.unused_data if member.eof else member.unconsumed_tail
        yield from filter(None, [member.flush()])
    except zlib.error:
        raise StreamevalError("the gzip data is damaged: copy or compress it again") from None
    if not member.eof:
        raise StreamevalError("the gzip data is cut short: copy or compress it again")


def decoded(pieces: Iterable[bytes], reading: ReadOptions) -> Iterator[str]:
    """Text with no BOM. A feed keeps its bad bytes, so that their rows can be rejected alone."""
    encoding, is_file = reading.encoding, reading.way == "file"
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text, such as hex
    except (LookupError, ValueError):
        raise StreamevalError(
            f"--encoding {shown(encoding)} is not known: give one like cp1252 or utf-16"
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)("strict" if is_file else "surrogateescape")
    mend = "name its encoding with --encoding, such as cp1252 or utf-16"
    mend = mend if is_file else "send it in UTF-8"
    started = False
    for piece in chain(pieces, [None]):
        try:
            text = decoder.decode(piece or b"", final=piece is None)
        except UnicodeError:
            raise StreamevalError(f"this is not {encoding} text: if it is text, {mend}") from None
        if text and not started:
            text, started = text.removeprefix("\ufeff"), True
            if "\0" in text[:1024].partition("\n")[0]:
                raise StreamevalError(f"this is binary data, not a table: if it is text, {mend}")
        if text or piece == b"":
            yield text


def whole_lines(texts: Iterable[str], *, is_json: bool = False) -> Iterator[str]:
    """Blocks that end where a line does. A carriage return alone ends one, except in JSON.

    A block waits for a pause or the next, so that a last line with no end stays with it.
    """
    block = rest = ""
    line_end = re.compile("\n" if is_json else "[\r\n]")
    for text in texts:
        end = text.rfind("\n") + 1
        if not is_json:
            end = max(end, text.rfind("\r", 0, -1) + 1)  # a last CR may be half a CRLF
        first_end = line_end.search(text)
        if len(rest) + (first_end.start() if first_end else len(text)) > MAX_LINE:
            raise StreamevalError(
                f"a line is over {MAX_LINE >> 20} MiB long: give one row on each line"
            )
        if block and (end or not text):
            yield block
            block = ""
        if end:
            block, rest = rest + text[:end], ""
        rest += text[end:]
    if block or rest:
        yield block + rest + ("\n" if rest else "")


class Record(NamedTuple):
    """The cells on the lines from `start` up to `end`, or None if its quotes are broken."""

    start: int
    end: int
    cells: list[str] | None


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, this breaks only where `csv` does."""
    return StringIO(text, newline="").readlines()


def records(
    lines: Sequence[str],
    delimiter: str,
    *,
    last: bool = True,
    fits: Callable[[list[str], Sequence[str]], bool] = lambda cells, lines: True,
) -> Iterator[Record]:
    """Splits lines by Python's `csv`, so that a stray quote costs only its own line.

    Stops at a quote that later lines may yet close, unless these are the `last`.
    `fits` judges whether the cells that quotes have joined across some lines are one row.

    Two stray quotes that happen to make valid CSV can thus join the lines between them.
    """
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=delimiter != " ")
    start = end = 0
    spare = 10 * (len(lines) + _RECORD_LINES)  # lines that may be read twice, to stay linear

    def supply() -> Iterator[str]:
        nonlocal end
        while end < len(lines) and end - start < (_RECORD_LINES if spare > 0 else 1):
            end += 1
            yield lines[end - 1]

    while start < len(lines):
        with suppress(csv.Error):
            for cells in read(supply(), strict=True):
                if end - start > 1 and not (_are_short(cells) and fits(cells, lines[start:end])):
                    break
                yield Record(start, end, cells)
                start = end
        if start == len(lines):
            return
        taken = lines[start:end]
        if not last and end == len(lines) and sum(map(len, taken)) < MAX_LINE:
            with suppress(csv.Error):
                if _are_short(next(read([*taken, '"'], strict=True))):
                    return
        cells_alone = None
        with suppress(csv.Error):  # people type spaces between a closing quote and the delimiter
            tight = re.sub(rf'"[ ]+(?=[{re.escape(delimiter)}\r\n])', '"', taken[0])
            cells_alone = next(read([tight], strict=True))
        yield Record(start, start + 1, cells_alone)
        spare -= len(taken) - 1
        start = end = start + 1


def _are_short(cells: list[str]) -> bool:
    return all(len(lines_of(cell)) <= CELL_LINES for cell in cells if len(cell) > CELL_LINES)
