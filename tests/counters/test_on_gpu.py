"""Counters on a real GPU, against counts worked out by hand and against Nsight Compute."""

import csv
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.capture import tracing
from tests.capture.tracing import Tracer, reach_wait, reads_counters
from warptrace.capture.installation import collector_path
from warptrace.portable.locks import holding

pytestmark = [
    pytest.mark.gpu,
    reads_counters,
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
]

PROGRAMS, EXAMPLES = Path(__file__).with_name("programs"), Path(__file__).parents[2] / "examples" / "counters"
SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"
THREAD_FMAS = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"
# Three passes, of which one patches the kernel.
REPLAYED = f"--metrics {SECTORS},gld_efficiency,lts__t_sector_op_read_hit_rate.pct"
WARPS = 32_768


@pytest.fixture(scope="module")
def built(build_folder):
    library = collector_path()
    linked = [f"-I{library.parents[1] / 'include'}", library, "-lcuda", f"-Xlinker=-rpath={library.parent}"]
    sources = {
        EXAMPLES / "known_kernels.cu": [],
        PROGRAMS / "awkward.cu": [],
        PROGRAMS / "event_sets.cu": linked,
    }
    build_folder.mkdir(exist_ok=True)
    with holding(build_folder / "counters-build.lock"):
        flags = ["nvcc", "-O2", "-std=c++17", "-lineinfo", "-arch=native"]
        builds = [
            subprocess.Popen([*flags, source, *more, "-o", build_folder / source.stem])
            for source, more in sources.items()
            if not (build_folder / source.stem).exists()
        ]
        assert not any(build.wait() for build in builds)
    return build_folder


@pytest.fixture
def gpu(tmp_path, built):
    return Tracer(tmp_path, built / "awkward", {})


def values(session, metric):
    found = {}
    for kernel, launch, value in session.rows(
        f"SELECT kernel, launch, value FROM metrics WHERE metric = '{metric}'"
    ):
        found.setdefault(kernel.partition("(")[0].rstrip("0123456789] "), {})[launch] = value
    return found


def planted(source):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {
        text.split()[-1]: number for number, text in lines if " PLANTED " in text and "marked" not in text
    }


def reruns(gpu):
    return gpu.result.stderr.count("Running the program again")


def test_metrics_are_exact_and_replayed_launches_have_no_times(gpu, built):
    options = f"--metrics {SECTORS},{CONFLICTS},{THREAD_FMAS},gld_efficiency --launches 2"
    session = gpu.trace([built / "known_kernels", 3], options).expect("complete")
    assert values(session, SECTORS) == {
        "coalesced": {2: 4 * WARPS},
        "strided": {2: 32 * WARPS},
        "divergent": {2: 4 * WARPS},
        "bank_conflicts": {2: WARPS},
    }
    assert values(session, "gld_efficiency")["strided"] == {2: 12.5}
    assert values(session, THREAD_FMAS)["divergent"] == {2: 256 * 16 * WARPS}
    # The hardware also counts the few loads that it had to arbitrate.
    assert values(session, CONFLICTS)["bank_conflicts"][2] == pytest.approx(31 * 32 * WARPS, rel=1e-3)
    assert (session.count("kernels"), session.count("kernels", "duration_ns IS NULL")) == (12, 4)
    measured = "correlation IN (SELECT correlation FROM metrics)"
    assert session.count("kernels", f"{measured} AND duration_ns IS NULL") == 4
    assert session.count("api_calls", f"{measured} AND duration_ns IS NOT NULL") == 0
    assert reruns(gpu) == 0


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
@pytest.mark.alone  # other processes change what L2 writes back
def test_metrics_agree_with_nsight_compute(gpu, built):
    exact, points = {"rel": 0.01}, {"abs": 5}
    tolerances = {
        SECTORS: exact,
        THREAD_FMAS: exact,
        "smsp__inst_executed.sum": exact,
        "smsp__thread_inst_executed_per_inst_executed.ratio": exact,
        "l1tex__t_sector_hit_rate.pct": points,
        "lts__t_sector_hit_rate.pct": points,
        "lts__t_sector_op_read_hit_rate.pct": points,
        "lts__t_sector_op_write_hit_rate.pct": points,
        "dram__bytes_read.sum": {"rel": 0.02, "abs": 100e3},
        "dram__bytes_write.sum": {"abs": 2e6},
    }
    names, program = ",".join(tolerances), [built / "known_kernels", 2]
    options = [
        "--clock-control=none",
        "--cache-control=all",
        "--launch-skip=4",
        "--csv",
        "--print-units=base",
    ]
    text = gpu.run(["ncu", *options, "--metrics", names, *program]).stdout
    theirs = list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))
    assert len(theirs) == 4 * len(tolerances)
    wrong = []
    for replay in ("auto", "program"):
        session = gpu.trace(program, f"--metrics {names} --launches 2 --replay {replay}")
        for row in theirs:
            kernel, metric = row["Kernel Name"].partition("(")[0], row["Metric Name"]
            ours, expected = values(session, metric)[kernel][2], float(row["Metric Value"].replace(",", ""))
            print(replay, kernel, metric, ours, expected)
            # This kernel reads 20 kB, mostly its code, and ncu's own figure varies by 7 points between runs.
            is_noise = (kernel, metric) == ("bank_conflicts", "lts__t_sector_op_read_hit_rate.pct")
            if is_noise:
                assert 50 < ours <= 100
            elif ours != pytest.approx(expected, **tolerances[metric]):
                wrong.append((replay, kernel, metric, ours, expected))
    assert wrong == []


@pytest.mark.alone  # another process's turns make the passes differ
def test_shares_stay_in_their_range_in_first_launches_too(gpu, built):
    session = gpu.trace([built / "known_kernels", 2], "--metrics memory,occupancy,compute").expect("complete")
    print(session.said("note"))
    assert session.count("metrics", "unit = '%' AND value NOT BETWEEN 0 AND 100") == 0
    assert session.count("metrics", "metric SIMILAR TO 'stall.*|l2.*' AND value IS NOT NULL") == 8 * 5


@pytest.mark.parametrize("metrics", ["l2_tex_read_hit_rate,gld_efficiency", "inst_executed"])
def test_memory_that_was_just_written_comes_from_dram_however_many_passes_there_are(gpu, metrics):
    session = gpu.trace("fresh fresh fresh", f"--metrics dram_read_bytes,{metrics}").expect("complete")
    print(session.rows("SELECT launch, metric, value FROM metrics"))
    assert values(session, "dram_read_bytes")["add_one"] == pytest.approx(
        dict.fromkeys((1, 2, 3), 4 << 20), rel=0.05
    )
    assert session.count("metrics", "value IS NULL OR metric = 'l2_tex_read_hit_rate' AND value > 5") == 0
    assert (session.count("kernels"), session.count("allocations", "bytes > 1e7")) == (3, 0)


@pytest.mark.alone  # a kernel's time would hold other processes' turns
def test_deep_finds_each_planted_line(gpu, built):
    session = gpu.trace([built / "known_kernels", 200], "--deep --launches 2").expect("complete")
    assert reruns(gpu) == 5  # two of them for L2 and DRAM
    assert "different kernels" not in session.said("note")
    assert session.count("kernels", "duration_ns IS NOT NULL") == 800
    lines = planted(EXAMPLES / "known_kernels.cu")
    kernels = {each.kernel.partition("(")[0]: each for each in session.profile().kernels}
    for name in ("strided", "divergent", "bank_conflicts"):
        assert kernels[name].hottest[0].line == lines[name]
    assert kernels["strided"].stalls[0].reason == "long_scoreboard"

    def count(kernel, metric, sass=""):
        join = "sass_metrics JOIN (SELECT DISTINCT * FROM instructions) USING (kernel, code, pc_offset)"
        where = f"kernel LIKE '{kernel}(%' AND line = {lines[kernel]} AND metric = 'smsp__sass_{metric}'"
        return session.rows(f"SELECT sum(value) FROM {join} WHERE {where} AND sass LIKE '%{sass}%'")[0][0]

    assert (
        count("coalesced", "sectors_mem_global") == count("strided", "sectors_mem_global_ideal") == 4 * WARPS
    )
    assert count("strided", "sectors_mem_global") == 32 * WARPS
    assert count("divergent", "inst_executed", "FFMA") == 256 * WARPS
    assert count("divergent", "thread_inst_executed_pred_on", "FFMA") == 16 * 256 * WARPS
    assert count("bank_conflicts", "l1tex_pipe_lsu_wavefronts_mem_shared") == 32 * 32 * WARPS
    assert kernels["coalesced"].roofline.bytes_per_second > 0
    # The SMs are active while kernels run, and at no other time.
    active = "SELECT sum(value / 100 * duration_ns) FROM pm_samples WHERE metric LIKE 'sm__cycles_active%'"
    ((busy_ns, first_ns, last_ns),) = session.rows(
        "SELECT sum(duration_ns), min(start_ns), max(end_ns) FROM kernels"
    )
    during = session.rows(f"{active} AND end_ns > {first_ns} AND start_ns < {last_ns}")[0][0]
    assert during == pytest.approx(float(busy_ns), rel=0.15)


def test_filters_choose_launches_and_peers_are_skipped(gpu):
    session = gpu.trace("add push add peer add pop add", f"{REPLAYED} --scope chosen").expect("complete")
    assert values(session, SECTORS) == {"add_one": {2: 2 * 32, 3: 4 * 32}}
    assert "ncclDevKernel_AllReduce" in session.said("note")


def test_another_threads_launches_stay_out_of_the_counts(gpu):
    session = gpu.trace("threads", f"{REPLAYED} --kernel add_").expect("complete")
    assert values(session, SECTORS) == {"add_one": {1: 32, 2: 64, 3: 96}}


def test_graphs_are_measured_whole_by_running_again(gpu):
    session = gpu.trace("add graph add", REPLAYED).expect("complete")
    assert values(session, SECTORS) == {
        "add_one": {1: 32, 2: 8 * 32},
        "[CUDA graph": {1: 3 * 64 * 32, 2: 3 * 64 * 32},
    }
    assert values(session, "gld_efficiency")["[CUDA graph"] == {1: None, 2: None}
    assert None not in values(session, "lts__t_sector_op_read_hit_rate.pct")["[CUDA graph"].values()
    assert reruns(gpu) == 4  # two for the graph, and two for L2


@pytest.mark.alone  # others would take the memory that it leaves
def test_a_nearly_full_gpu_is_measured_by_running_again(gpu):
    session = gpu.trace("fill add add peer add", REPLAYED).expect("complete")
    assert values(session, SECTORS) == {"add_one": {1: 32, 2: 64, 3: 4 * 32}}
    assert values(session, "gld_efficiency") == {"add_one": {1: 100, 2: 100, 3: 100}}
    assert None not in values(session, "lts__t_sector_op_read_hit_rate.pct")["add_one"].values()
    assert reruns(gpu) == 3


@pytest.mark.parametrize(
    ("options", "blocks"),
    [("--launches 2", {"add_one": 8}), ("--launches all", {"add_one": 1 + 4 * 64 + 8, "in_graph": 2 * 64})],
)
def test_sass_counts_beside_graphs(gpu, options, blocks):
    session = gpu.trace("add graph add", f"--sass {options}").expect("complete")
    query = "SELECT kernel, sum(value) FROM sass_metrics WHERE metric LIKE '%sectors_mem_global' GROUP BY 1"
    assert {kernel.partition("(")[0]: sectors / 64 for kernel, sectors in session.rows(query)} == blocks


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_stalls_map_to_a_triton_kernels_source(gpu):
    source = EXAMPLES / "triton_gather.py"
    session = gpu.trace([sys.executable, source, 500], "--pc-sampling --kernel gather").expect("complete")
    code = session.kernel_code("gather")
    assert len(code.variants) == 2
    (kernel,) = session.profile().kernels
    assert (Path(kernel.hottest[0].file).name, kernel.hottest[0].line) == (
        source.name,
        planted(source)["gather"],
    )


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_sass_counts_of_triton_and_cublas_kernels(gpu):
    source = EXAMPLES / "triton_gather.py"
    product = "a = torch.ones(512, 512, device='cuda', dtype=torch.half); assert (a @ a).eq(512).all()"
    code = f"import runpy, torch; {product}; runpy.run_path({str(source)!r})['main'](1)"
    session = gpu.trace([sys.executable, "-c", code], "--sass").expect("complete")
    assert session.rows("SELECT DISTINCT name FROM kernels EXCEPT SELECT kernel FROM sass_metrics") == []
    join = "sass_metrics JOIN (SELECT DISTINCT * FROM instructions) USING (kernel, code, pc_offset)"
    where = f"kernel = 'gather' AND line = {planted(source)['gather']} AND metric LIKE '%sectors_mem_global'"
    sectors = session.rows(f"SELECT sum(value) FROM {join} WHERE {where} GROUP BY code ORDER BY 1")
    assert sectors == [(4 * WARPS,), (32 * WARPS,)]


def test_a_sass_run_survives_more_launches_than_a_buffer_holds(gpu, fake_cuda):
    program = [fake_cuda.program(tracing.PROGRAMS / "workload.cpp"), "threads:2:15000", "sync"]
    session = gpu.trace(program, "--sass --launches 1").expect("complete")
    assert session.rows("SELECT DISTINCT kernel FROM sass_metrics") == [("tiny",)]


def test_a_sass_run_survives_other_threads_copies(gpu):
    session = gpu.trace("copies:20000", "--sass --launches 1-5").expect("complete")
    query = "SELECT sum(value) FROM sass_metrics WHERE metric LIKE '%sectors_mem_global'"
    assert session.rows(query) == [(5 * 64,)]


HOLDER = """
import warptrace, sys
events = warptrace.events
events.init()
assert "sm__ctas_launched.sum:device=0" in events.names()
assert events.describe("sm__ctas_launched.sum")[3:] == (1, False)
assert events.describe("smsp__sass_inst_executed.sum:device=0").is_software
with events.EventSet(["sm__ctas_launched.sum"]) as counters:
    print(0, flush=True)
    sys.stdin.readline()
assert counters.values == {"sm__ctas_launched.sum": 0}
"""


def test_the_program_runs_while_another_process_holds_the_counters(gpu):
    with gpu.running([sys.executable, "-c", HOLDER]) as holder:
        reach_wait(holder)
        session = gpu.trace("add add", REPLAYED).expect("incomplete")
        holder.communicate("\n")
    assert holder.returncode == 0
    assert "another profiler or process holds" in session.said("missing").lower()
    assert "another profiler" in gpu.result.stderr.lower()
    assert session.count("kernels") == 2


@pytest.mark.parametrize("is_traced", [False, True])
def test_event_sets(gpu, built, is_traced):
    program = [built / "event_sets"]
    output = gpu.run(gpu.command(program) if is_traced else program).stdout
    print(output)
    seen = dict(line.split("=", 1) for line in output.splitlines())
    first, second, after_reset = (
        [*map(float, seen[name].split())] for name in ("first", "second", "after_reset")
    )
    assert first[:2] == [4 * WARPS, 32]
    assert second[0] == (4 + 3 * 8) * WARPS
    # The mean of the two reads' ratios would be 20. Tracing adds a few instructions of its own.
    assert second[1] == pytest.approx(14, rel=1e-4 if is_traced else 0)
    assert second[2] == first[2] > 0
    assert second[3] == pytest.approx(24 * first[3], rel=0.3)
    assert after_reset == [32, 32, 0, 1]
    assert [seen[f"round{number}"].strip() for number in (1, 2, 3)] == ["1", "2", "3"]
    assert (seen["context_after_start"], seen["context_of_thread"], seen["context_kept"]) == ("0", "0", "1")
    statuses = {
        "second_set": "4",
        "read_when_stopped": "5",
        "misspelt": "2",
        "no_device": "2",
        "after_shutdown": "5",
    }
    assert {name: seen[name][0] for name in statuses} == statuses
    assert seen["too_wide"].startswith("3")
    assert "[sm__ctas_launched.sum] [smsp__sass_inst_executed.sum]" in seen["too_wide"]
    assert "No set can hold sm__throughput" in seen["too_wide"]
    if is_traced:
        assert seen["software"].startswith("4")
        assert gpu.open().expect("complete").count("kernels") == 9
    else:
        assert float(seen["software_loads"]) == WARPS
