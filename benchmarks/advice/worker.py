"""Warms up a program's variants, then times the one that each line of input names.

python -m benchmarks.advice.worker PROGRAM MODE VARIANT...
"""

import gc
import itertools
import json
import os
import statistics
import sys
import time
import traceback

from benchmarks.advice import programs
from benchmarks.advice.fixes import CONVOLUTIONAL, CUPY, JAX, NOT_PYTORCH
from benchmarks.advice.programs.steps import DEVICE

WARM_STEPS, STEPS = 2, {"none": 10, "plain": 8, "shapes": 6}
WARM_UP_TRIES = 3  # the others may have taken the GPU's memory for a moment
MARGIN_S = 0.01  # of quiet around the timed steps, by which they are later cut from the recording


class Worker:
    def __init__(self, program, mode):
        self.program, self.mode, self.compiled = program, mode, {}
        self.has_torch = program not in NOT_PYTORCH and DEVICE == "cuda"

    def synchronize(self):
        if self.program in JAX:
            sys.modules["jax"].block_until_ready(sys.modules["jax"].live_arrays())
        elif self.has_torch:
            sys.modules["torch"].cuda.synchronize()

    def mark(self):
        if not (self.has_torch and self.mode == "none"):
            return []
        event = sys.modules["torch"].cuda.Event(enable_timing=True)
        event.record()
        return [event]

    def free_memory(self):
        gc.collect()
        if self.has_torch:
            sys.modules["torch"].cuda.empty_cache()
        elif self.program in CUPY:
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()

    def build(self, variant, **sizes):
        return programs.named(self.program)(set(variant.split("+")), **sizes)

    def warm_up(self, variant):
        """All workers do this at once, so the batch is small unless kernels depend on its size."""
        is_compiled = "compile" in variant or self.program in JAX
        is_whole = (is_compiled or self.program in CONVOLUTIONAL) and DEVICE == "cuda"
        loop = self.build(variant) if is_whole else self.build(variant, batch=1)
        if is_compiled:
            self.compiled[variant] = loop
        loop(iter([True, False]).__next__)
        self.synchronize()

    def turn(self, variant):
        steps, result = STEPS[self.mode], {}

        def run_steps():
            yield from [True] * WARM_STEPS
            self.synchronize()
            if self.mode == "shapes":
                sys.modules["torch"].cuda.profiler.start()
            result["start_ns"] = time.time_ns()
            time.sleep(MARGIN_S)
            start = time.perf_counter()
            marks = []
            for _ in range(steps):
                marks += self.mark()
                yield True
            marks += self.mark()
            self.synchronize()
            result["step_ms"] = (time.perf_counter() - start) / steps * 1e3
            if marks:  # one stall of the host would spoil a mean
                result["step_ms"] = statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks))
            time.sleep(MARGIN_S)
            result["end_ns"] = time.time_ns()
            if self.mode == "shapes":
                sys.modules["torch"].cuda.profiler.stop()
            yield False

        (self.compiled.get(variant) or self.build(variant))(run_steps().__next__)
        return result

    def attempt(self, action, variant):
        try:
            result = action(variant)
        except Exception:
            traceback.print_exc()
            result = {}
        self.free_memory()
        return result


def main(program, mode, *variants):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    worker = Worker(program, mode)
    for variant in variants:
        for _ in range(WARM_UP_TRIES):
            if worker.attempt(worker.warm_up, variant) is None:
                break
            time.sleep(3)
    gc.freeze()  # or each collection walks all that the libraries hold
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(worker.attempt(worker.turn, line.strip())), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
