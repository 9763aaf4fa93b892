"""What is worked out on request from the kept events: exact results, and exports."""

from pathlib import Path
from typing import Literal

from streameval.errors import StreamevalError

Format = Literal["parquet", "csv"]


def format_of(path: Path) -> Format:
    formats: dict[str, Format] = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv"}
    if path.suffix.lower() not in formats:
        raise StreamevalError(f"{path} must end in .parquet or .csv, which says what to write")
    return formats[path.suffix.lower()]
