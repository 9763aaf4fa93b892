"""What each idempotency key was answered."""

import msgspec

from streameval.events.days import DAY
from streameval.results import Receipt
from streameval.storage.store import Store

_SWEEP = 5000  # rows that one step of expiry may delete, which keeps commits waiting briefly


def find(store: Store, key: str, now: int) -> tuple[str, Receipt] | None:
    """The digest of the body that came with this key, and what it was told."""
    rows = store.run("SELECT answer FROM answers WHERE key = ? AND time > ?", key, now - DAY)
    with store.translated():
        return msgspec.json.decode(rows[0][0], type=tuple[str, Receipt]) if rows else None


def put(store: Store, key: str, digest: str, receipt: Receipt, now: int) -> None:
    store.replace("answers", (key, now, msgspec.json.encode((digest, receipt)).decode()))


def expire(store: Store, now: int) -> bool:
    """One short step. Says whether more may be left."""
    oldest = "SELECT rowid FROM answers WHERE time <= ? LIMIT ?"
    ((count,),) = store.run(f"SELECT count(*) FROM ({oldest})", now - DAY, _SWEEP)
    if count:
        with store.transaction():
            store.run(f"DELETE FROM answers WHERE rowid IN ({oldest})", now - DAY, _SWEEP)
    return bool(count == _SWEEP)
