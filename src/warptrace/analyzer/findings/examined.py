"""One GPU as the rules see it, and what a rule proposes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warptrace.analyzer import units
from warptrace.analyzer.engine.columns import NULL, Array, Rows, Vocabulary
from warptrace.analyzer.engine.correlations import UNMATCHED, CorrelationIndex
from warptrace.analyzer.engine.intervals import Range, length, united
from warptrace.analyzer.engine.scan import merge
from warptrace.analyzer.figures import Gpu
from warptrace.analyzer.findings.advice import Reader, readers_of
from warptrace.analyzer.findings.figures import Culprit, Kind
from warptrace.analyzer.findings.kernel_lines import KernelLines
from warptrace.analyzer.host.profile import Host
from warptrace.analyzer.knowledge.libraries import framework_of
from warptrace.analyzer.replay.edges import Activity
from warptrace.analyzer.replay.graph import StepGraph
from warptrace.analyzer.replay.timing import Edit
from warptrace.analyzer.sites import Site, site_index
from warptrace.analyzer.time.account import GpuTime
from warptrace.analyzer.time.steps import StepSeries
from warptrace.model.tables import GPU_WORK

LEAST_PERCENT = 5
_LEAST_NS = 1_000_000
_LEAST_IN_STEPS, _LEAST_WITHOUT = 2, 10
_CULPRITS, _NAMED_LINES = 3, 2
_IN_WORDS = {
    (1, "times"): "once",
    (2, "times"): "twice",
    (1, "copies"): "one copy",
    (1, "kernels"): "one kernel",
}


class Fault(NamedTuple):
    """A pattern that a rule saw, and its fix as edits. A culprit's saving is only its weight here."""

    kind: Kind
    gpu: Gpu
    evidence: str
    example: Range | None
    edits: Sequence[Edit]
    kernels: Sequence[Culprit]
    numbers: dict[str, float]
    readers: Sequence[Reader]
    places: Sequence[str] = ()
    lacks_shapes: bool = False
    fix: str | None = None  # in place of the kind's, where the evidence tells a more particular one
    numerics: str | None = None  # how that fix changes results
    is_last_resort: bool = False  # whether its fix asks so much of a program that a lesser gain goes first


class ExaminedGpu:
    """`account` and `idle` cover the examined range, and the rows of `work` the graph's few steps of it."""

    def __init__(
        self, graph: StepGraph, gpu: Gpu, time: GpuTime, series: StepSeries | None, host: Host
    ) -> None:
        self.graph, self.source, self.gpu, self.series, self.host = graph, graph.source, gpu, series, host
        self.account, self.idle = time.examined.account(time.has_calls), time.examined.idle
        self.has_steps = graph.span.steps is not None
        is_own = np.zeros(len(graph.work), bool)
        for process, device in gpu.seen_as:
            is_own |= _equals(graph.work["process"], process) & _equals(graph.work["device"], device)
        self.work = merge([graph.work.take(is_own)])
        is_kernel = self.work["table"] == GPU_WORK.index("kernels")
        self.kernels = self.work.take(is_kernel & (self.work["activity"] == Activity.KERNEL))
        self.copies = self.work.take(self.work["table"] == GPU_WORK.index("copies"))
        steady = graph.span.steady
        self.scale = (
            steady / graph.steps if steady else max(self.account.observed_ns / max(graph.measured_ns, 1), 1)
        )
        """From the graph to the examined range."""
        self.step_starts = series.starts_ns if series else np.empty(0, np.int64)
        names = map(self.source.name, np.unique(self.kernels["name"]).tolist())
        self.framework = "server" if series and series.batches else framework_of(names)
        info = self.source.stored.info
        if not self.framework and (info.source == "pytorch" or info.settings.get("torch") == "true"):
            self.framework = "pytorch"
        self.generates = series is not None and series.kind == "decode"
        lacks_bf16 = gpu.properties.vendor == "nvidia" and 0 < (gpu.properties.compute_major or 0) < 8
        self.readers = readers_of(gpu.properties.vendor, self.framework, self.generates, lacks_bf16)

    @cached_property
    def is_host(self) -> Array:
        """For each node, whether it is a call by a process that uses this GPU, or else its work."""
        nodes = self.graph.nodes
        is_own: Array = np.isin(nodes["process"], self.work["process"]) & (nodes["activity"] == Activity.HOST)
        is_own[self.work["node"]] = True
        return is_own

    @cached_property
    def _sites(self) -> tuple[CorrelationIndex, Vocabulary[Site]]:
        return site_index(self.source)

    @cached_property
    def _kernel_lines(self) -> KernelLines:
        return KernelLines(self.source, self.kernels)

    @cached_property
    def concurrency(self) -> float:
        """How many kernels run at once on average, while any does."""
        running_ns = length(united((self.kernels["start_ns"], self.kernels["end_ns"])))
        return max(int(self.kernels["duration_ns"].sum()) / max(running_ns, 1), 1)

    def gaps_before(self, starts: Array) -> Array:
        """For how long the GPU had been idle when each of these pieces of work began."""
        ends = np.maximum.accumulate(self.work["end_ns"])
        earlier = np.searchsorted(self.work["start_ns"], starts) - 1
        return np.where(earlier >= 0, np.maximum(starts - ends[earlier], 0), 0)

    def recurs(self, count: float) -> bool:
        """Whether what the graph holds so often is no part of starting up."""
        if self.has_steps:
            return count * self.scale >= min(_LEAST_IN_STEPS, self.graph.steps)
        return count * self.scale >= _LEAST_WITHOUT

    def matters(self, time_ns: float) -> bool:
        """For a time in the examined range."""
        return time_ns >= max(_LEAST_NS, self.account.observed_ns * LEAST_PERCENT / 100)

    def often(self, count: float, noun: str) -> str:
        """As in "12 calls a step", for a count in the graph. The noun is plural."""
        steps = self.graph.steps
        if self.has_steps and count >= 0.9 * steps:
            each = round(count / steps)
            return f"{_IN_WORDS.get((each, noun)) or f'{each:,} {noun}'} a step"
        return f"{count * self.scale:,.0f} {noun}" + f" in {steps * self.scale:,.0f} steps" * self.has_steps

    def share(self, time_ns: float) -> str:
        return units.percent(self.percent(time_ns))

    def percent(self, time_ns: float) -> float:
        """Of a time in the graph."""
        return 100 * time_ns / max(self.graph.measured_ns, 1)

    def each(self, amount: float) -> float:
        """An amount in the graph, for one step or else for the examined range."""
        return amount / self.graph.steps if self.has_steps else amount * self.scale

    def lines(self, work: Rows, weights: Array) -> list[str]:
        """The lines that launched most of these kernels' weight."""
        index, sites = self._sites
        if not index:
            by_line = self._kernel_lines.totals(work, weights)
            return sorted(by_line, key=lambda line: -by_line[line])[:_NAMED_LINES]
        found = index.find(work)
        totals = np.bincount(found[found != UNMATCHED], weights[found != UNMATCHED])
        worst = [code for code in np.argsort(-totals)[:_NAMED_LINES].tolist() if totals[code]]
        return [line for code in worst for line in sites[code] or () if line]

    def fault(
        self,
        kind: Kind,
        evidence: str,
        example: Range | None,
        *edits: Edit,
        kernels: Sequence[Culprit] = (),
        numbers: Mapping[str, float],
    ) -> Fault:
        figures = {name: float(value) for name, value in numbers.items()}
        return Fault(kind, self.gpu, evidence, example, edits, kernels, figures, self.readers)


def costliest(kernels: Sequence[Culprit]) -> list[Culprit]:
    return sorted(kernels, key=lambda each: -(each.saving_ns or 0))[:_CULPRITS]


def span_of(rows: Rows, row: int) -> Range:
    return int(rows["start_ns"][row]), int(rows["start_ns"][row] + rows["duration_ns"][row])


def _equals(column: Array, value: int | None) -> Array:
    equal: Array = column == (NULL if value is None else value)
    return equal
