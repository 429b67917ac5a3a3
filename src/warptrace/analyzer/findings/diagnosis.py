"""Accounts for each GPU's time, applies every rule to it, and replays the fixes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from warptrace.analyzer.collectives.partners import NO_PARTNERS
from warptrace.analyzer.counters.figures import Profile
from warptrace.analyzer.engine.columns import Rows
from warptrace.analyzer.engine.intervals import Intervals
from warptrace.analyzer.engine.source import Source
from warptrace.analyzer.figures import BusyTime
from warptrace.analyzer.findings.advice import Reader
from warptrace.analyzer.findings.examined import ExaminedGpu, Fault
from warptrace.analyzer.findings.figures import Diagnosis, Finding, GpuDiagnosis, Kind
from warptrace.analyzer.findings.kernel_rows import KernelRows
from warptrace.analyzer.findings.plan import Planner
from warptrace.analyzer.findings.rules import (
    aggregation,
    alignment,
    attention,
    communication,
    convolutions,
    copies,
    counters,
    experts,
    fusion,
    graphs,
    idle,
    launches,
    machine,
    precision,
    stalls,
    starvation,
    streams,
)
from warptrace.analyzer.findings.rules.communication import JobFigures
from warptrace.analyzer.findings.rules.host import SampledGpu
from warptrace.analyzer.findings.unadvised import unadvised_shares
from warptrace.analyzer.host.profile import Host
from warptrace.analyzer.operators.figures import StepEfficiency
from warptrace.analyzer.replay.graphs import step_graphs
from warptrace.analyzer.replay.replayed import Replayed
from warptrace.analyzer.scopes.attribution import Attribution
from warptrace.analyzer.system import readings_by_gpu
from warptrace.analyzer.time.account import TimeAccounts
from warptrace.analyzer.time.busy import BusyTotals
from warptrace.analyzer.time.steps import StepSeries, step_times
from warptrace.analyzer.work import Work


class Diagnosed(NamedTuple):
    diagnosis: Diagnosis
    replayed: Replayed | None  # of the process or job with the most work
    faults: list[Fault]  # in that replay, whether or not their fixes matter


def diagnose(
    source: Source,
    profile: Profile,
    found: Sequence[StepSeries],
    scan_work: Callable[[BusyTotals], Work],
    attribution: Callable[[], Attribution],
    efficiency: Callable[[BusyTime, Sequence[StepSeries]], list[StepEfficiency]],
    host: Host,
    job: JobFigures | None,
) -> Diagnosed:
    """`scan_work` makes the whole session's totals, so that one scan serves those and the time accounts."""
    series = {each.gpu.key: each for each in reversed(found)}
    steady = series if _hold_most_work(source, found) else {}
    accounts = TimeAccounts(source, {key: each.selection.bounds for key, each in steady.items()})
    work, readings = scan_work(accounts), readings_by_gpu(source)
    gpus = []
    for gpu in (busy.gpu for busy in work.busy):
        time, steps = accounts.gpus[gpu.key], step_times(series[gpu.key]) if gpu.key in series else None
        session, examined = (each.account(time.has_calls) for each in (time.session, time.examined))
        gpus.append(GpuDiagnosis(gpu.label, session, examined, gpu.key in steady, steps))
    findings = (
        list(counters.under_replay(profile, work.kernels(), source.directory.gpus)) if profile.kernels else []
    )
    waited_ns = {
        busy.gpu.key: time_ns
        for busy, gpu in zip(work.busy, gpus, strict=True)
        if (time_ns := gpu.examined.communication_ns + gpu.examined.overlapped_communication_ns)
    }
    main, main_faults, plan = None, [], None
    partners = job.job.partners if job else NO_PARTNERS
    with_samples: dict[str, SampledGpu] = {}
    readers: dict[str, Sequence[Reader]] = {}
    for graph in step_graphs(source, found if steady else [], work.busy, waited_ns, partners):
        users = [
            ExaminedGpu(graph, gpu, accounts.gpus[gpu.key], steady.get(gpu.key), host) for gpu in graph.gpus
        ]
        faults: list[Fault] = []
        for each in users:
            readers[each.gpu.label] = each.readers
            sampled = SampledGpu.of(each, idle.long_gap_ns(each))
            with_samples |= {each.gpu.label: sampled} if sampled else {}
            stall = stalls.host_stall(sampled, found) if sampled else None
            if stall:
                findings.append(stall.finding)
                faults += filter(None, [stall.fault])
            faults += filter(None, _idle_time_rules(each, sampled, stall.steps if stall else stalls.NONE))
            faults += filter(None, _apply_rules(each, profile, readings.get(each.gpu.key, {}), attribution))
            if job:
                faults += filter(
                    None, (communication.straggler(each, job), communication.exposed_communication(each, job))
                )
        replayed = Replayed(graph)
        own, own_plan = Planner(replayed.unprofiled, faults, users[0].scale * graph.steps).results()
        # The replayed steps do not show how rare a stall is, so it has its finding already.
        findings += [each for each in own if each.kind != "host_stall"]
        if main is None:
            main, main_faults, plan = replayed, faults, own_plan
    findings = _ranked(findings)
    replay = main.summary if main else None
    busy_by_label = {busy.gpu.label: busy for busy in work.busy}
    unadvised = unadvised_shares(
        gpus,
        findings,
        lambda label: efficiency(busy_by_label[label], found if steady else []),
        lambda label: with_samples[label].in_pauses() if label in with_samples else "",
        readers,
        job.communication if job else None,
        source.stored.rows("graphs") > 0,
    )
    return Diagnosed(Diagnosis(gpus, findings, plan, unadvised, replay), main, main_faults)


def _hold_most_work(source: Source, found: Sequence[StepSeries]) -> bool:
    """If they do not, the loop is only one phase of the program."""
    if any(each.scope for each in found):
        return True
    rows = sum(map(source.stored.rows, ("kernels", "graphs")))
    return sum(len(each.starts_ns) * each.work for each in found) >= rows / 2


def _idle_time_rules(gpu: ExaminedGpu, sampled: SampledGpu | None, stalled: Intervals) -> list[Fault | None]:
    return [
        graphs.launch_bound(gpu),
        idle.hidden_sync(gpu, sampled),
        idle.allocation_in_loop(gpu),
        starvation.starved(gpu, sampled, stalled),
    ]


def _apply_rules(
    gpu: ExaminedGpu, profile: Profile, readings: dict[str, Rows], attribution: Callable[[], Attribution]
) -> Iterator[Fault | None]:
    yield from (copies.pageable_copies(gpu), copies.small_copies(gpu), copies.exposed_copies(gpu))
    shapes = launches.Launches(gpu)
    # Grids that were meant to share the GPU are not too small.
    yield streams.default_stream(gpu) or shapes.small_grid()
    yield from (shapes.low_occupancy(), shapes.tail_wave(), machine.throttling(gpu, readings))
    yield from counters.in_trace(gpu, profile)
    if len(gpu.kernels):
        yield from _busy_time_rules(KernelRows(gpu, attribution))


def _busy_time_rules(kernels: KernelRows) -> list[Fault | None]:
    """The kernels of attention, experts and the optimizer are left to the fixes that are made for them."""
    found, in_optimizer = attention.find_attention(kernels), fusion.find_adam(kernels)
    has_attention = bool((found.scores | kernels.of("attention")).any())
    loops, is_group = experts.find_loops(kernels), convolutions.find_groups(kernels)
    layout = fusion.layout_conversion(kernels)
    return [
        precision.full_precision(kernels, found.products, in_optimizer, is_group),
        precision.no_tf32(kernels),
        precision.double_precision(kernels),
        alignment.misaligned_matmul(kernels, found.products),
        attention.unfused_attention(kernels, found),
        experts.expert_loop(kernels, loops),
        aggregation.unfused_aggregation(kernels),
        fusion.unfused_optimizer(kernels, in_optimizer),
        layout,
        convolutions.grouped_convolution(kernels, is_group),
        fusion.unfused_elementwise(kernels, in_optimizer | (loops.number >= 0), layout, has_attention),
    ]


def _ranked(findings: list[Finding]) -> list[Finding]:
    """A fault that several processes have is one finding."""
    merged: dict[Kind, Finding] = {}
    for finding in sorted(findings, key=lambda each: -(each.saving_percent or 0)):
        worse = merged.get(finding.kind, finding)
        merged[finding.kind] = replace(worse, gpus=list(dict.fromkeys(worse.gpus + finding.gpus)))
    return list(merged.values())
