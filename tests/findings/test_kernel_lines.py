"""The lines that a plain trace names, from the stacks of the kernels' first launches."""

import shutil

import pytest

from tests.efficiency.calls import Program
from tests.findings.test_busy_time import EMBEDDING, GEMM, MUL, ODD_GEMM, STEPS
from tests.findings.test_rules import MS
from tests.instrument.recordings import PROGRAMS, line_of, open_logs, rows, run_python

PACKAGES = "/env/lib/python3.12/site-packages"
LINEAR = f"{PACKAGES}/torch/nn/modules/linear.py:125 in forward"
HEAD, INIT, STEP = "model.py:40 in head", "model.py:9 in __init__", "train.py:20 in step"
LOOP = """
from driver import Gpu

gpu = Gpu()
def step():
    gpu.launch(3)  # short
    gpu.launch(ms=1)  # long
for _ in range(300):
    step()
gpu.call("cuCtxSynchronize")
"""
TWO_PHASES = """
import time
from driver import Gpu

gpu = Gpu()
gpu.launch(5000)
for _ in range(30):
    time.sleep(0.1)
    gpu.launch(ms=1)
gpu.call("cuCtxSynchronize")
"""


def places(folder, *lines):
    """A line is the kernel before the misaligned product, that product's blocks, and its stack."""
    program = Program(folder)
    for _ in range(STEPS):
        for name, blocks in ((EMBEDDING, 1), (GEMM, 600), (ODD_GEMM, 600)):
            program.run(name, MS, grid_x=blocks // 2 or 1, grid_y=2, grid_z=1)
    for previous, blocks, *frames in lines:
        alike = {"name": ODD_GEMM, "previous_name": previous, "blocks": blocks}
        program.add("kernel_lines", process=1, python="\n".join(frames), **alike)
    (finding,) = program.finish().diagnosis().findings
    return finding.places


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([(GEMM, 600, LINEAR, HEAD, STEP)], [HEAD]),
        ([(GEMM, 600, LINEAR, f"{PACKAGES}/timm/vit.py:7 in forward", STEP)], ["timm/vit.py:7 in forward"]),
        ([(GEMM, 600, "/tmp/torchinductor_me/a.py:1 in call", STEP)], [STEP]),
        ([(GEMM, 600, "<string>:5 in launcher", STEP)], [STEP]),
        ([(GEMM, 600, HEAD), (GEMM, 8, INIT), (MUL, 600, INIT)], [HEAD]),
        ([(GEMM, 8, HEAD), (GEMM, 16, HEAD, STEP)], [HEAD]),
        ([(GEMM, 8, HEAD), (GEMM, 16, INIT)], []),
        ([(MUL, 600, INIT)], []),
        ([(GEMM, 600, LINEAR)], []),
    ],
    ids=["own", "library", "generated", "exec", "unlike", "new size", "in doubt", "other place", "framework"],
)
def test_a_finding_names_the_line_of_launches_like_its_own(tmp_path, lines, expected):
    assert places(tmp_path, *lines) == expected


@pytest.fixture
def trace(tmp_path, fake_cuda):
    shutil.copy(PROGRAMS / "driver.py", tmp_path)

    def run(*options, program=LOOP):
        run_python(program, tmp_path, env=fake_cuda.variables(), launcher=list(options))
        return open_logs(tmp_path)

    return run


def test_each_kind_of_launch_leaves_one_stack(trace, tmp_path):
    found = rows(trace(), "SELECT previous_name, name, blocks, python FROM kernel_lines")
    program = tmp_path / "program.py"
    short, long = (f"{program}:{line_of(program, mark)} in step" for mark in ("# short", "# long"))
    assert [(*alike, stack.split("\n")[2]) for *alike, stack in found] == [
        (None, "tiny", 1, short),
        ("tiny", "tiny", 1, short),
        ("tiny", "spin", 1, long),
        ("spin", "tiny", 1, short),
    ]


def test_a_later_phase_is_seen_though_the_first_brought_nothing_new(trace):
    session = trace(program=TWO_PHASES)
    assert ("spin", "spin") in rows(session, "SELECT previous_name, name FROM kernel_lines")
    assert rows(session, "SELECT count(*) FROM api_calls WHERE name LIKE 'cuLaunch%'") == [(5030,)]


@pytest.mark.parametrize("option", ["--no-host-samples", "--no-graph-scopes", "--api=none"])
def test_these_options_leave_the_stacks_out(trace, option):
    stored = trace(option).stored
    assert (stored.rows("kernels"), stored.rows("kernel_lines")) == (1200, 0)
