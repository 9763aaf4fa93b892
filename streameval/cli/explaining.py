"""The side of `explain` that works on files."""

from collections.abc import Sequence
from contextlib import closing
from datetime import tzinfo

from streameval.cli.evaluating import Files
from streameval.cli.flags import file_config, with_ids_if_joining
from streameval.cli.inputs import require_a_file
from streameval.cli.options import FileOptions, LabelOptions
from streameval.cli.peeking import first_rows, inner_names
from streameval.config import Config
from streameval.errors import StreamevalError, shown
from streameval.events.days import moment_of
from streameval.explanations.explain import Context
from streameval.explanations.explanation import Explained, Explanation, Side
from streameval.panes.axes import FIRST, LAST
from streameval.query.explain_files import Explaining, candidates, chosen


def explain_files(
    paths: Sequence[str],
    split: str | None,
    metric: Explained,
    model: str | None,
    features: list[str] | None,
    score: str | None,
    joining: LabelOptions,
    options: FileOptions,
    *,
    strict: bool,
    within: tuple[int, int] | None = None,
    class_name: str | None = None,
) -> tuple[Explanation, list[str], tzinfo]:
    """With a line about each file, and the time zone."""
    if len(paths) != 2 and not split:
        raise StreamevalError("give two files, BEFORE and AFTER, or one with --split DAY")
    config = with_ids_if_joining(file_config(options, score, features=features), options, joining)
    named, left_out = config.model(model or "default").features, dict[str, str]()
    if not named:
        config, left_out = _with_all_features(paths, config, options)
    explaining = Explaining(
        config, model, moment_of(split, config.timezone) if split else None, class_name
    )
    within = within or ((FIRST, LAST) if split else None)  # so that a row with no time is rejected
    notes = list[str]()
    files = Files(
        config,
        options,
        model,
        None,
        explaining.hear,
        strict=strict,
        only_joining=True,
        within=within,
    )
    with closing(files):
        for number, path in enumerate(paths):
            explaining.later = is_after = bool(number and not split)
            labelled = not (joining.labels or is_after) and bool(options.label)
            files.inputs.used.clear()
            files.read(path, [*(() if is_after else features or ())], labelled=labelled)
            absent = (name for name in config.feature_fields if name not in files.inputs.used)
            if is_after and (names := ", ".join(map(shown, absent))):
                notes.append(f"These count as missing, since {path} has no such column: {names}.")
        files.finish(joining)
    if not named:
        late = candidates(config, files.columns)
        known = {*config.feature_fields, *left_out}
        unread = (
            name
            for name in late
            if not any(field == name or field.startswith(f"{name}.") for field in known)
        )
        left_out |= dict.fromkeys(unread, "not in the first rows")
    if rejected := files.evaluation.rejected.total():
        notes.append(f"{rejected:,} rows were rejected, and play no part.")
    sides = (f"the rows before {split}", f"the rows from {split}") if split else paths
    context = Context(
        metric, (Side(sides[0]), Side(sides[1])), named, left_out=left_out, notes=notes
    )
    return explaining.explanation(context), files.inputs.described, config.timezone


def _with_all_features(
    paths: Sequence[str], config: Config, options: FileOptions
) -> tuple[Config, dict[str, str]]:
    """With the columns that are left out, and why."""
    for file in paths:
        require_a_file(file, options, "name its features with --feature")
    path, columns = (
        paths[0],
        [name for file in paths for name in first_rows(file, config, options)[0]],
    )
    config = config.with_settings(features=candidates(config, columns))
    _, table = first_rows(path, config, options)
    names = [inner for name in config.feature_fields for inner in inner_names(name, table)]
    if names != [*config.feature_fields]:
        config = config.with_settings(features=candidates(config, names))
        _, table = first_rows(path, config, options)
    kept, left_out = chosen(config, table)
    return config.with_settings(features=kept), left_out
