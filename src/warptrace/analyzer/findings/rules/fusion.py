"""Passes over memory that one kernel, or another layout, would make needless."""

import numpy as np

from warptrace.analyzer.engine.columns import Array
from warptrace.analyzer.findings.advice import KEEP_FUSED_ATTENTION, advice_for
from warptrace.analyzer.findings.examined import Fault
from warptrace.analyzer.findings.kernel_rows import KernelRows
from warptrace.analyzer.findings.rules.precision import CUDNN_BATCH_NORM
from warptrace.analyzer.operators import adam
from warptrace.analyzer.replay import edits

_CONVERSIONS = r"nchwToNhwc|nhwcToNchw|^batched_transpose_\d"
_DEPTHWISE = r"conv_depthwise2d\w+<.*(BFloat16|Half)"  # PyTorch's own. In 32 bits, cuDNN's are no faster
# Kernels that are slower with the channels first, and what is left of them with the channels last.
_CHANNELS_FIRST = {
    "batch_norm_backward_kernel": 0.35,
    "batch_norm_(collect_statistics|transform_input)_kernel": 0.6,
    CUDNN_BATCH_NORM: 0.7,
    _DEPTHWISE: 0.25,
}
_EAGER = r"at::native|_ZN2at6native|softmax_warp_|\bbn_(fw|bw)_|^cupyx?_"
_LONG_NS = 10_000  # the time of shorter kernels is mostly their launch, which is another finding
_LEAST_GAIN = 0.05  # of the kernels' time
_LONGEST_RUN = 32  # a longer one is a loop, whose rounds seldom fuse
_OTHER_INPUTS = 0.05  # the share of a run's other kernels that stays, for what only they read or write
_BY_ROW = "vectorized_layer_norm_kernel"  # a block for each row, however short
_NORM = 1.5  # a compiled norm's time, at most, over that of the longest other kernel in its run
_CONVOLUTIONAL = 0.01  # the share of convolutions among kernels, from about which Inductor changes layouts
# Fused, Adam reads or writes 7 tensors as large as the weights, and otherwise 18 to 20.
_FUSED_ADAM = 0.38


def find_adam(kernels: KernelRows) -> Array:
    return adam.within_update(kernels.runs(kernels.of(*adam.CATEGORIES)), kernels.named)


def unfused_optimizer(kernels: KernelRows, in_optimizer: Array) -> Fault | None:
    if not in_optimizer.any():
        return None
    rows = kernels.rows.take(in_optimizer)
    evidence = (
        f"Adam runs {kernels.gpu.often(len(rows), 'kernels')}, which take {kernels.time_of(in_optimizer)}."
    )
    runs = kernels.runs(in_optimizer)[in_optimizer]
    edit = edits.fused(kernels.gpu.graph, "The optimizer is fused", rows, runs, _FUSED_ADAM)
    return kernels.fault("unfused_optimizer", in_optimizer, kernels.durations, evidence, edit)


def layout_conversion(kernels: KernelRows) -> Fault | None:
    is_conversion = kernels.named(_CONVERSIONS)
    left = np.select([kernels.named(each) for each in _CHANNELS_FIRST], list(_CHANNELS_FIRST.values()), 1)
    is_slowed, factors = left < 1, np.where(is_conversion, 0, kernels.shortened(left))
    gains = kernels.durations * (1 - factors)
    if not (
        kernels.matters(kernels.durations[is_conversion | kernels.named(_DEPTHWISE)].sum())
        and kernels.matters(gains.sum(), _LEAST_GAIN)
    ):
        return None
    evidence = f"Conversions between NCHW and NHWC take {kernels.time_of(is_conversion)}." * bool(
        is_conversion.any()
    )
    if is_slowed.any():
        evidence += (
            f" Batch norms or depthwise convolutions, slower in NCHW, take {kernels.time_of(is_slowed)}."
        )
    changes = [
        edits.gone(kernels.gpu.graph, "The channels are last", kernels.rows.take(is_conversion)),
        edits.capped("", kernels.rows, factors),
    ]
    return kernels.fault("layout_conversion", is_conversion | is_slowed, gains, evidence.strip(), *changes)


def _rewritten(durations: Array, runs: Array, is_by_row: Array) -> Array:
    """The factors for norms, which move no more bytes than the kernels beside them."""
    longest = np.zeros(runs.max() + 1)
    np.maximum.at(longest, runs, durations * ~is_by_row)
    most = np.where(is_by_row & (longest[runs] > 0), _NORM * longest[runs], np.inf)
    factors: Array = np.minimum(most / np.maximum(durations, 1), 1)
    return factors


def unfused_elementwise(
    kernels: KernelRows, is_left_out: Array, layout: Fault | None, has_attention: bool
) -> Fault | None:
    """A fused run takes about as long as its longest kernel. A server's model is not its user's to change."""
    if kernels.gpu.framework not in ("pytorch", "cupy"):
        return None
    is_eager = kernels.is_pointwise & kernels.named(_EAGER) & ~is_left_out
    steps = np.searchsorted(kernels.gpu.step_starts, kernels.rows["start_ns"], "right")
    places = np.arange(len(steps))
    runs = kernels.runs(is_eager, steps)
    firsts = np.maximum.accumulate(places * (np.diff(runs, prepend=-1) != 0))
    runs = kernels.runs(is_eager, steps, (places - firsts) // _LONGEST_RUN)
    is_chosen = (runs >= 0) & (np.bincount(runs + 1)[runs + 1] > 1)
    if not is_chosen.any():
        return None
    rows, runs = kernels.rows.take(is_chosen), np.unique(runs[is_chosen], return_inverse=True)[1]
    rewritten = _rewritten(rows["duration_ns"], runs, kernels.named(_BY_ROW)[is_chosen])
    durations, gains = rows["duration_ns"] * rewritten, np.zeros(len(is_chosen))
    gains[is_chosen] = rows["duration_ns"] - durations * edits.fused_factors(durations, runs, _OTHER_INPUTS)
    if not kernels.matters(gains[kernels.durations >= _LONG_NS].sum(), _LEAST_GAIN):
        return None
    gpu, count = kernels.gpu, int(runs.max()) + 1
    evidence = (
        f"{gpu.often(len(rows), 'kernels').capitalize()} only stream through memory, in runs of "
        f"{len(rows) / count:.0f} on average. They take {kernels.time_of(is_chosen)}."
    )
    changes = [
        edits.fused(gpu.graph, "Elementwise kernels are fused", rows, runs, _OTHER_INPUTS),
        edits.capped("", rows, rewritten),
    ]
    if layout and kernels.of("convolution").mean() > _CONVOLUTIONAL:
        evidence += " Compiling also puts a convolutional network's channels last, which the saving includes."
        changes += layout.edits
    fault = kernels.fault("unfused_elementwise", is_chosen, gains, evidence, *changes, runs=gpu.each(count))
    if fault and has_attention:
        return fault._replace(fix=f"{advice_for(fault.kind, fault.readers).fix} {KEEP_FUSED_ATTENTION}")
    return fault
