"""Opens a file and tells its format from its content."""

import io
import os
import stat
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile

from streameval.errors import StreamevalError
from streameval.events.files import streams
from streameval.events.files.delimited import read_delimited
from streameval.events.files.parquet import read_parquet
from streameval.events.files.reading import Findings, Reading
from streameval.events.files.records import is_json, read_records
from streameval.events.files.workbook import read_workbook
from streameval.events.table import Table

_SEEKING = {b"PAR1": read_parquet, b"PK\3\4": read_workbook}


class TableFile:
    """A file's Tables, to be read once. `used` and `notes` are complete when they run out."""

    def __init__(self, name: str, findings: Findings, tables: Iterator[Table]) -> None:
        self.name, self.used, self.notes = name, findings.used, findings.notes
        self._findings = findings
        # The first block is read now, so that a wrong header is refused on opening.
        self._tables = chain(list(islice(tables, 1)), tables)

    @property
    def size(self) -> int | None:
        """In the unit of `position`; None for a pipe."""
        return self._findings.size

    @property
    def position(self) -> int:
        return self._findings.position

    def __iter__(self) -> Iterator[Table]:
        return filter(_has_rows, self._tables)


@contextmanager
def open_file(path: Path | str, reading: Reading) -> Iterator[TableFile]:
    """The path "-" is standard input. Every error starts with the file's name."""
    source = None if str(path) == "-" else Path(path)
    name = "standard input" if source is None else str(path)
    name, findings = name if name.isprintable() else repr(name), Findings()
    with closing(_read_file(source, name, reading, findings)) as tables:
        yield TableFile(name, findings, tables)


def read_csv_body(body: bytes, reading: Reading) -> Iterator[Table]:
    pieces = (body[start : start + streams.BLOCK] for start in range(0, len(body), streams.BLOCK))
    blocks = streams.whole_lines(streams.decoded(pieces, reading.encoding))
    return filter(_has_rows, read_delimited(blocks, reading, Findings()))


def _has_rows(table: Table) -> bool:
    return bool(len(table.lines) or table.malformed)


def _read_file(
    path: Path | None, name: str, reading: Reading, findings: Findings
) -> Generator[Table, None, None]:
    try:
        with io.FileIO(path or sys.stdin.fileno(), closefd=path is not None) as file:
            status = os.fstat(file.fileno())
            findings.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            on_disk = path.absolute() if path and findings.size else None
            tables = _read(streams.chunks(file, findings), on_disk, reading, findings)
            # A thread that waits on a pipe could not be stopped.
            yield from _ahead(tables) if findings.size else tables
    except OSError as error:
        problem = (error.strerror or "it cannot be read").lower()
        raise StreamevalError(f"{name}: {problem}: give a file that can be read") from None
    except StreamevalError as error:
        raise StreamevalError(f"{name}: {error}") from None


def _ahead(tables: Iterator[Table]) -> Iterator[Table]:
    """Reads the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, tables, None)
        while table := coming.result():
            coming = pool.submit(next, tables, None)
            yield table


def _read(
    pieces: Iterator[bytes], path: Path | None, reading: Reading, findings: Findings
) -> Iterator[Table]:
    magic, pieces = _magic(pieces)
    if magic.startswith(b"\x1f\x8b"):
        (magic, pieces), path = _magic(streams.gunzipped(pieces)), None
    if (reader := _SEEKING.get(magic)) and path:
        yield from reader(path, reading, findings)
    elif reader:
        with NamedTemporaryFile(prefix="streameval-") as copy:
            copy.writelines(pieces)
            copy.flush()
            yield from reader(Path(copy.name), reading, findings)
    else:
        texts = streams.decoded(pieces, reading.encoding)
        head, texts = streams.peek(texts, "", lambda text: len(text.strip()) > 1)
        if not head.strip():
            raise StreamevalError("it is empty: give a header and a row for each event")
        if is_json(head):
            yield from read_records(head, texts, reading, findings)
        else:
            yield from read_delimited(streams.whole_lines(texts), reading, findings)


def _magic(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head, pieces = streams.peek(pieces, b"", lambda start: len(start) >= 4)
    return head[:4], pieces
