"""Operator calls with arguments, written by hand."""

import contextlib

from tests.analyzer.sessions import Recording
from warptrace.model.identity import Device, Process
from warptrace.model.signatures import Input, Signatures


def tensor(*shape, dtype="float32", strides=None):
    return Input(0, "tensor", dtype=dtype, shape=shape, strides=strides)


def inputs(*arguments):
    """A list holds tensors, and a tuple integers."""
    found = []
    for position, each in enumerate(arguments):
        if isinstance(each, Input):
            found.append(each._replace(position=position))
        elif isinstance(each, list):
            found += [own._replace(position=position, element=place) for place, own in enumerate(each)]
        elif isinstance(each, tuple):
            found.append(Input(position, "integers", integers=each))
        elif each is not None:
            found.append(Input(position, "scalar", value=each))
    return found


class Program(Recording):
    """Its host takes 10 ns for each scope, and its GPU runs the kernels back to back."""

    def __init__(self, parent, gpu="NVIDIA H200"):
        super().__init__(parent)
        self.writer.manifest.processes.append(Process(1, pid=101))
        self.writer.manifest.devices.append(Device(1, 0, name=gpu))
        self.now, self.gpu_now, self._open, self._signatures, self._ids = 1000, 10**6, [None], Signatures(), 0

    @contextlib.contextmanager
    def inside(self, name, *arguments, source="operator"):
        self._ids += 1
        start, own, self.now = self.now, self._ids, self.now + 10
        self._open.append(own)
        yield
        self._open.pop()
        signature = self._signatures.add(inputs(*arguments)) if arguments else None
        self.scope(name, start, self.now, source=source, id=own, parent=self._open[-1], signature=signature)
        self.now += 10

    def run(self, name, duration, correlation=None, stream=7, **more):
        self.kernel(
            self.gpu_now,
            duration,
            name,
            correlation=correlation or self.call(self.now),
            stream=stream,
            **more,
        )
        self.now, self.gpu_now = self.now + 10, self.gpu_now + duration

    def finish(self, part_rows=10**6):
        self.rows["scopes"].sort(key=lambda row: row["start_ns"])
        for table, rows in self._signatures.tables():
            self.rows[table] = rows.to_pylist()
        return super().finish(part_rows)
