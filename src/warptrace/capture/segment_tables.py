"""A segment's records as the session's tables, with no Python loop over records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warptrace.capture.segment import Records, Segment
from warptrace.capture.source_lines import resolve
from warptrace.capture.spool_folder import NEVER
from warptrace.capture.spool_format import TABLES
from warptrace.model.api_calls import category_of, plain_name
from warptrace.model.demangle import demangle

Columns = dict[str, pa.Array]

_MEMORY_KINDS = (None, "pageable", "pinned", "device", "array", "managed", "device_static", "managed_static")
_DIRECTIONS = (None, "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_ENUMS: dict[str, dict[str, Sequence[str | None]]] = {
    "copies": {"direction": _DIRECTIONS, "src_kind": _MEMORY_KINDS, "dst_kind": _MEMORY_KINDS},
    "memsets": {"memory_kind": _MEMORY_KINDS},
    "allocations": {
        "operation": (None, "allocate", "free", "fail"),
        "allocator": (None, "cuda", "torch"),
        "memory_kind": _MEMORY_KINDS,
    },
    "syncs": {"kind": (None, "event", "stream_wait_event", "stream", "context")},
    "scopes": {
        "kind": (None, "range", "span", "mark"),
        "source": (None, "user", "nvtx", "annotation", "operator", "module"),
    },
}
_PAGE_KINDS = dict(
    enumerate(["HtoD", "DtoH", "cpu_fault", "gpu_fault", "thrashing", "throttling", "remote_map", "DtoD"], 1)
)
_MIGRATION_CAUSES = dict(enumerate(["user", "coherence", "prefetch", "eviction", "access_counters"], 1))
_ACCESSES = dict(enumerate(["read", "write", "atomic", "prefetch"], 1))
_STRINGS = {"name", "symbol", "capture_scope", "tags", "domain", "python", "native"}
_NOT_COLUMNS = {"id", "shape", "end_ns", "is_driver", "is_async", "unused"}
# The value that stands for "none" in each field that has one.
_NONE = dict.fromkeys(["start_ns", "correlation", "graph", "graph_node", "thread"], 0) | {
    **dict.fromkeys(["cluster_x", "cluster_y", "cluster_z"], 0),
    **dict.fromkeys(["context", "stream", "event"], 2**32 - 1),
    "shared_carveout_percent": -1,
    "device": -1,
}


def tables_of(segment: Segment) -> Iterator[tuple[str, Columns]]:
    for table in TABLES:
        records = _in_time_order(segment.records[table])
        if not len(records):
            continue
        if table == "unified_memory":
            yield table, _page_columns(records)
            continue
        columns = _columns(table, records, segment.strings)
        if table == "kernels":
            columns |= _shape_columns(records["shape"], segment)
            if (nodes := records["graph_node"]).min() < 0:
                columns["graph_node"] = _numbers(nodes, nodes <= 0)
                numbered = {name: columns[name] for name in ("start_ns", "device", "context")}
                numbered["number"] = pa.array(-nodes)
                yield "launch_numbers", {name: each.filter(nodes < 0) for name, each in numbered.items()}
        elif table == "copies":
            columns |= _copy_columns(records)
        elif table == "api_calls":
            columns["name"] = _text(records["name"], segment.strings, plain_name)
            columns["category"] = _text(records["name"], segment.strings, category_of)
            columns["domain"] = _text(records["is_driver"], {0: "runtime", 1: "driver"})
        elif table == "stacks":
            native = columns["native"]
            columns["native"] = pa.DictionaryArray.from_arrays(
                native.indices, pa.array(resolve(native.dictionary.to_pylist()), pa.string())
            )
        yield table, columns


def _in_time_order(records: Records) -> Records:
    # Here a row is a few bytes to move. In the table it would be a value in each of many columns.
    starts = np.where(records["start_ns"] == 0, NEVER, records["start_ns"])
    return records if (starts[:-1] <= starts[1:]).all() else records.take(starts.argsort(kind="stable"))


def _columns(table: str, records: Records, strings: dict[int, str]) -> Columns:
    columns = {}
    fields = records.dtype.names or ()
    for name in fields:
        if name in _NOT_COLUMNS:
            continue
        values = np.ascontiguousarray(records[name])
        if labels := _ENUMS.get(table, {}).get(name):
            columns[name] = _text(values, {number: label for number, label in enumerate(labels) if label})
        elif name in _STRINGS:
            columns[name] = _text(values, strings)
        else:
            columns[name] = _numbers(values, values == _NONE[name] if name in _NONE else None)
    if "end_ns" in fields:
        columns["duration_ns"] = _numbers(records["end_ns"] - records["start_ns"], records["end_ns"] == 0)
    return columns


def _shape_columns(shape_ids: NDArray[Any], segment: Segment) -> Columns:
    shapes = segment.records["shapes"]
    columns = _columns("shapes", shapes, segment.strings)
    columns["name"] = _text(shapes["symbol"], segment.strings, demangle)
    # A shape in a damaged block is unknown, and its kernels keep only their times.
    rows = pc.index_in(pa.array(shape_ids), pa.array(shapes["id"]))
    return {name: column.take(rows) for name, column in columns.items()}


def _copy_columns(copies: Records) -> Columns:
    is_local = copies["src_context"] == 0
    peers = ("src_device", "dst_device", "src_context", "dst_context")
    return {"is_async": pa.array(copies["is_async"] != 0)} | {
        name: _numbers(copies[name], is_local) for name in peers
    }


def _page_columns(events: Records) -> Columns:
    def among(*kinds: str) -> NDArray[np.bool_]:
        return np.isin(events["kind"], [number for number, kind in _PAGE_KINDS.items() if kind in kinds])

    on_cpu, on_gpu, is_migration = among("cpu_fault"), among("gpu_fault"), among("HtoD", "DtoH", "DtoD")
    # As signed numbers, those that stand for the host or for nothing are negative.
    source, destination = (events[end].astype(np.int32) for end in ("source", "destination"))
    device = np.where(among("HtoD"), destination, source)
    flags = events["flags"].astype(np.int64)
    causes = _MIGRATION_CAUSES | {-number: access for number, access in _ACCESSES.items()}
    is_instant = among("cpu_fault", "thrashing", "remote_map") | (events["end_ns"] == 0)
    return {
        "kind": _text(events["kind"], _PAGE_KINDS),
        "start_ns": _numbers(events["start_ns"], events["start_ns"] == 0),
        "duration_ns": _numbers(events["end_ns"] - events["start_ns"], is_instant),
        "address": _numbers(events["address"], None),
        "bytes": _numbers(events["value"], on_cpu | on_gpu | among("throttling")),
        "faults": _numbers(np.where(on_cpu, 1, events["value"]), ~(on_cpu | on_gpu)),
        "pc": _numbers(events["value"], ~on_cpu),
        # Thrashing has a mask of devices instead.
        "device": _numbers(device, among("cpu_fault", "thrashing") | (device < 0)),
        "dst_device": _numbers(destination, ~among("DtoD") | (destination < 0)),
        "cause": _text(flags * is_migration - flags * on_gpu, causes),
    }


def _numbers(values: NDArray[Any], is_null: NDArray[np.bool_] | None) -> pa.Array:
    """Through buffers, since `pa.array(values, mask=...)` goes value by value."""
    values = np.ascontiguousarray(values)
    valid = None
    if is_null is not None and is_null.any():
        valid = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [valid, pa.py_buffer(values)]
    )


def _text(numbers: NDArray[Any], texts: dict[int, str], change: Callable[[str], str] = str) -> pa.Array:
    """A dictionary array that holds only the texts in use. A number without a text is null."""
    encoded = _numbers(numbers, None).dictionary_encode()
    used = [change(texts[number]) if number in texts else None for number in encoded.dictionary.to_pylist()]
    return pa.array(used, pa.string()).dictionary_encode().take(encoded.indices)
