"""Recording only part of a run."""

import time

from tests.capture.tracing import WARPTRACE, go_on, reach_wait


def test_start_and_stop_reach_a_child_whose_graph_came_first(cuda):
    phases = " ".join(f"replay:{count} launch:{count} sync wait" for count in (1, 2, 4, 8, 16))
    steps = f"push:layer capture nodes:10 instantiate pop {phases}"
    command = cuda.command(["sh", "-c", f'"$0" {steps}; true', cuda.workload], "--paused")
    with cuda.running(command) as process:
        for order in ("start", "stop", "start", "stop"):
            reach_wait(process)
            assert "1 process" in cuda.run([*WARPTRACE, order, cuda.logs]).stderr
            go_on(process)
        reach_wait(process)
        # What `stop` ended can be read while the program runs on.
        assert cuda.open().expect("recording").count("kernels") == 110
        process.communicate("\n")
    session = cuda.open().expect("complete")
    assert session.rows("SELECT name, capture_scope, count(*) FROM kernels GROUP BY ALL ORDER BY 1") == [
        ("node", "layer", 100),
        ("tiny", None, 10),
    ]
    assert len(session.entries("paused")) == 3


def test_the_window_moves_under_busy_threads(cuda):
    with cuda.running(cuda.command("capture nodes:10 instantiate busy:3 wait rest", "--paused")) as process:
        reach_wait(process)
        for order in ["start", "stop"] * 3:
            cuda.run([*WARPTRACE, order, cuda.logs])
        process.communicate("\n")
    assert cuda.open().expect("complete").count("kernels") > 0


def test_a_thread_that_is_waiting_as_the_window_closes_keeps_its_times(cuda):
    steps = "waiting:20 " + "profiler-start sleep:50 profiler-stop sleep:50 " * 4 + "rest"
    session = cuda.trace(steps, "--paused").expect("complete")
    assert session.count("api_calls", "category = 'launch' AND duration_ns > 0") >= 4


def test_profiler_calls(cuda):
    steps = "launch:1 profiler-start launch:20 profiler-stop launch:300 profiler-start launch:4000 sync"
    assert cuda.trace(steps, "--paused").expect("complete").count("kernels") == 4020
    whole = cuda.trace(steps).expect("complete")
    assert whole.count("kernels") == 4321
    assert "add --paused" in whole.said("note")


def test_delay_and_duration(fake):
    before_ns = time.time_ns()
    session = fake.trace("busy:1 sleep:2500 rest", "--delay 1 --duration 500ms").expect("complete")
    created_ns = session.stored.info.created_ns
    ((first_ns, last_ns),) = session.rows("SELECT min(start_ns), max(start_ns) FROM kernels")
    opening, closing = session.entries("paused")
    assert before_ns + 1e9 < first_ns < last_ns < closing.start_ns + 0.5e9
    assert created_ns + 1e9 < opening.end_ns
    assert created_ns + 1.5e9 < closing.start_ns < session.stored.processes[0].end_ns - 0.3e9


def test_a_window_that_never_opens_says_so(fake):
    assert "warptrace start" in fake.trace("launch:5 sync", "--paused").expect("empty").said("empty")


def test_start_needs_a_running_session(fake):
    fake.trace("launch:1")
    assert "No session is running" in fake.run([*WARPTRACE, "start", fake.logs], status=1).stderr
