"""What uvicorn's HTTP protocol lacks: bounds on headers and stalls, and declining an upgrade.

This extends only the calls that an event loop and httptools' parser make of that protocol.
"""

import asyncio
import re
import socket
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streameval.server.requests import HAS_ARRIVED, STALL_SECONDS

_HEADER_BYTES = 64 << 10
_END_OF_HEADERS = b"\r\n\r\n"
_UPGRADE = re.compile(rb"(?i)\r\nupgrade:[^\r\n]*")


class Protocol(HttpToolsProtocol):
    _is_idle, _is_in_body = True, False
    _buffered = 0  # at most so many bytes of unfinished headers are with the parser
    _held = b""  # the start of a request, until its headers end
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(_Transport(transport))  # type: ignore[arg-type]
        self._close_after(STALL_SECONDS)
        # Only the kernel sees a slow reader's progress: its buffer hides megabytes of it from us.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000
            )

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_after(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._buffered += len(data)
        if data := self._with_whole_headers(data) if self._is_idle else data:
            super().data_received(data)
        if self._buffered > _HEADER_BYTES:
            self._refuse(f"the headers are over {_HEADER_BYTES} bytes")
        elif self._is_in_body:  # a route that reads a body keeps the time itself, and answers first
            self._close_after(2 * STALL_SECONDS)
        else:
            self._close_after(None if self._is_idle and not self._buffered else STALL_SECONDS)

    def on_message_begin(self) -> None:
        self._is_idle = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            self._refuse("this is not a proxy, and speaks only HTTP/1.1")
            raise ConnectionAbortedError  # which stops the parser
        self._is_in_body, self._buffered = True, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_idle, self._is_in_body, self._buffered = True, False, 0
        self.scope["extensions"] = {HAS_ARRIVED: {}}
        super().on_message_complete()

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
        self.transport.write(f"{head}connection: close\r\n\r\n{problem}\n".encode())
        self.transport.close()

    def _close_after(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self.transport.close) if seconds else None


class _Transport:
    """Sends the head of an answer in one packet with its body, and nothing once it is closing.

    uvicorn tells only the last of pipelined requests that the connection is lost, and the one
    under way would raise when it writes.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self.is_closing = transport.is_closing
        self._head = b""

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/"):
            self._head = data
            self._loop.call_soon(self._send)  # in case no body follows at once
        else:
            self._send(data)

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self, body: bytes = b"") -> None:
        head, self._head = self._head, b""
        if (head or body) and not self.is_closing():
            self._transport.writelines((head, body))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
