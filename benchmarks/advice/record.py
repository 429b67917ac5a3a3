"""Starts every program at once, and has them take turns on the GPU for their timed steps."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time

from benchmarks.advice.fixes import NOT_PYTORCH, variants
from benchmarks.harness import traced

MODES = {"none": None, "plain": [], "shapes": ["--torch-shapes", "--paused"]}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "3",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "HF_HUB_OFFLINE": "1",
}
WARM_UP_SHARE = 0.65  # of the time. Those that are not ready by then are ended, or they would slow the others
TURN_S, EXIT_S = 12, 12


class Process:
    def __init__(self, parent, program, mode, own):
        self.program, self.mode, self.variants = program, mode, own
        self.name = f"{program}-{mode}" + "-compiled" * ("compile" in own[0])
        command = [sys.executable, "-m", "benchmarks.advice.worker", program, mode, *own]
        if MODES[mode] is not None:
            # With all programs alive at once, their samplers would take cores from the one that is timed.
            command = ["env", "WARPTRACE_KERNEL_LINES=1", *command]
            command = traced(command, parent / self.name, "--no-telemetry", "--no-host-samples", *MODES[mode])
        if "compile" not in own[0]:  # compiling takes longest, so it gets the cores first
            command = ["nice", *command]
        with (parent / f"{self.name}.log").open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=os.environ | ENVIRONMENT,
                start_new_session=True,
            )

    def reply(self, until):
        """None if it has not answered by then, or has ended."""
        if select.select([self.process.stdout], [], [], max(until - time.monotonic(), 0))[0]:
            return json.loads(self.process.stdout.readline() or "null")
        return None

    def wait_until_ready(self, until):
        if self.reply(until) is None:
            print(f"{self.name} did not get ready", flush=True)
            self.kill()

    def turn(self, variant, until):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{variant}\n".encode())
        if (result := self.reply(until)) is None:
            self.kill()
        return result

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def start(parent, programs):
    for program in programs:
        compiled = [each for each in variants(program) if "compile" in each]
        eager = [each for each in variants(program) if each not in compiled]
        for mode in MODES:
            if mode != "shapes" or program not in NOT_PYTORCH:
                yield Process(parent, program, mode, eager)
            if mode != "shapes" and compiled:
                yield Process(parent, program, mode, compiled)


def record(parent, programs, seconds):
    parent.mkdir(parents=True)
    began = time.monotonic()
    end = began + seconds - EXIT_S
    processes = list(start(parent, programs))
    try:
        for process in processes:
            process.wait_until_ready(began + WARM_UP_SHARE * seconds)
        # What matters most comes first, in case time runs out. The host's speed varies, so most run twice.
        turns = [
            (process, variant)
            for modes in (("none", "plain"), ("shapes",), ("none", "plain"))
            for process in processes
            if process.mode in modes
            for variant in process.variants
        ]
        for process, variant in turns:
            if process.process.poll() is not None or time.monotonic() > end:
                continue
            result = process.turn(variant, min(time.monotonic() + TURN_S, end + EXIT_S / 3))
            row = {"program": process.program, "mode": process.mode, "variant": variant, **(result or {})}
            with (parent / "turns.jsonl").open("a") as file:
                print(json.dumps(row | {"folder": process.name}), file=file)
            print(
                f"{time.monotonic() - began:5.1f} s {process.name} {variant} {row.get('step_ms')}", flush=True
            )
        for process in processes:
            process.process.stdin.close()
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.process.wait(max(began + seconds - time.monotonic(), 0))
    finally:
        for process in processes:
            process.kill()
