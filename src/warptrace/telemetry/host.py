"""CPU and RAM, of the whole host and of one process tree."""

import contextlib
import os

import psutil

from warptrace.telemetry.probes import Probe, Rate, Values

# The kernel counts CPU time in 10 ms ticks, so a shorter span gives noise.
_SHORTEST_S = 0.08
# Linux counts the first two in `user` and `nice` too, and Windows the others in `system`.
_COUNTED_TWICE = ("guest", "guest_nice", "interrupt", "dpc")


def host_probes(root_pid: int | None) -> list[Probe]:
    probes = [
        Probe(("host_cpu",), _HostCpu().read),
        Probe(("host_memory_used", "host_memory_total"), _read_memory),
    ]
    if root_pid is not None:
        with contextlib.suppress(psutil.NoSuchProcess):
            probes.append(Probe(("program_cpu", "program_memory"), _ProcessTree(root_pid).read))
    return probes


def _read_memory() -> Values:
    memory = psutil.virtual_memory()
    return memory.total - memory.available, memory.total


class _HostCpu:
    def __init__(self) -> None:
        self._busy = Rate(_SHORTEST_S)
        self._idle = Rate(_SHORTEST_S)

    def read(self) -> Values:
        seconds = psutil.cpu_times()._asdict()
        idle_s = seconds.pop("idle") + seconds.pop("iowait", 0)
        busy = self._busy(sum(value for name, value in seconds.items() if name not in _COUNTED_TWICE))
        idle = self._idle(idle_s)
        if busy is None or idle is None or not busy + idle:
            return (None,)
        return (100 * (busy / (busy + idle)),)  # in this order, rounding cannot pass 100


class _ProcessTree:
    """Only new processes are asked for their parent: asking all of a host's takes many milliseconds."""

    def __init__(self, root_pid: int) -> None:
        self._members = {root_pid: psutil.Process(root_pid)}
        self._seen = {root_pid, os.getpid()}
        self._cpu = Rate(_SHORTEST_S)

    def read(self) -> Values:
        self._follow_births_and_deaths()
        cpu_s, resident = 0.0, 0
        for member in self._members.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                times = member.cpu_times()
                # A child's time moves to its parent when it ends, so short-lived workers count too.
                cpu_s += times.user + times.system + times.children_user + times.children_system
                resident += member.memory_info().rss
        if not resident:  # the program has ended, and waits to be reaped
            return None, None
        cores = self._cpu(round(cpu_s, 6))
        return None if cores is None else 100 * cores, resident

    def _follow_births_and_deaths(self) -> None:
        alive = set(psutil.pids())
        born: dict[int, list[psutil.Process]] = {}  # by parent
        for pid in alive - self._seen:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                born.setdefault(process.ppid(), []).append(process)
        self._seen = alive
        family = [member for pid, member in self._members.items() if pid in alive]
        for member in family:
            family += born.pop(member.pid, [])
        self._members = {member.pid: member for member in family}
