"""Launches on the fake driver. Each argument is a step; KERNEL:BLOCKS launches blocks of 32 threads."""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert cuda[name](*arguments) == 0, name


def made(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


def use_device(number):
    call("cuInit", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", int(number)))


def launch(kernel, blocks, threads=32, stream=None):
    module = made("cuModuleLoadData", f".entry {kernel}(".encode())
    function = made("cuModuleGetFunction", module, kernel.encode())
    return cuda.cuLaunchKernel(function, int(blocks), 1, 1, threads, 1, 1, 0, stream, None, None)


def graph():
    stream, captured = made("cuStreamCreate", 0), ctypes.c_void_p()
    call("cuStreamBeginCapture_v2", stream, 0)
    for blocks in (10, 20):
        launch("node", blocks, stream=stream)
    call("cuStreamEndCapture", stream, ctypes.byref(captured))
    call("cuGraphLaunch", made("cuGraphInstantiateWithFlags", captured, 0), stream)


def set_memory_meanwhile():
    def keep_setting():
        use_device(0)
        while True:
            call("cuMemsetD8_v2", None, 0, 0)

    threading.Thread(target=keep_setting, daemon=True).start()
    time.sleep(0.01)


def run_number():
    with Path("runs").open("a") as runs:
        return runs.write(".") and runs.tell()


def terminate():
    """As `timeout` does: the launcher gets the signal, and passes it on."""
    os.kill(os.getppid(), signal.SIGTERM)
    signal.pause()


def collector():
    return ctypes.CDLL(os.environ["WARPTRACE_LIBRARY"])


# The orders in which two threads, one with the kernel a and one with b, might launch.
RACES = ("a:1 a:2 b:1 a:3", "a:1 b:1 a:2 a:3")
STEPS = {
    "device": use_device,
    "graph": graph,
    "memsets": set_memory_meanwhile,
    "many": lambda count: [launch("a", 1) for _ in range(int(count))],
    "refused": lambda: launch("a", 1, threads=2048),
    "fickle": lambda: [launch("a", 9) for _ in range(run_number())],
    "racing": lambda: [launch(*each.split(":")) for each in RACES[run_number() % 2].split()],
    "fail_in_run": lambda number: run_number() == int(number) and sys.exit(3),
    "leave_in_run": lambda number: run_number() == int(number) and sys.exit(0),
    "terminate_in_run": lambda number: run_number() == int(number) and terminate(),
    "push": lambda name: collector().warptrace_scope_begin(name.encode(), None),
    "pop": lambda: collector().warptrace_scope_end(),
    "start": lambda: call("cuProfilerStart"),
    "stop": lambda: call("cuProfilerStop"),
    "input": lambda: launch("a", input()),
    "sleep": lambda ms: time.sleep(int(ms) / 1000),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "kill_launcher": lambda: os.kill(os.getppid(), signal.SIGKILL),
}

if __name__ == "__main__":
    use_device(0)
    for name, *words in (step.split(":") for step in sys.argv[1:]):
        STEPS[name](*words) if name in STEPS else launch(name, *words)
    call("cuCtxSynchronize")
