"""The pages of --help, on which commands and flags stand under the job that they do."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

_UNGROUPED = "Options"


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, [])


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [(_job(each), name, _gist(each.help)) for name, each in self.commands.items()]
        _write(self, ctx, formatter, commands)


def _write(command: Any, ctx: Any, formatter: Any, commands: list[tuple[str, str, str]]) -> None:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = (each for each in command.get_params(ctx) if each not in arguments)
    usage = [*(each.metavar for each in arguments), *["COMMAND"] * bool(commands), "[OPTIONS]"]
    formatter.write_usage(ctx.command_path, " ".join(usage))
    formatter.write_paragraph()
    formatter.write_text(command.help)
    _write_sections(
        formatter,
        [
            *commands,
            *(("Arguments", each.metavar, each.help or "") for each in arguments),
            *((_job(each), _spelling(each), _meaning(each)) for each in options),
        ],
    )


def _write_sections(formatter: Any, entries: Iterable[tuple[str, str, str]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for title, term, meaning in entries:
        sections.setdefault(title, []).append((term, meaning))
    for title, terms in sections.items():
        with formatter.section(title):
            formatter.write_dl(terms)


def _job(entry: Any) -> str:
    job = getattr(entry, "rich_help_panel", None)
    return job if isinstance(job, str) else _UNGROUPED


def _gist(text: str | None) -> str:
    return (text or "").partition(". ")[0].removesuffix(".") + "."


def _spelling(option: Any) -> str:
    return ", ".join(sorted(option.opts, key=len)) + f" {option.metavar}" * bool(option.metavar)


def _meaning(option: Any) -> str:
    default = option.show_default if isinstance(option.show_default, str) else option.default
    if option.required:
        return f"{option.help} Required."
    return str(option.help) + f" Default: {default}" * isinstance(default, str)
