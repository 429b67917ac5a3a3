"""Estimates from samples, against a hand calculation and against a run whose whole truth is known."""

import numpy as np
import pytest

from warptrace.analyzer import Session
from warptrace.model.identity import Process
from warptrace.model.ledger import LedgerEntry
from warptrace.report import TextReport
from warptrace.report.html import render_html
from warptrace.store.folders import create_session
from warptrace.store.writer import SessionWriter


def sampled(parent, windows, length, kernels, ranks=1, more=(), numbers=None):
    """`kernels` are names, starts and durations, and `numbers` the driver's for them. Time begins at 1."""
    folder = create_session(parent, "job", "trace")
    edges = [1, *(edge for window in windows for edge in window), None]
    for key in range(1, ranks + 1):
        writer = SessionWriter(folder)
        writer.manifest.processes = [Process(key, start_ns=1, end_ns=1 + length)]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            writer.manifest.ledger.append(
                LedgerEntry("paused", code="between_samples", process=key, start_ns=start, end_ns=end)
            )
        writer.manifest.ledger += more
        writer.append(
            "kernels", dict(zip(("name", "start_ns", "duration_ns"), kernels, strict=True), process=key)
        )
        if numbers is not None:
            writer.append("launch_numbers", {"number": numbers, "start_ns": kernels[1], "process": key})
        writer.commit(finished=True)
    return Session(folder)


@pytest.mark.parametrize("ranks", [1, 3])
def test_by_hand(tmp_path, ranks):
    # Two windows of 100 in 2,000 have 30 and 50 of `a`, and 20 each of `b`. The last runs on past its window.
    kernels = ["a", "b", "a", "b"], [110, 150, 1110, 1210], [30, 20, 50, 20]
    session = sampled(tmp_path, [(100, 200), (1100, 1200)], 2000, kernels, ranks)
    found = session.flight().estimates
    a, b = found.kernels
    assert (found.windows, found.traced_percent, found.calls.value) == (2, 10, 40 * ranks)
    # The mean of 600 and 1,000, whose standard error is 200. Ranks in step add no certainty.
    assert (a.total_ns.value, a.total_ns.error) == pytest.approx((800 * ranks, 12.71 * 200 * ranks))
    assert (b.total_ns.value, b.total_ns.error, b.percent.value) == pytest.approx((400 * ranks, 0, 100 / 3))
    assert "estimates" in TextReport(session).render()
    assert "Estimates from samples" in render_html(session)


def test_time_that_the_user_paused_is_not_estimated_and_one_window_has_no_error(tmp_path):
    paused = LedgerEntry("paused", "Outside the recording window.", 1, start_ns=1001)
    found = sampled(tmp_path, [(100, 200)], 5000, (["a"], [110], [30]), more=[paused]).flight().estimates
    assert (found.total_ns.value, found.total_ns.error) == (300, None)


def test_the_intervals_hold_the_truth_about_as_often_as_they_say(tmp_path):
    random, length, held = np.random.default_rng(0), 10**6, 0
    starts = np.sort(random.integers(1, length, 20_000))
    durations = random.integers(1, 40, len(starts))
    for _ in range(40):
        opens = np.arange(10) * 10**5 + random.integers(2, 98_000, 10)
        inside = ((starts[:, None] >= opens) & (starts[:, None] < opens + 2000)).any(axis=1)
        kernels = ["k"] * inside.sum(), starts[inside], durations[inside]
        windows = [(each, each + 2000) for each in opens.tolist()]
        total = sampled(tmp_path, windows, length, kernels).flight().estimates.total_ns
        held += abs(total.value - durations.sum()) <= total.error
        assert total.error < 0.3 * total.value
    assert held >= 34


def counted(tmp_path, between, more=(), early=0):
    """Windows of 100 in every 1,000, each with ten launches of 2. `between` are the launches after each."""
    opens = 500 + 1000 * np.arange(len(between) + 1)
    starts = (opens[:, None] + 10 * np.arange(10)).ravel() - early
    numbers = 1 + np.arange(len(starts)) + np.repeat(np.cumsum([0, *between]), 10)
    windows = [(each, each + 100) for each in opens.tolist()]
    kernels = ["k"] * len(starts), starts, np.full(len(starts), 2)
    return sampled(tmp_path, windows, 1000 * len(opens), kernels, more=more, numbers=numbers)


@pytest.mark.parametrize("early", [0, 5])  # tracing is on a moment before its window's start is noted
def test_a_program_that_tracing_slows_is_estimated_at_its_true_pace(tmp_path, early):
    # At the windows' pace, 90 would lie between two. So 4,000 hold 40 in windows and 4 x 135 outside.
    session = counted(tmp_path, [135, 135, 135], early=early)
    found = session.flight().estimates
    assert (found.calls.value, found.total_ns.value, found.correction) == pytest.approx((580, 1160, 1.45))
    assert "by +45%" in " ".join(TextReport(session).render().split())


@pytest.mark.parametrize(
    ("between", "error"), [([90, 90, 225], 180), ([90, 90, 10**6], 360), ([135], 90), ([0, 0, 90], 0)]
)
def test_an_unsteady_count_only_widens_the_interval(tmp_path, between, error):
    found = counted(tmp_path, between).flight().estimates
    assert (found.calls.value, found.calls.error) == pytest.approx((100 * (len(between) + 1), error))
    assert found.correction is None


def test_launches_in_a_pause_or_before_a_new_context_set_no_pace(tmp_path):
    paused = LedgerEntry("paused", "Outside the recording window.", 1, start_ns=1700, end_ns=2400)
    found = counted(tmp_path, [180, 10**6, 180, -(10**6), 180], more=[paused]).flight().estimates
    # Of 6,000, the windows take 600 and the pause 700.
    assert found.calls.value == pytest.approx(60 + 4700 * 180 / 900)
