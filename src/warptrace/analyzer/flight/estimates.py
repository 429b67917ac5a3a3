"""Scales a sampled session up to its whole length.

Each process's windows give its rate of work, which its launch rate corrects. The spread between windows
gives the error, with simultaneous windows taken as one, since ranks work in step.
"""

from collections.abc import Callable

import numpy as np

from warptrace.analyzer.engine.columns import NULL, Array, map_parts
from warptrace.analyzer.engine.grouping import split
from warptrace.analyzer.engine.source import Source
from warptrace.analyzer.figures import KernelStats
from warptrace.analyzer.flight.figures import Estimate, Estimates, KernelEstimate
from warptrace.analyzer.flight.launch_rates import launch_rates
from warptrace.analyzer.flight.windows import Windows, windows_by_process
from warptrace.store.manifest import Part

_MOST_KERNELS = 100
_STUDENT_95 = (12.71, 4.30, 3.18, 2.78, 2.57)  # for 1 to 5 degrees of freedom
_MOST_SLOWDOWN = 2  # a greater change of rate is another phase of the program, and no effect of tracing


def estimates(source: Source, ranking: Callable[[], list[KernelStats]]) -> Estimates | None:
    by_process = windows_by_process(source)
    if not by_process:
        return None
    traced_ns = sum(int(each.lengths.sum()) for each in by_process.values())
    percent = 100 * traced_ns / max(sum(each.sampled_ns for each in by_process.values()), 1)
    sampled_ns = max(each.sampled_ns for each in by_process.values())
    by_process = {process: each for process, each in by_process.items() if len(each.starts)}
    if not by_process:
        return Estimates(0, sampled_ns, 0, None, None, [])
    names = [kernel.name for kernel in ranking()[:_MOST_KERNELS]]
    rounds = _round_starts(list(by_process.values()))
    # For calls and for time; by kernel, with the rest in the last column.
    totals, biases = np.zeros((2, 2, len(names) + 1))
    deviations = np.zeros((len(rounds), *totals.shape))
    by_rate, uncorrected_calls = launch_rates(source, by_process), 0.0
    for process, seen in _work_by_window(source, by_process, names).items():
        own, rate = by_process[process], by_rate.get(process)
        own_traced_ns = int(own.lengths.sum())
        rates, between_ns = seen.sum(axis=0) / own_traced_ns, own.sampled_ns - own_traced_ns
        uncorrected_calls += rates[0].sum() * own.sampled_ns
        if rate and not rate.is_steady:
            biases += rates * between_ns * (min(max(rate.ratio, 1), _MOST_SLOWDOWN) - 1)
        corrected_ns = own_traced_ns + between_ns * (rate.ratio if rate and rate.is_steady else 1)
        totals += rates * corrected_ns
        surplus = seen - own.lengths[:, None, None] * rates
        places = rounds.searchsorted(own.starts, "right") - 1
        np.add.at(deviations, places, surplus * (corrected_ns / own_traced_ns))
    (calls, times), (call_deviations, time_deviations) = totals, deviations.swapaxes(0, 1)
    whole_ns, whole_deviations = times.sum(), time_deviations.sum(axis=1)

    def share(column: int) -> Estimate:
        part = times[column] / whole_ns
        return _estimate(100 * part, 100 * (time_deviations[:, column] - part * whole_deviations) / whole_ns)

    kernels = [
        KernelEstimate(
            name,
            _estimate(calls[column], call_deviations[:, column], biases[0, column]),
            _estimate(times[column], time_deviations[:, column], biases[1, column]),
            share(column) if whole_ns else None,
        )
        for column, name in enumerate(names)
    ]
    is_corrected = uncorrected_calls and any(rate.is_steady for rate in by_rate.values())
    return Estimates(
        len(rounds),
        sampled_ns,
        percent,
        _estimate(calls.sum(), call_deviations.sum(axis=1), biases[0].sum()),
        _estimate(whole_ns, whole_deviations, biases[1].sum()),
        sorted(kernels, key=lambda kernel: -kernel.total_ns.value),
        float(calls.sum() / uncorrected_calls) if is_corrected else None,
    )


def _estimate(value: float, deviations: Array, bias: float = 0) -> Estimate:
    """`bias` is by how much tracing may have lowered the value."""
    freedom = len(deviations) - 1
    if not freedom:
        return Estimate(float(value), None)
    student = (
        _STUDENT_95[freedom - 1] if freedom <= len(_STUDENT_95) else 1.96 + 2.4 / freedom + 3 / freedom**2
    )
    error = student * np.sqrt((deviations**2).sum() * len(deviations) / freedom)
    return Estimate(float(value), float(error + bias))


def _round_starts(processes: list[Windows]) -> Array:
    """Where each stretch begins in which some process had a window open."""
    starts = np.concatenate([each.starts for each in processes])
    ends = np.concatenate([each.starts + each.lengths for each in processes])
    order = starts.argsort()
    is_first = np.append(True, starts[order][1:] > np.maximum.accumulate(ends[order])[:-1])
    firsts: Array = starts[order][is_first]
    return firsts


def _work_by_window(source: Source, by_process: dict[int, Windows], names: list[str]) -> dict[int, Array]:
    """For each process, calls and time by window and kernel."""
    width = len(names) + 1
    seen = {process: np.zeros((len(each.starts), 2, width)) for process, each in by_process.items()}
    codes = source.text.encode(names)

    def read(part: Part) -> list[tuple[int, int, Array]]:
        rows = source.read(part, "process", "name", "start_ns", "duration_ns")
        columns = np.full(len(source.text.words), len(names))
        columns[codes] = np.arange(len(names))
        found = []
        for (process,), own in split(rows.take(rows["duration_ns"] != NULL), "process"):
            if process in seen:
                windows = by_process[process].holding(own["start_ns"])
                first, count = int(windows.min()), int(np.ptp(windows)) + 1
                cells = (windows - first) * width + columns[own["name"]]
                sums = [np.bincount(cells, each, count * width) for each in (None, own["duration_ns"])]
                found.append(
                    (process, first, np.stack([each.reshape(count, width) for each in sums], axis=1))
                )
        return found

    for found in map_parts(read, source.parts("kernels")):
        for process, first, sums in found:
            seen[process][first : first + len(sums)] += sums
    return seen
