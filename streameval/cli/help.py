"""Commands that drop no flag, and whose --help puts each under the job that it does."""

import os
import signal
from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from streameval.errors import StreamevalError

_UNGROUPED = "Options"
# These come with a group of flags, and the command says why it cannot take them.
_UNLISTED = {"compare": ("classes", "multilabel"), "init": ("config", "format")}
_INSTEAD_OF_TWICE = {
    "score": "list a column for each class in one, like --score p_bad,p_fair,p_good, or judge "
    "several models with `streameval compare`",
    "classes": "list them in one, like --classes bad,fair,good",
    "threshold": "give it once, or by class like --threshold news=0.3,sport=0.6",
}


class Command(TyperCommand):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        unlisted = _UNLISTED.get(self.name or "", ())
        for option in self.params:
            if isinstance(option, TyperOption) and option.name in unlisted:
                option.hidden = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for a flag that takes one, where Typer would keep the last."""
        given: list[Any] = self.make_parser(ctx).parse_args([*args])[2]
        for option in given:
            takes_one = option.param_type_name == "option" and not (
                option.multiple or option.is_flag
            )
            if takes_one and given.count(option) > 1 and not ctx.resilient_parsing:
                mend = _INSTEAD_OF_TWICE.get(option.name, "give it once")
                raise StreamevalError(f"{option.opts[0]} is given more than once: {mend}")
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, [])


class Group(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer would exit with 1 when a pipe closes early, and that status means an alert."""
        try:
            try:
                return super().invoke(ctx)
            finally:
                print(end="", flush=True)
        except BrokenPipeError:
            os._exit(128 + signal.SIGPIPE)  # a normal exit would try to write the rest again

    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [
            (_job(command), name, _gist(command.help)) for name, command in self.commands.items()
        ]
        _write(self, ctx, formatter, commands)


def _write(command: Any, ctx: Any, formatter: Any, commands: list[tuple[str, str, str]]) -> None:
    """The help page. Each of the `commands` is its section, its name and its meaning."""
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    usage = ["COMMAND"] if commands else [argument.metavar for argument in arguments]
    formatter.write_usage(ctx.command_path, " ".join([*usage, "[OPTIONS]"]))
    formatter.write_paragraph()
    formatter.write_text(command.help)
    sections = defaultdict(list)
    for job, name, meaning in commands:
        sections[job].append((name, meaning))
    for argument in arguments:
        sections["Arguments"].append((argument.metavar, argument.help or ""))
    for option in command.get_params(ctx):
        if option not in arguments and not option.hidden:
            sections[_job(option)].append((_spelling(option), _meaning(option)))
    for title, terms in sections.items():
        with formatter.section(title):
            formatter.write_dl(terms)


def _job(entry: Any) -> str:
    job = getattr(entry, "rich_help_panel", None)
    return job if isinstance(job, str) else _UNGROUPED


def _gist(text: str | None) -> str:
    return (text or "").partition(". ")[0].removesuffix(".") + "."


def _spelling(option: Any) -> str:
    flags = ", ".join(sorted(option.opts, key=len))
    return f"{flags} {option.metavar}" if option.metavar else flags


def _meaning(option: Any) -> str:
    default = option.show_default if isinstance(option.show_default, str) else option.default
    if option.required:
        return f"{option.help} Required."
    if isinstance(default, str):
        return f"{option.help} Default: {default}"
    return str(option.help)
