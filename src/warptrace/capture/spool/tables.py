"""A segment's records as the session's tables, with no Python loop over records."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warptrace.capture.spool.content_keys import Columns, ContentKeys
from warptrace.capture.spool.dtypes import Records
from warptrace.capture.spool.fields import Field
from warptrace.capture.spool.layout import RECORDS, TABLES, VERSION
from warptrace.capture.spool.segment import Segment
from warptrace.capture.spool_folder import NEVER
from warptrace.model.api_calls import category_of, plain_name
from warptrace.model.collectives import communicator_name
from warptrace.model.demangle import demangle

_FIELDS = {record.key: record.fields_in(VERSION) for record in RECORDS}
_PAGE_KINDS = dict(
    enumerate(["HtoD", "DtoH", "cpu_fault", "gpu_fault", "thrashing", "throttling", "remote_map", "DtoD"], 1)
)
_MIGRATION_CAUSES = dict(enumerate(["user", "coherence", "prefetch", "eviction", "access_counters"], 1))
_ACCESSES = dict(enumerate(["read", "write", "atomic", "prefetch"], 1))


def tables_of(segment: Segment) -> Iterator[tuple[str, Columns]]:
    keys = ContentKeys()
    for table in TABLES:
        if len(records := segment.records[table]):
            records = _in_time_order(records)
            columns = _columns(table, records, segment.strings)
            if derive := _DERIVED_COLUMNS.get(table):
                columns |= derive(records, segment)
            yield table, keys.apply(table, columns)
    yield from keys.tables()


def _in_time_order(records: Records) -> Records:
    # Here a row is a few bytes to move. In the table it would be a value in each of many columns.
    if "start_ns" not in (records.dtype.names or ()):
        return records
    starts = np.where(records["start_ns"] == 0, NEVER, records["start_ns"])
    return records if (starts[:-1] <= starts[1:]).all() else records.take(starts.argsort(kind="stable"))


def _columns(key: str, records: Records, strings: dict[int, str]) -> Columns:
    columns = {field.name: _column(field, records, strings) for field in _FIELDS[key] if field.is_column}
    if columns.pop("end_ns", None) is not None:
        columns["duration_ns"] = _numbers(records["end_ns"] - records["start_ns"], records["end_ns"] == 0)
    return columns


def _column(field: Field, records: Records, strings: dict[int, str]) -> pa.Array:
    values = np.ascontiguousarray(records[field.name])
    if field.is_text:
        return _text(values, strings)
    if isinstance(field.labels, type):
        return _text(values, {each.value: each.name.lower() for each in field.labels})
    if field.labels:
        return _text(values, {number: label for number, label in enumerate(field.labels) if label})
    return _numbers(values, None if field.null is None else values == field.null)


def _kernel_columns(kernels: Records, segment: Segment) -> Columns:
    shapes = segment.records["shapes"]
    columns = _columns("shapes", shapes, segment.strings)
    columns["name"] = _text(shapes["symbol"], segment.strings, demangle)
    # A shape in a damaged block is unknown, and its kernels keep only their times.
    rows = pc.index_in(pa.array(kernels["shape"]), pa.array(shapes["id"]))
    return {name: column.take(rows) for name, column in columns.items()}


def _line_columns(lines: Records, segment: Segment) -> Columns:
    return {name: _text(lines[name], segment.strings, demangle) for name in ("name", "previous_name")}


def _copy_columns(copies: Records, _: Segment) -> Columns:
    is_local = copies["src_context"] == 0
    peers = ("src_device", "dst_device", "src_context", "dst_context")
    return {"is_async": pa.array(copies["is_async"] != 0)} | {
        name: _numbers(copies[name], is_local) for name in peers
    }


def _call_columns(calls: Records, segment: Segment) -> Columns:
    return {
        "name": _text(calls["name"], segment.strings, plain_name),
        "category": _text(calls["name"], segment.strings, category_of),
        "domain": _text(calls["is_driver"], {0: "runtime", 1: "driver"}),
    }


def _page_columns(events: Records, _: Segment) -> Columns:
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
        "duration_ns": _numbers(events["end_ns"] - events["start_ns"], is_instant),
        "bytes": _numbers(events["value"], on_cpu | on_gpu | among("throttling")),
        "faults": _numbers(np.where(on_cpu, 1, events["value"]), ~(on_cpu | on_gpu)),
        "pc": _numbers(events["value"], ~on_cpu),
        # Thrashing has a mask of devices instead.
        "device": _numbers(device, among("cpu_fault", "thrashing") | (device < 0)),
        "dst_device": _numbers(destination, ~among("DtoD") | (destination < 0)),
        "cause": _text(flags * is_migration - flags * on_gpu, causes),
    }


def _collective_columns(calls: Records, _: Segment) -> Columns:
    return {"communicator": _communicators(calls["communicator"])}


def _communicator_columns(rows: Records, _: Segment) -> Columns:
    names = {name: _communicators(rows[name]) for name in ("communicator", "parent")}
    return names | {"split_key": _numbers(rows["split_key"], rows["parent"] == 0)}


def _communicators(hashes: NDArray[np.int64]) -> pa.Array:
    return _text(hashes, {each: communicator_name(each) for each in np.unique(hashes).tolist() if each})


# Columns that do not follow from one field alone.
_DERIVED_COLUMNS: dict[str, Callable[[Records, Segment], Columns]] = {
    "kernels": _kernel_columns,
    "kernel_lines": _line_columns,
    "copies": _copy_columns,
    "api_calls": _call_columns,
    "unified_memory": _page_columns,
    "collective_calls": _collective_columns,
    "communicators": _communicator_columns,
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
