"""Has workers take turns, and prints how their tools compare."""

import operator
import os
import statistics

from benchmarks.harness import estimate


def by_tool(workers, values):
    grouped = {}
    for worker, value in zip(workers, values, strict=True):
        grouped.setdefault(worker.tool, []).append(value)
    return grouped


def paired(figure, *samples):
    """Processes that were started together, and take their turns together, are the most alike."""
    return estimate(float, list(map(figure, *samples)))


def take_turns(workers, orders, rounds):
    """Times the second order. A process's figure is the median of its turns, each turn's the mean step."""
    turns = [[] for _ in workers]
    for number in range(rounds):
        for index in range(len(workers))[:: -1 if number % 2 else 1]:
            turns[index].append(workers[index].take_turn(*orders)[1] * 1e6)
    return by_tool(workers, map(statistics.median, turns))


def compare(workers, title, orders, rounds, peers):
    """`peers` gives, for a tool, those that it is compared with."""
    times = take_turns(workers, orders, rounds)
    print(f"\n{title}, us")
    for tool, values in times.items():
        added = paired(operator.sub, values, times["none"])
        each = " ".join(f"{value:.5g}" for value in values)
        print(f"  {tool:35} {statistics.median(values):<9.5g} adds {added:.4g}; each process: {each}")
    for tool in filter(times.get, peers):
        for peer in filter(times.get, peers[tool]):
            added = paired(
                lambda a, b, base: (a - base) / (b - base), times[tool], times[peer], times["none"]
            )
            whole = paired(operator.truediv, times[tool], times[peer])
            print(f"  {tool} / {peer}: added time {added:.2f}, whole time {whole:.3f}")


def finish(workers):
    memory = by_tool(workers, [worker.memory_mb() for worker in workers])
    print("Memory, MB:", *(f"{tool} {statistics.median(values):.0f};" for tool, values in memory.items()))
    for tool in (tool for tool in memory if tool.startswith("warptrace")):
        above = estimate(lambda ours, floor: ours - floor, memory[tool], memory["floor"])
        print(f"  {tool} above the floor: {above:.1f}")
    for worker in workers:
        worker.dismiss()
    counts = {worker.kernels_recorded() for worker in workers} - {None}
    print("Kernels recorded, by each of floor and warptrace, with none lost:", *counts)


def pin(workers):
    core = sorted(os.sched_getaffinity(0))[-1]
    for worker in workers:
        worker.pin(core)
