"""What each idempotency key was answered."""

from streameval.errors import Damaged, KeyConflict
from streameval.events.days import DAY
from streameval.results import Receipt
from streameval.storage.blobs import decoded_note, encoded_note
from streameval.storage.store import Store

_SWEEP = 5000  # rows that one step of expiry may delete, which keeps commits waiting briefly


def find(store: Store, key: str, digest: str, now: int) -> Receipt | KeyConflict | None:
    """What to answer a body with this digest, if its key has come before."""
    sql = "SELECT CAST(answer AS BLOB) FROM answers WHERE key = ? AND time > ?"
    if not (rows := store.run(sql, key, now - DAY)):
        return None
    try:
        first_digest, receipt = decoded_note(rows[0][0], tuple[str, Receipt])
    except Damaged:
        return KeyConflict("this Idempotency-Key came before, and its stored receipt is damaged")
    if digest != first_digest:
        return KeyConflict("this Idempotency-Key came before with another body: use a new key")
    return receipt


def put(store: Store, key: str, digest: str, receipt: Receipt, now: int) -> None:
    store.replace("answers", (key, now, encoded_note((digest, receipt))))


def expire(store: Store, now: int) -> bool:
    """One short step. Says whether more may be left."""
    oldest = "SELECT rowid FROM answers WHERE time <= ? LIMIT ?"
    ((count,),) = store.run(f"SELECT count(*) FROM ({oldest})", now - DAY, _SWEEP)
    if count:
        with store.transaction():
            store.run(f"DELETE FROM answers WHERE rowid IN ({oldest})", now - DAY, _SWEEP)
    return bool(count == _SWEEP)
