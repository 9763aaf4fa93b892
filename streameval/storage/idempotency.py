"""What each idempotency key was answered. Only a key's hash is kept, since it is often an id."""

from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter

from xxhash import xxh3_128_hexdigest

from streameval.errors import Damaged, KeyConflict
from streameval.events.days import DAY
from streameval.results import Receipt
from streameval.storage.blobs import decoded_note, encoded_note
from streameval.storage.store import Store

_SWEEP = 5000  # rows that one step of expiry may delete, which keeps commits waiting briefly


def hashed(key: str) -> str:
    return xxh3_128_hexdigest(key.encode(), seed=1)  # which is not the hash of that id


def find(store: Store, key: str, digest: str, now: int) -> Receipt | KeyConflict | None:
    """What to answer a body with this digest, if its key has come before."""
    sql = "SELECT CAST(answer AS BLOB) FROM answers WHERE key = ? AND time > ?"
    if not (rows := store.run(sql, hashed(key), now - DAY)):
        return None
    try:
        first_digest, receipt = decoded_note(rows[0][0], tuple[str, Receipt])
    except Damaged:
        return KeyConflict("this Idempotency-Key came before, and its stored receipt is damaged")
    if digest != first_digest:
        return KeyConflict("this Idempotency-Key came before with another body: use a new key")
    return receipt


def put(store: Store, key: str, digest: str, receipt: Receipt, now: int) -> None:
    store.replace("answers", (hashed(key), now, encoded_note((digest, receipt))))


def reword(store: Store, edit: Callable[[Receipt], Receipt]) -> None:
    """Edit the receipts that have any message, a few at a time."""
    sql = """SELECT key, CAST(answer AS BLOB), instr(CAST(answer AS BLOB), ?) FROM answers
        WHERE key > ? ORDER BY key LIMIT ?"""
    last = ""
    while True:
        with store.transaction():
            if not (rows := store.run(sql, b'"message"', last, _SWEEP)):
                return
            for key, answer, _ in filter(itemgetter(2), rows):
                edited = b""  # which stays as damaged as it was
                with suppress(Damaged):
                    digest, receipt = decoded_note(answer, tuple[str, Receipt])
                    edited = encoded_note((digest, edit(receipt)))
                if edited != answer:
                    store.run("UPDATE answers SET answer = ? WHERE key = ?", edited, key)
        last = rows[-1][0]


def expire(store: Store, now: int) -> bool:
    """One short step. Says whether more may be left."""
    oldest = "SELECT rowid FROM answers WHERE time <= ? LIMIT ?"
    ((count,),) = store.run(f"SELECT count(*) FROM ({oldest})", now - DAY, _SWEEP)
    if count:
        with store.transaction():
            store.run(f"DELETE FROM answers WHERE rowid IN ({oldest})", now - DAY, _SWEEP)
    return bool(count == _SWEEP)
