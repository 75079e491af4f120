"""Seeded inputs for each operation, and the comparison with its reference."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

from gradschool import kernels


def _rigid(normal, joints):
    twist, offsets = normal(joints, 3, 3), torch.eye(4, dtype=torch.float64).repeat(joints, 1, 1)
    offsets[:, :3, :3] = torch.linalg.matrix_exp(twist - twist.mT)
    offsets[:, :3, 3] = normal(joints, 3)
    return offsets


@dataclass(frozen=True)
class Operation:
    name: str
    arguments: tuple[str, ...]
    differentiable: int  # How many of the leading arguments are batched and get a gradient.
    build: Callable
    threaded: tuple  # A batch shape and a size with enough work to be shared among threads.

    @property
    def function(self):
        return getattr(kernels, self.name)

    @property
    def reference(self):
        return getattr(kernels.reference, self.name)

    def inputs(self, batch=(2,), size=4, dtype=torch.float64, device="cpu", seed=0):
        """`size` is n, T, J, or for soft_dtw either n = m - 1 or the pair (n, m)."""
        generator = torch.Generator().manual_seed(seed)

        def normal(*shape):
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        tensors = [tensor.to(device, dtype) for tensor in self.build(normal, batch, size)]
        for tensor in tensors[: self.differentiable]:
            tensor.requires_grad_()
        return tensors


CAUSAL = Operation(
    "causal_dot",
    ("x", "w"),
    2,
    lambda normal, batch, n: (normal(*batch), normal(*batch, n, n) / max(n, 1) ** 0.5),
    ((37,), 250),
)
SCAN = Operation(
    "linear_scan",
    ("a", "b", "h0"),
    3,
    lambda normal, batch, n: (normal(*batch, n).tanh(), normal(*batch, n), normal(*batch)),
    ((1501,), 300),
)
CHAIN = Operation(
    "kinematic_chain",
    ("theta", "axes", "offsets"),
    1,
    lambda normal, batch, n: (
        3 * normal(*batch, n),
        torch.nn.functional.normalize(normal(n, 3), dim=1),
        _rigid(normal, n),
    ),
    ((8001,), 7),
)
DTW = Operation(
    "soft_dtw",
    ("cost",),
    1,
    lambda normal, batch, n: (normal(*batch, *(n if isinstance(n, tuple) else (n, n + 1))),),
    ((37,), 40),
)
OPERATIONS = [CAUSAL, SCAN, CHAIN, DTW]

_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=_GPU)])
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])
each_operation = pytest.mark.parametrize("op", OPERATIONS, ids=lambda op: op.name)


def upstream_for(output, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(output.shape, generator=generator).to(output.device, output.dtype)


def wanting_grad(inputs):
    return [value for value in inputs if torch.is_tensor(value) and value.requires_grad]


def results(function, inputs, upstream=None):
    """The output, then the gradient of each input that requires one."""
    output = function(*inputs)
    upstream = upstream_for(output) if upstream is None else upstream.to(output)
    return [output.detach(), *torch.autograd.grad(output, wanting_grad(inputs), upstream)]


def assert_close(got, want, slack=1.0):
    """Same shapes, the same NaNs and infs, and the rest within rounding of the largest element."""
    for one, other in zip(got, want, strict=True):
        finite = other[other.isfinite()]
        scale = finite.abs().max().item() if finite.numel() else 0.0
        tolerance = slack * (2e-5 if one.dtype == torch.float32 else 1e-12) * scale
        torch.testing.assert_close(one.to(other), other, rtol=0, atol=tolerance, equal_nan=True)


def assert_matches_reference(op, inputs, upstream=None, function=None, slack=1.0):
    """Compare with the reference run in float64 on the CPU, and return our results."""
    got = results(function or op.function, inputs, upstream)
    copies = {
        id(value): value.detach().to("cpu", torch.float64).requires_grad_(value.requires_grad)
        for value in filter(torch.is_tensor, inputs)
    }
    exact = [copies.get(id(value), value) for value in inputs]
    assert {(result.dtype, result.device) for result in got} == {
        (inputs[0].dtype, inputs[0].device)
    }
    assert_close(got, results(op.reference, exact, upstream), slack)
    return got
