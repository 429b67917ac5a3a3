"""NVTX's payload extension: from NVIDIA's headers, and from real releases of NCCL."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest

from tests.capture.tracing import Tracer
from tests.fake_cuda import compile_once
from tests.instrument.recordings import notes_of, open_logs, run_python
from tests.nccl.jobs import PROGRAMS


def real_libraries():
    """NVIDIA's wheel, and those that WARPTRACE_TEST_NCCL lists."""
    wheels = importlib.util.find_spec("nvidia")
    found = [
        Path(root, "nccl/lib/libnccl.so.2") for root in (wheels.submodule_search_locations if wheels else ())
    ]
    return [str(path) for path in found if path.exists()] + os.environ.get("WARPTRACE_TEST_NCCL", "").split()


def test_payloads_become_tags(tmp_path, build_folder):
    program = compile_once(build_folder / "payloads", PROGRAMS / "payloads.cpp")
    session = Tracer(tmp_path, program, {}).trace("")
    scopes = session.rows("SELECT name, tags FROM scopes WHERE domain = 'library' AND end_ns IS NOT NULL")
    where = {"x": -3, "y": 0.5}
    assert {name: json.loads(tags or "null") for name, tags in scopes} == {
        "all": {
            "label": 'a"\n',
            "where": where,
            "color": "blue",
            "sizes": [7, 65535],
            "registered": "known",
            "large": 2**64 - 1,
        },
        "long": {"text": "x" * 199 + "é\n"},
        "long again": {"text": "x" * 199 + "..."},
        "dynamic": {"count": 2, "values": [10, 20], "after": 30},
        "overrun": {"count": 1000},
        "cut": {"x": -3},
        "unregistered": None,
        "plain": {"payload": [2, 10, 20, 30]},
        "recursive": {"n": 10},
        "one": {"n": 1} | where,
        "two!": {"n": 2} | where,
    }


@pytest.mark.parametrize("library", real_libraries())
def test_a_real_nccl_tells_its_calls_before_it_refuses_them(tmp_path, library):
    tracer = Tracer(tmp_path, None, {})
    session = tracer.trace([sys.executable, PROGRAMS / "refused_calls.py", library])
    version, address = map(int, tracer.result.stdout.split()[-2:])
    name, numbers = (hex(address), [0, 1, 2, 3, 4, 0, 0, 5]) if version >= 22500 else (None, [None] * 8)
    columns = "operation, message_bytes, peer, start_ns = group_ns, communicator, sequence"
    expected = [
        ("AllReduce", 400, None, True),
        ("AllGather", 20, None, True),
        ("ReduceScatter", 24, None, True),
        ("Broadcast", 7, 3, True),
        ("Reduce", 32, 2, True),
        ("Send", 36, 5, True),
        ("Recv", 44, 6, False),
        ("AllToAll", 48, None, True),
    ][: 7 + (version >= 22800)]
    assert session.rows(f"SELECT {columns} FROM collective_calls ORDER BY start_ns") == [
        (*row, name, number) for row, number in zip(expected, numbers, strict=False)
    ]
    assert session.count("scopes", "end_ns IS NULL") == 0
    assert session.count("scopes", "name = 'ncclCommFinalize' AND tags IS NOT NULL") == (version >= 22500)


def test_an_nccl_that_started_before_the_session_leaves_no_range_open(tmp_path, fake_cuda):
    program = """
import ctypes, warptrace
nccl, world = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
nccl.ncclCommInitRankScalable(ctypes.byref(world), 1, 0, 1, bytes(128), None)
with warptrace.session("late"):
    nccl.ncclCommFinalize(world)
    nccl.ncclAllGather(None, None, ctypes.c_size_t(1), 7, world, None)
"""
    fake_cuda.nccl()
    run_python(program, tmp_path, env=fake_cuda.variables())
    session = open_logs(tmp_path)
    found = session.sql("SELECT name, domain, parent, end_ns > 0 AS has_ended FROM scopes").to_pylist()
    assert found == [{"name": "ncclAllGather", "domain": "NCCL", "parent": None, "has_ended": True}]
    assert notes_of(session) == {"nccl_before_init": {"detail": "libnccl.so.2"}}
