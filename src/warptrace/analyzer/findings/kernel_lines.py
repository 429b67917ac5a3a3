"""The lines behind a step's kernels, from the stacks of earlier launches that were like them."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from warptrace.analyzer.engine.columns import NULL, Array, Rows
from warptrace.analyzer.engine.grouping import group, keys_at
from warptrace.analyzer.engine.source import EVERYTHING, Source
from warptrace.analyzer.knowledge.host_causes import is_foundation, is_installed
from warptrace.analyzer.sites import is_programs_own
from warptrace.model.callsites import PACKAGE_FOLDER, parse_stack

_KEY = ("process", "previous_name", "name", "blocks")
_WITHOUT_FILE = "<string>"


class KernelLines:
    """Two launches are alike if they run the same kernel after the same kernel, with as many blocks."""

    def __init__(self, source: Source, kernels: Rows) -> None:
        self._source, self._kernels = source, kernels
        self._stacks: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for process in np.unique(kernels["process"]).tolist():
            for part in source.parts_of(process, EVERYTHING, "kernel_lines"):
                rows = source.read(part, *_KEY, "python")
                for *key, stack in zip(*(rows[name].tolist() for name in (*_KEY, "python")), strict=True):
                    self._stacks[tuple(key)].add(stack)
                    self._stacks[tuple(key[:-1])].add(stack)

    def totals(self, work: Rows, weights: Array) -> Mapping[str, float]:
        """The weight of some of the kernels, by line. Where alike launches have several, they share it."""
        totals: dict[str, float] = defaultdict(float)
        if not (self._stacks and len(work)):
            return totals
        keys = self._keys.take(np.searchsorted(self._keys["node"], work["node"]))
        columns = [keys[name] for name in _KEY]
        numbers, examples = group(*columns)
        for key, weight in zip(keys_at(examples, *columns), np.bincount(numbers, weights), strict=True):
            for line in (lines := self._lines(key) if weight > 0 else []):
                totals[line] += weight / len(lines)
        return totals

    def _lines(self, key: tuple[int, ...]) -> list[str]:
        """Sizes that follow the data may be new. Then the kernels' names must leave no doubt."""
        stacks = self._stacks.get(key) or self._stacks.get(key[:-1], set())
        lines = {_line_of(self._source.text[each]) for each in stacks if each != NULL} - {""}
        return sorted(lines) if key in self._stacks or len(lines) == 1 else []

    @functools.cached_property
    def _keys(self) -> Rows:
        rows = self._kernels
        rows = rows.take(np.lexsort((rows["start_ns"], rows["stream"], rows["process"])))
        blocks = np.prod([rows[f"grid_{axis}"] for axis in "xyz"], axis=0, dtype=np.int64)
        # The steps repeat, so the last kernel is also the one before the first.
        keys = rows.with_columns(previous_name=np.roll(rows["name"], 1), blocks=blocks)
        return keys.take(np.argsort(keys["node"]))


@functools.lru_cache(1 << 12)
def _line_of(stack: str) -> str:
    """The innermost outside the framework, since a model library's line tells more than its caller's."""
    frames = [each for each in parse_stack(stack, "python") if not is_installed(each)]
    if frames and frames[-1].file != _WITHOUT_FILE:  # as under `python -c`. Otherwise a library generated it
        frames = [each for each in frames if each.file != _WITHOUT_FILE]
    frame = next((each for each in frames if is_programs_own(each) or not is_foundation(each)), None)
    return frame._replace(file=re.split(PACKAGE_FOLDER, frame.file or "")[-1]).text if frame else ""
