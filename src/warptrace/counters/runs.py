"""Runs the program as often as its counters need: first the traced run, which its caller starts."""

import contextlib
import dataclasses
import itertools
import os
import shutil
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from warptrace.capture import control
from warptrace.capture.counter_settings import CounterSettings
from warptrace.capture.environment import Settings, collector_variables
from warptrace.capture.program import Program, describe_exit
from warptrace.capture.spool_folder import spool_of
from warptrace.counters.folder import WRITER, Request, folder_of, launcher_lock, write_request
from warptrace.counters.plan import TABLE_OF_TASK, Step, first_steps, steps_for_deferred, write_plan
from warptrace.model.errors import WarptraceError
from warptrace.model.ledger import LOSSES, entry
from warptrace.model.metrics import resolve
from warptrace.portable.locks import holding
from warptrace.store import manifest

if TYPE_CHECKING:
    from warptrace.counters.journal import Journal

_WAIT_FOR_PROCESSES_S = 3


class CounterRuns:
    def __init__(self, command: Sequence[str], settings: Settings, counters: CounterSettings) -> None:
        """Refuses what cannot be measured, before the program starts."""
        self._command, self._settings, self._environment = command, settings, os.environ.copy()
        metrics, unavailable = _resolve(counters.metrics)
        self._request = Request(
            counters, ledger=[entry("note", "metric_unavailable", why=why) for why in unavailable]
        )
        self._steps = first_steps(counters, metrics)
        self._is_timed = settings.delay is not None or settings.duration is not None
        if self._is_timed and len(self._steps) > 1:
            raise WarptraceError(
                "These counters need several runs, and --delay and --duration would catch other launches in "
                "each. Choose them with --launches or --scope, or with --paused and cudaProfilerStart."
            )
        self._ownership = contextlib.ExitStack()

    def begin(self, session: Path) -> dict[str, str]:
        """Returns what the first run needs in its environment."""
        self._session = session
        self._input_offset = _input_offset()
        self._ownership.enter_context(holding(launcher_lock(session)))
        manifest.write(manifest.manifest_path(session, WRITER), manifest.Manifest(WRITER))
        return self._prepare(self._steps[0])

    def finish(self, status: int, was_terminated: bool, say: Callable[[str], None]) -> None:
        """Makes the other runs, once the first is converted. `status` is its exit status."""
        from warptrace.counters.convert import convert_counters

        with self._ownership:
            try:
                self._rerun(_outcome(status, was_terminated), say)
            finally:
                self._request.is_over = True
                write_request(self._session, self._request)
            ledger = convert_counters(self._session)
        for reason in dict.fromkeys(each.reason for each in ledger if each.kind in LOSSES):
            say(f"Counters: {reason}")

    def _rerun(self, first_status: int, say: Callable[[str], None]) -> None:
        from warptrace.counters.journal import read_journals

        status, steps = first_status, list(self._steps)
        earlier: set[Path] = set()
        passes: list[Journal] = []
        while True:
            run, done = len(self._request.tasks) - 1, steps.pop(0)
            journals = [each for each in read_journals(folder_of(self._session), earlier) if each.run == run]
            earlier.update(each.path for each in journals)
            passes = passes + journals if done.pass_index else journals
            deferred = {why for each in journals for why in each.deferred}
            if done.task == "one_pass" and done.pass_index + 1 < max((e.passes for e in journals), default=0):
                steps.insert(0, dataclasses.replace(done, pass_index=done.pass_index + 1))
            elif not done.unbatched and _differ_only_in_order(passes):
                self._request.repeated += sorted({each.run for each in passes})
                for stale in folder_of(self._session).glob("*.pass*"):
                    stale.unlink()
                steps.insert(0, dataclasses.replace(done, pass_index=0, unbatched=True))
            elif deferred and (self._request.settings.replay == "kernel" or self._is_timed):
                option = "--delay or --duration" if self._is_timed else "--replay kernel"
                self._request.ledger += [
                    entry("missing", f"{why}_needs_rerun", option=option) for why in sorted(deferred)
                ]
            elif deferred:
                l2_metrics = [name for each in journals for name in each.deferred_metrics]
                steps[:0] = steps_for_deferred(done, deferred, l2_metrics)
            if run and status:
                purpose, ending = done.purpose(), describe_exit(status)
                cut = entry("missing", "counter_run_cut", run=run + 1, purpose=purpose, ending=ending)
                self._request.ledger.append(cut)
            if not steps or not (journals or run):
                return None
            if refusal := _refusal(journals):
                return self._request.ledger.extend(
                    entry("missing", "counters_forbidden", table=TABLE_OF_TASK.get(step.task), cause=refusal)
                    for step in steps
                )
            if status:
                left = ", ".join(step.purpose() for step in steps)
                failure = entry(
                    "missing", "counter_run_failed", run=run + 1, left=left, ending=describe_exit(status)
                )
                return self._request.ledger.append(failure)
            say(f"Running the program again, for {steps[0].purpose()} (run {run + 2}).")
            status = self._run(steps[0])

    def _run(self, step: Step) -> int:
        # The collector needs a spool, though with its window shut it writes nothing of use there.
        scratch = folder_of(self._session) / "untraced"
        spool_of(scratch).mkdir(parents=True)
        control.set_window(scratch, None)
        settings = dataclasses.replace(self._settings, paused=False, stacks=False, graph_scopes=False)
        variables = collector_variables(scratch, settings) | self._prepare(step)
        if self._input_offset is not None:
            os.lseek(0, self._input_offset, os.SEEK_SET)
        program = Program(self._command, self._environment | variables)
        status = program.wait()
        control.end_session(scratch)
        control.await_processes(scratch, None, _WAIT_FOR_PROCESSES_S)
        shutil.rmtree(scratch, ignore_errors=True)
        return _outcome(status, program.terminated_at is not None)

    def _prepare(self, step: Step) -> dict[str, str]:
        folder, counters = folder_of(self._session), self._request.settings
        write_plan(folder, len(self._request.tasks), step, counters, self._settings.paused)
        self._request.tasks.append(step.task)
        write_request(self._session, self._request)
        follows_scopes = any(each.scope is not None for each in counters.filters)
        return {
            "WARPTRACE_COUNTERS": str(folder.absolute()),
            "WARPTRACE_COUNTER_SCOPES": "1" * follows_scopes,
        }


def _resolve(requested: Sequence[str]) -> tuple[list[str], list[str]]:
    """NVIDIA's names to collect, and a sentence for each metric that a GPU here has no equivalent of."""
    if not requested:
        return [], []
    from warptrace.counters import catalog
    from warptrace.counters.chip import Chip, device_chips

    chips = []
    for chip in dict.fromkeys(device_chips()):
        # On a GPU that CUPTI does not know the program still runs, and the collector says why it has nothing.
        with contextlib.suppress(WarptraceError):
            Chip(chip).passes([])
            chips.append(chip)
    catalog.check(requested, chips)
    # With no GPU in sight the program may still find one, on another host.
    found = [resolve(requested, Chip(chip).has) for chip in chips] or [resolve(requested, lambda _: True)]
    return (
        [name for each in found for name in each.names],
        list(dict.fromkeys(why for each in found for why in each.unavailable.values())),
    )


def _differ_only_in_order(passes: Sequence["Journal"]) -> bool:
    """Threads launch in another order in each run, and so cut the chosen launches into other batches."""
    launched: dict[int, Counter[str]] = defaultdict(Counter)
    for each in passes:
        launched[each.run].update(each.launched)
    is_same = all(one == other for one, other in itertools.pairwise(launched.values()))
    return is_same and any("passes_differ" in each.lost for each in passes)


def _refusal(journals: Sequence["Journal"]) -> str | None:
    """The machine's refusal of all counters, which a further run would meet too."""
    return next(
        (why for each in journals for why, code in each.failures.items() if code == "counters_forbidden"),
        None,
    )


def _outcome(status: int, was_terminated: bool) -> int:
    """A program that ends well on SIGTERM was still told to stop."""
    return status or (-signal.SIGTERM if was_terminated else 0)


def _input_offset() -> int | None:
    """Where stdin stands, if it is a file that each run can read afresh."""
    with contextlib.suppress(OSError):
        return os.lseek(0, 0, os.SEEK_CUR)
    return None
