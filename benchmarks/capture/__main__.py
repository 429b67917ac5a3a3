"""python -m benchmarks.capture [storm] [torch] [shapes] [report] [size]"""

import os
import re
import select
import sys
import time

import psutil

from benchmarks.capture import contenders
from benchmarks.capture.pytorch import shapes, torch
from benchmarks.capture.turns import compare, finish, pin
from benchmarks.capture.workers import hire
from benchmarks.harness import interleave, ratio
from warptrace.analyzer import Session


def storm():
    peers = ["floor"] + ["nsys"] * bool(contenders.NSYS)
    workers = hire(["none", "warptrace", *peers], [contenders.storm()], copies=8)
    pin(workers)
    compare(workers, "Launch storm, a launch", ["launch 2000", "launch 30000"], 4, {"warptrace": peers})
    finish(workers)


def run_to_end(tool, *steps):
    """Returns its folder, and when each stage was reached."""
    folder, times = contenders.new_folder(), {}
    process = contenders.start(tool, [*contenders.TORCH_STEPS, *steps], folder)
    if tool == "warptrace":
        while not (children := psutil.Process(process.pid).children()):
            time.sleep(0.01)
        select.select([os.pidfd_open(children[0].pid)], [], [])
        times["exited"] = time.time()
    status = process.wait()
    times["ended"], log = time.time(), (folder / "log").read_text()
    assert status == 0, log
    return folder, times | {name: float(when) for name, when in re.findall(r"(done|exported) (\S+)\n", log)}


def report():
    def ours():
        """The collector's last flush delays the program's exit, so it counts too."""
        folder, times = run_to_end("warptrace", "eager", "1000000")
        stored = Session(folder / "logs").stored
        assert stored.verdict.status == "complete"
        assert stored.rows("kernels") >= 1_000_000
        (closing_ns,) = filter(None, (each.progress.get("closing_ns") for each in stored.manifests))
        flush_s = (stored.processes[0].end_ns - closing_ns) / 1e9
        own_s = times["exited"] - times["done"] - flush_s
        print(f"  last flush {flush_s:.3f} s; not counted: the program's own exit, {own_s:.2f} s")
        return flush_s + times["ended"] - times["exited"]

    def theirs():
        folder, times = run_to_end("torch.profiler", "eager", "1000000")
        with (folder / "trace.json").open("rb") as trace:
            assert sum(b'"cat": "kernel"' in line for line in trace) >= 1_000_000
        (folder / "trace.json").unlink()
        return times["exported"] - times["done"]

    rounds = int(os.environ.get("ROUNDS", 3))
    seconds = interleave({"warptrace": ours, "torch.profiler": theirs}, rounds)
    sooner = ratio(seconds["torch.profiler"], seconds["warptrace"])
    print(f"Exit to report, 1 million kernels: {sooner} x sooner")


def size():
    folder, _ = run_to_end("warptrace", "train", "10", "decode", "1000")
    stored = Session(folder / "logs").stored
    total = sum(path.stat().st_size for path in stored.folder.rglob("*") if path.is_file())
    kernels = stored.rows("kernels")
    print(f"Session size: {total / kernels:.2f} bytes a kernel, over {kernels:,} ({stored.verdict.status})")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    measures = {measure.__name__: measure for measure in (storm, torch, shapes, report, size)}
    for name in sys.argv[1:] or measures:
        measures[name]()
