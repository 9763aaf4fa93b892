"""A query in place of a file."""

from collections.abc import Iterator

from streameval.events.table import Table
from streameval.readers.conventions import Conventions
from streameval.readers.database import Database
from streameval.readers.json_files import note_columns, with_dates
from streameval.readers.reading import Findings, ReadOptions


def read_query(url: str, query: str, reading: ReadOptions, findings: Findings) -> Iterator[Table]:
    conventions, line = Conventions(reading), 1
    for page in Database(url, "--sql").pages(query):
        table = page.table(reading.paths, line)
        note_columns(table, reading, findings)
        # A path into a column of JSON may be missing from a whole page.
        reading.require(
            [*findings.used, *(name for name in reading.required if "." in name)], page.names
        )
        line += table.rows
        yield with_dates(table, reading.fields.timestamp, conventions)
