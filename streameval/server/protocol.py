"""What uvicorn's HTTP protocol lacks: bounds on headers and stalls, and declining an upgrade.

This stands in front of that protocol, and speaks to it only as an event loop would. A parser of its
own tells it where in a request the connection is.
"""

import asyncio
import re
import socket
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streameval.server.ingest import STALL_SECONDS

_HEADER_BYTES = 64 << 10
_END_OF_HEADERS = b"\r\n\r\n"
_UPGRADE = re.compile(rb"(?i)\r\nupgrade:[^\r\n]*")


class Protocol(asyncio.Protocol):
    def __init__(self, **arguments: Any) -> None:
        self._inner = inner = HttpToolsProtocol(**arguments)
        self.pause_writing, self.resume_writing = inner.pause_writing, inner.resume_writing  # type: ignore[method-assign]
        self._place = _Place()
        self._parser = httptools.HttpRequestParser(self._place)
        self._held = b""  # the start of a request, until its headers end
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._inner.connection_made(_Transport(transport))  # type: ignore[arg-type]
        self._close_after(STALL_SECONDS)
        # Only the kernel sees a slow reader's progress: its buffer hides megabytes of it from us.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000
            )

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_after(None)
        self._inner.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        place = self._place
        place.buffered += len(data)
        if data := self._with_whole_headers(data) if place.is_idle else data:
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserUpgrade:
                return self._refuse("this is not a proxy, and speaks only HTTP/1.1")
            except httptools.HttpParserError:
                pass  # uvicorn finds the same, and answers
        if place.buffered > _HEADER_BYTES:
            return self._refuse(f"the headers are over {_HEADER_BYTES} bytes")
        if data:
            self._inner.data_received(data)
        # A route that reads a body keeps the time itself, and answers first.
        is_done = place.is_idle and not place.buffered
        seconds = 2 * STALL_SECONDS if place.is_in_body else STALL_SECONDS
        return self._close_after(None if is_done else seconds)

    def _with_whole_headers(self, data: bytes) -> bytes:
        """Java's client offers HTTP/2 unasked, and the parser would drop that request's body."""
        data, searched = self._held + data, max(len(self._held) - 3, 0)
        if (end := data.find(_END_OF_HEADERS, searched)) < 0 and data[:1].isalpha():
            self._held = data
            return b""
        self._held = b""
        if not _UPGRADE.search(data, 0, max(end, 0)):
            return data
        return _UPGRADE.sub(b"", data[:end]) + data[end:]

    def _refuse(self, problem: str) -> None:
        head = f"HTTP/1.1 400 Bad Request\r\ncontent-length: {len(problem) + 1}\r\n"
        self._transport.write(f"{head}connection: close\r\n\r\n{problem}\n".encode())
        self._transport.close()

    def _close_after(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(seconds, self._transport.close) if seconds else None


class _Place:
    """Hears from the parser, which holds at most `buffered` bytes of unfinished headers."""

    is_idle, is_in_body, buffered = True, False, 0

    def on_message_begin(self) -> None:
        self.is_idle = False

    def on_headers_complete(self) -> None:
        self.is_in_body, self.buffered = True, 0

    def on_body(self, _: bytes) -> None:
        self.buffered = 0

    def on_message_complete(self) -> None:
        self.is_idle, self.is_in_body, self.buffered = True, False, 0


class _Transport:
    """uvicorn tells only the last of pipelined requests that the connection is lost, and the one
    under way would raise when it writes."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
