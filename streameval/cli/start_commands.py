"""The commands that come before a monitor: demo, init and check-config."""

import logging
import re
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streameval.cli.options import (
    ConfigFile,
    FileFlags,
    JoinOptions,
    Listen,
    ScoreColumn,
    with_groups,
)
from streameval.errors import StreamevalError, printable, shown

if TYPE_CHECKING:
    from streameval.config import AlertRule, Window
    from streameval.config.settings import FileSource, KafkaSource, SqlSource


def demo(
    listen: Listen = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Take the tokens of this configuration.")
    ] = None,
) -> None:
    """Watch a release, an incident with its cause, and vintages. Leaves nothing behind."""
    from msgspec.structs import replace

    from streameval.cli.output import say, show, start_logging
    from streameval.config import load, parse
    from streameval.demo import SETTINGS, Demo
    from streameval.monitor.engine import Engine
    from streameval.server.run import Service
    from streameval.storage.store import Store

    settings = parse(SETTINGS | ({"listen": listen} if listen else {}))
    if config:
        settings = replace(settings, tokens=load(config).tokens)
    service = Service(settings)
    start_logging()
    logging.getLogger("streameval.rules").setLevel(logging.ERROR)  # the story tells of its alerts
    say("A river model is scoring loan applications, and streameval is watching it.", "bold")
    say(f"  The page:    {service.url}/")
    say(f"  The gauges:  curl -s {service.url}/metrics | grep ^streameval_ks")
    say(f"  The table:   streameval report --url {service.url}")
    say("Ctrl-C stops it.")
    with closing(Engine(settings, Store("memory"), time.time)) as engine:
        service.run(engine, lambda: settings, [Demo(say, show)])


@with_groups
def init(
    file: Annotated[str, Argument(metavar="FILE", help="Scores of your model, best with labels.")],
    output: Annotated[
        Path, Option(metavar="FILE", help="The file to write.", show_default="config.yaml")
    ] = Path("config.yaml"),
    score: ScoreColumn = None,
    *,
    options: JoinOptions,
) -> None:
    """Write a commented starting configuration from a sample of your data."""
    from streameval.cli.first_config import write_configuration

    write_configuration(file, output, FileFlags(**vars(options), score=score))


def check_config(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="The same as --config.")] = None,
    option: ConfigFile = None,
) -> None:
    """Check a configuration, and say what it would watch."""
    from streameval import sources
    from streameval.config.load import DEFAULT_FILE, load
    from streameval.config.patterns import is_pattern
    from streameval.notify import notifier
    from streameval.server.tokens import Tokens

    if file and option and file != option:
        raise StreamevalError(f"both {file} and --config {option} are given: check one at a time")
    file = file or option or DEFAULT_FILE
    config = load(file)
    sources.build(config)
    notifier.check(config)
    Tokens(config)
    lines = [f"{file} is valid."]
    for name, model in [
        *(config.models | config.patterns).items(),
        ("any other model", config.defaults),
    ]:
        lines.append(f"{name}:")
        if model.status != "live":
            lines.append(f"  is {model.status}")
        if model.challenges:
            lines.append(f"  challenges {shown(model.challenges)}")
        if model.labels_from:
            lines.append(f"  gets the labels of {shown(model.labels_from)}")
        if model.outcome_window:
            final, kept = _spelt(model.outcome_window), _spelt(model.id_lifetime)
            lines.append(
                f"  a label is final after {final}, and joins its prediction for up to {kept}"
            )
        if model.classes:
            kind = "any of which an event may have" if model.multilabel else "one to an event"
            lines.append(f"  {len(model.classes)} classes, {kind}: {', '.join(model.classes)}")
        for title, window in model.windows.items():
            rules = "".join(f"; {_rule(rule)}" for rule in model.alerts if rule.window == title)
            lines.append(f"  {title}: {_window(window)}{rules}")
            if window.delay > model.id_lifetime:
                lines.append(
                    "    warning: its delay is over label_timeout "
                    f"({_spelt(model.id_lifetime)}), so slow labels are lost"
                )
        if any(rule.metric == "feature_psi" for rule in model.alerts) and model.reference:
            for feature in model.features:
                if feature not in model.reference.features:
                    lines.append(
                        f"  warning: the reference lacks {shown(feature)}, so it has no PSI"
                    )
        for feed in ("predictions", "labels"):
            if longest := getattr(model.expect, feed):
                lines.append(f"  critical if no {feed} come for {_spelt(longest)}")
    for index, source in enumerate(config.sources):
        lines.append(f"sources[{index}]: {_source(source)}")
    for index, receiver in enumerate(config.notify):
        whose = ", ".join(map(shown, receiver.models)) or "any model"
        for tag, values in receiver.tags.items():
            whose += f" whose {tag} is {' or '.join(map(shown, values))}"
        lines.append(f"notify[{index}]: {receiver.severity} or worse, of {whose}")
        for name in receiver.models:
            if not (config.key_of(name) or is_pattern(name)):
                lines.append(f"  warning: {shown(name)} is not under models, so check its spelling")
    for token in config.tokens:
        models = "every model" if "*" in token.models else ", ".join(map(shown, token.models))
        lines.append(f"the token {shown(token.name)}: can {', '.join(token.can)}, for {models}")
    if backup := config.backup:
        lines.append(f"backup: every {_spelt(backup.every)} to {backup.to}, keeping {backup.keep}")
    print("\n".join(map(printable, lines)))


def _spelt(duration: timedelta) -> str:
    from streameval.config.durations import duration_text

    return re.sub("m$", " min", duration_text(duration))  # 2m is often meant as months


def _source(source: "FileSource | KafkaSource | SqlSource") -> str:
    """Without addresses, which may hold passwords."""
    from streameval.config.settings import FileSource, KafkaSource

    if isinstance(source, FileSource):
        what = f"the files {source.path}"
    elif isinstance(source, KafkaSource):
        what = f"the topics {', '.join(source.topics)}"
    else:
        what = f"a query every {_spelt(source.every)}, in the order of {shown(source.cursor)}"
    return what + (f", for {shown(source.model)}" if source.model else "")


def _window(window: "Window") -> str:
    if not window.span:
        return f"the last {window.last:,} labelled events" if window.last else "every prediction"
    if not window.delay:
        return f"predictions of the last {_spelt(window.span)}"
    return f"predictions made {_spelt(window.span + window.delay)} to {_spelt(window.delay)} ago"


def _rule(rule: "AlertRule") -> str:
    limits = (
        rule.min is not None and f"below {rule.min:g}",
        rule.max_drop and f"{100 * rule.max_drop:g}% below its reference",
        rule.max is not None and f"above {rule.max:g}",
        rule.max_rise and f"{100 * rule.max_rise:g}% above its reference",
    )
    where = f" for {_spelt(rule.lasting)}" if rule.lasting else ""
    where += ", also in each segment" if rule.segments else ""
    where += ", also for each class" if rule.classes else ""
    return f"alert if {rule.metric} is {' or '.join(limit for limit in limits if limit)}{where}"
