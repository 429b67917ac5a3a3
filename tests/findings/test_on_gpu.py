import importlib.util
import shutil

import pytest

from benchmarks import findings
from tests.capture.tracing import reads_counters
from tests.instrument.recordings import line_of, needs_torch, open_logs, run_python
from warptrace.analyzer import Session

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[reads_counters] * (name in findings.METRICS)) for name in findings.EXAMPLES],
)
def test_the_finding_fires_on_the_fault_and_not_on_the_fix(name, tmp_path):
    if findings.EXAMPLES[name].suffix == ".py" and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    command = findings.build(name, tmp_path)
    results, kinds = {}, {}
    for variant in findings.VARIANTS:
        _, results[variant] = findings.trace(name, command, variant, tmp_path / variant)
        kinds[variant] = [each.kind for each in Session(tmp_path / variant).diagnosis().findings]
    assert kinds["faulty"][:1] == [name]
    assert name not in kinds["fixed"]
    assert results["faulty"] == pytest.approx(results["fixed"], rel=1e-3)


MODEL = """
import torch
from torch import nn

body, head = nn.Linear(1024, 1024).cuda().bfloat16(), nn.Linear(1024, 30_001).cuda().bfloat16()
batch = torch.randn(8192, 1024, device="cuda", dtype=torch.bfloat16)
for _ in range(30):
    hidden = body(batch).relu()
    scores = head(hidden)  # the odd size
    scores.sum().backward()
torch.cuda.synchronize()
"""


@needs_torch
def test_a_plain_trace_names_the_line_of_a_misaligned_product(tmp_path):
    run_python(MODEL, tmp_path, launcher=[])
    program, finding = tmp_path / "program.py", open_logs(tmp_path).diagnosis().findings[0]
    line = f"{program}:{line_of(program, 'the odd size')} in <module>"
    assert (finding.kind, finding.places) == ("misaligned_matmul", [line])
