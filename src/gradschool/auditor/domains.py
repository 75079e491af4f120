"""Guess an input's domain from its example, so that tests stay inside it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gradschool.auditor.numerics import Point, epsilon, peak, random_like, sizes, widened


@dataclass(frozen=True)
class Domain:
    nonnegative: bool = False
    fraction: bool = False
    """Between 0 and 1."""
    ascending: bool = False
    symmetric: bool = False
    definite: bool = False
    orthogonal: bool = False
    norm: tuple[int, tuple[int, ...]] | None = None
    """The p and the dimensions of a p-norm that is 1: probabilities, or unit vectors."""

    def conform(self, value: Tensor) -> Tensor:
        """A nearby value with the example's symmetry, order and norm."""
        if self.symmetric:
            value = (value + value.mH) / 2
        if self.ascending:
            value = value.sort(-1).values
        if self.norm:
            value = value / torch.linalg.vector_norm(value, *self.norm, keepdim=True)
        return value

    def tangent(self, direction: Tensor) -> Tensor:
        """Routines for symmetric matrices read one triangle, so both must move together."""
        return direction + direction.mH if self.symmetric else direction


def domain_of(example: Tensor) -> Domain:
    if example.numel() == 0 or not (example.is_floating_point() or example.is_complex()):
        return Domain()
    value = widened(example).cpu()
    tolerance = max(1e-5, 4 * epsilon([example]))
    real = not value.is_complex()
    nonnegative = real and bool((value >= 0).all()) and bool(value.any())
    square = value.dim() >= 2 and value.shape[-1] == value.shape[-2] > 1
    varied = bool((value != value.reshape(-1)[0]).any())
    symmetric = square and varied and peak(value - value.mH) <= tolerance * peak(value)
    small = square and value.shape[-1] <= 256
    norm = _unit_norm(value, nonnegative, tolerance)
    return Domain(
        nonnegative=nonnegative,
        fraction=nonnegative and bool((value <= 1).all()),
        ascending=real
        and value.dim() > 0
        and value.shape[-1] > 2
        and bool((value.diff() > 0).all()),
        symmetric=symmetric,
        definite=symmetric and small and _is_semidefinite(value, tolerance),
        orthogonal=bool(small and norm and _is_orthogonal(value, tolerance)),
        norm=norm,
    )


def _unit_norm(
    value: Tensor, nonnegative: bool, tolerance: float
) -> tuple[int, tuple[int, ...]] | None:
    choices = [(dim,) for dim in reversed(range(value.dim())) if value.shape[dim] > 1]
    for dims in [*choices, tuple(range(value.dim()))] if choices else []:
        for p in (1, 2) if nonnegative else (2,):
            if bool(((torch.linalg.vector_norm(value, p, dims) - 1).abs() <= tolerance).all()):
                return p, dims
    return None


def _is_semidefinite(value: Tensor, tolerance: float) -> bool:
    shifted = value + tolerance * peak(value) * _identity(value)
    return not torch.linalg.cholesky_ex(shifted).info.any()


def _is_orthogonal(value: Tensor, tolerance: float) -> bool:
    return peak(value @ value.mH - _identity(value)) <= tolerance


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def jittered(point: Point, domains: dict[int, Domain], size: float, seed: int) -> Point:
    """A point close by, with no ties or zeros in the slots that `domains` covers."""
    moved = list(point)
    for slot, domain in domains.items():
        value = point[slot]
        shift = size * sizes(value) * random_like(value, seed=1000 * seed + slot)
        if domain.nonnegative:
            shift = torch.where(value == 0, shift.abs(), shift)
        moved[slot] = value + domain.tangent(shift)
    return tuple(moved)
