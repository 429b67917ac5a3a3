"""Tracing in short windows, with CUPTI off the process between them."""

import contextlib
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

from tests.capture.tracing import PROGRAMS, go_on, reach_wait, wait_until
from warptrace.capture.spool.layout import Flag
from warptrace.capture.spool.segment import read_segment
from warptrace.capture.spool.status import read_status
from warptrace.cli.main import cli

OFTEN = "--sample 50% --sample-window 20ms"


@contextlib.contextmanager
def sampling(cuda, program, options=OFTEN):
    """Gives a function that lets the program pass its next `wait`, after so many more detachments."""
    windows = set()

    def count():
        time.sleep(0.1)
        for path in cuda.logs.glob("*/spool/*.open"):
            with contextlib.suppress(FileNotFoundError):
                edges = read_segment(path.read_bytes()).records["windows"]
                windows.update(edges["start_ns"][edges["is_open"] == 1].tolist())
        (status,) = map(read_status, cuda.logs.glob("*/spool/*.status"))
        if Flag.SAMPLE_MET_ENDLESS_WORK in status.flags and not cuda.variables:
            pytest.skip("other programs kept the GPU from this one for a second")
        return len(windows) - 1 - status.samples_stayed_attached

    def go_on_after(detachments):
        reach_wait(process)
        wanted = max(count(), 0) + detachments
        wait_until(lambda: count() >= wanted or process.poll() is not None, 150)
        go_on(process)

    with cuda.running(cuda.command(program, options)) as process:
        yield go_on_after
        assert process.wait() == 0


def test_it_detaches_under_threads_and_graphs(fake):
    with sampling(fake, "capture nodes:10 instantiate busy:3:20000 wait rest") as go_on_after:
        go_on_after(3)
    session = fake.open().expect("complete")
    # CUPTI numbers its calls afresh each time.
    assert session.rows("SELECT count(*) - count(DISTINCT correlation) FROM api_calls") == [(0,)]
    assert session.count("kernels JOIN api_calls USING (correlation)") > 0.9 * session.count("kernels")
    assert session.count("kernels", "name = 'node'") > 0
    assert session.flight().estimates.calls.value > session.count("kernels")


def test_a_capture_that_begins_while_cupti_is_away_is_not_spoiled(cuda):
    cuda.trace("held-captures:8 steps:200:1000 sync", OFTEN).expect("complete")
    assert "held" in cuda.result.stdout


def test_the_time_before_sampling_begins_is_not_taken_for_idle(fake):
    short = fake.trace("launch:10 sync sleep:100", OFTEN).expect("empty")
    assert "ended before sampling began" in short.said("empty")
    session = fake.trace("steps:900:1000", OFTEN).expect("complete")
    (busy,), (gpu,) = session.busy_time(), session.diagnosis().gpus
    assert gpu.session.unobserved_ns > 500e6
    assert busy.observed_ns < gpu.session.wall_ns - 500e6
    assert session.flight().estimates.sampled_ns < gpu.session.wall_ns - 500e6


def test_the_driver_numbers_the_launches_between_samples_too(cuda):
    session = cuda.trace("capture nodes:5 instantiate steps:1500:1000 replay:1 sync", OFTEN).expect(
        "complete"
    )
    spins = session.rows(
        "SELECT number FROM launch_numbers JOIN kernels USING (start_ns) WHERE name = 'spin' ORDER BY 1"
    )
    # A step is four launches, however many steps went unseen.
    assert set(np.diff([number for (number,) in spins]) % 4) == {0}
    assert (spins[-1][0] - spins[0][0]) / 4 > 1.2 * len(spins)
    assert session.count("launch_numbers") == session.count("kernels", "graph_node IS NULL")


@pytest.mark.gpu
@pytest.mark.parametrize("more", ["", "--stay-attached"])
@pytest.mark.alone  # turns on a shared GPU make its pace uneven
def test_a_launch_storm_is_estimated_at_its_own_pace(gpu, more):
    session = gpu.trace("start sleep:500 launch:2000000 sync", f"--sample 10% --sample-window 50ms {more}")
    found = session.expect("complete").flight().estimates
    print(f"storm {more}: {found.calls} from {found.windows} windows, corrected by {found.correction}")
    # Its start and its exit are estimated too, and launch nothing.
    assert abs(found.calls.value - 2_000_000) <= found.calls.error + 40_000 < 1_000_000


@pytest.mark.parametrize(
    ("steps", "version", "why"),
    [
        ("busy:1 sleep:900 rest", 22, "12.6 or newer"),
        ("capture nodes:5 instantiate busy:1:100000 asking sleep:1800 rest", 130_001, "uses graphs was away"),
    ],
)
def test_where_detaching_is_not_safe_it_stays_and_says_so(fake, fake_cuda, steps, version, why):
    session = fake.trace(steps, OFTEN, fake_cuda.variables(version))
    assert "stayed attached" in session.said("note")
    assert why in session.said("note")
    assert session.count("api_calls", "start_ns IS NULL") == 0


def notes(session):
    return {each.code for each in session.entries("note")}


def test_it_stays_attached_to_a_program_that_makes_contexts(cuda):
    with sampling(cuda, f"start wait contexts:{30 if cuda.variables else 3} steps:300:1000") as go_on_after:
        go_on_after(1)
    assert "samples_met_contexts" in notes(cuda.open().expect("complete"))


def test_a_kernel_that_runs_on_blocks_no_thread(cuda):
    session = cuda.trace(f"start serve:{2500 if cuda.variables else 4000} sync", OFTEN).expect("complete")
    assert "samples_met_endless_work" in notes(session)
    assert session.count("kernels", "name = 'tiny'") > 0


def test_a_kernel_that_runs_on_is_noticed_after_a_detachment(fake):
    with sampling(fake, "launch:1 sync wait serve:3000 sync") as go_on_after:
        go_on_after(1)
    assert "samples_met_endless_work" in notes(fake.open().expect("complete"))


@pytest.mark.parametrize("danger", ["persist sleep:100 release", "contexts:1"])
def test_nothing_begins_while_cupti_restarts(fake, danger):
    """The fake aborts if it attaches beside either."""
    fake.trace(f"persist release finalized {danger} launch:1 sync", OFTEN).expect("complete")


@pytest.mark.gpu
def test_brief_kernels_that_wait_for_the_host_never_hang(gpu):
    """It detaches between them, until a window ends amid one."""
    gpu.trace("handshakes:300:20000 sleep:4000 rest", OFTEN).expect("complete")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--sample 2", "like 2%"),
        ("--sample 0%", "from 0.01%"),
        ("--sample-window 1s", "need --sample"),
        ("--sample 2% --paused", "--stay-attached"),
        ("--keep-last 500M", "60s or 500MB"),
        ("--keep-last 0s", "from 1s"),
        ("--keep-last 1m --upload", "warptrace snapshot"),
        ("--snapshot-slow-step 3", "needs --keep-last"),
        ("--keep-last 1m --snapshot-slow-step nan", "above 1"),
        ("--keep-last 1m --snapshot-slow-step 3 --sample 2%", "every step"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    result = CliRunner().invoke(cli, ["trace", *options.split(), "--", "true"])
    assert result.exit_code == 2
    assert words in result.output


@pytest.mark.gpu
@pytest.mark.parametrize("busy", ["busy:4", "busy:4:6000"])
def test_it_survives_200_cycles_with_threads_and_graphs(gpu, busy):
    steps = f"capture nodes:20 instantiate {busy} wait rest sync"
    with sampling(gpu, steps, "--sample 50% --sample-window 10ms") as go_on_after:
        go_on_after(200)
    session = gpu.open().expect("complete")
    assert session.count("kernels", "name = 'node'") > 200 * 20


@pytest.mark.gpu
def test_it_comes_and_goes_around_captures_and_long_kernels(gpu):
    steps = "start busy:2:6000 wait rebuild:300 spin:1500 sync rest sync"
    with sampling(gpu, steps, "--sample 25% --sample-window 10ms") as go_on_after:
        go_on_after(10)
    gpu.open().expect("complete")


@pytest.mark.gpu
@pytest.mark.parametrize("more", ["", "--stay-attached"])
def test_a_graph_that_is_seldom_launched_survives_staying_attached(gpu, more):
    steps = "push:serve capture nodes:20 instantiate busy:3:60000 asking sleep:8000 rest sync"
    session = gpu.trace(steps, f"--sample 40% --sample-window 20ms {more}").expect("complete")
    print(f"seldom {more}: {session.said('note')}")
    assert ("stayed attached" in session.said("note")) == (not more)
    assert session.count("kernels", "name = 'node'") > 0


@pytest.mark.gpu
@pytest.mark.parametrize("work", ["train", "graphs"])
def test_pytorch_gets_the_same_results(gpu, work):
    pytest.importorskip("torch")
    with sampling(gpu, [sys.executable, PROGRAMS / "sampled_torch.py", work]) as go_on_after:
        go_on_after(30)
    session = gpu.open().expect("complete")
    assert session.count("kernels JOIN api_calls USING (correlation)") >= session.count("kernels") * 0.99 > 0
