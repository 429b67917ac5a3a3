"""Says which counters a session lacks, and why."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow.compute as pc

from warptrace.counters.folder import Request
from warptrace.counters.journal import Journal
from warptrace.counters.plan import TABLE_OF_TASK
from warptrace.model.demangle import demangle
from warptrace.model.ledger import LedgerEntry, entry
from warptrace.model.reasons.counters import SENTENCES
from warptrace.store.manifest import Part
from warptrace.store.reader import StoredSession

_GRAPH = "[CUDA graph "
_PAUSE_GAP_NS = 50_000_000
_MOST_PAUSES = 20
_NAMES_SHOWN = 3
_WHY_SKIPPED = {"peer": "peer_kernels_skipped", "graph": "graph_instructions_skipped"}


def ledger(
    request: Request,
    journals: Sequence[Journal],
    owners: Mapping[int, Journal],
    stored: StoredSession,
    parts: Sequence[Part],
) -> list[LedgerEntry]:
    rows: collections.Counter[str] = collections.Counter()
    for part in parts:
        rows[part.table] += part.rows
    entries = [LedgerEntry("written", table=table, count=count) for table, count in rows.items()]
    entries += request.ledger
    if not request.is_over:
        entries.append(entry("missing", "counters_stopped"))
    for journal in journals:
        table = TABLE_OF_TASK.get(request.tasks[journal.run])
        if table and journal.run not in request.repeated:
            entries += _losses(journal, owners[journal.key].key, table)
        entries += _pauses(journal) if journal.run == 0 else ()
    for why, code in _WHY_SKIPPED.items():
        if names := {symbol for each in journals for symbol, cause in each.skipped.items() if cause == why}:
            entries.append(entry("note", code, kernels=_some_of(names)))
    if any(launch.symbol.startswith(_GRAPH) for each in journals for launch in each.measured):
        entries.append(entry("note", "graphs_measured_whole"))
    entries += _differences(request, journals, stored)
    has_loss = any(each.kind == "missing" for each in entries)
    for table in dict.fromkeys(filter(None, map(TABLE_OF_TASK.get, request.tasks))):
        if journals and not rows[table] and not has_loss:
            entries.append(entry("note", "no_kernel_chosen", rows=table))
    return list(dict.fromkeys(entries))


def left_out(out_of_range: collections.Counter[str]) -> list[LedgerEntry]:
    """From how many values of each metric were out of range."""
    if not (count := out_of_range.total()):
        return []
    return [
        entry("note", "ratios_out_of_range", table="metrics", count=count, metrics=_some_of(+out_of_range))
    ]


def _losses(journal: Journal, process: int, table: str) -> Iterator[LedgerEntry]:
    for cause, code in journal.failures.items():
        yield entry("missing", code, process=process, table=table, cause=cause)
    for why, count in journal.lost.items():
        # 0.1.0's journals hold sentences.
        code, facts = (why, {}) if why in SENTENCES else ("counters_failed", {"cause": why})
        yield LedgerEntry("dropped", None, process, table, count or None, code=code, facts=dict(facts))
    if not journal.is_whole:
        yield entry("missing", "counters_cut_short", process=process, table=table)


def _pauses(journal: Journal) -> Iterator[LedgerEntry]:
    """The times of replay, joined across all but the longest gaps."""
    busy = sorted(journal.busy)
    gaps = [
        (later[0] - earlier[1], index) for index, (earlier, later) in enumerate(itertools.pairwise(busy), 1)
    ]
    cuts = sorted(index for gap, index in sorted(gaps)[1 - _MOST_PAUSES :] if gap > _PAUSE_GAP_NS)
    for first, end in zip([0, *cuts], [*cuts, len(busy)], strict=True) if busy else ():
        end_ns = max(end_ns for _, end_ns in busy[first:end])
        yield entry("paused", "replaying", process=journal.key, start_ns=busy[first][0], end_ns=end_ns)


def _differences(
    request: Request, journals: Sequence[Journal], stored: StoredSession
) -> Iterator[LedgerEntry]:
    if len(request.tasks) < 2:
        return
    runs = [collections.Counter[str]() for _ in request.tasks]
    for journal in journals:
        runs[journal.run].update({s: n for s, n in journal.launched.items() if not s.startswith(_GRAPH)})
    # A first run that only samples leaves the counting to its trace, which a window would make partial.
    if not runs[0] and not any(each.kind == "paused" for each in stored.ledger):
        runs[0] = _traced_launches(stored)
    # A process that was cut short, or that failed to listen, may have launched without counting.
    active = {each.run for each in journals if each.launched or each.failures or not each.is_whole}
    has_launches = runs[0] or any(each.launched for each in journals)
    for run, task in enumerate(request.tasks):
        if run and run not in active and has_launches and request.is_over:
            yield entry("missing", "counter_run_idle", table=TABLE_OF_TASK[task], run=run + 1)
    (first, expected), *others = [each for each in enumerate(runs) if each[1]] or [(0, runs[0])]
    for run, launched in others:
        if names := {symbol for symbol in expected | launched if expected[symbol] != launched[symbol]}:
            yield entry("note", "runs_differ", first=first + 1, other=run + 1, kernels=_some_of(names))
            return


def _traced_launches(stored: StoredSession) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for part in stored.parts("kernels"):
        kernels = stored.read_part(part, ["symbol", "graph"])
        symbols = kernels["symbol"].filter(pc.is_null(kernels["graph"])).drop_null()
        counts.update({each["values"]: each["counts"] for each in pc.value_counts(symbols).to_pylist()})
    return counts


def _some_of(symbols: Iterable[str]) -> str:
    names = sorted({demangle(symbol).partition("(")[0][:80] for symbol in symbols})
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
