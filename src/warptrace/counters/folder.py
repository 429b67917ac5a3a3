"""The folder in a session's spool where counters wait to be converted."""

from pathlib import Path

import msgspec

from warptrace.capture.counter_settings import CounterSettings
from warptrace.capture.spool_folder import spool_of
from warptrace.model.ledger import LedgerEntry
from warptrace.portable.drafts import write_atomically
from warptrace.portable.locks import is_held
from warptrace.store import manifest

WRITER = "counters"


class Request(msgspec.Struct):
    """What the launcher knows, kept so that whoever opens the session can convert it."""

    settings: CounterSettings
    tasks: list[str] = []  # of each run that has begun
    ledger: list[LedgerEntry] = []
    is_over: bool = False
    version: int = 1
    repeated: list[int] = []  # the runs whose passes could not be joined, and were made again


def folder_of(session: Path) -> Path:
    return spool_of(session) / "counters"


def launcher_lock(session: Path) -> Path:
    return spool_of(session) / "counters.lock"


def is_abandoned(session: Path) -> bool:
    """Whether there are counters whose launcher was killed before it converted them."""
    return (folder_of(session) / "request").exists() and not is_held(launcher_lock(session))


def write_request(session: Path, request: Request) -> None:
    write_atomically(folder_of(session) / "request", msgspec.json.encode(request))


def read_request(session: Path) -> Request:
    return manifest.read(folder_of(session) / "request", Request)
