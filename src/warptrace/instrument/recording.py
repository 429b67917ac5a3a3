"""Starting and ending a session from inside the program."""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from warptrace.capture.environment import Settings, collector_variables
from warptrace.capture.hooks import startup
from warptrace.capture.installation import collector_path
from warptrace.capture.recording import begin_session
from warptrace.capture.spool_folder import spool_of
from warptrace.instrument.helper import Helper
from warptrace.model.errors import WarptraceError

# NVTX reads its variable only once, and a later session will need it. Another profiler's values stay.
_LASTING_VARIABLES = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")


class _Running:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.undo = contextlib.ExitStack()
        self.helper: Helper | None = None


_running: _Running | None = None
_lock = threading.RLock()


def init(
    name: str | None = None,
    log_path: str | os.PathLike[str] = "logs",
    *,
    torch: bool = False,
    torch_shapes: bool = False,
    stacks: bool = False,
    host_samples: bool = True,
) -> Path:
    """Starts a session in a new folder inside `log_path`, and returns that folder.

    The options are `warptrace trace`'s. Where that command, or a parent's init, already records this
    process, no second session starts, and the folder is the one in use.
    """
    global _running
    # CUPTI cannot be detached once it counts pages.
    settings = Settings(torch=torch, torch_shapes=torch_shapes, stacks=stacks, unified_memory=False)
    with _lock:
        if _running:
            raise WarptraceError(f"Already recording to {_running.folder}. Call warptrace.shutdown() first.")
        collector = ctypes.CDLL(str(collector_path()), use_errno=True)
        is_recorded = collector.warptrace_is_recording()
        running = _Running(_folder_in_use() if is_recorded else _make_folder(name, Path(log_path), settings))
        with running.undo as undo:
            if not is_recorded:
                _attach(running, collector, settings, host_samples)
            if torch or torch_shapes:
                undo.callback(startup.start(str(collector_path()), torch_shapes))
            running.undo = undo.pop_all()
        _running = running
        _shut_down_at_exit()
        return running.folder


def shutdown() -> Path | None:
    """Waits for GPU work in flight, finishes the session and returns its folder; or None if none runs."""
    global _running
    with _lock:
        running, _running = _running, None
        if running is None:
            return None
        running.undo.close()
        return running.folder


@contextlib.contextmanager
def session(
    name: str | None = None,
    log_path: str | os.PathLike[str] = "logs",
    *,
    torch: bool = False,
    torch_shapes: bool = False,
    stacks: bool = False,
    host_samples: bool = True,
) -> Iterator[Path]:
    """`init` and `shutdown` around a block. Gives the session's folder."""
    folder = init(
        name, log_path, torch=torch, torch_shapes=torch_shapes, stacks=stacks, host_samples=host_samples
    )
    try:
        yield folder
    finally:
        shutdown()


def _make_folder(name: str | None, log_path: Path, settings: Settings) -> Path:
    script = Path(sys.argv[0]).stem if sys.argv else ""
    name = name or (script if script[:1].isalnum() else "python")
    try:
        return begin_session(log_path.expanduser().absolute(), str(name), "api", sys.orig_argv, settings)
    except (WarptraceError, OSError) as error:
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        why = cause.strerror if isinstance(cause, OSError) else cause
        raise WarptraceError(f"Cannot make a session in {log_path}: {why}. Give another log_path.") from None


def _folder_in_use() -> Path:
    # Not os.environ, which misses what C++ code in this process has set.
    if sys.platform == "win32":
        spool = ctypes.create_unicode_buffer(1 << 15)
        ctypes.windll.kernel32.GetEnvironmentVariableW("WARPTRACE_SPOOL", spool, len(spool))
        return Path(spool.value).parent
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return Path(os.fsdecode(getenv(b"WARPTRACE_SPOOL") or b"")).parent


def _attach(running: _Running, collector: ctypes.CDLL, settings: Settings, host_samples: bool) -> None:
    try:
        running.helper = Helper(running.folder, host_samples)
        running.undo.callback(running.helper.finish)
    except OSError as error:
        print(f"warptrace: no telemetry, since the helper process did not start: {error}", file=sys.stderr)
    _set_environment(collector_variables(running.folder, settings, host_samples), running.undo)
    if collector.warptrace_attach(os.fsencode(spool_of(running.folder))):
        why = os.strerror(ctypes.get_errno())
        raise WarptraceError(f"Cannot record to {running.folder}: {why}. Give another log_path.")
    running.undo.callback(collector.warptrace_detach)


def _set_environment(variables: Mapping[str, str], undo: contextlib.ExitStack) -> None:
    """For the collector, and for child processes, which join the session."""
    for name, value in variables.items():
        if name in _LASTING_VARIABLES:
            os.environ.setdefault(name, value)
            continue
        if name in os.environ:
            undo.callback(os.environ.update, {name: os.environ[name]})
        else:
            undo.callback(os.environ.pop, name, None)
        os.environ[name] = value


def _shut_down_at_exit() -> None:
    atexit.unregister(shutdown)
    atexit.register(shutdown)
    if "multiprocessing.util" in sys.modules:  # its workers skip atexit
        sys.modules["multiprocessing.util"].Finalize(None, shutdown, exitpriority=0)


def _forget_after_fork() -> None:
    """The child goes on recording into its parent's session, and cannot end it."""
    global _running, _lock
    if _running and _running.helper:
        _running.helper.disown()
    _running, _lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
