"""What recording added to a step.

On the host, each kind of event costs a share of what a launch call took in the same steps. That follows the
machine's speed, and its load at the time, with no calibration run. docs/benchmarks/accuracy.md has the origin
of the shares.
"""

import math

import numpy as np

from warptrace.analyzer.engine.columns import Array, Rows, known
from warptrace.analyzer.engine.grouping import group
from warptrace.analyzer.occupancy import occupancy_of
from warptrace.analyzer.replay.edges import Activity, Dependency
from warptrace.analyzer.replay.excerpt import read_rows
from warptrace.analyzer.replay.graph import StepGraph
from warptrace.analyzer.replay.timing import Edit, Timing
from warptrace.analyzer.shapes import SHAPE
from warptrace.model.tables import GPU_WORK

_CALL = 0.28
_COLD_CALL = 0.27  # more, after a gap in which the host's caches lose the recorder
_COLD_GAP_SHARE = 0.1
_SLOWEST_CALL_NS = 20_000  # one that takes longer launches a graph or waits, and tells nothing of the host
_STACK = 1.5
_BY_SOURCE = {"operator": 0.25, "module": 0.6, "user": 0.05, "nvtx": 0.07}
_SHAPES, _SHAPES_IN_FIRST_RELEASE = 0.03, 0.2  # more for an operator
_MOST_OF_A_GAP = 0.9
# On the GPU, CUPTI times each copy between two commands of its own, and each kernel in its blocks.
_COPY_NS, _WAVE_NS, _MOST_OF_A_KERNEL = 1_300, 100, 0.1
_MOST_SHAPES = 500  # by their time. The rest count as one wave


def without_recording(graph: StepGraph) -> Edit | None:
    """None where the cost is unknown: for other profilers' files, AMD GPUs, and other choices of `--api`."""
    info, nodes, edges = graph.source.stored.info, graph.nodes, graph.edges
    is_known = info.is_from_collector and info.settings.get("api", "launch") == "launch"
    if not is_known or graph.gpus[0].properties.vendor != "nvidia" or not nodes["launches"].any():
        return None
    in_nodes, in_gaps = np.zeros(len(nodes)), np.zeros(len(edges))
    is_gap = np.isin(edges["kind"], [Dependency.THREAD, Dependency.HANDOVER])
    for span in graph.spans:
        is_own = (nodes["process"] == span.process) & (nodes["activity"] == Activity.HOST)
        if (launches := nodes["duration_ns"][is_own & nodes["launches"]]).size:
            call_ns, share = float(np.median(launches)), _CALL
            if info.settings.get("stacks") == "true":
                call_ns, share = call_ns / (1 + _STACK), _CALL + _STACK
            in_nodes[is_own] = np.minimum(share * call_ns, _MOST_OF_A_GAP * nodes["duration_ns"][is_own])
            gaps = np.flatnonzero(is_own[edges["dst"]] & is_gap)
            in_gaps[gaps] = (
                _in_gaps(graph, span.process, gaps, min(call_ns, _SLOWEST_CALL_NS)) if len(gaps) else 0
            )
    kernels = graph.work.take(graph.work["activity"] == Activity.KERNEL)
    in_nodes[kernels["node"]] = np.minimum(
        _WAVE_NS * _waves(graph, kernels), _MOST_OF_A_KERNEL * kernels["duration_ns"]
    )
    after_copy = np.isin(edges["src"], graph.work["node"][graph.work["table"] == GPU_WORK.index("copies")])
    in_delays = np.minimum(edges["delay_ns"], _COPY_NS) * (after_copy & (edges["kind"] == Dependency.STREAM))

    def apply(timing: Timing) -> None:
        timing.durations -= in_nodes
        timing.host -= in_gaps
        timing.delays -= in_delays

    return Edit("Nothing is recorded", apply)


def _in_gaps(graph: StepGraph, process: int, gaps: Array, call_ns: float) -> Array:
    source, lengths = graph.source, graph.edges["host_ns"][gaps]
    ends = graph.nodes["arrival_ns"][graph.edges["dst"][gaps]]
    during = int((ends - lengths).min()), int(ends.max())
    scopes = read_rows(source, process, "scopes", during, ("start_ns", "source"))
    shares = dict(_BY_SOURCE)
    if scopes and source.stored.info.settings.get("torch_shapes") == "true":
        is_first_release = source.lacks(source.parts("scopes")[0], "id")
        shares["operator"] += _SHAPES_IN_FIRST_RELEASE if is_first_release else _SHAPES
    weights = sum(share * source.text.matches(scopes["source"], [name]) for name, share in shares.items())
    before = np.append(0, np.cumsum(weights))
    begun = np.diff(before[np.searchsorted(scopes["start_ns"], [ends - lengths, ends])], axis=0)[0]
    costs = call_ns * begun + np.minimum(call_ns * _COLD_CALL, _COLD_GAP_SHARE * lengths)
    taken: Array = np.minimum(costs, _MOST_OF_A_GAP * lengths)
    return taken


def _waves(graph: StepGraph, kernels: Rows) -> Array:
    """How many times each kernel filled the GPU with blocks."""
    numbers, examples = group(*(kernels[name] for name in ("process", "device", *SHAPE)))
    waves = np.ones(len(examples))
    for number in np.argsort(-np.bincount(numbers, kernels["duration_ns"]))[:_MOST_SHAPES].tolist():
        row = examples[number]
        launch = {name: known(kernels[name][row]) for name in SHAPE}
        device = graph.source.directory.of(kernels["process"][row], kernels["device"][row]).properties
        occupancy = occupancy_of(device, launch)
        if occupancy and (room := occupancy.blocks_per_multiprocessor * (device.multiprocessors or 0)):
            waves[number] = math.ceil(math.prod(launch[f"grid_{axis}"] or 1 for axis in "xyz") / room)
    return waves.take(numbers)
