"""Grouped convolutions that cuDNN runs one group at a time, for want of a kernel for them all."""

import numpy as np

from warptrace.analyzer.engine.columns import Array
from warptrace.analyzer.engine.grouping import group
from warptrace.analyzer.findings.examined import Fault
from warptrace.analyzer.findings.kernel_rows import KernelRows
from warptrace.analyzer.knowledge.kernels import kind_of
from warptrace.analyzer.knowledge.peaks import product_time_ratio
from warptrace.analyzer.replay import edits

_LEAST_STREAMS = 3


def find_groups(kernels: KernelRows) -> Array:
    """cuDNN spreads the groups over streams of its own, which run nothing else of the model's."""
    is_convolution = kernels.of("convolution")
    if kernels.gpu.framework != "pytorch" or not is_convolution.any():
        return np.zeros(len(kernels.rows), bool)
    streams, _ = group(kernels.rows["process"], kernels.rows["stream"])
    is_models = np.bincount(streams, ~is_convolution & ~kernels.of("layout", "indexing")) > 0
    is_group: Array = is_convolution & ~is_models[streams]
    return is_group & (len(np.unique(streams[is_group])) >= _LEAST_STREAMS)


def grouped_convolution(kernels: KernelRows, is_group: Array) -> Fault | None:
    is_slow = is_group & kernels.computes_in("bf16", "fp16")
    is_slow &= kernels.where(lambda name: kind_of(name).tensor_cores is False)
    left = product_time_ratio(kernels.gpu.gpu.properties, "fp32", "tf32")
    if left == 1 or not kernels.matters(kernels.durations[is_slow].sum()):
        return None
    factors = np.where(is_slow, kernels.shortened(left), 1)
    evidence = f"Its groups run one by one, without tensor cores. They take {kernels.time_of(is_slow)}."
    edit = edits.scaled("The grouped convolution runs in TF32", kernels.rows["node"], factors)
    return kernels.fault("grouped_convolution", is_slow, kernels.durations * (1 - factors), evidence, edit)
