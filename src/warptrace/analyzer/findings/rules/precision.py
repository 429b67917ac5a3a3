"""Kernels that compute with more bits than they may need."""

import numpy as np

from warptrace.analyzer import units
from warptrace.analyzer.engine.columns import Array
from warptrace.analyzer.findings.advice import ALL_BUT_GROUPS, advice_for
from warptrace.analyzer.findings.examined import Fault
from warptrace.analyzer.findings.kernel_rows import KernelRows
from warptrace.analyzer.findings.rules.alignment import aligned_factors, foreseen_factors
from warptrace.analyzer.findings.rules.products import bounded, rate_of
from warptrace.analyzer.knowledge.kernels import PRODUCTS, kind_of
from warptrace.analyzer.knowledge.libraries import is_librarys
from warptrace.analyzer.knowledge.peaks import product_time_ratio
from warptrace.analyzer.knowledge.precisions import Precision
from warptrace.analyzer.replay import edits

_HALF_THE_BYTES = 0.55
_MIXED = 0.1  # the time in 16-bit products, against that in 32-bit ones, from which a program is mixed
_BLOCK_NS = 80  # the least that a block takes of a multiprocessor, as measured on an H200
CUDNN_BATCH_NORM = "bn_(fw_tr|bw)_1C11"  # in training, with the channels first
# What is left of a convolutional network's other kernels in BF16. PyTorch leaves cuDNN's batch norm there.
_IN_BF16 = {
    CUDNN_BATCH_NORM: 1.4,
    "bn_fw_inf": 0.85,
    "nchwToNhwc|nhwcToNchw": 0.8,
    "::elementwise_kernel<|reduce_kernel": 0.8,  # with strides, they compute more than they move
}
_DEPTHWISE = 0.15  # cuDNN has kernels made for depthwise convolutions only in 16 bits
# Autocast casts to 32 bits and back around a softmax. That of long rows is slow beside those casts.
_WIDENED = {"softmax_warp": 2.7, "cunn_SoftMax": 1.7}
_FUSED_ATTENTION = 1.5  # times the share that is left of a product, since its softmax stays in 32 bits
_CASTS = 1.5  # more kernels for each product under autocast


def _single_products(kernels: KernelRows) -> tuple[Array, Array]:
    """A library's 32-bit products: those without tensor cores, and those in TF32."""
    is_product = kernels.of("matmul", "convolution") & kernels.where(is_librarys)
    is_plain = kernels.computes_in("fp32") & kernels.where(lambda name: kind_of(name).tensor_cores is False)
    return is_product & is_plain, is_product & kernels.computes_in("tf32")


def _faster(kernels: KernelRows, old: Precision, new: Precision) -> float:
    return product_time_ratio(kernels.gpu.gpu.properties, old, new)


def _on_tensor_cores(kernels: KernelRows, new: Precision) -> Array:
    """The factors for 32-bit products, some of which would be misaligned there."""
    is_plain, is_tf32 = _single_products(kernels)
    factors = np.where(is_tf32, _faster(kernels, "tf32", new), _faster(kernels, "fp32", new))
    aligned = foreseen_factors(kernels, 4 if new == "tf32" else 2)
    factors = np.where(is_tf32, factors * aligned_factors(kernels) / aligned, factors)
    if kernels.peaks and {"fp32", new} <= (rates := kernels.peaks.flops_per_second).keys():
        factors = np.fmax(factors, rates["fp32"] / rates[new] / aligned * (is_plain & (aligned < 1)))
    return bounded(kernels, factors, 1 if new == "tf32" else _HALF_THE_BYTES)


def _around_products(kernels: KernelRows) -> Array:
    """The factors for the other kernels, once a model that is all in 32 bits has 16-bit activations."""
    if kernels.gpu.framework == "jax":
        return kernels.shortened(np.where(kernels.is_pointwise, _HALF_THE_BYTES, 1))
    factors = np.ones(len(kernels.rows))
    if kernels.gpu.framework != "pytorch":
        return factors
    # Autocast keeps layer norms in 32 bits, and casting around them costs what the rest gains.
    if kernels.of("convolution").any() and not kernels.named("(?i)(layer|group|rms)_?norm|rsqrt").any():
        factors = np.select(
            [*map(kernels.named, _IN_BF16), kernels.of("elementwise")],
            [*_IN_BF16.values(), _HALF_THE_BYTES],
            1,
        )
    factors = np.select([*map(kernels.named, _WIDENED)], [*_WIDENED.values()], factors)
    return np.where(factors < 1, kernels.shortened(factors), factors)


def full_precision(
    kernels: KernelRows, in_attention: Array, in_optimizer: Array, is_group: Array
) -> Fault | None:
    is_plain, is_tf32 = _single_products(kernels)
    is_narrow = kernels.of(*PRODUCTS) & kernels.computes_in("bf16", "fp16", "fp8")
    is_mixed = kernels.durations[is_narrow].sum() > _MIXED * kernels.durations[is_plain | is_tf32].sum()
    # PyTorch's fallback for attention widens its inputs, whatever autocast says.
    is_single = (is_plain | is_tf32) & ~(in_attention & is_mixed)
    is_fused = kernels.of("attention") & kernels.computes_in("fp32") & kernels.where(is_librarys)
    is_depthwise = kernels.named("grouped_direct_kernel") & kernels.computes_in("fp32")
    is_depthwise |= is_depthwise.any() & is_tf32 & kernels.named(r"_g([2-9]|\d\d+)_")
    is_single = (is_single | is_fused | is_depthwise) & ~is_group
    is_depthwise &= ~is_group
    if _faster(kernels, "fp32", "fp16") == 1 or not kernels.matters(kernels.durations[is_single].sum()):
        return None
    others = 1 if is_mixed else _around_products(kernels)
    factors, is_plain = np.where(is_single, _on_tensor_cores(kernels, "fp16"), others), is_plain & is_single
    factors[is_fused] = kernels.shortened(_FUSED_ATTENTION * _faster(kernels, "fp32", "fp16"))[is_fused]
    factors[is_depthwise] = kernels.shortened(_DEPTHWISE)[is_depthwise]
    plain_percent = float(100 * kernels.durations[is_plain].sum() / kernels.durations[is_single].sum())
    rate, numbers = rate_of(kernels, is_single)
    evidence = f"Products in 32 bits take {kernels.time_of(is_single)}.{rate}"
    if is_plain.any():
        evidence += f" {units.percent(plain_percent)} of that time is without tensor cores."
    if is_mixed:
        evidence += " Other products have 16 bits, so these were left out, or kept wide on purpose."
    changes = [
        edits.capped("Products run in 16 bits", kernels.rows, factors),
        edits.slowed(kernels.rows, factors),
    ]
    # A model that generates is loaded in 16 bits, and so needs no autocast.
    if kernels.gpu.framework == "pytorch" and not (is_mixed or kernels.gpu.generates):
        changes.append(edits.with_more_launches(kernels.rows.take(is_single), _CASTS))
        # Fused, the kernels that autocast keeps wide read and write the products' 16 bits.
        wide = kernels.is_pointwise & (factors >= 1) & ~in_optimizer & ~kernels.named(CUDNN_BATCH_NORM)
        changes.append(
            edits.scaled_once_faster(kernels.rows.take(wide), kernels.shortened(_HALF_THE_BYTES)[wide])
        )
    gains = kernels.durations * (1 - factors)
    fault = kernels.fault(
        "full_precision",
        is_single,
        gains,
        evidence,
        *changes,
        without_tensor_cores_percent=plain_percent,
        **numbers,
    )
    if fault and is_group.any() and not is_mixed:
        return fault._replace(fix=advice_for(fault.kind, fault.readers, ALL_BUT_GROUPS).fix)
    return fault


def no_tf32(kernels: KernelRows) -> Fault | None:
    """Only for matrix products, since cuDNN uses TF32 unasked wherever that is faster."""
    is_plain = _single_products(kernels)[0] & kernels.of("matmul")
    if _faster(kernels, "fp32", "tf32") == 1 or not kernels.matters(kernels.durations[is_plain].sum()):
        return None
    factors = np.where(is_plain, _on_tensor_cores(kernels, "tf32"), 1)
    rate, numbers = rate_of(kernels, is_plain)
    evidence = f"Products without tensor cores take {kernels.time_of(is_plain)}.{rate}"
    edit = edits.capped("Products run in TF32", kernels.rows, factors)
    return kernels.fault("no_tf32", is_plain, kernels.durations * (1 - factors), evidence, edit, **numbers)


def double_precision(kernels: KernelRows) -> Fault | None:
    """Of an array library's kernels, whose names have their types. Counters tell of the program's own."""
    is_double = kernels.computes_in("fp64") & kernels.where(is_librarys)
    if not kernels.gpu.framework or not kernels.matters(kernels.durations[is_double].sum()):
        return None
    rates = kernels.peaks.flops_per_second if kernels.peaks else {"fp64": 1, "fp32": 1}
    factors = np.where(kernels.of("matmul"), rates["fp64"] / rates["fp32"], _HALF_THE_BYTES)
    # With one element to a thread, as in CuPy, starting the blocks can take longer than moving their bytes.
    blocks = np.prod([np.maximum(kernels.rows[f"grid_{axis}"], 1.0) for axis in "xyz"], axis=0)
    starting_ns = blocks * _BLOCK_NS / (kernels.gpu.gpu.properties.multiprocessors or np.inf)
    factors = np.maximum(factors, starting_ns / np.maximum(kernels.durations, 1))
    factors = np.where(is_double, kernels.shortened(factors), 1)
    evidence = f"Kernels on 64-bit arrays take {kernels.time_of(is_double)}."
    edit = edits.scaled("Arrays have 32 bits", kernels.rows["node"], factors)
    return kernels.fault("double_precision", is_double, kernels.durations * (1 - factors), evidence, edit)
