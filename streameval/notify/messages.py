"""Changes of level as a message that can be read on a phone, cut to fit each service's limits."""

import socket
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from streameval.config import Config
from streameval.errors import printable
from streameval.explanations.explanation import Explanation
from streameval.render import formats, words
from streameval.results import LEVELS, Change
from streameval.rules import incidents

Kind = Literal["info", "success", "warning", "failure"]

_KINDS: tuple[Kind, ...] = ("success", "warning", "failure")
_LINES, _LENGTH, _MODELS = 6, 2000, 30
# Chats find mentions, links and emphasis even in plain text, so these become their wide forms.
_WIDE = str.maketrans({mark: chr(ord(mark) + 0xFEE0) for mark in "@<>*`~[]|\\"})

_LINE_LENGTHS = (2000, 500, 400, 300, 250, 200, 160, 120)
_TITLE_LENGTHS = (250, 120, 80, 60, 45, 30, 15)
_CUT = "..."


class Message(NamedTuple):
    """What a receiver is told. `links` are pairs of a label and an address, the best first.

    A pager keeps one incident for the messages of a `topic`, until one is a `success`. A notice has
    no end to wait for, so its incident is resolved at once.
    """

    title: str
    lines: list[str]
    links: list[tuple[str, str]]
    kind: Kind
    topic: str
    is_notice: bool = False


def of_changes(
    changes: Sequence[Change],
    level: int,
    config: Config,
    topic: str,
    why: Explanation | None = None,
    *,
    repeated: bool = False,
) -> Message:
    """The message on some changes of one incident, oldest first.

    `level` is the worst that stands afterwards, and `why` explains the gravest of them.
    """
    changes, alike = _without_echoes(changes)
    last = sorted(
        {change.subject: change for change in changes}.values(),
        key=lambda change: -LEVELS.index(change.severity),
    )
    first, is_backlog, models = last[0], len(last) < len(changes), incidents.models_of(last)
    leading = [change for change in last if _state(change) == _state(first)]
    monitor = f"The monitor at {_monitor(config)}"
    state = f"still {first.severity}" if repeated else _state(first)
    faults = incidents.faults(leading)
    faults = f": {faults}" if first.severity or first.verdict else f" (was: {faults})"
    title = f"{state.upper()}: {incidents.whose(last) or monitor}{faults}"
    latest = formats.moment(max(change.time for change in changes), config.timezone)
    lines = [
        f"{formats.listed(models, _MODELS) or monitor}, {latest}",
        *_in_brief(last, config, why),
    ]
    listed = changes if is_backlog else last
    for count, change in enumerate(listed):
        when = f" at {formats.moment(change.time, config.timezone)}" if is_backlog else ""
        whose = f" for {change.model}" if len(models) > 1 else ""
        line = f"{_state(change).capitalize()}{whose}{when}: {change.message}"
        if count and (count >= _LINES or sum(map(len, lines)) + len(line) > _LENGTH):
            lines.append(f"There are {len(listed) - count:,} more changes.")
            break
        lines.append(line)
    if alike:
        named = [*dict.fromkeys(str(change.segment) for change in alike)]
        lines.append(f"The same holds for {formats.listed(named, _LINES)}.")
    if level and not (first.severity or first.verdict):
        lines.append("Other alerts of this incident still stand.")
    base = _base_url(config)
    see = f"{base}/alerts?incident={first.incident}" if len(models) > 1 else _page_url(base, first)
    lines, addresses = [*map(_inert, lines)], [("See", see)]
    if first.severity and not _eased(first):
        addresses.append(("What to do", f"{base}/runbook#{first.runbook_entry}"))
    if all(change.verdict for change in last):  # it neither opens nor ends the model's incident
        kind: Kind = "warning" if first.verdict == "worse" else "info"
        topic = topic_by_address(config, f"{first.model} verdict")
        return Message(_inert(title), lines, addresses, kind, topic, is_notice=True)
    return Message(_inert(title), lines, addresses, _KINDS[level], topic)


def _in_brief(changes: Sequence[Change], config: Config, why: Explanation | None) -> Iterator[str]:
    """The cause comes before the figures, since a long message is cut from its end."""
    cause, is_of_one = incidents.cause_of(changes), len(incidents.models_of(changes)) < 2
    if why and (is_of_one or not cause) and (gist := words.gist(why)):
        yield f"Why: {gist[: _LENGTH // 2]}"
    elif cause and cause.kind != "unexplained":
        yield f"{'Why' if changes[0].severity else 'The cause was'}: {cause.message}"
    if shared := [*incidents.shared(changes, config)]:
        yield words.in_common(shared)


def trial(config: Config) -> Message:
    line = f"This is a test. Alerts of the monitor at {_monitor(config)} will come here."
    topic = topic_by_address(config, "test")
    return Message("TEST: streameval", [line], [], "info", topic, is_notice=True)


def topic_by_address(config: Config, name: object) -> str:
    """A topic that lasts only as long as the monitor's address. Release 0.2.0 had no other."""
    return f"{_monitor(config)} {name}"


def _without_echoes(changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """Apart from the others, the changes of segments that only follow their whole model."""

    def kind(change: Change) -> tuple[object, ...]:
        return change.model, change.window, change.check, change.side, change.severity

    whole = {kind(change) for change in changes if not change.about}
    return (
        [change for change in changes if not (change.segment and kind(change) in whole)],
        [change for change in changes if change.segment and kind(change) in whole],
    )


def _monitor(config: Config) -> str:
    address = f"{socket.gethostname()}:{config.address[1]}"
    return config.external_url.partition("://")[2].rstrip("/") if config.external_url else address


def _eased(change: Change) -> bool:
    return (change.previous, change.severity) == ("critical", "warning")


def _state(change: Change) -> str:
    return "down to a warning" if _eased(change) else words.change(change)


def _inert(text: str) -> str:
    """`=?` would begin an encoded word in a mail's subject."""
    return printable(text).translate(_WIDE).replace("://", ": //").replace("=?", "= ?")


class Text(NamedTuple):
    title: str
    body: str
    format: str  # the service's own: text, markdown or html


def fitted(message: Message, service: Any) -> Text:
    """The fullest form of the message that an Apprise service has room for."""
    for shorter in _shorter_and_shorter(message):
        text = _written(shorter, service)
        if _fits(text, service):
            break
    return text


def _shorter_and_shorter(message: Message) -> Iterator[Message]:
    """Lines are cut and then left out, and then the title is cut. A link is never cut, and is left
    out only if there is no room for it even so."""
    title, lines = message.title, message.lines
    for link_count in range(len(message.links), -1, -1):
        shorter = message._replace(links=message.links[:link_count])
        for line_count in range(len(lines), 0, -1):
            for length in _LINE_LENGTHS:
                kept = [_cut(line, length) for line in lines[:line_count]]
                yield shorter._replace(lines=kept if line_count == len(lines) else [*kept, _CUT])
        for length in _TITLE_LENGTHS:
            yield shorter._replace(title=_cut(title, length), lines=[_CUT])


def _cut(text: str, length: int) -> str:
    """At most this many bytes of UTF-8."""
    if _size(text) <= length:
        return text
    return text.encode()[: length - len(_CUT)].decode(errors="ignore") + _CUT


def _written(message: Message, service: Any) -> Text:
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    form = service.resolve_format(NotifyFormat.TEXT)

    def escaped(text: str) -> str:
        return str(convert_between(NotifyFormat.TEXT, form, text))  # type: ignore[no-untyped-call]

    if form == NotifyFormat.MARKDOWN:  # it joins lines unless a blank one parts them
        links = [f"[{label}]({url})" for label, url in message.links]
        body = "\n\n".join([*map(escaped, message.lines), *links])
    else:
        links = [f"{label}: {url}" for label, url in message.links]
        separator = " " if service.body_max_line_count else "\n"
        body = escaped(separator.join([*message.lines, *links]))
    if service.title_maxlen > 0:
        return Text(_cut(message.title, service.title_maxlen), body, form)
    return Text(escaped(message.title), body, form)  # Apprise puts it at the top of the body


def _fits(text: Text, service: Any) -> bool:
    """Sizes are in bytes, since some services count those."""
    if service.overflow_mode == "split":  # the address asks for several messages instead
        return True
    whole = text.body
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        if text.format == "html":
            whole = f"<b>{text.title}</b><br />\r\n{whole}"
        else:
            whole = f"# {text.title}\r\n{whole}"
    size = max(_size(whole), _size(service.dialect_convert(whole, text.format)))
    return bool(size <= service.body_maxlen)


def _size(text: str) -> int:
    return len(text.encode())


def _base_url(config: Config) -> str:
    if config.external_url:
        return config.external_url.rstrip("/")
    host, _, port = config.listen.rpartition(":")
    host = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
    return f"{'https' if config.tls else 'http'}://{host}:{port}"


def _page_url(base: str, change: Change) -> str:
    if not change.model:
        return f"{base}/"
    if change.check == "rejections":
        return f"{base}/rejections{formats.link(model=change.model)}"
    field, value = (change.segment.field, change.segment.value) if change.segment else (None, None)
    place = {"model": change.model, "window": change.window, "class": change.class_name}
    return f"{base}/{formats.link(**place, segment=field, value=value)}"
