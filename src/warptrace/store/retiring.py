"""Takes old parts out of a manifest, and keeps their totals. `capture.retention` decides which are old."""

import itertools
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from warptrace.model.errors import WarptraceError
from warptrace.model.ledger import LedgerEntry, entry
from warptrace.model.tables import CONTENT_KEYS, GPU_WORK, SCHEMAS
from warptrace.store import manifest
from warptrace.store.manifest import RETIRED_PARTS, Manifest, Part, manifest_path
from warptrace.store.totals import NAMED_BY, merged, totals_of

RETENTION_WRITER = "retention"
NEEDS_PAUSES_FROM = "needs_pauses_from_ns"  # a key of a manifest's `progress`
_DESCRIBED_ONCE = ("graph_nodes", "graph_edges", "kernel_lines")
_DESCRIPTIONS = (*CONTENT_KEYS, *_DESCRIBED_ONCE)
_MOST_DESCRIBED_BYTES = 4 << 20  # a program may make graphs without end


class Kept(NamedTuple):
    """All from `from_ns` on, and the last stretch of GPU work, however long ago a hang put an end to it."""

    from_ns: int = 0
    work_from_ns: int = 0
    work_until_ns: int = 0

    @classmethod
    def published_in(cls, folder: Path) -> "Kept":
        try:
            progress = manifest.read(manifest_path(folder, RETENTION_WRITER), Manifest).progress
        except WarptraceError:
            return cls()
        return cls(*(progress.get(name, 0) for name in cls._fields))

    def old_parts(self, listed: Manifest) -> list[Part]:
        def is_last_work(part: Part, end_ns: int) -> bool:
            overlaps = end_ns >= self.work_from_ns and (part.start_ns or 0) <= self.work_until_ns
            return overlaps and part.table not in _DESCRIPTIONS

        is_old = [
            end_ns < self.from_ns and not is_last_work(part, end_ns) for part, end_ns in with_ends(listed)
        ]
        needed = _described_by(listed.parts, is_old)
        return [part for part, old in zip(listed.parts, is_old, strict=True) if old and part not in needed]


def _described_by(parts: list[Part], is_old: list[bool]) -> set[Part]:
    """The parts without times that the kept rows may refer to."""
    is_kept = [not old and part.table not in _DESCRIPTIONS for part, old in zip(parts, is_old, strict=True)]
    needed, room = set(), _MOST_DESCRIBED_BYTES * any(is_kept)
    for position, part in reversed(list(enumerate(parts))):
        if part.table in CONTENT_KEYS:
            # Each segment describes its own keys again, and has at most one part of each table.
            if any(is_kept[max(position - len(SCHEMAS), 0) : position + len(SCHEMAS)]):
                needed.add(part)
        elif part.table in _DESCRIBED_ONCE and (room := room - part.bytes) >= 0:
            needed.add(part)  # however long its graph or kernel goes on running
    return needed


def with_ends(listed: Manifest) -> list[tuple[Part, int]]:
    """A part is no older than those before it, even if its rows never ended or have no times."""
    ends = itertools.accumulate((part.end_ns or 0 for part in listed.parts), max)
    return list(zip(listed.parts, ends, strict=True))


def is_retired_range(each: LedgerEntry) -> bool:
    return each.code == "retired"


def retire(folder: Path, listed: Manifest, kept: Kept) -> bool:
    """Returns whether `listed` changed. The files stay, since a reader may have the old list."""
    before = listed.ledger
    listed.ledger = _without_old_pauses(listed, kept)
    if not (old := kept.old_parts(listed)):
        return listed.ledger != before
    totals = list(listed.totals)
    for part in old:
        try:
            if part.table in NAMED_BY:
                with pq.ParquetFile(folder / part.path, read_dictionary=NAMED_BY[part.table]) as file:
                    totals += totals_of(part.table, file)
        except (OSError, pa.ArrowException, KeyError):
            listed.ledger.append(entry("note", "retired_part_unreadable"))
        for name, amount in ((f"retired.{part.table}", part.rows), (RETIRED_PARTS, 1)):
            listed.progress[name] = listed.progress.get(name, 0) + amount
    listed.totals = merged(totals)
    gone = set(old)
    listed.parts = [part for part in listed.parts if part not in gone]
    listed.ledger = [_recounted(each, listed) if each.kind == "written" else each for each in listed.ledger]
    if ends := [part.end_ns for part in old if part.table in GPU_WORK and part.end_ns]:
        _extend_retired_range(listed, max(ends))
    return True


def _recounted(each: LedgerEntry, listed: Manifest) -> LedgerEntry:
    rows = sum(part.rows for part in listed.parts if part.table == each.table)
    return msgspec.structs.replace(each, count=rows)


def _extend_retired_range(listed: Manifest, until_ns: int) -> None:
    until_ns = max([until_ns, *(each.end_ns or 0 for each in filter(is_retired_range, listed.ledger))])
    listed.ledger = [each for each in listed.ledger if not is_retired_range(each)]
    for process in listed.processes:
        listed.ledger.append(
            entry("paused", "retired", process=process.process, start_ns=process.start_ns, end_ns=until_ns)
        )


def _without_old_pauses(listed: Manifest, kept: Kept) -> list[LedgerEntry]:
    """Sampling adds one with each window. Those since the last work, as of an idle process, become one."""
    before_ns = min(kept.from_ns, listed.progress.get(NEEDS_PAUSES_FROM, kept.from_ns))
    ledger: list[LedgerEntry] = []
    idle = None
    retired_ns = max((each.end_ns or 0 for each in filter(is_retired_range, listed.ledger)), default=0)
    for each in listed.ledger:
        start_ns, end_ns = each.start_ns or 0, each.end_ns
        if each.kind != "paused" or is_retired_range(each) or end_ns is None or end_ns >= before_ns:
            ledger.append(each)
        elif start_ns > kept.work_until_ns and idle is not None:
            ledger[idle] = entry(
                "paused",
                "retired_idle",
                process=ledger[idle].process,
                start_ns=ledger[idle].start_ns,
                end_ns=end_ns,
            )
        elif end_ns >= retired_ns:
            idle = len(ledger) if start_ns > kept.work_until_ns else None
            ledger.append(each)
    return ledger
