"""Opens a file and tells its format from its content. A query may stand in place of a file."""

import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from lzma import LZMAError
from pathlib import Path
from tempfile import NamedTemporaryFile
from zipfile import BadZipFile, ZipFile

from streameval.errors import StreamevalError, shown
from streameval.events.table import Table
from streameval.readers import parquet, streams
from streameval.readers.conventions import Conventions
from streameval.readers.delimited import read_delimited
from streameval.readers.json_files import (
    is_json,
    read_objects,
    read_sagemaker,
    record_columns,
    with_dates,
)
from streameval.readers.options import Findings, ReadOptions
from streameval.readers.workbook import read_workbook

_ZIP, _SQLITE = b"PK\3\4", b"SQLi"
_MAX_ZIPS = 2  # a workbook in an archive
_BAD_ZIP = (BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, UnicodeError)


class TableFile(Findings):
    """A file's Tables, to be read once. `used` and `columns` are complete when they run out."""

    name: str
    tables: Iterator[Table]

    def __iter__(self) -> Iterator[Table]:
        return filter(_has_content, self.tables)


@contextmanager
def open_file(path: Path | str, reading: ReadOptions) -> Iterator[TableFile]:
    """Opens a file, a query, or "-" for standard input. Every error starts with its name."""
    file, text = TableFile(), str(path)
    if text == "-":
        file.name, tables = "standard input", _read_file(None, reading, file)
    elif not (reading.sql and is_query(text)):
        file.name = text if text.isprintable() else repr(text)
        tables = _read_path(Path(path), reading, file)
    elif re.match(r"[\w+]+://", text):
        raise StreamevalError("give the database's address to --sql, and the query as the file")
    else:
        file.name = shown(" ".join(text.split()), 50)
        tables = _read_query(reading.sql, text, reading, file)
    with closing(_named(file.name, tables)) as tables:
        # The first block is read now, so that a wrong header is refused on opening.
        file.tables = chain(list(islice(tables, 1)), tables)
        yield file


def read_csv_body(body: bytes, reading: ReadOptions) -> Iterator[Table]:
    pieces = (body[start : start + streams.BLOCK] for start in range(0, len(body), streams.BLOCK))
    blocks = streams.whole_lines(streams.decoded(pieces, reading))
    return filter(_has_content, read_delimited(blocks, reading, Findings()))


def _has_content(table: Table) -> bool:
    return bool(table.rows or table.notes)


def is_query(text: str) -> bool:
    """Beside --sql, a file that exists is still a file."""
    return text != "-" and not os.path.exists(text)  # noqa: PTH110 - it allows any length


def _named(name: str, tables: Iterator[Table]) -> Generator[Table, None, None]:
    try:
        yield from tables
    except OSError as error:
        problem = (error.strerror or "it cannot be read").lower()
        raise StreamevalError(f"{name}: {problem}: give a file that can be read") from None
    except StreamevalError as error:
        raise StreamevalError(f"{name}: {error}") from None


def _read_path(path: Path, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    if not path.is_dir():
        yield from _read_file(path, reading, findings)
    elif not reading.format:
        yield from _prefetched(parquet.read_parquet(path.absolute(), reading, findings))
    elif parts := sorted(file for file in path.rglob("*.json*") if file.is_file()):
        for part in parts:
            yield from _read_file(part, reading, Findings(findings.used, findings.columns))
    else:
        raise StreamevalError("the folder holds no .jsonl file")


def _read_file(path: Path | None, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    with io.FileIO(path or sys.stdin.fileno(), closefd=path is not None) as file:
        status = os.fstat(file.fileno())
        findings.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        on_disk = path.absolute() if path and findings.size else None
        tables = _read(streams.chunks(file, findings), on_disk, reading, findings)
        # A thread that waits on a pipe could not be stopped.
        yield from _prefetched(tables) if findings.size else tables


def _prefetched(tables: Iterator[Table]) -> Iterator[Table]:
    """Reads the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, tables, None)
        while table := coming.result():
            coming = pool.submit(next, tables, None)
            yield table


def _read(
    pieces: Iterator[bytes],
    path: Path | None,
    reading: ReadOptions,
    findings: Findings,
    zips: int = 0,
) -> Iterator[Table]:
    magic, pieces = _magic(pieces)
    if magic.startswith(b"\x1f\x8b"):
        (magic, pieces), path = _magic(streams.gunzipped(pieces)), None
    if magic in (parquet.MAGIC, _ZIP):
        reader = partial(_read_zip, zips=zips + 1) if magic == _ZIP else parquet.read_parquet
        with _on_disk(pieces, path) as seekable:
            yield from reader(seekable, reading, findings)
        return
    if magic == _SQLITE:
        header, pieces = streams.peek(pieces, b"", lambda start: len(start) >= 16)
        if header.startswith(b"SQLite format 3\0"):
            raise StreamevalError(
                "this is a SQLite database: give a query in its place, and --sql sqlite:///FILE"
            )
    texts = streams.decoded(pieces, reading)
    head, texts = streams.peek(texts, "", lambda text: len(text.strip()) > 1)
    if reading.format:
        yield from read_sagemaker(texts, reading, findings)
    elif not head.strip():
        raise StreamevalError("it is empty: give a header and a row for each event")
    elif is_json(head):
        yield from read_objects(head, texts, reading, findings)
    else:
        yield from read_delimited(streams.whole_lines(texts), reading, findings)


@contextmanager
def _on_disk(pieces: Iterator[bytes], path: Path | None) -> Iterator[Path]:
    if path:
        yield path
        return
    with NamedTemporaryFile(prefix="streameval-") as copy:
        copy.writelines(pieces)
        copy.flush()
        yield Path(copy.name)


def _read_zip(path: Path, reading: ReadOptions, findings: Findings, zips: int) -> Iterator[Table]:
    """An archive of one file is that file, and any other is a workbook."""
    try:
        with ZipFile(path) as archive:
            files = [member for member in archive.infolist() if not member.is_dir()]
            files = [member for member in files if not Path(member.filename).name.startswith(".")]
            if len(files) != 1 or zips >= _MAX_ZIPS:
                yield from read_workbook(archive, reading, findings)
                return
            findings.size = None
            with archive.open(files[0]) as file:
                pieces = iter(partial(file.read, streams.BLOCK), b"")
                yield from _read(pieces, None, reading, findings, zips)
    except _BAD_ZIP:
        raise StreamevalError(
            "this is a locked or damaged workbook or zip archive: unpack it, or save it again"
        ) from None


def _magic(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head, pieces = streams.peek(pieces, b"", lambda start: len(start) >= 4)
    return head[:4], pieces


def _read_query(url: str, query: str, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    from streameval.readers.database import Database  # needs SQLAlchemy

    conventions, line = Conventions(reading), 1
    for page in Database(url, "--sql").pages(query):
        table = page.table(reading.paths, line)
        record_columns(table, reading, findings)
        # A path into a column of JSON may be missing from a whole page.
        reading.require(
            [*findings.used, *(name for name in reading.required if "." in name)], page.names
        )
        line += table.rows
        yield with_dates(table, reading.fields, conventions)
