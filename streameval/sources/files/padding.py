"""Where the text ends in a file that was preallocated with NULs."""

import os

_BLOCK = 1 << 16
_NULS = bytes(_BLOCK)


def start(fd: int, floor: int, size: int) -> int:
    """Where the NULs that end a file begin, searching back as far as `floor`."""
    if (last := os.pread(fd, 2, max(0, size - 2))) == b"\0\n":
        size -= 1  # some writers set the size by writing its last byte
    elif not last.endswith(b"\0"):
        return size
    while size > floor:
        begin = max(floor, size - _BLOCK)
        if (data := os.pread(fd, size - begin, begin)) != _NULS and (text := data.rstrip(b"\0")):
            return begin + len(text)
        size = begin
    return size


def filled_from(fd: int, offset: int, size: int) -> int:
    """Where the first NUL from `offset` on is, which is quicker to find than `start`."""
    while offset < size and (data := os.pread(fd, min(_BLOCK, size - offset), offset)):
        if (nul := data.find(b"\0")) >= 0:
            return offset + nul
        offset += len(data)
    return offset
