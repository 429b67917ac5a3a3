"""What a kernel does, by its name."""

import functools
import re
from typing import Literal, NamedTuple, get_args

from warptrace.analyzer.collectives.kernels import operation_of
from warptrace.analyzer.knowledge.precisions import Precision, precision_of, uses_tensor_cores

Category = Literal[
    "matmul",
    "attention",
    "convolution",
    "moe",
    "recurrent",
    "normalization",
    "softmax",
    "pooling",
    "reduction",
    "elementwise",
    "copy",
    "layout",
    "indexing",
    "quantization",
    "optimizer",
    "sort",
    "fft",
    "communication",
    "other",
]
CATEGORY_LABELS: dict[Category, str] = {each: each.capitalize() for each in get_args(Category)} | {
    "matmul": "Matrix product",
    "moe": "Mixture of experts",
    "copy": "Cast or copy",
    "layout": "Layout change",
    "fft": "FFT",
}
PRODUCTS: tuple[Category, ...] = ("matmul", "attention", "convolution", "moe")


class KernelKind(NamedTuple):
    category: Category
    precision: Precision | None  # None if the name does not say
    tensor_cores: bool | None  # likewise


class Family(NamedTuple):
    category: Category
    pattern: str  # of any case
    source: str


# The first that matches holds, so the particular comes before the general.
FAMILIES = (
    Family("attention", r"^triton_\w+?_fused_\w*flex_attention", "Inductor's flex attention"),
    Family("convolution", r"^triton_tem_\w*convolution", "Inductor's templates"),
    Family("matmul", r"^triton_(tem_|b?mm)", "Inductor's templates"),
    Family("optimizer", r"^triton_for_", "Inductor's foreach kernels"),
    Family("elementwise", r"^triton_poi_|^triton_(_\d\w*)?$", "Inductor's pointwise and unnamed kernels"),
    Family("softmax", r"^triton_(red|per)_\w*softmax", "Inductor's reductions, named by their operators"),
    Family("normalization", r"^triton_(red|per)_\w*(_norm|rsqrt)", "Inductor's reductions"),
    Family("reduction", r"^triton_(red|per|spl)_", "Inductor's reductions"),
    Family("layout", r"^(wrapped|input|loop)_(transpose|concatenate|pad|slice)", "XLA's fusions"),
    Family("reduction", r"^(wrapped|input|loop)_reduce", "XLA's fusions"),
    Family("indexing", r"^(wrapped|input|loop)_(scatter|gather|dynamic)", "XLA's fusions"),
    Family("elementwise", r"^(wrapped_\w+|(loop|input)_\w*fusion\w*|fusion[_\d]*)$", "XLA's fusions"),
    Family(
        "layout",
        r"nchwToNhwc|nhwcToNchw|n[chw]{3}AddPadding|tensorTransform|rescale_qkv|(?<!conv_)transpose(?!d)"
        r"|SwapDimension",
        "cuDNN, MIOpen, PyTorch and TensorFlow",
    ),
    Family("indexing", r"embedding_(backward|codegen)|reshape_and_cache|kv_?cache\w*$", "FBGEMM and vLLM"),
    Family(
        "moe",
        r"moe|expert|_matmul_ogs|_finalize_matmul|^bmm_\w+_dynB|routing|topk_?(softmax|gating)",
        "vLLM, SGLang, TensorRT-LLM and Triton's kernels",
    ),
    Family(
        "attention",
        r"attention|attn|fmha|flash_?(fwd|bwd)|flash::|sdpa|Batch(Prefill|Decode)|(^|_)mla_|MergeState|^sage_"
        r"|compute_dot_do_o|convert_dq|^_fwd_(grouped_)?kernel|^bwd_(kernel_(d[kq]|fuse)|preprocess)",
        "FlashAttention, cuDNN, xFormers, FlashInfer, vLLM, SGLang, SageAttention and AOTriton",
    ),
    Family(
        "recurrent",
        r"lstm|(?<![a-z])(gru|rnn)|RNNcell|^GENERIC_elementWise|selective_(scan|state)|ssm_|gated_delta|chunk_(scan|state)",
        "cuDNN, Mamba and llama.cpp",
    ),
    Family(
        "convolution",
        r"conv(?!er)|[dw]grad|fprop|winograd|[sh\d]cudnn|implicit_?gemm|^igemm_|im\dd?2?col|col2im|bwd_weight"
        r"|computeOffsetsKernel|^fft[12]d_|_gcgemm|flip_filter",
        "cuDNN, CUTLASS, MIOpen, Composable Kernel and PyTorch",
    ),
    Family(
        "matmul",
        r"(?<!fb)gem[mv]|^nvjet|^Cijk_|matmul|mul_mat|^bmm_|splitK|marlin|machete|scaled_mm|cublas|wvSplit",
        "cuBLAS, CUTLASS, Tensile, XLA, vLLM and llama.cpp",
    ),
    Family(
        "optimizer",
        r"(?<![a-z])(adam|sgd|lamb(?!da))|Fused(Adam|Sgd)|Apply(Adam|Momentum|Gradient)|adagrad|rmsprop"
        r"|multi_tensor_apply",
        "PyTorch, Apex, DeepSpeed and TensorFlow",
    ),
    Family(
        "normalization",
        r"(layer|rms|batch|group|instance|l2)_?norm|(?<![a-z])(bn_(fw|bw)|ln_(fwd|bwd))|GammaBeta|RowwiseMoments"
        r"|Compute(Internal|BackwardFused|Fused)(Gradients|Params)|cuComputeGradInput",
        "PyTorch, cuDNN, MIOpen, Apex, Transformer Engine and vLLM",
    ),
    Family("softmax", r"softmax|nll_loss|cross_?entropy|xent", "PyTorch, cuDNN and TensorFlow"),
    Family("pooling", r"pool(?!ed)|upsample|grid_sampler", "PyTorch, cuDNN and MIOpen"),
    Family(
        "quantization",
        r"quant(?!ile)|fp8rowwise|qparam|cast_to_fp8",
        "vLLM, TensorRT-LLM, FBGEMM, DeepSeek and llama.cpp",
    ),
    Family("sort", r"sort|top_?[kp]|radix(Find|Select)|unique", "CUB, rocPRIM, PyTorch and FlashInfer"),
    Family("fft", r"fft|^sp(Radix|Vector|P\w+2D)|spRealComplex", "cuFFT and rocFFT"),
    Family(
        "elementwise",
        r"rotary|rope|act_and_mul|silu|[gr]elu|swiglu|dropout|(?<![a-z])[sd]?axpy|bin_bcast|^unary_|^scale_"
        r"|scalePackedTensor|op_generic_tensor|OpTensor|SubTensorOp|fill|random|^epilogue::"
        r"|^cupy_(?!sum|m[aei])|^cupyx_scipy_special",
        "vLLM, cuDNN, MIOpen, cuBLAS, llama.cpp and CuPy",
    ),
    Family(
        "indexing",
        r"embedding|index(?!\w*elementwise)(?<!with_index)|index_elementwise|indices|gather|scatter|get_rows"
        r"|bucketize|grad_weight|csr|spmm|cusparse",
        "PyTorch, FBGEMM, cuSPARSE and llama.cpp",
    ),
    Family("layout", r"CatArray|concat|permute|_pad|^pad|roll_cuda", "PyTorch, FBGEMM and llama.cpp"),
    Family(
        "reduction",
        r"reduc|scan|cumsum|histogram|argm(ax|in)|DeviceSelect|dot_kernel|nrm2|lpnorm|^cupy_(sum|m(ax|in|ean))",
        "PyTorch, CUB, cuBLAS and CuPy",
    ),
    Family(
        "copy",
        r"copy|memcpy|^cpy_|convertTensor",
        "PyTorch's and cuDNN's casts, ROCm's runtime and llama.cpp",
    ),
    Family("elementwise", r"elementwise|pointwise|EigenMetaKernel|nvfuser|^fused_", "PyTorch and TensorFlow"),
)
# Searching in lower case is several times as quick as ignoring case.
_FAMILIES = [(re.compile(each.pattern.lower()), each.category) for each in FAMILIES]
_FUNCTION = re.compile(r"((?:\(anonymous namespace\)|<unnamed>|[^<(])*)")
_WRAPPER = re.compile(r"^(cutlass|at::|ck_tile::|thrust::|rocprim::|std::enable_if)")
_SIZING = re.compile("DeviceSelect|write_indices|flag_kernel|rocprim::.*partition_(kernel|config)")
_LONGEST_NAME = 2000  # templates run to megabytes, and their start tells enough


@functools.lru_cache(1 << 16)
def kind_of(kernel: str | None) -> KernelKind:
    if operation_of(kernel):
        return KernelKind("communication", None, False)
    name = (kernel or "")[:_LONGEST_NAME].removeprefix("void ")
    category = _category(name)
    precision = precision_of(name)
    if category in PRODUCTS:
        return KernelKind(category, precision, uses_tensor_cores(name))
    return KernelKind(category, precision, None if category in ("other", "recurrent") else False)


def sizes_its_result(kernel: str | None) -> bool:
    """Whether the size of its result depends on data, as with `nonzero` and `unique`."""
    return bool(_SIZING.search((kernel or "")[:_LONGEST_NAME]))


def _category(name: str) -> Category:
    """By the function's own name, and where that is a library's wrapper, by its arguments."""
    found = _FUNCTION.match(name)
    function = found[1] if found else ""
    if "elementwise_kernel" in function and "copy_kernel" in name:
        return "copy"
    return _family(function) or (_family(name) if _WRAPPER.search(function) else None) or "other"


@functools.lru_cache(1 << 12)
def _family(text: str) -> Category | None:
    text = text.lower()
    return next((category for pattern, category in _FAMILIES if pattern.search(text)), None)
