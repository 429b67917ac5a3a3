"""One traced run, from the program's start to its report."""

import contextlib
import dataclasses
import importlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from warptrace.capture.diagnosis import why_no_cuda
from warptrace.capture.environment import Settings, collector_variables
from warptrace.capture.installation import collector_path
from warptrace.capture.program import Program, exit_entry
from warptrace.capture.recording import Follower, begin_session
from warptrace.capture.rocm.machine import is_rocm
from warptrace.model.errors import WarptraceError
from warptrace.portable.locks import discard_folder
from warptrace.portable.shell import command_line

if TYPE_CHECKING:
    from warptrace.counters.runs import CounterRuns
    from warptrace.upload import Backend

# SIGKILL usually follows SIGTERM after ten seconds. What is not converted by then converts when opened.
_GRACE_S = 6
_UPLOAD_PATIENCE_S = 30


@dataclasses.dataclass
class Run:
    command: Sequence[str]
    name: str
    output: Path
    settings: Settings
    report_to: TextIO | None
    telemetry: bool = True
    backend: "Backend | None" = None
    step: str | None = None
    upload_source: bool = False
    host_samples: bool = True
    is_brief: bool = True


def say(message: str) -> None:
    # The reader of stderr may have left, and that must not change the exit status.
    with contextlib.suppress(OSError):
        click.echo(f"warptrace: {message}", err=True)


def launch(run: Run) -> int:
    """Returns the program's exit status, or minus the signal that killed it."""
    counters = _plan_counters(run)
    session, follower, program = _start(run, counters)
    sampler = upload = rule = host_sampler = None
    with _warn_on_failure("The host is not sampled"):
        if run.host_samples:
            from warptrace.capture.host import HostSampler

            host_sampler = HostSampler(session, program.pid, run.settings.segment_seconds)
            host_sampler.start()
    # All that is slow to load waits until the program runs, and is then ready when it exits.
    with _warn_on_failure("Converting waits until the session is opened"):
        importlib.import_module("warptrace.capture.convert")
        follower.start()
    with _warn_on_failure("No telemetry is recorded"):
        if run.telemetry:
            from warptrace.telemetry import Sampler

            sampler = Sampler(session, program.pid, commit_every_s=run.settings.segment_seconds)
            sampler.start()
    with _warn_on_failure("Nothing is uploaded"):
        if run.backend:
            from warptrace.upload import LiveUpload

            upload = LiveUpload(session, run.backend.url, run.backend.api_key, say, run.upload_source)
            upload.start()
    with _warn_on_failure("Slow steps are not watched for"):
        if run.settings.slow_step:
            from warptrace.cli.slow_steps import SlowStepRule

            rule = SlowStepRule(session, run.settings.slow_step, say, run.step)
            rule.start()
    with _warn_on_failure("There will be no report"):
        if run.report_to:
            importlib.import_module("warptrace.cli.ending")

    status = program.wait()
    deadline = float("inf") if program.terminated_at is None else program.terminated_at + _GRACE_S
    is_converted = False
    with _warn_on_failure("The recording is kept, but was not converted"):
        if rule:
            rule.stop()
        if host_sampler:
            host_sampler.stop()
        if sampler:
            sampler.stop()
        entries = [exit_entry(status)]
        if is_rocm():
            from warptrace.opening import rocprof_output

            entries += rocprof_output.finish(session, program.pid, status)
        is_converted = follower.finish(entries, lambda: why_no_cuda(run.command), deadline)
    with _warn_on_failure("The counters are kept, but were not converted"):
        if counters:
            counters.finish(status, program.terminated_at is not None, say)
    with _warn_on_failure("No report"):
        has_time = time.monotonic() < deadline
        if run.report_to and has_time and (program.terminated_at is None or _is_quick_to_report(session)):
            from warptrace.cli.ending import print_brief, print_report

            (print_brief if run.is_brief else print_report)(session, run.report_to, run.step)
    say(f"Session: {session}" + ("" if is_converted else " (the rest converts when it is opened)"))
    with _warn_on_failure("The upload did not finish"):
        if upload:
            patience_s = min(_UPLOAD_PATIENCE_S, max(1, deadline - time.monotonic()))
            say(f"Uploaded: {upload.finish(timeout_s=patience_s)}")
    return status


def _plan_counters(run: Run) -> "CounterRuns | None":
    if run.settings.counters is None or is_rocm():
        return None
    from warptrace.counters.runs import CounterRuns

    return CounterRuns(run.command, run.settings, run.settings.counters)


def _start(run: Run, counters: "CounterRuns | None") -> tuple[Path, Follower, Program]:
    if is_rocm():
        from warptrace.capture.rocm.rocprof import start_under_rocprof

        return start_under_rocprof(run.output, run.name, run.command, run.settings)
    library = str(collector_path())
    if os.environ.get("CUDA_INJECTION64_PATH", library) != library:
        say("CUDA_INJECTION64_PATH is set, so another profiler is attached. Warptrace takes its place.")
    session = begin_session(run.output, run.name, "trace", run.command, run.settings)
    try:
        follower = Follower(session, run.settings.keep_seconds, run.settings.keep_bytes)
        if run.settings.paused:
            say(f"Paused. To record, run: {command_line(['warptrace', 'start', str(session.absolute())])}")
        variables = collector_variables(session, run.settings, run.host_samples)
        variables |= counters.begin(session) if counters else {}
        return session, follower, Program(run.command, os.environ | variables)
    except (WarptraceError, OSError):
        discard_folder(session)
        raise


def _is_quick_to_report(session: Path) -> bool:
    from warptrace.opening import open_stored

    return open_stored(session).rows("kernels") <= 2_000_000


@contextlib.contextmanager
def _warn_on_failure(consequence: str) -> Iterator[None]:
    """Once the program runs, no fault of ours may abandon it or hide its exit status."""
    try:
        yield
    except Exception as error:
        say(f"{consequence}: {error}")
