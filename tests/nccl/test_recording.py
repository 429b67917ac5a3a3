"""The real collector under the fake NCCL. Expected rows are worked out from each script."""

import os
import signal

import pytest

from tests.capture.tracing import WARPTRACE, Recorded, reach_wait, wait_until
from tests.nccl.jobs import unmatched

REPLAY = 10**12
OF_RANK = "FROM collectives c JOIN processes p USING (process) WHERE p.rank = {} ORDER BY call_ns, sequence"


def calls(session, columns, rank=0):
    return session.rows(f"SELECT {columns} {OF_RANK.format(rank)}")


def test_calls_groups_and_graphs(job):
    script = """
        world.all_reduce(100)
        world.all_reduce(0)
        world.broadcast(5, root=1)
        world.reduce_scatter(10)
        with group():
            world.all_reduce(1, BFLOAT16)
            with group():
                world.all_gather(3)
        for _ in range(2):
            with group():
                world.send(7 + rank, 1 - rank)
                world.recv(8 - rank, 1 - rank)
        with Graph() as graph:
            world.all_reduce(20, BFLOAT16)
            with group():
                world.all_gather(30)
                world.all_gather(40)
        with Graph() as larger:
            world.all_reduce(50, BFLOAT16)
            world.all_gather(60)
        graph.replay()
        world.all_reduce(2, INT32)
        graph.replay()
        graph.become(larger)
        graph.replay()
        connect(f"alone{rank}", 1, 0).all_reduce(9)
        sync()
        world.destroy()
    """
    session = job.record(2, script).expect("complete")
    kernel = "dense_rank() OVER (ORDER BY c.start_ns)"
    assert calls(session, f"operation, bytes, sequence, peer, dtype, {kernel}", rank=1) == [
        ("AllReduce", 400, 0, None, "float32", 1),
        ("Broadcast", 20, 1, 1, None, 2),
        ("ReduceScatter", 80, 2, None, "float32", 3),
        ("AllReduce", 2, 3, None, None, 4),
        ("AllGather", 12, 4, None, None, 4),
        ("Send", 32, 0, 0, None, 5),
        ("Recv", 28, 0, 0, None, 5),
        ("Send", 32, 1, 0, None, 6),
        ("Recv", 28, 1, 0, None, 6),
        # The five captured calls took the numbers from 5 to 9.
        ("AllReduce", 40, REPLAY, None, "bfloat16", 7),
        ("AllGather", 120, REPLAY + 1, None, None, 8),
        ("AllGather", 160, REPLAY + 2, None, None, 8),
        ("AllReduce", 8, 10, None, None, 9),
        ("AllReduce", 40, REPLAY + 3, None, "bfloat16", 10),
        ("AllGather", 120, REPLAY + 4, None, None, 11),
        ("AllGather", 160, REPLAY + 5, None, None, 11),
        ("AllReduce", 100, REPLAY + 6, None, "bfloat16", 12),
        ("AllGather", 240, REPLAY + 7, None, None, 13),
    ]
    assert not unmatched(session)
    assert set(calls(session, "ranks, c.rank, call_ns <= c.start_ns", rank=1)) == {(2, 1, True)}
    assert session.count("scopes", "end_ns IS NULL") == 0
    assert session.count("scopes", "name = 'ncclCommInitRankConfig' AND (tags->>'No. of ranks') = '2'") == 2
    assert (
        session.rows("SELECT last_operation, last_sequence FROM communicators WHERE ranks = 2")
        == [("AllReduce", 10)] * 2
    )


@pytest.mark.parametrize("version", [22809, 22902])
def test_the_sizes_of_sub_groups_are_known_though_they_are_never_destroyed(job, version):
    script = """
        odd_or_even = world.split(rank % 2, key=-rank)
        for _ in range(2):
            odd_or_even.reduce_scatter(10)
        if rank != 3:
            rest = world.shrink(excluded=3)
            rest.all_reduce(1)
            rest.all_reduce(1)
        connect("scalable", ranks, rank, scalable=True).all_gather(2)
        sync()
    """
    session = job.record(4, script, version=version).expect("complete")
    place = 1 if version == 22902 else None  # 2.28 does not tell the keys
    assert calls(session, "operation, bytes, sequence, ranks, c.rank") == [
        ("ReduceScatter", 80, 0, 2, place),
        ("ReduceScatter", 80, 1, 2, place),
        ("AllReduce", 4, 0, 3, None),
        ("AllReduce", 4, 1, 3, None),
        ("AllGather", 8, 0, 4, 0),
    ]
    assert not unmatched(session)


def test_a_non_blocking_communicator_and_a_group_of_two_kernels(job):
    script = """
        other = connect("other", ranks, rank, blocking=False)
        other.all_reduce(1)
        world.all_reduce(2)
        other.all_reduce(3)
        third = connect("third", ranks, rank)
        with group():
            world.all_reduce(4)
            third.all_reduce(4)
        sync()
    """
    session = job.record(2, script).expect("complete")
    assert calls(session, "bytes, sequence, ranks, communicator IS NULL, c.start_ns IS NULL") == [
        (4, 0, 2, False, False),
        (8, 0, 2, False, False),
        (12, 1, 2, False, False),
        *[(16, None, 2, True, False)] * 2,
    ]


def test_a_release_without_hashes_gives_sizes_and_no_sequence(job):
    script = "world.reduce_scatter(3); world.send(5, 1) if rank == 0 else world.recv(5, 0); sync()"
    session = job.record(2, script, version=22403).expect("complete")
    assert calls(session, "operation, bytes, ranks, peer, communicator, sequence, duration_ns > 0") == [
        ("ReduceScatter", 24, 2, None, None, None, True),
        ("Send", 20, 2, 1, None, None, True),
    ]


def test_calls_and_replays_count_while_paused(job):
    script = """
        with Graph() as graph:
            world.all_reduce(7)
        for step in range(5):
            if step == 2 + rank:
                cuda.cuProfilerStart()
            world.all_reduce(100 + step)
            graph.replay()
            sync()
    """
    session = job.record(2, script, "--paused").expect("complete")
    expected = [(408, 3), (28, REPLAY + 2), (412, 4), (28, REPLAY + 3), (416, 5), (28, REPLAY + 4)]
    assert calls(session, "bytes, sequence") == expected
    assert calls(session, "bytes, sequence", rank=1) == expected[2:]


def test_a_rank_that_sees_no_replays_numbers_its_calls_as_the_others_do(job):
    script = """
        with Graph() as graph:
            world.all_reduce(7)
        for step in range(3):
            graph.replay()
            world.all_reduce(100 + step)
        sync()
    """
    session = job.trace(job.program(2, script), env={"RANK_1": "WARPTRACE_GRAPH_SCOPES=0"})
    for rank in range(2):
        numbered = [row for row in calls(session, "bytes, sequence", rank) if row[0] not in (None, 28)]
        assert numbered == [(400, 1), (404, 2), (408, 3)]
    assert session.count("collectives", f"sequence >= {REPLAY}") == 3
    found = session.communication()
    assert not found.mismatches and [each.matched for each in found.ranks] == [3, 3]


def test_two_ranks_in_one_process_get_no_sequence(job):
    script = """
        first, second = connect("both", 2, 0), connect("both", 2, 1)
        first.send(3, 1)
        second.recv(3, 0)
        sync()
    """
    session = job.record(1, script).expect("complete")
    assert calls(session, "bytes, ranks, c.rank, sequence") == [(12, 2, None, None)] * 2


HANG = """
    world.all_reduce(1)
    sync()
    nccl.fakeNcclHang()
    if rank == 0:
        world.all_gather(2)
    wait()
"""
LAST = "SELECT rank, last_operation, last_sequence FROM communicators ORDER BY rank"


def snapshot_when(job, condition):
    taken = []

    def is_shown():
        job.run(
            [*WARPTRACE, "snapshot", job.logs, "--output", folder := job.folder / f"snapshot{len(taken)}"]
        )
        taken.append(Recorded(folder))
        return condition(taken[-1])

    wait_until(is_shown, timeout_s=120)
    return taken[-1]


def test_a_killed_job_shows_who_entered_the_collective_that_hung(job):
    with job.running(job.command(job.program(2, HANG))) as launcher:
        pids = [reach_wait(launcher) for _ in range(2)]
        stuck = "operation = 'AllGather' AND start_ns IS NULL AND correlation IS NOT NULL"
        snapshot_when(job, lambda seen: seen.count("collectives", stuck) and seen.count("collectives") == 3)
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        launcher.wait()
    session = job.open()
    assert calls(session, "operation, sequence, c.start_ns IS NULL") == [
        ("AllReduce", 0, False),
        ("AllGather", 1, True),
    ]
    assert calls(session, "operation", rank=1) == [("AllReduce",)]


def test_a_paused_job_still_shows_it(job):
    with job.running(job.command(job.program(2, HANG), "--paused")) as launcher:
        for _ in range(2):
            reach_wait(launcher)
        snapshot_when(job, lambda seen: seen.rows(LAST) == [(0, "AllGather", 1), (1, "AllReduce", 0)])


@pytest.mark.parametrize("count", [25, 35])  # one ends in the later half of a segment
def test_a_destroyed_communicator_keeps_its_last_number_while_old_rows_retire(job, count):
    script = f"""
        import time
        for _ in range({count}):
            world.all_reduce(1)
            time.sleep(0.05)
        sync()
        world.destroy()
        time.sleep(4)
    """
    session = job.record(1, script, "--keep-last 1s")
    assert session.rows("SELECT last_sequence FROM communicators") == [(count - 1,)]


def test_sampled_and_retired_calls_keep_their_numbers(job):
    script = """
        for step in range(10**9):
            world.send(step + 1, 0)
            compute(2)
    """

    def has_retired():
        return any(
            "retired.collective_calls" in each.read_text() for each in job.logs.glob("*/writers/*.json")
        )

    with job.running(job.command(job.program(1, script), "--sample 50% --sample-window 20ms --keep-last 1s")):
        wait_until(has_retired, timeout_s=120)
        session = snapshot_when(job, lambda seen: seen.count("collectives", "sequence > 0"))
    # A window may open between a call and its launch.
    rows = [row for row in calls(session, "sequence, bytes, ranks") if row != (None, None, None)]
    assert rows == [(sequence, 4 * (sequence + 1), 1) for sequence, _, _ in rows]
    assert rows[0][0] > 0
    assert session.rows("SELECT ranks, rank FROM communicators") == [(1, 0)]
