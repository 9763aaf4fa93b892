"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The configuration.", show_default="./config.yaml"),
]
Listen = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Where to listen.", show_default="127.0.0.1:8642")
]
StateDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where the state is kept.", show_default=".streameval")
]
Url = Annotated[
    str,
    Option(
        envvar="STREAMEVAL_URL",
        metavar="URL",
        help="The monitor, or else STREAMEVAL_URL. Its token is STREAMEVAL_TOKEN.",
    ),
]
FirstDay = Annotated[
    str | None, Option("--from", metavar="DAY", help="The first day of predictions.")
]
LastDay = Annotated[str | None, Option("--to", metavar="DAY", help="The day after the last.")]
AsOf = Annotated[
    str | None, Option(metavar="TIME", help="Use only what had arrived by this moment.")
]
OnlyModel = Annotated[str | None, Option(metavar="NAME", help="Only this model.")]
DefaultModel = Annotated[
    str | None, Option(metavar="NAME", help="The model of rows that name none.")
]
JsonNotTable = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Every = Annotated[
    str | None,
    Option(
        metavar="PERIOD",
        help="A result for each: 5000 (rows), 1h, day, week, month, quarter or year.",
        autocompletion=lambda: ["day", "week", "month", "quarter", "year"],
    ),
]
DEFAULT_URL = "http://127.0.0.1:8642"


def _option(section: str, text: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=section, **more)


_column = partial(_option, "Which column is which")
_meaning = partial(_option, "What the labels and scores mean")
_decided = partial(_option, "What the decisions mean")
_reading = partial(_option, "How the file is written")
_measuring = partial(_option, "Further metrics")
_goal = partial(_option, "Choosing a cut-off", metavar="N")
_writing = partial(_option, "Output")


Strict = Annotated[bool, Option("--strict", help="Stop at the first bad row.")]
SaveReference = Annotated[Path | None, _writing("Save these events as a reference.", "FILE")]
ScoreColumn = Annotated[
    str | None,
    _column("The column of scores. With classes, also p_ or '*_proba' or a,b,c.", "COLUMN"),
]
Features = Annotated[list[str] | None, _column("A feature's column; repeat for more.", "COLUMN")]
Json = Annotated[bool, _writing("Print JSON instead of tables.", None, "--json")]
Csv = Annotated[bool, _writing("Print the periods, or else the gains table.", None, "--csv")]
Html = Annotated[Path | None, _writing("Also write a report with charts.", "FILE")]


@dataclass
class LabelOptions:
    labels: Annotated[str | None, _column("Join the labels of this file by id.", "FILE")] = None
    labels_id: Annotated[
        str | None, _column("Its column of ids, if that is not --id.", "COLUMN")
    ] = None


@dataclass
class FileOptions:
    label: Annotated[str | None, _column("The column of labels.", "COLUMN")] = None
    id: Annotated[str | None, _column("The column of ids, or several: a,b.", "COLUMN")] = None
    timestamp: Annotated[str | None, _column("The column of prediction times.", "COLUMN")] = None
    weight: Annotated[str | None, _column("The column of sample weights.", "COLUMN")] = None
    amount: Annotated[str | None, _column("The column of money at stake.", "COLUMN")] = None
    decision: Annotated[str | None, _column("The column of what was decided.", "COLUMN")] = None
    version: Annotated[str | None, _column("The column of model versions.", "COLUMN")] = None
    label_time: Annotated[str | None, _column("When each label became known.", "COLUMN")] = None
    segment: Annotated[list[str] | None, _column("A column to split by.", "COLUMN")] = None
    positive: Annotated[list[str] | None, _meaning("A label that is positive.", "LABEL")] = None
    negative: Annotated[
        list[str] | None, _meaning("A label that is negative; '*' for every other.", "LABEL")
    ] = None
    indeterminate: Annotated[
        list[str] | None, _meaning("A label that makes its prediction unlabelled.", "LABEL")
    ] = None
    lower_is_positive: Annotated[
        bool, _meaning("Low scores mean positive, as in scorecards.", None, "--lower-is-positive")
    ] = False
    classes: Annotated[
        str | None, _meaning("The labels, in the scores' order: ok,spam,abuse or 0,1,2.", "NAMES")
    ] = None
    multilabel: Annotated[
        bool, _meaning("A row can have several of the classes, or none.", None, "--multilabel")
    ] = False
    threshold: Annotated[
        str | None, _meaning("The cut-off; 0.5 for probabilities. By class: news=0.3.", "SCORE")
    ] = None
    special_scores: Annotated[
        str | None, _meaning("Scores that are only codes, such as 9999,9998.", "CODES")
    ] = None
    outcome_window: Annotated[
        str | None, _meaning("How long until a label is final, such as 90d or 12mo.", "TIME")
    ] = None
    flagged: Annotated[list[str] | None, _decided("A decision that flags a case.", "VALUE")] = None
    blocked: Annotated[list[str] | None, _decided("One that leaves it no outcome.", "VALUE")] = None
    holdout: Annotated[
        list[str] | None, _decided("One that lets a case to block through at random.", "VALUE")
    ] = None
    holdout_rate: Annotated[float | None, _decided("The share let through so.", "SHARE")] = None
    encoding: Annotated[str, _reading("The file's text encoding.", "NAME")] = "utf-8"
    delimiter: Annotated[
        str | None, _reading("What separates cells, such as ; or tab.", "MARK")
    ] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,", "MARK")] = None
    time_format: Annotated[
        str | None, _reading("How times are written, such as %d/%m/%Y, or excel.", "FORMAT")
    ] = None
    format: Annotated[
        str | None,
        _reading(
            "sagemaker, for its data capture and ground truth.",
            "NAME",
            autocompletion=lambda: ["sagemaker"],
        ),
    ] = None
    sql: Annotated[
        str | None, _reading("A database, so that queries can stand for files.", "URL")
    ] = None
    config: Annotated[Path | None, Option(metavar="FILE", help="Take settings from this file.")] = (
        None
    )


@dataclass
class JoinOptions(FileOptions, LabelOptions):
    """Those of a command that can join a file of labels. --help lists the last base first."""


@dataclass
class FileFlags(JoinOptions):
    """All that a command was told of its files, with the flags that only some commands have."""

    score: str | None = None
    model: str | None = None
    features: list[str] | None = None
    strict: bool = False

    @property
    def columns(self) -> dict[str, str | tuple[str, ...]]:
        """The fields that the flags name, by their roles."""
        roles = (
            "score",
            "label",
            "timestamp",
            "weight",
            "amount",
            "decision",
            "version",
            "label_time",
        )
        named = {role: getattr(self, role) for role in roles} | {"id": id_columns(self.id)}
        return {role: names for role, names in named.items() if names}


def id_columns(given: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (given or "").split(","))))


@dataclass
class MetricOptions:
    points: Annotated[
        str | None,
        _measuring("Odds of 50 to 1 at 600 points, doubling every 20: 600,50,20.", "SCALE"),
    ] = None
    grades: Annotated[
        str | None, _measuring("The edges of rating grades, such as 0.01,0.02,0.05.", "EDGES")
    ] = None
    max_fpr: Annotated[
        float | None, _measuring("Give the recall within this false positive rate.", "SHARE")
    ] = None
    protected: Annotated[
        list[str] | None, _measuring("Screen how the groups of this field are treated.", "FIELD")
    ] = None
    group: Annotated[
        str | None, _measuring("Give the AUC within each of these, such as users.", "FIELD")
    ] = None


Beta = Annotated[float | None, _goal("How many times recall outweighs precision.")]


@dataclass
class GoalOptions:
    min_recall: Annotated[float | None, _goal("The least recall that a cut-off must give.")] = None
    min_precision: Annotated[float | None, _goal("The least precision that it must give.")] = None
    cost_fp: Annotated[float | None, _goal("The cost of a false positive.")] = None
    cost_fn: Annotated[float | None, _goal("The cost of a false negative.")] = None


@dataclass
class OutputOptions:
    json: Json = False
    curves: Annotated[
        bool, _writing("Put the curves and gains table in the JSON.", None, "--curves")
    ] = False
    html: Html = None

    @property
    def needs_curves(self) -> bool:
        return self.curves or bool(self.html) or not self.json


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options, whose fields Typer sees as separate options."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            members = inspect.signature(group).parameters
            groups[name] = group, list(members)
            parameters += members.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, (group, members) in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members})
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
