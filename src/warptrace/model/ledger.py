"""The account of what a session holds and lacks, and the verdict that follows from it."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from warptrace.model.identity import Long

Kind = Literal[
    "written",  # `count` rows of `table` are stored
    "dropped",  # `count` records were seen and thrown away
    "missing",  # records should exist and do not
    "untimed",  # `count` stored rows lack timestamps
    "gap",  # a time range went unobserved against the user's wish
    "paused",  # a time range went unobserved because the user asked
    "checked",  # `count` launch calls were matched with the work that they caused
    "unchecked",  # that check could not be made
    "unknown",  # the source does not say whether it lost anything
    "empty",  # why there is no GPU work
    "ended",  # how a process ended
    "note",  # worth knowing, and no loss
]
LOSSES = frozenset({"dropped", "missing", "untimed", "gap"})

# Reasons that figures depend on. Stored sessions hold these very words, so they must not change.
KILLED = "The process ended without warning: it was killed, crashed, or replaced itself with another program."
BETWEEN_SAMPLES = "Between samples."
BEFORE_SAMPLES = "Before sampling began."
IN_FLIGHT_AT_SNAPSHOT = "This work was in flight when the snapshot was taken, and has no times."

Status = Literal["complete", "incomplete", "unchecked", "unknown", "empty", "recording"]


class LedgerEntry(msgspec.Struct, omit_defaults=True, frozen=True):
    kind: Kind
    reason: str | None = None  # whole sentences, with the fix where there is one
    process: Long | None = None  # None: the whole session
    table: str | None = None
    count: Long | None = None
    start_ns: Long | None = None
    end_ns: Long | None = None


class Verdict(msgspec.Struct, frozen=True):
    status: Status
    summary: str
    reasons: list[LedgerEntry]  # the entries that decided it


def judge(ledger: Sequence[LedgerEntry], finished: bool) -> Verdict:
    """Gives the worst status that any entry supports. Complete needs a check that was made and passed."""

    def entries(*kinds: str) -> list[LedgerEntry]:
        return [entry for entry in ledger if entry.kind in kinds]

    if losses := entries(*LOSSES):
        return Verdict("incomplete", "Some records are missing or lack their times.", losses)
    if not finished:
        return Verdict("recording", "The recording has not ended, so more may follow.", [])
    if unknown := entries("unknown"):
        return Verdict("unknown", "Whether records are missing is unknown.", unknown)
    if empty := entries("empty"):
        return Verdict("empty", "No GPU work was recorded.", empty)
    unchecked, checked = entries("unchecked"), entries("checked")
    if unchecked or not checked:
        return Verdict("unchecked", "No loss was reported, but launches were not checked.", unchecked)
    launches = sum(entry.count or 0 for entry in checked)
    return Verdict(
        "complete", f"Nothing was dropped, and every launch has its work ({launches:,} checked).", []
    )
