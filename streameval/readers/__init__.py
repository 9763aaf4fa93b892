"""Tables as people save them. All that is guessed about a file is guessed in this package."""

from streameval.readers.opening import TableFile, is_query, open_file, read_csv_body
from streameval.readers.options import ReadOptions

__all__ = ["ReadOptions", "TableFile", "is_query", "open_file", "read_csv_body"]
