"""The real collector and launcher on a fake chip, whose counts follow from each launch's size."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.capture.tracing import Tracer
from warptrace.cli.main import cli
from warptrace.counters.journal import read_journals

LAUNCHES = [sys.executable, "-S", Path(__file__).with_name("programs") / "launches.py"]
BLOCKS, SECTORS, INSTRUCTIONS = "sm__ctas_launched.sum", "lts__t_sectors.sum", "smsp__sass_inst_executed.sum"
THREE_PASSES = f"--metrics {BLOCKS},{SECTORS},{INSTRUCTIONS}"


class CounterTracer(Tracer):
    def command(self, program, options=""):
        return super().command([*LAUNCHES, *program.split()], options)

    def reruns(self):
        return self.result.stderr.count("Running the program again")


@pytest.fixture
def fake(tmp_path, fake_counters):
    return CounterTracer(tmp_path, None, fake_counters)


def measured(session, metric=BLOCKS):
    kernel = "regexp_replace(kernel, ' [0-9]+]', ']')"
    return sorted(session.rows(f"SELECT {kernel}, launch, value FROM metrics WHERE metric = '{metric}'"))


def test_three_launches_of_each_kernel_are_replayed_and_lose_their_times(fake):
    session = fake.trace("a:1 _Z1bv:5 a:2 nccl_all:9 a:3 a:4", THREE_PASSES).expect("complete")
    assert measured(session) == [("a", 1, 1), ("a", 2, 2), ("a", 3, 3), ("b()", 1, 5)]
    assert measured(session, SECTORS)[-1] == ("b()", 1, 20)
    assert measured(session, INSTRUCTIONS)[-1] == ("b()", 1, 10)
    assert session.rows(f"SELECT DISTINCT unit FROM metrics WHERE metric = '{SECTORS}'") == [("sector",)]
    assert sorted(session.rows("SELECT grid_x FROM kernels WHERE duration_ns IS NOT NULL")) == [(4,), (9,)]
    joined = f"metrics JOIN kernels USING (process, correlation) WHERE metric = '{BLOCKS}' AND value = grid_x"
    assert session.rows(f"SELECT count(*) FROM {joined}") == [(4,)]
    assert session.count("api_calls", "category = 'launch' AND duration_ns IS NULL") == 4
    assert "nccl_all" in session.said("note")
    assert "replayed" in session.said("paused")
    assert fake.reruns() == 1  # for L2
    assert not (session.stored.folder / "spool" / "counters").exists()


@pytest.mark.parametrize("replay", ["auto", "program"])
def test_every_pass_finds_l2_cold(fake, replay):
    session = fake.trace("a:2 a:4", f"--metrics l2_tex_hit_rate --replay {replay}").expect("complete")
    assert measured(session, "l2_tex_hit_rate") == [("a", 1, 25), ("a", 2, 25)]
    assert session.rows("SELECT DISTINCT name FROM kernels") == [("a",)]
    assert session.count("allocations") == 0


def test_one_pass_finds_l2_cold_in_the_first_run(fake):
    hits = "lts__t_sectors_lookup_hit.sum"
    session = fake.trace("a:2", f"--metrics {hits}").expect("complete")
    assert (measured(session, hits), fake.reruns()) == ([("a", 1, 2)], 0)
    assert (session.count("kernels"), session.count("allocations")) == (1, 0)


def test_a_share_out_of_range_is_missing_and_the_ledger_says_why(fake):
    active = "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"  # this chip's is the count of blocks
    session = fake.trace("a:100 a:140", f"--metrics {active}").expect("complete")
    assert measured(session, active) == [("a", 1, 100), ("a", 2, None)]
    (note,) = (each for each in session.entries("note") if each.code == "ratios_out_of_range")
    assert (note.count, note.facts) == (1, {"metrics": active})


def test_other_threads_are_held_while_a_sass_run_flushes(fake):
    session = fake.trace("memsets many:3100", "--sass")
    assert session.rows("SELECT value FROM sass_metrics") == [(6,)]
    assert not session.entries("missing", "sass_metrics")


def test_l2_is_missing_rather_than_read_from_passes_that_differ(fake):
    session = fake.trace("a:2", f"{THREE_PASSES} --replay kernel").expect("incomplete")
    assert (measured(session), measured(session, SECTORS)) == ([("a", 1, 2)], [("a", 1, None)])
    assert ([each.code for each in session.entries("missing")], fake.reruns()) == (["l2_needs_rerun"], 0)


def test_filters_must_all_match(fake):
    steps = "K:1 push:in K:2 c:3 K:4 device:1 K:5 K:6 K:7 push:x pop K:8 pop K:9".replace("K", "_Z2abv")
    options = rf"--metrics {BLOCKS} --kernel ^ab\( --scope in --device 1 --launches 3,5,7-"
    assert measured(fake.trace(steps, options)) == [("ab()", 5, 6), ("ab()", 7, 8)]


def test_a_graph_is_measured_whole_in_further_runs(fake):
    session = fake.trace("a:1 graph a:2", THREE_PASSES).expect("complete")
    assert measured(session, SECTORS) == [("[CUDA graph]", 1, 120), ("a", 1, 4), ("a", 2, 8)]
    assert measured(session, INSTRUCTIONS)[0] == ("[CUDA graph]", 1, None)
    assert (fake.reruns(), session.count("kernels"), session.count("processes")) == (3, 4, 1)


def test_a_full_gpu_is_measured_in_further_runs_that_read_the_same_input(fake, tmp_path):
    (tmp_path / "input").write_text("7\n")
    with (tmp_path / "input").open() as stdin:
        command = fake.command("input refused a:2 nccl:1 b:3", THREE_PASSES)
        fake.result = fake.run(command, {"FAKE_DRIVER_FULL": "1"}, stdin=stdin)
    session = fake.open().expect("complete")
    for metric, each in ((BLOCKS, 1), (SECTORS, 4), (INSTRUCTIONS, 2)):
        assert measured(session, metric) == [("a", 1, 7 * each), ("a", 3, 2 * each), ("b", 1, 3 * each)]
    assert (fake.reruns(), session.count("kernels", "duration_ns IS NULL")) == (3, 0)


def test_passes_of_runs_that_differ_are_not_joined(fake):
    session = fake.trace("b:1 nccl:1 fickle", f"--metrics {SECTORS} --replay program").expect("incomplete")
    assert measured(session, SECTORS) == [("b", 1, 4)]
    assert session.total("dropped", "metrics") == 3
    assert "Runs 1 and 2 launched different kernels, or not as often: a." in session.said("note")


def test_threads_that_launch_in_another_order_lose_no_metrics(fake):
    session = fake.trace("racing", f"{THREE_PASSES} --kernel ^a --replay program").expect("complete")
    assert measured(session, SECTORS) == [("a", 1, 4), ("a", 2, 8), ("a", 3, 12)]
    assert fake.reruns() == 2 * 3


def test_all_kinds_merge_into_one_session(fake):
    options = f"--deep --metrics {BLOCKS} --launches 2 --pm-interval 0.1ms"
    session = fake.trace("a:1 sleep:250 b:4 a:2 b:8", options, {"FAKE_COUNTERS_DROP": "5"})
    assert fake.reruns() == 3
    assert session.count("kernels", "duration_ns IS NOT NULL") == 4
    assert measured(session) == [("a", 2, 2), ("b", 2, 8)]
    assert session.rows("SELECT kernel, stall_reason, samples FROM pc_samples") == [
        ("a", "wait", 3),
        ("b", "wait", 12),
    ]
    assert session.rows("SELECT kernel, value FROM sass_metrics") == [("a", 4), ("b", 16)]
    assert session.total("dropped", "pc_samples") == 20
    assert "different kernels" not in session.said("note")
    assert session.rows("SELECT DISTINCT value, duration_ns FROM pm_samples") == [(40, 100_000)]
    ((samples, span_ns),) = session.rows("SELECT count(*), max(end_ns) - min(start_ns) FROM pm_samples")
    assert samples * 100_000 == span_ns
    assert samples > 512  # more than CUPTI hands over at once


@pytest.mark.parametrize(("launches", "counts"), [("all", [("a", 6), ("node", 60)]), ("1", [("a", 2)])])
def test_sass_counts_reach_into_graphs_only_where_that_is_safe(fake, launches, counts):
    session = fake.trace("graph a:1 a:2", f"--sass --launches {launches}").expect("complete")
    assert sorted(session.rows("SELECT kernel, value FROM sass_metrics")) == counts
    assert ("--launches all" in session.said("note")) == (launches != "all")


def test_every_run_obeys_the_programs_profiler_calls(fake):
    session = fake.trace("a:1 start a:2 stop a:3", f"--metrics {BLOCKS} --sass --paused")
    assert measured(session) == [("a", 2, 2)]
    assert session.rows("SELECT value FROM sass_metrics") == [(4,)]


def test_without_permission_the_program_runs_and_the_remedy_is_given(fake):
    session = fake.trace("a:1 a:2", f"--deep --metrics {BLOCKS}", {"FAKE_COUNTERS_ERROR": "35"}).expect(
        "incomplete"
    )
    assert {entry.table for entry in session.entries("missing")} == {
        "pm_samples",
        "pc_samples",
        "metrics",
        "sass_metrics",
    }
    assert {entry.code for entry in session.entries("missing")} == {"counters_forbidden"}
    assert "NVreg_RestrictProfilingToAdminUsers=0" in fake.result.stderr
    assert fake.reruns() == 0
    assert session.count("kernels", "duration_ns IS NOT NULL") == 2


def test_a_failed_run_is_the_last(fake):
    session = fake.trace("a:1 fail_in_run:2", f"--pc-sampling --sass --metrics {BLOCKS}").expect("incomplete")
    assert "Run 2 failed, so none was made for SASS counts" in session.said("missing")
    assert measured(session) == [("a", 1, 1)]


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("fail", "did not end well, so its counters may be missing. The program exited with status 3."),
        ("terminate", "may be missing. The program was killed by SIGTERM."),
        ("leave", "Run 2 launched no kernels"),
    ],
)
def test_a_last_run_that_ends_before_its_launches_is_a_loss(fake, ending, said):
    session = fake.trace(f"{ending}_in_run:2 a:1", THREE_PASSES).expect("incomplete")
    assert (measured(session), measured(session, SECTORS)) == ([("a", 1, 1)], [("a", 1, None)])
    assert said in session.said("missing")
    assert said in fake.result.stderr


def test_what_was_measured_outlives_a_kill_of_the_program_and_the_launcher(fake):
    session = fake.trace("a:6 kill_launcher kill", f"--metrics {BLOCKS}", status=-9).expect("incomplete")
    assert measured(session) == measured(fake.open()) == [("a", 1, 6)]
    assert "before its last counters were written" in session.said("missing")


def test_a_misspelt_name_stops_the_program_from_starting(fake):
    result = fake.run(fake.command("fickle", "--metrics sm__ctas_lunched.sum"), status=1)
    assert "sm__ctas_launched" in result.stderr
    assert list(fake.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--kernel a", "--kernel needs --metrics"),
        ("--device 0", "--device needs"),
        ("--pc-sampling --launches 1", "--launches needs --metrics or --sass"),
        ("--sass --launches 0", "count from 1"),
        ("--sass --launches 3-2", "count from 1"),
        ("--sass --kernel (", "regular expression"),
        ("--sass --kernel (?i)a", "not supported"),
        ("--metrics ,", "needs a name"),
        ("--pm-sampling --pm-interval 0", "from 0.05ms"),
        ("--sass --delay 1", "several runs"),
    ],
)
def test_options_that_cannot_work_are_refused(options, complaint, tmp_path):
    result = CliRunner().invoke(cli, ["trace", "-o", str(tmp_path), *options.split(), "--", "absent-program"])
    assert result.exit_code != 0
    assert complaint in result.output


def test_a_journal_cut_anywhere_gives_its_whole_lines(tmp_path):
    lines = ["version\t1", "process\t0\t7\t-1\t5", "name\ta", "name\tm ", "values\t0\t1\t0\t9\t1\t0", "end"]
    content = "".join(f"{line}\n" for line in lines)
    for size in range(len(content) + 1):
        (tmp_path / "1.journal").write_text(content[:size], newline="")
        (journal,) = read_journals(tmp_path)
        assert journal.is_whole == (size == len(content))
        assert journal.measured == [("a", 1, 0, 9, {"m": 0})] * (size >= content.index("end"))
