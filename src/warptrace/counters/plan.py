"""What each run of the program measures, and the file that tells the collector (native/counters/plan.h)."""

import dataclasses
import struct
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from warptrace.capture.counter_settings import CounterSettings
from warptrace.portable.drafts import write_atomically

DURATION = "gpu__time_duration.sum"
# Each chip takes those that it has; and for PM sampling, as many of them as fit in one pass.
SASS_METRICS = tuple(
    f"smsp__sass_{name}"
    for name in (
        "inst_executed",
        "thread_inst_executed",
        "thread_inst_executed_pred_on",
        "sectors_mem_global",
        "sectors_mem_global_ideal",
        "sectors_mem_local",
        "l1tex_pipe_lsu_wavefronts_mem_shared",
        "l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
        "branch_targets_threads_divergent",
        "branch_targets_threads_uniform",
    )
)
PM_METRICS = tuple(
    f"{name}.avg.pct_of_peak_sustained_elapsed"
    for name in (
        "sm__cycles_active",
        "dram__read_throughput",
        "dram__write_throughput",
        "sm__inst_executed_realtime",
        "sm__pipe_tensor_cycles_active_realtime",
    )
)
TABLE_OF_TASK = {
    "replay_kernels": "metrics",
    "one_pass": "metrics",
    "sass": "sass_metrics",
    "pc_sampling": "pc_samples",
    "pm_sampling": "pm_samples",
}


@dataclasses.dataclass(frozen=True)
class Step:
    task: str
    metrics: tuple[str, ...] = ()
    period: int = 0
    pass_index: int = 0
    only_graphs: bool = False
    only_l2: bool = False
    unbatched: bool = False

    def purpose(self) -> str:
        if self.task == "one_pass":
            whose = " of CUDA graphs" if self.only_graphs else " of L2 and DRAM" if self.only_l2 else ""
            return f"pass {self.pass_index + 1} of the metrics{whose}" + ", launch by launch" * self.unbatched
        return {"replay_kernels": "metrics", "sass": "SASS counts", "pc_sampling": "PC sampling"}[self.task]


def first_steps(settings: CounterSettings, metrics: Sequence[str]) -> list[Step]:
    """No two tasks can share a run. Only the first run is traced, which SASS counts and passes cannot be."""
    steps = []
    if settings.pm_sampling:
        steps.append(Step("pm_sampling", PM_METRICS, settings.pm_interval_ns))
    if settings.pc_sampling:
        steps.append(Step("pc_sampling", period=settings.pc_period))
    if metrics:
        task = "one_pass" if settings.replay == "program" else "replay_kernels"
        steps.append(Step(task, tuple(dict.fromkeys([DURATION, *metrics]))))
    if settings.sass:
        steps.append(Step("sass", SASS_METRICS))
    return steps if steps and steps[0].task not in ("one_pass", "sass") else [Step("none"), *steps]


def steps_for_deferred(replay: Step, why: Container[str], l2_metrics: Iterable[str]) -> list[Step]:
    """The first pass of each series of runs that measures what kernel replay could not."""
    if "memory" in why:
        return [Step("one_pass", replay.metrics)]
    graphs = Step("one_pass", replay.metrics, only_graphs=True)
    l2 = Step("one_pass", tuple(dict.fromkeys(l2_metrics)), only_l2=True)
    return [step for step, name in ((graphs, "graph"), (l2, "l2")) if name in why]


def write_plan(folder: Path, run: int, step: Step, settings: CounterSettings, is_paused: bool) -> None:
    entries = [("task", step.task), ("run", run), ("pass", step.pass_index), ("period", step.period)]
    flags = {
        "may_rerun": settings.replay != "kernel",
        "only_graphs": step.only_graphs,
        "only_kernels": step.only_l2,  # a graph has all its metrics from runs of its own
        "unbatched": step.unbatched,
        "waits_for_profiler_start": is_paused,
    }
    entries += [(flag, "") for flag, is_set in flags.items() if is_set]
    entries += [*(("metric", metric) for metric in step.metrics), *_filters(settings)]
    content = "".join(f"{key}={value}\0" for key, value in entries).encode(errors="surrogateescape")
    write_atomically(folder / "plan", struct.pack("<Q", len(content)) + content)


def _filters(settings: CounterSettings) -> Iterator[tuple[str, object]]:
    for each in settings.filters:
        yield "filter", ""
        for key in ("kernel", "scope", "context", "stream", "most"):
            if (value := getattr(each, key)) is not None:
                yield key, value
        for first, last in each.launches:
            yield from (("first", first), ("last", last))
        yield from (("device", device) for device in each.devices)
