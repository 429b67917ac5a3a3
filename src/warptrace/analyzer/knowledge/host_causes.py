"""Why a host thread is where it is, by its frames, and what to do about it."""

import functools
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from warptrace.model.callsites import PACKAGE_FOLDER, Frame

Cause = Literal[
    "code",
    "loading",
    "preprocessing",
    "tokenising",
    "logging",
    "checkpoint",
    "gc",
    "compilation",
    "imports",
    "weights",
    "cuda",
    "framework",
    "backward",
    "cpu_math",
    "gpu_wait",
    "collective",
    "lock",
    "gil",
    "sleep",
    "io",
]
Via = Literal["gil", "worker", "thread", "process", "backward"]  # what a thread was followed through


class Known(NamedTuple):
    label: str
    fix: str | None = None  # where it holds up a step. None leaves it to the finding's own advice
    how: Mapping[str, str] = {}  # more, by framework
    at_startup: str | None = None


KNOWN: dict[Cause, Known] = {
    "code": Known("Other code"),
    "loading": Known(
        "Loading data",
        "Load the next batches in the background while the GPU works on this one.",
        {
            "pytorch": "Give the `DataLoader` `num_workers`, about one for each free core, and "
            "`pin_memory=True`.",
            "jax": "Prefetch them with `jax.device_put` on another thread.",
            "tensorflow": "End the dataset with `.prefetch(tf.data.AUTOTUNE)`.",
        },
        "Index or convert the data set once, and keep the result.",
    ),
    "preprocessing": Known(
        "Preprocessing",
        "Preprocess the next input in worker processes while the GPU works on this one, or send the raw "
        "data and transform it on the GPU.",
        at_startup="Preprocess the data once, and keep the result.",
    ),
    "tokenising": Known(
        "Tokenising",
        "Tokenise ahead of time or in worker processes, a batch at a time, and with a compiled tokenizer "
        "(`use_fast=True` in Transformers). Decode output text on another thread.",
        at_startup="Tokenise the data once, and keep the result.",
    ),
    "logging": Known(
        "Logging",
        "Log every so many steps instead of each, or hand the records to another thread or process, as "
        "Python's `logging.handlers.QueueHandler` does.",
    ),
    "checkpoint": Known(
        "Checkpoints",
        "Copy the state to the host and write it in the background, or save less often or to a faster disk.",
        {
            "pytorch": "`torch.distributed.checkpoint.async_save` does the first.",
            "jax": "Orbax's `AsyncCheckpointer` does the first.",
        },
    ),
    "gc": Known(
        "Garbage collection",
        "Call `gc.freeze()` once the model and the data are set up, so that collections skip them. Or call "
        "`gc.disable()`, and `gc.collect()` only seldom, at the same step on all ranks.",
    ),
    "compilation": Known(
        "Compilation",
        "The program compiles again after its warm-up, usually because a shape or a Python value changed. "
        "Pad the inputs to a few fixed shapes.",
        {
            "pytorch": "`TORCH_LOGS=recompiles` names what changed, and `torch._dynamo.mark_dynamic` lets a "
            "size vary.",
            "jax": '`jax.config.update("jax_explain_cache_misses", True)` names what changed.',
        },
        "Keep the compiler's cache between runs: `TORCHINDUCTOR_CACHE_DIR`, `TRITON_CACHE_DIR`, "
        "`JAX_COMPILATION_CACHE_DIR` or `CUDA_CACHE_PATH`.",
    ),
    "imports": Known(
        "Imports",
        "Import it once, before the loop.",
        at_startup="Import only what the run uses, and keep the packages and their `.pyc` files on a local "
        "disk. `python -X importtime` lists each module's time.",
    ),
    "weights": Known(
        "Weights",
        "Load them once, before the loop.",
        at_startup="Build the model on the `meta` device or on the GPU, so that the host fills no weights, "
        "and map the file from a local disk (safetensors, or `torch.load(mmap=True)`).",
    ),
    "cuda": Known("Calls into the GPU's driver"),
    "framework": Known("The framework"),
    "backward": Known("The backward pass"),
    "cpu_math": Known(
        "Array arithmetic on the CPU", "Do that arithmetic on the GPU, or ahead of time in another process."
    ),
    "gpu_wait": Known("Waiting for the GPU"),
    "collective": Known(
        "Waiting for other ranks",
        "Take barriers and collectives of Python objects out of the loop. `warptrace job` shows which rank "
        "comes last.",
    ),
    "lock": Known(
        "Locks and queues",
        "Hold the lock only to hand data over, or let the other side work further ahead through a queue.",
    ),
    "gil": Known(
        "Waiting for the GIL",
        "Move the other threads' Python work into processes, or into native code that releases the GIL.",
    ),
    "sleep": Known("Sleeping", "Remove the sleep, or wait for the event itself instead of polling for it."),
    "io": Known("Files and sockets", "Read ahead and write behind on another thread, or use a local disk."),
}


class Followed(NamedTuple):
    who: str
    where: str
    fix: str | None = None


FOLLOWED: dict[Via, Followed] = {
    "gil": Followed("GIL holder", "on another thread, which holds the GIL", KNOWN["gil"].fix),
    "worker": Followed(
        "worker",
        "in the loader's workers",
        "The workers cannot keep up. Raise `num_workers` if cores are free, or make that line cheaper: "
        "prepare the data once and store it, or transform it on the GPU. `persistent_workers=True` saves "
        "their start in each epoch.",
    ),
    "thread": Followed("other thread", "on another thread, which this one waits for", KNOWN["lock"].fix),
    "process": Followed(
        "child",
        "in a child process, which this one waits for",
        "Start that work earlier or in more processes, and collect its result a step later.",
    ),
    "backward": Followed("backward", "in the backward pass"),
}


def fix_for(cause: Cause, via: Via | None, framework: str | None) -> str | None:
    """For a line that holds up a step."""
    if via and FOLLOWED[via].fix and cause != "gc":
        return FOLLOWED[via].fix
    known = KNOWN[cause]
    return " ".join(filter(None, [known.fix, known.how.get(framework or "")])) or None


# A purpose says why a thread works, and the outermost in a stack holds. One that is `loose` may wrap a whole
# program, so it ends where the program's own code or its model begins. A detail says how, and the innermost
# holds. Of waits the outermost holds, since each ends in a futex or a poll. An entry begins a new program.
Role = Literal["purpose", "loose", "detail", "wait", "entry"]


class Sign(NamedTuple):
    cause: Cause
    role: Role
    doing: str
    pattern: str | None = None  # searched in "/FILE:FUNCTION". A frame without a file has its library there


def _in(files: str, functions: str = ".*") -> str:
    """The function may be qualified by its class."""
    return rf"/(?:{files})[^:]*:(?:.*\.)?(?:{functions})$"


def _named(functions: str) -> str:
    """In Python, in C with glibc's prefixes, or as PyTorch's profiler and XProf spell built-in functions."""
    return rf"(?:[:. ]|:_+(?:GI_+)?(?:libc_)?)(?:{functions})(?:$|[(@>]| of )"


OWN_CODE = Sign("code", "detail", "computing")
COLLECTING = Sign(
    "gc", "purpose", "collecting garbage", r":(<garbage collection>|Python GC|<built-in function collect>)$"
)
IN_FRAMEWORK = Sign(
    "framework",
    "detail",
    "dispatching operators",
    _in(r"torch/(nn|optim|_ops|_tensor|functional|amp|_dynamo/eval_frame|_functorch|_inductor/output_code)")
    + "|"
    + _in(r"jax/_src/(pjit|dispatch)|tensorflow/python/eager")
    + r"|:<built-in method \w+ of (Tensor|type|PyCapsule) object>|/lib(torch|c10|jax_common)",
)
IN_MODEL = IN_FRAMEWORK._replace(pattern=_in(r"torch/nn/modules/module\.py", "_call_impl"))
IN_BACKWARD = Sign(
    "backward",
    "wait",
    "in the backward pass",
    _in("torch/autograd/(__init__|graph)", "backward|grad|_engine_run_backward"),
)
FOR_GPU = Sign(
    "gpu_wait",
    "wait",
    "waiting for the GPU or a copy",
    _named(
        r"(cuda|cu|hip)(Device|Ctx|Stream|Event)Synchronize\w*|_cuda_synchronize|block_until_ready|try_to_block"
    )
    + "|"
    + _in("torch/cuda/", "synchronize"),
)
IN_DRIVER = Sign(
    "cuda",
    "wait",
    "in the GPU's driver",
    r"/lib(cuda|cudart|amdhip64)\.so|" + _in("torch/cuda/", "_lazy_init"),
)
IN_THREAD_POOL = Sign(
    "cpu_math", "wait", "computing on CPU threads", r"/lib(gomp|iomp5|omp)\b|:blas_thread_server$"
)
WITH_ARRAYS = Sign(
    "cpu_math",
    "detail",
    "computing with arrays",
    _in(r"(numpy|scipy|pandas|sklearn)/") + r"| of numpy\.|/lib(\w*openblas|mkl)",
)
SPINNING = Sign("cpu_math", "wait", "spinning in a thread pool")
UNTOLD = Sign("code", "detail", "computing or blocked")  # a sample that has no state
BY_STATE = {
    "gil": Sign("gil", "wait", "waiting for the GIL"),
    "sleeping": Sign("sleep", "wait", "asleep or blocked"),
    "io": Sign("io", "wait", "waiting for a file or a socket"),
}
# The first that matches a frame holds.
SIGNS = (
    OWN_CODE,
    COLLECTING,
    Sign("code", "entry", "", _in("multiprocessing/process", "_bootstrap")),
    Sign("imports", "loose", "importing modules", r"/<frozen importlib\._bootstrap>:_find_and_load$"),
    Sign(
        "compilation",
        "purpose",
        "compiling",
        "|".join(
            (
                _in(
                    r"torch/(_dynamo/convert_frame|_inductor/(compile_fx|async_compile)|utils/cpp_extension)"
                ),
                _in(r"triton/compiler/compiler", "compile"),
                _in(r"jax/_src/(compiler|interpreters/mlir)|cupy/cuda/compiler|numba/core/compiler"),
                _named(r"backend_compile\w*|trace_to_jaxpr_dynamic|nvrtcCompileProgram|hiprtcCompileProgram"),
                r"/libnvidia-ptxjitcompiler",
            )
        ),
    ),
    Sign(
        "compilation",
        "purpose",
        "tuning kernels",
        _in(r"triton/runtime/autotuner|_inductor/runtime/triton_heuristics", r"_?bench\w*|autotune_\w+"),
    ),
    Sign(
        "checkpoint",
        "purpose",
        "writing a checkpoint",
        "|".join(
            (
                _in(
                    r"torch/serialization|torch/distributed/checkpoint/|orbax/|safetensors/", r"save(_file)?"
                ),
                _named(r"_?(save|write)_?([cC]heckpoint|ckpt|pretrained|model|state|weights)"),
            )
        ),
    ),
    Sign(
        "weights",
        "purpose",
        "loading weights",
        "|".join(
            (
                _in(r"torch/serialization|torch/distributed/checkpoint/|safetensors/", r"load(_file)?"),
                _in(r"transformers/modeling_utils|diffusers/", "from_pretrained"),
                _named(r"load_(state_dict|weights|checkpoint)"),
            )
        ),
    ),
    Sign("weights", "purpose", "initialising weights", _in(r"torch/nn/init\.py")),
    Sign("weights", "purpose", "moving weights", _in(r"torch/nn/modules/module\.py", "_apply")),
    Sign(
        "loading",
        "purpose",
        "loading data",
        _in(r"torch/utils/data/|tensorflow/python/data/")
        + "|"
        + _named(r"(get|next|load|read|fetch)_?[bB]atch"),
    ),
    Sign("loading", "loose", "loading data", _in(rf"{PACKAGE_FOLDER}(datasets|webdataset|grain)/")),
    Sign(
        "tokenising",
        "purpose",
        "tokenising text",
        _in(r"transformers/tokenization_|tokenizers/|tiktoken/|sentencepiece/")
        + "|"
        + _named(r"_?(de)?tokeni[sz]e\w*"),
    ),
    Sign("preprocessing", "purpose", "collating a batch", _named(r"(_|default_)?collate\w*")),
    Sign("preprocessing", "purpose", "preprocessing input", _named(r"_?(preprocess|augment)\w*")),
    Sign(
        "preprocessing",
        "purpose",
        "decoding images",
        _in(r"PIL/(\w+ImagePlugin|ImageFile)\.py", r"_?open|load\w*|__init__")
        + r"|/lib(jpeg|turbojpeg|png|webp)|"
        + _named(r"imread|imdecode|decode_(jpeg|png|image)"),
    ),
    Sign(
        "preprocessing",
        "purpose",
        "decoding audio or video",
        _in(r"(decord|torchcodec|librosa)/|soundfile\.py") + r"|/libav(codec|format)",
    ),
    Sign(
        "preprocessing",
        "purpose",
        "transforming images",
        _in(
            r"PIL/\w+\.py|torchvision/transforms/|albumentations/|cv2/|transformers/image_(transforms|processing)"
        ),
    ),
    Sign(
        "logging",
        "purpose",
        "logging",
        _in(r"logging/(__init__|handlers)\.py|torch/utils/tensorboard/|tensorboardX/")
        + "|"
        + _in(r"tqdm/|loguru/|rich/", "update|refresh|display|set_postfix|set_description|_log|print")
        + "|"
        + _named(r"_?log_(metrics?|step|stats|scalars?|images?|dict)|builtin_print|v?f?printf|puts")
        + "|:<built-in function print>",
    ),
    Sign("logging", "loose", "logging", _in(r"(wandb|mlflow|comet_ml|neptune|clearml|matplotlib)/")),
    FOR_GPU,
    IN_DRIVER,
    IN_BACKWARD,
    Sign(
        "collective",
        "wait",
        "waiting for other ranks",
        _in(r"torch/distributed/distributed_c10d", r"\w*barrier|\w+_object\w*|init_process_group")
        + "|"
        + _named(r"P?MPI_\w+|ncclCommInit\w+")
        + r"|/lib(mpi|fabric|uc[pt]\.)",
    ),
    IN_THREAD_POOL,
    Sign(
        "lock",
        "wait",
        "waiting for a lock or a queue",
        "|".join(
            (
                _in(r"threading\.py", r"wait|wait_for|acquire|join|_wait_for_tstate_lock"),
                _in(r"queue\.py|multiprocessing/|concurrent/futures/", r"get|put|poll|recv\w*|wait|result"),
                _in(r"subprocess\.py", r"wait|communicate"),
                _named(r"futex\w*|wait4|waitid|waitpid|(new_)?sem_(timed|clock)?wait\w*|lll_lock_wait"),
                _named(r"pthread_(mutex_lock|cond_\w*wait|\w*join\w*|rwlock_\w+lock|barrier_wait)"),
                r":AbslInternalPerThreadSem|:absl::\w+::(Mutex|CondVar|synchronization_internal)::",
                r":<built-in method (acquire|__enter__) of _thread\.|:<unknown> acquire$",
            )
        ),
    ),
    Sign("sleep", "wait", "sleeping", _named(r"(clock_nano|nano|u)?sleep|Sleep(Ex)?") + "|::sleep_for"),
    Sign(
        "io",
        "wait",
        "waiting for a file or a socket",
        _in(r"(socket|ssl|selectors)\.py")
        + r"|/libc[.-][^:]*"
        + _named(r"p?(read|write)(v|64)?|f(data)?sync|recv\w*|send\w*|p?poll|epoll_wait"),
    ),
    Sign("code", "detail", "loading libraries", _named(r"dl(open|_open|_catch_exception)")),
    Sign("code", "detail", "serialising data", _in(r"json/|yaml/|pickle\.py|copy\.py")),
    WITH_ARRAYS,
    IN_MODEL,
    IN_FRAMEWORK,
    SPINNING,
    UNTOLD,
    *BY_STATE.values(),
)

# What every program stands on. A line of theirs tells the least.
_FOUNDATIONS = re.compile(
    r"(^|/)(torch|numpy|cupy|triton|jax|tensorflow|warptrace)/|^<frozen |/torchinductor_"
)
_PACKAGE_FOLDER = re.compile(PACKAGE_FOLDER)
_ENVIRONMENT = re.compile(rf".*(?={PACKAGE_FOLDER}|/lib/python\d)")
_FRAMEWORK = re.compile(r"(?:^|/)(torch|jax|tensorflow)/")
_GENERATED = re.compile(r"^<eval_with_key>|/torchinductor_|/bin/[^/.]+$")
_SYSTEMS = re.compile(
    r"^/(usr/)?(local/)?(lib|include|cuda)|^/(usr/)?s?bin/|^/opt/(rocm|nvidia|cray)|^\[|(^|/)(sysdeps|nptl|csu)/"
    rf"|{PACKAGE_FOLDER}|/lib/python\d|(^|/)(lib)?python[\d.]*t?(\.so[.\d]*|\.exe|\.dll)?$"
    r"|/lib(c|m|stdc\+\+|gcc_s|pthread|gomp|mpi|nccl|cu[a-z]+)[-.][^/]*$|/Windows/"
)
_PLUMBING = re.compile(
    r"^$|^__pyx_|^_find_and_load|^nn\.Module|^__call__$|(^|\.)(<\w+>|_?wrapp\w+|_?inner|decorate_\w+|_call_impl)$"
)
_C_LIBRARY = re.compile(r"/lib(c|pthread|stdc\+\+)[.-]|^\[")
_STANDARD_FUNCTION = re.compile(r"(\S+ )?(std|__gnu_cxx|thrust|cub)::|_start$|$")


@functools.cache
def _patterns() -> list[tuple[int, re.Pattern[str]]]:
    return [(number, re.compile(each.pattern)) for number, each in enumerate(SIGNS) if each.pattern]


def sign_of(frame: Frame) -> int:
    """Its place in SIGNS, or 0 if the frame tells nothing."""
    return _sign_of(frame.file if frame.language == "python" else frame.library or frame.file, frame.function)


@functools.lru_cache(1 << 16)
def _sign_of(place: str | None, function: str | None) -> int:
    text = f"/{_in_environment(place)}:{function or ''}"
    return next((number for number, pattern in _patterns() if pattern.search(text)), 0)


def _with_slashes(path: str | None) -> str:
    return (path or "").replace("\\", "/")


def _in_environment(path: str | None) -> str:
    """Without the folders above the installed code, since environments get names such as `torch`."""
    return _ENVIRONMENT.sub("", _with_slashes(path))


def is_foundation(frame: Frame) -> bool:
    """Of a Python library's frame: whether it is Python's own, or an array framework's."""
    file = _in_environment(frame.file)
    is_standard = re.split(r"/|\.py$", file)[0] in sys.stdlib_module_names or "/lib/python" in file
    return bool(_FOUNDATIONS.search(file) or (is_standard and not _PACKAGE_FOLDER.search(file)))


def framework_in(frames: Iterable[Frame]) -> str | None:
    """For a program whose kernels do not tell."""
    found = (_FRAMEWORK.search(_in_environment(each.file)) for each in frames)
    return next(({"torch": "pytorch"}.get(each[1], each[1]) for each in found if each), None)


def module_of(file: str) -> str:
    """As in "torch._inductor"."""
    *folder, path = _PACKAGE_FOLDER.split(_with_slashes(file))
    names = path.removesuffix(".py").removesuffix("/__init__").split("/")
    return ".".join(names if folder else names[-1:])


def is_plumbing(frame: Frame) -> bool:
    """Whether its name says nothing of what is done."""
    return bool(_PLUMBING.search(frame.function or ""))


def is_c_library(frame: Frame) -> bool:
    """Or the kernel. Every thread begins there, and most end in its `malloc`, `memcpy` or a wait."""
    return frame.function == "_start" or bool(_C_LIBRARY.search(frame.library or ""))


def is_installed(frame: Frame) -> bool:
    """Whether a tool wrote this code, or it came with the system, whatever folder it is in."""
    if frame.language == "python":
        return bool(_GENERATED.search(_with_slashes(frame.file)))
    places = (_with_slashes(each) for each in (frame.library, frame.file) if each)
    return any(map(_SYSTEMS.search, places)) or bool(_STANDARD_FUNCTION.match(frame.function or ""))
