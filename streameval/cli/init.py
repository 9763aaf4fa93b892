from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streameval.cli.options import FileOptions, LabelOptions, ScoreColumn, with_groups


@with_groups
def init(
    file: Annotated[str, Argument(metavar="FILE", help="Scores of your model, best with labels.")],
    output: Annotated[
        Path, Option(metavar="FILE", help="The file to write.", show_default="config.yaml")
    ] = Path("config.yaml"),
    score: ScoreColumn = None,
    *,
    joining: LabelOptions,
    options: FileOptions,
) -> None:
    """Write a commented starting configuration from a sample of your data."""
    from streameval.cli.starting import write_configuration

    write_configuration(file, output, score, joining, options)
