"""When a sampled session was traced, from its ledger."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from warptrace.analyzer.engine.columns import FOREVER, Array
from warptrace.analyzer.engine.source import Source
from warptrace.model.ledger import LedgerEntry

_LONGEST_SWITCH_NS = 20_000_000


class Windows(NamedTuple):
    """Of one process."""

    starts: Array
    lengths: Array
    stretches: Array  # equal for windows between which sampling never stopped
    sampled_ns: int  # the windows and the time between them

    def holding(self, starts_ns: Array) -> Array:
        """Work may run on after its window, or start just before it, while tracing is being switched on."""
        gaps = self.starts[1:] - (self.starts + self.lengths)[:-1]
        edges = self.starts[1:] - np.minimum(gaps // 2, _LONGEST_SWITCH_NS)
        places: Array = edges.searchsorted(starts_ns, "right")
        return places


def windows_by_process(source: Source) -> dict[int, Windows]:
    pauses: dict[int | None, list[LedgerEntry]] = defaultdict(list)
    for entry in source.stored.ledger:
        if entry.kind in ("paused", "gap") and entry.start_ns is not None:
            pauses[entry.process].append(entry)
    found = {}
    for process in source.stored.processes:
        own = pauses[process.process]
        if not source.extent or not any(entry.code == "between_samples" for entry in own):
            continue
        last_ns = process.end_ns or max(entry.end_ns or entry.start_ns or 0 for entry in own)
        ranges = np.array([(entry.start_ns, entry.end_ns or FOREVER) for entry in own])
        ranges = np.minimum(ranges, last_ns)
        is_between = np.array([entry.code == "between_samples" for entry in own])
        starts, ends = _uncovered(ranges, last_ns)
        # Time that was paused by the user, lost or retired is not estimated.
        first_ns = int(ranges[:, 0].min())
        sampled = _uncovered(np.vstack([[first_ns, first_ns], ranges[~is_between]]), last_ns)
        stretches = sampled[0].searchsorted(starts, "right")
        found[process.process] = Windows(
            starts, ends - starts, stretches, int((sampled[1] - sampled[0]).sum())
        )
    return found


def _uncovered(ranges: Array, last_ns: int) -> tuple[Array, Array]:
    """The starts and ends of what lies between the ranges, and after them."""
    starts, ends = ranges[ranges[:, 0].argsort()].T
    opens, closes = np.maximum.accumulate(ends), np.append(starts[1:], last_ns)
    return opens[opens < closes], closes[opens < closes]
