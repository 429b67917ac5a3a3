"""Synthetic sessions, whose savings are worked out by hand."""

import re

import pytest
from msgspec.structs import replace

from tests.analyzer.sessions import Recording
from warptrace.analyzer.findings import advice
from warptrace.analyzer.replay import excerpt
from warptrace.model.ledger import LedgerEntry

US, MS = 1_000, 1_000_000
STEPS = 20
FULL = {"grid_x": 4096, "block_x": 256, "registers": 32, "static_shared_bytes": 0, "dynamic_shared_bytes": 0}
FULL |= dict.fromkeys(["grid_y", "grid_z", "block_y", "block_z"], 1)


def loop(folder, step_ns, step):
    recording = Recording(folder)
    recording.process(uuid="GPU-1")
    for number in range(STEPS):
        recording.call(number * step_ns, name="cudaGetDevice")
        step(recording, number * step_ns)
    return recording


def savings(recording, part_rows=10**6):
    """In microseconds a step."""
    findings = recording.finish(part_rows).diagnosis().findings
    return {each.kind: pytest.approx(each.saving_per_step_ns / US, rel=0.01) for each in findings}


def launch(recording, now, duration_ns, name="k", call_ns=0, **more):
    """The kernel starts as its call returns."""
    correlation = recording.call(now, name="cudaLaunchKernel", duration_ns=call_ns)
    recording.kernel(now + call_ns, duration_ns, name, correlation=correlation, **more)


def one_kernel(duration_ns, name="k", **shape):
    return lambda recording, now: recording.kernel(now, duration_ns, name, **FULL | shape)


def test_a_busy_gpu_has_no_findings(tmp_path):
    assert savings(loop(tmp_path, MS, one_kernel(MS - US))) == {}


def test_a_slow_graph_launch_does_not_make_ranges_costly(tmp_path):
    def step(recording, now):
        for number in range(200):
            recording.scope(
                "range", now + (1 + number) * 20 * US, now + (1 + number) * 20 * US + US, source="nvtx"
            )
        call = recording.call(now + 9 * MS, duration_ns=600 * US, name="cuGraphLaunch")
        recording.kernel(now + 9 * MS + 600 * US, 100 * US, correlation=call, graph=3)

    unprofiled_ns = loop(tmp_path, 10 * MS, step).finish().whatif().unprofiled_ns
    # Each range costs 0.07 of 20 us, and each of the two calls at most 0.28 of the launch.
    assert 10 * MS - 280 * US - 2 * 175 * US < unprofiled_ns < 10 * MS - 280 * US


# In a graph, 0.1 us is left of each gap of 8.
@pytest.mark.parametrize(("graph", "expected"), [(None, {"launch_bound": 100 * 7.9}), (3, {})])
def test_launch_bound_unless_already_a_graph(tmp_path, graph, expected):
    def step(recording, now):
        for number in range(100):
            recording.kernel(now + number * 10 * US, 2 * US, "k" if number else "first", graph=graph)

    assert savings(loop(tmp_path, MS, step)) == expected


def test_an_amd_gpu_is_advised_in_amds_words_and_nothing_is_taken_off_for_recording(tmp_path):
    def step(recording, now):
        for number in range(100):
            recording.kernel(now + number * 10 * US, 2 * US, "k" if number else "first")

    recording = loop(tmp_path, MS, step)
    devices = recording.writer.manifest.devices
    devices[0] = replace(devices[0], vendor="amd")
    (finding,) = recording.finish().diagnosis().findings
    assert finding.saving_per_step_ns == pytest.approx(100 * 7.9 * US, rel=0.01)
    assert "HIP graph" in finding.fix
    for kind in advice._ADVICE:
        title, fix, *_ = advice.advice_for(kind, advice.readers_of("amd"))
        assert not re.search(r"CUDA|`cuda|nvidia|\bwarps?\b|shared", f"{title} {fix}")


def test_a_wait_is_blamed_only_for_the_lead_that_it_took(tmp_path):
    def step(recording, now):
        launch(recording, now, 2 * MS)
        recording.call(now + 1, name="cudaStreamSynchronize_v3020", duration_ns=2 * MS - 1)

    assert savings(loop(tmp_path, 3 * MS, step)) == {"hidden_sync": 1000}
    assert savings(loop(tmp_path, 10 * MS, step)) == {"hidden_sync": 2000, "starved": 8000}


@pytest.mark.parametrize("kind", ["paused", "gap", "missing"])
def test_time_that_was_not_observed_is_not_starvation(tmp_path, kind):
    assert savings(loop(tmp_path, 5 * MS, one_kernel(MS))) == {"starved": 4000}
    recording = loop(tmp_path, 5 * MS, one_kernel(MS))
    for now in range(0, STEPS * 5 * MS, 5 * MS):
        recording.ledger.append(LedgerEntry(kind, start_ns=now + 2 * MS, end_ns=now + 4 * MS))
    assert recording.finish().diagnosis().findings == []


@pytest.mark.parametrize(
    ("second", "expected"), [("cudaFree", {"allocation_in_loop": 950}), ("cudaMalloc", {"hidden_sync": 1000})]
)
def test_allocations_count_only_if_they_are_freed_again(tmp_path, second, expected):
    def step(recording, now):
        launch(recording, now, MS)
        recording.call(now + 1, name="cudaDeviceSynchronize", duration_ns=MS - 1)
        recording.call(now + MS, name=second, duration_ns=450 * US)
        recording.call(now + 1500 * US, name="cudaMalloc", duration_ns=500 * US)

    assert savings(loop(tmp_path, 2 * MS, step)) == expected


@pytest.mark.parametrize(("kernel_ns", "expected"), [(MS, {"pageable_copies": 3000}), (5 * MS, {})])
def test_pageable_copies_against_the_runs_pinned_ones_unless_hidden(tmp_path, kernel_ns, expected):
    def step(recording, now):
        copy = {"direction": "HtoD", "bytes": 40_000_000, "dst_kind": "device"}
        recording.work("copies", now, MS, src_kind="pinned", **copy)
        recording.work("copies", now + MS, 4 * MS, src_kind="pageable", **copy)
        recording.kernel(now + 6 * MS - kernel_ns, kernel_ns)

    assert savings(loop(tmp_path, 6 * MS, step)) == expected | {"exposed_copies": 1000}


@pytest.mark.parametrize("most_rows", [10**6, 300])
def test_small_copies_in_full_and_from_an_excerpt(tmp_path, monkeypatch, most_rows):
    def step(recording, now):
        for number in range(101):
            recording.work("copies", now + number * 5 * US, 2 * US, direction="HtoD", bytes=52)
        recording.kernel(now + 502 * US, 498 * US)

    monkeypatch.setattr(excerpt, "MOST_ROWS", most_rows)
    assert savings(loop(tmp_path, MS, step), part_rows=500) == {"small_copies": 100 * 5}


@pytest.mark.parametrize(("blocks", "expected"), [(33, {"default_stream": 3000}), (132, {})])
def test_streams_that_take_turns_matter_if_their_kernels_could_share(tmp_path, blocks, expected):
    def step(recording, now):
        for number in range(4):
            recording.work("memsets", now + number * MS, US, stream=7)
            shape = FULL | {"grid_x": blocks}
            recording.kernel(now + number * MS + US, MS - US, f"k{number}", stream=13 + number, **shape)

    assert savings(loop(tmp_path, 4 * MS, step)) == expected


def test_a_small_grid_unless_others_run_beside_it(tmp_path):
    def side_by_side(recording, now):
        for stream in range(4):
            one_kernel(MS, f"k{stream}", grid_x=33, stream=stream + 13)(recording, now)

    assert savings(loop(tmp_path, MS, one_kernel(MS, grid_x=33))) == {"small_grid": 750}
    assert savings(loop(tmp_path, MS, side_by_side)) == {}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("k", {"low_occupancy": 1000 * (1 - 12.5 / 60)}), ("sm90_xmma_gemm", {}), ("ncclDevKernel_Generic", {})],
)
def test_low_occupancy_but_not_in_kernels_that_mean_it(tmp_path, name, expected):
    assert savings(loop(tmp_path, MS, one_kernel(MS, name, dynamic_shared_bytes=200_000))) == expected


@pytest.mark.parametrize(("reason", "expected"), [("thermal", {"throttling": 250}), ("other", {})])
def test_throttling(tmp_path, reason, expected):
    def step(recording, now):
        recording.kernel(now, MS)
        for metric, value in (("gpu_sm_clock", 1500), (f"gpu_throttle_{reason}", 1)):
            recording.add("telemetry", metric=metric, value=float(value), start_ns=now, gpu="GPU-1")

    recording = loop(tmp_path, MS, step)
    recording.add("telemetry", metric="gpu_sm_clock", value=2000.0, start_ns=-MS, gpu="GPU-1")
    assert savings(recording) == expected


COUNTERS = {
    "divergence": {"warp_execution_efficiency": 25.0},
    "uncoalesced": {"gld_efficiency": 25.0, "gst_efficiency": 25.0},
    "spills": {
        "local_load_transactions": 2.0,
        "local_store_transactions": 1.0,
        "gld_transactions": 1.0,
        "gst_transactions": 0.0,
    },
}


@pytest.mark.parametrize("kind", COUNTERS)
def test_counters_are_weighted_by_the_trace_or_else_by_the_replay(tmp_path, kind):
    def measured(recording):
        for metric, value in (COUNTERS[kind] | {"gpu__time_duration.sum": 2e6}).items():
            recording.add("metrics", kernel="k", metric=metric, value=value, launch=0)
        return recording

    assert savings(measured(loop(tmp_path, MS, one_kernel(MS)))) == {kind: 750}
    (finding,) = measured(Recording(tmp_path)).finish().diagnosis().findings
    assert (finding.kind, finding.saving_ns, finding.saving_percent) == (kind, 1.5e6, 75)


def test_a_kernel_that_moves_little_loses_little_to_poor_coalescing(tmp_path):
    recording = loop(tmp_path, MS, one_kernel(MS))
    recording.writer.manifest.devices[0].memory_bytes_per_second = 128 * 10**9  # at worst a sector a ns
    for metric, value in {"gld_efficiency": 25.0, "gld_transactions": 2e5, "replayed_duration": 1e6}.items():
        recording.add("metrics", kernel="k", metric=metric, value=value, launch=0)
    assert savings(recording) == {"uncoalesced": 200 * 0.75}


def test_a_fault_of_several_gpus_is_one_finding(tmp_path):
    def step(recording, now):
        recording.kernel(now, 2 * MS)
        recording.kernel(now, MS, process=2, device=1)
        recording.call(now, process=2, name="cudaGetDevice")

    recording = loop(tmp_path, 4 * MS, step)
    recording.process(2, "GPU-2", device=1)
    (finding,) = recording.finish().diagnosis().findings
    assert (finding.kind, finding.gpus) == ("starved", ["GPU 1", "GPU 0"])
    assert finding.saving_percent == pytest.approx(75, abs=0.1)


def test_a_kernels_fix_gains_nothing_until_the_host_is_fixed(tmp_path):
    diagnosis = (
        loop(tmp_path, 4 * MS, lambda each, now: launch(each, now, MS, **FULL | {"grid_x": 33}))
        .finish()
        .diagnosis()
    )
    assert [(each.kind, round(each.saving_percent)) for each in diagnosis.findings] == [
        ("starved", 75),
        ("small_grid", 0),
    ]
    assert [(each.kind, round(each.step_ns / MS, 2)) for each in diagnosis.plan.fixes] == [
        ("starved", 1),
        ("small_grid", 0.25),
    ]


def test_copies_that_fill_a_polled_step_are_found(tmp_path):
    def step(recording, now):
        correlation = recording.call(now, name="cudaMemcpyAsync", duration_ns=5 * US)
        copy = {"direction": "HtoD", "bytes": 1 << 28, "src_kind": "pinned", "correlation": correlation}
        recording.work("copies", now + 10 * US, 9_680 * US, **copy)
        recording.kernel(
            now + 9_695 * US, 300 * US, correlation=recording.call(now + 10 * US, name="cudaLaunchKernel")
        )

    # Half the bytes, with the kernel beside them.
    assert savings(loop(tmp_path, 10 * MS, step)) == {"exposed_copies": 10_000 - 9_680 / 2}


def test_a_large_share_without_a_finding_is_explained(tmp_path):
    def step(recording, now):
        recording.kernel(now, MS)
        recording.kernel(now + MS, 9 * MS, "ncclDevKernel_Generic")

    diagnosis = loop(tmp_path, 10 * MS, step).finish().diagnosis()
    assert diagnosis.findings == []
    assert [(each.part, each.percent) for each in diagnosis.unadvised] == [
        ("communication", 90),
        ("compute", 10),
    ]


def test_threads_that_work_at_once_take_no_more_than_all_of_the_time(tmp_path):
    def step(recording, now):
        for thread in range(1, 5):
            correlation = recording.call(now + thread, thread=thread)
            recording.kernel(now + 10 * US, MS, f"k{thread}", correlation=correlation, stream=thread, **FULL)

    (finding,) = loop(tmp_path, 5 * MS, step).finish().diagnosis().findings
    assert (finding.kind, finding.numbers["host_percent"]) == ("starved", pytest.approx(100, abs=1))


def test_a_gap_whose_next_work_was_submitted_is_blamed_on_neither_the_host_nor_a_wait(tmp_path):
    def step(recording, now):
        launch(recording, now, MS, "first")
        recording.kernel(now + 9 * MS, MS, correlation=recording.call(now + US, name="cudaLaunchKernel"))
        recording.call(now + 2 * US, name="cudaMemcpy", duration_ns=2 * MS)

    diagnosis = loop(tmp_path, 10 * MS, step).finish().diagnosis()
    account = diagnosis.gpus[0].examined
    assert (account.queued_ns / account.wall_ns, account.sync_ns, account.host_ns) == (0.8, 0, 0)
    assert diagnosis.findings == []
    assert diagnosis.unadvised[0].part == "queued"


def test_the_longest_gap_is_given_whole_though_a_wait_explains_some_of_it(tmp_path):
    def step(recording, now):
        launch(recording, now, 2 * MS)
        recording.call(now + 1, name="cudaStreamSynchronize", duration_ns=2 * MS - 1)

    starved = loop(tmp_path, 10 * MS, step).finish().diagnosis().findings[0]
    assert "longest gap was 8.00 ms" in starved.evidence
