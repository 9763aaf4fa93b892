"""A message as the title and body that one service takes, within that service's limits."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from streameval.notify.messages import Message

_LINE_LENGTHS = (2000, 500, 400, 300, 250, 200, 160, 120)
_TITLE_LENGTHS = (250, 120, 80, 60, 45, 30, 15)
_CUT = "..."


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
