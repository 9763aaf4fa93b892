"""Reference files: readable JSON with a format version."""

from pathlib import Path

import msgspec

from streameval.errors import StreamevalError
from streameval.stats.reference import Reference

FORMAT, VERSION = "streameval-reference", 1


class _Header(msgspec.Struct):
    format: str
    version: int


def reference_json(reference: Reference) -> bytes:
    document = {"format": FORMAT, "version": VERSION, **msgspec.to_builtins(reference)}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read_reference(path: Path) -> Reference:
    try:
        text = path.read_text("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format == FORMAT and header.version <= VERSION:
            return msgspec.json.decode(text, type=Reference)
    except OSError as error:
        raise StreamevalError(f"cannot read the reference {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StreamevalError(
            f"{path} is damaged or not a reference ({error}): make one with --save-reference"
        ) from None
    if header.format != FORMAT:
        raise StreamevalError(f"{path} is not a reference: make one with --save-reference")
    raise StreamevalError(
        f"the reference {path} has the newer format {header.version}: upgrade streameval to read it"
    )
