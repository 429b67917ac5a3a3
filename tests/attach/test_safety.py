"""What could hang or crash a program as CUPTI comes and goes. The fake aborts where the real one would."""

import sys

import pytest

from tests.attach.attaching import (
    PROGRAMS,
    Attachment,
    advance,
    attach_twice,
    await_kernels,
    codes,
    kernels,
    started,
)


@pytest.mark.parametrize("where", ["", "other-context"])
def test_a_persistent_kernel_gets_host_samples_alone_until_it_ends(cuda, where):
    with started(cuda, f"{where} persist wait release wait launch:3 sync wait") as process:
        with Attachment(cuda, process.pid) as first:
            pass
        advance(process)
        with Attachment(cuda, process.pid) as second:
            advance(process)
    assert codes(first.session, "gap") == {"attach_gpu_busy"}
    assert kernels(second.session) == {"tiny": 3}


def test_cupti_stays_if_a_persistent_kernel_begins_meanwhile(cuda):
    with started(cuda, "start wait launch:1 persist wait release") as process:
        with Attachment(cuda, process.pid) as attachment:
            advance(process)
        assert "stayed_attached" in codes(attachment.session, "note")


@pytest.mark.parametrize("where", ["", "other-context"])
def test_cupti_stays_if_a_persistent_kernel_began_between_attachments(cuda, where):
    steps = f"start wait launch:1 sync wait {where} persist wait threads:1:2 wait release"
    with started(cuda, steps) as process:
        first, second = attach_twice(cuda, process)
    assert ["stayed_attached" in codes(each.session, "note") for each in (first, second)] == [False, True]


@pytest.mark.parametrize("danger", ["handshakes:2000:6000", "making-contexts"])
def test_it_comes_and_goes_between_dangers_that_recur(cuda, danger):
    with started(cuda, f"{danger} wait rest") as process:
        for _ in range(3):
            with Attachment(cuda, process.pid) as attachment:
                pass
            assert codes(attachment.session, "gap") <= {"attach_gpu_busy"}


@pytest.mark.parametrize("launches", [0, 2])
def test_a_capture_that_is_under_way_is_not_spoiled(cuda, launches):
    steps = f"capture nodes:2 wait threads:1:{launches} wait nodes:1 instantiate replay:2 sync wait"
    with started(cuda, steps) as process:
        with Attachment(cuda, process.pid) as first:
            advance(process)
        with Attachment(cuda, process.pid) as second:
            advance(process)
        assert "stayed_attached" not in codes(first.session, "note")
        assert (kernels(first.session).get("tiny", 0), kernels(second.session)) == (launches, {"node": 6})


def test_a_driver_that_cannot_drain_gets_host_samples_alone(fake):
    with started(fake, "start wait", {"FAKE_DRIVER_VERSION": "12040"}) as process:
        with Attachment(fake, process.pid) as attachment:
            pass
        assert codes(attachment.session, "gap") == {"attach_cannot_drain"}


@pytest.mark.gpu
@pytest.mark.parametrize("job", ["ddp", "pipeline"])
def test_the_ranks_of_a_job_keep_their_results(gpu, tmp_path, job):
    pytest.importorskip("torch")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    with started(gpu, [*torchrun, PROGRAMS / "ranks.py", job, tmp_path / "stop"]) as launcher:
        for _ in range(2):
            with Attachment(gpu, launcher.pid) as attachment:
                if job == "ddp":
                    assert not attachment.job.gaps()
                    await_kernels(attachment, "ncclDevKernel_AllReduce")
            assert codes(attachment.session, "gap") <= {"attach_gpu_busy"}
        (tmp_path / "stop").touch()
