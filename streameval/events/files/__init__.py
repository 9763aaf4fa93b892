"""Tabular files as people save them, read into Tables."""

from streameval.events.files.formats import TableFile, open_file, read_csv_body
from streameval.events.files.reading import Reading

__all__ = ["Reading", "TableFile", "open_file", "read_csv_body"]
