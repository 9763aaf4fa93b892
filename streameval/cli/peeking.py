"""A look at the start of a file, for the commands that choose its columns themselves."""

from collections.abc import Mapping

from streameval.cli.inputs import Inputs
from streameval.cli.options import FileOptions
from streameval.config import Config
from streameval.events.table import Table
from streameval.readers import open_file


def first_rows(path: str, config: Config, options: FileOptions) -> tuple[list[str], Table]:
    with open_file(path, Inputs(config, options).reading) as file:
        table = next((table for table in file if len(table.lines)), Table())
        return [*file.columns], table


def inner_names(name: str, table: Table) -> list[str]:
    """A JSON object stands for its keys."""
    cells = table.columns.get(name)
    objects = [
        cell for cell in ((cells and cells.texts()) or ())[:1000] if isinstance(cell, Mapping)
    ]
    return [*dict.fromkeys(f"{name}.{key}" for mapping in objects for key in mapping)] or [name]
