"""The CUDA kernels, through the real Functions, on the simulator and on a GPU if there is one."""

import functools
import multiprocessing

import pytest
import torch

from kernels import cuda_cases as cases

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
SIMULATOR = pytest.param(("cpu", True), id="simulator-shrunk")
SIMULATOR_AS_SHIPPED = pytest.param(("cpu", False), id="simulator")
GPU_SHRUNK = pytest.param(("cuda", True), id="gpu-shrunk", marks=needs_gpu)
GPU = pytest.param(("cuda", False), id="gpu", marks=needs_gpu)
everywhere = pytest.mark.parametrize("run", [SIMULATOR, GPU_SHRUNK, GPU], indirect=True)

# Against the shrunk blocks: sizes of 1, exact multiples, ragged ends, and odd batch shapes.
SIZES = {
    "causal_dot": [(1,), (3, 3), (1, 4), (2, 8), (3, 11), (2, 1, 5), (0, 3)],
    "linear_scan": [(1,), (11, 1), (5, 2), (3, 3), (2, 8), (7, 11), (1, 45), (2, 1, 19), (2, 0)],
    "kinematic_chain": [(1,), (5, 5), (1, 16), (3, 18), (2, 1, 2), (0, 2)],
    "soft_dtw": [(1, 1), (2, 1, 7), (2, 7, 1), (1, 6, 6), (3, 5, 10), (1, 2, 11, 4), (0, 2, 2)],
}
RAGGED = [
    ("causal_dot", (3, 6)),
    ("linear_scan", (2, 11)),
    ("kinematic_chain", (3, 2)),
    ("soft_dtw", (2, 4, 5)),
]
PAST_ONE_BLOCK = [
    ("causal_dot", (1, 34)),
    ("linear_scan", (1, 259)),
    ("kinematic_chain", (9, 2)),
    ("soft_dtw", (1, 33, 34)),
]
LARGE = [
    ("causal_dot", (3, 1100)),
    ("causal_dot", (70_000, 5)),
    ("linear_scan", (2, 20_001)),
    ("linear_scan", (70_000, 33)),
    ("kinematic_chain", (70_001, 7)),
    ("kinematic_chain", (1, 300)),
    ("soft_dtw", (2, 1100, 1030)),
    ("soft_dtw", (70_000, 3, 5)),
]
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
each_operation = pytest.mark.parametrize(("operation", "size"), RAGGED, ids=str)


@pytest.fixture(scope="module")
def workers():
    pools = {}
    yield pools
    for pool in pools.values():
        pool.terminate()
        pool.join()


@pytest.fixture
def run(request, workers):
    return functools.partial(_run, workers, request.param)


def _run(workers, target, case, *args):
    if target not in workers:
        workers[target] = multiprocessing.get_context("spawn").Pool(1)
    try:
        workers[target].apply_async(cases.in_worker, (case, *target, *args)).get(timeout=600)
    except multiprocessing.TimeoutError:
        workers.pop(target).terminate()
        raise


@everywhere
@each_dtype
@pytest.mark.parametrize(
    ("operation", "size"), [(name, size) for name in SIZES for size in SIZES[name]], ids=str
)
def test_matches_the_reference(run, operation, size, dtype):
    run(cases.random_inputs, operation, size, dtype)


@pytest.mark.parametrize("run", [SIMULATOR_AS_SHIPPED, GPU], indirect=True)
@pytest.mark.parametrize(("operation", "size"), PAST_ONE_BLOCK, ids=str)
def test_matches_with_the_shipped_block_sizes(run, operation, size):
    run(cases.random_inputs, operation, size, torch.float32)


@everywhere
@each_operation
@pytest.mark.parametrize(
    "case",
    [
        cases.strided_inputs,
        cases.lazy_tensors,
        cases.one_input_needs_grad,
        cases.second_derivatives,
    ],
)
def test_any_use(run, case, operation, size):
    run(case, operation, size)


@everywhere
@pytest.mark.parametrize(
    "case",
    [
        cases.causal_never_reads_the_upper_triangle,
        cases.scan_with_zero_factors,
        cases.scan_whose_factors_overflow_though_it_does_not,
        cases.scan_keeps_a_nan_to_later_steps_of_its_own_sequence,
        cases.chain_with_a_zero_axis_and_zero_angles,
        cases.dtw_with_huge_costs_and_a_tiny_gamma,
        cases.dtw_with_forbidden_cells,
        cases.dtw_never_drops_a_nan,
    ],
)
def test_hard_values(run, case):
    run(case)


@pytest.mark.parametrize("run", [GPU], indirect=True)
@pytest.mark.parametrize(("operation", "size"), LARGE, ids=str)
def test_no_size_is_capped(run, operation, size):
    run(cases.random_inputs, operation, size, torch.float64)


@pytest.mark.parametrize("run", [GPU], indirect=True)
@each_operation
def test_runs_on_the_current_stream(run, operation, size):
    run(cases.follows_a_side_stream, operation, size)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
@pytest.mark.parametrize("run", [GPU], indirect=True)
@each_operation
def test_runs_on_the_device_of_its_input(run, operation, size):
    run(cases.leaves_the_current_device_alone, operation, size)
