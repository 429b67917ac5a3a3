"""What a diagnosis holds. Times are nanoseconds, and None means "not measured"."""

from typing import Literal

from msgspec import Struct

from warptrace.analyzer.replay.figures import Replay
from warptrace.analyzer.time.figures import TimeAccount
from warptrace.analyzer.time.steps import StepTimes

MemoryKind = Literal["out_of_memory", "memory_leak", "fragmentation"]  # their fixes save no time
Kind = Literal[
    MemoryKind,
    "launch_bound",
    "hidden_sync",
    "pageable_copies",
    "small_copies",
    "exposed_copies",
    "allocation_in_loop",
    "starved",
    "host_stall",
    "default_stream",
    "small_grid",
    "low_occupancy",
    "tail_wave",
    "throttling",
    "straggler",
    "exposed_communication",
    "full_precision",
    "no_tf32",
    "double_precision",
    "misaligned_matmul",
    "unfused_attention",
    "expert_loop",
    "unfused_aggregation",
    "unfused_elementwise",
    "layout_conversion",
    "grouped_convolution",
    "unfused_optimizer",
    "uncoalesced",
    "divergence",
    "spills",
    "bank_conflicts",
]


class GpuDiagnosis(Struct, frozen=True):
    gpu: str  # its label
    session: TimeAccount
    examined: TimeAccount  # the range that the findings are about
    is_steady: bool  # whether that is the steady steps, or else from the first work to the last
    steps: StepTimes | None


class Culprit(Struct, frozen=True):
    kernel: str
    evidence: str
    saving_ns: int | None


class Finding(Struct, frozen=True):
    kind: Kind
    title: str
    gpus: list[str]  # the labels of all that have it. The evidence is of the first
    evidence: str
    kernels: list[Culprit]  # the few that cost most
    fix: str
    saving_ns: int | None  # what this fix alone saves in the examined range, by the replay
    saving_percent: float | None  # of that range's observed time, less what recording took of it
    saving_per_step_ns: float | None
    example: tuple[int, int] | None  # the start and end of a range that shows it
    numbers: dict[str, float] = {}  # those of the evidence. Counts and times are a step's, or else the run's
    places: list[str] = []  # the few layers and lines that it costs most in
    numerics: str | None = None  # how the fix changes results. None if it does not
    lacks_shapes: bool = False  # whether a recording with --torch-shapes would tell more


class PlannedFix(Struct, frozen=True):
    kind: Kind
    title: str
    step_ns: float  # with this fix and all before it


class FixPlan(Struct, frozen=True):
    """Times are a step's, or the run's if it has none. Recording's cost is left out where it is known."""

    step_ns: float  # with no fix
    fixes: list[PlannedFix]  # each gains the most of those that are left


class Share(Struct, frozen=True):
    part: str  # of a `TimeAccount`
    gpu: str  # the label of the one where it is largest
    percent: float  # of the examined range's observed time
    explanation: str


class Diagnosis(Struct, frozen=True):
    gpus: list[GpuDiagnosis]
    findings: list[Finding]  # from the greatest share saved down
    plan: FixPlan | None  # for the process or job with the most work, as is `replay`
    unadvised: list[Share]  # the large shares of the time that no finding is about
    replay: Replay | None
