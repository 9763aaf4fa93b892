"""Tables as people save them. All that is guessed about a file is guessed in this package."""

from streameval.files.opening import TableFile, open_file, read_csv_body
from streameval.files.reading import Reading

__all__ = ["Reading", "TableFile", "open_file", "read_csv_body"]
