"""No kernel races, leaves its arrays or misses a barrier, in any order that threads could run.

The simulator tries one order. The watcher behind the CUDA lesson judges them all at once.
"""

import pytest
import torch

from gradschool.kernels import dispatch
from kernels import cuda_cases as cases

cuda_watcher = pytest.importorskip("gradschool_grader.checks.cuda_watcher")

MODULES = {
    "causal_dot": "causal.cuda",
    "kinematic_chain": "chain.cuda",
    "linear_scan": "scan.cuda",
    "soft_dtw": "dtw.cuda",
}


@pytest.fixture
def launches(monkeypatch, operation):
    watcher, module = cuda_watcher.Watcher(), cases.module(MODULES[operation])
    for name, value in list(vars(module).items()):
        if cuda_watcher.is_kernel(value):
            monkeypatch.setattr(module, name, watcher.jit(value))
    monkeypatch.setattr(module, "cuda", watcher)
    monkeypatch.setattr(cases.module("cuda_launch"), "SIMULATED", True)
    monkeypatch.setattr(cases.module("cuda_launch"), "MIN_BLOCKS", 1)
    monkeypatch.setitem(dispatch.BACK_ENDS, "cpu", "cuda")
    return watcher.launches


@pytest.mark.parametrize("blocks", [1, 9], ids=["grid too small", "grid too large"])
@pytest.mark.parametrize(
    ("operation", "size"),
    [
        ("causal_dot", (3, 11)),
        ("kinematic_chain", (3, 2)),
        ("kinematic_chain", (1, 17)),
        ("linear_scan", (2, 45)),
        ("linear_scan", (7, 2)),
        ("soft_dtw", (2, 8, 10)),
    ],
    ids=str,
)
def test_is_right_in_any_order(monkeypatch, launches, operation, size, blocks):
    for constant, value in cases.SHRUNK[MODULES[operation]].items():
        monkeypatch.setattr(cases.module(MODULES[operation]), constant, value)
    for limit in ("MIN_BLOCKS", "MAX_BLOCKS"):
        monkeypatch.setattr(cases.module("cuda_launch"), limit, blocks)
    cases.random_inputs("cpu", operation, size, torch.float64)
    assert len(launches) >= 2


@pytest.mark.parametrize(
    ("operation", "size"),
    [
        ("causal_dot", (1, 40)),
        ("kinematic_chain", (4, 3)),
        ("linear_scan", (1, 300)),
        ("soft_dtw", (1, 34, 40)),
    ],
    ids=str,
)
def test_global_memory_is_used_in_runs(launches, operation, size):
    cases.random_inputs("cpu", operation, size, torch.float32)
    for launch in launches:
        sectors = [len({a.address // 32 for a in request}) for request in launch.requests()]
        # Four sectors of 32 bytes hold a float for each thread, and a ragged row straddles more.
        # Threads that each walked along a row of their own would need up to 32.
        assert max(sectors) <= 8, launch.name
