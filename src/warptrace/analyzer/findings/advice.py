"""What each finding is called, and how to fix it in the program's own framework and on its GPU."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from warptrace.analyzer.findings.figures import Kind
from warptrace.analyzer.knowledge.libraries import Framework
from warptrace.analyzer.terms import terms_of

# "generation" is PyTorch that makes tokens, "torch.cuda" PyTorch on NVIDIA's or AMD's GPUs, and
# "torch.float16" that on a GPU without BF16.
# "cuda" and "hip" are programs with no framework, "nvidia" and "amd" any on that vendor's GPUs, and
# "float16" any on a GPU without BF16.
Reader = (
    Framework
    | Literal["generation", "torch.float16", "torch.cuda", "cuda", "hip", "nvidia", "amd", "float16"]
)
_BF16 = {"dtype": "bfloat16", "short_dtype": "bf16", "cuda_type": "CUDA_R_16BF"}
_FP16 = {"dtype": "float16", "short_dtype": "fp16", "cuda_type": "CUDA_R_16F"}
_BY_VENDOR: dict[str, tuple[Reader, Reader]] = {"nvidia": ("cuda", "nvidia"), "amd": ("hip", "amd")}


class Advice(NamedTuple):
    title: str
    fix: str  # for any program
    how: Mapping[Reader, str] = {}
    numerics: str | None = None  # how the fix changes results


_ROUNDING = "Results change by rounding only."
_RANDOM = "Results change by rounding, and any random numbers, as of dropout, differ."
_ADVICE: dict[Kind, Advice] = {
    "launch_bound": Advice(
        "Runs of tiny kernels are launch-bound",
        "Launch the step as one graph, or fuse its kernels. A larger batch helps too.",
        {
            "server": "Let the server capture graphs: drop vLLM's `--enforce-eager` or SGLang's "
            "`--disable-cuda-graph`, and have it capture batches as large as these.",
            "generation": 'In Transformers, `generate(..., cache_implementation="static")` lets it '
            "compile and capture the decode step.",
            "pytorch": '`torch.compile(model, mode="reduce-overhead")` does both.',
            "jax": "Put the whole step under one `jax.jit`, and its loops in `jax.lax.scan`.",
            "tensorflow": "Put the whole step under one `tf.function(jit_compile=True)`.",
            "cupy": "`stream.begin_capture()` captures a graph, and `@cupy.fuse()` fuses.",
            "cuda": "`cudaStreamBeginCapture` makes a CUDA graph of the launches as they are.",
            "hip": "`hipStreamBeginCapture` makes a HIP graph of the launches as they are.",
        },
    ),
    "hidden_sync": Advice(
        "The host waits for the GPU inside the loop",
        "Keep values on the GPU and read them seldom, so that the host can run ahead.",
        {
            "server": "Let the server schedule the next batch while this one runs: give vLLM "
            "`--async-scheduling`, or drop SGLang's `--disable-overlap-schedule`.",
            "torch.cuda": "`.item()`, `.cpu()`, a boolean index, printing a tensor and `if tensor:` "
            'all wait; `torch.cuda.set_sync_debug_mode("warn")` names the lines.',
            "pytorch": "`.item()`, `.cpu()`, printing a tensor and `if tensor:` all wait.",
            "jax": "`float(x)`, printing an array and `block_until_ready()` all wait.",
            "tensorflow": "`.numpy()` and printing a tensor both wait.",
            "cupy": "`float(x)`, `.get()` and `if array:` all wait.",
        },
    ),
    "pageable_copies": Advice(
        "Copies go through pageable memory",
        "Pin the host buffers once.",
        {
            "pytorch": "Use `pin_memory=True` and `non_blocking=True`.",
            "cupy": "Allocate them with `cupyx.empty_pinned`.",
            "cuda": "Use `cudaMallocHost` or `cudaHostRegister`.",
            "hip": "Use `hipHostMalloc` or `hipHostRegister`.",
        },
    ),
    "small_copies": Advice(
        "Many small copies", "Gather the pieces in one buffer and copy that, or keep them on the GPU."
    ),
    "exposed_copies": Advice(
        "The GPU computes nothing while it copies",
        "Copy the next batch on a stream of its own, from pinned memory, while this one is computed. Send "
        "fewer bytes: keep data on the GPU, or send it as 8 or 16 bits and convert it there.",
    ),
    "allocation_in_loop": Advice(
        "Memory is allocated and freed inside the loop",
        "Allocate once and reuse the memory.",
        {
            "pytorch": "Do not call `empty_cache()` in the loop.",
            "cupy": "Keep CuPy's memory pool on, and do not call `free_all_blocks()` in the loop.",
            "cuda": "`cudaMallocAsync` takes it from a pool.",
            "hip": "`hipMallocAsync` takes it from a pool.",
        },
    ),
    "starved": Advice(
        "The GPU is starved while the host does other work",
        "Do that work ahead, or off the launching thread.",
        {
            "server": "In a server it is scheduling, tokenizing or the wait for requests: send more at once, "
            "give the server's processes cores of their own, and let it schedule while the GPU runs.",
            "generation": "Between tokens it is sampling, stopping criteria or decoding text.",
            "pytorch": "If it prepares input, raise the `DataLoader`'s `num_workers`. If the gaps are many "
            "and short, they are PyTorch's own time, which `torch.compile` removes.",
            "jax": "If it prepares input, prefetch batches with `jax.device_put` on another thread. If it "
            'compiles again, `jax.config.update("jax_log_compiles", True)` says so.',
            "tensorflow": "If it prepares input, end the dataset with `.prefetch(tf.data.AUTOTUNE)`.",
        },
    ),
    "host_stall": Advice(
        "The host stalls the GPU now and then", "Do that work less often, or off the launching thread."
    ),
    "default_stream": Advice(
        "The default stream makes the other streams take turns",
        "Give that work a stream of its own.",
        {
            "cupy": "If it need not be ordered with the rest, create the streams with `non_blocking=True`.",
            "cuda": "If it need not be ordered with the rest, create the streams with "
            "`cudaStreamNonBlocking` or compile with `--default-stream per-thread`.",
            "hip": "If it need not be ordered with the rest, create the streams with `hipStreamNonBlocking` "
            "or compile with `-fgpu-default-stream=per-thread`.",
        },
    ),
    "small_grid": Advice(
        "Grids are too small for the GPU",
        "Split the work into more {block}s, batch several launches into one, or run independent ones on "
        "separate streams.",
    ),
    "low_occupancy": Advice(
        "Too few {warp}s fit on a multiprocessor",
        "Use less of what limits it: {shared_memory}, or {registers}. If {block}s are the limit, make them "
        "larger. A kernel that already saturates memory or arithmetic gains nothing.",
        {
            "nvidia": "`__launch_bounds__(threads, blocks)` makes the compiler fit so many blocks.",
            "amd": "The attribute `amdgpu_waves_per_eu` makes the compiler fit so many wavefronts.",
        },
    ),
    "tail_wave": Advice(
        "The last wave of {block}s leaves the GPU mostly empty",
        "Make the number of {block}s a multiple of the multiprocessors, or make them smaller and many more.",
    ),
    "throttling": Advice(
        "The clock is throttled",
        "For heat or a hardware slowdown, check cooling and the power supply. For power, ask whether the "
        "limit can be raised.",
        {"nvidia": "`nvidia-smi -q -d POWER` shows it.", "amd": "`amd-smi static --limit` shows it."},
    ),
    # The rest of these two fixes follows from what was seen, in `communication_advice`.
    "straggler": Advice("The ranks wait for the slowest", "Find out what makes it late."),
    "exposed_communication": Advice(
        "The GPU computes nothing while it communicates", "Send less, or compute meanwhile."
    ),
    "full_precision": Advice(
        "Matrix products run in 32 bits",
        "Compute them in 16 bits, on the matrix units.",
        {
            "server": "Start the server with `--dtype {dtype}`.",
            "generation": "Load the model with `dtype=torch.{dtype}`.",
            "torch.float16": 'Run the forward pass under `torch.autocast("cuda", torch.float16)`, with a '
            '`GradScaler`. Or give `TrainingArguments` `fp16=True`, or Lightning `precision="16-mixed"`.',
            "torch.cuda": 'Run the forward pass under `torch.autocast("cuda", torch.bfloat16)`. Or give '
            'Transformers\' `TrainingArguments` `bf16=True`, or Lightning `precision="bf16-mixed"`.',
            "pytorch": "Run the forward pass under `torch.autocast(device, torch.bfloat16)`.",
            "jax": "Give the layers `dtype=jnp.{dtype}`, and keep their parameters in `float32`.",
            "tensorflow": 'Call `keras.mixed_precision.set_global_policy("mixed_{dtype}")`.',
            "cupy": "Cast the matrices to `float16`.",
            "cuda": "Call `cublasGemmEx` with `{cuda_type}` inputs and `CUBLAS_COMPUTE_32F`.",
            "hip": "Call `hipblasGemmEx` with `HIP_R_16BF` inputs and `HIPBLAS_COMPUTE_32F`.",
        },
        "Inputs keep only 2 to 3 digits. Check the loss or the accuracy.",
    ),
    "no_tf32": Advice(
        "Products do not use TF32, the milder alternative to 16 bits",
        "Allow TF32 in place of 16 bits. It needs no change to the model or its tensors.",
        {
            "pytorch": 'Call `torch.set_float32_matmul_precision("high")`.',
            "jax": 'Leave `jax_default_matmul_precision` at its default, or set it to `"tensorfloat32"`.',
            "tensorflow": "Call `tf.config.experimental.enable_tensor_float_32_execution(True)`.",
            "cupy": "Set `CUPY_TF32=1`.",
            "cuda": "Call `cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH)`.",
        },
        "The products' inputs keep about 3 digits, and their range.",
    ),
    "double_precision": Advice(
        "Kernels compute in 64 bits",
        "Use 32 bits wherever 7 digits are enough.",
        {
            "pytorch": "`torch.from_numpy` keeps NumPy's `float64`: add `.float()`.",
            "cupy": "CuPy's arrays are `float64` by default: create them with `dtype=cupy.float32`.",
            "cuda": "One literal such as `0.5` makes an expression double: write `0.5f`.",
            "hip": "One literal such as `0.5` makes an expression double: write `0.5f`.",
        },
        "Values keep 7 digits of 16. A recording cannot tell whether the program needs more.",
    ),
    "misaligned_matmul": Advice(
        "Matrix sizes rule out the fast kernels",
        "Pad each size of these products to a multiple of 8, or better 64. The odd one is often a "
        "vocabulary, a hidden width or a number of classes.",
        {
            "server": "The sizes are the checkpoint's, so pad them there.",
            "pytorch": "For a vocabulary in Transformers, call "
            "`model.resize_token_embeddings(pad_to_multiple_of=64)`.",
        },
        "Padding with zeros changes only rounding. Added classes or tokens must be masked, or trained away.",
    ),
    "unfused_attention": Advice(
        "Attention writes its scores to memory",
        "Use a fused attention kernel, which never stores them.",
        {
            "server": "Choose one of the server's fused attention backends.",
            "pytorch": "Call `torch.nn.functional.scaled_dot_product_attention`, or give Transformers "
            '`attn_implementation="sdpa"`. A mask or position bias must be contiguous, or it falls back to a '
            "form that is slower still.",
            "jax": "Call `jax.nn.dot_product_attention`, in 16 bits. On NVIDIA's GPUs, give it "
            '`implementation="cudnn"`.',
        },
        _RANDOM,
    ),
    "expert_loop": Advice(
        "Experts run one by one",
        "Sort the tokens by expert, and compute all experts in one grouped product.",
        {
            "pytorch": 'Give Transformers `experts_implementation="grouped_mm"`, or call '
            "`torch.nn.functional.grouped_mm`, with weights in BF16."
        },
        _ROUNDING,
    ),
    "unfused_aggregation": Advice(
        "Rows are gathered into memory only to be summed",
        "Multiply by a sparse matrix, which sums them as it reads them.",
        {
            "pytorch": "In PyTorch Geometric, pass `to_torch_csr_tensor(edge_index.flip(0), size=nodes)` in "
            "place of `edge_index`. Otherwise use `torch.sparse.mm`, or `torch.nn.EmbeddingBag`."
        },
        _ROUNDING,
    ),
    "unfused_elementwise": Advice(
        "Each elementwise operation makes its own pass over memory",
        "Fuse each run of them into one kernel.",
        {
            "pytorch": "Use `torch.compile(model)`, with any loss inside it.",
            "cupy": "Put the expression in a function under `@cupy.fuse()`.",
        },
        _RANDOM,
    ),
    "layout_conversion": Advice(
        "Tensors are transposed around each convolution",
        "Keep them with the channels last, which is the layout that the convolutions use.",
        {
            "pytorch": "Call `.to(memory_format=torch.channels_last)` on the model and on its input. A "
            "`Conv3d` takes `channels_last_3d`, and a `Conv1d` must first become a `Conv2d` of height 1.",
            "tensorflow": 'Give the layers `data_format="channels_last"`.',
        },
        _ROUNDING,
    ),
    "grouped_convolution": Advice(
        "A grouped convolution is slow in 16 bits",
        "Keep that layer in 32 bits, where cuDNN uses the tensor cores for it.",
        {"torch.cuda": 'Call it on `x.float()`, under `torch.autocast("cuda", enabled=False)`.'},
        "That layer keeps more digits.",
    ),
    "unfused_optimizer": Advice(
        "The optimizer makes many passes over the weights",
        "Update them in one fused kernel.",
        {
            "pytorch": "Give `Adam` or `AdamW` `fused=True`, or Transformers' `Trainer` "
            '`optim="adamw_torch_fused"`.'
        },
        _ROUNDING,
    ),
    "uncoalesced": Advice(
        "Global memory accesses are not coalesced",
        "Have neighbouring threads touch neighbouring addresses: swap the indices, use a structure of "
        "arrays, or transpose through {shared_memory}.",
    ),
    "divergence": Advice(
        "The threads of a {warp} diverge",
        "Arrange the work so that a {warp}'s threads take the same branch and loop equally long: sort or "
        "group items by kind, and make {block}s a multiple of the {warp} size.",
    ),
    "spills": Advice(
        "Registers spill to {local} memory",
        "Allow more registers, keep fewer values live, and index local arrays by constants.",
        {
            "nvidia": "`__launch_bounds__` and `-maxrregcount` set the limit, and `nvcc -Xptxas -v` shows "
            "the spills.",
            "amd": "`__launch_bounds__` sets the limit, and `-Rpass-analysis=kernel-resource-usage` shows "
            "the spills.",
        },
    ),
    "bank_conflicts": Advice(
        "Accesses to {shared_memory} conflict",
        "Have a {warp}'s threads touch different banks: pad each row of the array by one element, as in "
        "`tile[32][33]`, or swizzle the index.",
    ),
}


ATTENTION_FELL_BACK = (
    "`scaled_dot_product_attention` fell back to its unfused form, most often for a mask or position bias "
    "that is not contiguous. Under `torch.nn.attention.sdpa_kernel` without `MATH`, it says why."
)
GRAPHS_BETWEEN_WAITS = (
    "No graph can span a wait for the GPU, so remove the step's waits, or capture each stretch between two."
)
SIZES_FROM_DATA = (
    "No graph can hold sizes that depend on data, as from `nonzero` or a boolean index, so give those "
    "tensors fixed sizes, or leave them outside."
)
IN_THE_FRAMEWORK = (
    "If that line computes on the CPU, do so on the GPU or ahead of time. Otherwise the time is what the "
    "framework takes for its calls."
)
FIRST_CALLS = (
    "An operator's first call picks and loads its kernels, so record several steps after a warm-up. If the "
    "gap remains, the operator computes on the CPU: move its tensors to the GPU."
)
ALL_BUT_GROUPS = (
    "Compute them in 16 bits, but keep the grouped convolution in 32, or it can take ten times as long."
)
KEEP_FUSED_ATTENTION = (
    "Pass a Transformers model its `attention_mask`: compiled without one, it makes a mask that no fused "
    "attention kernel takes, and can get slower."
)


def readers_of(
    vendor: str, framework: Framework | None = None, generates: bool = False, lacks_bf16: bool = False
) -> list[Reader]:
    """Those whose advice fits a program, from the most particular."""
    native, *vendors = _BY_VENDOR.get(vendor, (None,))
    readers: list[Reader | None] = [framework or native, *vendors, "float16" if lacks_bf16 else None]
    if framework == "pytorch":
        readers[:0] = [
            "generation" if generates else None,
            "torch.float16" if lacks_bf16 else None,
            "torch.cuda" if native else None,
        ]
    return [each for each in readers if each]


def fitted(fix: str, how: Mapping[Reader, str], readers: Sequence[Reader]) -> str:
    """The fix, and the sentence for the first of the readers that has one, in their GPU's terms."""
    own = [how[each] for each in readers if each in how][:1]
    return _in_terms(" ".join([fix, *own]), readers)


def _in_terms(text: str, readers: Sequence[Reader]) -> str:
    terms = terms_of("amd" if "amd" in readers else None)._asdict()
    return text.format(**terms, **(_FP16 if "float16" in readers else _BF16))


def advice_for(kind: Kind, readers: Sequence[Reader], opening: str | None = None) -> Advice:
    """`opening` replaces the part of the fix that is for any program."""
    title, fix, how, numerics = _ADVICE[kind]
    return Advice(_in_terms(title, readers), fitted(opening or fix, how, readers), {}, numerics)
